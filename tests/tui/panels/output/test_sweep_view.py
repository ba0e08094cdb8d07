"""The Sweep tab, on sweeps that the test publishes."""

import asyncio
import time
from dataclasses import replace

import pytest

from qnx_workbench.model import events
from qnx_workbench.model.diagnosis import Diagnosis
from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.faults import ShimStatus
from qnx_workbench.model.results.sweeps import ServiceVerdict, SweepResult, SweepState, Trial
from qnx_workbench.model.wire import to_wire
from qnx_workbench.session.clients.replay import ReplayClient
from qnx_workbench.session.journal.history import load_history
from qnx_workbench.tui.keys import Keymap
from qnx_workbench.tui.panels.output.sweep.progress import state_of
from qnx_workbench.tui.screen.main_screen import every_action
from tests.support import scenes
from tests.support.screens import NARROW, WIDE

FAULT = 'Before it, line 1 gave read 3 "errno EIO".'
CRASHED = Trial(
    scenario="on read nth=3 do errno EIO",
    verdict="crashed",
    summary="SIGSEGV: a NULL pointer was read for length.",
    run_id="r-1",
    stack=("read_length at imu.c:88", "poll_sensor at imu.c:141"),
    trials=3,
    also=("on read nth=1 do eof", "on read nth=2 do short 1"),
    accept="crashed in read_length",
)
HUNG = Trial(
    scenario="on poll do delay 60000", verdict="hung", summary="Still running after 2 s.", run_id="r-2"
)
LOST = Trial(scenario="on fsync do errno EIO", verdict="data_lost", summary="It exited with 0 all the same.")
OTHERS = (
    Trial(scenario="on open do errno ENOENT", verdict="handled", summary="It said: cannot open."),
    Trial(scenario="on read nth=1 do errno EINTR", verdict="survived", summary=""),
    Trial(scenario="on close do errno EIO", verdict="not_reached", summary=""),
)
BEGUN = SweepState(id=1, target="rig", program="pump", paths=("/dev/ser1",), started_at=scenes.NOON)
ENDED = replace(
    BEGUN,
    ended_at=scenes.NOON + 14.9,
    done=8,
    planned=8,
    failures=(CRASHED, HUNG),
    accepted=(LOST,),
    others=OTHERS,
    summary="8 faults tried: 2 bugs.",
    notes=("The output differs between clean runs.",),
)
ARGUMENTS = {"target": "rig", "source": "pump.c", "path": "/dev/ser1", "budget_s": 45}


def publish(host, *published):
    for event in published:
        host.publish(event)


def call(number=1, tool="fault_sweep", arguments=ARGUMENTS, **more):
    return events.CallChanged(scenes.call(number, tool, "Sweep pump", arguments=arguments, **more))


def ended_run(run_id, outcome, call_id=1, **more):
    return events.RunChanged(scenes.run(run_id, state="finished", outcome=outcome, call_id=call_id, **more))


def begin(host):
    """An agent's sweep, which has met a crash and a hang so far."""
    begun = replace(BEGUN, started_at=time.time())
    going = {"done": 5, "planned": 8, "doing": "on write do short 1", "others": OTHERS[:1]}
    shim = ShimStatus(
        id="s", target="rig", path="/dev/ser1", running=False, paused=False, requests=3, rules=()
    )
    sleeps = Diagnosis(summary="It sleeps.", findings=(), unseen=())
    publish(
        host,
        call(state="running", ended_at=None),
        events.SweepChanged(begun),
        events.BuildChanged("pump", 0, call_id=1),
        ended_run("r-1", "crashed", signal_name="SIGSEGV", after_fault=FAULT),
        scenes.crash("r-1"),
        events.ShimChanged(shim),
        ended_run("r-2", "timeout", diagnosis=sleeps, after_fault='Before it, line 1 gave poll 1 "delay".'),
        events.SweepChanged(replace(begun, failures=(CRASHED, HUNG), **going)),
    )


def finish(host, sweep=ENDED):
    result = SweepResult(
        summary=sweep.summary,
        failures=sweep.failures,
        accepted=sweep.accepted,
        services=(ServiceVerdict(scenario="on read do restart gps", verdict="recovered"),),
        handled=(OTHERS[0].scenario,),
        survived=(OTHERS[1].scenario,),
        not_judged=("on read do corrupt",),
        not_reached=(OTHERS[2].scenario,),
        untried=0,
        trace="trace.jsonl",
    )
    publish(host, events.SweepChanged(sweep), call(sweep.id, result={"ok": True, **to_wire(result)}))


@pytest.fixture
def calls_of(monkeypatch):
    """Notes the calls that a screen makes, and answers each with what is put into its future."""

    def note_calls(screen):
        asked = []

        async def note(tool, arguments):
            asked.append((tool, arguments, answer := asyncio.get_running_loop().create_future()))
            return await answer

        monkeypatch.setattr(screen.ui, "call", note)
        return asked

    return note_calls


async def test_an_agents_sweep_is_followed_and_its_runs_do_not_take_the_screen(rig, host):
    begin(host)
    await rig.shows(
        "RUNNING", "5 of 8", "2 bugs in 4 trials, 1 handled", "▸ on write do short 1", area="output"
    )
    await rig.shows("pump on rig, /dev/ser1", "poll_sensor at imu.c:141", area="output")
    assert (rig.ui.in_use, rig.ui.focus, rig.ui.output_tab) == ("output", "threads", "sweep")
    assert len(rig.area("crashes").splitlines()) == 1

    finish(host)
    await rig.shows("FAILED", "1 accepted", "1 not reached", "differs between clean runs", area="output")
    await rig.shows("crashed in read_length", "on read nth=2 do short 1", area="output")
    shown = rig.area("output").partition("VERDICT")[2]
    words = ("CRASHED  ", "HUNG  ", "data lost (accepted)", "handled   ", "survived   ", "not reached   ")
    assert list(map(shown.index, words)) == sorted(map(shown.index, words))


@pytest.mark.parametrize("size", [WIDE, NARROW])
async def test_each_bug_leads_to_its_run_which_names_the_fault(open_rig, host, size):
    screen = await open_rig(size)
    begin(host)
    finish(host)
    await screen.press("Y")
    await screen.shows("FAILED", "o shows the crash", area="output")
    await screen.press("o")
    await screen.shows("╔", "a NULL pointer was read", FAULT, area="crashes")
    await screen.press("Y", "i")
    await screen.shows("Output ▸ Trial", "crashed in read_length", "do short 1", area="output")
    await screen.press("escape", "j", "o")
    await screen.shows("timed out", 'gave poll 1 "delay".', "It sleeps.", area="output")
    await screen.press("Y")
    await screen.points_at("HUNG", "output")


async def test_the_cursor_stays_on_its_trial_while_worse_ones_arrive(rig, host):
    host.publish(events.SweepChanged(replace(BEGUN, others=OTHERS[:2], done=2, planned=8)))
    await rig.shows("2 of 8", area="output")
    await rig.press("Y", "j")
    finish(host)
    await rig.shows("FAILED", area="output")
    await rig.points_at("errno EINTR", "output")
    await rig.press("/", *"imu.c", "enter")
    await rig.shows("/imu.c  1 shown", area="output")
    await rig.points_at("CRASHED", "output")


async def test_enter_reruns_one_trial_once_the_sweep_has_ended(rig, host, calls_of):
    asked = calls_of(rig)
    begin(host)
    await rig.shows("CRASHED", area="output")
    await rig.press("Y", "enter")
    await rig.shows("The sweep still goes on.", area="toast")
    finish(host)
    await rig.shows("FAILED", area="output")
    await rig.press("enter", "enter")
    await rig.shows("A trial is being run again.", area="toast")
    ((tool, arguments, answer),) = asked
    assert (tool, arguments) == ("rerun_trial", {"sweep": 1, "scenario": CRASHED.scenario})

    rig.ui.touched_at = float("-inf")
    publish(
        host,
        call(2, tool, arguments, state="running", ended_at=None),
        events.BuildChanged("pump", 0, call_id=2),
        events.SweepChanged(replace(ENDED, doing=CRASHED.scenario)),
    )
    await rig.points_at("CRASHED, running", "output")
    mended = Trial(scenario=CRASHED.scenario, verdict="survived", summary="", run_id="r-3")
    publish(
        host,
        ended_run("r-3", "exited", 2, exit_code=0),
        events.SweepChanged(replace(ENDED, reruns=(mended, HUNG))),
        call(2, tool, arguments, result={"summary": "1 fault tried: 1 survived."}),
    )
    answer.set_result({})
    await rig.shows("CRASHED, now survived", "HUNG again", "o shows the run", area="output")
    await rig.shows("ok         rerun_trial", "1 fault tried: 1 survived.", area="agent")
    await rig.press("o")
    await rig.shows("exited 0", area="output")


async def test_a_rerun_names_its_path_and_its_failure_is_shown(rig, host, calls_of):
    asked = calls_of(rig)
    first, second = (replace(HUNG, path=path) for path in ("/dev/ser1", "/dev/ser2"))
    finish(host, replace(ENDED, failures=(first, second), reruns=(replace(first, verdict="handled"),)))
    await rig.shows("ser2 on poll", area="output")
    assert rig.area("output").count("HUNG, now handled") == 1
    await rig.press("Y", "j", "enter")
    _, arguments, answer = (await rig.until(lambda: asked))[0]
    assert arguments == {"sweep": 1, "scenario": HUNG.scenario, "path": "/dev/ser2"}
    going = replace(rig.ui.sweep, doing=HUNG.scenario)
    publish(
        host, call(2, "rerun_trial", arguments, state="running", ended_at=None), events.SweepChanged(going)
    )
    await rig.points_at("HUNG, running", "output")
    assert rig.area("output").count("HUNG, running") == 1
    answer.set_exception(WorkbenchError("target_down", "The link to rig is down.", "Check its cable."))
    await rig.shows("The rerun failed", "Check its cable.", area="output")


async def test_the_timeline_says_what_was_found_and_leads_to_the_table(rig, host):
    finish(host)
    finish(host, replace(ENDED, id=2, failures=(), summary="Nothing broke."))
    await rig.press("6")
    await rig.shows("2 bugs     fault_sweep", "CRASHED SIGSEGV: a NULL", "Nothing broke.", area="agent")
    await rig.press("k", "enter")
    await rig.shows("CRASHED  on read nth=3 do errno EIO  3 trials", "crashed in read_length", area="agent")
    await rig.shows("data lost (accepted)", "recovered  on read do restart gps", "Not judged", area="agent")
    await rig.press("enter")
    await rig.shows("╔", "FAILED", "(1 of 2)", area="output")
    await rig.press("]", "V")
    await rig.shows("Nothing broke.", "differs between clean runs", area="output")


async def test_other_work_leaves_the_sweep_being_watched_and_stopping_an_agents_asks(rig, host):
    begin(host)
    await rig.press("Y")
    await rig.shows("╔", "5 of 8", area="output")
    rig.ui.touched_at = float("-inf")
    publish(host, events.RunChanged(scenes.run("r-9", "other")), events.SweepChanged(replace(ENDED, id=2)))
    await rig.shows("RUNNING", "(1 of 2)", area="output")
    await rig.press("x")
    await rig.shows("Cancel this call?", "#1 fault_sweep", area="dialog")


async def test_a_watcher_who_joins_late_sees_the_sweep_and_reruns_nothing(open_rig, host):
    begin(host)
    screen = await open_rig(NARROW, mode="watching")
    await screen.shows("4 Output !2")
    finish(host)
    await screen.press("4")
    await screen.shows("FAILED", "CRASHED", "not reached  ", area="output")
    await screen.press("enter")
    await screen.shows("only watches", area="toast")
    assert list(screen.ui.state.calls) == [1]


async def test_a_replay_shows_each_sweep_as_it_ended(open_screen, workbench, host):
    begin(host)
    finish(host)
    finish(host, replace(ENDED, id=2, failures=(), done=4, planned=4))
    await workbench.journal.flush()
    history = load_history(workbench.journal.path, None, workbench_running=True)
    screen = await open_screen(NARROW, client=ReplayClient(workbench.journal.path, history))
    await screen.shows("PASSED", "(2 of 2)", area="output")
    await screen.press(",")
    await screen.shows("FAILED", "HUNG", area="output")
    await screen.press("enter")
    await screen.shows("This is a recording", area="toast")
    await screen.press("o")
    await screen.shows(FAULT, area="crashes")


async def test_a_sweep_is_started_through_a_form(rig, host, workspace, calls_of):
    (workspace / "pump.c").write_text("int main(void) { return 0; }\n")
    asked = calls_of(rig)
    await rig.press("Y")
    await rig.shows("No sweep has run.", "Press s", area="output")
    await rig.press("s")
    await rig.shows("pump.c", area="dialog")
    await rig.press("enter")
    await rig.shows("Sweep on rig", "The device to make fail", area="dialog")
    await rig.type("/dev/ser1")
    tool, arguments, _ = (await rig.until(lambda: asked)).pop()
    assert (tool, arguments) == ("fault_sweep", {"target": "rig", "source": "pump.c", "path": "/dev/ser1"})

    finish(host)
    await rig.shows("FAILED", area="output")
    await rig.press("t")
    await rig.shows("Sweep on rig", "45", area="dialog")
    await rig.press("enter")
    assert (await rig.until(lambda: asked))[0][1] == ARGUMENTS


async def test_what_the_table_lacks_is_said(rig, host):
    refused = Problem("invalid_argument", "The path got no request.", "Name the path that it opens.")
    host.publish(events.SweepChanged(replace(BEGUN, ended_at=scenes.NOON + 1, problem=refused)))
    await rig.shows("ERROR", "The path got no request.", "Name the path that it opens.", area="output")
    host.publish(events.SweepChanged(replace(ENDED, done=508, planned=508)))
    await rig.shows("503 met no bug", "500 earlier trials not listed", area="output")


@pytest.mark.parametrize(
    ("changes", "word"),
    [
        ({}, "passed"),
        ({"planned": 9}, "incomplete"),
        ({"accepted": (), "others": OTHERS[2:]}, "incomplete"),
        ({"problem": Problem("cancelled", "It was cancelled.", "")}, "stopped"),
    ],
)
def test_a_sweep_has_passed_only_if_it_was_whole_and_judged_something(changes, word):
    assert state_of(replace(ENDED, failures=(), **changes))[0] == word


def test_new_keys_give_way():
    keymap = Keymap(every_action(), {"run": "Y", "add_rule": "enter"})
    assert not keymap.problems
    assert [keymap.first(name) for name in ("show_sweep", "read_request")] == ["", ""]
