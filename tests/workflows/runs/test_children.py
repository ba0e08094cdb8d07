"""Children that crash, and programs that detach."""

import os
import shutil
import subprocess

import pytest

from tests.support.mcp_clients import run_cli
from tests.support.needs import lacking
from tests.support.programs import MAIN_LINE, copy_case, run_program, write_program
from tests.support.waiting import is_alive, until

FAULT = "*(volatile int *)0 = 1;"
DAEMON = 'if (fork()) return 0; setsid(); if (fork()) return 0; printf("%d\\n", getpid());'


@pytest.fixture(params=["local", "ssh", "qnx"])
def target(request, sshd_factory, register_sshd):
    if request.param == "ssh":
        return register_sshd(sshd_factory(user="non-root"))
    return "local" if request.param == "local" else request.getfixturevalue("qnx_target")


async def test_a_crashed_child_has_its_own_report(agent, workspace, target):
    result = await agent("deploy_and_run", target=target, source=copy_case(workspace, "fork_child.c"))
    (child,) = result["children"]
    assert (result["outcome"], result["exit_code"], result["stdout"]) == ("exited", 0, "served\n")
    assert (child["outcome"], child["signal_name"]) == ("crashed", "SIGSEGV") and child["pid"] != result[
        "pid"
    ]
    assert child["crash"]["provenance"]["verified"] and child["crash"]["pid"] == child["pid"]
    assert f"child process {child['pid']} crashed" in result["summary"]
    assert "work at fork_child.c:6" in result["summary"] and f"pid={child['pid']}" in result["next_step"]
    for choice in ({"run_id": result["run_id"], "pid": child["pid"]}, {}):
        again = await agent("get_crash", target=target, expressions=["j->rate"], **choice)
        assert again["values"][0]["value"] == "0x0"


async def test_the_command_fails_for_a_crashed_child_and_for_a_daemon(project, serve):
    await serve()
    status, _, err = await run_cli(project, "run", copy_case(project, "child-crash.c"))
    assert status == 1 and ">    7 |         *slot = 1;" in err and "FAILED: " in err
    status, _, err = await run_cli(project, "run", copy_case(project, "daemonize.c"))
    assert status == 1 and "It detached" in err and "--wait-for-children" in err
    status, _, err = await run_cli(project, "run", "daemonize.c", "--wait-for-children")
    assert status == 1 and "SIGSEGV in main at daemonize.c:3" in err


async def test_a_daemon_is_ended_and_said_to_be_unless_it_is_followed(agent, workspace, target):
    body = f"{DAEMON} if (argc > 1) {{ usleep(600000); {FAULT} }} pause();"
    ended = await run_program(agent, workspace, body, target=target)
    assert "It detached" in ended["summary"] and "wait_for_children=true" in ended["next_step"]
    assert ended["left_running"] and not is_alive(int(ended["stdout"]))
    followed = await run_program(agent, workspace, body, target=target, args=["x"], wait_for_children=True)
    (child,) = followed["children"]
    assert (child["pid"], child["crash"]["user_frame"]["line"]) == (int(followed["stdout"]), MAIN_LINE)
    assert "left_running" not in followed


async def test_a_worker_that_writes_to_a_closed_pipe_is_reported(agent, workspace):
    body = 'int ends[2]; pipe(ends); close(ends[0]); if (!fork()) write(ends[1], "x", 1); wait(0);'
    result = await run_program(agent, workspace, body)
    assert [(child["outcome"], child["signal_name"]) for child in result["children"]] == [
        ("killed", "SIGPIPE")
    ]
    assert f"program.c:{MAIN_LINE}" in result["summary"]


async def test_a_daemon_that_fails_is_no_success(agent, workspace):
    body = f'{DAEMON} usleep(400000); fputs("error: cannot bind\\n", stderr); return 3;'
    result = await run_program(agent, workspace, body, wait_for_children=True)
    assert [(child["outcome"], child["exit_code"]) for child in result["children"]] == [("exited", 3)]
    assert "exited with status 3" in result["summary"] and "cannot bind" in result["summary"]


async def test_a_followed_daemon_meets_the_deadline(agent, workspace):
    result = await run_program(agent, workspace, f"{DAEMON} pause();", wait_for_children=True, timeout_s=1)
    assert (result["outcome"], result["group_clean"]) == ("timeout", True)
    assert [stack["pid"] for stack in result["diagnosis"]["stacks"]] == [int(result["stdout"])]


async def test_a_service_that_detaches_serves_and_its_crash_is_reported(agent, workspace, target):
    serves = f"""{DAEMON} usleep(400000); dprintf(creat("pid.new", 0600), "%d", getpid());
    rename("pid.new", "pid"); while (access("go", F_OK)) usleep(1000); {FAULT}"""
    uses = """int pid; fscanf(fopen("pid", "r"), "%d", &pid); printf("%d", kill(pid, 0)); creat("go", 0600);
    char link[40]; sprintf(link, "/proc/%d/exe", pid); while (access(link, F_OK) == 0) usleep(1000);"""
    services = [{"source": write_program(workspace, serves, "driver"), "ready": {"path": "pid"}}]
    result = await run_program(agent, workspace, uses, target=target, services=services)
    assert result["stdout"] == "0" and "The service driver failed" in result["summary"]
    assert result["services"][0]["children"][0]["crash"]["user_frame"]["line"] == MAIN_LINE


@pytest.mark.parametrize("way", ["forgets-paths", "compresses", "refuses-clients"])
async def test_on_qnx_the_childs_core_is_found_however_dumper_behaves(
    agent, workspace, qnx_target, qnx_dumper, way
):
    qnx_dumper.set(way)
    result = await agent("deploy_and_run", target=qnx_target, source=copy_case(workspace, "child-crash.c"))
    assert [child["crash"]["user_frame"]["line"] for child in result["children"]] == [7]


async def test_on_qnx_the_crash_of_another_run_is_nobodys_child(agent, workspace, qnx_target):
    started = await run_program(agent, workspace, "pause();", target=qnx_target, tool="run_start")
    crashed = await agent("deploy_and_run", target=qnx_target, source=copy_case(workspace, "child-crash.c"))
    stopped = await agent("run_stop", target=qnx_target, run_id=started["run_id"])
    assert crashed["children"][0]["crash"] and "children" not in stopped


@pytest.mark.parametrize("start", ["system(argv[1]);", "execl(argv[1], argv[1], (char *)0);"])
async def test_another_program_that_it_starts_is_explained(agent, workspace, start):
    built = await agent("build", target="local", path=write_program(workspace, FAULT, "worker"))
    files = {"worker": built["artifacts"][0]["path"]}
    result = await run_program(agent, workspace, start, args=["./worker"], files=files)
    assert f"worker died of SIGSEGV in main at worker.c:{MAIN_LINE}" in result["summary"]


async def test_many_crashing_workers_are_counted_and_only_the_first_dumped(person, workspace):
    result = await run_program(person, workspace, "for (int i = 0; i < 40; i++) fork() ? wait(0) : abort();")
    assert (len(result["children"]), result["children_omitted"]) == (16, 24)
    assert ["crash" in child for child in result["children"]] == [True] * 4 + [False] * 12
    assert "40 of its child processes crashed" in result["summary"]


async def test_a_background_run_tells_of_a_child_while_it_goes_on(agent, workspace):
    started = await run_program(agent, workspace, "if (!fork()) abort(); pause();", tool="run_start")
    run = {"target": "local", "run_id": started["run_id"]}

    async def has_a_child():
        return (poll := await agent("run_poll", **run, wait_s=5)).get("children") and poll

    poll = await until(has_a_child)
    assert poll["alive"] and "SIGABRT in main" in poll["summary"]
    assert len((await agent("run_stop", **run))["children"]) == 1


@pytest.mark.parametrize(
    "body",
    [
        'return system("yes | head -1 > /dev/null; exit 0");',
        "int p = fork(); if (!p) pause(); kill(p, SIGTERM); wait(0);",
        "int p = fork(); if (!p) pause(); kill(p, SIGQUIT); wait(0);",
        "return system(\"gdb -nx -batch -ex run /bin/true 2>&1 | grep -q 'exited normally'\") != 0;",
        "if (!fork()) return 3; wait(0);",
        """int s, p = fork(); if (!p) { raise(SIGSTOP); return 0; }
        waitpid(p, &s, WUNTRACED); kill(p, SIGCONT); wait(0); return !WIFSTOPPED(s);""",
        # As a debugger's child does: PTRACE_TRACEME.
        "long ptrace(int, ...); int s; if (!fork()) _exit(ptrace(0, 0, 0, 0) != 0); wait(&s); return s != 0;",
    ],
)
async def test_children_that_end_in_ordinary_ways_are_left_alone(agent, workspace, body):
    result = await run_program(agent, workspace, body)
    assert (result["exit_code"], result.get("children"), result.get("left_running")) == (0, None, None)


async def test_a_child_of_an_ordinary_user_still_gets_its_rights(
    agent, workspace, sshd_factory, register_sshd
):
    if os.getuid() != 0:
        lacking("only root can make a program that runs as another user")
    sshd = sshd_factory(user="non-root")
    shutil.copy("/usr/bin/id", helper := sshd.tmp / "id")
    os.chown(helper, 4242, 4242)
    helper.chmod(0o4755)
    by_hand = subprocess.check_output([helper, "-u"], user=sshd.uid, text=True)
    if by_hand != "4242\n":
        lacking("the temporary folder ignores setuid")
    body = "return system(argv[1]);"
    result = await run_program(agent, workspace, body, target=register_sshd(sshd), args=[f"{helper} -u"])
    assert result["stdout"] == "4242\n"
