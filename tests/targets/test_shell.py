"""The command from target_shell, run on a real terminal against real servers."""

import json
import os
import shutil
from dataclasses import replace

import pytest

from qnx_workbench.targets.records import TargetRecord
from qnx_workbench.transport.endpoint import Endpoint
from tests.support.shells import run_on_a_terminal
from tests.support.sshd import make_key

REFUSED = "Host key verification failed"


@pytest.fixture
def shell(person):
    async def run(name="board"):
        return await run_on_a_terminal(await person("target_shell", name=name))

    return run


def is_on(server, outcome):
    assert outcome[0] == 7 and f"at={server.home}:" in outcome[1], outcome[1]


def is_refused(outcome):
    assert outcome[0] == 255 and REFUSED in outcome[1] and "at=/" not in outcome[1], outcome[1]


def as_jump(server, pin):
    return Endpoint(
        host=server.host, port=server.port, user=server.user, key=str(server.key), host_keys=(pin,)
    )


async def test_local_is_the_users_shell_in_the_workspace(shell, person, monkeypatch, workbench, workspace):
    monkeypatch.setenv("SHELL", "/bin/sh")
    status, shown = await shell("local")
    assert status == 7 and f":{workspace}." in shown
    (call,) = workbench.timeline.state.calls.values()
    assert call.plan.summary == "Open a shell on local"
    monkeypatch.setenv("SHELL", "/no/such/shell")
    assert os.access((await person("target_shell", name="local"))["argv"][0], os.X_OK)


async def test_a_changed_host_key_is_refused_whatever_the_persons_ssh_trusts(shell, person, ssh_user, sshd):
    lax = ("StrictHostKeyChecking no", "NoHostAuthenticationForLocalhost yes")
    ssh_user.configure(ssh_user.alias("pi", sshd, f"IdentityFile {sshd.key}", *lax))
    assert (await person("target_add", name="board", address="pi", fingerprint=sshd.fingerprint))["ok"]
    is_on(sshd, await shell())
    sshd.swap_host_key()
    ssh_user.trust(f"[{sshd.host}]:{sshd.port} {sshd.public_host_key}")
    logins = sshd.logins
    is_refused(await shell())
    assert sshd.logins == logins


async def test_each_jump_host_is_held_to_its_own_pin(shell, sshd_factory, register_sshd):
    first, second, board = (sshd_factory() for _ in range(3))
    register_sshd(board, jumps=(as_jump(first, first.fingerprint), as_jump(second, second.public_host_key)))
    is_on(board, await shell())
    assert "Accepted" in first.log.read_text() and second.logins == 1
    second.stop()
    shutil.copy(board.host_key, second.host_key)
    shutil.copy(f"{board.host_key}.pub", f"{second.host_key}.pub")
    second.start()
    is_refused(await shell())


async def test_a_jump_host_may_be_vouched_for_by_an_authority(shell, person, ssh_user, sshd, sshd_factory):
    jump, authority = sshd_factory(), ssh_user.key("authority")
    certificate = ssh_user.certify(jump.host_key, authority, "-h", "-n", jump.host)
    jump.settings.append(f"HostCertificate {certificate}")
    jump.stop()
    jump.start()
    ssh_user.trust(f"@cert-authority * {authority.with_suffix('.pub').read_text()}")
    ssh_user.configure(
        ssh_user.alias("gate", jump, f"IdentityFile {jump.key}", known=False),
        ssh_user.alias("pi", sshd, f"IdentityFile {sshd.key}", "ProxyJump gate"),
    )
    assert (await person("target_add", name="board", address="pi", fingerprint=sshd.fingerprint))["ok"]
    is_on(sshd, await shell())


async def test_a_fingerprint_pins_as_a_key_does(shell, person, sshd, register_sshd):
    register_sshd(sshd, host_keys=(sshd.fingerprint,))
    is_on(sshd, await shell())
    sshd.swap_host_key()
    assert (await person("target_shell", name="board"))["error"]["code"] == "host_key_mismatch"


async def test_the_pinned_kind_of_key_is_asked_for(shell, sshd_factory, register_sshd, tmp_path):
    make_key(other := tmp_path / "ecdsa", "ecdsa")
    server = sshd_factory(options=[f"HostKey {other}"])
    register_sshd(server, host_keys=(other.with_suffix(".pub").read_text(),))
    is_on(server, await shell())


async def test_a_proxy_command_is_used_and_is_not_in_the_result(person, ssh_user, sshd):
    ssh_user.configure(
        ssh_user.alias("pi", sshd, f"IdentityFile {sshd.key}", f"ProxyCommand {ssh_user.proxy}")
    )
    assert (await person("target_add", name="board", address="pi", fingerprint=sshd.fingerprint))["ok"]
    command = await person("target_shell", name="board")
    outcome = await run_on_a_terminal(command)
    is_on(sshd, outcome)
    assert "connected" in outcome[1] and "proxy.py" not in json.dumps(command)


async def test_odd_paths_and_names_stay_text(capabilities, sshd_factory, register_sshd, person, tmp_path):
    jump, board = sshd_factory(), sshd_factory()
    (odd := tmp_path / "a b'c\"d%h#\\e $x").mkdir()
    register_sshd(board, key=shutil.copy(board.key, odd), jumps=(as_jump(jump, jump.public_host_key),))
    targets, record = capabilities.targets, capabilities.targets.record("board")
    argv = await (await targets.dialer()).ssh_command(record.route, "ssh", odd)
    is_on(board, await run_on_a_terminal({"ok": True, "argv": argv, "cwd": None}))

    ran = tmp_path / "ran"
    targets.save(replace(record, user=f"-oProxyCommand=touch {ran}"))
    assert (await run_on_a_terminal(await person("target_shell", name="board")))[0] == 255
    for host in (f"$(touch {ran})", f"';touch {ran};'", f"a\nLocalCommand touch {ran}"):
        targets.save(replace(record, host=host))
        assert (await person("target_shell", name="board"))["error"]["code"] == "config_error"
    assert not ran.exists()


async def test_what_stands_in_the_way_is_named(
    agent, person, capabilities, monkeypatch, sshd, register_sshd, tmp_path
):
    async def error(name, caller=person):
        return (await caller("target_shell", name=name))["error"]

    folder = str(tmp_path / "vm")
    machine = {"directory": folder, "machine": {"folder": folder}}
    capabilities.targets.save(TargetRecord(name="vm", kind="qemu", os="linux", arch="x86_64", **machine))
    stopped = await error("vm")
    assert stopped["code"] == "target_down" and "target_start" in stopped["hint"]
    assert (await error("nowhere"))["code"] == "target_not_found"
    assert (await error(register_sshd(sshd, host_keys=())))["code"] == "host_key_missing"
    assert "there is no tool" in (await error("local", agent))["message"]
    monkeypatch.setenv("PATH", str(tmp_path))
    assert (await error("board"))["code"] == "tool_missing"
