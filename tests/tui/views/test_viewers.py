"""Stacks and results within two keys, through the real command in a pseudo-terminal."""

import re

import pytest

from tests.support.mcp_clients import bridged, tool
from tests.support.needs import need
from tests.support.programs import copy_example, line_with, write_program
from tests.support.waiting import until

CPP_THREAD = """\
#include <chrono>
#include <map>
#include <thread>
static void doze(int naps) { for (;;) std::this_thread::sleep_for(std::chrono::hours(naps)); }
int main() { std::thread sleeper(doze, 7); sleeper.join(); }
"""


@pytest.fixture(autouse=True)
def debugger():
    need("gdb")


async def test_a_deadlock_shows_each_threads_line_unasked_and_enter_gives_the_stack(live, project):
    source = copy_example(project, "deadlock")
    lines = [
        line_with(project, source, f"pthread_mutex_lock(&{lock});", nth)
        for lock, nth in (("map_lock", 0), ("route_lock", 1))
    ]
    live.type("r\r")
    await live.shows(
        f"deadlock.c:{lines[0]}  pthread_mutex_lock(&map_lock);",
        f"deadlock.c:{lines[1]}  pthread_mutex_lock(&route_lock);",
    )
    live.type("2j\r")
    await live.shows("Threads ▸ deadlock  as at", f"▶ {lines[0]} ", "unused = 0x0", "update_map")
    live.type("\x1b")
    await live.hides("as at")
    live.type("4x")
    await live.shows("stopped after", "shows the diagnosis")
    live.type("\r")
    await live.shows("Output ▸ Diagnosis", f"deadlock.c:{lines[0]}", f"deadlock.c:{lines[1]}", "▶ ")


async def test_a_cpp_threads_library_frames_are_folded_and_open_on_enter(live, project):
    need("g++")
    (project / "doze.cpp").write_text(CPP_THREAD)
    live.type("r\r")
    await live.shows("2 threads of this workspace")
    live.type("2G\r")
    await live.shows("doze  doze.cpp:4", "naps = 7", "library frames")
    assert "__invoke_impl" not in live.text
    live.type("jj\r")
    await live.shows("__invoke_impl")


async def test_a_threads_details_say_what_its_stack_could_not_see(live, project):
    async with bridged(project) as client:
        source = write_program(project, "pause();")
        await tool(client, "run_start", target="local", source=source, build={"cflags": ["-O0"]})
        await live.shows("1 thread of this workspace")
        live.type("2G\r")
        await live.shows("as at", "Not seen: program has no debug information")
        live.type("i")
        await live.shows("priority", "Not seen: program has no debug information")


async def test_a_tools_result_opens_in_its_viewer_where_it_was_asked_for(live, project):
    copy_example(project, "deadlock")
    live.type("r\r")
    await live.shows("CYCLE")
    live.type("3:processes\r\r")
    await live.shows("3 Log ▸ ", "PID", "NAME", "processes on local")
    live.type("4:diagnose\r\tdeadlock")
    await until(lambda: re.search("name +deadlock", live.text), describe=lambda: live.text)
    live.click(live.place_of("off"))
    await live.shows("▌ on")
    live.type("\r")
    await live.shows("4 Output ▸ ", "DEADLOCK", "▾ Thread", "▶ ")
    assert "summary:" not in live.text


async def test_an_agents_result_is_two_keys_away(live, project):
    async with bridged(project) as client:
        await tool(client, "run_start", target="local", source=copy_example(project, "deadlock"))
        await live.shows("DEADLOCK  confirmed")
        await tool(client, "diagnose", target="local", name="deadlock", stacks=True)
        await live.shows("deadlock   diagnose")
        live.type("6\r")
        await live.shows("Agent ▸ #")
        await live.shows("Enter goes to the stacks")
        await until(lambda: "pthread_mutex_lock(&map_lock);" in "\n".join(live.panel("6 Agent")))
        live.type("\r")
        await live.shows("▸ Stacks", "▾ Thread")


async def test_a_run_that_cannot_start_keeps_its_reason_on_the_screen(live, project):
    write_program(project, "")
    live.type("d\r\t\t/no/such/input\r")
    await live.shows("/no/such/input is outside the workspace", "Next field")
    live.type("\x1b")
    await live.hides("Next field")
    (project / "Makefile").write_text("all:\n\tcc -c program.c\n")
    live.type("rproject\r")
    await live.shows("Output ▸ The run failed", "made no executable")


async def test_a_crash_without_debug_information_opens_on_the_users_function_and_says_why(live, project):
    source = write_program(project, "give_up();", before="void give_up(void) { abort(); }")
    async with bridged(project) as client:
        await tool(client, "deploy_and_run", target="local", source=source, build={"cflags": ["-O0"]})
        await live.shows("library frames in", "#3 give_up", "Build with -g")


async def test_a_summary_is_fitted_to_a_new_size_and_can_be_read_whole(live, project):
    copy_example(project, "crash")
    live.type("r\r")
    await live.shows("╔═ 5 Crashes", "return sensor->millidegrees;")
    live.resize(60, 16)
    await live.shows("i Summary", " …")
    live.type("i")
    await live.shows("Crashes ▸ Summary", "crash.c")
    assert " …" not in live.text


async def test_a_progress_line_is_shown_as_a_terminal_leaves_it(live, project):
    write_program(project, 'for (int n = 0; n <= 2000; n++) printf("\\rcopied %d blocks", n); puts("");')
    live.type("r\r")
    await live.shows("copied 2000 blocks", "exited 0")
    assert live.text.count("copied") == 1 and "␍" not in live.text
