"""Reads the cores that QNX's dumper writes, and rewrites them for stock gdb.

Offsets are those of QNX 8.0, on both architectures. Stock gdb reads their memory, but only Linux's registers.
"""

import os
import struct
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from qnx_workbench.elf.core_facts import MAX_OBJECTS, CoreFacts, CoreThread, LoadedObject, Signal
from qnx_workbench.elf.core_memory import (
    HEADER_SIZE,
    PAGE,
    PT_NOTE,
    SEGMENT,
    CoreMemory,
    ElfNote,
    Segment,
    damaged,
    pack_note,
    read_build_id,
    read_headers,
)
from qnx_workbench.host.files import write_sparsely
from qnx_workbench.model.targets import Arch
from qnx_workbench.platforms.linux import core as linux
from qnx_workbench.platforms.qnx import signals

OWNER = b"QNX"
_INFO, _STATUS, _REGISTERS, _FLOATING_POINT, _LINK_MAP = 7, 8, 9, 10, 11

_REGISTER_NAMES: dict[Arch, list[str]] = {
    "x86_64": [
        "rdi", "rsi", "rdx", "r10", "r8", "r9", "rax", "rbx", "rbp", "rcx",
        "r11", "r12", "r13", "r14", "r15", "pc", "cs", "flags", "sp", "ss",
    ],
    "aarch64le": [*(f"x{number}" for number in range(31)), "sp", "pc", "flags"],
}  # fmt: skip
_STATES = (
    "DEAD RUNNING READY STOPPED SEND RECEIVE REPLY MQ_SEND MQ_RECEIVE WAITPAGE SIGSUSPEND SIGWAITINFO "
    "NANOSLEEP MUTEX CONDVAR JOIN INTR SEM WAITCTX RWLOCK_READ RWLOCK_WRITE BARRIER PIPE"
)
# Only its C library tells a core of 7.x, where four of the numbers name other states.
_LIBC_7 = ("libc.so.4", "libc.so.5")
_STATES_7 = {7: "STACK", 8: "WAITTHREAD", 19: "NET_SEND", 20: "NET_REPLY"}
_STATUS_HEAD = struct.Struct("<iiIHHQQQ8xI7xB")
_CURRENT_THREAD, _IP_INVALID = 0x80, 0x10
_WHY_SIGNALLED, _WHY_FAULTED, _WHY_TERMINATED = 1, 2, 4
_LAYOUT_B_SIZE = 280
_LINK_MAP_HEADER, _R_DEBUG_SIZE = 32, 56
_LINK_MAP_ENTRY = struct.Struct("<QQQQQ16xQ")
_PROGRAM_NAMES = ("PIE", "EXE")


@dataclass
class _ThreadNotes:
    tid: int
    status: bytes
    registers: dict[str, int]
    floating_point: bytes = b""


def read_facts(memory: CoreMemory) -> CoreFacts:
    threads = _read_threads(memory.notes, memory.arch)
    first = {note.kind: note.data for note in reversed(memory.notes) if note.owner == OWNER}
    program, libraries = _read_link_map(memory, first[_LINK_MAP]) if _LINK_MAP in first else (None, [])
    in_link_map = bool(program and program.build_id)
    if program and not in_link_map and (headers := read_headers(memory, program.base)):
        program = replace(program, build_id=read_build_id(memory, headers, program.base))
    states = dict(enumerate(_STATES.split()))
    if any(os.path.basename(library.path) in _LIBC_7 for library in libraries):
        states |= _STATES_7
    return CoreFacts(
        os="qnx",
        arch=memory.arch,
        pid=struct.unpack_from("<i", first.get(_INFO, threads[0].status))[0],
        signal=_signal(threads[0].status),
        threads=tuple(_thread(thread, states) for thread in threads),
        program=program,
        libraries=tuple(libraries),
        build_id_source="link_map" if in_link_map else "note",
        mappings=tuple(memory.mappings),
    )


def _read_threads(notes: Sequence[ElfNote], arch: Arch) -> list[_ThreadNotes]:
    """Returns each status note with the registers that follow it. The thread that died comes first."""
    names = _REGISTER_NAMES[arch]
    threads: list[_ThreadNotes] = []
    for note in (note for note in notes if note.owner == OWNER):
        if note.kind == _STATUS:
            _, tid, _, _, _, pc, sp, *_ = _STATUS_HEAD.unpack_from(note.data)
            threads.append(_ThreadNotes(tid, note.data, {"pc": pc, "sp": sp}))
        elif note.kind == _REGISTERS and threads:
            registers = dict(zip(names, struct.unpack_from(f"<{len(names)}Q", note.data), strict=True))
            _check_against_status(threads[-1], registers)
            threads[-1].registers = registers
        elif note.kind == _FLOATING_POINT and threads:
            threads[-1].floating_point = note.data
    if not threads:
        raise damaged("it records no thread")

    def rank(thread: _ThreadNotes) -> tuple[bool, bool]:
        return not _STATUS_HEAD.unpack_from(thread.status)[2] & _CURRENT_THREAD, not _signal(thread.status)

    return sorted(threads, key=rank)


def _check_against_status(thread: _ThreadNotes, registers: dict[str, int]) -> None:
    """Refuses registers whose pc and sp both differ from the status note's: they are laid out otherwise."""
    comparable = not _STATUS_HEAD.unpack_from(thread.status)[2] & _IP_INVALID and thread.registers["pc"]
    if comparable and all(registers[name] != thread.registers[name] for name in ("pc", "sp")):
        raise damaged(f"the registers of thread {thread.tid} contradict its status")


def _thread(notes: _ThreadNotes, states: dict[int, str]) -> CoreThread:
    *_, stack_base, stack_size, state = _STATUS_HEAD.unpack_from(notes.status)
    return CoreThread(
        tid=notes.tid,
        pc=notes.registers["pc"],
        sp=notes.registers["sp"],
        state=states.get(state, str(state)),
        stack_limit=stack_base if stack_size else None,
    )


def _signal(status: bytes) -> Signal | None:
    _, _, _, why, what, pc, *_ = _STATUS_HEAD.unpack_from(status)
    # Releases disagree on where siginfo lies, and some leave it empty, so each place is tested.
    for at in (200, 192, 88) if len(status) >= _LAYOUT_B_SIZE else (192, 200, 88):
        if len(status) < at + 40:
            continue
        number, code, sender, fault_pc, address = struct.unpack_from("<ii8xi4xQQ", status, at)
        if not 1 <= number <= 64 or (why == _WHY_SIGNALLED and what not in (0, number)):
            continue
        signal = Signal(number=number, name=signals.signal_name(number), code=code)
        if code <= 0:
            return replace(signal, sender=sender)
        if fault_pc == pc:
            return replace(signal, code_name=signals.code_name(number, code), address=address)
    if why in (_WHY_SIGNALLED, _WHY_FAULTED, _WHY_TERMINATED) and 1 <= what <= 64:
        return Signal(number=what, name=signals.signal_name(what))
    return None


def _read_link_map(memory: CoreMemory, note: bytes) -> tuple[LoadedObject | None, list[LoadedObject]]:
    _, map_size, strings_size, ids_size = struct.unpack_from("<4I", note)
    strings_at = _LINK_MAP_HEADER + map_size
    ids_at = strings_at + strings_size + -(strings_at + strings_size) % 4
    count = (map_size - _R_DEBUG_SIZE) // _LINK_MAP_ENTRY.size
    if not 0 <= count <= MAX_OBJECTS or strings_at + strings_size > len(note):
        raise damaged("its link map is malformed")
    strings, ids = note[strings_at : strings_at + strings_size], note[ids_at : ids_at + ids_size]
    program, libraries, id_at = None, [], 0
    for index in range(count):
        at = _LINK_MAP_HEADER + _R_DEBUG_SIZE + index * _LINK_MAP_ENTRY.size
        base, name_at, dynamic, following, preceding, path_at = _LINK_MAP_ENTRY.unpack_from(note, at)
        length = int.from_bytes(ids[id_at + 2 : id_at + 4], "little")
        build_id = ids[id_at + 4 : id_at + 4 + length].hex() if 2 <= length <= 64 else None
        id_at += 4 + length
        if following == preceding == 1:  # A placeholder.
            continue
        name, path = (os.fsdecode(strings[at : at + 1024].partition(b"\0")[0]) for at in (name_at, path_at))
        is_program = name in _PROGRAM_NAMES and program is None
        loaded = LoadedObject(
            path=path + name if path.endswith("/") or not (path or is_program) else path,
            base=base,
            end=_end_of(memory, base) or dynamic,
            build_id=build_id or None,
        )
        if is_program:
            program = loaded
        else:
            libraries.append(loaded)
    return program, libraries


def _end_of(memory: CoreMemory, base: int) -> int | None:
    headers = read_headers(memory, base)
    if headers is None or not headers.loads:
        return None
    return base - headers.link_base + max(load.end for load in headers.loads)


# QNX's note begins as Linux's does: an FXSAVE area, or v0 to v31 followed by fpsr and fpcr.
_FLOATING_POINT_SIZE: dict[Arch, int] = {"x86_64": 512, "aarch64le": 528}
_ELF_HEADER_TAIL = struct.Struct("<QQIHHHHHH")
_CHUNK = 16 * PAGE


def translate_core(source: Path, destination: Path) -> None:
    """Writes a copy that keeps the file's offsets, with Linux's notes and headers at its end. It blocks."""
    with source.open("rb") as reading, destination.open("wb") as writing:
        memory = CoreMemory(reading)
        for at in range(0, memory.file.size, _CHUNK):
            write_sparsely(writing, memory.file.read(at, _CHUNK))
        notes = b"".join(map(pack_note, _linux_notes(memory)))
        notes_at = memory.file.size + -memory.file.size % PAGE
        # gdb would read zeros from what dumper left out, such as a stack's guard, so it is left unmapped.
        loads = [replace(load, size=load.stored) for load in memory.mappings if load.stored]
        segments = [Segment(PT_NOTE, 0, notes_at, 0, 0, len(notes), 0, 4), *loads]
        writing.seek(notes_at)
        writing.write(notes + b"".join(SEGMENT.pack(*astuple(segment)) for segment in segments))
        writing.seek(0)
        tail = _ELF_HEADER_TAIL.pack(
            notes_at + len(notes), 0, 0, HEADER_SIZE, SEGMENT.size, len(segments), 0, 0, 0
        )
        writing.write(memory.file.read(0, HEADER_SIZE - len(tail)) + tail)


def _linux_notes(memory: CoreMemory) -> list[ElfNote]:
    notes = []
    size = _FLOATING_POINT_SIZE[memory.arch]
    for thread in _read_threads(memory.notes, memory.arch):
        notes.append(linux.status_note(memory.arch, thread.tid, thread.registers))
        if thread.floating_point:
            registers = thread.floating_point[:size].ljust(size, b"\0")
            notes.append(ElfNote(linux.OWNER, linux.NT_PRFPREG, registers))
    return notes
