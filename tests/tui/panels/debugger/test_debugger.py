"""The Debugger panel, with an agent in the same session."""

import asyncio

import pytest

from tests.support.fixtures.debugging import locals_of, place_in, place_of
from tests.support.mcp_clients import bridged, tool
from tests.support.programs import copy_case, run_program, write_program
from tests.support.screens import NARROW
from tests.support.waiting import until


async def test_an_agent_stops_the_person_steps_twice_and_the_agent_sees_where(live, terminal, project):
    call, end = (place_in(project, "average.c", mark) for mark in ("call", "end"))
    watcher = terminal("watch", columns=80, rows=24)
    async with bridged(project) as client:
        started = await tool(client, "run_start", target="local", source="average.c", breakpoints=[call])
        await live.shows("STOPPED", f"●▶ {call.split(':')[1]}", "by test-agent")
        live.type("7nn")
        await live.shows(f"▶ {end.split(':')[1]}", "mean = 3", "you have the controls")
        seen = await tool(client, "debug", target="local", run_id=started["run_id"])
        assert (place_of(seen["stop"]), locals_of(seen["stop"])["mean"], seen["stdout"]) == (
            end,
            "3",
            "mean 3\n",
        )
        assert seen["meanwhile"][-1] == f"the person stepped over, to main at {end}"

        await watcher.shows("7 Debugger")
        watcher.type("7")
        await watcher.shows(f"▶ {end.split(':')[1]}", "the person has the controls")
        watcher.type("n")
        await watcher.shows("This screen only watches")

        live.type("H")
        await live.shows("agents have the controls")
        ended = await tool(client, "debug", target="local", run_id=started["run_id"], action="continue")
        assert ended["exit_code"] == 0 and "handed the debugger" in ended["from_human"][0]["text"]
    await watcher.quit()
    await live.quit()

    replay = terminal("replay", columns=80, rows=24)
    await replay.shows("REPLAY")
    replay.type("<")
    await replay.shows("STOPPED", f"●▶ {call.split(':')[1]}")
    replay.type("..")
    await replay.shows(f"▶ {end.split(':')[1]}")


async def test_from_a_crash_to_its_line_and_into_a_real_gdb(live, project):
    body = "int speed = atoi(argv[1]);\nassert(speed < 10);"
    (project / "check.c").write_text(
        f"#include <assert.h>\n#include <stdlib.h>\nint main(int n, char **argv) {{\n{body}\n}}\n"
    )
    async with bridged(project) as client:
        await tool(client, "deploy_and_run", target="local", source="check.c", args=["41"])
    await live.shows("SIGABRT")
    live.type("5V")
    await live.shows("(gdb)")
    live.type("frame function main\rprint speed + 1\r")
    await live.shows("$1 = 42")
    live.type("quit\r")
    await live.shows("SIGABRT", "5 Crashes")
    live.type("S")
    await live.shows("STOPPED", "●▶ 5", "speed = 41")
    live.type("Vy")
    await live.shows("(gdb)")
    live.type("set var speed = 1\rcontinue\r")
    await live.shows("exited normally")
    live.type("quit\r")
    await live.shows("exited 0")


async def test_a_real_gdb_on_a_process_with_threads_stops_only_when_it_is_told_to(live, project):
    copy_case(project, "counter.c")
    live.type("rcounter\r")
    await live.shows("ready", "4 threads")
    live.type("2Ay")
    await live.shows("inside sigwait")
    live.type("Vy")
    await live.shows("(gdb)")
    live.type("set $then = count\rtbreak tick if count > $then + 20\rcontinue\r")
    await live.shows("hit Temporary breakpoint 1")
    assert "SIGSTOP" not in live.text
    live.type("\x0ccontinue\r")
    await until(lambda: live.text.rstrip().endswith("Continuing."), describe=lambda: live.text)
    live.type("\x03")
    await live.shows("received signal SIGINT")
    live.type("quit\ry\r")
    await live.shows("DETACHED")
    live.type("4x")
    await live.shows("stopped")


@pytest.mark.parametrize("size", [(160, 48), NARROW])
async def test_breakpoints_watches_and_the_tree(open_screen, workspace, size):
    set_at, overrun = (
        int(place_in(workspace, "overrun.c", mark).split(":")[1]) for mark in ("set", "overrun")
    )
    screen = await open_screen(size)
    await screen.press("7", "z", "N")
    await screen.shows("overrun.c")
    await screen.press("enter")
    await screen.shows("STOPPED", "in main")
    await screen.press("+", *"set_up", "enter", "e")
    await screen.shows(f"●▶ {set_at}")
    await screen.press("w", *"pump->limit", "enter")
    await screen.shows("pump->limit = 0")
    await screen.press("v", "down", "enter")
    await screen.shows("limit = 0  int")
    # What is open stays open, and what changed is marked.
    await screen.press("n")
    await screen.shows("* limit = 100")
    await screen.press("v", *["down"] * (overrun - set_at - 1), "enter")
    await screen.shows(f"●  {overrun}")
    await screen.press("enter", "t")
    await screen.shows(f" ▶ {overrun}", "in rename_pump")
    await screen.press("u")
    await screen.shows("in run at")
    await screen.press("=", *"pump.limit = 1", "enter")
    await screen.shows("did you mean ==")
    await screen.press("K")
    await screen.shows("DETACHED")


async def test_attaching_from_threads_and_looking_at_another_thread(screen, person, workspace):
    await person("run_start", target="local", source=copy_case(workspace, "counter.c"))
    await screen.press("2")
    await screen.shows("counter", area="threads")
    await screen.press("A")
    await screen.shows("It is held while you look")
    await screen.press("y")
    await screen.shows("STOPPED", "inside sigwait", area="debugger")
    await screen.press("]")
    await screen.shows("▶ 23", "work  counter.c", area="debugger")
    await screen.press("e")
    await screen.shows("RUNNING", area="debugger")
    await screen.press("p")
    await screen.shows("is paused", area="debugger")
    await screen.press("x", "y")
    await screen.shows("stopped", area="output")


@pytest.mark.parametrize("way_in", ["debug", "run_start"])
async def test_the_keys_are_the_debuggers_as_soon_as_a_first_stop_is_shown(
    screen, person, workspace, monkeypatch, way_in
):
    call, may_answer = screen.ui.client.call, asyncio.Event()
    answering = asyncio.get_running_loop().create_future()

    async def answer_late(tool, arguments):
        result = await call(tool, arguments)
        if tool == way_in:
            answering.set_result(asyncio.current_task())
            await may_answer.wait()
        return result

    monkeypatch.setattr(screen.ui.client, "call", answer_late)
    source = copy_case(workspace, "counter.c")
    if way_in == "debug":
        await person("run_start", target="local", source=source)
        await screen.press("2")
        await screen.shows("4 threads", area="threads")
        await screen.press("A")
        await screen.shows("It is held while you look")
        await screen.press("y")
    else:
        await screen.press("7", "N")
        await screen.shows(source)
        await screen.press("enter")
    await screen.shows("STOPPED", area="debugger")
    assert screen.ui.focus == "debugger"

    # The answer does not take the person back from where they have gone since.
    await screen.press("3")
    may_answer.set()
    await (await answering)
    assert screen.ui.focus == "log"


async def test_a_failed_check_in_the_output_is_run_again_to_its_line(screen, person, workspace):
    source = write_program(workspace, 'printf("%s:%d: Failure\\n", __FILE__, __LINE__); return 1;')
    await person("deploy_and_run", target="local", source=source)
    await screen.press("4")
    await screen.shows("Failure", "exited 1", area="output")
    await screen.press("S")
    await screen.shows("STOPPED", "●▶", area="debugger")


async def test_an_agents_probes_are_a_table_and_its_text_stays_text(screen, agent, workspace):
    body = 'for (int i = 0; i < 3; i++) show(i * 7, "[red]\\033[2J");'
    probes = [{"at": "show", "expressions": ["n", "text", "[/]"]}]
    await run_program(agent, workspace, body, before="static void show(int n, char *text) {}", probes=probes)
    await screen.shows("3 hits", "14", '"[red]\\033[2J"', "[/]", area="debugger")
