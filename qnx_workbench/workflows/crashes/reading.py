"""Reads a core that is on the host, keeps the report, and tells the screens."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from qnx_workbench.crashes import cores
from qnx_workbench.crashes.analyser import CrashAnalyser
from qnx_workbench.crashes.kept_cores import KeptCore, KeptCores
from qnx_workbench.crashes.query import CrashQuery
from qnx_workbench.debugger.sources import Sources
from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.host.digests import stamp_at
from qnx_workbench.model.crashes import CrashReport
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.events import CrashDetected
from qnx_workbench.targets.target import Target

MAX_REMEMBERED_EVENTS = 1000
SMALL_SUFFIX = ".small"
"""Ends the name of a core that the runner wrote without the middle of large allocations."""
_SMALL = (
    "The whole core was too large, so this one lacks the middle of large allocations. Stacks are complete."
)


class CoreReader:
    """Reports on cores that are on the host. It reaches a target only for libraries that the host lacks."""

    def __init__(self, host: Host, analyser: CrashAnalyser) -> None:
        self.kept = KeptCores(host.locations.session)
        self.announced: deque[str] = deque(maxlen=MAX_REMEMBERED_EVENTS)
        """The ids of the crashes that the screens have been told of."""
        self._earlier: set[str] = set()
        """The ids of those that an earlier workbench had already reported on."""
        self._host = host
        self._analyser = analyser

    async def open_file(self, core: Path, binary: Path | None) -> CrashReport:
        """Reports on a core that the person has on the host. With no gdb, it gives what the core says."""
        if not (stamp := stamp_at(core)):
            raise WorkbenchError("core_not_found", f"There is no file {core}.", "Check the path.")
        # The names of stored folders depend on these parts of the stamp.
        folder = self.kept.folder_for(core.absolute(), (*stamp[:2], stamp[3]))
        named = str(binary.absolute()) if binary else None
        kept = KeptCore(folder=str(folder), core=str(core.absolute()), at=core.stat().st_mtime, binary=named)
        with as_copy_failure():
            if await asyncio.to_thread(cores.decompress, core, folder / "core", cores.MAX_CORE_MB << 20):
                kept = replace(kept, core=str(folder / "core"))
        event = CrashDetected(str(core), kept.at, None, core.name)
        try:
            return await self.read(kept, CrashQuery(), None, event)
        except WorkbenchError as error:
            if not isinstance(error.partial, CrashReport):
                raise
            warnings = (f"{error.message} {error.hint}", *error.partial.gdb_warnings)
            report = replace(error.partial, gdb_warnings=warnings)
            self._host.publish(replace(event, program=report.program or core.name, report=report))
            return report

    async def reopen(self, core_path_local: str, query: CrashQuery) -> CrashReport:
        """Looks again into a core that has been reported on."""
        kept = await asyncio.to_thread(self.kept.of_core, core_path_local)
        if kept is None:
            raise WorkbenchError("core_not_found", f"{core_path_local} is no longer kept.", "Open it again.")
        return await self.read(kept, query, None, None)

    async def read(
        self, kept: KeptCore, query: CrashQuery, target: Target | None, event: CrashDetected | None
    ) -> CrashReport:
        """Reports on `kept` and keeps it. `event` is published when the report says something new."""
        report_progress("Reading the core")
        try:
            report = await self._analyser.report(kept, replace(query, handled=kept.handled), target)
        except WorkbenchError as error:
            if error.code in ("unrecognised_file", "unsupported"):
                if Path(kept.core).parent == Path(kept.folder):
                    Path(kept.core).unlink(missing_ok=True)  # Our copy, which the next call fetches afresh.
            elif not kept.summary:
                # Saved now, so that its stderr is kept for a later call.
                await self._save(replace(kept, binary=None))
            raise
        others = [other for other in await asyncio.to_thread(self.kept.all) if other.target == kept.target]
        repeats = sum(other.signature == report.signature and other.at < kept.at for other in others)
        report = replace(report, repeats=repeats or None)
        if (kept.core_path_target or "").endswith(SMALL_SUFFIX):
            report = replace(report, gdb_warnings=(_SMALL, *report.gdb_warnings))
        if kept.binary or report.summary != kept.summary:
            stored = replace(kept, program=report.program, summary=report.summary, signature=report.signature)
            # Only a build ID can tell later whether the file has been rebuilt.
            if kept.binary and report.provenance.verified:
                stored = replace(stored, binary=None, last_binary=kept.binary)
            await self._save(stored)
        if event:
            self.announce(kept, event, report)
        return report

    def announce(self, kept: KeptCore, event: CrashDetected, report: CrashReport) -> None:
        """Publishes a crash, unless the screens know all that `report` says."""
        if event.id not in self.announced and kept.summary:
            self._earlier.add(event.id)
        if event.id not in self.announced or report.summary != kept.summary:
            self.announced.append(event.id)
            plain = replace(report, values=None, selected_frame=None)
            program = event.program if kept.run_id else report.program or event.program
            earlier = event.id in self._earlier or None
            self._host.publish(replace(event, program=program, report=plain, earlier=earlier))

    @contextlib.contextmanager
    def announcing_failure(self, event: CrashDetected, *, unless: bool = False) -> Iterator[None]:
        """Shows the person that there was a crash, and why it has no report, if the block fails."""
        try:
            yield
        except WorkbenchError as error:
            if not unless and error.code != "invalid_argument":
                self._host.publish(replace(event, problem=error.problem))
            raise

    async def _save(self, kept: KeptCore) -> None:
        # With a full disk, the report in hand is worth more than an error.
        with contextlib.suppress(OSError):
            await asyncio.to_thread(self.kept.save, kept)


def start_reading_cores(host: Host, closing: contextlib.AsyncExitStack) -> CoreReader:
    """Returns a reader for a command that has no workbench. `closing` ends its gdb."""
    analyser = CrashAnalyser(host, Sources(host.workspace, host.locations.session))
    closing.push_async_callback(analyser.aclose)
    return CoreReader(host, analyser)


@contextlib.contextmanager
def as_copy_failure() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot store the core: {error.strerror or error}."
        hint = "Check its permissions and the host's free space, then try again."
        raise WorkbenchError("copy_failed", message, hint) from error
