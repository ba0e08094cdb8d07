"""Reads a program or library with pyelftools, within bounds. Everything here blocks.

pyelftools trusts every count and size in a file, and on damage it raises nearly every kind of exception.
"""

import contextlib
import os
import re
import zlib
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import takewhile
from typing import Any, BinaryIO, cast

from elftools.common.utils import parse_cstring_from_stream, struct_parse
from elftools.construct import Struct
from elftools.elf.elffile import ELFFile
from elftools.elf.segments import NoteSegment

from qnx_workbench.elf.core_memory import ARCHITECTURES, PAGE, PT_LOAD, ElfHeaders, Segment

MAX_READS = 2_000_000
"""pyelftools reads one field at a time, so this bounds its time. It allows some 200,000 symbols."""
MAX_READ_BYTES = 1024**3
MAX_TABLE_BYTES = 4 * 1024 * 1024
_CUT_SHORT = "it is cut short or damaged"
_TOO_LARGE = "its tables are too large"


class DamagedElf(Exception):
    """The file cannot be parsed, or its tables pass a bound."""


@contextlib.contextmanager
def catching_damage() -> Iterator[None]:
    """Turns whatever the block raises into `DamagedElf`. Every use of pyelftools belongs inside one."""
    try:
        yield
    except Exception as error:
        raise DamagedElf(str(error) or _CUT_SHORT) from error


class _BoundedFile:
    """A file that refuses to be read more often, or for more bytes in all, than the bounds allow."""

    def __init__(self, file: BinaryIO) -> None:
        self.seek, self.tell, self._read = file.seek, file.tell, file.read
        self._size = file.seek(0, os.SEEK_END)
        self._reads = self._bytes = 0

    def read(self, count: int) -> bytes:
        count = min(count, self._size)
        self._reads += 1
        self._bytes += count
        if count < 0 or self._reads > MAX_READS or self._bytes > MAX_READ_BYTES:
            raise ValueError(_TOO_LARGE)
        return self._read(count)


class ParsedElf:
    """An open ELF file of any word size and byte order. Each table is parsed when it is first asked for.

    Segments, sections and the loader's tags are parsed as bare entries. pyelftools' objects for them refuse
    files that run well: one with a wrong link between sections, or with a run path that is not UTF-8.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = cast(BinaryIO, _BoundedFile(file))
        elf: Any = ELFFile(self._file)
        self._elf = elf
        self._segment_table = self._table(
            elf.structs.Elf_Phdr, elf["e_phoff"], elf["e_phnum"], elf["e_phentsize"]
        )
        self.is_64_bit_little_endian: bool = elf.elfclass == 64 and elf.little_endian
        arch = ARCHITECTURES.get(elf["e_machine"]) if self.is_64_bit_little_endian else None
        loads = (
            Segment(
                PT_LOAD,
                load.p_flags,
                load.p_offset,
                load.p_vaddr,
                load.p_paddr,
                load.p_filesz,
                load.p_memsz,
                load.p_align,
            )
            for load in self._segments("PT_LOAD")
        )
        self.headers = ElfHeaders(elf["e_type"], arch, tuple(loads))

    @cached_property
    def _sections(self) -> dict[str, Any]:
        """Each section, by name. A file that was stripped of its section table has none."""
        elf = self._elf
        sections = self._table(elf.structs.Elf_Shdr, elf["e_shoff"], elf.num_sections(), elf["e_shentsize"])
        if not sections or not 0 < elf.get_shstrndx() < len(sections):
            return {}
        names = sections[elf.get_shstrndx()]
        self._check_range(names.sh_offset, names.sh_size)
        return {self._text(names.sh_offset + section.sh_name): section for section in sections}

    @property
    def section_types(self) -> dict[str, str]:
        return {name: section.sh_type for name, section in self._sections.items()}

    def constants(self) -> bytes:
        section = self._sections.get(".rodata")
        return self._read(section.sh_offset, section.sh_size) if section else b""

    def has_debug_info(self) -> bool:
        return ".debug_info" in self.section_types or ".zdebug_info" in self.section_types

    def interpreter(self) -> str | None:
        """Returns the path of the loader that the file asks for."""
        paths = (self._read(segment.p_offset, segment.p_filesz) for segment in self._segments("PT_INTERP"))
        return next((os.fsdecode(path.partition(b"\0")[0]) for path in paths), None)

    def build_id(self) -> str | None:
        """Returns the GNU build ID in hexadecimal. A damaged segment of notes is passed over."""
        for segment in self._segments("PT_NOTE")[:8]:
            segment["p_filesz"] = min(segment.p_filesz, PAGE)
            with contextlib.suppress(DamagedElf), catching_damage():
                for note in NoteSegment(segment, self._file, self._elf).iter_notes():
                    if note.n_offset + note.n_size > segment.p_offset + segment.p_filesz:
                        break
                    # QNX executables have a note of their own with the same number.
                    if (note.n_name, note.n_type) == ("GNU", "NT_GNU_BUILD_ID") and 2 <= note.n_descsz <= 64:
                        return str(note.n_desc)
        return None

    def dynamic_names(self, tag: str) -> list[str]:
        """Returns the text of each entry with this tag, such as DT_NEEDED, in the loader's table."""
        offsets = [entry.d_val for entry in self._dynamic if entry.d_tag == tag]
        if not offsets:
            return []
        address = next((entry.d_val for entry in self._dynamic if entry.d_tag == "DT_STRTAB"), -1)
        for load in self.headers.loads:
            if 0 <= address - load.address < load.stored:
                return [self._text(load.offset + address - load.address + offset) for offset in offsets]
        raise ValueError("the names of its libraries are missing")

    def symbols(self, kind: str) -> Iterator[Any]:
        """Yields the entries of the symbol tables of a kind: SHT_DYNSYM or SHT_SYMTAB."""
        for table in self._elf.iter_sections(kind):
            yield from table.iter_symbols()

    def addresses_of(self, names: Collection[str]) -> dict[str, set[int]]:
        """Returns where the file defines each symbol of `names`. For speed, it parses only those."""
        table = self._elf.get_section_by_name(".symtab") or self._elf.get_section_by_name(".dynsym")
        if not (names and table):
            return {}
        strings, entries = (
            self._read(part["sh_offset"], part["sh_size"]) for part in (table.stringtable, table)
        )
        patterns = (re.escape(os.fsencode(name)) + b"\0" for name in names)
        starts = (found.start() for pattern in patterns for found in re.finditer(pattern, strings))
        name_offsets = set(map(self._elf.structs.Elf_word("").build, starts))
        # On 32-bit ARM the lowest bit of a function's address marks Thumb code.
        mask = ~1 if self._elf["e_machine"] == "EM_ARM" else ~0
        addresses: dict[str, set[int]] = {}
        for number in range(min(table.num_symbols(), MAX_READS)):
            at = number * table["sh_entsize"]  # An entry begins with the offset of its name.
            if entries[at : at + 4] in name_offsets:
                symbol = table.get_symbol(number)
                if symbol["st_shndx"] != "SHN_UNDEF":
                    addresses.setdefault(symbol.name, set()).add(symbol["st_value"] & mask)
        return addresses

    def compilation_units(self) -> Iterator[Any]:
        """Yields pyelftools' object for each run of the compiler in the debug information."""
        room = MAX_READ_BYTES
        for section in self._elf.iter_sections():
            # pyelftools unpacks these whole, and fills one that the file does not hold with zeros.
            if re.match(r"\.(z?debug_|eh_frame$|gnu_debugaltlink)", section.name):
                room -= section.data_size
                if room > 0 and section.name.startswith(".z"):
                    room -= len(zlib.decompressobj().decompress(section.data()[12:], room))
                if room <= 0:
                    raise ValueError(_TOO_LARGE)
        dwarf = self._elf.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
        yield from dwarf.iter_CUs() if dwarf.has_debug_info else ()

    @cached_property
    def _dynamic(self) -> list[Any]:
        structure = self._elf.structs.Elf_Dyn
        for segment in self._segments("PT_DYNAMIC")[:1]:
            size = structure.sizeof()
            entries = self._table(structure, segment.p_offset, segment.p_filesz // size, size)
            return list(takewhile(lambda entry: entry.d_tag != "DT_NULL", entries))
        return []

    def _segments(self, kind: str) -> list[Any]:
        return [segment for segment in self._segment_table if segment.p_type == kind]

    def _table(self, structure: Any, at: int, count: int, entry_size: int) -> list[Any]:
        if count and (entry_size != structure.sizeof() or count * entry_size > MAX_TABLE_BYTES):
            raise ValueError("one of its tables is malformed")
        self._check_range(at, count * entry_size)
        return [struct_parse(structure, self._file, at + number * entry_size) for number in range(count)]

    def _check_range(self, at: int, size: int) -> None:
        if size and at + size > self._elf.stream_len:
            raise ValueError(_CUT_SHORT)

    def _read(self, at: int, size: int) -> bytes:
        self._check_range(at, size)
        self._file.seek(at)
        return self._file.read(size)

    def _text(self, at: int) -> str:
        return os.fsdecode(parse_cstring_from_stream(self._file, min(at, self._elf.stream_len)) or b"")


def line_table_of(unit: Any) -> Any:
    """Returns pyelftools' line table for one of `compilation_units`, or None if it has none."""
    start, fields = unit.get_top_DIE().attributes.get("DW_AT_stmt_list"), unit.structs.Dwarf_lineprog_header
    # DWARF 5 lets a list have any number of entries of no size, which pyelftools would build without end.
    for index, field in enumerate(fields.subcons):
        if start and field.name in ("directory_entry_format", "file_name_entry_format"):
            head = Struct("", *fields.subcons[: index + 1], unit.structs.Dwarf_uleb128("count"))
            parsed = struct_parse(head, unit.dwarfinfo.debug_line_sec.stream, start.value)
            if (
                parsed.version >= 5
                and parsed.count
                and not any("str" in entry.form for entry in parsed[field.name])
            ):
                raise ValueError("its line table lists entries that have no name")
    return unit.dwarfinfo.line_program_for_CU(unit)
