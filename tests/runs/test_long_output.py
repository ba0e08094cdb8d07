"""Nothing that a program said is lost: the ends of long output, and what it never flushed."""

import asyncio
import contextlib
import subprocess

import pytest

from qnx_workbench.session.clients.remote import RemoteClient
from tests.end_to_end.inquest import with_variables
from tests.support.mcp_clients import run_cli
from tests.support.needs import need
from tests.support.programs import copy_case, poll_to_the_end, run_program, write_plain, write_program
from tests.support.small_disks import SmallDisk, after_mounting
from tests.support.waiting import until

FAULT = "return *(volatile int *)0;"
LINE_BYTES = len("debug line 000000\n")


def chatter(lines, stream="stdout"):
    return f'for (int i = 0; i < {lines}; i++) fprintf({stream}, "debug line %06d\\n", i);'


def lines_of(count):
    return "".join(f"debug line {number:06}\n" for number in range(count))


@pytest.fixture(params=["local", "ssh"])
def target(request, sshd_factory, register_sshd):
    return "local" if request.param == "local" else register_sshd(sshd_factory(user="non-root"))


async def test_the_summary_and_the_result_have_the_true_end(person, workspace, target):
    body = chatter(20000, "stderr") + 'fputs("fatal: cannot open /dev/ser1\\n", stderr); return 2;'
    result = await run_program(person, workspace, body, target=target)
    whole = lines_of(20000) + "fatal: cannot open /dev/ser1\n"
    assert result["summary"].endswith('Its last line on stderr: "fatal: cannot open /dev/ser1".')
    assert (result["stderr"], result["stderr_tail"]) == (whole[:65536], whole[-65536:])
    assert (result["stderr_truncated"], result["stderr_bytes"]) == (True, len(whole))
    assert "stdout_tail" not in result

    poll = await person("run_poll", target=target, run_id=result["run_id"], stderr_offset=65536)
    assert whole.endswith(poll["stderr"]) and poll["stderr_next"] == len(whole)
    assert poll["stderr_skipped"] == poll["stderr_offset"] - 65536 > 0
    assert "passed over" in poll["note"] and poll["summary"] == result["summary"]


async def test_a_start_and_an_end_that_meet_hold_every_character_once(person, workspace):
    body = 'for (int i = 0; i < 500; i++) fputs("\\xe2\\x82\\xac", stdout);'
    result = await run_program(person, workspace, body, max_output_kb=1)
    assert result["stdout"] + result["stdout_tail"] == "€" * 500 and "note" not in result


async def test_a_talkative_service_gets_ready_and_its_end_is_shown(person, workspace, target):
    body = chatter(200000) + 'puts("SVC-READY");' + chatter(20000) + 'printf("LAST WORDS\\n");'
    source = write_plain(workspace, body + 'creat("said", 0600); pause();')
    services = [{"source": source, "ready": {"output": "SVC-READY", "timeout_s": 60}}]
    waits = 'while (access("said", F_OK)) usleep(1000);'
    (service,) = (await run_program(person, workspace, waits, target=target, services=services))["services"]
    assert service["stdout"].startswith("debug line 000000\n") and service["stdout_truncated"]
    assert service["stdout_tail"] == (lines_of(20000) + "LAST WORDS\n")[-8192:]
    assert service["stdout_bytes"] == 220000 * LINE_BYTES + len("SVC-READY\nLAST WORDS\n")


async def test_a_service_that_fails_after_much_output_is_quoted_truly(person, workspace):
    body = chatter(20000, "stderr") + 'fputs("cannot bind port 7\\nleaving\\n", stderr); return 1;'
    services = [{"source": write_plain(workspace, body), "ready": {"path": "never"}}]
    result = await person(
        "deploy_and_run", target="local", source=write_program(workspace, ""), services=services
    )
    assert '"cannot bind port 7"' in result["error"]["message"]


async def test_a_background_run_past_its_limit_still_shows_its_latest_output(person, workspace, target):
    body = chatter(20000) + 'puts("now idle"); pause();'
    started = await run_program(person, workspace, body, target=target, tool="run_start", max_output_kb=1)
    run, offset, skipped, text = {"target": target, "run_id": started["run_id"]}, 0, 0, ""
    while not text.endswith("now idle\n"):
        poll = await person("run_poll", **run, stdout_offset=offset, wait_s=30)
        offset, skipped = poll["stdout_next"], skipped + poll.get("stdout_skipped", 0)
        text += poll["stdout"]
    assert poll["alive"] and skipped and len(text) + skipped == offset == 20000 * LINE_BYTES + 9
    assert (await person("run_stop", **run))["outcome"] == "stopped"


async def test_the_command_prints_the_end_and_marks_the_cut(project):
    source = write_plain(project, chatter(30000) + 'puts("the end");')
    status, out, err = await run_cli(project, "run", source)
    assert (
        status == 0
        and out.startswith(lines_of(3000))
        and out.endswith(lines_of(30000)[-60000:] + "the end\n")
    )
    left_out = sum(int(line.split()[1]) for line in err.splitlines() if line.endswith("bytes left out ...]"))
    assert len(out) + left_out == 30000 * LINE_BYTES + 8


async def test_output_that_a_full_disk_refused_is_fetched_again(project, serve, tmp_path):
    disk, go = SmallDisk(tmp_path / "disk", 16), project / "go"
    launcher = [*after_mounting(disk.script), *with_variables(XDG_STATE_HOME=disk.path / "state")]
    disk.pid = (await serve(launcher=launcher)).pid
    async with contextlib.aclosing(RemoteClient(str(project), "person")) as client:
        await client.connect()

        async def call(tool, **arguments):
            return await client.call(tool, arguments)

        body = "while (access(argv[1], F_OK)) usleep(1000);" + chatter(20000)
        started = await run_program(call, project, body, tool="run_start", args=[str(go)])
        disk.fill()
        go.touch()

        async def has_ended():
            poll = await call("run_poll", target="local", run_id=started["run_id"], wait_s=10)
            return not poll["alive"] and poll

        early = await until(has_ended)
        assert early["more_output"] and "no space" in early["note"]
        disk.free()
        assert (await poll_to_the_end(call, started))["everything"] == lines_of(20000)


async def test_lines_printed_before_a_crash_are_in_the_result(agent, workspace, target):
    result = await agent("deploy_and_run", target=target, source=copy_case(workspace, "unflushed.c"))
    assert result["stdout"] == "step 1 done\nabout to read slot 7\n" and "tty" not in result["next_step"]
    assert not result["crash"]["gdb_warnings"] and "objects" not in result["crash"]


async def test_on_qnx_too(agent, workspace, qnx_target):
    result = await agent("deploy_and_run", target=qnx_target, source=copy_case(workspace, "unflushed.c"))
    assert (result["outcome"], result["stdout"]) == ("crashed", "step 1 done\nabout to read slot 7\n")


@pytest.mark.parametrize(
    ("compiler", "body"),
    [
        ("gcc", 'printf("one\\ntwo");'),
        ("gcc", 'setvbuf(stdout, 0, _IOFBF, 0); printf("one\\ntwo");'),
        ("gcc -static -s", 'printf("one\\ntwo");'),
        ("musl-gcc", 'printf("one\\n"); printf("two");'),
        ("musl-gcc -static", 'printf("one\\n"); printf("two");'),
        ("g++", 'std::ios::sync_with_stdio(false); std::cout << "one\\ntwo";'),
    ],
)
async def test_what_is_still_in_a_buffer_is_read_from_it(agent, workspace, compiler, body):
    program, *flags = compiler.split()
    source = write_plain(
        workspace, f"{body} if (argc > 1) pause(); {FAULT}", "a.cpp" if "+" in program else "a.c"
    )
    subprocess.run([need(program), *flags, "-Wl,--build-id", source, "-o", "app"], cwd=workspace, check=True)
    crashed = await agent("deploy_and_run", target="local", binary="app")
    hung = await agent("deploy_and_run", target="local", binary="app", args=["hang"], timeout_s=1)
    assert [(each["outcome"], each["stdout"]) for each in (crashed, hung)] == [
        ("crashed", "one\ntwo"),
        ("timeout", "one\ntwo"),
    ]


@pytest.mark.parametrize(
    ("body", "printed"),
    [
        ('printf("once"); if (!fork()) abort(); wait(0); abort();', "once"),
        ('printf("test 1 ... "); if (!fork()) abort(); wait(0); puts("ok");', "test 1 ... ok\n"),
        ('printf("a"); if (!fork()) { printf("child"); abort(); } wait(0); _exit(0);', "child"),
        ('printf("."); fflush(stdout); printf("."); kill(getpid(), SIGKILL);', ".."),
        ('printf("once"); int p = fork(); if (!p) pause(); kill(p, SIGKILL); wait(0);', "once"),
        ('freopen("file", "w", stdout); printf("elsewhere"); abort();', ""),
        ('printf("%d %s", isatty(1), getenv("LD_PRELOAD") ?: "none");', "0 none"),
    ],
)
async def test_no_byte_is_added_and_the_program_sees_a_pipe(agent, workspace, body, printed):
    result = await agent("deploy_and_run", target="local", source=write_plain(workspace, body))
    assert result["stdout"] == printed


async def test_a_lost_link_is_not_called_a_stop(agent, capabilities, workspace, sshd, ssh_target):
    call = asyncio.create_task(run_program(agent, workspace, "pause();", target=ssh_target))
    run = await until(
        lambda: next((run for run in capabilities.runs.running_on(ssh_target) if run.record.pid), None)
    )
    sshd.cut()
    result = await call
    assert result["summary"].startswith("Contact with program was lost")
    assert "The link to board was lost" in result["summary"]
    assert "stopped" not in result["summary"] and "run_start" in result["next_step"]
    assert run.record.summary.disconnected and run.record.summary.trouble.label == "link lost"
