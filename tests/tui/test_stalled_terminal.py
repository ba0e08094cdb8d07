"""The real command, on a terminal that has stopped reading."""

import asyncio
import os
import signal
import subprocess
import termios

import pytest

from tests.support.fixtures.processes import workbench_pid
from tests.support.mcp_clients import COMMAND, bridged, tool
from tests.support.waiting import until


async def fall_behind(screen, client):
    """Each resize repaints everything, and the agent's call after it needs the same loop."""
    screen.stop_reading()
    for columns in range(161, 201):
        screen.resize(columns, 48)
        assert (await asyncio.wait_for(tool(client, "session_events", wait_s=0.05), 20))["ok"]


async def test_agents_go_on_and_the_screen_catches_up(terminal, project):
    (project / "late.c").write_text('#include <stdio.h>\nint main(void) { printf("%d words", 6 * 7); }\n')
    screen = terminal("--allow", "local")
    await screen.shows("local Linux")
    async with bridged(project) as client:
        await fall_behind(screen, client)
        assert (await tool(client, "deploy_and_run", target="local", source="late.c"))["ok"]
        screen.resize(170, 44)
        before = len(screen.raw)
        screen.read_again()
        await screen.shows("42 words", "1 Targets", "late")
        await until(lambda: screen.text.splitlines()[-2][-1] in "╯╝┘", describe=lambda: screen.text)
        assert len(screen.raw) - before < 400_000


async def test_a_request_that_was_never_painted_cannot_be_approved(terminal, project, ran):
    screen = terminal()
    await screen.shows("local Linux")
    async with bridged(project) as client:
        await fall_behind(screen, client)
        call = asyncio.create_task(tool(client, "build", path="."))
        for key in "aayy":
            await tool(client, "session_events", wait_s=0.4)
            screen.type(key)
        screen.read_again()
        await screen.shows("APPROVAL 1 of 1", "to review")
        assert not call.done() and not ran.exists()
        call.cancel()


@pytest.mark.parametrize("how", ["key", "signal"])
async def test_quitting_ends_it_and_leaves_the_terminal_sane(terminal, project, how):
    screen = terminal("--allow", "local")
    await screen.shows("local Linux")
    screen.stop_reading()
    screen.resize(170, 48)
    screen.type("q") if how == "key" else screen.process.send_signal(signal.SIGTERM)
    try:
        await until(lambda: screen.process.poll() is not None, 20)
    finally:
        screen.read_again()
    assert screen.process.returncode == 0
    await until(lambda: screen.restored and b"\x1b[23;2t" in screen.raw)
    for mode in (b"25", b"7"):
        assert screen.raw.rfind(b"\x1b[?%bh" % mode) > screen.raw.rfind(b"\x1b[?%bl" % mode)
    for mode in (b"1000", b"1003", b"2004"):
        assert screen.raw.rfind(b"\x1b[?%bl" % mode) > screen.raw.rfind(b"\x1b[?%bh" % mode)


async def test_serve_answers_while_its_terminal_is_held(project):
    master, slave = os.openpty()
    termios.tcflow(slave, termios.TCOOFF)
    server = subprocess.Popen([COMMAND, "serve", "--allow", "local"], cwd=project, stdout=slave, stderr=slave)
    try:
        await until(lambda: workbench_pid(project))
        async with asyncio.timeout(30), bridged(project) as client:
            assert (await tool(client, "target_list"))["ok"]
        termios.tcflow(slave, termios.TCOON)
        assert b"Serving" in await asyncio.to_thread(os.read, master, 1000)
    finally:
        server.kill()
        server.wait()
        os.close(master)
        os.close(slave)
