"""The ELF container of a core: its notes and its memory. No size or offset in the file is trusted."""

import bisect
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, Protocol

from elftools.elf.enums import ENUM_P_TYPE_BASE
from elftools.elf.structs import ELFStructs

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import Arch

MAX_NOTE_BYTES = 64 * 1024 * 1024
MAX_NOTES = 100_000
MAX_SEGMENTS = 65_534
PAGE = 4096
HEADER_SIZE = 64
SEGMENT = struct.Struct("<IIQQQQQQ")
PT_LOAD, PT_DYNAMIC, PT_NOTE = (ENUM_P_TYPE_BASE[name] for name in ("PT_LOAD", "PT_DYNAMIC", "PT_NOTE"))
PT_GNU_EH_FRAME = ENUM_P_TYPE_BASE["PT_GNU_EH_FRAME"]
EXECUTABLE, WRITABLE, READABLE = 1, 2, 4

ARCHITECTURES: dict[str, Arch] = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64le"}
_ELF64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_NT_GNU_BUILD_ID = 3
_STRUCTURES = ELFStructs(little_endian=True, elfclass=64)
_STRUCTURES.create_basic_structs()


def damaged(what: str) -> WorkbenchError:
    hint = "Copy it again in binary mode, and check the target's free space and its limit on core size."
    return WorkbenchError("unrecognised_file", f"The core is damaged: {what}.", hint)


@dataclass(frozen=True, slots=True)
class Segment:
    """A program header, with its fields in the file's order."""

    kind: int
    flags: int
    offset: int
    address: int
    physical: int
    stored: int
    size: int
    alignment: int

    @property
    def end(self) -> int:
        return self.address + self.size


@dataclass(frozen=True, slots=True)
class ElfNote:
    owner: bytes
    kind: int
    data: bytes


@dataclass(frozen=True, slots=True)
class ElfHeaders:
    kind: str
    arch: Arch | None
    segments: tuple[Segment, ...]

    @property
    def loads(self) -> list[Segment]:
        return [segment for segment in self.segments if segment.kind == PT_LOAD]

    @property
    def link_base(self) -> int:
        """The address that the linker gave the file's first byte."""
        return min((load.address - load.offset for load in self.loads), default=0)

    def first(self, kind: int) -> Segment | None:
        return next((segment for segment in self.segments if segment.kind == kind), None)


class Readable(Protocol):
    def read(self, at: int, count: int) -> bytes: ...


class Bytes:
    """Reads a file by offset. A read past the end is short."""

    def __init__(self, file: BinaryIO) -> None:
        self.descriptor = file.fileno()
        self.size = os.fstat(self.descriptor).st_size

    def read(self, at: int, count: int) -> bytes:
        return os.pread(self.descriptor, min(count, self.size - at), at) if 0 <= at < self.size else b""


class CoreMemory:
    """An open core, whose notes are parsed and whose memory is read by the process's addresses."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = Bytes(file)
        self.headers = _core_headers(self.file)
        assert self.headers.arch
        self.arch: Arch = self.headers.arch
        self.mappings = sorted(self.headers.loads, key=lambda mapping: mapping.address)
        self._starts = [mapping.address for mapping in self.mappings]
        holders = [segment for segment in self.headers.segments if segment.kind == PT_NOTE]
        if sum(holder.stored for holder in holders) > MAX_NOTE_BYTES:
            raise damaged(f"its notes claim more than {MAX_NOTE_BYTES >> 20} MiB")
        data = b"".join(self.file.read(holder.offset, holder.stored) for holder in holders)
        self.notes = list(parse_notes(data))

    def read(self, at: int, count: int) -> bytes:
        """Returns the memory at an address. The result is short where the core lacks the bytes."""
        parts = []
        while count > 0 and (mapping := self.mapping_at(at)):
            inside = at - mapping.address
            part = self.file.read(mapping.offset + inside, max(0, min(count, mapping.stored - inside)))
            if not part:
                break
            parts.append(part)
            at, count = at + len(part), count - len(part)
        return b"".join(parts)

    def word(self, at: int) -> int:
        return int.from_bytes(self.read(at, 8), "little")

    def words(self, at: int, size: int) -> tuple[int, ...]:
        """Returns the aligned 64-bit words in `size` bytes from `at`, as far as the core holds them."""
        data = self.read(at & ~7, size)
        return struct.unpack_from(f"<{len(data) // 8}Q", data)

    def text(self, at: int, limit: int = 1024) -> str:
        return os.fsdecode(self.read(at, limit).partition(b"\0")[0])

    def mapping_at(self, address: int) -> Segment | None:
        index = bisect.bisect_right(self._starts, address) - 1
        return self.mappings[index] if index >= 0 and address < self.mappings[index].end else None


def read_headers(source: Readable, base: int = 0) -> ElfHeaders | None:
    """Parses the headers of a 64-bit little-endian core, or of an object's image at `base` in one."""
    data = source.read(base, HEADER_SIZE)
    if len(data) < HEADER_SIZE or not data.startswith(_ELF64_LITTLE_ENDIAN):
        return None
    header = _STRUCTURES.Elf_Ehdr.parse(data)
    length = header.e_phnum * SEGMENT.size
    table = source.read(base + header.e_phoff, length)
    if header.e_phentsize != SEGMENT.size or len(table) < length:
        return None
    segments = tuple(Segment(*fields) for fields in SEGMENT.iter_unpack(table))
    return ElfHeaders(header.e_type, ARCHITECTURES.get(header.e_machine), segments)


def read_build_id(memory: Readable, headers: ElfHeaders, base: int) -> str | None:
    """Returns the GNU build ID of the object whose image lies at `base`, if the core holds its notes."""
    for holder in [segment for segment in headers.segments if segment.kind == PT_NOTE][:8]:
        at = base + holder.address - headers.link_base
        try:
            for note in parse_notes(memory.read(at, min(holder.stored, PAGE))):
                # QNX executables have a note of their own with the same number.
                if (note.owner, note.kind) == (b"GNU", _NT_GNU_BUILD_ID) and 2 <= len(note.data) <= 64:
                    return note.data.hex()
        except WorkbenchError:
            continue
    return None


def build_id_in_start(start: bytes) -> str | None:
    """Returns the build ID in a file's first page, which is where linkers put it."""

    class Start:
        def read(self, at: int, count: int) -> bytes:
            return start[at : at + count] if at >= 0 else b""

    headers = read_headers(Start())
    return read_build_id(Start(), headers, 0) if headers else None


def read_dynamic_tags(memory: CoreMemory, headers: ElfHeaders, base: int) -> dict[int, int]:
    """Returns the value of each tag in the loader's table of the object whose image lies at `base`."""
    table = headers.first(PT_DYNAMIC)
    words = memory.words(base + table.address - headers.link_base, min(table.size, PAGE)) if table else ()
    return dict(zip(words[::2], words[1::2], strict=False))


def parse_notes(data: bytes) -> Iterator[ElfNote]:
    at = 0
    for _ in range(MAX_NOTES):
        if at + 12 > len(data):
            return
        owner_size, size, kind = struct.unpack_from("<III", data, at)
        start = at + 12 + _padded(owner_size)
        if start + size > len(data):
            raise damaged("a note runs past the end of its segment")
        yield ElfNote(data[at + 12 : at + 12 + owner_size].rstrip(b"\0"), kind, data[start : start + size])
        at = start + _padded(size)
    raise damaged(f"it has over {MAX_NOTES} notes")


def pack_note(note: ElfNote) -> bytes:
    owner = note.owner + b"\0"
    sizes = struct.pack("<III", len(owner), len(note.data), note.kind)
    return sizes + owner.ljust(_padded(len(owner)), b"\0") + note.data.ljust(_padded(len(note.data)), b"\0")


def _padded(size: int) -> int:
    return size + -size % 4


def _core_headers(file: Bytes) -> ElfHeaders:
    start = file.read(0, 6)
    if not start.startswith(b"\x7fELF"):
        what = "is not an ELF core" if start else "is empty"
        hint = "Give the core as dumper or the kernel wrote it, or compressed. Unpack an archive first."
        raise WorkbenchError("unrecognised_file", f"The file {what}.", hint)
    headers = read_headers(file)
    if headers is None and (start == _ELF64_LITTLE_ENDIAN or len(start) < 6):
        raise damaged("its ELF headers are cut short or malformed")
    if headers is None or headers.arch is None or len(headers.segments) > MAX_SEGMENTS:
        message = f"Only x86_64 and aarch64le cores with up to {MAX_SEGMENTS} segments can be read."
        raise WorkbenchError("unsupported", message, "Open this file in a gdb built for its system.")
    if headers.kind != "ET_CORE":
        hint = "Give the core first, and the program as its binary."
        raise WorkbenchError("unrecognised_file", "The file is a program or library, not a core.", hint)
    needed = max(
        (segment.offset + segment.stored for segment in headers.segments if segment.stored), default=0
    )
    if needed > file.size:
        raise damaged(f"it is truncated, with {file.size} of {needed} bytes")
    return headers
