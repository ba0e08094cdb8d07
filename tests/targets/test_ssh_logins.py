"""Logins as the person's keys, agents and configuration change, and what is said when one fails."""

import json
import os
import shutil
from pathlib import Path

import pytest

from qnx_workbench.transport.ssh_library import asyncssh
from tests.support.fixtures.ssh import ARCH
from tests.support.mcp_clients import COMMAND, bridged, run_cli, tool
from tests.support.small_disks import after_mounting


@pytest.fixture
def add(person):
    return lambda server, **more: person(
        "target_add", name="pi", address="pi", fingerprint=server.fingerprint, **more
    )


@pytest.fixture
def log_in_again(person, capabilities):
    async def log_in_again():
        await capabilities.targets.disconnect("pi")
        return await person("target_status", name="pi")

    return log_in_again


async def test_the_systems_configuration_applies(ssh_user, sshd, project, tmp_path):
    (system := tmp_path / "ssh_config").write_text(ssh_user.alias("pi", sshd, f"IdentityFile {sshd.key}"))
    ssh_user.configure("Host other")
    launcher = after_mounting(f"mount --bind {system} /etc/ssh/ssh_config")
    assert await ssh_user.ssh_logs_in("pi", launcher)

    account = [f"{name}={value}" for name, value in ssh_user.account.items()]
    arguments = [*launcher[1:], "env", *account, COMMAND, "target", "add", "pi"]
    status, out, err = await run_cli(project, *arguments, command=launcher[0])

    assert (status, sshd.address in out) == (0, True), err


async def test_a_target_follows_the_configuration_but_keeps_its_host_key(
    add, log_in_again, ssh_user, sshd_factory
):
    board, gate, stranger = sshd_factory(), sshd_factory(), sshd_factory()
    ssh_user.configure(ssh_user.alias("pi", board, f"IdentityFile {board.key}"))
    assert (await add(board))["ssh"] == "ok"

    ssh_user.configure(ssh_user.alias("pi", stranger, f"IdentityFile {stranger.key}"))
    refused = await log_in_again()
    assert (refused["ssh"]["code"], refused["port"], stranger.logins) == ("host_key_mismatch", board.port, 0)

    # The board moves to another port, behind a jump host, and takes a new key.
    moved = sshd_factory(options=[f"HostKey {board.host_key}"])
    board.stop()
    blocks = [ssh_user.alias("pi", moved, f"IdentityFile {moved.key}", "ProxyJump gate")]
    ssh_user.configure(*blocks, ssh_user.alias("gate", gate, f"IdentityFile {gate.key}", known=False))
    assert (await log_in_again())["error"]["code"] == "host_key_missing"
    ssh_user.configure(*blocks, ssh_user.alias("gate", gate, f"IdentityFile {gate.key}"))
    followed = await log_in_again()
    assert (followed["ssh"], followed["port"], gate.logins) == ("ok", moved.port, 1)

    ssh_user.configure()
    assert ((await log_in_again())["ssh"], gate.logins) == ("ok", 2)


async def test_a_record_of_the_first_release_logs_in_whatever_the_configuration_says(
    person, host, ssh_user, sshd_factory, monkeypatch
):
    gate, board = sshd_factory(options=["MaxAuthTries 1"]), sshd_factory(options=["MaxAuthTries 1"])
    shutil.copy(board.key, ssh_user.folder / "id_ed25519")
    monkeypatch.setenv("SSH_AUTH_SOCK", ssh_user.agent(ssh_user.key("other")))
    ssh_user.configure("Host *\n ProxyCommand false\n User somebody")

    def endpoint(server):
        return {"host": server.host, "port": server.port, "user": server.user}

    record = {"version": 1, "name": "pi", "kind": "ssh", "os": "linux", "arch": ARCH, **endpoint(board)}
    record |= {"host_keys": [board.public_host_key], "host_key_policy": "fingerprint", "sudo": False}
    record |= {"jumps": [{**endpoint(gate), "key": str(gate.key), "host_keys": [gate.fingerprint]}]}
    (folder := host.locations.targets / ".workbench").mkdir(parents=True)
    (folder / "pi.json").write_text(json.dumps(record | {"workspace": "/elsewhere", "machine": {}}))

    assert (await person("target_status", name="pi"))["ssh"] == "ok"


async def test_a_key_beyond_max_auth_tries_costs_one_failed_login(
    add, log_in_again, ssh_user, sshd, monkeypatch
):
    keys = [ssh_user.key(f"key{n}", opens=sshd) for n in range(8)]
    monkeypatch.setenv("SSH_AUTH_SOCK", ssh_user.agent(*keys))
    ssh_user.configure(ssh_user.alias("pi", sshd))

    assert (await add(sshd))["ssh"] == (await log_in_again())["ssh"] == "ok"
    assert sshd.log.read_text().count("maximum authentication attempts") == 1


async def test_identities_only_and_identity_agent_none_keep_the_agents_keys_back(
    add, ssh_user, sshd, monkeypatch
):
    monkeypatch.setenv("SSH_AUTH_SOCK", ssh_user.agent(sshd.key))
    for line in ("IdentitiesOnly yes", "IdentityAgent none"):
        ssh_user.configure(ssh_user.alias("pi", sshd, f"IdentityFile {ssh_user.key('other')}", line))
        assert ((await add(sshd))["error"]["code"], sshd.logins) == ("ssh_failed", 0)


async def test_a_passphrase_is_asked_for_only_if_the_board_takes_that_key(add, ssh_user, sshd):
    ssh_user.key("id_ecdsa", kind="ecdsa")
    ssh_user.lock(locked := ssh_user.key("id_ed25519"))
    ssh_user.configure(ssh_user.alias("pi", sshd))
    assert (await add(sshd))["error"]["details"] == {"needs": "password"}

    shutil.copy(f"{locked}.pub", sshd.authorized_keys)
    assert (await add(sshd))["error"]["details"] == {"needs": "passphrase"}
    assert (await add(sshd, passphrase="open sesame"))["ssh"] == "ok"


async def test_a_security_keys_file_is_left_to_the_agent(add, ssh_user, sshd):
    # No device is here, so this is a handle for a made-up key, in the format that ssh-keygen writes.
    handle = asyncssh.sk_eddsa._SKEd25519Key(bytes(range(32)), "ssh:", 1, b"handle", b"")
    handle.write_private_key(ssh_user.folder / "id_ed25519_sk")
    handle.write_public_key(sshd.authorized_keys)
    (ssh_user.folder / "id_dsa").write_text("no key")
    ssh_user.configure(ssh_user.alias("pi", sshd))

    error = (await add(sshd))["error"]
    assert ("security key" in error["message"], "ssh-add" in error["hint"]) == (True, True), error

    with sshd.authorized_keys.open("a") as file:
        file.write(Path(f"{ssh_user.key('id_rsa', kind='rsa')}.pub").read_text())
    assert (await add(sshd))["ssh"] == "ok"


async def test_piped_answers_still_fit_when_the_host_key_needs_no_yes(ssh_user, sshd_factory, project):
    board = sshd_factory(user="non-root", password="qnxuser")
    ssh_user.configure(ssh_user.alias("pi", board))

    status, _, err = await run_cli(project, "target", "add", "pi", stdin=b"y\nqnxuser\n")

    assert (status, "Failed password" in board.log.read_text()) == (0, False), err


async def test_a_changed_revoked_or_wrongly_certified_host_key_is_still_asked_about(
    person, ssh_user, sshd_factory
):
    authority, stranger, key = (ssh_user.key(name) for name in ("authority", "stranger", "host"))
    board = sshd_factory(
        options=[
            f"HostKey {key}",
            f"HostCertificate {ssh_user.certify(key, authority, '-h', '-n', '127.0.0.1')}",
        ]
    )
    name = f"[{board.host}]:{board.port}"
    authority, stranger, key = (Path(f"{each}.pub").read_text() for each in (authority, stranger, key))

    for checking, known, trusted in [
        ("ask", f"@cert-authority * {authority}", True),
        ("ask", f"@cert-authority * {stranger}", False),
        ("ask", f"@cert-authority other.example {authority}", False),
        ("ask", f"@cert-authority * {authority}@revoked * {key}", False),
        ("accept-new", f"{name} {stranger}", False),
    ]:
        ssh_user.configure(ssh_user.alias("pi", board, f"StrictHostKeyChecking {checking}"))
        ssh_user.known_hosts.write_text(known)
        assert (await person("target_fingerprint", address="pi"))["trusted_by_ssh"] == trusted, known
    assert (await person("target_add", name="pi", address="pi"))["error"]["code"] == "host_key_missing"


async def test_a_certificate_does_not_stand_in_for_the_pinned_key(add, ssh_user, sshd_factory, sshd):
    authority, key = ssh_user.key("authority"), ssh_user.key("host")
    options = [
        f"HostKey {key}",
        f"HostCertificate {ssh_user.certify(key, authority, '-h', '-n', '127.0.0.1')}",
    ]
    other = sshd_factory(options=[*options, "HostKeyAlgorithms ssh-ed25519-cert-v01@openssh.com"])
    ssh_user.trust(f"@cert-authority * {Path(f'{authority}.pub').read_text()}")
    ssh_user.configure(ssh_user.alias("pi", other, f"IdentityFile {other.key}"))

    assert ((await add(sshd))["error"]["code"], other.logins) == ("host_key_mismatch", 0)


@pytest.mark.parametrize(
    ("option", "algorithm"), [("Ciphers", "aes128-cbc"), ("KexAlgorithms", "diffie-hellman-group1-sha1")]
)
async def test_a_server_that_shares_no_algorithm_is_explained(add, ssh_user, sshd_factory, option, algorithm):
    board = sshd_factory(options=[f"{option} {algorithm}"])
    ssh_user.configure(ssh_user.alias("pi", board, f"IdentityFile {board.key}"))

    error = (await add(board))["error"]

    assert (error["message"].endswith(f"which has {algorithm}."), f"{option} +" in error["hint"]) == (
        True,
        True,
    )


@pytest.mark.parametrize("token", ["%z", "${NOT_SET}"])
async def test_a_token_that_cannot_be_expanded_is_named(add, ssh_user, sshd, token):
    ssh_user.configure(ssh_user.alias("pi", sshd, f"IdentityFile ~/.ssh/key-{token}"))
    error = (await add(sshd))["error"]
    assert (error["code"], token in error["message"]) == ("config_error", True)


async def test_a_person_lends_their_ssh_agent_to_a_workbench_that_has_none(
    serve, project, ssh_user, sshd, monkeypatch
):
    ssh_user.configure(ssh_user.alias("pi", sshd))
    await serve("--allow", "pi")
    own = ssh_user.agent(sshd.key)
    with monkeypatch.context() as agents_environment:
        agents_environment.setenv("SSH_AUTH_SOCK", own)
        assert (await run_cli(project, "call", "target_list"))[0] == 0
    status, _, err = await run_cli(project, "target", "add", "pi")
    assert (status, "SSH_AUTH_SOCK is not set" in err) == (1, True), err

    monkeypatch.setenv("SSH_AUTH_SOCK", own)
    assert (await run_cli(project, "target", "add", "pi"))[0] == 0

    # A later lender's agent ends with their login, and the earlier one still serves.
    monkeypatch.setenv("SSH_AUTH_SOCK", gone := ssh_user.agent(ssh_user.key("other")))
    await run_cli(project, "target", "list")
    os.unlink(gone)
    logins = sshd.logins
    sshd.cut()
    async with bridged(project) as agent:
        assert ((await tool(agent, "target_status", name="pi"))["ssh"], sshd.logins) == ("ok", logins + 1)
