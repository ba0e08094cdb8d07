"""Reads a core on the host with gdb, and makes its report."""

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from qnx_workbench.crashes import examination
from qnx_workbench.crashes.causes.signals import DESCRIPTIONS
from qnx_workbench.crashes.cores import read_core
from qnx_workbench.crashes.examination import Detail, Findings
from qnx_workbench.crashes.kept_cores import KeptCore
from qnx_workbench.crashes.provenance import check_binary, check_claims, check_libraries, with_binary
from qnx_workbench.crashes.query import CrashQuery
from qnx_workbench.debugger.mi import GdbEnded, console
from qnx_workbench.debugger.modules import Module, ModuleFinder
from qnx_workbench.debugger.pool import GdbPool
from qnx_workbench.debugger.printers.loading import WITHOUT_PRINTERS
from qnx_workbench.debugger.sources import Sources
from qnx_workbench.debugger.stacks import StackReader
from qnx_workbench.debugger.staging import LOAD_CORE, stage
from qnx_workbench.debugger.symbols import ElfFile
from qnx_workbench.elf.core_facts import CoreFacts
from qnx_workbench.elf.core_memory import CoreMemory
from qnx_workbench.host.context import Host
from qnx_workbench.host.tasks import in_thread_to_the_end
from qnx_workbench.model.crashes import CrashReport, MappedObject, Provenance
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.inspection import ProcessStacks
from qnx_workbench.model.targets import Arch, Os
from qnx_workbench.platforms.qnx.releases import release_by_libc
from qnx_workbench.platforms.systems import SYSTEMS
from qnx_workbench.platforms.toolchain import Debugger, Toolbox
from qnx_workbench.targets.target import Target

GDB_TIMEOUT_S = 120
MAX_WARNINGS = 20
MAX_LISTED_OBJECTS = 64

T = TypeVar("T")
CoreTask = Callable[[StackReader, CoreMemory], Awaitable[T]]

# gdb's remarks on files that we kept from it on purpose, and on features that a core does not need.
_NOISE = re.compile(
    r"during file-backed mapping|libthread_db|Could not load shared library symbols|\.reg-xstate|"
    r"No such file or directory|core file may not match|exec file is newer|separate debug info file|"
    r"No executable has been specified|dynamic linker breakpoint|auto-load|Source file is more recent"
)


@dataclass(frozen=True)
class _Subject:
    """A core whose claims hold, with the files that may be used to read it."""

    core: Path
    facts: CoreFacts
    toolbox: Toolbox
    modules: list[Module]
    binary: ElfFile | None
    library_symbols: bool
    warnings: list[str]


class CrashAnalyser:
    """Reads cores with gdb: a report for a crash, or the stacks in a dump of a live process."""

    def __init__(self, host: Host, sources: Sources) -> None:
        self._host = host
        self._sources = sources
        self._pool = GdbPool(host)

    def warm_up(self, os: Os, arch: Arch, release: str | None = None) -> None:
        """Starts a gdb in the background for the next core, unless one is waiting."""

        async def prepare() -> None:
            for debugger in (await SYSTEMS[os].tools.find_toolbox(self._host, arch, release)).debuggers[:1]:
                self._pool.prepare(debugger)

        self._host.tasks.start(prepare())

    async def report(self, kept: KeptCore, query: CrashQuery, target: Target | None = None) -> CrashReport:
        """Reports on a core. Libraries that the host lacks are fetched from `target`.

        When gdb is missing or fails, the error's `partial` is what the core says by itself.
        """
        with _reading(core := Path(kept.core)):
            facts = await asyncio.to_thread(read_core, core)
            provenance, given = await asyncio.to_thread(check_claims, kept, facts)
        known = [Path(path) for path in (*kept.libraries, kept.last_binary) if path]
        subject = await self._find_files(core, facts, given, known, target, query.library_symbols)
        provenance = await asyncio.to_thread(with_binary, provenance, subject.binary)

        async def examine(reader: StackReader, memory: CoreMemory) -> Findings:
            found = await examination.examine(reader, memory, facts, query, kept.stderr)
            from_gdb = (text for text in reader.gdb.warnings if not _NOISE.search(text))
            if kept.handled:
                # Such a core has one thread, and gdb looks for the main one.
                from_gdb = (text for text in from_gdb if "general-purpose registers" not in text)
            return replace(found, warnings=(*found.warnings, *from_gdb))

        try:
            findings = await self._with_gdb(subject, examine)
        except WorkbenchError as error:
            if error.code in ("tool_missing", "gdb_failed"):
                findings = examination.without_gdb(facts, query)
                error.partial = _as_report(kept, provenance, subject, findings, query)
            raise
        return _as_report(kept, provenance, subject, findings, query)

    async def stacks(
        self,
        core: Path,
        binary: Path | None,
        libraries: Sequence[Path] = (),
        target: Target | None = None,
        first: Sequence[int] = (),
        detail: Detail = "line",
    ) -> ProcessStacks:
        """Returns the stacks in a live process's dump. If there are too many, the tids `first` are kept."""
        given = None
        with _reading(core):
            facts = await asyncio.to_thread(read_core, core)
            await asyncio.to_thread(check_libraries, facts, libraries)
            if binary:
                given = await asyncio.to_thread(check_binary, core, facts, binary, str(binary))
        subject = await self._find_files(core, facts, given, libraries, target, library_symbols=False)

        async def read(reader: StackReader, memory: CoreMemory) -> ProcessStacks:
            stacks = await examination.read_live_stacks(reader, memory, facts, first, detail)
            warnings = tuple(dict.fromkeys((*subject.warnings, *reader.warnings)))
            return ProcessStacks(stacks, warnings[:MAX_WARNINGS])

        return await self._with_gdb(subject, read)

    async def lay_out(self, kept: KeptCore, folder: Path) -> tuple[Debugger, list[str]]:
        """Links a core and its files into `folder`, and returns a gdb with the commands that load them."""
        with _reading(core := Path(kept.core)):
            facts = await asyncio.to_thread(read_core, core)
            _, given = await asyncio.to_thread(check_claims, kept, facts)
        known = [Path(path) for path in (*kept.libraries, kept.last_binary) if path]
        subject = await self._find_files(core, facts, given, known, None, library_symbols=True)
        if not (debugger := next(iter(subject.toolbox.debuggers), None)):
            raise _no_gdb(facts)
        debug_folders = subject.toolbox.debug_folders
        return debugger, await in_thread_to_the_end(
            lambda: stage(folder, debugger, core, facts, subject.modules, debug_folders)
        )

    async def aclose(self) -> None:
        await self._pool.aclose()

    async def _find_files(
        self,
        core: Path,
        facts: CoreFacts,
        given: ElfFile | None,
        known: Sequence[Path],
        target: Target | None,
        library_symbols: bool,
    ) -> _Subject:
        release = release_by_libc(library.name for library in facts.libraries)
        release = release or (target.release if target else None)
        toolbox = await SYSTEMS[facts.os].tools.find_toolbox(self._host, facts.arch, release)
        finder = ModuleFinder(self._host, core, facts, toolbox.library_folders)
        modules = await asyncio.to_thread(finder.find_on_host, given, known, library_symbols=library_symbols)
        warnings = await finder.fetch_missing(modules, target.transport) if target else []
        program = next((module for module in modules if module.loaded is facts.program), None)
        binary = given or ((program.code or program.debug) if program else None)
        if binary and program and not program.debug:
            name = facts.program_name
            warnings.append(f"{name} has no debug information: build with -g for lines and locals.")
        for path in (module.debug.path for module in modules if module.own and module.debug):
            # The date of a kept or a fetched copy says nothing about its sources.
            if not path.is_relative_to(self._host.locations.state):
                await asyncio.to_thread(self._sources.keep, path)
        return _Subject(core, facts, toolbox, modules, binary, library_symbols, warnings)

    async def _with_gdb(self, subject: _Subject, work: CoreTask[T]) -> T:
        """Does `work` with each gdb in turn until one succeeds.

        A gdb that died is tried again without printers, since a damaged value can make one crash it.
        """
        failure = _no_gdb(subject.facts)
        for debugger in subject.toolbox.debuggers:
            try:
                with contextlib.suppress(GdbEnded):
                    return await self._attempt(debugger, subject, work)
                return await self._attempt(debugger, subject, work, has_printers=False)
            except WorkbenchError as error:
                if error.code not in ("gdb_failed", "tool_missing"):
                    raise
                failure = error
                subject.warnings.append(f"{Path(debugger.program).name} failed: {error.message}")
        raise failure

    async def _attempt(
        self, debugger: Debugger, subject: _Subject, work: CoreTask[T], *, has_printers: bool = True
    ) -> T:
        core, facts, modules = subject.core, subject.facts, subject.modules
        debug_folders = subject.toolbox.debug_folders if subject.library_symbols else ()
        try:
            async with self._pool.borrow(debugger) as gdb, asyncio.timeout(GDB_TIMEOUT_S):
                commands = await in_thread_to_the_end(
                    lambda: stage(gdb.folder, debugger, core, facts, modules, debug_folders)
                )
                replies = await gdb.ask_all(commands)
                for command, reply in zip(commands, replies, strict=True):
                    if reply.error and command == LOAD_CORE:
                        hint = "Check that this gdb supports the core's architecture: `qnx-workbench doctor`."
                        raise WorkbenchError("gdb_failed", f"gdb cannot load the core: {reply.error}", hint)
                    gdb.warnings += filter(None, [reply.error])
                if not has_printers:
                    await gdb.ask(console(WITHOUT_PRINTERS))
                with core.open("rb") as file:
                    memory = await in_thread_to_the_end(lambda: CoreMemory(file))
                    return await work(StackReader(gdb, facts, modules, self._sources), memory)
        except TimeoutError as error:
            hint = "Ask for less: lower max_frames, and leave library_symbols off."
            raise WorkbenchError("gdb_failed", f"gdb took over {GDB_TIMEOUT_S} s.", hint) from error
        except OSError as error:
            message = f"Cannot prepare the core for gdb: {error.strerror or error}."
            hint = f"Free some space in {self._host.locations.state}, then call get_crash."
            raise WorkbenchError("gdb_failed", message, hint) from error


def _no_gdb(facts: CoreFacts) -> WorkbenchError:
    hint = (
        "Install gdb, or gdb-multiarch for another architecture (apt install gdb gdb-multiarch), "
        "then call get_crash. The core is kept."
    )
    return WorkbenchError("tool_missing", f"No gdb for {facts.arch} cores is on PATH.", hint)


@contextlib.contextmanager
def _reading(core: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = "Check the path and its permissions, or run the program again."
        raise WorkbenchError("core_not_found", f"Cannot read {core}: {error.strerror}.", hint) from error


def _as_report(
    kept: KeptCore, provenance: Provenance, subject: _Subject, findings: Findings, query: CrashQuery
) -> CrashReport:
    facts, explained = subject.facts, findings.explained
    signal, verified = facts.signal, provenance.verified
    innermost = next(iter(findings.frames), None)
    binary = str(subject.binary.path) if subject.binary else None
    is_complete = verified and all(module.code for module in subject.modules)
    return CrashReport(
        summary=("" if verified else "Unverified: ") + explained.summary,
        target=kept.target,
        run_id=kept.run_id,
        signal=signal.number if signal else None,
        signal_name=signal.name if signal else None,
        signal_description=DESCRIPTIONS.get(signal.name) if signal else None,
        si_code=signal.code if signal else None,
        si_code_name=signal.code_name if signal else None,
        fault_address=hex(signal.address) if signal and signal.address is not None else None,
        faulting_instruction=explained.instruction,
        faulting_thread_id=str(facts.threads[0].tid) if signal else None,
        faulting_frame=innermost,
        user_frame=explained.user_frame,
        fault_in_user_code=bool(innermost and innermost.user_code),
        frames=tuple(findings.frames[: query.max_frames]),
        threads=findings.threads,
        provenance=provenance,
        core_path_target=kept.core_path_target,
        core_path_local=kept.core,
        binary=binary,
        binary_original=kept.binary or kept.snapshot_of or binary,
        gdb_warnings=tuple(dict.fromkeys((*subject.warnings, *findings.warnings)))[:MAX_WARNINGS],
        signature=explained.signature,
        phase=explained.phase,
        next_step=explained.next_step,
        values=findings.values,
        selected_frame=findings.selected_frame,
        program=facts.program_name,
        pid=facts.pid,
        objects=None if is_complete else tuple(map(_describe, subject.modules[:MAX_LISTED_OBJECTS])),
    )


def _describe(module: Module) -> MappedObject:
    found = MappedObject(path=module.loaded.path, build_id=module.loaded.build_id, symbols="none")
    if module.debug or module.code:
        return replace(found, symbols="debug_info" if module.debug else "file")
    return replace(found, symbols="core") if module.in_core else found
