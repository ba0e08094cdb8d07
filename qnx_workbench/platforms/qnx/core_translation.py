"""A QNX core as a Linux one. Stock gdb reads the memory of either, but only Linux's registers."""

import os
import struct
from dataclasses import astuple, replace
from pathlib import Path

from qnx_workbench.elf.core_memory import (
    HEADER_SIZE,
    PAGE,
    PT_NOTE,
    SEGMENT,
    CoreMemory,
    ElfNote,
    Segment,
    pack_note,
)
from qnx_workbench.model.targets import Arch
from qnx_workbench.platforms.linux import core as linux
from qnx_workbench.platforms.qnx.core import read_threads

# QNX's note begins as Linux's does: an FXSAVE area, or v0 to v31 followed by fpsr and fpcr.
_FLOATING_POINT_SIZE: dict[Arch, int] = {"x86_64": 512, "aarch64le": 528}
_ELF_HEADER_TAIL = struct.Struct("<QQIHHHHHH")
_CHUNK = 16 * PAGE


def translate_core(source: Path, destination: Path) -> None:
    """Blocks. The copy keeps the file's offsets, and gains new notes and program headers at its end."""
    with source.open("rb") as reading, destination.open("wb") as writing:
        memory = CoreMemory(reading)
        for at in range(0, memory.file.size, _CHUNK):
            chunk = memory.file.read(at, _CHUNK)
            if chunk != bytes(len(chunk)):
                os.pwrite(writing.fileno(), chunk, at)
        notes = b"".join(map(pack_note, _linux_notes(memory)))
        notes_at = memory.file.size + -memory.file.size % PAGE
        # gdb would read zeros from what dumper left out, such as a stack's guard, so it is left unmapped.
        loads = [replace(each, size=each.stored) for each in memory.mappings if each.stored]
        segments = [Segment(PT_NOTE, 0, notes_at, 0, 0, len(notes), 0, 4), *loads]
        writing.seek(notes_at)
        writing.write(notes + b"".join(SEGMENT.pack(*astuple(each)) for each in segments))
        writing.seek(0)
        tail = _ELF_HEADER_TAIL.pack(
            notes_at + len(notes), 0, 0, HEADER_SIZE, SEGMENT.size, len(segments), 0, 0, 0
        )
        writing.write(memory.file.read(0, HEADER_SIZE - len(tail)) + tail)


def _linux_notes(memory: CoreMemory) -> list[ElfNote]:
    notes = []
    size = _FLOATING_POINT_SIZE[memory.arch]
    for thread in read_threads(memory.notes, memory.arch):
        notes.append(linux.status_note(memory.arch, thread.tid, thread.registers))
        if thread.floating_point:
            notes.append(
                ElfNote(linux.OWNER, linux.NT_PRFPREG, thread.floating_point[:size].ljust(size, b"\0"))
            )
    return notes
