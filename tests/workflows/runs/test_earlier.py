"""A screen on a new workbench has the crashes and the last run of the earlier ones."""

import asyncio
import contextlib
import shutil
import signal
from pathlib import Path

from qnx_workbench.mcp_server.resources import list_resources
from qnx_workbench.model.runs import with_services
from qnx_workbench.model.state import SessionState
from qnx_workbench.model.streams import OUTPUT
from qnx_workbench.session.clients.local import LocalClient
from qnx_workbench.session.clients.remote import RemoteClient
from qnx_workbench.workflows.runs import earlier
from tests.support.fixtures.processes import end_workbench
from tests.support.fixtures.session import restarted
from tests.support.mcp_clients import run_cli
from tests.support.programs import run_program, write_program
from tests.support.waiting import until

CRASH = 'struct { int rate; } job = {42}; puts("about to"); *(volatile int *)0 = job.rate;'
CHILD_CRASH = "if (!fork()) *(volatile int *)0 = 1; wait(0);"


@contextlib.asynccontextmanager
async def following(client):
    """Gives the state that a client's updates build."""
    state = SessionState()

    async def follow():
        async for update in client.updates():
            for event in update.events:
                state.apply(event)

    await client.connect()
    task = asyncio.create_task(follow())
    try:
        yield state
    finally:
        task.cancel()
        await asyncio.wait([task])
        await client.aclose()


async def output_of(client, key):
    return [(chunk.program, chunk.text) for chunk in (await client.read(OUTPUT, key, 0, wait_s=0)).items]


async def test_crashes_and_the_last_run_come_back_as_no_news(host, workspace):
    async with restarted(host) as (_, person):
        first = await run_program(person, workspace, CRASH)
        forked = await run_program(person, workspace, CHILD_CRASH)
        source = write_program(workspace, 'puts("up"); pause();', "server")
        services = [{"source": source, "ready": {"output": "up"}}]
        last = await run_program(person, workspace, 'puts("asked"); return 3;', services=services)
    ids = [last["services"][0]["run_id"], last["run_id"]]

    async with restarted(host) as (workbench, person):
        workbench.gate.allow(["*"])
        new = await run_program(person, workspace, CRASH)
        assert list(workbench.timeline.state.runs) == [new["run_id"]], "Only a screen has them read."
        screen, watcher = LocalClient(workbench), LocalClient(workbench, "watching")
        async with following(watcher) as watched, following(screen) as state:
            await until(lambda: len(state.crashes) == 3)
            assert [(run.run_id, run.earlier, run.call_id is None) for run in state.runs.values()] == [
                *((run_id, True, True) for run_id in ids),
                (new["run_id"], None, False),
            ]
            assert state.runs[last["run_id"]].exit_code == 3
            assert [(crash.id, crash.earlier) for crash in state.crashes.values()] == [
                (first["run_id"], True),
                (f"{forked['run_id']}/crash-{forked['children'][0]['pid']}", True),
                (new["run_id"], None),
            ]
            assert state.crashes[first["run_id"]].report.summary == first["crash"]["summary"]
            assert await output_of(screen, last["run_id"]) == [(None, "asked\n")]
            both = await output_of(screen, with_services(last["run_id"]))
            assert both == [("server", "up\n"), ("program", "asked\n")]

            asked = {"target": "local", "run_id": first["run_id"], "expressions": ["job.rate"]}
            assert (await screen.call("get_crash", asked))["values"][0]["value"] == "42"
            assert state.crashes[first["run_id"]].earlier
            assert (list(watched.runs), list(watched.crashes)) == ([new["run_id"]], [new["run_id"]])
            assert await output_of(watcher, last["run_id"]) == []
        listed = {each.name for each in list_resources(workbench).resources}
        assert listed == {"logs/local", f"runs/{new['run_id']}", f"crashes/{new['run_id']}"}
    export = (await run_cli(workspace, "replay", "2", "--export", "jsonl"))[1].splitlines()
    told = [line for line in export if '"RunChanged"' in line or '"CrashDetected"' in line]
    assert told and all(new["run_id"] in line for line in told)


async def test_reading_an_earlier_crash_does_not_make_it_this_sessions(host, workspace):
    async with restarted(host) as (_, person):
        await run_program(person, workspace, CRASH)
    async with restarted(host) as (_, person):
        assert (await person("get_crash", target="local"))["signal_name"] == "SIGSEGV"
    assert "CrashDetected" not in (await run_cli(workspace, "replay", "2", "--export", "jsonl"))[1]


async def test_only_the_newest_whole_crashes_come_back(host, workspace, monkeypatch):
    async with restarted(host) as (_, person):
        runs = [await run_program(person, workspace, CRASH) for _ in range(6)]
    _, unexplained, whole, damaged, coreless, unrecorded = (
        Path(run["crash"]["core_path_local"]).parent for run in runs
    )
    (unexplained.parent / "explanation.json").write_text("{")
    (damaged / "case.json").write_text('{"version": 1, "at": "then"}')
    (coreless / "core").unlink()
    shutil.rmtree(unrecorded)
    (unrecorded.parent / "run.json").write_text("")
    monkeypatch.setattr(earlier, "MAX_CRASHES", 2)
    async with restarted(host) as (workbench, _), following(LocalClient(workbench)) as state:
        await until(lambda: unexplained.parent.name in state.crashes)
        assert list(state.crashes) == [unexplained.parent.name, whole.parent.name]
        assert all(
            crash.earlier and crash.report.signal_name == "SIGSEGV" for crash in state.crashes.values()
        )
        assert list(state.runs) == [coreless.parent.name]


async def test_a_commands_crash_and_a_run_that_was_in_flight_outlast_a_kill(project, serve):
    await run_cli(project, "run", write_program(project, CRASH, "pump"))
    await serve()
    screen = RemoteClient(str(project), "screen")
    async with following(screen) as state:
        given = {"target": "local", "source": write_program(project, 'puts("waiting"); pause();', "valve")}
        running = asyncio.create_task(screen.call("deploy_and_run", given))
        (run,) = await until(lambda: [run for run in state.runs.values() if run.program == "valve"])
        await screen.read(OUTPUT, run.run_id, 0)
        await screen.call("target_list", {})  # Its end has the journal written.
        await end_workbench(project, signal.SIGKILL)
        await asyncio.gather(running, return_exceptions=True)

    await serve()
    screen = RemoteClient(str(project), "screen")
    async with following(screen) as state:
        await until(lambda: state.crashes)
        assert [(crash.program, crash.earlier) for crash in state.crashes.values()] == [("pump", True)]
        assert [(run.program, run.state, run.earlier) for run in state.runs.values()] == [
            ("valve", "lost", True)
        ]
        assert await output_of(screen, run.run_id) == [(None, "waiting\n")]
        assert (await screen.call("last_run", {}))["arguments"] == given
