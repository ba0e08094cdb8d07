"""What a run's clean-up leaves alone, and what a run says of its processes when its runner is killed."""

import asyncio
import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from qnx_workbench.host.context import Host
from qnx_workbench.model.threads import Process, SystemSample
from qnx_workbench.operations.table import open_workbench
from qnx_workbench.runs.live import Run
from qnx_workbench.runs.records import load_records
from qnx_workbench.workflows.capabilities import Capabilities
from qnx_workbench.workflows.runs.observer import Observer
from tests.support.fixtures.session import caller
from tests.support.programs import poll_to_the_end, run_program
from tests.support.waiting import is_alive, until

WITH_A_DAEMON = """alarm(120);
if (!fork()) { if (fork()) _exit(0); alarm(120); setsid(); printf("%d\\n", getpid()); } pause();"""
UNTRACED = {"QNX_WORKBENCH_UNTRACED": "1"}


async def test_two_workspaces_never_prune_each_others_runs(agent, host, workspace, tmp_path):
    crashed = await run_program(agent, workspace, "abort();")
    core = Path(crashed["core_path"])
    (elsewhere := tmp_path / "elsewhere").mkdir()
    other = Capabilities(Host.load(elsewhere, host.environment))
    async with open_workbench(other) as workbench:
        person = caller(workbench, workbench.presence.join("you", "person"))
        first = await run_program(person, elsewhere, "return 0;")
        for _ in range(24):
            assert (await person("deploy_and_run", target="local", binary=first["binary"]))["ok"]
        await until(lambda: not (core.parent.parent / first["run_id"]).exists())
    await other.aclose()
    assert core.exists()


async def test_a_copy_of_a_run_is_not_taken_for_the_original(agent, capabilities, workspace, tmp_path):
    original = Path(
        capabilities.runs.record((await run_program(agent, workspace, "return 0;"))["run_id"]).directory
    )
    await until((original / "run.json").exists)
    copy = shutil.copytree(original, tmp_path / "copy" / original.name)
    assert [each.directory for each in load_records(copy.parent)] == [str(copy)]


async def test_a_killed_runner_takes_an_untraced_daemon_with_it(agent, capabilities, workspace):
    call = asyncio.create_task(run_program(agent, workspace, WITH_A_DAEMON, env=UNTRACED))
    run = await until(
        lambda: next((r for r in capabilities.runs.running_on("local") if r.output["stdout"].size), None)
    )
    os.kill(run.record.runner_pid, signal.SIGKILL)
    result = await call
    assert not is_alive(int(result["stdout"])) and not is_alive(result["pid"])
    assert "Its processes were killed." in result["warnings"][0]["error"]


@pytest.mark.parametrize(
    ("system", "with_keeper", "said"),
    [
        ("linux", False, "Its processes were killed."),
        ("linux", True, "It left 1 of its processes behind, which were killed."),
        ("qnx", False, "Its processes were killed."),
        ("qnx", True, "may be left of it"),
    ],
)
@pytest.mark.sshd
async def test_a_lost_run_ends_or_lists_what_is_left(agent, workspace, system, with_keeper, said, request):
    target = request.getfixturevalue("qnx_target") if system == "qnx" else "local"
    started = await run_program(
        agent, workspace, WITH_A_DAEMON, tool="run_start", target=target, env=UNTRACED
    )
    daemon = int((await agent("run_poll", target=target, run_id=started["run_id"], wait_s=60))["stdout"])
    supervisor = started["runner_pid"]
    keeper = int(Path(f"/proc/{supervisor}/stat").read_text().rpartition(")")[2].split()[1])
    if with_keeper:
        assert os.path.samefile(f"/proc/{keeper}/exe", f"/proc/{supervisor}/exe")
        os.kill(supervisor, signal.SIGSTOP)
        os.kill(keeper, signal.SIGKILL)
    os.kill(supervisor, signal.SIGKILL)
    last = await poll_to_the_end(agent, started)
    assert last["state"] == "lost" and said in last["summary"]
    for pid in (started["pid"], daemon):
        if "may be left" in said:
            assert f"pid {pid}" in last["summary"] and is_alive(pid)
            os.kill(pid, signal.SIGKILL)
        await until(lambda pid=pid: not is_alive(pid), 10)


async def test_on_qnx_a_pid_that_a_sample_lacked_is_not_adopted_again(agent, capabilities, host, workspace):
    record = capabilities.runs.record((await run_program(agent, workspace, "return 0;"))["run_id"])
    run = Run(host, replace(record, os="qnx", pid=100, state="running"))
    listings = [{100: 50, 200: 100}, {100: 50, 200: 1}, {100: 50}, {100: 50, 200: 1, 300: 200}]
    adopted = []

    async def sample(descriptors_of):
        blank = dict.fromkeys(("uid", "path", "args", "code_bytes", "data_bytes"))
        parents = listings.pop(0)
        processes = tuple(Process(pid=pid, ppid=ppid, name="p", **blank) for pid, ppid in parents.items())
        return SystemSample(taken_at=1, threads=(), processes=processes)

    async def adopt(pids):
        adopted.append(list(pids))

    run.target, run.adopt = SimpleNamespace(platform=SimpleNamespace(sample=sample)), adopt
    observer = Observer(run, [])
    while listings:
        await observer._sample_unless_ended()
    assert (adopted, observer.pids) == ([[200], [200], [], []], {100})
