"""Pairs each object of a process with the very file that was loaded. The same name is never enough."""

import asyncio
import posixpath
import re
import uuid
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.debugger.rebuilt_objects import can_rebuild
from qnx_workbench.debugger.symbols import ElfFile, find_by_build_id, identify
from qnx_workbench.elf.core_facts import CoreFacts, LoadedObject
from qnx_workbench.elf.core_memory import PAGE, CoreMemory
from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import make_private_directory
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.transport.protocol import Transport

MAX_FETCHED_FILES = 32
MAX_FETCHED_BYTES = 256 * 1024 * 1024
FETCH_TIMEOUT_S = 120
_STACK_BYTES_SCANNED = 64 * 1024
# A compiler in a folder of its own brings these, often with debug information.
_RUNTIME = re.compile(
    r"ld-|ldqnx|lib(c|m|pthread|gcc_s|unwind|atomic|gomp|stdc\+\+|c\+\+(abi)?|([altm]|ub|hwa)san)(\.so|-\d)"
    r"|libclang_rt\."
)
_PRELOADED = "qnx-workbench-preload-"
"""The runner's own library. It does its work before the program starts, so no report needs it."""
_SYSTEM_FOLDERS = ("/lib/", "/lib64/", "/usr/lib", "/proc/boot/", "/system/")


@dataclass
class Module:
    """A loaded program or library, with the files on the host that hold its code and debug information."""

    loaded: LoadedObject
    own: bool
    """Whether it is the user's, and not the system's."""
    code: ElfFile | None = None
    debug: ElfFile | None = None
    in_core: bool = False
    """The core holds its code and its unwind tables, as QNX's do."""

    @property
    def can_unwind(self) -> bool:
        return self.code is not None or self.in_core

    def offer(self, files: Iterable[ElfFile]) -> None:
        """Takes the code or debug information that it lacks from files that are known to be of its build."""
        for file in files:
            if file.has_code and (self.code is None or file.has_debug_info > self.code.has_debug_info):
                self.code = file
            if file.has_debug_info and self.debug is None:
                self.debug = file


class ModuleFinder:
    """Finds the files for the objects of a core: on the host first, and then on the target."""

    def __init__(self, host: Host, core: Path, facts: CoreFacts, library_folders: Sequence[Path]) -> None:
        self._host = host
        self._core = core
        self._facts = facts
        self._library_folders = library_folders

    def find_on_host(
        self, binary: ElfFile | None, known: Sequence[Path], *, library_symbols: bool
    ) -> list[Module]:
        """Returns a module for each object. It blocks, and trusts `binary` to match the core."""
        modules = []
        with self._core.open("rb") as file:
            memory = CoreMemory(file)
            for loaded in self._facts.objects:
                if loaded.name.startswith(_PRELOADED):
                    continue
                is_program = loaded is self._facts.program
                module = Module(loaded, own=is_program or not self._is_the_systems(memory, loaded))
                if is_program and binary:
                    module.offer([binary])
                elif loaded.build_id or not is_program:
                    candidates = filter(None, map(identify, self._likely_paths(loaded, known)))
                    module.offer(copy for copy in candidates if _is_same_build(memory, loaded, copy))
                module.in_core = module.code is None and can_rebuild(memory, loaded.base)
                modules.append(module)
        self._search(modules, library_symbols)
        return modules

    async def fetch_missing(self, modules: Sequence[Module], transport: Transport) -> list[str]:
        """Copies from the target what the stacks pass through and the host lacks. Returns what went wrong."""
        missing = [module for module in modules if not module.can_unwind and module.loaded.build_id]
        needed = await asyncio.to_thread(self._on_stacks, missing) if missing else []
        problems = []
        try:
            async with asyncio.timeout(FETCH_TIMEOUT_S):
                for module in needed[:MAX_FETCHED_FILES]:
                    if problem := await self._fetch(module, transport):
                        problems.append(f"{module.loaded.path} was not fetched: {problem}")
        except TimeoutError:
            problems.append(f"Fetching libraries took over {FETCH_TIMEOUT_S} s.")
        return problems

    def _is_the_systems(self, memory: CoreMemory, loaded: LoadedObject) -> bool:
        """Whether it is a system library, also one of the SDP's that was deployed with the program."""
        if is_system_library(loaded.path, loaded.name):
            return True
        copies = filter(None, (identify(folder / loaded.name) for folder in self._library_folders))
        return any(_is_same_build(memory, loaded, copy) for copy in copies)

    def _likely_paths(self, loaded: LoadedObject, known: Sequence[Path]) -> list[Path]:
        by_name = [folder / loaded.name for folder in (self._core.parent, *self._library_folders)]
        return [*known, Path(loaded.path), *by_name, self._cached(loaded)]

    def _cached(self, loaded: LoadedObject) -> Path:
        return cached_copy(self._host, loaded.build_id)

    def _search(self, modules: Sequence[Module], library_symbols: bool) -> None:
        wanting = {
            module.loaded.build_id: module
            for module in modules
            if module.loaded.build_id
            and (not module.code or (not module.debug and (module.own or library_symbols)))
        }
        if not wanting:
            return
        found = search_host(self._host, wanting)
        for build_id, module in wanting.items():
            module.offer(found.get(build_id, ()))
            # A library of the project that was installed among the system's.
            is_built_here = module.debug and self._host.workspace.allows(module.debug.path)
            module.own |= bool(is_built_here and not _RUNTIME.match(module.loaded.name))

    def _on_stacks(self, modules: Sequence[Module]) -> list[Module]:
        pages = {thread.pc // PAGE for thread in self._facts.threads}
        with self._core.open("rb") as file:
            memory = CoreMemory(file)
            for thread in self._facts.threads[:64]:
                pages.update(word // PAGE for word in memory.words(thread.sp, _STACK_BYTES_SCANNED))
        return [
            module
            for module in modules
            if module.loaded is self._facts.program
            or any(module.loaded.base <= page * PAGE < module.loaded.end for page in pages)
        ]

    async def _fetch(self, module: Module, transport: Transport) -> str | None:
        cached = self._cached(module.loaded)
        problem = await fetch_build(transport, module.loaded.path, module.loaded.build_id, cached)
        module.offer(filter(None, [None if problem else await asyncio.to_thread(identify, cached)]))
        return problem


def is_system_library(path: str, name: str) -> bool:
    return path.startswith(_SYSTEM_FOLDERS) or name.startswith(_PRELOADED) or bool(_RUNTIME.match(name))


def cached_copy(host: Host, build_id: str | None) -> Path:
    """Returns where a file that was fetched from a target is kept."""
    return host.locations.session / "crashes" / f"library-{build_id}" / "file"


def search_host(host: Host, build_ids: Collection[str]) -> dict[str, list[ElfFile]]:
    """Finds files by build ID in the workspace and in `symbol_dirs`. This blocks."""
    folders = [host.locations.home / name.removeprefix("~/") for name in host.configuration.symbol_dirs]
    return find_by_build_id(build_ids, host.workspace, folders)


async def fetch_build(transport: Transport, path: str, build_id: str | None, copy: Path) -> str | None:
    """Copies a file from the target if it is still that build, and otherwise returns what went wrong."""
    report_progress(f"Fetching {posixpath.basename(path)} from the target")
    arriving = copy.with_name(f".new-{uuid.uuid4().hex}")
    try:
        make_private_directory(copy.parent)
        await transport.get(path, arriving, max_bytes=MAX_FETCHED_BYTES)
        file = await asyncio.to_thread(identify, arriving)
        if file is None or file.build_id != build_id:
            return "the file there is now another build."
        arriving.replace(copy)
    except (WorkbenchError, OSError) as error:
        return str(error)
    finally:
        arriving.unlink(missing_ok=True)
    return None


def _is_same_build(memory: CoreMemory, loaded: LoadedObject, file: ElfFile) -> bool:
    if loaded.build_id or file.build_id:
        return loaded.build_id == file.build_id
    # With no build ID, the first page stands in: it holds every segment's size, and the symbol hashes.
    first_page = memory.read(loaded.base, PAGE)
    with file.path.open("rb") as reading:
        return len(first_page) == PAGE and reading.read(PAGE) == first_page
