"""Steering one agent of two, and what agents hear of the person's work."""

import asyncio

import pytest

from qnx_workbench.model.controls import LeaveNote, SetLevel, SetPaused, TakeTarget
from tests.support.fixtures.session import caller, restarted
from tests.support.needs import need
from tests.support.ring import GUTTED, WRONG, try_versions, write_ring
from tests.support.waiting import until

WAITS = "#include <unistd.h>\nint main(void) { pause(); }\n"


def join(workbench, name):
    workbench.gate.allow(["*"])
    return caller(workbench, workbench.presence.join(name, "agent"))


async def notes_of(agent):
    return [note["text"] for note in (await agent("session_events")).get("from_human", ())]


async def test_one_agents_pause_outlasts_its_connection_and_the_workbench(host):
    async with restarted(host) as (workbench, person):
        alice, bob = join(workbench, "alice"), join(workbench, "bob")
        workbench.control(person.actor, SetPaused(True, "alice"))
        assert (await alice("target_list"))["error"]["message"] == "The person has paused alice."
        assert [(await agent("session_events"))["paused"] for agent in (alice, bob)] == [True, False]
        assert (await bob("target_list"))["ok"]
    async with restarted(host) as (workbench, person):
        alice = join(workbench, "alice")
        assert (await alice("target_list"))["error"]["code"] == "paused"
        workbench.control(person.actor, SetPaused(False, "alice"))
        assert (await alice("target_list"))["ok"]


async def test_a_note_for_one_agent_never_reaches_another(workbench, screen_client):
    alice, bob = join(workbench, "alice"), join(workbench, "bob")
    await screen_client.control(LeaveNote("only for you", agent="alice"))
    workbench.leave(alice.actor)
    assert "only for you" not in str(await bob("session_events"))
    assert await notes_of(join(workbench, "alice")) == ["only for you"]


async def test_the_persons_run_is_in_the_events_with_its_outcome(agent, person, workspace):
    need("gcc")
    (first,) = await try_versions(agent, workspace, GUTTED)
    (mine,) = await try_versions(person, workspace, WRONG)
    (event,) = (await agent("session_events"))["events"]
    assert event["text"] == "Build and run ring.c on local: exited 1"
    assert (event["run_id"], event["outcome"], event["summary"]) == (
        mine["run_id"],
        "exited",
        mine["summary"],
    )
    assert event["changes"] == {
        "since_run": first["run_id"],
        "files": [{"path": "ring.c", "added": 1, "removed": 1}],
    }


async def test_the_end_of_the_persons_background_run_is_an_event_too(agent, person, workspace):
    need("gcc")
    (workspace / "three.c").write_text("#include <unistd.h>\nint main(void) { usleep(200000); return 3; }\n")
    started = await person("run_start", target="local", source="three.c")

    async def ended():
        return [event for event in (await agent("session_events"))["events"] if event.get("outcome")]

    (event,) = await until(ended)
    assert event["run_id"] == started["run_id"] and event["text"].endswith("exited 3")


@pytest.mark.parametrize(
    ("hold", "end", "hears"),
    [
        (TakeTarget("local", True), TakeTarget("local", False), [True, True]),
        (SetPaused(True), SetPaused(False), [True, True]),
        (SetPaused(True, "alice"), SetPaused(False, "alice"), [True, False]),
    ],
)
async def test_handing_back_tells_of_edits_and_runs(
    workbench, person, workspace, screen_client, hold, end, hears
):
    need("gcc")
    agents = join(workbench, "alice"), join(workbench, "bob")
    await until(lambda: workbench.saves.is_listening)
    await try_versions(agents[0], workspace, GUTTED)
    await until(lambda: workbench.timeline.state.saves)
    await screen_client.control(hold)
    (mine,) = await try_versions(person, workspace, WRONG)
    await until(lambda: len(workbench.timeline.state.saves) > 1)
    await screen_client.control(end)
    told = ["\n".join(await notes_of(agent)) for agent in agents]
    assert [bool(text) for text in told] == hears
    edits = [
        [one for one in (await agent("session_events"))["events"] if one["kind"] == "edit"]
        for agent in agents
    ]
    assert [any("anybody else" in edit["text"] for edit in heard) for heard in edits] == hears
    assert "ring.c +1 -1" in told[0] and f"exited 1 (run_id {mine['run_id']})" in told[0]
    assert "FAIL sum" not in told[0], "A program's output must not arrive as the person's words."


async def test_a_save_just_before_handing_back_is_told_and_nothing_else_is(
    workbench, agent, workspace, screen_client
):
    await until(lambda: workbench.saves.is_listening)
    (workspace / "own.c").write_text("int before;\n")
    await until(lambda: workbench.timeline.state.saves)
    await screen_client.control(TakeTarget("local", True))
    write_ring(workspace, WRONG)
    await screen_client.control(TakeTarget("local", False))
    (note,) = await until(lambda: notes_of(agent))
    assert "ring.c" in note and "own.c" not in note


async def test_handing_back_says_nothing_of_a_hidden_target(agent, person, workspace, screen_client):
    need("gcc")
    await screen_client.control(SetLevel("local", "none"))
    await screen_client.control(SetPaused(True))
    await try_versions(person, workspace, WRONG)
    await screen_client.control(SetPaused(False))
    assert "local" not in str(await agent("session_events"))


@pytest.mark.parametrize(("stopper", "name"), [("person", "the person"), ("bob", "bob"), ("alice", None)])
async def test_whoever_started_a_run_learns_who_stopped_it(workbench, person, workspace, stopper, name):
    need("gcc")
    (workspace / "waits.c").write_text(WAITS)
    callers = {"person": person, "alice": join(workbench, "alice"), "bob": join(workbench, "bob")}
    task = asyncio.create_task(callers["alice"]("deploy_and_run", target="local", source="waits.c"))
    (run,) = await until(lambda: [run for run in workbench.timeline.state.runs.values() if run.pid])
    await callers[stopper]("run_stop", target="local", run_id=run.run_id)
    result = await task
    assert result.get("stopped_by") == name
    assert f"waits was stopped{f' by {name}' if name else ''} after" in result["summary"]


async def test_a_signal_from_the_person_is_named_in_the_poll(agent, person, workspace):
    need("gcc")
    (workspace / "waits.c").write_text(WAITS)
    started = await agent("run_start", target="local", source="waits.c")
    await person("process_stop", target="local", pid=started["pid"])
    polled = await agent("run_poll", target="local", run_id=started["run_id"], wait_s=30)
    assert polled["stopped_by"] == "the person" and "signal by the person" in polled["summary"]
