"""Clients on the socket of a workbench in another process."""

import asyncio
import contextlib
import json
import re

import pytest

from qnx_workbench.host.hello import hello
from qnx_workbench.host.sockets import socket_path
from qnx_workbench.model.controls import Approve, SetLevel, SetPaused
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.state import SessionState
from qnx_workbench.model.streams import OUTPUT
from qnx_workbench.session.clients.remote import RemoteClient
from tests.support.mcp_clients import bridged, run_cli, tool
from tests.support.programs import write_program
from tests.support.waiting import until

ECHO = """#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) { printf("%s %s", getenv("API_TOKEN"), words[1]); }
"""


@pytest.fixture
async def join(project):
    """`await join(kind)` gives a connected client whose `state` follows the session."""
    async with contextlib.AsyncExitStack() as stack:

        async def connect(kind, *allow):
            client = RemoteClient(str(project), kind, allow)
            client.welcome, client.state = await client.connect(), SessionState()
            stack.push_async_callback(client.aclose)

            async def follow():
                with contextlib.suppress(WorkbenchError):
                    async for update in client.updates():
                        for event in update.events:
                            client.state.apply(event)

            stack.callback(asyncio.create_task(follow()).cancel)
            await until(lambda: client.state.targets)
            return client

        yield connect


async def test_a_late_watcher_has_the_history_and_is_seen_by_the_person(serve, join, ran):
    await serve()
    screen = await join("screen")
    await screen.call("build", {"path": "."})
    watcher = await join("watch:colleague")
    assert [(call.tool, call.state) for call in watcher.state.calls.values()] == [("build", "ok")]
    await until(lambda: ("colleague", "watcher") in [(each.name, each.role) for each in screen.state.clients])


async def test_the_workbench_refuses_a_watchers_calls_and_controls(serve, join, project, ran):
    await serve()
    screen, watcher = await join("screen"), await join("watch:colleague", "*")
    async with bridged(project) as client:
        waiting = asyncio.create_task(tool(client, "build", path="."))
        (request,) = await until(lambda: watcher.state.waiting)
        for control in (Approve(request.id, request.revision), SetLevel("local", "auto"), SetPaused(True)):
            with pytest.raises(WorkbenchError, match="only watches"):
                await watcher.control(control)
        for name, arguments in [("build", {"path": "."}), ("file_list", {"target": "local", "path": "/"})]:
            assert (await watcher.call(name, arguments))["error"]["code"] == "denied"
        # A watcher is nobody to ask.
        await screen.aclose()
        assert (await waiting)["error"]["code"] == "denied"
    assert not ran.exists()


async def test_a_watcher_that_never_reads_delays_nobody(serve, join, project):
    await serve()
    _, stuck = await asyncio.open_unix_connection(socket_path(str(project)))
    stuck.write(
        hello("watch:stuck", str(project)) + json.dumps({"id": 1, "method": "updates"}).encode() + b"\n"
    )
    stuck.transport.pause_reading()
    screen = await join("screen")
    for _ in range(100):
        await screen.call("no_such_tool", {"text": "x" * 60_000})
    await until(lambda: len(screen.state.calls) == 100)
    stuck.close()


async def test_secrets_reach_the_card_but_no_journal_export_or_watcher(serve, join, project, environment):
    secrets = ("tok-4f9a17c2", "pw-in-a-flag", "typed-password")
    (project / "echo.c").write_text(ECHO)
    server = await serve()
    screen, watcher = await join("screen"), await join("watch:colleague")
    await screen.call("target_sudo", {"name": "absent", "password": secrets[2]})
    async with bridged(project) as client:
        arguments = {
            "env": {"API_TOKEN": secrets[0], "MODE": "plain-value"},
            "args": [f"--password={secrets[1]}"],
        }
        running = asyncio.create_task(
            tool(client, "deploy_and_run", target="local", source="echo.c", **arguments)
        )
        (request,) = await until(lambda: screen.state.waiting)
        assert secrets[1] in str(request.plan.facts)
        await screen.control(Approve(request.id, request.revision))
        result = await running
    assert result["stdout"] == f"{secrets[0]} --password={secrets[1]}"

    await until(lambda: watcher.state.calls[request.id].state == "ok")
    watched = repr(watcher.state) + repr(await watcher.read(OUTPUT, result["run_id"], 0))
    server.terminate()
    await server.wait()
    exports = [(await run_cli(project, "replay", "--export", form))[1] for form in ("markdown", "jsonl")]
    journal = b"".join(path.read_bytes() for path in (project.parent / "home").rglob("journal.sqlite*"))
    for text in (watched, *exports, journal.decode(errors="replace")):
        assert "plain-value" in text
        assert not [secret for secret in secrets if secret in text]


async def test_a_watcher_sees_no_secret_that_a_program_prints_a_character_at_a_time(serve, join, project):
    await serve()
    screen, watcher = await join("screen"), await join("watch:colleague")
    body = 'for (char *at = getenv("API_TOKEN"); *at; at++) { write(1, at, 1); usleep(20000); } puts(" end");'
    arguments = {
        "target": "local",
        "source": write_program(project, body),
        "env": {"API_TOKEN": "Zq7Kx2Wv9J"},
    }
    result = await screen.call("deploy_and_run", arguments)
    seen, cursor = "", 0
    while not seen.endswith("\n"):
        batch = await watcher.read(OUTPUT, result["run_id"], cursor, limit=1)
        seen, cursor = seen + batch.items[0].text, batch.cursor
    assert re.fullmatch("(Z|Zq|Zq7)?<redacted> end\n", seen)


async def test_allow_counts_from_a_joining_screen_and_not_from_a_joining_command(
    serve, join, project, monkeypatch
):
    await serve()
    monkeypatch.setenv("QNX_MCP_SDP_ENV", "/elsewhere/qnxsdp-env.sh")
    status, out, err = await run_cli(project, "call", "processes", '{"target": "local"}', "--allow", "local")
    assert (status, json.loads(out)["error"]["code"]) == (1, "target_not_allowed")
    assert "--allow local is not in force" in err
    assert "QNX_MCP_SDP_ENV=/elsewhere/qnxsdp-env.sh is not in force" in err
    screen = await join("screen", "local")
    assert screen.state.policy.levels["local"] == "auto"
