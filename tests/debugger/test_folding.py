from hypothesis import given
from hypothesis import strategies as st

from qnx_workbench.debugger.folding import fold, recursion_of
from qnx_workbench.model.crashes import Frame

names = st.lists(st.sampled_from("abcd"), max_size=5)


def frames_of(functions):
    return [
        Frame(level=level, function=name, file=None, line=None, address="0x1", library=None)
        for level, name in enumerate(functions)
    ]


@given(names, names, st.integers(0, 60), names)
def test_folding_accounts_for_every_frame_and_hides_no_function(inner, cycle, turns, outer):
    frames = frames_of([*inner, *cycle * turns, *outer])
    folded = fold(frames)
    assert sum(1 + (frame.folded or 0) for frame in folded) == len(frames)
    assert {frame.function for frame in folded} == {frame.function for frame in frames}
    assert all(frame.function == frames[frame.level].function for frame in folded)
    assert len(folded) <= 10 + 3 * 5 + 8


def test_a_short_repetition_is_left_alone():
    frames = frames_of("aaaab")
    assert fold(frames) == frames
    assert recursion_of(frames) == []


def test_mutual_recursion_is_named_whichever_function_overflowed():
    assert (
        recursion_of(fold(frames_of("x" + "abc" * 30)))
        == recursion_of(fold(frames_of("cab" * 30)))
        == list("abc")
    )
