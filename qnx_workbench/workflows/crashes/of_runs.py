"""Reports on the cores that a run left: the program's own, its children's, and that of a handled fault."""

import asyncio
import contextlib
import os
import posixpath
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from qnx_workbench.crashes.cores import MAX_CORE_MB
from qnx_workbench.crashes.kept_cores import MAX_STDERR_CHARACTERS, KeptCore
from qnx_workbench.crashes.provenance import is_same_path
from qnx_workbench.crashes.query import CrashQuery
from qnx_workbench.model.crashes import CrashReport
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.events import CrashDetected
from qnx_workbench.model.results.runs import ProcessFailure, RunRecord
from qnx_workbench.platforms.systems import SYSTEMS
from qnx_workbench.runs.live import Run
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.targets.registry import Registry
from qnx_workbench.targets.target import Target
from qnx_workbench.workflows.crashes.fetching import DEFAULT_MAX_BYTES, fetch_kept
from qnx_workbench.workflows.crashes.reading import SMALL_SUFFIX, CoreReader

_USUAL = CrashQuery()
_OWN, _CAUGHT = "crash", "crash-caught"


@dataclass(frozen=True)
class RunCores:
    """Fetches and reads the cores of our own runs, each held to what its run's record claims."""

    targets: Registry
    runs: Supervisor
    reader: CoreReader

    async def report(
        self,
        record: RunRecord,
        failure: ProcessFailure | None = None,
        *,
        stderr: str = "",
        query: CrashQuery = _USUAL,
        binary: Path | None = None,
        max_bytes: int = DEFAULT_MAX_BYTES,
    ) -> CrashReport:
        """Reports on the run's crash, or on `failure`. `binary` is the host's copy of a `remote_binary`."""
        fresh = _core_of(record, failure, stderr)
        stored = await asyncio.to_thread(self.reader.kept.load, Path(fresh.folder))
        kept = replace(stored or fresh, binary=str(binary)) if binary else stored or fresh
        event = CrashDetected(crash_id(kept, record), kept.at, record.target, program_of(record, failure))
        wants_more = max_bytes > DEFAULT_MAX_BYTES and kept.core_path_target != fresh.core_path_target
        unshown = run if (run := self.runs.live(record.run_id)) and record.in_sweep else None
        with self.reader.announcing_failure(event, unless=bool(unshown or (stored and stored.summary))):
            target = None
            if wants_more or not (stored and os.path.isfile(stored.core)):
                if fresh.core_path_target is None:
                    raise _no_core(record, failure)
                target = await self.targets.connect(record.target)
                kept = replace(kept, core_path_target=fresh.core_path_target)
                kept = await self._fetch(target, kept, max_bytes)
            elif not kept.summary:
                # A kept core can be read while its target is down.
                with contextlib.suppress(WorkbenchError):
                    target = await self.targets.connect(record.target)
            try:
                return await self._read(kept, query, target, event, unshown)
            except WorkbenchError as error:
                if not _is_of_another_program(error, kept):
                    raise
            # Without the run's claims, the binary is looked for by its build ID.
            kept = replace(kept, source="manual", executable=None, snapshot=None, snapshot_of=None)
            return await self._read(kept, query, target, event, unshown)

    async def _read(
        self,
        kept: KeptCore,
        query: CrashQuery,
        target: Target | None,
        event: CrashDetected,
        unshown: Run | None,
    ) -> CrashReport:
        """Reads a core. The screens hear of a crash in a sweep only if its run is kept."""
        report = await self.reader.read(kept, query, target, None if unshown else event)
        if unshown:
            unshown.on_show.append(partial(self.reader.announce, kept, event, report))
        return report

    async def read_again(self, kept: KeptCore, query: CrashQuery) -> CrashReport:
        """Reports again on a kept core. That of a run is fetched again if the quota has taken our copy."""
        target = None
        if kept.run_id and kept.target and kept.core_path_target and not os.path.isfile(kept.core):
            target = await self.targets.connect(kept.target)
            kept = await fetch_kept(target, self.runs.open_channel(target), kept, MAX_CORE_MB << 20)
        return await self.reader.read(kept, query, target, None)

    async def _fetch(self, target: Target, kept: KeptCore, max_bytes: int) -> KeptCore:
        """Fetches the core or, if that is too large, the small one that the runner may have put beside it."""
        shared = self.runs.open_channel(target)
        try:
            return await fetch_kept(target, shared, kept, max_bytes)
        except WorkbenchError as error:
            if error.code == "core_too_large" and not target.system.dumper:
                with contextlib.suppress(WorkbenchError):
                    small = replace(kept, core_path_target=f"{kept.core_path_target}{SMALL_SUFFIX}")
                    return await fetch_kept(target, shared, small, max_bytes)
            raise


def crash_id(kept: KeptCore, record: RunRecord | None) -> str:
    """Returns the id of a run's crash: the run's own for the program's, and one below that for any other."""
    name = posixpath.basename(kept.folder)
    is_own = name == _OWN or (name == _CAUGHT and not (record and record.core_path))
    return str(kept.run_id) if is_own else f"{kept.run_id}/{name}"


def program_of(record: RunRecord, failure: ProcessFailure | None) -> str:
    return (failure and posixpath.basename(failure.executable)) or record.program


def _is_of_another_program(error: WorkbenchError, kept: KeptCore) -> bool:
    """Whether the core is of the right process, which had become another program through exec."""
    found = error.details or {}
    if error.code != "core_mismatch" or found.get("core_pid") != kept.pid or not kept.executable:
        return False
    return not is_same_path(kept.executable, str(found.get("core_executable") or kept.executable))


def _core_of(record: RunRecord, failure: ProcessFailure | None, stderr: str) -> KeptCore:
    name = _OWN
    if failure:
        name = _CAUGHT if record.is_caught(failure) else f"crash-{failure.pid}"
    folder, binary = Path(record.directory, name), record.binary
    deployed = (*filter(None, [binary]), *record.libraries)
    return KeptCore(
        folder=str(folder),
        core=str(folder / "core"),
        at=record.started_at + (record.result.duration_ms / 1000 if record.result else 0),
        source="run_record" if binary else "remote_run",
        target=record.target,
        run_id=record.run_id,
        core_path_target=failure.core_path if failure else record.core_path,
        core_exposed=record.result.core_exposed if record.result and not failure else None,
        pid=failure.pid if failure else record.pid,
        executable=record.remote_path,
        snapshot=binary.snapshot if binary else None,
        snapshot_of=binary.original if binary else None,
        libraries=tuple(library.snapshot for library in record.libraries),
        digests=tuple((file.snapshot, file.sha256) for file in deployed),
        stderr=stderr[-MAX_STDERR_CHARACTERS:],
        handled=bool(failure and failure.handled),
    )


def _no_core(record: RunRecord, failure: ProcessFailure | None) -> WorkbenchError:
    result, run = record.result, f"Run {record.run_id}"
    if failure:
        message = f"There is no core of pid {failure.pid}: {failure.core_error}."
        return WorkbenchError("core_not_found", message, "Check the free space, or read an earlier crash.")
    if result is None:
        return WorkbenchError("core_not_found", f"{run} is {record.state}.", "Follow it with run_poll.")
    if not result.core_expected:
        message = f"{run} did not crash: its outcome is {record.outcome}."
        return WorkbenchError("core_not_found", message, "Leave run_id out for the newest crash.")
    warnings = "; ".join(warning.error for warning in result.warnings)
    why = result.core_move_error or result.dumper_error or warnings or f"dumper: {result.dumper}"
    hint = "Check the target's free space."
    if SYSTEMS[record.os].dumper:
        hint = f"Check with target_status that dumper runs, and raise core_wait_s. {hint}"
    message = f"{run} died of {result.signal_name} but left no core ({why})."
    return WorkbenchError("core_not_found", message, hint)
