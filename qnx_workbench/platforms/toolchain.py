"""The host's compilers and debuggers for one system, and what a build must know about that system."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from qnx_workbench.host.context import Host
from qnx_workbench.model.targets import Arch, Os

Subject = Literal["header", "name", "library", "message"]
BuildAdvice = Mapping[Subject, Mapping[str, str]]
"""What to say when a build misses something, by its kind and then by a pattern. The first match counts.

A `name` is one that the compiler or the linker does not know, and a `library` is a name after -l.
Those and a `header` must match in whole. A `message` is searched. `{}` in a text stands for the subject.
"""


def any_of(patterns: str) -> str:
    """Joins patterns that are set apart by white space into one."""
    return "|".join(patterns.split())


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """How programs for one operating system are built, whichever compiler does it."""

    os: Os
    title: str
    """The system's name in messages, and the first word of its `uname -a`."""
    compiler_system: str
    """What a result calls a build that runs the compiler directly."""
    thread_flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    has_slog2: bool
    has_neutrino: bool
    """The system itself has QNX's headers and kernel calls."""
    native_flags: tuple[str, ...]
    """For the runner and the shim."""
    native_link_choices: tuple[tuple[str, ...], ...]
    """Ways to link them, best first."""
    preload_flags: tuple[str, ...] = ()
    """For linking the library that the runner preloads."""
    recursive_make_os: str
    """Its name in the folders of a QNX recursive make project."""
    c_libraries: str
    """A pattern of the libraries that belong with the target's loader, and are never deployed."""
    runtime_libraries: str
    """A pattern of the others that every target of this system is taken to have."""
    symbol_libraries: Mapping[str, str]
    """A pattern of function names to the library that has them."""
    advice: BuildAdvice
    cxx_library: str
    """The C++ library that the compiler uses unless it is told otherwise."""
    feature_macro: str
    """What makes the headers declare POSIX's names under a strict -std."""

    def advise(self, subject: Subject, text: str) -> str | None:
        match = re.search if subject == "message" else re.fullmatch
        found = (advice for pattern, advice in self.advice[subject].items() if match(pattern, text))
        return next((advice.replace("{}", text) for advice in found), None)

    def is_c_library(self, name: str) -> bool:
        return bool(re.fullmatch(self.c_libraries, name))

    def is_runtime(self, name: str) -> bool:
        return self.is_c_library(name) or bool(re.fullmatch(self.runtime_libraries, name))


@dataclass(frozen=True, kw_only=True)
class GnuTools:
    """A cross compiler as Meson and autotools expect it: by GNU's name for the platform, with gcc's flags."""

    triplet: str
    programs: Mapping[str, str]
    """Those that the host has, by their plain names: gcc, g++, ranlib, strip and so on."""
    package_folders: tuple[Path, ...]
    """Where pkg-config must look, so that it offers none of the host's libraries."""
    sysroot: Path | None = None


GNU_PROGRAMS = ("gcc", "g++", "ranlib", "strip", "nm", "objcopy", "objdump")


@dataclass(frozen=True, kw_only=True)
class Toolchain:
    """A C and C++ compiler for one system and architecture, and what build systems must be told of it."""

    conventions: Conventions
    arch: Arch
    cc: tuple[str, ...]
    cxx: tuple[str, ...] | None
    ar: str
    environment: Mapping[str, str]
    """The whole environment on the host; on a target, what is added to the login's."""
    cmake_settings: Mapping[str, str] = field(default_factory=dict)
    """The lines of a toolchain file. Empty where CMake finds the right compiler through CC and CXX."""
    gnu: GnuTools | None = None
    """None unless it is a cross compiler."""
    licence_statuses: range = range(0)
    """Exit statuses that mean a licence failure."""
    release: str | None = None
    """The QNX release that it builds for, where that is known."""
    folder_tag: str = ""
    """Keeps its build folders apart from those of the host's usual compiler for the platform."""

    @property
    def os(self) -> Os:
        return self.conventions.os

    @property
    def is_cross(self) -> bool:
        return bool(self.cmake_settings)

    @property
    def title(self) -> str:
        return f"{self.conventions.title} {self.arch}"


def cpu_name(arch: Arch) -> str:
    """Returns the architecture as GNU tools, CMake and QNX's make files spell it."""
    return arch.removesuffix("le")


@dataclass(frozen=True)
class Debugger:
    program: str
    environment: Mapping[str, str]
    reads: Os
    """Whose cores and processes it understands."""
    launcher: tuple[str, ...] = ()
    """A command that starts it."""


@dataclass(frozen=True)
class Toolbox:
    """What the host has for the cores of one system and architecture."""

    debuggers: tuple[Debugger, ...]
    """Best first."""
    library_folders: tuple[Path, ...]
    debug_folders: tuple[Path, ...] = ()
    """Separate debug information of system libraries, by build ID."""


class HostTools(Protocol):
    """Finds what the host has for one system. `release` is the target's, where that is known."""

    CONVENTIONS: Conventions

    async def find_toolchain(self, host: Host, arch: Arch, release: str | None = None) -> Toolchain:
        """Returns the compiler, or raises `sdk_missing` or `tool_missing`."""

    async def find_library_folders(self, host: Host, arch: Arch, release: str | None) -> tuple[Path, ...]:
        """Returns where the linker finds the system's libraries, as far as that is known."""

    async def find_toolbox(self, host: Host, arch: Arch, release: str | None = None) -> Toolbox: ...
