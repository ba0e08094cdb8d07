"""Reading what tests print: frameworks' marks, plain assertions, TAP and CMake's patterns."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qnx_workbench.model.builds import DeclaredTest
from qnx_workbench.suites.assertions import find_assertions
from qnx_workbench.suites.frameworks.catch2 import Catch2
from qnx_workbench.suites.frameworks.doctest import Doctest
from qnx_workbench.suites.frameworks.googletest import GoogleTest
from qnx_workbench.suites.frameworks.protocol import MAX_SELECTION_CHARACTERS, Arguments, Case
from qnx_workbench.suites.whole import judge

GOOGLETEST = """[ RUN      ] A.one
[       OK ] A.two (0 ms)
own text[       OK ] A.one (3 ms)
[ RUN      ] A.two
a.cpp:7: Failure
Value of: ok
[  FAILED  ] A.two, where GetParam() = (1, 2) (0 ms)
[ RUN      ] A.three
[  SKIPPED ] A.three
[ RUN      ] A.four
[  FAILED  ] A.two
"""
CATCH2_V3 = """<Catch2TestRun name="t">
  <TestCase name="A.one" filename="a.cpp" line="1">
<OverallResult success="false"/> is only text
    <OverallResult success="true" skips="0" durationInSeconds="3e-03"/>
  </TestCase>
  <TestCase name="A.two" filename="a.cpp" line="6">
    <Failure filename="a.cpp" line="7">
      Value of: ok
    </Failure>
    <OverallResult success="false" skips="0"/>
  </TestCase>
  <TestCase name="A.three" filename="a.cpp" line="9">
    <OverallResult success="true" skips="1"/>
  </TestCase>
  <TestCase name="A.four" filename="a.cpp" line="11">
    <FatalErrorCondition filename="a.cpp" line="11">SIGSEGV</FatalErrorCondition>
    <OverallResult success="false" skips="0"/>
  </TestCase>
"""


@pytest.mark.parametrize(("framework", "output"), [(GoogleTest(), GOOGLETEST), (Catch2(), CATCH2_V3)])
@given(cuts=st.lists(st.integers(0, 800), max_size=8), ending=st.sampled_from(["\n", "\r\n"]))
def test_verdicts_do_not_depend_on_how_the_output_arrives(framework, output, cuts, ending):
    reader = framework.reader([Case(f"A.{name}") for name in ("one", "two", "three", "four")])
    output, places = output.replace("\n", ending), [0, *sorted(cuts), None]
    said = [
        found for at in range(len(cuts) + 1) for found in reader.feed(output[places[at] : places[at + 1]])
    ]
    assert [verdict.outcome for verdict in said] == ["passed", "failed", "skipped"]
    assert said[0].duration_ms == 3
    assert [(one.file, one.line, one.message) for one in said[1].assertions] == [("a.cpp", 7, "Value of: ok")]
    assert reader.unfinished().case.name == "A.four"


def test_a_selection_is_cut_to_fit_one_argument():
    listed = [Case(f"Suite.case_number_{number}") for number in range(5000)]
    (word,), taken = GoogleTest().select(Arguments(()), listed[1:], listed)
    assert len(word) <= MAX_SELECTION_CHARACTERS + len("--gtest_filter=")
    assert word.removeprefix("--gtest_filter=").split(":") == [case.name for case in taken]
    assert 1000 < len(taken) < 4999


def test_doctest_counts_only_the_cases_that_it_would_run():
    listed = [Case("same"), Case("off", is_disabled=True), Case("same"), Case("b"), Case("c"), Case("d")]
    words, taken = Doctest().select(Arguments(()), [listed[2], listed[3], listed[5]], listed)
    assert (words, taken) == (["--dt-first=2", "--dt-last=3"], listed[2:4])


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (
            "t/a.c:3:test_one:PASS\nt/a.c:12:test_sum:FAIL: Expected 4 Was 3\nFAIL",
            "test_sum:FAIL: Expected 4 Was 3",
        ),
        ("a: t/a.c:12: main: Assertion `sum == 4' failed.", "Assertion `sum == 4' failed."),
        ("In function main -- t/a.c:12 sum == 4 -- assertion failed", "sum == 4 -- assertion failed"),
        ("[  ERROR   ] --- 0x3 != 0x4\n[   LINE   ] --- t/a.c:12: error: Failure!", "0x3 != 0x4"),
        (
            "t/a.c:12:F:Core:test_sum:0: Assertion 'sum == 4' failed",
            "F:Core:test_sum:0: Assertion 'sum == 4' failed",
        ),
        (
            't/a.c(12): error: in "sum": check sum == 4 has failed',
            'error: in "sum": check sum == 4 has failed',
        ),
        ("check failed at t/a.c, line 12", "check failed at t/a.c, line 12"),
    ],
)
def test_the_line_of_a_plain_failure(output, message):
    assert [(one.file, one.line, one.message) for one in find_assertions(output)] == [("t/a.c", 12, message)]


@pytest.mark.parametrize(
    ("rules", "status", "output", "outcome"),
    [
        ({"is_tap": True}, 0, "1..2\nok 1\nnot ok 2 # TODO later", "passed"),
        ({"is_tap": True}, 0, "1..3\nok 1\nok 2", "failed"),
        ({"is_tap": True}, 1, "1..1\nok 1", "failed"),
        ({"is_tap": True}, 0, "ok 1\nBail out! no bus", "failed"),
        ({"is_tap": True}, 0, "1..0 # SKIP no bus", "skipped"),
        ({"is_tap": True}, 1, "", "failed"),
        ({"is_tap": True}, 0, "1..2\nok 1\nok 1", "failed"),
        ({"is_tap": True, "skip_status": 77}, 77, "1..1\nnot ok 1", "failed"),
        ({"is_tap": True, "expects_failure": True}, 0, "1..2\nok 1", "failed"),
        ({"pass_patterns": (r"\d[^a-c]$",)}, 1, "d-", "passed"),
        ({"pass_patterns": (r"\d",)}, 0, "1", "failed"),
        ({"pass_patterns": ("a.*b",)}, 0, "a\nb", "passed"),
        ({"expects_failure": True, "runner": "meson"}, 99, "", "failed"),
        ({}, 0, "[==========] Running 2 tests from 1 test suite.\n[ RUN      ] A.b\n", "not_run"),
    ],
)
def test_a_whole_test_is_judged_as_by_its_runner(rules, status, output, outcome):
    test = DeclaredTest(name="t", argv=("t",), cwd="/", **rules)
    assert judge(test, GoogleTest(), status, output, "", is_cut=False).outcome == outcome


def test_a_pattern_is_not_taken_as_absent_from_output_that_was_cut():
    test = DeclaredTest(name="t", argv=("t",), cwd="/", fail_patterns=("ERROR",))
    assert judge(test, None, 0, "fine", "", is_cut=True).reason == "output_cut"
