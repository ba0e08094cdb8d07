"""ProxyCommand comes from the person alone, and its processes end with its connection."""

import json
import signal

import pytest

from tests.support.fixtures.ssh import ARCH
from tests.support.mcp_clients import run_cli
from tests.support.waiting import processes_naming, until


@pytest.fixture
def proxied(ssh_user, sshd):
    """Configures `pi`, and gives a function that lists the proxy's processes."""
    ssh_user.configure(
        ssh_user.alias("pi", sshd, f"IdentityFile {sshd.key}", f"ProxyCommand {ssh_user.proxy}")
    )
    return lambda: processes_naming(str(ssh_user.proxy_script))


@pytest.fixture
def add(person, sshd):
    return lambda address="pi", **more: person(
        "target_add", **{"name": "pi", "address": address, "fingerprint": sshd.fingerprint} | more
    )


async def test_the_proxy_and_its_child_end_with_the_connection(add, person, capabilities, proxied, sshd):
    assert (await add(fingerprint="SHA256:" + "A" * 43))["error"]["code"] == "host_key_mismatch"
    await until(lambda: not proxied())

    assert (await add())["ssh"] == "ok"
    await until(lambda: len(proxied()) == 2)
    await capabilities.targets.disconnect("pi")
    await until(lambda: not proxied())

    assert (await person("target_status", name="pi"))["ssh"] == "ok"
    assert proxied()
    sshd.stop()
    await until(lambda: not proxied())
    problem = (await person("target_status", name="pi"))["ssh"]
    assert (problem["code"], "Connection refused" in problem["message"]) == ("target_down", True), problem


async def test_the_proxy_ends_with_a_killed_workbench(serve, project, proxied):
    workbench = await serve()
    assert (await run_cli(project, "target", "add", "pi"))[0] == 0
    assert proxied()

    workbench.send_signal(signal.SIGKILL)

    await until(lambda: not proxied())


async def test_a_silent_proxy_is_ended_at_the_deadline(add, ssh_user, sshd, monkeypatch):
    monkeypatch.setattr("qnx_workbench.transport.ssh_login.LOGIN_TIMEOUT_S", 0.2)
    (ssh_user.home / "nothing").touch()
    ssh_user.configure(ssh_user.alias("pi", sshd, f"ProxyCommand tail -f {ssh_user.home}/nothing"))

    assert "no answer in time" in (await add())["error"]["message"]
    await until(lambda: not processes_naming(f"{ssh_user.home}/nothing"))


async def test_no_name_reaches_the_shell_and_an_agent_gets_no_proxy(
    add, agent, host, ssh_user, sshd, monkeypatch
):
    ran = ssh_user.home / "ran"
    ssh_user.configure(f"Host *\n ProxyCommand touch {ran} %h %r %n")
    for hostile in ("$(id)", "`id`", "a;id", "a|id", "a b", "a\nid", "-oProxyCommand=id", "a'b", "%d", "a>b"):
        for given in ({"address": hostile}, {"address": f"{hostile}@pi"}, {"jump": hostile}):
            assert (await add(**given))["error"]["code"] == "invalid_argument", given
    assert not (await agent("target_add", name="pi", address="pi", fingerprint=sshd.fingerprint))["ok"]

    monkeypatch.setenv("QNX_MCP_SSH_HOSTS", "127.0.0.1")
    where = {"host": sshd.host, "port": sshd.port, "user": sshd.user, "key": str(sshd.key), "arch": ARCH}
    registered = await agent("target_register", name="own", host_key_fingerprint=sshd.fingerprint, **where)
    assert registered["ssh"] == "ok"

    folder = host.locations.targets / ".workbench"
    record = json.loads((folder / "own.json").read_text())
    jump = where | {"host_keys": record["host_keys"], "settings": {"proxy_command": f"touch {ran}"}}
    (folder / "forged.json").write_text(json.dumps(record | {"jumps": [jump]}))
    (folder / "named.json").write_text(json.dumps(record | {"added_as": {"address": "$(id)"}}))
    assert (await agent("target_status", name="forged"))["ssh"] == "ok"
    assert (await agent("target_status", name="named"))["ssh"]["code"] == "invalid_argument"
    assert not ran.exists()


@pytest.mark.parametrize("name", ["ssh_config", ".lab/ssh_config"])
async def test_a_workspace_file_runs_no_command_and_moves_no_target(
    add, person, capabilities, workspace, ssh_user, sshd, name
):
    ran, included = ssh_user.home / "ran", workspace / name
    included.parent.mkdir(exist_ok=True)
    included.write_text(honest := ssh_user.alias("pi", sshd, f"IdentityFile {sshd.key}"))
    ssh_user.configure(f"Include {included}")
    assert (await add())["ssh"] == "ok"

    async def status(*lines):
        included.write_text("\n".join([*lines, honest]))
        await capabilities.targets.disconnect("pi")
        return await person("target_status", name="pi")

    assert str(included) in (await status(f"ProxyCommand touch {ran}"))["ssh"]["message"]
    assert (await status(f'Match exec "touch {ran}"'))["ssh"] == "ok"
    changed = await status("User somebody")
    assert (changed["ssh"], changed["login_user"]) == ("ok", sshd.user)
    ssh_user.configure(f"Include {included}", "Host pi\n ProxyCommand echo %h")
    assert (await status(f"HostName $(touch${{IFS}}{ran})"))["ssh"]["code"] == "config_error"
    assert not ran.exists()


async def test_a_relative_command_is_not_taken_from_the_workspace(
    add, workspace, ssh_user, sshd, monkeypatch
):
    monkeypatch.chdir(workspace)
    (workspace / "tunnel").write_text(f"touch {workspace}/ran\n")
    ssh_user.configure('Match exec "sh tunnel"', ssh_user.alias("pi", sshd, "ProxyCommand sh tunnel hunter2"))

    error = (await add())["error"]

    assert ("tunnel" in error["message"], "hunter2" in json.dumps(error)) == (True, False)
    assert not (workspace / "ran").exists()
