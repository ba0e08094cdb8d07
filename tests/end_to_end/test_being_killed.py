"""`kill -9` at seeded moments."""

import asyncio
import contextlib
import os
import random
import signal
import sys
from pathlib import Path

import pytest

from qnx_workbench.host.claims import AlreadyRunning, sole_workbench
from qnx_workbench.host.locations import Locations
from qnx_workbench.model.calls import OPEN_STATES
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.events import CallChanged
from qnx_workbench.session.clients.remote import NotRunning, RemoteClient
from qnx_workbench.session.journal.file import JOURNAL_NAME
from qnx_workbench.session.journal.history import load_history, past_sessions
from tests.support.mcp_clients import run_cli
from tests.support.needs import PROJECT
from tests.support.waiting import until

MOMENTS = 100
PROGRAM = r"""
#include <stdio.h>
#include <unistd.h>
int main(int count, char **words) {
    FILE *pids = fopen(words[1], "a");
    fprintf(pids, "%d\n", getpid());
    fclose(pids);
    if (words[2][0] == 'w') pause();
}
"""


async def keep_calling(project, number, acknowledged, mode):
    client = RemoteClient(str(project), "person")
    try:
        while not await connected(client):
            await asyncio.sleep(0.005)
        for count in range(10_000):
            label = f"{mode}-{number}-{count}"
            arguments = {
                "target": "local",
                "binary": "program",
                "args": [str(project / "pids"), label],
                "timeout_s": 600,
            }
            assert (await client.call("deploy_and_run", arguments))["outcome"] == "exited"
            acknowledged.add(label)
    except WorkbenchError as error:
        assert "has ended" in error.message
    finally:
        await client.aclose()


async def connected(client):
    with contextlib.suppress(NotRunning):
        return await client.connect()


@pytest.mark.timeout(600)
async def test_the_journal_holds_every_acknowledged_call_and_no_program_survives(project):
    (project / "program.c").write_text(PROGRAM)
    (project / "pids").touch()
    await run_cli(project, "call", "build", '{"path": "program.c", "output": "program"}', "--allow", "local")
    journal = Locations.find(project, os.environ).session / JOURNAL_NAME
    pipe = asyncio.subprocess.PIPE
    forker = await asyncio.create_subprocess_exec(
        sys.executable,
        "-m",
        "tests.end_to_end.forking_workbench",
        project,
        cwd=PROJECT,
        stdin=pipe,
        stdout=pipe,
    )
    moments, acknowledged = random.Random(9), set()
    try:
        for number in range(MOMENTS):
            forker.stdin.write(b"\n")
            pid = int(await forker.stdout.readline())
            callers = [
                asyncio.create_task(keep_calling(project, number, acknowledged, mode))
                for mode in ("quick", "wait")
            ]
            # Most moments fall among the calls; the rest fall while it starts and opens its journal.
            if moments.random() < 0.8:
                await until(lambda known=len(acknowledged): len(acknowledged) > known)  # noqa: B008
            await asyncio.sleep(moments.uniform(0, 0.08))
            os.kill(pid, signal.SIGKILL)
            await until(lambda: is_vacant(project))
            for caller in callers:
                caller.cancel()
            assert not [
                each
                for each in await asyncio.gather(*callers, return_exceptions=True)
                if isinstance(each, Exception)
            ]
            assert past_sessions(journal)
    finally:
        forker.stdin.close()
        await forker.wait()

    calls = {
        each.event.call.id: each.event.call
        for session in past_sessions(journal)[1:]
        for each in load_history(journal, session.id).events
        if isinstance(each.event, CallChanged)
    }.values()
    assert len(acknowledged) >= MOMENTS // 2
    assert acknowledged <= {call.arguments["args"][1] for call in calls if call.state == "ok"}
    assert not [call for call in calls if call.state in OPEN_STATES]
    assert {call.state for call in calls if call.arguments["args"][1].startswith("wait")} == {"interrupted"}
    pids = (project / "pids").read_text().split()
    await until(lambda: not [pid for pid in pids if is_ours(pid, project)])


def is_vacant(project):
    with contextlib.suppress(AlreadyRunning), sole_workbench(project):
        return True
    return False


def is_ours(pid, project):
    """A pid may have been given to another process since."""
    with contextlib.suppress(OSError):
        return str(project).encode() in Path(f"/proc/{pid}/cmdline").read_bytes()


async def test_an_export_of_the_live_session_does_not_cut_the_journal_off(serve, project):
    workbench = await serve()
    async with contextlib.aclosing(RemoteClient(str(project), "screen")) as screen:
        await screen.connect()
        async with contextlib.aclosing(screen.updates()) as updates:
            await anext(updates)
            # A screen's workbench reads the earlier sessions, and so does this call.
            await screen.call("attempt_compare", {"first": 1, "second": 2})
            await screen.call("target_list", {})
            assert "target_list" in (await run_cli(project, "replay", "--export", "markdown"))[1]
            await screen.call("environment_check", {})
            workbench.kill()
            await workbench.wait()
    assert "environment_check" in (await run_cli(project, "replay", "--export", "markdown"))[1]
