"""Sessions: stepping, looking around, sharing the controls, and how a session meets its run."""

import asyncio
import os
import signal
from functools import partial

import pytest

from qnx_workbench.model.events import DebugChanged
from qnx_workbench.workflows.debugging import session as sessions
from tests.support.fixtures.debugging import locals_of, place_in, place_of, tracer_of
from tests.support.fixtures.session import caller
from tests.support.programs import copy_case, poll_to_the_end, run_program, write_program
from tests.support.waiting import is_alive, until

WITH_A_LIBRARY = {
    "Makefile": "app: app.c libscale.so\n\t$(CC) -g app.c -L. -lscale -o app\n"
    "libscale.so: scale.c\n\t$(CC) -g -shared -fPIC scale.c -o libscale.so\n",
    "scale.c": "int scale(int value)\n{\n    int doubled = 2 * value;\n    return doubled + 1;\n}\n",
    "app.c": """#include <pthread.h>
#include <stdio.h>
int scale(int value);
static void *work(void *given)
{
    int result = scale(*(int *)given);
    printf("result %d\\n", result);
    return given;
}
int main(void)
{
    pthread_t thread;
    int given = 20;
    pthread_create(&thread, NULL, work, &given);
    pthread_join(thread, NULL);
    return 9;
}
""",
}


async def start(agent, target, source, *breakpoints, **more):
    """Returns the first stop, and a way to go on."""
    started = await agent("run_start", target=target, source=source, breakpoints=list(breakpoints), **more)
    assert started["ok"], started

    async def debug(action="inspect", *, by=agent, ok=True, **arguments):
        waiting = {"wait_s": 50} if action != "inspect" else {}
        result = await by(
            "debug", target=target, run_id=started["run_id"], action=action, **waiting | arguments
        )
        assert result["ok"] == ok, result
        return result

    return started, debug


async def test_stepping_through_threads_and_a_shared_library(agent, workspace, any_target):
    for name, text in WITH_A_LIBRARY.items():
        (workspace / name).write_text(text)
    started, debug = await start(agent, any_target, ".", "work", program="app")
    assert (started["state"], started["stop"]["reason"], place_of(started["stop"])) == (
        "stopped",
        "breakpoint",
        "app.c:6",
    )
    worker = started["stop"]["thread"]

    inside = await debug("step", watch=["value * 2"])
    top = inside["stop"]["frames"][0]
    assert (top["function"], top["library"], top["line"], top["user_code"]) == (
        "scale",
        "libscale.so",
        3,
        True,
    )
    assert [line["text"] for line in top["source"] if line["current"]] == ["    int doubled = 2 * value;"]
    assert (inside["values"], inside["stop"]["thread"]) == ({"value * 2": "40"}, worker)
    assert locals_of((await debug("next"))["stop"]) == {"value": "20", "doubled": "40"}

    [main] = inside["threads"]
    other = await debug(thread=main["id"], expressions=["given"])
    assert (other["values"]["given"], other["stop"]["frames"][-1]["function"]) == ("20", "main")
    assert (await debug(frame=1, expressions=["*(int *) given"]))["values"]["*(int *) given"] == "20"

    out = await debug("finish")
    assert (out["stop"]["returned"], place_of(out["stop"])) == ("41", "app.c:6")
    assert "No symbol" in out["values"]["value * 2"]
    printed = await debug("next", count=2)
    assert (place_of(printed["stop"]), printed["stdout"]) == ("app.c:8", "result 41\n")
    in_main = await debug("continue", to="app.c:16")
    assert (place_of(in_main["stop"]), in_main["stop"]["thread"]) == ("app.c:16", int(main["id"]))
    assert "stdout" not in in_main
    ended = await debug("continue")
    assert (ended["state"], ended["exit_code"], ended["outcome"]) == ("exited", 9, "exited")
    assert (await debug("next"))["state"] == "exited"


async def test_pausing_and_changing_breakpoints_while_it_runs(agent, workspace, any_target):
    tick, wait = (place_in(workspace, "counter.c", mark) for mark in ("tick", "wait"))
    started, debug = await start(agent, any_target, "counter.c", wait)
    assert (await debug("continue", wait_s=0.2, breakpoints=[]))["state"] == "running"
    assert (await debug("next", ok=False))["error"]["code"] == "target_busy"
    paused = await debug("pause")
    assert (paused["state"], paused["stop"]["reason"], len(paused["threads"])) == ("stopped", "paused", 3)
    assert all(thread["frames"] for thread in paused["threads"])
    await debug("continue", wait_s=0)
    hit = await debug(
        "continue", breakpoints=[{"at": tick, "when": "count % 2 == 0"}], expressions=["count % 2"]
    )
    assert (place_of(hit["stop"]), hit["stop"]["reason"]) == (tick, "breakpoint")
    written = await debug("continue", breakpoints=[{"watch": "count"}])
    assert int(written["stop"]["new"]) == int(written["stop"]["old"]) + 1
    assert written["stop"]["written_at"] == f"counter.c:{int(tick.split(':')[1]) + 1}"
    # It waits for SIGINT, and would have ended if a pause had sent it one.
    assert (await debug("detach"))["state"] == "detached"
    stopped = await agent("run_stop", target=any_target, run_id=started["run_id"])
    assert (stopped["outcome"], stopped["result"]["signal_name"]) == ("stopped", "SIGTERM")


async def test_pauses_that_meet_a_hot_false_condition_are_pauses(agent, workspace, linux_target):
    before = "static volatile int n; static void hot(void) { n++; }"
    source = write_program(workspace, "for (;;) hot();", before=before)
    _, debug = await start(agent, linux_target, source, "main")
    await debug(breakpoints=[{"at": "hot", "when": "n < 0 && 0.5 > 0"}])
    for number in range(30):
        assert (await debug("continue", wait_s=0.003 * (number % 5)))["state"] == "running"
        assert (await debug("pause"))["stop"]["reason"] == "paused"


async def test_a_breakpoint_says_that_it_moved_or_is_pending(agent, workspace):
    divide = int(place_in(workspace, "average.c", "divide").split(":")[1])
    started, debug = await start(agent, "local", "average.c", f"average.c:{divide - 1}", "plugin.c:3")
    assert [(each["state"], each.get("line")) for each in started["breakpoints"]] == [
        ("moved", divide),
        ("pending", None),
    ]
    assert f"moved to line {divide}" in started["summary"] and "plugin.c:3 is pending" in started["summary"]
    assert (await debug("continue", to="average.c:999", ok=False))["error"]["code"] == "invalid_argument"
    for wrong in ({"thread": 1}, {"frame": 40}):
        assert (await debug(**wrong, ok=False))["error"]["details"]["errors"][0]["field"] in wrong
    missed, _ = await start(agent, "local", "average.c", "mian")
    assert missed["state"] == "exited" and "mian is pending" in missed["summary"]


async def test_no_expression_changes_a_live_process(agent, workspace, linux_target, monkeypatch, tmp_path):
    """gdb's own guards hold even without the filter."""
    at = place_in(workspace, "average.c", "divide")
    _, debug = await start(agent, linux_target, "average.c", at)
    monkeypatch.setattr("qnx_workbench.debugger.live.process.refusal", lambda expression: None)
    values = (await debug(expressions=["count = 1", "(average)(samples, 1)", "count"]))["values"]
    assert [value.startswith("<error") for value in values.values()] == [True, True, False]
    assert (await debug("continue"))["stdout"] == "mean 3\n"


async def test_a_crash_stops_first_and_is_then_explained(agent, workspace, linux_target):
    _, debug = await start(agent, linux_target, write_program(workspace, "int *p = 0; *p = 1;"), "main")
    stopped = await debug("continue", expressions=["p"])
    assert (stopped["stop"]["signal_name"], stopped["values"]) == ("SIGSEGV", {"p": "0x0"})
    ended = await debug("continue")
    assert (ended["state"], ended["outcome"], ended["crash"]["fault_address"]) == ("exited", "crashed", "0x0")


async def test_a_stopped_program_keeps_its_deadline_and_is_no_hang(agent, workspace, capabilities):
    service = write_program(workspace, "pause();", "service")
    options = {"timeout_s": 1, "stop_on_deadlock": True, "services": [{"source": service}]}
    started, debug = await start(agent, "local", copy_case(workspace, "average.c"), "average", **options)
    run = capabilities.runs.live(started["run_id"])
    found = await agent("diagnose", target="local", pid=started["pid"], stacks=True)
    assert found["findings"] == [] and found["summary"].startswith("The debugger has stopped average")
    await until(lambda: run.loans.held_s > 1.5)
    ended = await debug("continue")
    assert (ended["outcome"], ended["exit_code"], "diagnosis" in ended) == ("exited", 0, False)


async def test_the_deadline_counts_while_it_runs(agent, workspace):
    _, debug = await start(agent, "local", write_program(workspace, "for (;;);"), "main", timeout_s=0.5)
    ended = await debug("continue", breakpoints=[])
    assert (ended["outcome"], ended["diagnosis"]["findings"][0]["kind"]) == ("timeout", "busy_loop")


async def test_a_program_that_nobody_moves_is_let_go(agent, workspace, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_IDLE_S", 0.5)
    started, debug = await start(agent, "local", copy_case(workspace, "average.c"), "average")
    assert (await poll_to_the_end(agent, started))["everything"] == "averaging\nmean 3\n"
    assert "nobody acting" in (await debug())["summary"]


@pytest.mark.parametrize("way", ["run_stop", "process_stop", "killed"])
async def test_a_stopped_program_can_be_ended(agent, workspace, linux_target, way):
    started, debug = await start(agent, linux_target, copy_case(workspace, "counter.c"), "tick")
    if way == "killed":
        os.kill(started["pid"], signal.SIGKILL)
    else:
        which = {"run_id": started["run_id"]} if way == "run_stop" else {"pid": started["pid"]}
        assert (await agent(way, target=linux_target, **which))["ok"]
    ended = await poll_to_the_end(agent, started)
    assert ended["result"]["signal_name"] == ("SIGKILL" if way == "killed" else "SIGTERM")
    assert (await debug())["state"] == "exited" and not is_alive(started["pid"])


async def test_a_run_is_attached_to_and_its_later_crash_is_explained(agent, workspace, linux_target):
    body = 'int n = 5; puts("up"); while (access("go", F_OK)) usleep(1000); *(volatile int *)0 = n;'
    started = await run_program(agent, workspace, body, target=linux_target, tool="run_start")
    run = {"target": linux_target, "run_id": started["run_id"]}
    await agent("run_poll", **run, wait_s=20)
    assert (await agent("debug", **run, action="next"))["error"]["code"] == "process_not_found"
    attached = await agent("debug", **run, action="attach", expressions=["n"])
    assert (attached["stop"]["reason"], attached["values"], attached["stdout"]) == (
        "attached",
        {"n": "5"},
        "up\n",
    )
    assert (await agent("debug", **run, action="next"))["stop"]["frames"][0]["function"] == "main"
    await agent("debug", **run, action="detach")
    assert tracer_of(started["pid"]) == started["runner_pid"]
    open(f"/proc/{started['pid']}/cwd/go", "w").close()
    assert (await poll_to_the_end(agent, started))["crash"]["fault_address"] == "0x0"


async def test_the_person_takes_the_controls_and_the_agent_is_told(agent, workbench, workspace, events):
    call, printing, end = (place_in(workspace, "average.c", mark) for mark in ("call", "print", "end"))
    _, debug = await start(agent, "local", "average.c", call)
    person = caller(workbench, workbench.presence.join("you", "person", screen=True))
    await debug("next", by=person, breakpoints=[call, end])

    refused = await debug("continue", ok=False)
    assert (refused["error"]["code"], place_of(refused["stop"])) == ("target_busy", printing)
    assert refused["meanwhile"][0] == "the person took the controls"
    assert refused["meanwhile"][-1] == f"the person stepped over, to main at {printing}"

    waiting = asyncio.create_task(debug(wait_s=50))
    session = workbench.timeline.state.debugged["d-1"]
    assert (session.is_held_by_person, session.by) == (True, "the person")
    await until(lambda: len(workbench.dispatcher.active) == 1)
    await person("debug_controls", session="d-1", take=False)
    back = await waiting
    assert back["meanwhile"] == ["the person handed the controls back"]
    assert "handed the debugger to you" in back["from_human"][0]["text"]
    # An agent's list leaves the person's breakpoint alone.
    assert place_of((await debug("continue", breakpoints=[]))["stop"]) == end

    await person("debug_controls", session="d-1", take=True)
    workbench.leave(person.actor)
    await until(lambda: not workbench.timeline.state.debugged["d-1"].is_held_by_person)
    assert (await debug("continue"))["state"] == "exited"
    stops = {event.session.stops: event.session for event in events if isinstance(event, DebugChanged)}
    assert [session.stop.frame.line for number, session in stops.items() if number] == [
        int(place.split(":")[1]) for place in (call, printing, end)
    ]


async def test_a_gdb_of_the_persons_own_finds_the_run_where_it_stood(agent, person, workspace, linux_target):
    at = place_in(workspace, "average.c", "divide")
    started, debug = await start(agent, linux_target, "average.c", at)
    own = await person("debug_gdb", session="d-1")
    said = await run_gdb(own, "print count", "set var count = 2")
    assert f"average.c:{at.split(':')[1]}" in said and "$1 = 10" in said
    await person("debug_gdb", close=own["id"])
    assert (await poll_to_the_end(agent, started))["everything"] == "averaging\nmean 19\n"
    assert not os.path.exists(own["cwd"])
    assert "gdb of their own" in (await debug())["summary"]


async def test_a_gdb_of_the_persons_own_on_a_core(person, workspace):
    crashed = await run_program(person, workspace, "int n = 41, *p = 0; *p = n;")
    own = await person("debug_gdb", core_path=crashed["crash"]["core_path_local"])
    said = await run_gdb(own, "print n + 1", "list")
    assert "$1 = 42" in said and "*p = n;" in said


async def run_gdb(own, *commands):
    argv = [*own["argv"], "-batch", *(word for command in commands for word in ("-ex", command))]
    pipe = partial(
        asyncio.create_subprocess_exec, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT
    )
    gdb = await pipe(*argv, cwd=own["cwd"], stdin=asyncio.subprocess.DEVNULL)
    return (await gdb.communicate())[0].decode()
