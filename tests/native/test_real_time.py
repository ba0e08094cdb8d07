"""Programs that spin at a real-time priority. They take the second processor of a guest of their own."""

import asyncio
import subprocess
from pathlib import PurePosixPath

import pytest

from qnx_workbench.targets.runner.frames import RunnerFrame
from qnx_workbench.waits.findings import find
from tests.native.test_runner import BUILDS, SANITISED, build_runner, start
from tests.support.fixtures.guests import register, running_guest
from tests.support.fixtures.waits import WAITS_SOURCE
from tests.support.needs import need
from tests.support.programs import write_plain
from tests.support.waiting import until

pytestmark = pytest.mark.timeout(600)

# As on QNX with one processor: the higher priority always runs.
LIKE_QNX = """cpu_set_t second = {{2}};
    if (sched_setaffinity(0, sizeof second, &second)) return 1;
    if (sched_setscheduler(0, SCHED_RR, &(struct sched_param){10})) return 1;
    execl("/tmp/runner", "runner", "run", NULL);"""
SPINS = """if (sched_setscheduler(0, SCHED_RR, &(struct sched_param){30})) return 1;
    alarm(60);
    for (volatile int forever = 1; forever;);"""


@pytest.fixture(scope="module")
def own_guest(guest_base, tmp_path_factory):
    with running_guest(guest_base, tmp_path_factory.mktemp("real-time"), cpus=2) as record:
        yield record


@pytest.fixture
async def guest(own_guest, capabilities):
    return await capabilities.targets.connect(register(capabilities, own_guest, "guest", "root"))


async def install(guest, workspace, name, source):
    argv = [need("gcc"), "-static", "-pthread", source, "-o", name]
    subprocess.run(argv, cwd=workspace, check=True)
    await guest.transport.put(workspace / name, f"/tmp/{name}", mode=0o755)


async def test_the_deadline_holds_for_a_program_that_spins_above_the_runner(guest, own_guest, workspace):
    compiler, flags, system = BUILDS["qnx-posix"]
    flags = ["-static", *(each for each in flags if each not in SANITISED)]
    await guest.transport.put(build_runner(workspace, compiler, flags, system), "/tmp/runner", mode=0o755)
    await install(guest, workspace, "like-qnx", write_plain(workspace, LIKE_QNX))
    await install(guest, workspace, "spins", write_plain(workspace, SPINS))
    options = ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-oLogLevel=ERROR"]
    login = [need("ssh"), "-Fnone", *options, "-i", own_guest.key, f"-p{own_guest.port}", "root@127.0.0.1"]
    session = start([*login, "/tmp/like-qnx"], PurePosixPath("/tmp"), "/tmp/spins", deadline_ms=1000)
    session.until("deadline", unless="end")
    session.send(RunnerFrame("stop").encode())
    assert session.until("end").fields()["signal_name"] == "SIGKILL"
    session.finish()


@pytest.mark.parametrize(("mode", "named"), [("inverted", [["high", "low", "middle"]]), ("uninverted", [])])
async def test_a_priority_inversion_unless_the_mutex_inherits(guest, workspace, mode, named):
    await install(guest, workspace, mode, WAITS_SOURCE)
    started = await guest.transport.run(["sh", "-c", f"/tmp/{mode} {mode} >/dev/null 2>&1 & echo $!"])
    pid = int(started.stdout)

    async def settled():
        threads = [each for each in (await guest.platform.sample()).threads if each.pid == pid]
        return sorted(each.state for each in threads) == ["JOIN", "MUTEX", "RUNNING", "RUNNING"] and threads

    try:
        names = {each.tid: each.thread_name for each in await until(settled)}
        samples = []
        for _ in range(3):
            # Starvation is a share of the time between two samples.
            await asyncio.sleep(0.5)
            samples.append(await guest.platform.sample())
    finally:
        await guest.transport.run(["kill", "-9", str(pid)])
    found = [each for each in find(samples, pids=[pid]) if each.kind == "priority_inversion"]
    assert [[names[thread.tid] for thread in each.threads] for each in found] == named
    assert all(each.certainty == "confirmed" for each in found)
