"""Each mistake keeps its error code, and each variable its effect."""

import shutil
import subprocess

import pytest

from tests.contract.promises import ARGUMENTS, least
from tests.support.fixtures.session import caller
from tests.support.fixtures.ssh import ARCH
from tests.support.needs import need
from tests.support.programs import write_program

OTHER_ARCH = {"x86_64": "aarch64le", "aarch64le": "x86_64"}[ARCH]


def aimed_at(name, target):
    """The least that the tool needs to get as far as its target."""
    arguments = least(name) | {"target" if "target" in ARGUMENTS[name] else "name": target}
    more = {
        "confirm": {"confirm": target},
        "source": {"source": "a.c"},
        "cflags": {"path": "a.c"},
        "mode": {"local_path": "a.c"},
        "trace": {"path": "/dev/a"},
    }
    for field in more.keys() & ARGUMENTS[name].keys():
        arguments |= more[field]
    return arguments


async def test_every_tool_that_names_a_target_knows_hidden_and_missing_ones(workbench, workspace):
    (workspace / "a.c").touch()
    workbench.gate.allow(["vm-*"])
    agent = caller(workbench, workbench.presence.join("agent", "agent"))
    for name in [name for name, each in ARGUMENTS.items() if {"target", "name"} & each.keys()]:
        assert (await agent(name, **aimed_at(name, "other")))["error"]["code"] == "target_not_allowed", name
        if name not in ("target_create", "target_register"):
            assert (await agent(name, **aimed_at(name, "vm-1")))["error"]["code"] == "target_not_found", name


async def test_lifecycle_mistakes(code_of, ssh_target, sshd, monkeypatch):
    for name in ("target_start", "target_stop", "target_destroy", "target_snapshot", "target_console"):
        assert await code_of(name, **aimed_at(name, ssh_target)) == "target_kind_unsupported", name
    assert await code_of("target_unregister", name=ssh_target, confirm="yes") == "invalid_argument"
    assert await code_of("target_create", name=ssh_target, os="linux") == "target_exists"
    assert await code_of("target_create", name="vm") == "sdk_missing"
    assert await code_of("target_create", name="vm", options=["--hostname=$(id)"]) == "invalid_argument"

    good = {"name": "new", "host": sshd.host, "port": sshd.port, "user": sshd.user, "arch": ARCH}
    good |= {"key": str(sshd.key), "host_key_fingerprint": sshd.fingerprint}
    assert await code_of("target_register", **good) == "ssh_host_not_allowed"
    monkeypatch.setenv("QNX_MCP_SSH_HOSTS", "127.0.0.1")
    for change, code in [
        ({"name": ssh_target}, "target_exists"),
        ({"host": "0.0.0.0"}, "invalid_argument"),
        ({"key": "id_ed25519"}, "invalid_argument"),
        ({"key": f"{sshd.key}.absent"}, "ssh_key_missing"),
        ({"host_key_fingerprint": None}, "host_key_missing"),
        ({"host_key_fingerprint": "SHA256:" + "A" * 43}, "host_key_mismatch"),
        ({"arch": OTHER_ARCH}, "arch_mismatch"),
    ]:
        assert await code_of("target_register", **good | change) == code, change


async def test_run_and_crash_mistakes(agent, code_of, board, pi, workspace, monkeypatch):
    source = write_program(workspace, "return 0;")
    linux = (await agent("build", path=source, target="local"))["artifacts"][0]["path"]
    (workspace / "script").write_text("#!/bin/sh\n")
    for name in ("ksh", "qnx-mcp-run-0123"):
        shutil.copy(linux, pi.tmp / name)
    assert await code_of("build", path=source, target=board, arch=OTHER_ARCH) == "arch_mismatch"
    for arguments, code in [
        ({}, "invalid_argument"),
        ({"binary": linux, "remote_binary": "/tmp/a"}, "invalid_argument"),
        ({"binary": linux, "args": ["\0"]}, "invalid_argument"),
        ({"binary": linux, "env": {"A": "x" * 65536}}, "invalid_argument"),
        ({"binary": linux, "cwd": "/tmp/../etc"}, "invalid_argument"),
        ({"binary": "/bin/true"}, "path_not_allowed"),
        ({"binary": str(workspace / "absent")}, "file_not_found"),
        ({"binary": linux}, "not_a_qnx_binary"),
        ({"binary": str(workspace / "script")}, "not_a_qnx_binary"),
        ({"remote_binary": f"{pi.tmp}/absent"}, "file_not_found"),
        ({"remote_binary": "/proc/boot/pidin"}, "path_not_allowed"),
        ({"remote_binary": f"{pi.tmp}/ksh"}, "path_not_allowed"),
        ({"remote_binary": f"{pi.tmp}/qnx-mcp-run-0123"}, "path_not_allowed"),
    ]:
        assert await code_of("deploy_and_run", target=board, **arguments) == code, arguments
    for name in ("run_poll", "run_stop", "get_crash"):
        assert await code_of(name, target=board, run_id="r-0123456789ab") == "invalid_argument", name
    assert await code_of("get_crash", target=board) == "core_not_found"
    assert (
        await code_of("get_crash", target=board, core_path="/tmp/absent.core", binary=linux)
        == "core_not_found"
    )

    monkeypatch.setenv("QNX_MCP_REMOTE_BINARY_ROOTS", "")
    assert await code_of("run_start", target=board, remote_binary="/tmp/a") == "path_not_allowed"
    for value in ("0:0", "nobody", "1000:1000"):
        monkeypatch.setenv("QNX_MCP_RUN_AS", value)
        assert await code_of("run_start", target=board, source=source) == "config_error", value
        assert (await agent("target_status", name=board))["privileges"]["program_identity"] == "refused"


@pytest.fixture
def system_program(pi, qnx_userland):
    """The test's own, so that a guard that fails harms nothing else."""
    listed_by_pidin = {"PATH": str(qnx_userland.directory)}
    as_the_login = {"user": pi.uid, "group": pi.home.stat().st_gid}
    with subprocess.Popen([need("sleep"), "600"], env=listed_by_pidin, **as_the_login) as process:
        yield process
        process.kill()


async def test_file_and_process_mistakes(code_of, board, pi, workspace, system_program):
    (big := workspace / "big").write_bytes(bytes(2**20 + 1))
    shutil.copy(big, there := f"{pi.tmp}/big")
    for name, arguments, code in [
        ("file_put", {"local_path": str(big), "remote_path": there}, "file_exists"),
        ("file_put", {"local_path": str(big), "remote_path": f"{there}2", "max_mb": 1}, "file_too_large"),
        ("file_put", {"local_path": str(big), "remote_path": "/etc/big"}, "path_not_allowed"),
        ("file_put", {"local_path": str(big), "remote_path": "/tmp/qnx-mcp/big"}, "path_not_allowed"),
        ("file_put", {"local_path": str(big), "remote_path": "/tmp//big"}, "invalid_argument"),
        ("file_put", {"local_path": str(pi.log), "remote_path": f"{there}2"}, "path_not_allowed"),
        ("file_get", {"remote_path": f"{there}2"}, "file_not_found"),
        ("file_get", {"remote_path": there, "max_mb": 1}, "file_too_large"),
        ("file_get", {"remote_path": there, "local_path": str(big)}, "file_exists"),
        ("file_list", {"path": f"{there}2"}, "file_not_found"),
        ("file_list", {"path": there}, "invalid_argument"),
        ("process_stop", {"pid": system_program.pid}, "process_not_allowed"),
        ("process_stop", {"pid": 2**31 - 1}, "process_not_found"),
    ]:
        assert await code_of(name, target=board, **arguments) == code, (name, arguments)
    pi.stop()
    for name in ("processes", "logs", "diagnose"):
        assert await code_of(name, target=board) == "target_down", name


@pytest.mark.parametrize(
    ("name", "arguments", "code"),
    [
        ("faults", {"action": "lint", "scenario": "on read do explode"}, "invalid_scenario"),
        ("target_action", {"name": "local", "action": "reboot"}, "invalid_argument"),
        ("operation", {"id": 999}, "invalid_argument"),
        ("ask_human", {"question": "Anybody?"}, "denied"),
    ],
)
async def test_other_mistakes(code_of, name, arguments, code):
    assert await code_of(name, **arguments) == code
