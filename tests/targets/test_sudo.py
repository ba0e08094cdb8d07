"""sudo on a Linux board."""

import asyncio
import os

import pytest

from qnx_workbench.workflows.capabilities import Capabilities
from tests.support.fixtures.sudo import PASSWORD
from tests.support.live_folders import contents_below
from tests.support.needs import need
from tests.support.waiting import is_alive, until


@pytest.fixture
def board(sudo_sshd, register_sshd):
    def start(rule):
        server = sudo_sshd(rule)
        return server, register_sshd(server)

    return start


async def test_a_password_is_held_in_memory_and_reaches_only_sudo(
    agent, person, capabilities, host, board, tmp_path
):
    server, name = board("ALL")
    (core := server.tmp / "core").write_bytes(b"root's")
    core.chmod(0o600)

    assert (await person("target_sudo", name=name))["error"]["details"] == {"needs": "password"}
    assert "refused" in (await person("target_sudo", name=name, password="wrong"))["error"]["message"]
    assert (await agent("target_sudo", name=name, password=PASSWORD))["error"]["code"] == "invalid_argument"
    assert (await capabilities.targets.connect(name)).elevated is None
    assert (await person("target_sudo", name=name, password=PASSWORD))["sudo"] is True
    assert server.logins == 1

    await capabilities.targets.disconnect(name)
    target = await capabilities.targets.connect(name)
    result = await target.elevated.run(
        ["sh", "-c", 'id -u; echo "$1"; cat', "sh", "$(x) 'y'"], stdin=b"input"
    )
    assert (result.text, result.stderr) == ("0\n$(x) 'y'\ninput", b"")
    await target.elevated.get(str(core), tmp_path / "core", max_bytes=100)
    assert (tmp_path / "core").read_bytes() == b"root's"
    assert (await agent("file_get", target=name, remote_path=str(core)))["error"]["code"] == "copy_failed"
    stored = contents_below(host.locations.home)
    assert stored and not [each for each in stored if b"$ecret" in each]

    later = Capabilities(host)
    assert (await later.targets.connect(name)).elevated is None
    assert "sudo wants a password" in later.targets.info(name).note
    await later.aclose()
    assert "sudo" not in await person("target_sudo", name=name, enable=False)


async def test_a_password_that_sudo_does_not_ask_for_is_not_sent_and_inspection_gets_root(
    agent, person, capabilities, board
):
    need("gcc")
    _, name = board("NOPASSWD: ALL")

    async def sees_this_process():
        sample = await (await capabilities.targets.connect(name)).platform.sample(
            descriptors_of=[os.getpid()]
        )
        return any(each.descriptors for each in sample.processes if each.pid == os.getpid())

    assert not await sees_this_process()
    assert (await person("target_sudo", name=name, password=PASSWORD))["ok"]

    assert (
        await (await capabilities.targets.connect(name)).elevated.run(["cat"], stdin=b"only this")
    ).text == "only this"
    assert await sees_this_process()


async def test_a_command_that_times_out_under_sudo_is_killed_with_its_children(
    person, capabilities, board, monkeypatch
):
    monkeypatch.setattr("qnx_workbench.transport.ssh.CLOSE_GRACE_S", 0.1)
    _, name = board("ALL")
    assert (await person("target_sudo", name=name, password=PASSWORD))["ok"]
    elevated = (await capabilities.targets.connect(name)).elevated

    with pytest.raises(TimeoutError):
        async with (
            asyncio.timeout(None) as deadline,
            elevated.open(["sh", "-c", "sleep 100 & echo $$ $!; wait"], "brief") as channel,
        ):
            pids = [int(word) for word in (await channel.stdout.readline()).split()]
            deadline.reschedule(0)
            await channel.wait()

    assert len(pids) == 2
    await until(lambda: not any(map(is_alive, pids)))
