"""Whatever a result holds, it fits, and its parts can be read back exactly."""

import json

from hypothesis import given
from hypothesis import strategies as st

from qnx_workbench.session.results.fitting import AnsweredCall, fit
from qnx_workbench.session.results.omissions import WHOLE, reading_parts
from qnx_workbench.session.results.parts import first_page, read_part
from tests.support.fixtures.results import parse_call

CALL_FOR = reading_parts("operation", id=1)
repeats = st.sampled_from([1, 1, 30, 700])
texts = st.builds(lambda text, count: text * count, st.text(max_size=8), repeats)
names = st.sampled_from(["summary", "stdout", "frames", "output", "a.b", "0", "x" * 90]) | st.text(max_size=5)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts


def containers(inner):
    return (
        st.lists(inner, max_size=4)
        | st.dictionaries(names, inner, max_size=5)
        | st.builds(lambda item, count: [item] * count, scalars, st.integers(0, 200))
        | st.builds(
            lambda item, count: {f"k{key}": item for key in range(count)}, scalars, st.integers(0, 200)
        )
    )


results = st.dictionaries(names, st.recursive(scalars, containers, max_leaves=8), max_size=6).map(
    lambda fields: {"ok": True, **fields}
)
rooms = st.sampled_from([2_000, 8_000])


@given(results, rooms, st.booleans())
def test_any_result_fits_and_says_when_it_was_cut(result, room, brief):
    fitted = fit(result, room, AnsweredCall(call_for=CALL_FOR, brief=brief)).result
    assert len(json.dumps(fitted)) <= room
    assert next(iter(fitted.items())) == ("ok", True)
    if not brief:
        assert ("omitted" in fitted) == (fitted != result) == (len(json.dumps(result)) > room)
        assert all(type(fitted[name]) is type(result[name]) for name in fitted.keys() & result.keys())
    for each in fitted.get("omitted", ()):
        arguments = parse_call(each["call"])[1]
        assert read_part(result, arguments["part"], arguments.get("offset", 0))


def leaves(value):
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return "".join(map(leaves, inner))
    return value if isinstance(value, str) else json.dumps(value)


@given(results)
def test_the_pages_of_a_result_hold_all_of_it_once(result):
    room, calls, read = 40_000, [CALL_FOR(WHOLE, 0)], []
    while calls:
        arguments = parse_call(calls.pop(0))[1]
        part, offset = arguments["part"], arguments.get("offset", 0)
        page = first_page(
            {"part": part, "offset": offset, "value": read_part(result, part, offset)}, room, CALL_FOR
        )
        assert len(json.dumps(page)) <= room
        read.append(page["value"])
        calls[:0] = [each["call"] for each in page.get("omitted", ())]
    assert leaves(read) == leaves(result)
