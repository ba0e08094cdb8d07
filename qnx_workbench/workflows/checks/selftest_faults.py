"""The selftest's check of faults, with the thermostat example."""

import asyncio
import secrets
import shutil
from dataclasses import replace
from pathlib import Path

from qnx_workbench.host.locations import shipped
from qnx_workbench.model.builds import BuildRequest
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.faults import FaultRequest
from qnx_workbench.model.run_results import RunResult
from qnx_workbench.runs.request import RunRequest, Service
from qnx_workbench.workflows.builds.build import build_for_target
from qnx_workbench.workflows.capabilities import Capabilities
from qnx_workbench.workflows.runs.run import run_and_explain

TIMEOUT_S = 60


async def check_faults(bench: Capabilities, target_name: str) -> str:
    """Says what it saw. The workspace must be a scratch one, since the example is copied into it."""
    folder = bench.host.workspace.root / "thermostat"
    await asyncio.to_thread(
        shutil.copytree, shipped("native") / "examples/thermostat", folder, dirs_exist_ok=True
    )

    async def build(name: str) -> str:
        built = await build_for_target(bench, BuildRequest(path=str(folder / f"{name}.c")), target_name)
        return built.artifacts[0].path

    target = await bench.targets.connect(target_name)
    path = f"{target.scratch}/sensor-{secrets.token_hex(4)}"
    sensor = Service(
        binary=await build("sensor"), args=(path,), ready_output="ready", ready_timeout_s=TIMEOUT_S
    )
    base = RunRequest(target=target_name, binary=await build("thermostat"), args=(path,), timeout_s=TIMEOUT_S)
    try:
        short = FaultRequest(path=path, scenario="on read nth=3 do short 6")
        live = await run_and_explain(bench, replace(base, services=(sensor,), faults=short))
    except WorkbenchError as error:
        if "cannot serve" in error.message and "not permitted" in error.message:
            hint = (
                "A resource manager needs root on QNX. Add the target as root; sshd may need PermitRootLogin."
            )
            raise WorkbenchError("unsupported", "The example driver may not attach a path.", hint) from error
        raise
    _require("FROST ALARM at 2.0 C" in live.stdout, "A short read raised no false alarm", live)
    assert live.faults

    replay = FaultRequest(path=path, replay=Path(live.faults.trace))
    again = await run_and_explain(bench, replace(base, faults=replay))
    followed = again.faults is not None and not again.faults.departures
    _require(followed and again.stdout == live.stdout, "The replay differs from the recording", again)

    stall = replace(replay, scenario="on read nth=2 do delay 600000")
    fixed = await run_and_explain(bench, replace(base, binary=await build("thermostat_fixed"), faults=stall))
    _require("Interrupted" in fixed.stderr, "A signal did not end a delayed read", fixed)
    return "a short read raised the false alarm, its replay was identical, and a signal ended a delay"


def _require(holds: bool, problem: str, run: RunResult) -> None:
    if not holds:
        message = f"{problem}. {run.summary} {run.stderr.strip()[-200:]}".strip()
        raise WorkbenchError("remote_failed", message, "Send us the selftest's report.")
