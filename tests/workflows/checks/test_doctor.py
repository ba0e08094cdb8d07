import json
import os
import subprocess

import pytest

from tests.support.fixtures.sdp import write_launcher
from tests.support.mcp_clients import COMMAND, run_cli
from tests.support.needs import lacking, need

QNX_MCP_CHECKS = """qnx_sdp tool:qcc tool:mkqnximage tool:ntox86_64-gdb tool:ntoaarch64-gdb tool:cmake kvm
    tool:qemu-system-x86_64 tool:ssh tool:scp ssh_key dhcp_leases ssh_hosts tool:ssh-keygen
    allowlist targets_dir state_dir remote_binary_roots workspace program_identity"""


def failures(result):
    return {each["check"] for each in result["checks"] if not each["ok"] and not each.get("optional")}


async def test_a_bare_host_gets_a_fix_for_each_missing_thing(agent, workbench, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    result = await agent("environment_check")
    assert result["ok"] is False and "error" not in result
    checks = {each["check"]: each for each in result["checks"]}
    assert set(QNX_MCP_CHECKS.split()) <= set(checks)
    assert all(("fix" in each) != each["ok"] for each in checks.values())
    assert {"qnx_sdp", "tool:qcc", "tool:ntox86_64-gdb", "tool:qemu-system-x86_64"} <= failures(result)
    assert "apt install qemu-system-x86" in checks["tool:qemu-system-x86_64"]["fix"]
    described = {each["tool"]: each for each in result["privileges"]["tools"]}
    assert set(described) == set(workbench.dispatcher.operations_for("agent"))
    assert (described["build"]["side"], described["deploy_and_run"]["identity"]) == ("host", "agent_program")

    monkeypatch.setenv("QNX_MCP_SSH_HOSTS", "127.0.0.1")
    assert failures(await agent("environment_check")) == {"qnx_sdp", "tool:qcc", "tool:ntox86_64-gdb"}


@pytest.mark.qemu
async def test_a_complete_host_passes_until_a_setting_is_wrong(sdp, agent, monkeypatch, tmp_path):
    for tool in ("qemu-system-x86_64", "qemu-img", "ssh-keygen"):
        need(tool)
    write_launcher(sdp.bin / "ntox86_64-gdb", need("gdb"))
    assert (await agent("environment_check"))["ok"] is True
    monkeypatch.setenv("QNX_MCP_RUN_AS", "0:0")
    monkeypatch.setenv("QNX_MCP_SSH_KEY", str(tmp_path / "absent"))
    monkeypatch.setenv("QNX_MCP_REMOTE_BINARY_ROOTS", "/tmp:bin")
    result = await agent("environment_check")
    assert failures(result) == {"program_identity", "ssh_key", "remote_binary_roots"}
    assert result["privileges"]["program_identity"] == "refused"


async def test_doctor_works_where_a_workbench_cannot_start(environment, workspace, monkeypatch, tmp_path):
    need("gcc")
    need("gdb")
    assert (await run_cli(workspace, "doctor", "--os", "linux"))[0] == 0
    status, shown, _ = await run_cli(workspace, "doctor")
    assert status == 1
    assert shown.startswith("FAIL  qnx_sdp") and "fix: Install the QNX SDP" in shown.split("\n")[1]

    (tmp_path / "file").touch()
    monkeypatch.setenv("QNX_MCP_STATE_DIR", str(tmp_path / "file/state"))
    _, broken, _ = await run_cli(workspace, "doctor", "--os", "linux", "--json")
    assert failures(json.loads(broken)) == {"state_dir"}


# Each runs in a user namespace of its own, so that the limit and the capabilities are that one's alone.
WITHOUT_CAPABILITIES = "exec setpriv --bounding-set=-all{} --inh-caps=-all"
HOSTS = [
    (WITHOUT_CAPABILITIES.format(",+setfcap"), "a private mount namespace can be made"),
    (f"echo 0 > /proc/sys/user/max_user_namespaces; {WITHOUT_CAPABILITIES.format('')}", "cannot be made"),
    # As on Ubuntu 24.04, the namespace is made and its ids are refused.
    (WITHOUT_CAPABILITIES.format(""), "cannot be given its ids"),
]


@pytest.mark.parametrize(("restriction", "detail"), HOSTS)
@pytest.mark.fuse
def test_doctor_tries_the_namespace_that_faults_need(environment, workspace, restriction, detail):
    if not os.access("/dev/fuse", os.R_OK | os.W_OK) or subprocess.call([need("unshare"), "-r", "true"]):
        lacking("this needs /dev/fuse and user namespaces")
    argv = ["unshare", "-r", "sh", "-c", f'{restriction} "$0" doctor --os linux --json', COMMAND]
    report = json.loads(subprocess.run(argv, cwd=workspace, capture_output=True).stdout)
    (check,) = [each for each in report["checks"] if each["check"] == "fuse"]
    assert detail in check["detail"] and check["ok"] == ("cannot" not in detail)
    assert check["ok"] or check["fix"].startswith("Inject faults in a Linux guest")
