"""Brings a core to the host, has it read, and tells the screens."""

import asyncio
import contextlib
import posixpath
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from qnx_workbench.crashes import cores
from qnx_workbench.crashes.kept_cores import KeptCore
from qnx_workbench.crashes.listing import RemoteCore
from qnx_workbench.crashes.query import CrashQuery
from qnx_workbench.debugger.symbols import version_of
from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.files import make_private_directory
from qnx_workbench.model.crashes import CrashReport
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.events import CrashDetected
from qnx_workbench.runs.cores import fetch_core
from qnx_workbench.targets.target import Target
from qnx_workbench.targets.transfers import get_file
from qnx_workbench.workflows.capabilities import Capabilities

DEFAULT_MAX_BYTES = cores.DEFAULT_MAX_CORE_MB << 20
SMALL_SUFFIX = ".small"
"""Ends the name of a core that the runner wrote without the middle of large allocations."""
_SMALL = (
    "The whole core was too large, so this one lacks the middle of large allocations. Stacks are complete."
)
_USUAL = CrashQuery()


async def open_core(bench: Capabilities, core: Path, binary: Path | None) -> CrashReport:
    """The report on a core that the person has on the host. With no gdb, it is what the core says itself."""
    version = version_of(core)
    if version is None:
        raise WorkbenchError("core_not_found", f"There is no file {core}.", "Check the path.")
    folder = bench.crashes.cases.folder_for(core.absolute(), version)
    named = str(binary.absolute()) if binary else None
    case = KeptCore(folder=str(folder), core=str(core.absolute()), at=core.stat().st_mtime, binary=named)
    with _as_copy_failure():
        if await asyncio.to_thread(cores.is_gzipped, core):
            case = replace(case, core=str(make_private_directory(folder) / "core"))
            await asyncio.to_thread(cores.decompress, core, Path(case.core), cores.MAX_CORE_MB << 20)
    event = CrashDetected(str(core), case.at, None, core.name)
    try:
        return await read_case(bench, case, _USUAL, None, event)
    except WorkbenchError as error:
        if not isinstance(error.partial, CrashReport):
            raise
        warnings = (f"{error.message} {error.hint}", *error.partial.gdb_warnings)
        report = replace(error.partial, gdb_warnings=warnings)
        bench.host.publish(replace(event, program=report.program or core.name, report=report))
        return report


async def reopen(bench: Capabilities, core_path_local: str, inquiry: CrashQuery) -> CrashReport:
    """Looks again into a core that has been reported on."""
    case = await asyncio.to_thread(bench.crashes.cases.of_core, core_path_local)
    if case is None:
        raise WorkbenchError("core_not_found", f"{core_path_local} is no longer kept.", "Open it again.")
    return await read_case(bench, case, inquiry, None, None)


async def keep_foreign(
    bench: Capabilities, target: Target, core: RemoteCore, max_bytes: int, *, with_runner: bool = True
) -> KeptCore:
    """The case of a core that no run of ours left, fetched unless the host has it."""
    folder = folder_of(bench, target.name, core)
    kept = await asyncio.to_thread(bench.crashes.cases.load, folder)
    if kept and version_of(Path(kept.core)):
        return kept
    if core.size > max_bytes:
        raise cores.too_large(core.path, max_bytes)
    case = KeptCore(
        folder=str(folder),
        core=str(folder / "core"),
        at=time.time() - max(core.age_s, 0),
        target=target.name,
        core_path_target=core.path,
    )
    # A core belongs to its program's user.
    target = replace(target, transport=target.elevated or target.transport)
    return await fetch(target, case, max_bytes, with_runner=with_runner)


def folder_of(bench: Capabilities, target: str, core: RemoteCore) -> Path:
    """dumper reuses names, so a path alone does not tell one core from the next."""
    return bench.crashes.cases.folder_for(target, core.path, core.size, core.modified)


def foreign_event(bench: Capabilities, target: str, core: RemoteCore) -> CrashDetected:
    at = time.time() - max(core.age_s, 0)
    return CrashDetected(
        str(folder_of(bench, target, core) / "core"), at, target, posixpath.basename(core.path)
    )


async def fetch(target: Target, case: KeptCore, max_bytes: int, *, with_runner: bool = True) -> KeptCore:
    """Without the runner a core travels with its zeros, but nothing is put on the target."""
    assert case.core_path_target
    remote, local = case.core_path_target, Path(case.core)
    digest: str | None
    report_progress("Fetching the core")
    try:
        with _as_copy_failure():
            make_private_directory(local.parent)
            if with_runner:
                digest = await fetch_core(target, remote, local, max_bytes=max_bytes)
            else:
                digest = (await get_file(target, remote, local, overwrite=True, max_bytes=max_bytes)).sha256
                local.chmod(0o600)
            if cores.is_gzipped(local):
                await asyncio.to_thread(cores.decompress, local, local, max_bytes)
                digest = None
    except WorkbenchError as error:
        local.unlink(missing_ok=True)
        if error.code == "file_too_large":
            raise cores.too_large(remote, max_bytes) from error
        if error.code == "file_not_found":
            hint = "A target keeps the cores of its last 20 runs at most. Run the program again."
            raise WorkbenchError("core_not_found", f"{remote} is no longer on the target.", hint) from error
        raise
    return replace(case, core_sha256=digest)


async def read_case(
    bench: Capabilities,
    case: KeptCore,
    inquiry: CrashQuery,
    target: Target | None,
    event: CrashDetected | None,
) -> CrashReport:
    """Reports on `case` and keeps it. `event` is published when the report says something new."""
    if case.run_id and case.target and case.core_path_target and not version_of(Path(case.core)):
        # The quota has taken our copy.
        target = target or await bench.targets.connect(case.target)
        case = await fetch(target, case, cores.MAX_CORE_MB << 20)
    report_progress("Reading the core")
    cases = bench.crashes.cases
    try:
        report = await bench.crashes.report(case, replace(inquiry, handled=case.handled), target)
    except WorkbenchError as error:
        if error.code in ("unrecognised_file", "unsupported"):
            if Path(case.core).parent == Path(case.folder):
                Path(case.core).unlink(missing_ok=True)  # Our copy, which the next call fetches afresh.
        elif not case.summary:
            # Saved now, so that its stderr is kept for a later call.
            await _save(bench, replace(case, binary=None))
        raise
    alike = (each for each in await asyncio.to_thread(cases.all) if each.signature == report.signature)
    repeats = sum(each.target == case.target and each.at < case.at for each in alike)
    report = replace(report, repeats=repeats or None)
    if (case.core_path_target or "").endswith(SMALL_SUFFIX):
        report = replace(report, gdb_warnings=(_SMALL, *report.gdb_warnings))
    if case.binary or report.summary != case.summary:
        # Only a build ID can tell later whether the file has been rebuilt.
        kept = (
            replace(case, binary=None, last_binary=case.binary)
            if case.binary and report.provenance.verified
            else case
        )
        await _save(
            bench, replace(kept, program=report.program, summary=report.summary, signature=report.signature)
        )
    if event and (report.summary != case.summary or event.id not in bench.crashes.announced):
        bench.crashes.announced.append(event.id)
        plain = replace(report, values=None, selected_frame=None)
        program = event.program if case.run_id else report.program or event.program
        bench.host.publish(replace(event, program=program, report=plain))
    return report


@contextlib.contextmanager
def announcing_failure(bench: Capabilities, event: CrashDetected, *, unless: bool = False) -> Iterator[None]:
    """The person sees that there was a crash, and why it has no report."""
    try:
        yield
    except WorkbenchError as error:
        if not unless and error.code != "invalid_argument":
            bench.host.publish(replace(event, problem=error.problem))
        raise


async def _save(bench: Capabilities, case: KeptCore) -> None:
    # With a full disk, the report in hand is worth more than an error.
    with contextlib.suppress(OSError):
        await asyncio.to_thread(bench.crashes.cases.save, case)


@contextlib.contextmanager
def _as_copy_failure() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = "Check its permissions and the host's free space, then try again."
        raise WorkbenchError(
            "copy_failed", f"Cannot store the core: {error.strerror or error}.", hint
        ) from error
