"""The lasting connection: its budget, its loss and its return."""

import asyncio
import contextlib
import os
import shutil
import subprocess
import sys
import time

import pytest

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.events import TargetChanged
from qnx_workbench.targets import link
from qnx_workbench.targets.target import read_uname
from qnx_workbench.transport import penalties, ssh_login
from qnx_workbench.transport.endpoint import Endpoint
from tests.support.needs import need, recorded
from tests.support.waiting import is_alive, until


async def failure_of(work):
    with pytest.raises(WorkbenchError) as caught:
        await work
    assert caught.value.hint
    return caught.value


async def test_many_commands_at_once_share_one_login(capabilities, ssh_target, sshd, monkeypatch):
    monkeypatch.setattr("qnx_workbench.transport.ssh_pool.GROW_AFTER_S", 600)
    targets = await asyncio.gather(*(capabilities.targets.connect(ssh_target) for _ in range(5)))
    run = targets[0].transport.run

    results = await asyncio.gather(*(run(["echo", str(n)], timeout_s=120) for n in range(200)))
    for turns in range(40):
        call = asyncio.create_task(run(["cat"]))
        for _ in range(turns):
            await asyncio.sleep(0)
        call.cancel()
        await asyncio.wait([call])

    assert [each.text for each in results] == [f"{n}\n" for n in range(200)]
    assert (await run(["true"])).ok
    assert (len(set(targets)), sshd.logins) == (1, 1)


async def test_a_channel_is_kept_for_stopping_and_only_many_runs_add_a_connection(
    capabilities, ssh_target, sshd, monkeypatch
):
    monkeypatch.setattr("qnx_workbench.transport.ssh_pool.GROW_AFTER_S", 600)
    transport = (await capabilities.targets.connect(ssh_target)).transport
    async with contextlib.AsyncExitStack() as stack:
        for brief in [False] * 5 + [True] * 2:
            await stack.enter_async_context(transport.open(["cat"], "brief" if brief else "lasting"))
        waiting = asyncio.create_task(transport.run(["true"]))

        assert (await transport.run(["true"], urgent=True)).ok
        assert (waiting.done(), sshd.logins) == (False, 1)

        for _ in range(7):
            await stack.enter_async_context(transport.open(["cat"]))
        assert (await waiting).ok
        assert sshd.logins == 3


async def test_a_server_with_few_sessions_gets_more_connections(capabilities, sshd_factory, register_sshd):
    name = register_sshd(sshd_factory(options=["MaxSessions 1"]))
    transport = (await capabilities.targets.connect(name)).transport
    async with transport.open(["cat"]):
        assert (await transport.run(["echo", "hi"], urgent=True)).text == "hi\n"


async def test_a_cut_link_fails_what_is_running_and_the_next_call_reconnects(
    agent, capabilities, ssh_target, sshd, events
):
    before = await capabilities.targets.connect(ssh_target)
    async with before.transport.open(["sh", "-c", "echo $$; exec cat"]) as channel:
        pid = int(await channel.stdout.readline())
        sshd.cut()
        assert (await failure_of(channel.stdout.read(1))).code == "target_down"
        assert (await failure_of(channel.wait())).code == "target_down"

    await until(lambda: not is_alive(pid))
    await until(lambda: [e.target.state for e in events if isinstance(e, TargetChanged)][-1] == "unreachable")
    assert (await failure_of(before.transport.run(["true"]))).code == "target_down"
    status = await agent("target_status", name=ssh_target)
    assert (status["state"], status["ssh"], sshd.logins) == ("running", "ok", 2)
    assert await capabilities.targets.connect(ssh_target) is not before


async def test_a_frozen_server_is_noticed_and_recovers(agent, capabilities, ssh_target, sshd, monkeypatch):
    with monkeypatch.context() as impatient:
        impatient.setattr(ssh_login, "KEEPALIVE_S", 0.5)
        target = await capabilities.targets.connect(ssh_target)
        impatient.setattr(ssh_login, "LOGIN_TIMEOUT_S", 0.5)
        sshd.freeze()

        assert (await failure_of(target.transport.run(["true"], timeout_s=120))).code == "target_down"
        status = await agent("target_status", name=ssh_target)
    assert (status["ok"], status["state"]) == (True, "unreachable")
    assert "did not finish the login" in status["ssh"]["message"]

    sshd.thaw()
    assert (await agent("target_status", name=ssh_target))["ssh"] == "ok"


async def test_a_dead_host_holds_pollers_back_but_not_a_call(
    agent, capabilities, ssh_target, sshd, monkeypatch
):
    monkeypatch.setattr(link, "FIRST_RETRY_S", 600)
    monkeypatch.setattr(link, "LONGEST_RETRY_S", 600)
    sshd.stop()
    error = (await agent("file_list", target=ssh_target, path="/"))["error"]
    assert (error["code"], sshd.address in error["message"], "power" in error["hint"]) == (
        "target_down",
        True,
        True,
    )

    sshd.start()
    assert (await failure_of(capabilities.targets.connect(ssh_target))).code == "target_down"
    assert sshd.logins == 0
    assert (await agent("file_list", target=ssh_target, path="/"))["ok"]
    assert (await capabilities.targets.connect(ssh_target)).name == ssh_target


async def test_a_swapped_host_key_is_refused_before_any_login(agent, ssh_target, sshd):
    assert (await agent("target_status", name=ssh_target))["ssh"] == "ok"
    pinned = sshd.fingerprint
    sshd.swap_host_key()

    async def refusal():
        error = (await agent("file_list", target=ssh_target, path="/"))["error"]
        return error if error["code"] != "target_down" else None  # The old link may not have closed yet.

    error = await until(refusal)
    assert error["code"] == "host_key_mismatch"
    assert error["details"] == {"expected": [pinned], "presented": sshd.fingerprint}
    assert (await agent("target_status", name=ssh_target))["ssh"]["code"] == "host_key_mismatch"
    assert sshd.logins == 1


async def test_failed_logins_are_charged_and_never_add_up_to_a_block(
    agent, host, ssh_target, sshd, tmp_path, monkeypatch
):
    sshd.authorized_keys.write_text("")
    assert (await agent("target_status", name=ssh_target))["ssh"]["code"] == "ssh_failed"
    server = Endpoint(host=sshd.host, port=sshd.port, user="anybody")
    assert penalties.Penalties(host.locations.state / "ssh-debts").debt_s(server) > 0

    # sshd's own sum, on a clock that only sleeping moves, with two workbenches that take turns.
    now = [time.time()]

    async def sleep(seconds):
        now[0] += seconds + 0.001

    with monkeypatch.context() as patched:
        patched.setattr(penalties, "time", type("Clock", (), {"time": lambda: now[0]}))
        patched.setattr(penalties, "asyncio", type("Loop", (), {"sleep": sleep}))
        ledgers, expiry, worst = [penalties.Penalties(tmp_path / "debts") for _ in range(2)], 0, 0
        for attempt, cost in enumerate([5, 5, 1, 5, 0, 1, 1, 5, 5, 5] * 5):
            await ledgers[attempt % 2].reserve(server)
            ledgers[attempt % 2].settle(server, cost)
            expiry = max(expiry, now[0]) + cost
            worst = max(worst, expiry - now[0])
    assert 10 < worst < 15


async def test_a_talkative_profile_and_a_tmp_with_no_directories(
    agent, capabilities, sshd_factory, register_sshd, tmp_path
):
    (shell := tmp_path / "shell").write_text('#!/bin/sh\nprintf Welcome; echo motd >&2\nexec /bin/sh "$@"\n')
    (mkdir := tmp_path / "mkdir").write_text(
        f'#!/bin/sh\ncase $3 in "$HOME"/*) exec {shutil.which("mkdir")} "$@";; esac; exit 1\n'
    )
    # A login whose uid no other has, so that no directory of its exists in the real /tmp.
    (identity := tmp_path / "id").write_text("#!/bin/sh\necho 987654321\n")
    for script in (shell, mkdir, identity):
        script.chmod(0o755)
    server = sshd_factory(shell=shell, path=[tmp_path])
    target = await capabilities.targets.connect(register_sshd(server))

    result = await target.transport.run(["echo", "hi"])

    assert (result.stdout, result.stderr) == (b"hi\n", b"")
    assert os.path.dirname(target.scratch) == str(server.home)
    assert (
        "/tmp, " in (note := (await agent("target_status", name="board"))["note"]) and target.scratch in note
    )


async def test_a_scratch_directory_that_is_a_link_is_not_used(
    capabilities, sshd_factory, register_sshd, tmp_path
):
    (identity := tmp_path / "id").write_text("#!/bin/sh\necho 987654321\n")
    (mkdir := tmp_path / "mkdir").write_text("#!/bin/sh\nexit 1\n")
    for script in (identity, mkdir):
        script.chmod(0o755)
    server = sshd_factory(path=[tmp_path])
    (server.tmp / "qnx-workbench-scratch-987654321").symlink_to(server.home)

    target = await capabilities.targets.connect(register_sshd(server))

    assert not target.scratch.startswith(str(server.directory))
    assert "runs will fail" in capabilities.targets.info("board").note


async def test_an_account_with_no_shell_is_explained(agent, sshd_factory, register_sshd):
    name = register_sshd(sshd_factory(shell=need("nologin")))
    problem = (await agent("target_status", name=name))["ssh"]
    assert (problem["code"], "not available" in problem["message"]) == ("remote_failed", True)


def test_the_system_is_read_from_recorded_unames():
    lines = [line for path in recorded("uname").glob("*.txt") for line in path.read_text().splitlines()]
    unames = [
        line for line in lines if line.startswith("QNX ") and line.split()[-1] in ("x86_64", "aarch64le")
    ]
    assert unames
    assert [read_uname(each) for each in unames] == [("qnx", each.split()[-1]) for each in unames]


def test_another_system_is_refused_by_name():
    assert read_uname("Linux pi 6.1 #1 SMP aarch64 GNU/Linux") == ("linux", "aarch64le")
    for other in ("QNX old 7.0.0 2017/02/14 i.MX6 armle", "Darwin mac 23 x86_64", "Linux x86_64 6.1 armv7l"):
        with pytest.raises(WorkbenchError, match=other.split()[-1]):
            read_uname(other)


def test_a_workbench_that_uses_only_local_never_loads_asyncssh(environment, workspace):
    program = """
import asyncio, pathlib, sys
import qnx_workbench.operations.boards, qnx_workbench.session.workbench
from qnx_workbench.host.context import Host
from qnx_workbench.workflows.capabilities import Capabilities

async def main():
    capabilities = Capabilities(Host.load(pathlib.Path.cwd()))
    print((await capabilities.targets.status("local")).state, "asyncssh" in sys.modules)
    await capabilities.targets.dialer()
    print("asyncssh" in sys.modules)
    await capabilities.aclose()

asyncio.run(main())
"""
    said = subprocess.check_output([sys.executable, "-c", program], cwd=workspace, text=True, timeout=120)
    assert said.split() == ["running", "False", "True"]
