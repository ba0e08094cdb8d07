"""Running, rerunning, typing and coming back, through the real command in a pseudo-terminal."""

import asyncio
import subprocess
import tomllib

import pytest

from tests.support.mcp_clients import COMMAND, bridged, tool
from tests.support.needs import need
from tests.support.programs import copy_example, write_program
from tests.support.waiting import is_alive, until

ECHO = 'printf("ARGS %d %s ENV %s\\n", argc, argv[argc - 1], getenv("MODE"));'
SERVER = """
int lock = open(argv[1], O_RDWR | O_CREAT, 0600);
if (lockf(lock, F_TLOCK, 0)) { puts("already in use"); return 111; }
printf("serving FIRST as %d.\\n", getpid()); pause();
"""
TEMPLATE_ERROR = """\
#include <algorithm>
#include <vector>
struct Reading {};
int main() {
    std::vector<Reading> readings(2);
    std::sort(readings.begin(), readings.end());
}
"""


@pytest.fixture
def editor(tmp_path, monkeypatch):
    """The file in which the editor leaves its arguments."""
    script = tmp_path / "editor"
    script.write_text(
        f'#!/bin/sh\necho "$@" > {tmp_path}/edited.new && mv {tmp_path}/edited.new {tmp_path}/edited\n'
    )
    script.chmod(0o755)
    monkeypatch.setenv("VISUAL", str(script))
    return tmp_path / "edited"


def pid_served(screen):
    return int(screen.text.partition(" as ")[2].partition(".")[0])


async def test_capital_r_stops_the_program_before_it_runs_the_new_one(live, project, tmp_path):
    source = project / write_program(project, SERVER)
    live.type(f"d\r{tmp_path}/lock\r")
    await live.shows("serving FIRST")
    first = pid_served(live)
    source.write_text(source.read_text().replace("FIRST", "SECOND"))
    live.type("R")
    await live.shows("serving SECOND")
    assert not is_alive(first) and is_alive(pid_served(live))


async def test_w_keeps_the_last_runs_options_also_for_a_program_named_only_in_the_form(live, project):
    write_program(project, "", "listed")
    source = project / write_program(project, ECHO, "unlisted", before="#define ENTRY main")
    source.write_text(source.read_text().replace("int main(", "int ENTRY("))
    live.type("r")
    await live.shows("listed.c")
    assert "unlisted.c" not in live.text
    live.type("\x11")
    live.type("d\r\x1b[Z\x1b[Z\x15unlisted.c\t\ta b c\tMODE=fast\r")
    await live.shows("ARGS 4 c ENV fast", "exited 0")
    live.type("W")
    await live.shows("unlisted.c a b c  as it last ran")
    live.type("\r")
    await live.shows("RERUN ON SAVE unlisted.c", "(2 of 2)", "exited 0")
    source.write_text(source.read_text().replace("ARGS", "AGAIN"))
    await live.shows("AGAIN 4 c ENV fast")


async def test_o_opens_the_line_that_the_output_names(editor, live, project):
    (project / "test").mkdir()
    (project / "test/subtract.cpp").write_text("\n" * 9)
    write_program(
        project, 'puts("../../test/subtract.cpp:8: Failure\\n/usr/include/stdio.h:3: no\\n1 FAILED");'
    )
    live.type("rprogram\r")
    await live.shows("1 FAILED", "exited 0")
    live.type("o")
    await until(editor.exists)
    assert editor.read_text() == f"+8 {project}/test/subtract.cpp\n"


async def test_o_on_a_template_error_opens_the_users_line_and_not_a_header(editor, live, project):
    need("g++")
    (project / "sorting.cpp").write_text(TEMPLATE_ERROR)
    live.type("b\r")
    await live.shows("build failed  sorting.cpp", "o Editor")
    live.type("o")
    await until(editor.exists)
    assert editor.read_text() == f"+6 {project}/sorting.cpp\n"


async def test_the_run_form_is_short_takes_no_json_and_saves_as_a_launch(live, project):
    write_program(project, 'printf("%s %s\\n", WORD, argv[1]);')
    live.type("d\r")
    await live.shows("args", "variant", "▸ build", "▸ service 1", "▸ faults", "▸ more options")
    assert "core_wait_s" not in live.text
    live.type("there\t\t\t\t\t\r\t\t\t\t'-DWORD=\"hello\"'\x13greet\r")
    await live.shows("Saved the launch greet.")
    saved = tomllib.loads((project / "qnx-workbench.toml").read_text())["launch"]["greet"]
    assert (saved["source"], saved["args"], saved["build"]) == (
        "program.c",
        ["there"],
        {"cflags": ['-DWORD="hello"']},
    )
    await live.shows("Next field")
    live.type("\x13greet\r")
    await live.shows("Replace it?", "already has a launch greet")
    live.type("y")
    await live.hides("Replace it?")
    await live.shows("Next field")
    live.type("\x1b")
    await live.hides("Next field")
    live.type("rgreet\r")
    await live.shows("hello there", "exited 0")


async def test_a_program_and_its_service_are_read_interleaved(live, project):
    wait = 'while (access("{}", F_OK)) usleep(1000); usleep(200000);'.format
    write_program(
        project,
        f'puts("listening"); {wait("asked")} puts("answering"); creat("told", 0600); pause();',
        "server",
    )
    write_program(project, f'puts("asking"); creat("asked", 0600); {wait("told")} puts("thanks");', "client")
    services = '[{source = "server.c", ready = {output = "listening"}}]'
    launch = f'[launch.pair]\nsource = "client.c"\nservices = {services}\n'
    (project / "qnx-workbench.toml").write_text(launch)
    live.type("rpair\r")
    await live.shows("thanks", "exited 0", "m adds 1 service")
    live.type("m")
    said = ["server │ listening", "client │ asking", "server │ answering", "client │ thanks"]
    await live.shows(*said)
    assert sorted(said, key=live.text.index) == said


async def test_a_running_program_is_typed_at(live, project):
    body = (
        'char name[40]; while (printf("name? "), fgets(name, 40, stdin)) printf("hello %s", name); return 4;'
    )
    write_program(project, body)
    live.type("r\r")
    await live.shows("name?", "types at it")
    live.type("iquiz\x7ft X\r")
    await live.shows("TYPING", "name? quit X", "hello quit X")
    live.type("\x04")
    await live.shows("exited 4", "takes no more keys")
    live.type("Pq\x1d")
    await live.hides("TYPING")
    live.type("f")
    await live.shows("The panels stay")
    assert "PAUSED" not in live.text


async def test_a_shell_gets_the_terminal_while_agents_go_on_and_agents_get_none(
    terminal, project, monkeypatch
):
    monkeypatch.setenv("SHELL", "/bin/sh")
    screen = terminal("--allow", "local")
    await screen.shows("local Linux up")
    async with bridged(project) as client:
        screen.type("$")
        await until(lambda: screen.raw.rfind(b"\x1b[?1049l") > screen.raw.rfind(b"\x1b[?1049h"))
        screen.type("echo in $PWD $((6 * 7))\n")
        await until(lambda: f"in {project} 42".encode() in screen.raw)
        before = len(screen.raw)
        assert (await tool(client, "target_list"))["ok"]
        assert "target_shell" not in {offered.name for offered in (await client.list_tools()).tools}
        assert b"target_list" not in screen.raw[before:]
        screen.type("exit\n")
        await screen.shows("target_shell", "target_list", "1 Targets")


async def test_a_shell_opens_on_a_board_and_its_failure_can_be_read(terminal, project, sshd):
    need("ssh")
    adding = [
        "target",
        "add",
        "rpi4",
        sshd.address,
        "--key",
        str(sshd.key),
        "--fingerprint",
        sshd.fingerprint,
    ]
    await asyncio.to_thread(subprocess.run, [COMMAND, *adding], cwd=project, check=True)
    screen = terminal()
    await screen.shows("rpi4")
    screen.type("1G$")
    await until(lambda: screen.raw.rfind(b"\x1b[?1049l") > screen.raw.rfind(b"\x1b[?1049h"))
    screen.type("echo over $SSH_CONNECTION; exit\n")
    await until(lambda: b"over 127.0.0.1" in screen.raw)
    await until(lambda: screen.raw.rfind(b"\x1b[?1049h") > screen.raw.rfind(b"\x1b[?1049l"))
    sshd.close()
    screen.type("$")
    await until(lambda: b"refused" in screen.raw and b"Press Enter to go back." in screen.raw)
    screen.type("\n")
    await until(lambda: screen.raw.rfind(b"\x1b[?1049h") > screen.raw.rfind(b"\x1b[?1049l"))


async def test_crashes_the_last_run_and_its_options_come_back_after_a_restart(live, terminal, project):
    need("gdb")
    copy_example(project, "crash")
    write_program(project, ECHO)
    live.type("rcrash\r")
    await live.shows("build ID matches")
    live.type("dprogram\rone two\tMODE=slow\r")
    await live.shows("ARGS 3 two ENV slow", "exited 0")
    await live.quit()

    again = terminal()
    await again.shows("ARGS 3 two ENV slow", "before this session", "5 Crashes  1 crash kept", "╔═ 2 Threads")
    again.type("5")
    await again.shows("return sensor->millidegrees;", "sensor = 0x0")
    write_program(project, ECHO.replace("ARGS", "TODAY"))
    again.type("R")
    await again.shows("TODAY 3 two ENV slow", "exited 0")
    await again.quit()

    listing = subprocess.run(
        [COMMAND, "replay", "--list"], cwd=project, check=True, capture_output=True, text=True
    )
    assert "crash (crashed SIGSEGV)" in listing.stdout and "program (exited 0)" in listing.stdout


async def test_quitting_names_what_is_left_running(live, terminal, project):
    async with bridged(project) as client:
        run = await tool(
            client, "run_start", target="local", source=write_program(project, "pause();", "daemon")
        )
    await live.shows("$ daemon")
    live.type("q")
    await live.shows("Quit?", f"goes on  daemon on local, pid {run['pid']}, started by test-agent")
    live.type("y")
    assert await live.ended() == 0 and is_alive(run["pid"])
    again = terminal()
    await again.shows("$ daemon", "x Stop")
    again.type("4x")
    await until(lambda: not is_alive(run["pid"]))


async def test_quitting_names_the_program_that_it_stops(live, project):
    write_program(project, 'printf("up as %d.\\n", getpid()); pause();', "pump")
    live.type("r\r")
    await live.shows("up as")
    pid = pid_served(live)
    live.type("q")
    await live.shows("Quit?", f"stops  pump on local, pid {pid}")
    live.type("y")
    assert await live.ended() == 0 and not is_alive(pid)
