"""What the `faults` tool reads for an agent, at each level."""

import shutil
from pathlib import Path

from qnx_workbench.model.events import ShimChanged
from qnx_workbench.model.faults import ShimStatus

SAMPLE_TRACE = next((Path(__file__).parent / "samples").glob("*.jsonl"))


async def test_an_agent_that_may_do_nothing_reads_no_scenario_or_trace(workbench, asker, workspace):
    (workspace / "notes.txt").write_text("confidential words\n")
    calls = [{"action": "lint", "scenario": "notes.txt"}, {"action": "report", "trace": "notes.txt"}]

    async def codes():
        return [(await asker("faults", **arguments))["error"]["code"] for arguments in calls]

    assert await codes() == ["target_not_allowed"] * 2
    assert (await asker("faults", action="lint", scenario="on read do eof"))["ok"]
    workbench.gate.allow(["local"])
    assert await codes() == ["invalid_scenario", "unrecognised_file"]


async def test_a_hidden_targets_trace_is_not_reported(workbench, asker, person, host):
    (folder := host.locations.session / "traces/f-1").mkdir(parents=True)
    trace = shutil.copy(SAMPLE_TRACE, folder)
    shim = ShimStatus(
        id="f-1", target="rig", path="/dev/x", running=False, paused=False, requests=0, rules=()
    )
    host.publish(ShimChanged(shim))
    workbench.gate.allow(["local"])

    assert (await asker("faults", action="report", trace=trace))["error"]["code"] == "target_not_allowed"
    assert (await person("faults", action="report", trace=trace))["ok"]
