"""What the user's other workspaces have running on a target that they share with this one."""

import asyncio
import contextlib
import time
from pathlib import Path

from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.runs import RunRecord
from qnx_workbench.runs.records import load_records
from qnx_workbench.targets import signalling
from qnx_workbench.targets.paths import is_below
from qnx_workbench.targets.registry import Registry


async def refuse_with_their_runs(host: Host, targets: Registry, name: str) -> None:
    """Raises if another workspace has a run on the target. The target is asked: a record may be stale."""
    for record in await asyncio.to_thread(_recorded_as_running, host.locations.session, name):
        if await _has_live_runner(targets, record):
            message = f"{name} has a background run of another workspace: {record.run_id} ({record.program})."
            hint = "End it with run_stop in that workspace, or wait for its deadline. Then call again."
            raise WorkbenchError("target_busy", message, hint)


def _recorded_as_running(own: Path, name: str) -> list[RunRecord]:
    return [
        record
        for folder in own.parent.glob("*")
        if folder != own
        for record in load_records(folder / "runs")
        if (record.target, record.state) == (name, "running")
        and time.time() < record.started_at + record.deadline_s
    ]


async def _has_live_runner(targets: Registry, record: RunRecord) -> bool:
    with contextlib.suppress(WorkbenchError):
        async with targets.using(record.target, "target_snapshot") as target:
            process = await signalling.examine(target, record.runner_pid or 0, precisely=False)
        return is_below(process.identity.real_path or "", f"{process.scratch}/bin")
    return False
