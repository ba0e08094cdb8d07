"""Through the real entry point in a pseudo-terminal, with a real MCP client on the bridge."""

import asyncio
import signal

import pytest

from tests.end_to_end import scene
from tests.support.fixtures.processes import workbench_pid
from tests.support.mcp_clients import bridged, run_cli, tool
from tests.support.waiting import is_alive, until

ESCAPES = r"""#include <stdio.h>
int main(void) {
    puts("[/dev/ser1] \xff\xfe \033]52;c;b3duZWQ=\a \033c end");
    fflush(stdout);
    return *(volatile int *)0;
}
"""
WAITS = r"""#include <stdio.h>
#include <unistd.h>
int main(void) { printf("pid=%d;\n", getpid()); fflush(stdout); pause(); }
"""


@pytest.fixture(autouse=True)
def crashing_program(project):
    scene.prepare(project)


async def opened(terminal, *arguments, **size):
    screen = terminal(*arguments, **size)
    await screen.shows("local", "ask")
    return screen


async def test_with_the_screen_started_first(terminal, project):
    screen = await opened(terminal)
    assert workbench_pid(project) == screen.process.pid
    async with bridged(project) as client:
        result = await scene.play(client, screen)
    await screen.shows(result["stdout"].splitlines()[-1][:30], "approved by you")
    screen.type("q")
    assert await screen.ended() == 0
    assert screen.restored
    assert workbench_pid(project) is None


async def test_with_the_agent_started_first_on_a_small_screen(terminal, project):
    async with bridged(project, mode="auto") as client:
        early = await tool(client, "deploy_and_run", target="local", source="crash.c")
        assert early["error"]["code"] == "target_not_allowed"
        screen = await opened(terminal, columns=80, rows=24)
        await scene.play(client, screen)
        screen.type("q")
        assert await screen.ended() == 0
        # Quitting a joined screen only detaches.
        assert not (await tool(client, "session_events"))["screen_attached"]


@pytest.mark.parametrize("user", [None, "non-root"])
async def test_on_a_machine_reached_over_ssh(terminal, project, sshd_factory, user):
    sshd = sshd_factory(user=user)
    added = await run_cli(
        project,
        "target",
        "add",
        "board",
        sshd.address,
        "--key",
        str(sshd.key),
        "--fingerprint",
        sshd.fingerprint,
    )
    assert added[0] == 0, added
    screen = await opened(terminal)
    async with bridged(project) as client:
        assert (await scene.play(client, screen, "board"))["target"] == "board"


async def test_a_denied_call_runs_nothing_and_the_agent_reads_the_message(terminal, project):
    screen = await opened(terminal)
    async with bridged(project) as client:
        call = await scene.request(client, screen)
        await screen.press_until("m", lambda: "Tell the agent why" in screen.text)
        screen.type("use the board, quickly\r")
        result = await call
    assert result["error"]["code"] == "denied"
    assert "use the board, quickly" in result["error"]["message"]
    await screen.shows("denied")
    assert [each.name for each in project.iterdir()] == ["crash.c"]
    assert not list(project.parent.glob("home/.local/state/qnx-workbench/workspaces/*/runs/*"))


async def test_escapes_in_output_names_and_paths_reach_no_terminal(terminal, project):
    name = "[red]odd\x1b]0;owned\x07.c"
    (project / name).write_text(ESCAPES)
    screen = terminal("--allow", "local")
    await screen.shows("local", "auto")
    async with bridged(project, name="\x1b]0;owned\x07[/b]") as client:
        result = await tool(client, "deploy_and_run", target="local", source=name, args=["\x1b]0;owned\x07"])
    assert result["outcome"] == "crashed", result
    await screen.shows("[/dev/ser1]", "SIGSEGV")
    assert not [each for each in (b"\x1b]52", b"\x1bc", b"\x1b]0;owned") if each in screen.raw]


@pytest.mark.parametrize("ending", ["SIGTERM", "terminal closed"])
async def test_ending_the_screen_ends_the_run_and_tells_the_agent(terminal, project, ending):
    (project / "wait.c").write_text(WAITS)
    screen = terminal("--allow", "local")
    await screen.shows("local", "auto")
    async with bridged(project) as client:
        call = asyncio.create_task(
            tool(client, "deploy_and_run", target="local", source="wait.c", timeout_s=600)
        )
        await screen.shows("pid=", ";")
        pid = int(screen.text.partition("pid=")[2].partition(";")[0])
        for size in ((50, 10), (80, 24), (200, 60)):
            screen.resize(*size)
        await screen.shows("pid=")
        if ending == "SIGTERM":
            screen.process.send_signal(signal.SIGTERM)
            await screen.ended()
            await until(lambda: screen.restored)
        else:
            screen.hang_up()
            await screen.ended()
        assert (await call)["error"]["code"] == "cancelled"
    await until(lambda: not is_alive(pid))


async def test_a_past_session_is_replayed_and_a_live_one_watched(terminal, project):
    screen = await opened(terminal)
    async with bridged(project) as client:
        await scene.play(client, screen)
    await terminal("watch").shows("SIGSEGV", "approved by the person")
    screen.type("q")
    await screen.ended()
    await terminal("replay").shows("SIGSEGV", "approved by you")
