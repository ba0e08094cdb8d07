import pytest

from qnx_workbench.debugger.phases import describe_phase, phase_of, split_at_handler
from qnx_workbench.model.crashes import Frame


def stack(text):
    """Innermost first. `f:7` is the user's function at line 7, and `@lib` a frame with no name."""
    frames = []
    for level, word in enumerate(text.split()):
        name, _, line = word.replace("SIGNAL", "<signal handler called>").partition(":")
        is_unnamed = name.startswith("@")
        frames.append(
            Frame(
                level=level,
                function=None if is_unnamed else name,
                file="src/a.c" if line else None,
                line=int(line) if line else None,
                address="0x1000",
                library=name[1:] if is_unnamed else None,
                user_code=bool(line),
            )
        )
    return frames


@pytest.mark.parametrize(
    ("frames", "phase", "words"),
    [
        ("f:3 main:9", None, None),
        ("tail_called:3 @libc.so.6 __libc_start_main _start", None, None),
        ("exit:3 main:9", None, None),
        ("f:3 _GLOBAL__sub_I_a:8 __libc_start_main", "before_main", "before main, in a global's constructor"),
        ("f:3 @ld-linux-x86-64.so.2 @ld-linux-x86-64.so.2", "before_main", "before main"),
        ("f:3 _init_array _start", "before_main", "before main"),
        (
            "f:3 _GLOBAL__sub_I_a:8 dlopen main:9",
            "loading_library",
            "inside dlopen, in a global's constructor",
        ),
        ("f:3 __cxa_finalize dlclose main:9", "unloading_library", "inside dlclose"),
        ("f:3 exit @libc.so.6 __libc_start_main _start", "exit", "during exit, after main returned"),
        ("f:3 __cxa_finalize exit _start", "exit", "during exit, after main returned"),
        ("f:3 exit fail:5 main:9", "exit", "during exit, called from fail at a.c:5"),
        ("f:3 exit @libfoo.so @libfoo.so", "exit", "during exit"),
        ("f:3 SIGNAL read g:5 main:9", "signal_handler", "in a signal handler that interrupted g at a.c:5"),
        ("f:3 __signalstub", "signal_handler", "in a signal handler"),
    ],
)
def test_a_phase_needs_a_frame_that_proves_it(frames, phase, words):
    assert (phase_of(stack(frames)), describe_phase(stack(frames))) == (phase, words)


def test_a_listed_constructor_is_before_main_unless_main_called_it():
    assert phase_of(stack("setup:3 __libc_start_main _start"), ["setup"]) == "before_main"
    assert phase_of(stack("setup:3 main:9"), ["setup"]) is None


def test_a_stack_splits_at_its_innermost_handler():
    frames = stack("abort h:2 SIGNAL f:3 main:9")
    assert split_at_handler(frames) == (frames[:2], frames[3:])
    assert split_at_handler(frames[3:]) == ((), frames[3:])
