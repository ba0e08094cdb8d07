"""The tables of a 64-bit little-endian ELF file. Damage raises ValueError. Everything here blocks.

Each new build is read on the way to its run, and pyelftools takes twenty times as long over these.
"""

import itertools
import os
import struct
from dataclasses import dataclass

from qnx_workbench.elf.core_memory import PAGE, PT_DYNAMIC, Bytes, ElfHeaders

MAX_TABLE_BYTES = 16 * 1024 * 1024
MAX_RUN_PATH_BYTES = 64 * 1024
SHT_NOBITS = 8

_PT_INTERP = 3
_DT_NEEDED, _DT_STRTAB, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 1, 5, 14, 15, 29
_EXTENDED_INDEX = 0xFFFF
_SECTION_TABLE = struct.Struct("<40xQ10xHHH")
_SECTION = struct.Struct("<II16xQQI20x")
_DYNAMIC_ENTRY = struct.Struct("<QQ")


@dataclass(frozen=True, slots=True, kw_only=True)
class Dynamic:
    """What a binary tells the loader."""

    needed: tuple[str, ...] = ()
    soname: str | None = None
    rpath: tuple[str, ...] = ()
    """Searched before LD_LIBRARY_PATH, for its libraries' needs too. Loaders ignore it beside a RUNPATH."""
    runpath: tuple[str, ...] = ()
    """Searched after LD_LIBRARY_PATH, for its own needs only."""


def section_types(source: Bytes) -> dict[str, int]:
    """By name. A file that was stripped of its section table has none."""
    at, entry_size, count, names_index = _SECTION_TABLE.unpack(_whole(source, 0, _SECTION_TABLE.size))
    if not at:
        return {}
    if entry_size != _SECTION.size:
        raise ValueError("its section table is malformed")
    # Numbers that are too large for the file's header are kept in the first section's.
    *_, large_count, large_index = _SECTION.unpack(_whole(source, at, entry_size))
    sections = list(_SECTION.iter_unpack(_whole(source, at, (count or large_count) * entry_size)))
    names_index = large_index if names_index == _EXTENDED_INDEX else names_index
    if not 0 < names_index < len(sections):
        return {}
    names = _whole(source, *sections[names_index][2:4])
    return {_text(names[name_at : name_at + PAGE]): kind for name_at, kind, *_ in sections}


def has_debug_info(sections: dict[str, int]) -> bool:
    return ".debug_info" in sections or ".zdebug_info" in sections


def read_interpreter(source: Bytes, headers: ElfHeaders) -> str | None:
    segment = headers.first(_PT_INTERP)
    return _text(_whole(source, segment.offset, segment.stored)) if segment else None


def read_dynamic(source: Bytes, headers: ElfHeaders) -> Dynamic:
    segment = headers.first(PT_DYNAMIC)
    table = _whole(source, segment.offset, segment.stored & ~15) if segment else b""
    entries = list(itertools.takewhile(lambda entry: entry[0], _DYNAMIC_ENTRY.iter_unpack(table)))
    if not any(tag in (_DT_NEEDED, _DT_SONAME) for tag, _ in entries):
        return Dynamic()
    address = dict(entries).get(_DT_STRTAB, -1)
    holder = next((each for each in headers.loads if 0 <= address - each.address < each.stored), None)
    if holder is None:
        raise ValueError("the names of its libraries are missing")
    names_at = holder.offset + address - holder.address

    def texts(wanted: int) -> list[str]:
        size = MAX_RUN_PATH_BYTES if wanted in (_DT_RPATH, _DT_RUNPATH) else PAGE
        return [_text(source.read(names_at + offset, size)) for tag, offset in entries if tag == wanted]

    runpath, rpath = (tuple(":".join(texts(tag)).split(":")) for tag in (_DT_RUNPATH, _DT_RPATH))
    return Dynamic(
        needed=tuple(texts(_DT_NEEDED)),
        soname=next(iter(texts(_DT_SONAME)), None),
        rpath=() if any(runpath) else tuple(filter(None, rpath)),
        runpath=tuple(filter(None, runpath)),
    )


def _whole(source: Bytes, at: int, size: int) -> bytes:
    if size > MAX_TABLE_BYTES or len(data := source.read(at, size)) < size:
        raise ValueError("it is cut short or damaged")
    return data


def _text(data: bytes) -> str:
    return os.fsdecode(data.partition(b"\0")[0])
