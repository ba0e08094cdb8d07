"""If `ssh NAME true` logs in, `target add NAME` does. Each set-up is tried with both, against a real sshd."""

import os
import shutil
from pathlib import Path

import pytest

from qnx_workbench.cli.calling import joined
from qnx_workbench.cli.hosting import host_workbench
from tests.support.mcp_clients import run_cli
from tests.support.sshd import make_key

SETUPS = []


def setup(function):
    """Each gets the person, a way to start servers and a way to set variables, and configures `pi`."""
    SETUPS.append(function)
    return function


@setup
def general_key_and_the_boards_in_the_agent(user, start, setenv):
    board = start()
    setenv("SSH_AUTH_SOCK", user.agent(user.key("board", opens=board)))
    user.configure(user.alias("pi", board), f"Host *\n IdentityFile {user.key('general')}")


@setup
def third_identity_file_with_a_space(user, start, setenv):
    board = start()
    user.key("first"), user.key("my key", opens=board, kind="rsa")
    files = ["~/.ssh/first", "~/.ssh/missing", '"~/.ssh/my key"']
    user.configure(user.alias("pi", board, *(f"IdentityFile {each}" for each in files)))


@setup
def certificate_file(user, start, setenv):
    authority, key = user.key("authority"), user.key("mine", kind="rsa")
    board = start(options=[f"TrustedUserCAKeys {authority}.pub"])
    user.certify(key, authority, "-n", board.user).rename(user.folder / "today")
    user.configure(user.alias("pi", board, f"IdentityFile {key}", "CertificateFile ~/.ssh/today"))


@setup
def certificate_file_for_a_key_in_the_agent(user, start, setenv):
    authority, key = user.key("authority"), user.key("mine", kind="rsa")
    board = start(options=[f"TrustedUserCAKeys {authority}.pub"])
    setenv("SSH_AUTH_SOCK", user.agent(key))
    user.configure(
        user.alias("pi", board, f"CertificateFile {user.certify(key, authority, '-n', board.user)}")
    )


@setup
def certificate_in_the_agent(user, start, setenv):
    authority, key = user.key("authority"), user.key("mine")
    board = start(options=[f"TrustedUserCAKeys {authority}.pub"])
    user.certify(key, authority, "-n", board.user)
    setenv("SSH_AUTH_SOCK", user.agent(key))
    user.configure(user.alias("pi", board))


@setup
def identity_agent(user, start, setenv):
    board = start()
    setenv("SSH_AUTH_SOCK", user.agent(user.key("other")))
    user.configure(user.alias("pi", board, f'IdentityAgent "{user.agent(user.key("board", opens=board))}"'))


@setup
def identity_agent_in_a_variable(user, start, setenv):
    board = start()
    setenv("VAULT", user.agent(user.key("board", opens=board)))
    user.configure(user.alias("pi", board, "IdentityAgent $VAULT"))


@setup
def tokens_and_variables(user, start, setenv):
    board, local = start(), os.uname().nodename
    setenv("TEAM", "blue")
    name = f"pi-{os.getuid()}-pi-{local}-{local.partition('.')[0]}-{board.user}-{board.port}-blue-%"
    user.key(name, opens=board)
    user.configure(user.alias("pi", board, "IdentityFile %d/.ssh/%n-%i-%k-%l-%L-%r-%p-${TEAM}-%%"))


@setup
def public_half_picks_one_of_many_agent_keys(user, start, setenv):
    board = start(options=["MaxAuthTries 1"])
    keys = [*(user.key(f"other{n}") for n in range(4)), user.key("board", opens=board)]
    setenv("SSH_AUTH_SOCK", user.agent(*keys))
    keys[-1].unlink()
    user.configure(user.alias("pi", board, "IdentityFile ~/.ssh/board", "IdentitiesOnly yes"))


@setup
def ninth_agent_key_at_a_patient_server(user, start, setenv):
    board = start(options=["MaxAuthTries 20"])
    setenv("SSH_AUTH_SOCK", user.agent(*(user.key(f"key{n}", opens=board) for n in range(9))))
    user.configure(user.alias("pi", board))


@setup
def sixth_agent_key_beside_a_default_file(user, start, setenv):
    board = start()
    user.key("id_ed25519")
    setenv("SSH_AUTH_SOCK", user.agent(*(user.key(f"key{n}", opens=board) for n in range(6))))
    user.configure(user.alias("pi", board))


@setup
def encrypted_key_that_the_agent_holds(user, start, setenv):
    board = start()
    setenv("SSH_AUTH_SOCK", user.agent(key := user.key("board", opens=board)))
    user.lock(key), user.lock(other := user.key("other"))
    Path(f"{key}.pub").unlink()
    user.configure(
        user.alias("pi", board, f"IdentityFile {other}", f"IdentityFile {key}", "IdentitiesOnly yes")
    )


@setup
def no_key_and_an_empty_password(user, start, setenv):
    board = start(options=["PasswordAuthentication yes", "PermitEmptyPasswords yes"])
    accounts = board.directory / "passwd"
    accounts.write_text(accounts.read_text().replace(":*:", "::", 1))
    user.configure(user.alias("pi", board))


@setup
def banner_in_latin_1(user, start, setenv):
    (banner := user.home / "banner").write_bytes("Accès réservé\n".encode("latin-1"))
    board = start(options=[f"Banner {banner}"])
    user.configure(user.alias("pi", board, f"IdentityFile {board.key}"))


@setup
def algorithms_that_the_configuration_enables(user, start, setenv):
    old = {"Ciphers": "aes128-cbc", "MACs": "hmac-md5", "KexAlgorithms": "diffie-hellman-group1-sha1"}
    old |= {"HostKeyAlgorithms": "ssh-rsa", "PubkeyAcceptedAlgorithms": "ssh-rsa"}
    host_key = user.key("host_rsa", kind="rsa")
    board = start(options=[f"HostKey {host_key}", *(f"{name} {value}" for name, value in old.items())])
    user.key("id_rsa", opens=board, kind="rsa")
    user.trust(f"[{board.host}]:{board.port} {Path(f'{host_key}.pub').read_text()}")
    user.configure(user.alias("pi", board, *(f"{name} {value}" for name, value in old.items()), known=False))


@setup
def proxy_command(user, start, setenv):
    board = start()
    user.configure(user.alias("pi", board, f"IdentityFile {board.key}", f"ProxyCommand {user.proxy}"))


@setup
def proxy_command_that_passes_a_socket(user, start, setenv):
    board = start()
    proxy = [f"ProxyCommand {user.proxy} pass", "ProxyUseFdpass yes"]
    user.configure(user.alias("pi", board, f"IdentityFile {board.key}", *proxy))


@setup
def proxy_command_through_ssh_to_a_name_that_only_it_knows(user, start, setenv):
    gate, board = start(), start()
    setenv("SSH_AUTH_SOCK", user.agent(user.key("gate", opens=gate)))
    user.trust(f"[_rack+7]:{board.port} {board.public_host_key}")
    proxy = f"ProxyCommand ssh -F {user.folder}/config -W 127.0.0.1:%p gate"
    user.configure(
        user.alias("pi", board, "HostName _rack+7", f"IdentityFile {board.key}", proxy, known=False),
        user.alias("gate", gate, f"UserKnownHostsFile {user.known_hosts}", "IdentityFile none"),
    )


@setup
def jump_hosts_with_their_own_proxy_key_and_agent(user, start, setenv):
    outer, inner, board = start(), start(), start()
    agent = user.agent(user.key("inner", opens=inner))
    user.configure(
        user.alias("pi", board, f"IdentityFile {board.key}", "ProxyJump outer,inner"),
        user.alias("outer", outer, f"IdentityFile {outer.key}", f"ProxyCommand {user.proxy}"),
        user.alias("inner", inner, f'IdentityAgent "{agent}"'),
    )


@setup
def host_key_alias_in_another_known_hosts_file(user, start, setenv):
    host_key = user.key("host_ecdsa", kind="ecdsa")
    board = start(options=[f"HostKey {host_key}"])
    (user.folder / "lab hosts").write_text(f"capabilities {Path(f'{host_key}.pub').read_text()}")
    known = ["HostKeyAlias capabilities", 'UserKnownHostsFile ~/.ssh/none "~/.ssh/lab hosts"']
    user.configure(user.alias("pi", board, f"IdentityFile {board.key}", *known, known=False))


def certified_server(user, start, authority, name, *options, validity="always:forever"):
    make_key(key := user.home / name)
    certificate = user.certify(key, authority, "-h", "-n", "127.0.0.1", "-V", validity)
    server = start(options=[f"HostKey {key}", f"HostCertificate {certificate}", *options])
    return server, Path(f"{key}.pub").read_text()


@setup
def host_certificates(user, start, setenv):
    authority = user.key("authority")
    user.trust(f"@cert-authority * {Path(f'{authority}.pub').read_text()}")
    gate, _ = certified_server(user, start, authority, "gate")
    board, _ = certified_server(
        user, start, authority, "pi", "HostKeyAlgorithms ssh-ed25519-cert-v01@openssh.com"
    )
    user.configure(
        user.alias("pi", board, f"IdentityFile {board.key}", "ProxyJump gate", known=False),
        user.alias("gate", gate, f"IdentityFile {gate.key}", known=False),
    )


@setup
def expired_host_certificates_with_known_keys(user, start, setenv):
    authority, blocks = user.key("authority"), []
    user.trust(f"@cert-authority * {Path(f'{authority}.pub').read_text()}")
    for name, way in (("gate", "none"), ("pi", "gate")):
        server, key = certified_server(user, start, authority, name, validity="20200101:20200102")
        user.trust(f"[{server.host}]:{server.port} {key}")
        blocks.append(user.alias(name, server, f"IdentityFile {server.key}", f"ProxyJump {way}", known=False))
    user.configure(*blocks)


@setup
def host_keys_that_are_not_checked(user, start, setenv):
    gate, board = start(), start()
    user.configure(
        user.alias("pi", board, f"IdentityFile {board.key}", "ProxyJump gate", known=False),
        user.alias("gate", gate, f"IdentityFile {gate.key}", known=False),
        "Host *\n StrictHostKeyChecking no\n UserKnownHostsFile /dev/null",
    )


@setup
def include_and_match_exec(user, start, setenv):
    board = start()
    shutil.copy(board.key, user.folder / "board")
    (user.folder / "lab").write_text(user.alias("pi", board))
    user.configure(
        f"Include {user.folder}/lab",
        'Match exec "test %n = other"\n IdentitiesOnly yes\n PubkeyAuthentication no',
        'Match exec "test %n = pi"\n IdentityFile ~/.ssh/board',
    )


@pytest.mark.parametrize("configure", SETUPS)
async def test_what_ssh_logs_in_to_is_added_by_name_and_runs_a_program(
    configure, ssh_user, sshd_factory, project, monkeypatch
):
    servers = []

    def start(**settings):
        servers.append(sshd_factory(**settings))
        return servers[-1]

    configure(ssh_user, start, monkeypatch.setenv)
    assert await ssh_user.ssh_logs_in("pi")
    (project / "seven.c").write_text("int main(void) { return 7; }\n")

    async with host_workbench(str(project), (), None) as hosted, joined(str(project)) as person:
        status, out, err = await run_cli(project, "target", "add", "pi")
        assert (status, out.startswith("pi: running")) == (0, True), out + err
        await hosted.capabilities.targets.disconnect("pi")
        result = await person.call("deploy_and_run", {"target": "pi", "source": "seven.c"})

    assert result.get("exit_code") == 7, result
    assert not [each for each in servers if "maximum authentication attempts" in each.log.read_text()]
