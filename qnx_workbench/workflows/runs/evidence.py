"""Gathers what a run left to explain it: crashes, handled faults, sanitizer reports, logs and files."""

import asyncio
import mmap
import posixpath
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PurePosixPath

from qnx_workbench.crashes.sanitizers.builds import look_up
from qnx_workbench.crashes.sanitizers.frames import Build
from qnx_workbench.crashes.sanitizers.reports import as_reports
from qnx_workbench.crashes.sanitizers.text import PrintedReport, find_reports, may_hold_reports
from qnx_workbench.debugger.binutils import SourcePlace
from qnx_workbench.faults.shim import Shim
from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import make_private_directory, sha256_of
from qnx_workbench.model.crashes import CrashReport
from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.logs import SEVERITY_NAMES, LogEntry
from qnx_workbench.model.results.runs import (
    CaughtSignal,
    ChildResult,
    DeployedFile,
    Explanation,
    FetchedFile,
    ProcessFailure,
    RunRecord,
)
from qnx_workbench.model.runs import Outcome
from qnx_workbench.model.sanitizers import SanitizerReport
from qnx_workbench.model.text import counted
from qnx_workbench.platforms.systems import SYSTEMS
from qnx_workbench.runs.live import Run
from qnx_workbench.runs.output import join_pieces
from qnx_workbench.targets.target import Target
from qnx_workbench.workflows.crashes.of_runs import RunCores, program_of
from qnx_workbench.workflows.inspection.monitors import Monitors

MAX_LOG_ENTRIES = 30
MAX_FETCHED_BYTES = 64 * 1024 * 1024
MAX_FETCHED_TEXT_BYTES = 8192
_WARNING = SEVERITY_NAMES.index("warning")
CHILD_PID_RANGE = 100
"""Linux counts pids upwards, so a pid this soon after the program's is not from an old report."""

# What a binary names if it was compiled or linked with each sanitizer.
_MARKS = {
    "AddressSanitizer": (b"__asan_init\0",),
    "HWAddressSanitizer": (b"__hwasan_init\0",),
    "LeakSanitizer": (b"__asan_init\0", b"__hwasan_init\0", b"__lsan_init\0", b"\0liblsan.so"),
    "MemorySanitizer": (b"__msan_init\0",),
    "ThreadSanitizer": (b"__tsan_init\0",),
    "UndefinedBehaviorSanitizer": (b"__ubsan_handle_", b"\0UBSAN_OPTIONS\0"),
}


@dataclass(frozen=True)
class RunFailures:
    """Gathers the reports on all that failed in a run."""

    host: Host
    cores: RunCores

    async def explain(self, run: Run) -> Explanation:
        record, reports = run.record, await self.sanitizer_reports(run)
        explanation = Explanation(children_omitted=record.failures_omitted or None, sanitizer=reports)
        if _has_own_report(record):
            crash, problem = await self._report(run, None)
            explanation = replace(explanation, crash=crash, crash_error=problem)
        caught = record.caught
        # A program that went on after a fault, and then was told to stop, has not failed.
        if caught and (caught.in_handler or record.outcome != "stopped"):
            crash, problem = await self._report(run, caught)
            caught_signal = CaughtSignal(
                signal_name=caught.signal_name,
                count=caught.handled,
                in_handler=caught.in_handler,
                crash=crash,
                crash_error=problem,
            )
            explanation = replace(explanation, caught_signal=caught_signal)
        await self._explain_new_children(run)
        return replace(explanation, children=tuple(run.children) or None)

    async def sanitizer_reports(self, run: Run) -> tuple[SanitizerReport, ...] | None:
        printed = join_pieces([*run.excerpts, run.output["stderr"].tail]) if run.excerpts else ""
        return await read_sanitizer_reports(self.host, run.record, printed) or None

    async def follow_children(self, run: Run) -> None:
        """Reports on each child as it crashes, since a server may outlive its workers by hours."""
        while not run.ended:
            await run.wait_until(lambda: run.ended or _unexplained(run), None)
            if not run.ended:
                await self._explain_new_children(run)

    async def _explain_new_children(self, run: Run) -> None:
        async with run.explaining:
            for failure in _unexplained(run):
                crash, problem = (None, None) if failure.exit_code else await self._report(run, failure)
                run.children.append(_describe_child(run.record, failure, crash, problem))
                run.notify()

    async def _report(
        self, run: Run, failure: ProcessFailure | None
    ) -> tuple[CrashReport | None, Problem | None]:
        try:
            return await self.cores.report(run.record, failure, stderr=run.output["stderr"].end_text), None
        except WorkbenchError as error:
            return error.partial if isinstance(error.partial, CrashReport) else None, error.problem


def _has_own_report(record: RunRecord) -> bool:
    """Returns whether the program crashed, even while being stopped, or left a core of a SIGPIPE."""
    result = record.result
    if record.outcome == "crashed" or not result:
        return record.outcome == "crashed"
    was_hung = record.outcome in ("timeout", "deadlock") or record.service_of
    was_aborted_for_stacks = SYSTEMS[record.os].dumper and was_hung and result.signal_name == "SIGABRT"
    return bool(result.core_expected or record.core_path) and not was_aborted_for_stacks


def _unexplained(run: Run) -> list[ProcessFailure]:
    record = run.record
    return [failure for failure in record.failures if not record.is_caught(failure)][len(run.children) :]


def _describe_child(
    record: RunRecord, failure: ProcessFailure, crash: CrashReport | None, problem: Problem | None
) -> ChildResult:
    by_signal: Outcome = "killed" if failure.signal_name == "SIGPIPE" else "crashed"
    return ChildResult(
        pid=failure.pid,
        program=(crash and crash.program) or program_of(record, failure),
        outcome="exited" if failure.handled or failure.exit_code else by_signal,
        exit_code=failure.exit_code,
        # dumper says which process it dumped, and only the core says why.
        signal_name=failure.signal_name or (crash.signal_name if crash else None),
        crash=crash,
        crash_error=problem,
    )


async def read_sanitizer_reports(host: Host, record: RunRecord, stderr: str) -> tuple[SanitizerReport, ...]:
    """Returns the reports that the run's sanitizers wrote, completed from the binaries that ran."""
    if not may_hold_reports(stderr):
        return ()

    files = [*filter(None, [record.binary]), *record.libraries]
    printed = await asyncio.to_thread(lambda: _written_by(record, files, find_reports(stderr)))
    places: dict[tuple[str, int], list[SourcePlace]] = {}
    for file in files:
        names = (file.name, PurePosixPath(file.remote_path).name)
        places |= await look_up(host, Path(file.snapshot), names, file.build_id, printed)
    build = Build(
        places=places,
        has_source=cache(lambda name: _mentions(files, [name.encode(errors="replace") + b"\0"])),
        folders=[*(Path(file.original).parent for file in files), *host.workspace.roots],
    )
    return await asyncio.to_thread(as_reports, printed, build)


def _written_by(
    record: RunRecord, files: Sequence[DeployedFile], printed: list[PrintedReport]
) -> list[PrintedReport]:
    """Drops the reports that the program only quoted. A sanitizer may also be preloaded, or a child's."""
    if record.binary is None:
        return printed
    built_with = {tool for tool in {report.tool for report in printed} if _mentions(files, _MARKS[tool])}

    def is_from_this_run(report: PrintedReport) -> bool:
        if report.pid and record.pid and 0 <= report.pid - record.pid <= CHILD_PID_RANGE:
            return True
        modules = (frame.module or "" for stack in report.stacks for frame in stack.frames)
        return any(module.startswith(f"{record.remote_directory}/") for module in modules)

    return [report for report in printed if report.tool in built_with or is_from_this_run(report)]


def has_address_sanitizer(record: RunRecord) -> bool:
    return _mentions([*filter(None, [record.binary])], _MARKS["AddressSanitizer"])


def _mentions(files: Sequence[DeployedFile], words: Sequence[bytes]) -> bool:
    """Returns whether any of the files holds any of the words. A file that is gone counts as holding one."""
    for file in files:
        try:
            with open(file.snapshot, "rb") as raw, mmap.mmap(raw.fileno(), 0, prot=mmap.PROT_READ) as data:
                if any(data.find(word) >= 0 for word in words):
                    return True
        except (OSError, ValueError):
            return True
    return False


async def gather_logs(
    monitors: Monitors, runs: Sequence[Run], cursor: int | None, pids: Collection[int]
) -> tuple[tuple[LogEntry, ...], int]:
    """Returns the programs' own entries and everybody's warnings, and how many of those were left out."""
    went_well = all(run.record.result and run.record.result.exit_code == 0 for run in runs)
    # Reading costs a round trip, which a program that cannot log and did well is spared.
    if cursor is None or (went_well and not any(run.can_log for run in runs)):
        return (), 0
    written = await monitors.logs_since(runs[0].record.target, cursor)
    entries = [entry for entry in written if entry.pid in pids or _is_grave(entry)]
    by_worth = sorted((_is_grave(entry), entry.pid in pids, at) for at, entry in enumerate(entries))
    kept = sorted(at for *_, at in by_worth[-MAX_LOG_ENTRIES:])
    return tuple(entries[at] for at in kept), len(entries) - len(kept)


async def gather_standing_faults(before: Mapping[Shim, int]) -> tuple[str, ...]:
    """Names the standing shims that injected faults during the run, which may be why the program failed."""
    return tuple(
        [
            f"The standing shim over {shim.status.path} injected {counted(count, 'fault')} meanwhile."
            for shim, earlier in before.items()
            if (count := await shim.count_injected() - earlier) > 0
        ]
    )


def _is_grave(entry: LogEntry) -> bool:
    return entry.severity is not None and entry.severity <= _WARNING


async def fetch_outputs(target: Target, record: RunRecord) -> tuple[FetchedFile, ...]:
    """Fetches the `fetch` files into the run's own directory, so that the source tree stays as it was."""
    fetched = []
    for name in record.fetch:
        local = Path(record.directory, "fetched", name)
        report_progress(f"Fetching {name}")
        try:
            make_private_directory(local.parent)
            remote = posixpath.join(record.working_directory, name)
            await target.transport.get(remote, local, max_bytes=MAX_FETCHED_BYTES)
            fetched.append(await asyncio.to_thread(_describe_fetched, name, local))
        except WorkbenchError as error:
            fetched.append(FetchedFile(path=name, error=error.problem))
        except OSError as error:
            problem = Problem("copy_failed", f"Cannot keep {local}: {error.strerror}.", "Free some space.")
            fetched.append(FetchedFile(path=name, error=problem))
    return tuple(fetched)


def _describe_fetched(name: str, local: Path) -> FetchedFile:
    size = local.stat().st_size
    try:
        text = local.read_bytes().decode() if size <= MAX_FETCHED_TEXT_BYTES else None
    except UnicodeDecodeError:
        text = None
    return FetchedFile(path=name, local_path=str(local), size=size, sha256=sha256_of(local), text=text)
