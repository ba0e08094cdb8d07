"""What is gathered once a program has ended: its logs and its files."""

import asyncio
import posixpath
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from qnx_workbench.faults.shim import Shim
from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.files import make_private_directory, sha256_of
from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.logs import SEVERITY_NAMES, LogEntry
from qnx_workbench.model.run_results import FetchedFile, RunRecord
from qnx_workbench.model.text import counted
from qnx_workbench.runs.live import Run
from qnx_workbench.targets.target import Target
from qnx_workbench.workflows.inspection.monitors import Monitors

MAX_LOG_ENTRIES = 30
MAX_FETCHED_BYTES = 64 * 1024 * 1024
MAX_FETCHED_TEXT_BYTES = 8192
WARNING = SEVERITY_NAMES.index("warning")


async def gather_logs(
    monitors: Monitors, runs: Sequence[Run], cursor: int | None, pids: Collection[int]
) -> tuple[tuple[LogEntry, ...], int]:
    """The programs' own entries and everybody's warnings, and how many of those were left out."""
    went_well = all(run.record.result and run.record.result.exit_code == 0 for run in runs)
    # Reading costs a round trip, which a program that cannot log and did well is spared.
    if cursor is None or (went_well and not any(run.can_log for run in runs)):
        return (), 0
    written = await monitors.logs_since(runs[0].record.target, cursor)
    entries = [entry for entry in written if entry.pid in pids or is_grave(entry)]
    by_worth = sorted(
        range(len(entries)), key=lambda at: (is_grave(entries[at]), entries[at].pid in pids, at)
    )
    kept = sorted(by_worth[-MAX_LOG_ENTRIES:])
    return tuple(entries[at] for at in kept), len(entries) - len(kept)


async def gather_standing_faults(before: Mapping[Shim, int]) -> tuple[str, ...]:
    """Somebody else's shim, or a forgotten one, may be why the program failed."""
    return tuple(
        [
            f"The standing shim over {shim.status.path} injected {counted(count, 'fault')} meanwhile."
            for shim, earlier in before.items()
            if (count := await shim.count_injected() - earlier) > 0
        ]
    )


def is_grave(entry: LogEntry) -> bool:
    return entry.severity is not None and entry.severity <= WARNING


async def fetch_outputs(target: Target, record: RunRecord) -> tuple[FetchedFile, ...]:
    """Into the run's own directory, so that the source tree stays as it was."""
    fetched = []
    for name in record.fetch:
        local = Path(record.directory, "fetched", name)
        report_progress(f"Fetching {name}")
        try:
            make_private_directory(local.parent)
            remote = posixpath.join(record.working_directory, name)
            await target.transport.get(remote, local, max_bytes=MAX_FETCHED_BYTES)
            fetched.append(await asyncio.to_thread(_describe, name, local))
        except WorkbenchError as error:
            fetched.append(FetchedFile(path=name, error=error.problem))
        except OSError as error:
            problem = Problem("copy_failed", f"Cannot keep {local}: {error.strerror}.", "Free some space.")
            fetched.append(FetchedFile(path=name, error=problem))
    return tuple(fetched)


def _describe(name: str, local: Path) -> FetchedFile:
    size = local.stat().st_size
    try:
        text = local.read_bytes().decode() if size <= MAX_FETCHED_TEXT_BYTES else None
    except UnicodeDecodeError:
        text = None
    return FetchedFile(path=name, local_path=str(local), size=size, sha256=sha256_of(local), text=text)
