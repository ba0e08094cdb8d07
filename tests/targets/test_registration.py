"""Adding and removing boards. Every server here is one that the test started on loopback."""

import json
import shutil
import subprocess

import pytest

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.targets.addresses import Destination, check_host, resolve_route
from qnx_workbench.targets.records import TargetRecord
from qnx_workbench.workflows.capabilities import Capabilities
from tests.support.fixtures.ssh import ARCH
from tests.support.live_folders import contents_below
from tests.support.needs import need
from tests.support.sshd import make_key
from tests.support.waiting import until

OTHER_FINGERPRINT = "SHA256:" + "A" * 43


def code(result):
    return result["error"]["code"]


@pytest.fixture
def dot_ssh(host):
    (folder := host.locations.home / ".ssh").mkdir()
    return folder


@pytest.fixture
def register(agent, monkeypatch):
    monkeypatch.setenv("QNX_MCP_SSH_HOSTS", "*.example, 127.0.0.*")

    def register(server, **changes):
        usual = {"name": "pi", "host": server.host, "port": server.port, "user": server.user, "arch": ARCH}
        usual |= {"key": str(server.key), "host_key_fingerprint": server.fingerprint}
        return agent("target_register", **usual | changes)

    return register


async def test_an_agent_registers_lists_probes_and_unregisters(agent, register, sshd_factory):
    server = sshd_factory(user="non-root")

    added = await register(server)

    expected = {"name": "pi", "kind": "ssh", "os": "linux", "arch": ARCH, "state": "running", "level": "auto"}
    expected |= {
        "host": "127.0.0.1",
        "port": server.port,
        "login_user": "qnxuser",
        "host_key_policy": "fingerprint",
    }
    expected |= {"qemu_pid": None, "ram": None, "cpus": None, "mac": None}
    expected |= {"privileges": {"login_user": "qnxuser", "program_identity": "login_user", "run_as": None}}
    assert added.items() >= (expected | {"registered": True, "ssh": "ok"}).items()
    assert "target sudo pi" in added["note"]
    assert added["uname"].startswith("Linux") and added["target_time"] > 0
    logins = server.logins
    listing = await agent("target_list")
    assert (listing["allowlist"], [each["name"] for each in listing["targets"]]) == (["*"], ["local", "pi"])
    assert (listing["targets"][1].items() >= expected.items(), server.logins) == (True, logins)

    assert code(await register(server)) == code(await register(server, name="local")) == "target_exists"
    assert code(await agent("target_unregister", name="pi", confirm="yes")) == "invalid_argument"
    assert code(await agent("target_unregister", name="local", confirm="local")) == "target_kind_unsupported"
    assert (await agent("target_unregister", name="pi", confirm="pi"))["unregistered"] is True
    assert code(await agent("target_status", name="pi")) == "target_not_found"


async def test_a_refused_registration_stores_nothing(agent, register, sshd, tmp_path, monkeypatch):
    make_key(stranger := tmp_path / "stranger")
    (garbage := tmp_path / "garbage").write_bytes(b"\xff not a key")
    for changes, expected in [
        ({"host_key_fingerprint": None}, "host_key_missing"),
        ({"host_key_fingerprint": "SHA256:short"}, "invalid_argument"),
        ({"user": "Root; ls"}, "invalid_argument"),
        ({"port": 70000}, "invalid_argument"),
        ({"name": "../pi"}, "invalid_argument"),
        ({"key": "relative"}, "invalid_argument"),
        ({"key": str(tmp_path / "none")}, "ssh_key_missing"),
        ({"key": str(garbage)}, "ssh_key_missing"),
        ({"key": None}, "ssh_key_missing"),
        ({"host": "localhost"}, "ssh_host_not_allowed"),
    ]:
        assert code(await register(sshd, **changes)) == expected, changes
    assert "Connection" not in sshd.log.read_text()

    assert code(await register(sshd, host_key_fingerprint=OTHER_FINGERPRINT)) == "host_key_mismatch"
    assert sshd.logins == 0
    assert code(await register(sshd, arch="aarch64le" if ARCH == "x86_64" else "x86_64")) == "arch_mismatch"
    assert code(await register(sshd, key=str(stranger))) == "ssh_failed"
    sshd.stop()
    assert code(await register(sshd)) == "target_down"
    monkeypatch.delenv("QNX_MCP_SSH_HOSTS")
    assert code(await register(sshd)) == "ssh_host_not_allowed"
    assert [each["name"] for each in (await agent("target_list"))["targets"]] == ["local"]


def test_special_addresses_and_numbers_are_no_hosts():
    refused = [
        "169.254.7.7",
        "fe80::1",
        "::ffff:169.254.7.7",
        "0.0.0.0",
        "::",
        "224.0.0.1",
        "240.0.0.1",
        "2001:db8::1%eth0",
    ]
    refused += [
        "2851997447",
        "0xa9fe0707",
        "1.2.3",
        "010.0.0.1",
        "a.0x1",
        "-oProxyCommand=x",
        "a b",
        "a@b",
        "a\n",
        "",
        "é",
    ]
    for host in refused:
        with pytest.raises(WorkbenchError) as caught:
            check_host(host, "host")
        assert caught.value.code == "invalid_argument", host
    assert [check_host(each, "host") for each in ("QnxPi.local", "10.0.0.7", "::1", "2001:DB8:0::1")] == [
        "qnxpi.local", "10.0.0.7", "::1", "2001:db8::1",
    ]  # fmt: skip


async def test_first_use_pins_the_key_only_when_the_user_allows_it(
    agent, capabilities, register, sshd, monkeypatch
):
    monkeypatch.setenv("QNX_MCP_TRUST_FIRST_USE", "1")
    monkeypatch.setenv("QNX_MCP_SSH_KEY", str(sshd.key))

    assert (await register(sshd, host_key_fingerprint=None, key=None))["host_key_policy"] == "first_use"

    await capabilities.targets.disconnect("pi")
    sshd.swap_host_key()
    assert (await agent("target_status", name="pi"))["ssh"]["code"] == "host_key_mismatch"


async def test_a_hidden_machine_stays_hidden_under_another_name_and_another_of_its_keys(
    capabilities, agent, register, workbench, sshd_factory, tmp_path
):
    rsa_fingerprint = make_key(rsa := tmp_path / "host_rsa", "rsa")
    server = sshd_factory(options=[f"HostKey {rsa}"])
    assert (await register(server))["ok"]
    workbench.gate.set_level("pi", "none")

    again = await register(server, name="twin", host_key_fingerprint=rsa_fingerprint)

    assert code(again) == code(await agent("target_status", name="pi")) == "target_not_allowed"
    assert [each["name"] for each in (await agent("target_list"))["targets"]] == ["local"]
    assert capabilities.targets.names() == ["local", "pi"]


async def test_a_name_outside_the_allow_list_and_a_symlinked_directory_are_refused(
    workbench, host, ssh_target, sshd, tmp_path
):
    actor = workbench.presence.join("narrow", "agent")
    workbench.gate.allow(["vm-*"])
    assert code(await workbench.call(actor, "target_status", {"name": ssh_target})) == "target_not_allowed"
    assert (await workbench.call(actor, "target_list", {}))["targets"] == []

    workbench.gate.allow(["*"])
    (host.locations.targets / ssh_target).symlink_to(tmp_path)
    for tool, arguments in [
        ("target_status", {"name": ssh_target}),
        ("target_unregister", {"name": ssh_target, "confirm": ssh_target}),
        ("file_list", {"target": ssh_target, "path": "/"}),
    ]:
        assert code(await workbench.call(actor, tool, arguments)) == "target_not_allowed"
    assert sshd.logins == 0


async def test_a_password_installs_a_key_once_and_is_kept_nowhere(person, capabilities, host, sshd_factory):
    server = sshd_factory(user="non-root", password="correct horse")
    server.authorized_keys.write_text("# no newline at the end")
    arguments = {"name": "pi", "address": server.address, "fingerprint": server.fingerprint}

    assert (await person("target_add", **arguments))["error"]["details"] == {"needs": "password"}
    assert code(await person("target_add", **arguments, password="wrong")) == "ssh_failed"
    assert (await person("target_add", **arguments, password="correct horse"))["ssh"] == "ok"

    assert server.log.read_text().count("Accepted password") == 1
    public_key = (host.locations.config / "id_ed25519.pub").read_text().strip()
    assert server.authorized_keys.read_text() == f"# no newline at the end\n{public_key}\n"
    stored = contents_below(host.locations.home)
    assert stored and not [each for each in stored if b"correct horse" in each]


async def test_a_key_with_a_passphrase_is_unlocked_or_taken_from_the_agent(
    person, host, sshd, dot_ssh, monkeypatch
):
    make_key(key := dot_ssh / "id_ed25519", passphrase="open sesame")
    shutil.copy(f"{key}.pub", sshd.authorized_keys)
    arguments = {"name": "pi", "address": sshd.address, "fingerprint": sshd.fingerprint}

    assert (await person("target_add", **arguments))["error"]["details"] == {"needs": "passphrase"}
    assert code(await person("target_add", **arguments, passphrase="wrong")) == "ssh_key_missing"
    assert (await person("target_add", **arguments, passphrase="open sesame"))["ssh"] == "ok"

    later = Capabilities(host)
    assert "ssh-add" in (await later.targets.status("pi")).ssh.hint
    socket = sshd.directory / "agent"
    monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
    with subprocess.Popen([need("ssh-agent"), "-D", "-a", socket], stdout=subprocess.DEVNULL) as ssh_agent:
        try:
            await until(socket.exists)
            shutil.copy(key, opened := sshd.directory / "opened")
            subprocess.run(
                ["ssh-keygen", "-q", "-p", "-P", "open sesame", "-N", "", "-f", opened], check=True
            )
            subprocess.run([need("ssh-add"), "-q", opened], check=True)
            await later.targets.disconnect("pi")
            assert (await later.targets.status("pi")).ssh == "ok"
            assert (await person("target_add", **arguments | {"name": "named"}, key=f"{key}.pub"))[
                "ssh"
            ] == "ok"
        finally:
            ssh_agent.terminate()
            await later.aclose()


async def test_an_alias_leads_through_a_jump_host(person, capabilities, sshd_factory, dot_ssh):
    gateway, board = sshd_factory(), sshd_factory(user="non-root")
    (dot_ssh / "more").write_text(
        f"Host gate\n HostName 127.0.0.1\n Port {gateway.port}\n"
        f" User {gateway.user}\n IdentityFile {gateway.key}\n"
    )
    shutil.copy(board.key, dot_ssh / "qnxuser_key")
    (dot_ssh / "config").write_text(
        f"Include {dot_ssh}/more\nHost pi\n HostName=127.0.0.1\n Port {board.port}\n ProxyJump gate\n"
        "Host p?\n User qnxuser\n IdentityFile ~/.ssh/%r_key\n"
    )

    seen = await person("target_fingerprint", address="pi")
    assert (seen["address"], seen["fingerprint"], seen["known_hosts"]) == (
        board.address,
        board.fingerprint,
        "absent",
    )
    assert [each["fingerprint"] for each in seen["jumps"]] == [gateway.fingerprint]
    arguments = {"name": "pi", "address": "pi", "fingerprint": board.fingerprint}
    assert code(await person("target_add", **arguments)) == "host_key_missing"
    assert (
        code(await person("target_add", **arguments, jump_fingerprints=[OTHER_FINGERPRINT]))
        == "host_key_mismatch"
    )

    known = dot_ssh / "known_hosts"
    known.write_text(
        f"[127.0.0.1]:{gateway.port} {gateway.public_host_key}\n"
        f"[127.0.0.1]:{board.port} {gateway.public_host_key}\n"
    )
    subprocess.run(["ssh-keygen", "-q", "-H", "-f", known], check=True, capture_output=True)
    known.write_text(f"a damaged line\n{known.read_text()}")
    seen = await person("target_fingerprint", address="pi")
    assert (seen["known_hosts"], seen["jumps"][0]["known_hosts"]) == ("differs", "matches")
    assert (await person("target_add", **arguments))["ssh"] == "ok"
    assert capabilities.targets.address("pi") == f"{board.address} via {gateway.address}"

    gateway.stop()
    await until(lambda: capabilities.targets.info("pi").state == "unreachable")
    assert gateway.address in (await person("target_status", name="pi"))["ssh"]["message"]


async def test_addresses_are_read_as_ssh_reads_them(host, dot_ssh):
    need("ssh")
    (dot_ssh / "config").write_text(
        "Host loop\n ProxyJump other\nHost other\n ProxyJump loop\nHost piped\n ProxyCommand nc %h %p\n"
    )

    async def route(address):
        try:
            return [hop.address for hop in await resolve_route(host, Destination(address=address))]
        except WorkbenchError as error:
            return error.code

    assert await route("qnxuser@QnxPi.local") == ["qnxuser@qnxpi.local:22"]
    assert await route("ssh://root@[2001:db8::1]:2222") == ["root@[2001:db8::1]:2222"]
    assert await route("root@::1") == ["root@[::1]:22"]
    assert await route("u@piped") == ["u@piped:22"]
    for bad in ("loop", "-oProxyCommand=x", "a b", "u@h:0", "u@h:99999", "", "u@169.254.7.7"):
        assert await route(bad) == "invalid_argument", bad
    (dot_ssh / "config").write_text("Nonsense yes\n")
    assert await route("u@h") == "config_error"


@pytest.mark.parametrize("pinned_by", ["fingerprint", "first_use"])
async def test_a_board_that_qnx_mcp_registered_works_as_it_is(agent, host, sshd, pinned_by):
    theirs = host.locations.home / ".qnx-mcp"
    for folder in ("targets/ami", "state/targets/ami"):
        (theirs / folder).mkdir(parents=True)
    fields = {
        "kind": "ssh",
        "host": sshd.host,
        "port": sshd.port,
        "user": sshd.user,
        "arch": ARCH,
        "key": str(sshd.key),
    }
    fields["fingerprint"] = sshd.fingerprint if pinned_by == "fingerprint" else None
    (theirs / "targets/ami/ssh-target.json").write_text(json.dumps(fields))
    if pinned_by == "first_use":
        assert code(await agent("target_status", name="ami")) == "host_key_missing"
        (theirs / "state/targets/ami/known_hosts").write_text(f"qnx-mcp-ami {sshd.public_host_key}\n")

    status = await agent("target_status", name="ami")

    assert (status["ssh"], status["host_key_policy"]) == ("ok", pinned_by)
    (theirs / "targets/bad").mkdir()
    (theirs / "targets/bad/ssh-target.json").write_text(json.dumps(fields | {"user": "a b"}))
    assert "its user cannot be 'a b'" in (await agent("target_status", name="bad"))["error"]["message"]
    assert (await agent("target_unregister", name="ami", confirm="ami"))["ok"]
    assert [each.name for each in (theirs / "targets").iterdir()] == ["bad"]


async def test_a_stored_record_opens_and_a_newer_or_damaged_one_is_left_alone(agent, host):
    (folder := host.locations.targets / ".workbench").mkdir(parents=True)
    first = {
        "version": 1,
        "kind": "ssh",
        "os": "qnx",
        "arch": "aarch64le",
        "host": "pi.example",
        "user": "qnxuser",
    }
    files = {
        "first": json.dumps(first),
        "newer": json.dumps(first | {"version": 2}),
        "torn": '{"vers',
        "list": "[]",
    }
    for name, text in files.items():
        (folder / f"{name}.json").write_text(text)

    listing = await agent("target_list")

    assert [(each["name"], each["state"]) for each in listing["targets"]] == [
        ("local", "running"),
        ("first", "registered"),
    ]
    assert [each["code"] for each in listing["problems"]] == ["config_error"] * 3
    assert "Upgrade" in (await agent("target_unregister", name="newer", confirm="newer"))["error"]["hint"]
    assert {name: (folder / f"{name}.json").read_text() for name in files} == files


@pytest.mark.parametrize(
    ("value", "user", "identity"),
    [
        ("7:8", "root", "run_as"),
        ("7:8", "qnxuser", "refused"),
        ("0:0", "root", "refused"),
        ("me", "root", "refused"),
    ],
)
async def test_privileges_follow_run_as(capabilities, monkeypatch, value, user, identity):
    monkeypatch.setenv("QNX_MCP_RUN_AS", value)
    capabilities.targets.save(TargetRecord(name="pi", kind="ssh", os="qnx", host="pi.example", user=user))

    privileges = capabilities.targets.info("pi").privileges

    assert privileges["program_identity"] == identity
    assert privileges["run_as"] == ({"uid": 7, "gid": 8} if identity == "run_as" else None)
    assert ("error" in privileges) == (identity == "refused")
