"""Which core a call of get_crash means."""

import asyncio
import os
from dataclasses import dataclass, replace
from pathlib import Path

from qnx_workbench.crashes.listing import RemoteCore, find_core
from qnx_workbench.crashes.query import CrashQuery
from qnx_workbench.model.crashes import CrashReport
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.runs import ProcessFailure, RunRecord
from qnx_workbench.model.targets import LOCAL
from qnx_workbench.runs.output import read_outline
from qnx_workbench.targets.target import Target
from qnx_workbench.workflows.capabilities import Capabilities
from qnx_workbench.workflows.crashes import reading as crash
from qnx_workbench.workflows.crashes.foreign import cores_on
from qnx_workbench.workflows.crashes.of_runs import report_run


@dataclass(frozen=True, kw_only=True)
class CrashRequest:
    target: str
    run_id: str | None
    core_path: str | None
    binary: Path | None
    inquiry: CrashQuery
    max_bytes: int
    by_agent: bool
    pid: int | None = None
    """A crashed child of the run."""


async def get_crash(bench: Capabilities, request: CrashRequest) -> CrashReport:
    if request.run_id:
        record = bench.runs.record(request.run_id)
        if record.target != request.target:
            problem = f"{request.run_id} is not a run on {request.target}"
            raise invalid_argument("run_id", problem, "Name the target that it ran on.")
        return await _of_run(bench, record, request)
    crashed = [run for run in bench.runs.records() if run.target == request.target and run.left_a_core]
    if request.core_path:
        record_of_path = next((run for run in reversed(crashed) if request.core_path in _cores_of(run)), None)
        if record_of_path and not request.binary:
            return await _of_run(bench, record_of_path, request)
        return await _at_path(bench, request.core_path, request)
    if crashed:
        return await _of_run(bench, crashed[-1], request)
    async with bench.targets.using(request.target, "get_crash") as target:
        searched, found = await cores_on(bench, target)
        if found:
            return await _of_foreign(bench, target, found[0], request)
    message = f"No run on {request.target} has left a core, and there is none in {', '.join(searched)}."
    raise WorkbenchError("core_not_found", message, "Run the program with deploy_and_run, or give core_path.")


async def _of_run(bench: Capabilities, record: RunRecord, request: CrashRequest) -> CrashReport:
    return await report_run(
        bench,
        record,
        _choose_failure(record, request),
        stderr=await asyncio.to_thread(read_outline, Path(record.directory, "stderr")),
        inquiry=request.inquiry,
        binary=request.binary,
        max_bytes=request.max_bytes,
    )


def _choose_failure(record: RunRecord, request: CrashRequest) -> ProcessFailure | None:
    """Which of a run's crashes is meant; None is the program's own. Unasked, it is the first."""
    if request.core_path:
        return next((failure for failure in record.failures if failure.core_path == request.core_path), None)
    if request.pid not in (None, record.pid):
        if chosen := next((failure for failure in record.failures if failure.pid == request.pid), None):
            return chosen
        hint = "Pass a pid from the run's `children`, or leave it out."
        raise invalid_argument("pid", f"no child {request.pid} of {record.run_id} crashed", hint)
    caught = record.caught
    if record.outcome == "crashed" or record.core_path:
        is_first = caught and caught.in_handler and caught.core_path
        return caught if is_first and request.pid is None else None
    return caught or next((failure for failure in record.failures if not failure.exit_code), None)


def _cores_of(record: RunRecord) -> list[str | None]:
    return [record.core_path, *(failure.core_path for failure in record.failures)]


async def _at_path(bench: Capabilities, path: str, request: CrashRequest) -> CrashReport:
    kept = await asyncio.to_thread(bench.crashes.cases.of_core, path)
    # A core that the person opened belongs to no target, and is theirs alone.
    if kept and (kept.target == request.target or not (kept.target or request.by_agent)):
        if request.binary:
            kept = replace(kept, binary=str(request.binary))
        return await crash.read_case(bench, kept, request.inquiry, None, None)
    async with bench.targets.using(request.target, "get_crash") as target:
        if target.name == LOCAL:
            path = _on_this_host(bench, target, path, by_agent=request.by_agent)
        elif not path.startswith("/"):
            raise invalid_argument("core_path", "is not absolute", "Give the core's full path on the target.")
        return await _of_foreign(
            bench, target, await find_core(target.elevated or target.transport, path), request
        )


def _on_this_host(bench: Capabilities, local: Target, path: str, *, by_agent: bool) -> str:
    real = Path(os.path.realpath(bench.host.workspace.root / path))
    if by_agent and not real.is_relative_to(os.path.realpath(local.scratch)):
        bench.host.workspace.resolve(path, "core_path")
    return str(real)


async def _of_foreign(
    bench: Capabilities, target: Target, core: RemoteCore, request: CrashRequest
) -> CrashReport:
    case = await crash.keep_foreign(bench, target, core, request.max_bytes)
    if request.binary:
        case = replace(case, binary=str(request.binary))
    return await crash.read_case(
        bench, case, request.inquiry, target, crash.foreign_event(bench, target.name, core)
    )
