"""A client's settings for qnx-mcp work when only the command is changed."""

from tests.support.fixtures.ssh import ARCH
from tests.support.mcp_clients import bridged, tool
from tests.support.programs import write_program


async def test_a_qnx_mcp_set_up_works_through_the_real_command(project, tmp_path, sdp, sshd, monkeypatch):
    (second := tmp_path / "second").mkdir()
    for name, value in {
        "WORKSPACE": f"{project}:{second}",
        "ALLOW_TARGETS": "lab-*,vm",
        "TARGETS_DIR": tmp_path / "targets",
        "STATE_DIR": tmp_path / "state",
        "SSH_HOSTS": "127.0.0.1",
        "SSH_KEY": sshd.key,
        "TRUST_FIRST_USE": 1,
        "DHCP_LEASES": sshd.log,
    }.items():
        monkeypatch.setenv(f"QNX_MCP_{name}", str(value))
    async with bridged(tmp_path) as client:
        await tool(
            client, "target_register", name="lab-1", host=sshd.host, port=sshd.port, user=sshd.user, arch=ARCH
        )
        listed = await tool(client, "target_list")
        built = await tool(client, "build", path=str(second / write_program(second, "return 0;")))
        fetched = await tool(client, "file_get", target="lab-1", remote_path=f"{sshd.key}.pub")
        outside = await tool(client, "build", path=str(tmp_path / write_program(tmp_path, "return 0;")))
        checks = {
            each["check"]: each["detail"] for each in (await tool(client, "environment_check"))["checks"]
        }
    assert (listed["targets_dir"], listed["allowlist"]) == (str(tmp_path / "targets"), ["lab-*", "vm"])
    assert [each["name"] for each in listed["targets"]] == ["lab-1"]
    assert (built["arch"], built["artifacts"][0]["qnx"]) == ("x86_64", True)
    assert fetched["local_path"].startswith(f"{tmp_path}/state/")
    assert (outside["error"]["code"], checks["dhcp_leases"]) == ("path_not_allowed", str(sshd.log))
