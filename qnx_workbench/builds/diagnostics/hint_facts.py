"""Gathers what is known of a build beyond one diagnostic. It blocks."""

import contextlib
import itertools
import os
import re
import struct
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from qnx_workbench.builds.project.files import SOURCE_SUFFIXES, is_library, read_start
from qnx_workbench.builds.project.inputs import Inputs
from qnx_workbench.builds.project.tree import walk_files
from qnx_workbench.elf.binaries import read_symbols
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.builds import Diagnostic
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.platforms.toolchain import Conventions

MAX_LISTED_FILES = 20_000
MAX_READ_SOURCES = 300
MAX_READ_LIBRARIES = 30
MAX_INDEX_BYTES = 4 * 1024 * 1024

_ARCHIVE_START = struct.Struct("8s16s32x10s2x")
_STRICT = re.compile(r"(?<![\w-])-(?:std=(c|iso9899:)([\w+]+)|ansi\b)")
_FEATURE_MACRO = re.compile(r"-D ?_(QNX|GNU|DEFAULT)_SOURCE")
_NO_EXTENSIONS = re.compile(r"\b(?:CMAKE_)?(?:C|CXX)_EXTENSIONS[ =\t]+(?:OFF|NO|FALSE|0)\b", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class LinkAdvice:
    """How to mend a link in the terms of one build system."""

    add_library: str
    """It has `{0}` where the library's name goes."""
    use_cxx_driver: str


@dataclass(kw_only=True)
class HintFacts:
    """The evidence about one build that hints rest on. Files are read only when a rule asks for them."""

    conventions: Conventions
    workspace: Workspace
    directory: Path
    link_advice: LinkAdvice | None = None
    """It is None for a direct build, in which the workbench ran the compiler itself."""
    argv: Sequence[str] = ()
    """The last command. Only for a direct build is that the compiler's."""
    output: str = ""
    diagnostics: Sequence[Diagnostic] = ()
    inputs: Inputs = field(default_factory=Inputs)
    host_headers: Collection[str] = ()
    """The headers of native/neutrino, if the build used that."""
    host_names: Mapping[str, str] = field(default_factory=dict)
    """The names that those declare, each with its header."""

    @property
    def is_direct(self) -> bool:
        return self.link_advice is None

    def short(self, path: Path | str) -> str:
        return self.workspace.shorten(path)

    def is_own(self, file: str | None) -> bool:
        return bool(file and self.workspace.allows(self.workspace.root / file))

    @cached_property
    def link_line(self) -> str:
        """The last command that linked, if it is known."""
        if self.is_direct:
            return " ".join(self.argv)
        lines = (line for line in reversed(self.output.split("\n")) if " -o " in line and " -c " not in line)
        return next((line for line in lines if not line.startswith(" ")), "")

    @cached_property
    def links_as_cxx(self) -> bool:
        named = re.findall(r"\] Linking (CXX|C) ", self.output)
        return named[-1:] == ["CXX"] or bool(re.search(r"\+\+(-\d+)?( |$)|-lang-c\+\+", self.link_line))

    @cached_property
    def strict_standards(self) -> list[str] | None:
        """The strict standards in use: `c++17`, or "" for an unnamed one. None if flags are unknown."""
        commands = " ".join(self.argv) + "\n" + self.output
        are_known = bool(self.is_direct and self.argv) or " -c " in self.output
        if not are_known:
            commands += "".join(map(read_start, self.inputs.build_files))
        if _FEATURE_MACRO.search(commands):
            return [] if are_known else None
        found = [f"c{version}" if kind == "c" else "" for kind, version in _STRICT.findall(commands)]
        return found or ([""] if _NO_EXTENSIONS.search(commands) else [] if are_known else None)

    @cached_property
    def files(self) -> list[Path]:
        """The workspace's files, those in the build's own folder first."""
        found: list[Path] = []
        for folder in dict.fromkeys((self.directory, *self.workspace.roots)):
            with contextlib.suppress(WorkbenchError):
                found += itertools.islice(walk_files(self.workspace, folder), MAX_LISTED_FILES)
        return list(dict.fromkeys(found))

    @cached_property
    def sources(self) -> dict[Path, str]:
        """The build's own sources and those beside them, with their text."""
        folders = {path.parent for path in self.inputs.files}
        nearby = (path for path in (*self.inputs.files, *self.files) if path.parent in folders)
        paths = dict.fromkeys(path for path in nearby if path.suffix in SOURCE_SUFFIXES)
        return {path: read_start(path) for path in itertools.islice(paths, MAX_READ_SOURCES)}

    @cached_property
    def exports(self) -> dict[Path, set[str]]:
        """What each of the workspace's libraries defines, as the linker spells it."""
        libraries = (path for path in self.files if is_library(path))
        return {path: set(_exported(path)) for path in itertools.islice(libraries, MAX_READ_LIBRARIES)}


def _exported(library: Path) -> Iterator[str]:
    with contextlib.suppress(OSError, ValueError, struct.error, WorkbenchError):
        if library.suffix != ".a":
            yield from read_symbols(library)[0] if library.stat().st_size <= MAX_INDEX_BYTES else ()
            return
        with library.open("rb") as file:
            # An archive's first member is its index: a count, as many offsets, and then the names.
            _, name, size = _ARCHIVE_START.unpack(file.read(_ARCHIVE_START.size))
            index = file.read(min(int(size), MAX_INDEX_BYTES)) if name.strip() == b"/" else b""
        yield from map(os.fsdecode, index[4 + 4 * int.from_bytes(index[:4], "big") :].split(b"\0"))
