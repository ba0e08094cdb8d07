from xml.etree import ElementTree

import pytest

from qnx_workbench.faults.trials import plan_trials
from qnx_workbench.faults.usual_output import UsualOutput
from tests.support.mcp_clients import run_cli
from tests.support.programs import write_program

CARELESS = """#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int main(int argc, char **argv) {
    char line[16] = "";
    int fd = open(argv[1], O_RDONLY);
    if (fd >= 0 && read(fd, line, 15) > 0)
        *strchr(line, ';') = 0;
}
"""


@pytest.mark.timeout(600)
async def test_the_sweep_finds_all_three_bugs_and_none_in_the_fixed_program(
    agent, thermostat, tmp_path, fuse
):
    path = str(tmp_path / "sensor")
    result = await agent("fault_sweep", **thermostat(path), path=path, budget_s=500)
    found = {each["scenario"]: each for each in result["failures"]}
    frost, busy, slow = (
        found[f"on read nth=1 do {each}"] for each in ("short 6", "errno EAGAIN", "delay 60000")
    )
    assert (frost["verdict"], "FROST ALARM" in frost["summary"]) == ("output_changed", True)
    assert (busy["verdict"], "status 1" in busy["summary"]) == ("exit_changed", True)
    assert slow["verdict"] == "hung" and any("read_temperature at" in each for each in slow["stack"])
    assert result["untried"] == 0

    fixed = await agent(
        "fault_sweep", **thermostat(path, "thermostat_fixed"), path=path, budget_s=500, hang_after_s=30
    )
    assert fixed["failures"] == [] and set(found) <= set(fixed["survived"])


@pytest.mark.timeout(600)
async def test_the_command_reports_a_crash_as_junit(project, fuse):
    (project / "careless.c").write_text(CARELESS)
    (device := project / "device").write_text("value;")
    options = ["--path", device, "--junit", "sweep.xml", "--budget", "500"]
    status, out, progress = await run_cli(project, "faults", "sweep", "careless.c", device, *options)
    assert status == 1 and "CRASHED  on read nth=1 do short 3" in out and "Trial 1 of" in progress
    failure = ElementTree.parse(project / "sweep.xml").find(
        ".//testcase[@name='on read nth=1 do short 3']/failure"
    )
    assert failure.get("type") == "crashed" and "careless.c:9" in failure.text


async def test_the_budget_and_a_path_that_is_never_opened(agent, workspace, fuse):
    (workspace / "careless.c").write_text(CARELESS)
    (device := workspace / "device").write_text("value;")
    arguments = {"target": "local", "source": "careless.c", "path": str(device), "budget_s": 0.001}
    spent = await agent("fault_sweep", **arguments, args=[str(device)])
    assert (spent["survived"], spent["untried"], "budget ran out" in spent["summary"]) == ([], 11, True)
    assert (
        "got no request" in (await agent("fault_sweep", **arguments, args=["elsewhere"]))["error"]["message"]
    )


def test_a_loop_is_tried_at_its_ends_and_each_devctl_by_its_command():
    read = {"op": "read", "size": 4, "out": "AAAA"}
    records = [{"op": "open"}, *[read] * 100, {"op": "devctl", "cmd": 1}, {"op": "devctl", "cmd": 2}]
    points = list(
        dict.fromkeys(each.partition(" do ")[0].removeprefix("on ") for each in plan_trials(records))
    )
    devctls = ["devctl cmd=0x00000001 nth=1", "devctl cmd=0x00000002 nth=1"]
    assert points == ["open nth=1", "read nth=1", "read nth=2", *devctls, "read nth=100"]


@pytest.mark.parametrize(
    ("clean", "same", "changed"),
    [
        (["pid 10 got 5", "pid 11 got 5"], "pid 99 got 5", "pid 10 got 6"),
        (["a\nb", "b\na"], "a\nb", "a"),
        (["a\nb", "a\nb"], "a\nb", "b\na"),
        (["ok\nusing /tmp/xKqPz", "ok\nusing /tmp/WmmRt"], "ok\nusing /tmp/abcde", "ok\nALARM"),
    ],
)
def test_what_differs_between_clean_runs_is_no_change(clean, same, changed):
    usual = UsualOutput(clean)
    assert usual.difference(same) is None and usual.difference(changed)


@pytest.mark.timeout(600)
async def test_the_sweep_sees_the_end_of_long_output_and_a_childs_crash(agent, workspace, fuse):
    (device := workspace / "device").write_text("value;")
    body = """for (int i = 0; i < 9000; i++) puts("warming up the sensor");
    char line[16] = ""; int fd = open(argv[1], O_RDONLY);
    if (fd < 0) { if (!fork()) abort(); wait(0); return 0; }
    read(fd, line, 15); printf("read %s\\n", line);"""
    program = {"source": write_program(workspace, body), "args": [str(device)]}
    result = await agent("fault_sweep", target="local", path=str(device), budget_s=500, **program)
    verdicts = {each["scenario"]: each["verdict"] for each in result["failures"]}
    assert verdicts["on read nth=1 do short 3"] == "output_changed"
    assert {verdict for scenario, verdict in verdicts.items() if "open nth=1 do errno" in scenario} == {
        "crashed"
    }
