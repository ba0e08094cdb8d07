"""Faults through the workbench's tools."""

import asyncio
import hashlib
import json
import os
import signal
import tempfile
from pathlib import Path

import pytest

from qnx_workbench.model.events import ShimChanged
from qnx_workbench.model.streams import TRAFFIC
from qnx_workbench.workflows.checks.selftest_checks import SelftestContext
from qnx_workbench.workflows.checks.selftest_faults import check_faults
from tests.support.fixtures.processes import end_workbench
from tests.support.fixtures.ssh import ARCH
from tests.support.live_folders import contents_below
from tests.support.mcp_clients import run_cli
from tests.support.programs import write_program
from tests.support.waiting import is_alive, processes_naming, until

READER = """#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
int main(int argc, char **argv) {
    char data[8];
    for (int i = 1; i < argc; i++)
        printf("[%.*s]", (int)read(open(argv[i], O_RDONLY), data, 4), data);
}
"""


@pytest.fixture
def device(workspace, fuse):
    (workspace / "reader.c").write_text(READER)
    (workspace / "device").write_text("abcdef")
    return str(workspace / "device")


async def test_three_lines_expose_three_bugs_and_the_fixed_program_survives(
    agent, thermostat, tmp_path, fuse
):
    path = str(tmp_path / "sensor")

    async def run(scenario, program="thermostat", **more):
        faults = {"faults": {"path": path, "scenario": f"thermostat/{scenario}.faults"}} if scenario else {}
        return await agent("deploy_and_run", **thermostat(path, program), **faults, **more)

    clean, frost, busy, slow = (
        await run(None),
        await run("frost"),
        await run("busy"),
        await run("slow", timeout_s=3),
    )
    assert clean["exit_code"] == 0 and "FROST" not in clean["stdout"] and "faults" not in clean
    assert "FROST ALARM at 2.0 C" in frost["stdout"]
    assert [(each["line"], each["op"], each["action"]) for each in frost["faults"]["injected"]] == [
        (2, "read", "short 6")
    ]
    assert (busy["exit_code"], "temporarily unavailable" in busy["stderr"]) == (1, True)
    assert slow["outcome"] == "timeout"
    assert "read_temperature" in [
        frame["function"] for each in slow["diagnosis"]["stacks"] for frame in each["frames"]
    ]
    built = hashlib.sha256(Path(clean["binary"]).read_bytes()).hexdigest()
    assert {each["binary_sha256"] for each in (clean, frost, busy, slow)} == {built}
    for scenario in ("frost", "busy", "slow"):
        fixed = await run(scenario, "thermostat_fixed")
        assert (
            fixed["exit_code"],
            fixed["stdout"].count("heating off"),
            fixed["faults"]["injected_count"],
        ) == (0, 8, 1)

    faults = {"path": path, "replay": frost["faults"]["trace"]}
    again = await agent("deploy_and_run", **thermostat(path) | {"services": []}, faults=faults)
    assert (again["stdout"], again["faults"]["departures"]) == (frost["stdout"], [])
    report = await agent("faults", action="report", trace=frost["faults"]["trace"])
    assert report["report"]["injected"][0]["rule"] == "on read nth=3 do short 6"


async def test_bad_input_is_refused_before_anything_runs(agent, device, events, tmp_path):
    async def refusal(**faults):
        result = await agent(
            "deploy_and_run", target="local", source="reader.c", faults={"path": device} | faults
        )
        return result["error"]

    error = await refusal(scenario="seed 1\non read do shrot 3")
    assert (error["code"], error["details"]["line"], error["hint"]) == (
        "invalid_scenario",
        2,
        "Did you mean short?",
    )
    assert (await refusal(scenario=str(tmp_path / "outside")))["code"] == "path_not_allowed"
    assert (await refusal(replay="reader.c"))["code"] == "unrecognised_file"
    assert {type(each).__name__ for each in events} <= {"CallChanged", "ClientsChanged", "PolicyChanged"}
    for missing in ("/dev/no-such-device", f"{device}-missing/file"):
        assert (await refusal(path=missing))["code"] == "file_not_found"
    assert (await refusal(then_driver=True))["message"].startswith("then_driver")
    assert (await refusal(scenario="on read do kill sensor"))["code"] == "invalid_scenario"
    assert (await refusal(path="../up"))["message"].startswith("faults.path: ")


async def test_an_agent_on_local_cannot_cover_the_workbenchs_own_files(agent, host, device):
    (host.locations.home / ".ssh").mkdir()
    (key := host.locations.home / ".ssh/id").touch()
    result = await agent("faults", action="start", target="local", path=str(key))
    assert result["error"]["code"] == "path_not_allowed"


async def test_a_run_says_when_a_standing_shim_made_it_fail(agent, device):
    await agent("faults", action="start", target="local", path=device, scenario="on read count=2 do short 1")
    runs = [await agent("deploy_and_run", target="local", source="reader.c", args=[device]) for _ in range(3)]
    told = f"The standing shim over {device} injected 1 fault meanwhile."
    assert [each.get("standing_faults") for each in runs] == [[told], [told], None]
    assert runs[0]["summary"].endswith(told)


async def test_standing_shims(agent, host, device, workspace, events):
    (other := workspace / "other").write_text("uvwxyz")
    (scenario := workspace / "live.faults").write_text("on read do short 1\n")

    async def read_after(action=None, faults=None, **arguments):
        if action:
            assert (result := await agent("faults", action=action, target="local", **arguments))["ok"], result
        run = await agent(
            "deploy_and_run", target="local", source="reader.c", args=[device, str(other)], faults=faults
        )
        return run["stdout"]

    def latest():
        return [each.shim for each in events if isinstance(each, ShimChanged) and each.shim.path == device][
            -1
        ]

    def marked():
        traffic = host.streams.get(TRAFFIC, latest().id).read().items
        return [(each.op, each.line) for each in traffic if each.action]

    assert await read_after("start", path=device, scenario="live.faults") == "[a][uvwx]"
    # Counters and traffic come on separate pipes, so either may arrive first.
    await until(lambda: latest().rules[0].hits == 1 and marked())
    assert marked() == [("read", 1)]
    assert await read_after("pause") == "[abcd][uvwx]"
    assert await read_after("resume", faults={"path": str(other), "scenario": "on read do eof"}) == "[a][]"

    scenario.write_text("on read do shrot 2\n")
    await until(lambda: "line 1, column 12" in (latest().problem or ""))
    scenario.write_text("on read do short 2\n")
    await until(lambda: not latest().problem)
    assert await read_after("start", path=str(other), scenario="on read do short 3") == "[ab][uvw]"
    assert (await agent("faults", action="start", target="local", path=device))["error"][
        "code"
    ] == "target_busy"
    assert await read_after("clear", path=device) == "[abcd][uvw]"
    assert await read_after("add", path=device, scenario='on read do replace "é"') == "[é][uvw]"
    refused = await agent("faults", action="add", target="local", path=device, scenario="on read do kill a")
    assert "only a run" in refused["error"]["message"]
    assert await read_after("stop", path=device) == "[abcd][uvw]"
    assert [each["path"] for each in (await agent("faults", action="status"))["shims"]] == [str(other)]


async def test_killing_the_workbench_leaves_no_shim_and_no_client(project, device):
    faults = {"path": device, "scenario": "on read do delay 600000"}
    arguments = {
        "target": "local",
        "source": "reader.c",
        "args": [device],
        "faults": faults,
        "timeout_s": 600,
    }
    call = asyncio.create_task(
        run_cli(project, "call", "deploy_and_run", json.dumps(arguments), "--allow", "local")
    )
    traces = Path(os.environ["HOME"])
    await until(lambda: any(b'"open"' in each for each in contents_below(traces, "trace.jsonl")), 150)
    involved = processes_naming(f"\0{device}\0")
    assert len(involved) >= 3, "the shim, its janitor and the client"
    await end_workbench(project, signal.SIGKILL)
    await call
    await until(lambda: not any(map(is_alive, involved)))


CHANGES_THE_MODE = """#include <fcntl.h>
#include <sys/iomsg.h>
int main(void) {
    io_chmod_t message = {.i.type = _IO_CHMOD};
    return MsgSendv(open("/dev/null", O_RDWR), &(iov_t){&message, sizeof message}, 1, NULL, 0) == -1;
}
"""


async def test_the_qnx_path_against_the_stand_ins(
    agent, capabilities, sdp, qnx_userland, sshd_factory, register_sshd, thermostat, workspace
):
    with tempfile.TemporaryDirectory(dir="/tmp") as pathspace:
        environment = qnx_userland.environment | {"QNX_STANDIN_PATHSPACE": pathspace}
        target = register_sshd(sshd_factory(path=[qnx_userland.directory], env=environment), "qnx", os="qnx")
        assert "replay was identical" in await check_faults(
            SelftestContext(capabilities, target, "qnx", ARCH)
        )

        faults = {"path": "/dev/sensor", "scenario": "thermostat/busy.faults"}
        busy = await agent("deploy_and_run", **thermostat("/dev/sensor", target=target), faults=faults)
        assert (busy["exit_code"], busy["faults"]["injected"][0]["answer"]) == (1, "EAGAIN")

        (workspace / "mode.c").write_text(CHANGES_THE_MODE)
        faults = {"path": "/dev/null", "scenario": "seed 1"}
        refused = await agent("deploy_and_run", target=target, source="mode.c", faults=faults)
        assert refused["exit_code"] == 1 and "the chmod message" in refused["faults"]["notes"][0]

        start = {"action": "start", "target": target, "path": "/dev/null"}
        assert (await agent("faults", **start, scenario="on open do errno ENOENT"))["error"][
            "code"
        ] == "invalid_scenario"
        Path(pathspace, "EACCES").touch()
        error = (await agent("faults", **start))["error"]
        assert (error["code"], "allow_attach" in error["hint"]) == ("unsupported", True)


async def test_several_paths_in_one_run_and_a_file_that_the_program_creates(agent, device, workspace):
    body = """char data[8] = ""; int in = open(argv[1], O_RDONLY);
    int out = open("copy", O_WRONLY | O_CREAT, 0644);
    if (write(out, data, read(in, data, 6)) > 0 && fsync(out) < 0) abort();"""
    faults = [
        {"path": device, "scenario": "on read do short 2"},
        {"path": "copy", "scenario": "on fsync do errno EIO", "replay": None},
    ]
    program = {"source": write_program(workspace, body), "args": [device], "fetch": ["copy"]}
    run = await agent("deploy_and_run", target="local", **program, faults=faults)
    found, copy = run["faults"], run["faults"]["paths"][1]["path"]
    assert (run["outcome"], run["fetched"][0]["text"], copy.endswith("/copy")) == ("crashed", "ab", True)
    assert [(each["path"], each["op"]) for each in found["injected"]] == [(device, "read"), (copy, "fsync")]
    assert f"errno EIO on request 3 (fsync of {copy})" in found["last"] and found["last"] in run["summary"]
    twice = await agent("deploy_and_run", target="local", **program, faults=[faults[0]] * 2)
    assert "different paths" in twice["error"]["message"]


async def test_a_fix_is_checked_against_the_recording_of_a_failure(agent, thermostat, tmp_path, fuse):
    path = str(tmp_path / "sensor")
    failed = await agent(
        "deploy_and_run", **thermostat(path), faults={"path": path, "scenario": "thermostat/busy.faults"}
    )
    faults = {"path": path, "replay": failed["faults"]["trace"], "then_driver": True}
    fixed = await agent("deploy_and_run", **thermostat(path, "thermostat_fixed"), faults=faults)
    assert (failed["exit_code"], fixed["exit_code"], fixed["faults"]["departures"]) == (1, 0, [])
    assert fixed["stdout"].startswith(failed["stdout"]) and fixed["stdout"].count("cycle") == 8
    assert "temporarily unavailable" in fixed["stderr"] and "took over" in fixed["faults"]["notes"][0]


async def test_a_service_is_restarted_at_a_request_and_its_new_path_is_covered(
    agent, thermostat, tmp_path, workspace, fuse
):
    path = str(tmp_path / "sensor")
    body = """char line[64]; int fd = open(argv[1], O_RDONLY | O_NOCTTY);
    for (int i = 0; i < 2; i++) printf("%d ", read(fd, line, 64) > 0);
    fd = open(argv[1], O_RDONLY | O_NOCTTY);
    for (int i = 0; i < 2; i++) printf("%d ", (int)read(fd, line, 64));"""
    sensor = {"source": "thermostat/sensor.c", "args": [path], "ready": {"output": "ready"}}
    faults = {"path": path, "scenario": "on read nth=2 do restart sensor\non read nth=4 do short 5"}
    program = {"source": write_program(workspace, body), "args": [path], "services": [sensor]}
    run = await agent("deploy_and_run", target="local", **program, faults=faults)
    assert run["stdout"] == "1 0 13 5 "
    assert [each.get("signal_name") for each in run["services"]] == ["SIGKILL", None]
