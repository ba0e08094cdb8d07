"""Linux's core notes, as the kernel, gdb and our runner write them."""

import os
import struct
from dataclasses import replace

from qnx_workbench.elf.core_facts import MAX_OBJECTS, CoreFacts, CoreThread, LoadedObject, Signal
from qnx_workbench.elf.core_memory import (
    CoreMemory,
    ElfNote,
    damaged,
    read_build_id,
    read_dynamic_tags,
    read_headers,
)
from qnx_workbench.model.targets import Arch
from qnx_workbench.platforms.linux import signals

OWNER = b"CORE"
NT_PRSTATUS, NT_PRFPREG, NT_PRPSINFO, NT_AUXV = 1, 2, 3, 6
NT_SIGINFO, NT_FILE = 0x53494749, 0x46494C45
REGISTERS: dict[Arch, list[str]] = {
    "x86_64": [
        "r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10", "r9", "r8", "rax", "rcx", "rdx", "rsi", "rdi",
        "orig_rax", "pc", "cs", "flags", "sp", "ss", "fs_base", "gs_base", "ds", "es", "fs", "gs",
    ],
    "aarch64le": [*(f"x{number}" for number in range(31)), "sp", "pc", "flags"],
}  # fmt: skip

_STATUS_HEAD = struct.Struct("<12xh18xi76x")
_AT_PHDR = 3
_DT_DEBUG = 21
# gdb stops a live process with SIGSTOP, and records that in the core that it takes.
_NO_SIGNAL = (0, 19)


def read_facts(memory: CoreMemory) -> CoreFacts:
    notes = [note for note in memory.notes if note.owner == OWNER]
    first = {note.kind: note.data for note in reversed(notes)}
    if NT_PRSTATUS not in first:
        raise damaged("it records no thread")
    threads = tuple(_thread(note.data, memory.arch) for note in notes if note.kind == NT_PRSTATUS)
    process = first.get(NT_PRPSINFO)
    objects = _objects(memory, first.get(NT_FILE))
    vector = first.get(NT_AUXV, b"")
    headers_at = dict(struct.iter_unpack("<QQ", vector[: len(vector) & ~15])).get(_AT_PHDR, -1)
    program = next((file for file in objects if file.base <= headers_at < file.end), None)
    libraries = [file for file in objects if file is not program]
    return CoreFacts(
        os="linux",
        arch=memory.arch,
        pid=struct.unpack_from("<i", process, 24)[0] if process else threads[0].tid,
        signal=_signal(_STATUS_HEAD.unpack_from(first[NT_PRSTATUS])[0], first.get(NT_SIGINFO)),
        threads=threads,
        program=program,
        libraries=_with_loader_names(memory, program, libraries),
        build_id_source="note",
        mappings=tuple(memory.mappings),
    )


def status_note(arch: Arch, tid: int, registers: dict[str, int]) -> ElfNote:
    values = [registers.get(name, 0) for name in REGISTERS[arch]]
    return ElfNote(OWNER, NT_PRSTATUS, _STATUS_HEAD.pack(0, tid) + struct.pack(f"<{len(values)}Q8x", *values))


def _thread(status: bytes, arch: Arch) -> CoreThread:
    names = REGISTERS[arch]
    values = struct.unpack_from(f"<{len(names)}Q", status, _STATUS_HEAD.size)
    tid = _STATUS_HEAD.unpack_from(status)[1]
    return CoreThread(tid=tid, pc=values[names.index("pc")], sp=values[names.index("sp")])


def _signal(number: int, information: bytes | None) -> Signal | None:
    if number in _NO_SIGNAL:
        return None
    signal = Signal(number=number, name=signals.signal_name(number))
    if not information or struct.unpack_from("<i", information)[0] != number:
        return signal
    code, address = struct.unpack_from("<8xi4xQ", information)
    signal = replace(signal, code=code, code_name=signals.code_name(number, code))
    if code <= 0:
        # A timer's signal has the timer's id in that place.
        return signal if signal.code_name == "SI_TIMER" else replace(signal, sender=address & 0xFFFFFFFF)
    # A general protection fault has no address; the field then holds a zero that means nothing.
    return signal if code == signals.SI_KERNEL else replace(signal, address=address)


def _objects(memory: CoreMemory, files: bytes | None) -> list[LoadedObject]:
    if files is None:
        return []
    names_at = 16 + 24 * struct.unpack_from("<Q", files)[0]
    if names_at > len(files):
        raise damaged("its list of mapped files is cut short")
    ranges = struct.iter_unpack("<QQQ", files[16:names_at])
    objects: list[LoadedObject] = []
    for (start, end, page), name in zip(ranges, files[names_at:].split(b"\0"), strict=False):
        path = os.fsdecode(name).removesuffix(" (deleted)")
        if objects and objects[-1].path == path and (page or start == objects[-1].end):
            objects[-1] = replace(objects[-1], end=end)
        elif page == 0 and len(objects) < MAX_OBJECTS and (headers := read_headers(memory, start)):
            build_id = read_build_id(memory, headers, start)
            objects.append(LoadedObject(path=path, base=start, end=end, build_id=build_id))
    return objects


def _with_loader_names(
    memory: CoreMemory, program: LoadedObject | None, libraries: list[LoadedObject]
) -> tuple[LoadedObject, ...]:
    """Adds each library's name in the loader's list, which is often a link, since gdb asks by that name."""
    headers = program and read_headers(memory, program.base)
    debug = program and headers and read_dynamic_tags(memory, headers, program.base).get(_DT_DEBUG)
    entry = memory.word(debug + 8) if debug else 0
    for _ in range(MAX_OBJECTS):
        if not entry:
            break
        name, own_dynamic = memory.text(memory.word(entry + 8)), memory.word(entry + 16)
        for index, library in enumerate(libraries):
            if library.base <= own_dynamic < library.end and name not in ("", library.path):
                libraries[index] = replace(library, alias=name)
        entry = memory.word(entry + 24)
    return tuple(libraries)
