"""What a core says about its process, whichever system wrote it."""

import posixpath
from dataclasses import dataclass
from typing import Literal

from qnx_workbench.elf.core_memory import Segment
from qnx_workbench.model.targets import Arch, Os

MAX_OBJECTS = 1024


@dataclass(frozen=True, slots=True, kw_only=True)
class Signal:
    """The signal that a core records, with what its siginfo adds."""

    number: int
    name: str
    code: int | None = None
    code_name: str | None = None
    address: int | None = None
    """None unless the core really records the address that faulted."""
    sender: int | None = None
    """The pid that sent it, when it was not a fault."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CoreThread:
    tid: int
    pc: int
    sp: int
    state: str | None = None
    stack_limit: int | None = None
    """The lowest address of its stack, where the core records that."""


@dataclass(frozen=True, slots=True, kw_only=True)
class LoadedObject:
    """The program or one of its libraries, as the process had it in memory."""

    path: str
    base: int
    end: int
    build_id: str | None
    alias: str | None = None
    """The name that the loader knew it by, where that is not `path`."""

    @property
    def name(self) -> str:
        return posixpath.basename(self.alias or self.path)


@dataclass(frozen=True, kw_only=True)
class CoreFacts:
    """All that a core's notes say, without gdb: its process, signal, threads and loaded objects."""

    os: Os
    arch: Arch
    pid: int
    signal: Signal | None
    """None for a dump of a live process."""
    threads: tuple[CoreThread, ...]
    """The one that faulted comes first."""
    program: LoadedObject | None
    libraries: tuple[LoadedObject, ...]
    build_id_source: Literal["link_map", "note"]
    mappings: tuple[Segment, ...]

    @property
    def objects(self) -> tuple[LoadedObject, ...]:
        return (self.program, *self.libraries) if self.program else self.libraries

    @property
    def program_name(self) -> str:
        return self.program.name if self.program else f"pid {self.pid}"

    def object_at(self, address: int) -> LoadedObject | None:
        return next((loaded for loaded in self.objects if loaded.base <= address < loaded.end), None)

    def mapping_at(self, address: int) -> Segment | None:
        return next((area for area in self.mappings if area.address <= address < area.end), None)
