import asyncio
import json
import signal
from asyncio.subprocess import PIPE

import pytest

from tests.support.mcp_clients import COMMAND, run_cli, start_cli
from tests.support.needs import need
from tests.support.programs import copy_example, write_program
from tests.support.waiting import is_alive

LAUNCHES = """version = 1

[launch.greet]
source = "program.c"
args = ["from the file"]
env = { A = "file", B = "file" }
"""


async def test_exit_statuses_and_what_a_person_reads(project, serve):
    await serve()
    status, out, err = await run_cli(project, "run", copy_example(project, "hello"), "--", "-v", "\x1b]0;x")
    assert (status, out) == (0, "hello\nargument 1: -v\nargument 2: ␛]0;x\n") and err.startswith(
        "ok: hello exited"
    )

    status, out, err = await run_cli(project, "run", copy_example(project, "crash"))
    assert (status, out.count("\n")) == (1, 4)
    assert ">   29 |     return sensor->millidegrees;" in err and "FAILED: " in err.splitlines()[-1]

    status, out, err = await run_cli(project, "run", write_program(project, "return oops;"))
    assert status == 1 and "program.c:" in err and "error: " in err and "oops" in err

    status, out, _ = await run_cli(project, "run", "--json", write_program(project, "return 4;"))
    assert (status, json.loads(out)["exit_code"]) == (1, 4)


async def test_output_is_live_and_ctrl_c_ends_the_program(project):
    process = await start_cli(project, "run", write_program(project, 'printf("%d\\n", getpid()); pause();'))
    pid = int(await process.stdout.readline())
    assert is_alive(pid)
    process.send_signal(signal.SIGINT)
    assert await process.wait() == 130 and not is_alive(pid)


async def test_the_program_ends_when_nobody_reads_its_output(project):
    source = write_program(project, 'for (;; usleep(10000)) printf("%d\\n", getpid());')
    pipeline = f"{COMMAND} run {source} --timeout 3000 | head -n 1"
    process = await asyncio.create_subprocess_shell(pipeline, cwd=project, stdout=PIPE, stderr=PIPE)
    out, err = await process.communicate()
    assert b"Traceback" not in err and not is_alive(int(out))


async def test_flags_reach_the_build_and_what_is_missing_is_said(project):
    source = write_program(
        project, 'printf("%g", cbrt(argc * SIDE)); fflush(0); abort();', before="double cbrt(double);"
    )
    arguments = ("--cflags", "-DSIDE=27 -g0", "--ldflags", "-lm")
    process = await asyncio.create_subprocess_exec(
        COMMAND, "run", source, *arguments, cwd=project, stdin=PIPE, stdout=PIPE, stderr=PIPE
    )
    out, err = await process.communicate(b"unread")
    assert out == b"3" and b"no debug information" in err and b"--stdin -" in err


async def test_watch_replaces_the_running_program_on_a_save(project):
    process = await start_cli(
        project, "run", "--watch", write_program(project, 'printf("%d\\n", getpid()); pause();')
    )
    pid = int(await process.stdout.readline())
    write_program(project, 'puts("second"); return 0;')
    assert await process.stdout.readline() == b"second\n" and not is_alive(pid)
    process.send_signal(signal.SIGINT)
    assert await process.wait() == 130


async def test_a_call_overrides_its_launch(agent, workspace):
    (workspace / "qnx-workbench.toml").write_text(LAUNCHES)
    write_program(workspace, 'printf("%s %s %s", argv[1], getenv("A"), getenv("B"));')
    result = await agent("deploy_and_run", target="local", launch="greet", env={"B": "call"})
    assert result["stdout"] == "from the file file call"
    assert (await agent("deploy_and_run", target="local", launch="great"))["error"][
        "hint"
    ] == "Did you mean greet?"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (LAUNCHES.replace("version = 1", "version = 2"), "line 1: version 2"),
        (LAUNCHES + "timeout = 3\n", "line 7: launch greet: timeout: unknown key"),
        (LAUNCHES + "timeout_s = 1979-05-27\n", "line 7"),
        (LAUNCHES + 'target = "board"\n', "line 7: a launch cannot name a target"),
        (LAUNCHES + "args =\n", "line 7"),
        ("launch = 3", "line 1"),
    ],
)
async def test_a_bad_launch_file_is_refused_by_line(agent, workspace, text, said):
    (workspace / "qnx-workbench.toml").write_text(text)
    error = (await agent("deploy_and_run", target="local", launch="greet"))["error"]
    assert error["code"] == "config_error" and said in error["message"]


async def test_a_secret_in_a_launch_stays_out_of_the_journal(agent, workbench, workspace):
    (workspace / "qnx-workbench.toml").write_text(LAUNCHES.replace('A = "file"', 'API_TOKEN = "hunter2222"'))
    write_program(workspace, "return 0;")
    assert (await agent("deploy_and_run", target="local", launch="greet"))["ok"]
    stored = b"".join(each.read_bytes() for each in workbench.host.locations.session.glob("journal*"))
    assert b"API_TOKEN=" in stored and b"hunter2222" not in stored


async def test_a_variant_and_a_makefiles_variables_are_options(project):
    need("make")
    write_program(project, "int most = 2147483647; most += argc; return most == 0;")
    (project / "Makefile").write_text("TARGET = app\n$(TARGET): program.c\n\tgcc -o $@ program.c\n")
    status, _, err = await run_cli(project, "run", ".", "--variant", "ubsan", "--make-args", "TARGET=other")
    assert status == 1 and "other: signed-integer-overflow" in err
