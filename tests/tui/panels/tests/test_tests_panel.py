"""The Tests panel, on suites that the test publishes."""

import os
import time
from dataclasses import replace

import pytest

from qnx_workbench.model import events
from qnx_workbench.model.diagnosis import Diagnosis
from qnx_workbench.model.errors import Problem
from qnx_workbench.model.results.suites import MAX_SHOWN_CASES, CaseResult, Counts, RunningCase, SuiteResult
from qnx_workbench.model.runs import Coverage
from qnx_workbench.model.wire import to_wire
from qnx_workbench.tui.keys import Keymap
from qnx_workbench.tui.panels.tests.detail import read_source
from qnx_workbench.tui.screen.main_screen import every_action
from tests.support import scenes
from tests.support.screens import NARROW

FAILED = CaseResult(
    name="Ring.Wraps",
    program="ring_test",
    outcome="failed",
    file="ring_test.c",
    line=2,
    message="Expected 36\r\nbut got \x1b[31m28\x1b[0m",
    output="filling the ring",
)
CRASHED = CaseResult(
    name="Imu.Reads",
    program="imu_test",
    outcome="crashed",
    file="imu.c",
    line=88,
    run_id="r-1",
    crash_id="r-1",
)
HUNG = CaseResult(name="Imu.Waits", program="imu_test", outcome="timeout", run_id="r-2")
PASSED = [
    CaseResult(name=name, program=program, outcome="passed", duration_ms=7)
    for program, name in (
        ("clock_test", "Clock.Ticks"),
        ("ring_test", "Ring.Fills"),
        ("ring_test", "Ring.Empties"),
    )
]
CASES = (*PASSED, FAILED, CRASHED, HUNG)


def publish(host, *published):
    for event in published:
        host.publish(event)


def begin(host, number=1):
    """An agent's suite, in which a case has crashed and another has hung."""
    ended = {"state": "finished", "call_id": number}
    going = {"phase": "running", "ended_at": None, "done": 2, "total": 6}
    running = (RunningCase(name="Ring.Slow", target="rig", since=time.time() - 65),)
    publish(
        host,
        events.CallChanged(scenes.call(number, "run_tests", "Test pump", state="running", ended_at=None)),
        events.SuiteChanged(scenes.suite([CRASHED, HUNG], id=number, running=running, **going)),
        events.BuildChanged("pump", 0, call_id=number),
        events.RunChanged(scenes.run("r-1", outcome="crashed", **ended)),
        scenes.crash("r-1"),
        events.RunChanged(
            scenes.run(
                "r-2",
                outcome="timeout",
                diagnosis=Diagnosis(summary="It sleeps.", findings=(), unseen=()),
                **ended,
            )
        ),
    )


def finish(host, cases=CASES, number=1, **more):
    suite = scenes.suite(cases, id=number, started_at=time.time(), ended_at=time.time() + 2)
    result = SuiteResult(
        summary="",
        outcome=suite.counts.outcome,
        counts=suite.counts,
        failures=tuple(case for case in cases if case.is_bad),
        duration_s=2,
        uploaded_files=0,
        **more,
    )
    call = scenes.call(number, "run_tests", "Test pump", result={"ok": True, **to_wire(result)})
    publish(host, events.SuiteChanged(suite), events.CallChanged(call))


async def test_an_agents_suite_is_followed_and_each_failure_leads_to_its_cause(rig, host, workspace):
    (workspace / "ring_test.c").write_bytes(b"\xef\xbb\xbfint sum; /* \xb5 */\r\nCHECK(sum == 36);\r\n")
    begin(host)
    await rig.shows("RUNNING", "2 of 6", "1 crashed, 1 timed out", "Ring.Slow 1:0", area="tests")
    await rig.shows("return header->length", area="tests")
    assert (rig.ui.in_use, rig.ui.focus) == ("tests", "threads")
    assert len(rig.area("crashes").splitlines()) == len(rig.area("output").splitlines()) == 1

    finish(host)
    await rig.shows("FAILED", "1 failed, 1 crashed, 1 timed out, 3 passed", "▶ 2 passed", area="tests")
    shown = rig.area("tests")
    assert shown.index("Ring.Wraps") < shown.index("Imu.Reads") < shown.index("▶ clock_test")
    assert "Ring.Fills" not in shown and "Clock.Ticks" not in shown
    await rig.press("8")
    await rig.points_at("Ring.Wraps", "tests")
    await rig.shows("ring_test.c:2", "but got 28", "▶ 2  CHECK(sum == 36);", "filling the ring", area="tests")
    await rig.press("j", "enter")
    await rig.shows("Ring.Fills", "Ring.Empties", area="tests")

    await rig.press("/", *"imu", "enter")
    await rig.shows("/imu  2 of 6", "Enter shows the crash", area="tests")
    await rig.press("enter")
    await rig.shows("╔", "SIGSEGV", area="crashes")
    await rig.press("8", "j", "enter")
    await rig.shows("Tests ▸ Diagnosis", "It sleeps.", area="tests")
    await rig.press("escape", "v")
    assert (rig.ui.focus, rig.ui.run_id) == ("output", "r-2")


async def test_the_timeline_never_calls_a_bad_suite_ok(rig, host):
    left = CaseResult(name="Ring.Leaves", outcome="not_run", reason="exited")
    for number, cases in enumerate((PASSED, [*PASSED, left], CASES), 1):
        finish(host, cases, number)
    await rig.press("6")
    await rig.shows("passed     run_tests", "incomplete run_tests", "3 failed   run_tests", area="agent")
    await rig.shows("1 not run, 3 passed", "1 failed, 1 crashed, 1 timed out, 3 passed", area="agent")
    await rig.press("enter")
    await rig.shows("failed  ring_test/Ring.Wraps  ring_test.c:2", "but got 28", area="agent")
    await rig.press("escape", "k", "o")
    await rig.shows("╔", "INCOMPLETE", "Ring.Leaves", "(2 of 3)", area="tests")
    await rig.press("[")
    await rig.shows("PASSED", "(1 of 3)", area="tests")


async def test_what_the_counts_leave_out_is_said(rig, host, workspace):
    (workspace / "ring_test.c").write_text("\nCHECK(1);\n")
    host.publish(events.SuiteChanged(scenes.suite([FAILED])))
    await rig.shows("saved since", "CHECK(1);", area="tests")

    finish(host, PASSED, coverage=Coverage(lines=8, lines_run=6, percent=75), warnings=("rig2 dropped out.",))
    await rig.shows("coverage 75%  1 warning", area="tests")
    await rig.press("8", "V")
    await rig.shows("6 of 8 lines ran", "rig2 dropped out.", area="tests")

    await rig.press("escape")
    lost = Problem("target_down", "The link to rig is down.", "Check its cable.")
    host.publish(events.SuiteChanged(scenes.suite(PASSED, phase="stopped", problem=lost)))
    await rig.shows("ERROR", "The link to rig is down.", "Check its cable.", area="tests")
    assert "PASSED" not in rig.area("tests")


async def test_another_suite_leaves_the_one_being_watched_and_stopping_an_agents_asks(rig, host):
    begin(host)
    await rig.press("8")
    await rig.shows("╔", "RUNNING", area="tests")
    rig.ui.touched_at = float("-inf")
    finish(host, PASSED, 2)
    await rig.shows("RUNNING", "(1 of 2)", area="tests")
    await rig.press("x")
    await rig.shows("Cancel this call?", "#1 run_tests", area="dialog")


async def test_a_rerun_keeps_the_options_and_takes_only_what_is_selected(rig, host, monkeypatch):
    asked = []

    async def note(tool, arguments):
        asked.append(arguments)

    async def rerun(*keys):
        await rig.press(*keys)
        return (await rig.until(lambda: asked)).pop()

    monkeypatch.setattr(rig.ui, "call", note)
    kept = {"target": "rig", "build": {"variant": "asan"}}
    host.publish(events.SuiteChanged(scenes.suite(CASES)))
    host.publish(events.CallChanged(scenes.call(1, "run_tests", "", arguments=kept | {"junit": "all.xml"})))
    await rig.shows("FAILED", area="tests")
    assert await rerun("8", "s") == kept | {"filter": [FAILED.full_name]}
    assert await rerun("e") == kept | {"filter": [case.full_name for case in CASES[3:]]}
    assert await rerun("G", *"n0", "enter", "5", "enter") == kept | {"filter": ["clock_test"], "repeat": 5}

    narrowed = kept | {"filter": "Ticks", "repeat": 9, "background": True}
    host.publish(events.CallChanged(scenes.call(1, "run_tests", "", arguments=narrowed)))
    await rig.until(lambda: rig.ui.state.calls[1].arguments == narrowed)
    assert await rerun("s") == kept | {"filter": ["clock_test/Clock.Ticks"]}
    assert await rerun("t") == kept


async def test_a_watcher_reads_failures_but_no_file_and_runs_nothing(open_rig, host, workspace):
    (workspace / "ring_test.c").write_text("int sum;\nCHECK(sum == 36);\n")
    finish(host)
    screen = await open_rig(NARROW, mode="watching")
    await screen.shows("8 Tests !3")
    await screen.press("8", "i")
    await screen.shows("but got 28", "filling the ring", area="tests")
    await screen.press("escape", "e")
    await screen.shows("only watches", area="toast")
    assert "CHECK" not in screen.text and list(screen.ui.state.calls) == [1]


@pytest.mark.parametrize("file", ["../outside", "link", "fifo", "absent", "nul\0"])
def test_a_place_that_a_test_printed_opens_only_a_file_of_the_workspace(tmp_path, file):
    (root := tmp_path / "project").mkdir()
    (tmp_path / "outside").write_text("secret\n")
    (root / "link").symlink_to(tmp_path / "outside")
    (root / "own").write_text("mine\n")
    os.mkfifo(root / "fifo")
    assert [line.text for line in read_source(str(root), "own", 1).lines] == ["mine"]
    assert read_source(str(root), file, 1).lines == read_source(str(root), "own", 2).lines == ()


async def test_thousands_of_cases_fold_and_a_cut_is_stated(open_rig, host):
    screen = await open_rig(NARROW)
    many = [replace(PASSED[1], name=f"Ring.Case{number}") for number in range(1, MAX_SHOWN_CASES)]
    counts = replace(Counts.of(["failed"]), passed=7000)
    host.publish(events.SuiteChanged(scenes.suite([*many, FAILED], counts=counts)))
    await screen.press("8")
    await screen.shows("▶ 4999 passed", "lists 5,000 of 7,001", area="tests")
    await screen.press("j", "enter", "G")
    await screen.points_at("Ring.Case4999", "tests")


def test_new_keys_give_way():
    keymap = Keymap(every_action(), {"run": "J", "edit": "t", "zoom": "8"})
    assert not keymap.problems
    assert [keymap.first(name) for name in ("test", "test_all", "show_tests")] == ["", "", ""]
