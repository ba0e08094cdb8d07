"""process_stop. Every process here is one that the test started."""

import asyncio
import os
import shutil
import signal
import subprocess
import time
from dataclasses import replace

import pytest

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.targets import signalling
from tests.support.needs import PROJECT, need
from tests.support.waiting import is_alive, until


def code(result):
    return result["error"]["code"]


@pytest.fixture
def start():
    """Runs a copy of `sleep` from `path`. It stays our child, so its pid is nobody else's until the end."""
    started = []

    def start(path, *, ignoring=(), env=None, user=None):
        if not os.path.exists(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            shutil.copy(need("sleep"), path)

        def ignore():
            for each in ignoring:
                signal.signal(each, signal.SIG_IGN)

        started.append(subprocess.Popen([path, "600"], preexec_fn=ignore, env=env, user=user, group=user))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


async def test_a_service_below_tmp_is_described_and_stopped(agent, ssh_target, sshd, start):
    began_ns = time.time_ns()
    service = start(path := sshd.tmp / "hub) x")

    result = await agent("process_stop", target=ssh_target, pid=service.pid, grace_s=60)

    expected = {
        "pid": service.pid,
        "name": "hub) x",
        "args": f"{path} 600",
        "ppid": os.getpid(),
        "uid": os.getuid(),
    }
    expected |= {"executable": str(path), "real_path": str(path), "signal": "SIGTERM", "warnings": []}
    expected |= {"signal_sent": True, "sigkill_sent": False, "exited": True, "still_running": False}
    assert result.items() >= expected.items()
    assert abs(result["start_ns"] - began_ns) < 60e9
    again = await agent("process_stop", target=ssh_target, pid=service.pid)
    assert (again["already_exiting"], again["signal_sent"]) == (True, False)
    assert service.wait() == -signal.SIGTERM
    assert code(await agent("process_stop", target=ssh_target, pid=2**31 - 1)) == "process_not_found"


async def test_a_stubborn_process_gets_sigkill_only_when_asked(agent, ssh_target, sshd, start):
    service = start(sshd.tmp / "stubborn", ignoring=[signal.SIGUSR1])
    arguments = {"target": ssh_target, "pid": service.pid, "signal": "USR1", "grace_s": 0.1}

    first = await agent("process_stop", **arguments)
    assert (first["still_running"], first["sigkill_sent"], service.poll()) == (True, False, None)
    assert "kill_after_grace" in first["next_step"]

    second = await agent("process_stop", **arguments, kill_after_grace=True)
    assert (second["exited"], second["sigkill_sent"], service.wait()) == (True, True, -signal.SIGKILL)


async def test_system_programs_and_helpers_are_refused(agent, person, capabilities, ssh_target, sshd, start):
    target = await capabilities.targets.connect(ssh_target)
    (disguise := sshd.tmp / "disguise").symlink_to(need("sleep"))
    processes = [start(need("sleep")), start(disguise), start(f"{target.scratch}/bin/qnx-workbench-runner-0")]

    for caller in (agent, person):
        for process in processes:
            assert (
                code(await caller("process_stop", target=ssh_target, pid=process.pid))
                == "process_not_allowed"
            )
    assert [each.poll() for each in processes] == [None] * 3

    examined = await signalling.examine(target, start(sshd.tmp / "fine").pid)
    elsewhere = replace(examined.identity, executable="/opt/x", real_path="/opt/x")
    signalling.refuse_protected(replace(examined, identity=elsewhere), anywhere=True)
    for identity in (
        elsewhere,
        replace(examined.identity, pid=1),
        replace(examined.identity, executable="/tmp/../opt/x"),
    ):
        with pytest.raises(WorkbenchError):
            signalling.refuse_protected(replace(examined, identity=identity), anywhere=False)


async def test_a_pid_that_has_passed_to_another_process_gets_no_signal(capabilities, ssh_target, sshd, start):
    target = await capabilities.targets.connect(ssh_target)
    newcomer = start(sshd.tmp / "service")
    seen = await signalling.examine(target, newcomer.pid)
    earlier_holder = replace(seen, born=str(int(seen.born) - 1))
    before_exec = replace(seen, program="/tmp/launcher")

    for examined in (earlier_holder, before_exec):
        result = await signalling.stop_process(target, examined, "KILL", grace_s=0, kill_after_grace=True)
        assert (result.signal_sent, result.sigkill_sent, result.exited) == (
            False,
            False,
            examined is earlier_holder,
        )
    assert is_alive(newcomer.pid)


async def test_on_local_only_the_person_stops_what_the_workbench_did_not_start(
    agent, person, workspace, start
):
    service = start(workspace / "service")

    assert code(await agent("process_stop", target="local", pid=service.pid)) == "process_not_allowed"
    assert service.poll() is None
    assert (await person("process_stop", target="local", pid=service.pid, grace_s=60))["exited"]


async def test_the_request_card_names_the_program(workbench, screen_client, ssh_target, sshd, start):
    service = start(path := sshd.tmp / "service")
    actor = workbench.presence.join("asker", "agent")
    call = asyncio.create_task(
        workbench.call(actor, "process_stop", {"target": ssh_target, "pid": service.pid})
    )

    flights = workbench.dispatcher.active
    (plan,) = await until(
        lambda: [each.record.plan for each in flights.values() if each.record.state == "waiting"]
    )
    call.cancel()

    assert (dict(plan.facts)["Program"], plan.risk, service.poll()) == (str(path), "destroy", None)


def with_birth_helper(target, folder, release=800):
    sources = [PROJECT / "native/birth/birth_qnx.c", PROJECT / "tests/standins/procfs.c"]
    flags = ["-Wall", "-Wextra", "-Werror", "-Wl,--wrap=open", f"-I{PROJECT}/tests/standins/qnx/include"]
    subprocess.run(
        [need("gcc"), f"-D__QNX__={release}", *flags, *sources, "-o", folder / "birth"], check=True
    )
    return replace(target, native=lambda _: asyncio.sleep(0, str(folder / "birth")))


@pytest.mark.parametrize("helper", [None, 800, 710])
async def test_on_the_qnx_stand_in(capabilities, stock_qnx, qnx_sshd, qnx_userland, start, helper):
    qnx_userland.install("cat", (PROJECT / "tests/standins/cat").read_text())
    target = await capabilities.targets.connect(stock_qnx)
    if helper:
        target = with_birth_helper(target, qnx_sshd.tmp, helper)
    # The stand-in pidin lists the processes that have its folder in their environment.
    on_target = {"PATH": str(qnx_userland.directory)}
    service = start(path := qnx_sshd.tmp / "sensord", env=on_target)

    examined = await signalling.examine(target, service.pid)
    signalling.refuse_protected(examined, anywhere=False)
    stale = await signalling.stop_process(
        target, replace(examined, born="1"), "KILL", grace_s=0, kill_after_grace=False
    )
    result = await signalling.stop_process(target, examined, "TERM", grace_s=60, kill_after_grace=False)

    assert (result.name, result.real_path, result.args, result.ppid) == (
        "sensord",
        str(path),
        f"{path} 600",
        os.getpid(),
    )
    assert (stale.signal_sent, result.exited, service.wait()) == (False, True, -signal.SIGTERM)
    assert (result.start_ns is not None, not result.warnings) == (bool(helper), helper == 800)
    assert ("On QNX 7.1" in str(result.warnings)) == (helper == 710)
    if helper == 800:
        vital = await signalling.examine(target, start(qnx_sshd.tmp / "critical", env=on_target).pid)
        with pytest.raises(WorkbenchError, match="critical to the system"):
            signalling.refuse_protected(vital, anywhere=True)


@pytest.mark.parametrize("with_helper", [False, True])
async def test_a_login_that_cannot_read_exefile_signals_no_other_process(
    capabilities, qnxuser_target, qnxuser_sshd, qnx_userland, start, with_helper
):
    target = await capabilities.targets.connect(qnxuser_target)
    if with_helper:
        target = with_birth_helper(target, qnxuser_sshd.tmp)
    path, on_target = qnxuser_sshd.tmp / "sensord", {"PATH": str(qnx_userland)}
    own, roots = start(path, env=on_target, user=qnxuser_sshd.uid), start(path, env=on_target)

    with pytest.raises(WorkbenchError, match="another user"):
        signalling.refuse_protected(await signalling.examine(target, roots.pid), anywhere=True)
    examined = await signalling.examine(target, own.pid)
    signalling.refuse_protected(examined, anywhere=False)
    for stale in (replace(examined, born="1"), replace(examined, program="/tmp/launcher")):
        result = await signalling.stop_process(target, stale, "KILL", grace_s=0, kill_after_grace=True)
        assert (result.signal_sent, own.poll()) == (False, None)
    result = await signalling.stop_process(target, examined, "TERM", grace_s=60, kill_after_grace=False)
    assert (result.exited, result.start_ns is not None, own.wait()) == (True, with_helper, -signal.SIGTERM)
