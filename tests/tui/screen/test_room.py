"""Who gets room on the screen, and the mouse, through the real command in a pseudo-terminal."""

import asyncio
import re

from tests.support.fixtures.processes import end_workbench
from tests.support.mcp_clients import bridged, tool
from tests.support.needs import need
from tests.support.programs import copy_example, write_program
from tests.support.waiting import until


async def settled(screen, condition):
    await until(condition, describe=lambda: screen.text)


async def test_empty_panels_collapse_and_an_agent_gets_its_column_when_it_comes(live, project):
    await live.shows("6 Agent  none connected")
    assert [len(live.panel(title)) for title in ("3 Log", "4 Output", "5 Crashes", "6 Agent")] == [1] * 4
    assert len(live.panel("1 Targets")[0]) + len(live.panel("2 Threads")[0]) == 160
    async with bridged(project) as client:
        await tool(client, "target_list")
        await live.shows("target_list")
        await settled(live, lambda: len(live.panel("6 Agent")) == 46)


async def test_after_a_crash_the_output_and_the_highlighted_stack_are_wide(live, project):
    need("gdb")
    async with bridged(project) as client:
        await tool(client, "deploy_and_run", target="local", source=copy_example(project, "crash"))
        await live.shows("╔═ 2 Threads", "return sensor->millidegrees;", "── crash: crashed SIGSEGV ──")
        output, crash = live.panel("4 Output"), live.panel("5 Crashes")
        assert len(output[0]) == len(crash[0]) > 100 and len(crash) > 2 * len(output)
        keyword, name, operator = (live.colour_of(text, after="▶ 29") for text in ("return", "sensor", "->"))
        assert keyword != name != operator
        assert not re.search(r"r-[0-9a-f]{12}", live.text)
        live.type("4")
        await settled(live, lambda: len(live.panel("4 Output")) > 2 * len(live.panel("5 Crashes")))


async def test_the_timeline_says_what_happened(live, project):
    need("gdb")
    bodies = {"exited 3": "return 3;", "crashed": "abort();", "timed out": "for (;;) sleep(1);"}
    async with bridged(project) as client:
        for number, body in enumerate(bodies.values()):
            source = write_program(project, body, f"program{number}")
            assert (await tool(client, "deploy_and_run", target="local", source=source, timeout_s=1))["ok"]
        service = {"source": write_program(project, 'puts("up"); usleep(100000); abort();', "driver")}
        user = write_program(project, "sleep(1);", "user")
        await tool(client, "deploy_and_run", target="local", source=user, services=[service])
        await tool(client, "deploy_and_run", target="local", source=write_program(project, "nonsense"))
        await live.shows("driver crashed SIGABRT", "failed     deploy_and_run")
        states = re.findall(r"\d\d:\d\d:\d\d (\S.*?) +deploy_and_run", "\n".join(live.panel("6 Agent")))
        assert states == [*bodies, "crashed", "failed"]


async def test_a_toast_takes_a_row_of_its_own_and_can_be_read_again(live):
    before = live.panel("2 Threads")
    live.type("a")
    await live.shows("No request is waiting.")
    await settled(live, lambda: len(live.panel("2 Threads")) == len(before) - 1)
    await live.shows("6 Agent  none connected", "r Run", "H for all")
    live.type("\x1b")
    await live.hides("No request is waiting.")
    live.type("!")
    await live.shows("Messages", "No request is waiting.")


async def test_names_that_are_alike_keep_what_tells_them_apart(terminal, project):
    need("gcc")
    names = [f"wheel_speed_sensor_acquisition_{side}" for side in ("left", "right")]
    screen = terminal("--allow", "local", columns=80, rows=24)
    await screen.shows("LIVE")
    screen.type("f")
    async with bridged(project) as client:
        for name in names:
            await tool(client, "run_start", target="local", source=write_program(project, "pause();", name))
        await screen.shows("wheel", "…", "_left ", "_right ")
        assert names[0] not in "\n".join(screen.panel("2 Threads"))


async def test_another_workspaces_deadlock_and_log_stay_out(live, project, tmp_path):
    (other := tmp_path / "other").mkdir()
    async with bridged(other, "--allow", "local") as stranger:
        await tool(stranger, "deploy_and_run", target="local", source=copy_example(other, "crash"))
        stuck = await tool(stranger, "run_start", target="local", source=copy_example(other, "deadlock"))
        try:
            live.type("H")
            await live.shows("DEADLOCK  confirmed")
            live.type("H")
            await live.shows("None of this workspace's programs is running.", "3 Log  no entries")
            assert "DEADLOCK" not in live.text
        finally:
            await tool(stranger, "run_stop", target="local", run_id=stuck["run_id"])
    await end_workbench(other)


async def test_cpu_and_free_memory_are_sparklines_under_the_target(live):
    def figures():
        panel = "\n".join(live.panel("1 Targets"))
        return re.search(r"cpu +\d+% +[▁-█]{3}", panel) and re.search(r"free +[\d.]+ .iB +[▁-█]{3}", panel)

    await settled(live, figures)


async def test_borders_are_dragged_and_a_double_click_gives_the_sizes_back(live, project):
    write_program(project, 'puts("done");')
    live.type("r\r")
    await live.shows("exited 0")
    await settled(live, lambda: len(live.panel("1 Targets")) == 9)
    width, (column, row) = len(live.panel("1 Targets")[0]), live.place_of("╭─ 2 Threads")
    live.drag((column, row + 3), (column + 20, row + 3))
    await settled(live, lambda: len(live.panel("1 Targets")[0]) == width + 20)
    live.drag((100, row + 8), (100, row + 20))
    await settled(live, lambda: len(live.panel("1 Targets")) == 21)
    live.click((column + 20, row + 3), times=2)
    await settled(live, lambda: len(live.panel("1 Targets")[0]) == width)


async def test_text_is_selected_with_the_mouse_and_copied_while_output_goes_on(live, project):
    body = 'puts("first 漢 line"); puts("second line"); getchar(); for (;;) { puts("more"); usleep(1000); }'
    write_program(project, body)
    live.type("r\r")
    # Output moves down when Threads has its first row.
    await live.shows("second line", "types at it", "1 thread")
    (column, row), end = live.place_of("first"), live.place_of("second line")
    live.drag((column + 2, row), (end[0] + 5, end[1]))
    await live.press_until("\x03", lambda: live.clipboard)
    assert live.clipboard.splitlines() == ["rst 漢 line", "second"]
    assert live.process.poll() is None


async def test_a_note_has_several_lines_and_a_paste_is_only_text(live, project):
    async with bridged(project) as client:
        live.type("MFirst this.\nThen \x1b[200~qy\rX and that.\x1b[201~\r")
        await live.shows("not read yet")
        (note,) = (await tool(client, "target_list"))["from_human"]
        assert "First this.\nThen qy\nX and that." in str(note.get("text", note))
        assert "PAUSED" not in live.text


async def test_a_paste_on_a_focused_card_approves_nothing(terminal, project, ran):
    screen = terminal()
    await screen.shows("local Linux")
    async with bridged(project) as client:
        call = asyncio.create_task(tool(client, "build", path="."))
        await screen.shows("to review")
        screen.type("a")
        await screen.shows("Approve once")
        await tool(client, "session_events", wait_s=0.5)
        screen.type("\x1b[200~y\x1b[201~mnot\nnow\r")
        assert "not\nnow" in (await call)["error"]["message"] and not ran.exists()


async def test_the_panels_fill_the_screen_exactly_whichever_is_in_use(live, project):
    write_program(project, 'puts("up"); pause();')
    live.type("r\r")
    await live.shows("1 thread of this workspace")
    for number, title in enumerate(("Targets", "Threads", "Log", "Output", "Crashes"), 1):
        live.type(str(number))
        await live.shows(f"╔═ {number} {title}")
        rows = ("2 Threads", "3 Log", "4 Output", "5 Crashes", "7 Debugger", "8 Tests", "6 Agent")
        await live.shows(*rows)
        await settled(live, lambda rows=rows: sum(len(live.panel(row)) for row in rows) == 46)
