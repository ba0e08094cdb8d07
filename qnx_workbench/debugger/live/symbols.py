"""Gives gdb the very files that a live process has loaded, and says where each lies.

gdb sees only links in its own folder. A file of the right name but another build would put breakpoints in the
middle of instructions, so each is matched by build ID. System libraries are found when first needed.
"""

import asyncio
import os
import posixpath
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from qnx_workbench.debugger.live.process import Process
from qnx_workbench.debugger.mi import GdbEvent, console, quote
from qnx_workbench.debugger.modules import Module, cached_copy, fetch_build, is_system_library, search_host
from qnx_workbench.debugger.sources import Sources
from qnx_workbench.debugger.staging import link, link_debug_file, link_where_possible, places_in_root
from qnx_workbench.debugger.symbols import ElfFile, identify
from qnx_workbench.elf.binaries import describe_binary, describe_dynamic
from qnx_workbench.elf.core_facts import LoadedObject
from qnx_workbench.elf.core_memory import PAGE, build_id_in_start
from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.runs import DeployedFile
from qnx_workbench.transport.protocol import Transport

MAX_LIBRARIES = 200
NO_LINES = "The program has no debug information. Build it with -g, which `cflags` must name if it is given."
_SECTION = re.compile(r"^\s*0x(\w+) - 0x(\w+) is (\S+)(?: in (.*))?$", re.MULTILINE)
_THREAD_LOCAL = (".tdata", ".tbss")
_RELOAD = "-gdb-set solib-search-path search"
_PROGRAM = ""


@dataclass(frozen=True, kw_only=True)
class TargetFiles:
    """Where the files of one process come from."""

    program: str
    """The path on the target at which its executable can be read."""
    deployed: DeployedFile | None = None
    """Its executable, if it is known to run the one that was deployed."""
    known: Sequence[DeployedFile] = ()
    library_folders: Sequence[Path] = ()
    transport: Transport
    read_start: Callable[[str], Awaitable[bytes]] | None
    """Returns a file's first page. It is None where gdb runs on the target, and reads the files itself."""


@dataclass
class Layout:
    """The objects of a process, where they are loaded."""

    program: LoadedObject | None = None
    modules: list[Module] = field(default_factory=list)


class LiveSymbols:
    """Finds the files for one process, and keeps gdb's view of them current."""

    def __init__(
        self, host: Host, sources: Sources, process: Process, folder: Path | None, files: TargetFiles
    ) -> None:
        self.layout = Layout()
        self.warnings: list[str] = []
        self.libraries: dict[str, None] = {}
        """Every library that the process has loaded so far, by its path on the target."""
        self._host = host
        self._sources = sources
        self._process = process
        self._folder = folder
        self._files = files
        self._found: dict[str, Module] = {}
        self.is_current = self.lacks_lines = False
        process.listeners.append(self._on_event)

    async def prepare(self) -> list[str]:
        """Returns the commands that give gdb the program. Its loader is linked too, or gdb sees no dlopen."""
        files = self._files
        for file in files.known:
            if copy := await asyncio.to_thread(identify, Path(file.snapshot)):
                module = Module(_unplaced(file.remote_path, file.build_id), own=not file.from_sdp)
                module.offer([copy])
                self._found[file.remote_path] = module
        program = (
            self._found[files.deployed.remote_path] if files.deployed else await self._find(files.program)
        )
        self._found[_PROGRAM] = program = replace(program, own=True)
        loader = None
        if program.code:
            loader, self._process.is_cpp = await asyncio.to_thread(_read_needs, program.code.path)
        if not self._folder:
            return [f"-file-exec-and-symbols {quote(files.program)}"]
        if not program.code:
            hint = "The login must be able to read it, or the workspace must hold the same build."
            raise WorkbenchError("file_not_found", " ".join(self.warnings) or "Its file was not found.", hint)
        self.lacks_lines = not program.debug
        self.warnings += [NO_LINES] * self.lacks_lines
        link(self._folder / "program", program.code.path)
        link_debug_file(self._folder, program)
        if not files.read_start:
            return ["-gdb-set sysroot /", "-file-exec-and-symbols program"]
        if loader:
            self._found[loader] = await self._find(loader)
        for path, module in self._found.items():
            self._link(path, module)
        return ["-file-exec-and-symbols program"]

    async def complete(self, *, verifies: bool = False) -> Layout:
        """Gives gdb the libraries that it still lacks. With `verifies`, each file is held to the memory."""
        if self.is_current:
            return self.layout
        lacking = [path for path in self.libraries if path not in self._found][:MAX_LIBRARIES]
        if lacking and self._files.read_start:
            starts = await asyncio.gather(*map(self._files.read_start, lacking))
            for path, start in zip(lacking, starts, strict=True):
                self._found[path] = await self._find(path, start)
                self._link(path, self._found[path])
            await self._process.ask(_RELOAD)
        notes = await self._lay_out()
        if verifies and await self._drop_other_builds(notes):
            await self._process.ask(_RELOAD)
            await self._lay_out()
        self.is_current = True
        return self.layout

    def text_of(self, path: str, line: int) -> str:
        """Returns a line of one of the user's sources, or nothing. This blocks."""
        build_ids = {module.loaded.build_id for module in list(self._found.values()) if module.own}
        found = (
            self._sources.around(each, posixpath.normpath(path), line, 0) for each in filter(None, build_ids)
        )
        return next((lines[0].text for lines in found if lines), "")

    def take_warnings(self) -> list[str]:
        """Returns what has not been told yet."""
        warnings, self.warnings = self.warnings, []
        return warnings

    async def _find(self, path: str, start: bytes | None = None) -> Module:
        files = self._files
        start = await files.read_start(path) if start is None and files.read_start else start
        if start is None:
            return Module(_unplaced(path, None), own=False)
        module = await asyncio.to_thread(self._find_on_host, path, start)
        if not module.code and start and self._folder:
            build_id = module.loaded.build_id
            copy = cached_copy(self._host, build_id) if build_id else self._folder / f"copy{len(self._found)}"
            if problem := await fetch_build(files.transport, path, build_id, copy):
                self.warnings.append(f"{path} was not fetched: {problem}")
            module.offer(filter(None, [await asyncio.to_thread(identify, copy)]))
        return module

    def _find_on_host(self, path: str, start: bytes) -> Module:
        """This blocks. A library that QNX names without its folder is taken by name, and verified later."""
        name, build_id = posixpath.basename(path), build_id_in_start(start)
        places = [
            *(Path(file.snapshot) for file in self._files.known),
            *([] if path.startswith("/proc/") and path.endswith("/exe") else [Path(path)]),
            *(folder / name for folder in self._files.library_folders),
            cached_copy(self._host, build_id),
        ]
        copies = [copy for copy in map(identify, places) if copy]
        if start:
            copies = [copy for copy in copies if _is_same_build(copy, build_id, start)]
        else:
            copies = [copy for copy in copies if copy.path.name == name and "/" not in path][:1]
            build_id = copies[0].build_id if copies else None
        is_the_systems = is_system_library(path, name) and not path.endswith("/exe")
        module = Module(_unplaced(path, build_id), own=not is_the_systems)
        module.offer(copies)
        if build_id and module.own and not module.debug:
            module.offer(search_host(self._host, [build_id]).get(build_id, ()))
        if module.own and module.debug and not module.debug.path.is_relative_to(self._host.locations.state):
            self._sources.keep(module.debug.path)
        return module

    def _links_of(self, path: str) -> list[Path]:
        assert self._folder
        name = posixpath.basename(path)
        places = places_in_root(self._folder, path)
        # The loader may reach a deployed library by another path, such as one through $ORIGIN.
        if not places or [file.name for file in self._files.known].count(name) == 1:
            places.append(self._folder / "search" / name)
        return places

    def _link(self, path: str, module: Module) -> None:
        if self._folder and module.code and path != _PROGRAM:
            link_debug_file(self._folder, module)
            link_where_possible(self._links_of(path), module.code.path)

    async def _lay_out(self) -> dict[str, range]:
        """Reads where each object lies, and returns where the build IDs do, by the key in `_found`."""
        (reply,) = await self._process.ask(console("info files"))
        extents: dict[str, list[int]] = {}
        notes: dict[str, range] = {}
        for begin, end, section, name in _SECTION.findall(reply.printed):
            if section not in _THREAD_LOCAL and not name.startswith("system-supplied"):
                extents.setdefault(name, []).extend((int(begin, 16), int(end, 16)))
                if section == ".note.gnu.build-id":
                    notes[name] = range(int(begin, 16), int(end, 16))
        keys = await asyncio.to_thread(self._keys_of, list(extents))
        self.layout = Layout()
        for name, addresses in extents.items():
            module = self._found[keys[name]]
            loaded = replace(module.loaded, base=min(addresses) // PAGE * PAGE, end=max(addresses))
            self.layout.modules.append(replace(module, loaded=loaded, in_core=True))
            self.layout.program = loaded if name == _PROGRAM else self.layout.program
        return {keys[name]: note for name, note in notes.items()}

    def _keys_of(self, names: Sequence[str]) -> dict[str, str]:
        """Returns the key in `_found` for each of gdb's names of files. This blocks."""
        by_file = {
            os.path.realpath(module.code.path): key for key, module in self._found.items() if module.code
        }
        keys = {_PROGRAM: _PROGRAM}
        for name in names:
            real = os.path.realpath(self._folder / name) if self._folder else name
            keys.setdefault(name, by_file.get(real, name))
            if keys[name] not in self._found:
                is_own = not is_system_library(name, posixpath.basename(name))
                copy = identify(Path(real)) if self._folder else None
                self._found[name] = Module(_unplaced(name, copy.build_id if copy else None), own=is_own)
        return keys

    async def _drop_other_builds(self, notes: Mapping[str, range]) -> bool:
        """Takes from gdb each file that has been replaced since the process loaded it."""
        commands = (f"-data-read-memory-bytes {note.start:#x} {len(note)}" for note in notes.values())
        has_dropped = False
        for key, reply in zip(notes, await self._process.ask(*commands), strict=True):
            module = self._found[key]
            contents = "".join(part["contents"] for part in reply.fields.get("memory", ()))
            if not module.loaded.build_id or module.loaded.build_id in contents:
                continue
            message = f"{module.loaded.path} has been replaced since the process loaded it"
            if key == _PROGRAM or not (self._folder and self._files.read_start):
                raise WorkbenchError("core_mismatch", f"{message}.", "Start the program again.")
            self.warnings.append(f"{message}, so it has no symbols here.")
            for place in self._links_of(key):
                place.unlink(missing_ok=True)
            has_dropped = True
        return has_dropped

    def _on_event(self, event: GdbEvent) -> None:
        if event.name in ("library-loaded", "library-unloaded"):
            self.is_current = False
            self.libraries[event.fields["target-name"]] = None


def _unplaced(path: str, build_id: str | None) -> LoadedObject:
    return LoadedObject(path=path, base=0, end=0, build_id=build_id)


def _is_same_build(copy: ElfFile, build_id: str | None, start: bytes) -> bool:
    if build_id or copy.build_id:
        return build_id == copy.build_id
    with copy.path.open("rb") as file:
        return file.read(len(start)) == start


def _read_needs(program: Path) -> tuple[str | None, bool]:
    """Returns a program's loader, and whether it may hold C++. This blocks."""
    needed = describe_dynamic(program).needed
    return describe_binary(program).interpreter, not needed or any("c++" in name for name in needed)
