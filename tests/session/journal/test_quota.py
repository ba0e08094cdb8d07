"""What the quota gives up, and in which order."""

import asyncio
import os
from dataclasses import replace

import pytest

from qnx_workbench.operations.table import open_workbench
from qnx_workbench.session.journal.history import past_sessions
from qnx_workbench.session.journal.quota import enforce_quota
from qnx_workbench.workflows.capabilities import Capabilities
from tests.support.fixtures.session import caller
from tests.support.programs import run_program

MIB = 1024 * 1024


def store(host, name, mebibytes, at):
    (path := host.locations.session / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(os.urandom(int(mebibytes * MIB)))
    for touched in (path, *path.parents[: name.count("/") - 1]):
        os.utime(touched, (at, at))
    return path


async def enforce(workbench, quota_mb):
    host = workbench.host
    host.configuration = replace(host.configuration, quota_mb=quota_mb)
    await enforce_quota(host, workbench.journal, workbench.timeline.state)


def notices(workbench):
    return [call.plan.summary for call in workbench.timeline.state.calls.values() if call.tool == "quota"]


async def test_a_core_over_the_quota_goes_alone_and_is_fetched_again(host, workspace):
    async with open_workbench(Capabilities(host)) as earlier:
        old = await run_program(
            caller(earlier, earlier.presence.join("you", "person")), workspace, "puts(*argv);"
        )
    async with open_workbench(Capabilities(host)) as workbench:
        person = caller(workbench, workbench.presence.join("you", "person"))
        body = 'puts("filled"); memset(malloc(12 << 20), 1, 12 << 20); return *(volatile int *)0;'
        crashed = await run_program(person, workspace, body, build={"cflags": ["-g", "-fno-builtin"]})
        await enforce(workbench, 8)
        assert not os.path.exists(crashed["crash"]["core_path_local"])
        (notice,) = notices(workbench)
        assert crashed["run_id"] in notice and "8 MiB" in notice
        assert [session.id for session in past_sessions(workbench.journal.path)] == [1, 2]
        assert (await person("run_poll", target="local", run_id=old["run_id"]))["stdout"] == old["stdout"]
        poll = await person("run_poll", target="local", run_id=crashed["run_id"])
        assert (poll["stdout"], poll["crash"]["signal_name"]) == ("filled\n", "SIGSEGV")
        again = await person("get_crash", target="local", run_id=crashed["run_id"], expressions=["argc"])
        assert again["values"][0]["value"] == "1"
        await enforce(workbench, 8)
        assert (await person("get_crash", target="local", core_path=again["core_path_local"]))["ok"]


@pytest.mark.parametrize(
    "name",
    [
        "runs/r-new/crash-41/core",
        "runs/r-new/crash-caught/core",
        "runs/r-new/program",
        "crashes/core-1/core",
        "traces/f-1/trace.jsonl",
        "fetched/1/dump",
    ],
)
async def test_what_cannot_fit_displaces_nothing(workbench, host, name):
    small = ("runs/r-old/run.json", "runs/r-old/crash/core", "traces/f-0/trace.jsonl", "runs/r-new/stdout")
    kept = [store(host, other, 0.1, at=1) for other in small]
    large = store(host, name, 4, at=2)
    await enforce(workbench, 4)
    assert all(path.exists() for path in kept) and not large.exists()
    assert len(notices(workbench)) == 1


async def test_a_core_that_cannot_fit_and_is_in_use_displaces_nothing(agent, workbench, host, workspace):
    running = await run_program(agent, workspace, "pause();", tool="run_start")
    old = store(host, "runs/r-old/run.json", 0.1, at=1)
    core = store(host, f"runs/{running['run_id']}/crash-41/core", 5, at=2)
    await enforce(workbench, 4)
    assert old.exists() and core.exists()
    await agent("run_stop", target="local", run_id=running["run_id"])


async def test_cores_go_before_older_history_until_they_are_down_to_their_share(workbench, host):
    outputs = [store(host, f"runs/r-{at}/stdout", 1.5, at) for at in range(1, 4)]
    cores = [store(host, f"runs/r-{at}/crash/core", 1.5, at) for at in range(11, 15)]
    await enforce(workbench, 8)
    assert [path.exists() for path in outputs + cores] == [True] * 3 + [False, False, True, True]
    outputs += [store(host, f"runs/r-{at}/stdout", 1.5, at) for at in range(21, 23)]
    await enforce(workbench, 8)
    assert [path.exists() for path in outputs + cores] == [False] + [True] * 4 + [False] * 3 + [True]


async def test_the_quota_evicts_the_oldest_data_first_and_never_a_run_in_flight(
    agent, workbench, host, workspace
):
    (workspace / "wait.c").write_text("#include <unistd.h>\nint main(void) { pause(); }\n")
    running = await agent("run_start", target="local", source="wait.c")
    in_flight = host.locations.session / "runs" / running["run_id"]
    for path in (in_flight, *in_flight.rglob("*")):
        os.utime(path, (1, 1))
    for age, name in enumerate(("old", "middle", "new"), 2):
        (folder := host.locations.session / "traces" / name).mkdir(parents=True)
        (folder / "trace").write_bytes(os.urandom(3 * 1024 * 1024))
        for path in (folder / "trace", folder):
            os.utime(path, (age, age))
    host.configuration = replace(host.configuration, quota_mb=8)
    await enforce_quota(host, workbench.journal, workbench.timeline.state)
    assert sorted(each.name for each in (host.locations.session / "traces").iterdir()) == ["middle", "new"]
    assert in_flight.is_dir()
    assert (await agent("run_stop", target="local", run_id=running["run_id"]))["was_running"]


async def test_the_quota_drops_the_oldest_sessions_from_the_journal(host):
    for _ in range(3):
        async with open_workbench(Capabilities(host)) as workbench:
            person = caller(workbench, workbench.presence.join("you", "person"))
            await asyncio.gather(*(person("no_such_tool", text=["x" * 2000] * 15) for _ in range(20)))
    host.configuration = replace(host.configuration, quota_mb=1)
    async with open_workbench(Capabilities(host)) as workbench:
        await enforce_quota(host, workbench.journal, workbench.timeline.state)
        assert [each.id for each in past_sessions(workbench.journal.path)] == [3, 4]
