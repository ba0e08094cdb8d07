"""The selftest's check of faults, with the thermostat example."""

import asyncio
import secrets
import shutil
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path

from qnx_workbench.host.locations import shipped
from qnx_workbench.model.builds import BuildResult
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.faults import FaultRequest
from qnx_workbench.model.run_results import RunResult
from qnx_workbench.runs.options import RunOptions
from qnx_workbench.runs.request import ProgramRequest, RunRequest
from qnx_workbench.targets.target import Target

TIMEOUT_S = 60


async def check_faults(
    workspace: Path,
    target: Target,
    build: Callable[[str], Awaitable[BuildResult]],
    run: Callable[[RunRequest], Awaitable[RunResult]],
) -> str:
    """Returns what it saw. The workspace must be a scratch one, since the example is copied into it."""
    example = shipped("native") / "examples/thermostat"
    await asyncio.to_thread(shutil.copytree, example, workspace / "thermostat", dirs_exist_ok=True)
    path = f"{target.scratch}/sensor-{secrets.token_hex(4)}"

    async def program(name: str) -> ProgramRequest:
        built = await build(f"thermostat/{name}.c")
        return ProgramRequest(binary=Path(built.artifacts[0].path), args=(path,))

    sensor = replace(await program("sensor"), ready_output="ready", ready_timeout_s=TIMEOUT_S)
    base = RunRequest(
        target=target.name, main=await program("thermostat"), options=RunOptions(timeout_s=TIMEOUT_S)
    )
    try:
        short = FaultRequest(path=path, scenario="on read nth=3 do short 6")
        live = await run(replace(base, services=(sensor,), faults=short))
    except WorkbenchError as error:
        # The example driver prints this, with the C library's words for EPERM.
        said = (error.details or {}).get("service", {}).get("stderr", "")
        if "cannot serve" in said and "not permitted" in said:
            hint = (
                "A resource manager needs root on QNX. Add the target as root; sshd may need PermitRootLogin."
            )
            raise WorkbenchError("unsupported", "The example driver may not attach a path.", hint) from error
        raise
    _require("FROST ALARM at 2.0 C" in live.stdout, "A short read raised no false alarm", live)
    assert live.explanation.faults
    replay = FaultRequest(path=path, replay=Path(live.explanation.faults.trace))
    again = await run(replace(base, faults=replay))
    followed = again.explanation.faults is not None and not again.explanation.faults.departures
    _require(followed and again.stdout == live.stdout, "The replay differs from the recording", again)
    stall = replace(replay, scenario="on read nth=2 do delay 600000")
    fixed = await run(replace(base, main=await program("thermostat_fixed"), faults=stall))
    _require("Interrupted" in fixed.stderr, "A signal did not end a delayed read", fixed)
    return "a short read raised the false alarm, its replay was identical, and a signal ended a delay"


def _require(holds: bool, problem: str, run: RunResult) -> None:
    if not holds:
        message = f"{problem}. {run.summary} {run.stderr.strip()[-200:]}".strip()
        raise WorkbenchError("remote_failed", message, "Send us the selftest's report.")
