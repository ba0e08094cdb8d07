"""The sanitizer reports in a run's output, completed from the binaries that ran."""

import asyncio
import mmap
from collections.abc import Sequence
from functools import cache
from pathlib import Path, PurePosixPath

from qnx_workbench.crashes.sanitizers.builds import look_up
from qnx_workbench.crashes.sanitizers.frames import Build
from qnx_workbench.crashes.sanitizers.reports import as_reports
from qnx_workbench.crashes.sanitizers.text import PrintedReport, find_reports, may_hold_reports
from qnx_workbench.debugger.binutils import SourcePlace
from qnx_workbench.host.context import Host
from qnx_workbench.model.run_results import DeployedFile, RunRecord
from qnx_workbench.model.sanitizers import SanitizerReport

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


async def read_sanitizer_reports(host: Host, record: RunRecord, stderr: str) -> tuple[SanitizerReport, ...]:
    """The reports that this run's sanitizers wrote. One that the program only quoted is left out."""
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
    """A sanitizer may also be preloaded, or be part of another program that this one starts."""
    if record.binary is None:
        return printed
    built_with = {tool for tool in {report.tool for report in printed} if _mentions(files, _MARKS[tool])}

    def is_from_this_run(report: PrintedReport) -> bool:
        if report.pid and record.pid and 0 <= report.pid - record.pid <= CHILD_PID_RANGE:
            return True
        modules = (frame.module or "" for stack in report.stacks for frame in stack.frames)
        return any(module.startswith(f"{record.remote_directory}/") for module in modules)

    return [report for report in printed if report.tool in built_with or is_from_this_run(report)]


def _mentions(files: Sequence[DeployedFile], words: Sequence[bytes]) -> bool:
    """Whether any of the files holds any of the words. A file that is gone may have."""
    for file in files:
        try:
            with (
                open(file.snapshot, "rb") as opened,
                mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ) as data,
            ):
                if any(data.find(word) >= 0 for word in words):
                    return True
        except (OSError, ValueError):
            return True
    return False
