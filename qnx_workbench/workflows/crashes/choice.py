"""Decides which core a call of get_crash means."""

import asyncio
import os
from dataclasses import dataclass, replace
from pathlib import Path

from qnx_workbench.crashes.listing import RemoteCore, find_core
from qnx_workbench.crashes.query import CrashQuery
from qnx_workbench.host.context import Host
from qnx_workbench.model.crashes import CoreListing, CrashReport
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.results.runs import ProcessFailure, RunRecord
from qnx_workbench.model.targets import LOCAL
from qnx_workbench.runs.output import read_outline
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.targets.registry import Registry
from qnx_workbench.targets.target import Target
from qnx_workbench.workflows.crashes.foreign import ForeignCores
from qnx_workbench.workflows.crashes.of_runs import RunCores


@dataclass(frozen=True, kw_only=True)
class CrashRequest:
    target: str
    run_id: str | None
    core_path: str | None
    binary: Path | None
    query: CrashQuery
    max_bytes: int
    by_agent: bool
    pid: int | None = None
    """The pid of a crashed child of the run."""
    lists_all: bool = False


@dataclass(frozen=True)
class CrashChooser:
    """Finds the core that a request means, among runs, kept cores and the target's own, and reports on it."""

    host: Host
    targets: Registry
    runs: Supervisor
    of_runs: RunCores
    foreign: ForeignCores

    async def get_crash(self, request: CrashRequest) -> CrashReport | CoreListing:
        if request.lists_all:
            return await self.foreign.list_crashes(request.target)
        if request.run_id:
            record = self.runs.record(request.run_id)
            if record.target != request.target:
                problem = f"{request.run_id} is not a run on {request.target}"
                raise invalid_argument("run_id", problem, "Name the target that it ran on.")
            return await self._of_run(record, request)
        crashed = [run for run in self.runs.records() if run.target == request.target and run.left_a_core]
        if request.core_path:
            owners = [run for run in crashed if request.core_path in _cores_of(run)]
            if owners and not request.binary:
                return await self._of_run(owners[-1], request)
            return await self._at_path(request.core_path, request)
        if crashed:
            return await self._of_run(crashed[-1], request)
        async with self.targets.using(request.target, "get_crash") as target:
            searched, found = await self.foreign.cores_on(target)
            if found:
                return await self._of_foreign(target, found[0], request)
        message = f"No run on {request.target} has left a core, and there is none in {', '.join(searched)}."
        hint = "Run the program with deploy_and_run, or give core_path."
        raise WorkbenchError("core_not_found", message, hint)

    async def _of_run(self, record: RunRecord, request: CrashRequest) -> CrashReport:
        return await self.of_runs.report(
            record,
            _choose_failure(record, request),
            stderr=await asyncio.to_thread(read_outline, Path(record.directory, "stderr")),
            query=request.query,
            binary=request.binary,
            max_bytes=request.max_bytes,
        )

    async def _at_path(self, path: str, request: CrashRequest) -> CrashReport:
        kept = await asyncio.to_thread(self.foreign.reader.kept.of_core, path)
        # A core that the person opened belongs to no target, and is theirs alone.
        if kept and (kept.target == request.target or not (kept.target or request.by_agent)):
            if request.binary:
                kept = replace(kept, binary=str(request.binary))
            return await self.of_runs.read_again(kept, request.query)
        async with self.targets.using(request.target, "get_crash") as target:
            if target.name == LOCAL:
                real = Path(os.path.realpath(self.host.workspace.root / path))
                if request.by_agent and not real.is_relative_to(os.path.realpath(target.scratch)):
                    self.host.workspace.resolve(path, "core_path")
                path = str(real)
            elif not path.startswith("/"):
                hint = "Give the core's full path on the target."
                raise invalid_argument("core_path", "is not absolute", hint)
            core = await find_core(target.elevated or target.transport, path)
            return await self._of_foreign(target, core, request)

    async def _of_foreign(self, target: Target, core: RemoteCore, request: CrashRequest) -> CrashReport:
        kept = await self.foreign.keep(target, core, request.max_bytes)
        if request.binary:
            kept = replace(kept, binary=str(request.binary))
        event = self.foreign.event_of(target.name, core)
        return await self.foreign.reader.read(kept, request.query, target, event)


def _choose_failure(record: RunRecord, request: CrashRequest) -> ProcessFailure | None:
    """Returns the crash that is meant, by default a run's first. None stands for the program's own."""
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
