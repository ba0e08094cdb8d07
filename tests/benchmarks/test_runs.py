"""A run on an SSH target, through a real MCP client, beside the same work by hand. Turns alternate."""

import asyncio
import statistics
import subprocess
import sys
import time

import pytest

from tests.support.mcp_clients import COMMAND, bridged, tool
from tests.support.needs import need
from tests.support.slow_link import ssh_command, with_master

TURNS = 100
# So that what one side does afterwards is not charged to the other.
REST_S = 0.02


@pytest.fixture
async def ssh(sshd):
    """The argv of `ssh` with its ControlMaster up."""
    async with with_master(sshd, argv := ssh_command(sshd, sshd.port, sshd.directory)):
        yield argv


async def test_a_trivial_run(project, ssh_target, ssh, report):
    (project / "trivial.c").write_text("int main(void) { return 0; }\n")
    subprocess.run([need("gcc"), "-g", "trivial.c", "-o", "trivial"], cwd=project, check=True)
    ours, theirs = [], []
    async with bridged(project, "--allow", "*") as client:
        arguments = {"target": ssh_target, "binary": "trivial"}
        deployed = (await tool(client, "deploy_and_run", **arguments))["remote_path"]
        for _ in range(TURNS):
            await asyncio.sleep(REST_S)
            began = time.perf_counter()
            result = await client.call_tool("deploy_and_run", arguments)
            ours.append(time.perf_counter() - began)
            assert result.structured_content["exit_code"] == 0
            await asyncio.sleep(REST_S)
            began = time.perf_counter()
            subprocess.run([*ssh, deployed], capture_output=True, check=True)
            theirs.append(time.perf_counter() - began)
    ours_ms, theirs_ms = (1000 * statistics.median(each) for each in (ours, theirs))
    work = "Run a trivial, already deployed program, through MCP"
    detail = f"{ours_ms:.1f} ms and {theirs_ms:.1f} ms, medians of {TURNS}"
    report(work, "ssh with ControlMaster", ours_ms / theirs_ms, 1, detail)


async def test_a_trivial_exec(serve, project, ssh_target, ssh, report):
    (project / "trivial.c").write_text("int main(void) { return 0; }\n")
    subprocess.run([need("gcc"), "-g", "trivial.c", "-o", "trivial"], cwd=project, check=True)
    await serve()
    commands = {
        "local": [COMMAND, "exec", "-t", "local", "--", "./trivial"],
        "python": [sys.executable, "-c", "pass"],
        "board": [COMMAND, "exec", "-t", ssh_target, "--", "./trivial"],
        "ssh": [*ssh, "/bin/true"],
    }
    seconds = {name: [] for name in commands}
    for _ in range(TURNS):
        for name, argv in commands.items():
            await asyncio.sleep(REST_S)
            began = time.perf_counter()
            subprocess.run(argv, cwd=project, input=b"", capture_output=True, check=True)
            seconds[name].append(time.perf_counter() - began)
    ms = {name: 1000 * statistics.median(each) for name, each in seconds.items()}
    for ours, theirs, work, beside in (
        ("local", "python", "`exec` of a trivial program on `local`", "`python -c pass`"),
        ("board", "ssh", "`exec` of a trivial program on an SSH target", "ssh with ControlMaster"),
    ):
        detail = f"{ms[ours]:.1f} ms and {ms[theirs]:.1f} ms, medians of {TURNS}"
        report(work, beside, ms[ours] / ms[theirs], 5, detail)
