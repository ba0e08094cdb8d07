"""Rebuilds an object file from its image in a core, with exported names and unwind tables for gdb."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

from qnx_workbench.elf.core_memory import (
    EXECUTABLE,
    HEADER_SIZE,
    PT_GNU_EH_FRAME,
    CoreMemory,
    ElfHeaders,
    read_dynamic_tags,
    read_headers,
)

MAX_TABLE_BYTES = 32 * 1024 * 1024
MAX_SYMBOLS = 500_000

_SYMBOL = struct.Struct("<IBBHQQ")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_GNU_HASH = 4, 5, 6, 10, 0x6FFFFEF5
_PROGBITS, _SYMTAB, _STRTAB, _NOBITS = 1, 2, 3, 8
_ALLOCATED, _CODE = 2, 6
_GLOBAL_FUNCTION, _FUNCTION_TYPES = 0x12, (2, 10)
_VERSION_1_WITH_RELATIVE_POINTER = b"\x01\x1b"


@dataclass(frozen=True)
class _Section:
    name: bytes
    kind: int
    data: bytes = b""
    flags: int = 0
    address: int = 0
    size: int | None = None
    link: int = 0


def can_rebuild(memory: CoreMemory, base: int) -> bool:
    headers = read_headers(memory, base)
    return bool(headers and _code_range(headers) and _unwind_address(memory, headers, base))


def rebuild_image(memory: CoreMemory, base: int) -> bytes:
    """Returns an ELF file, at the process's addresses and without code, for an object that `can_rebuild`."""
    headers = read_headers(memory, base)
    code = _code_range(headers) if headers else None
    assert headers and code
    bias = base - headers.link_base
    start, end = (edge + bias for edge in code)
    names, symbols = bytearray(1), bytearray(_SYMBOL.size)
    for address, (name, size) in _exported_functions(memory, headers, bias).items():
        if start <= address < end:
            symbols += _SYMBOL.pack(len(names), _GLOBAL_FUNCTION, 0, 1, address, size)
            names += name + b"\0"
    unwind_at = _unwind_address(memory, headers, base)
    # On aarch64 the tables share the code's segment, and gdb drops sections that overlap.
    end = unwind_at if start < unwind_at < end else end
    sections = [
        _Section(b".text", _NOBITS, flags=_CODE, address=start, size=end - start),
        _Section(b".eh_frame", _PROGBITS, _unwind_tables(memory, unwind_at), _ALLOCATED, unwind_at),
        _Section(b".symtab", _SYMTAB, bytes(symbols), link=4),
        _Section(b".strtab", _STRTAB, bytes(names)),
    ]
    return _pack_elf(memory.read(base, 24), sections)


def _code_range(headers: ElfHeaders) -> tuple[int, int] | None:
    code = [load for load in headers.loads if load.flags & EXECUTABLE]
    return (min(load.address for load in code), max(load.end for load in code)) if code else None


def _unwind_address(memory: CoreMemory, headers: ElfHeaders, base: int) -> int:
    index = headers.first(PT_GNU_EH_FRAME)
    at = base + index.address - headers.link_base if index else 0
    head = memory.read(at, 8)
    if not index or len(head) < 8 or not head.startswith(_VERSION_1_WITH_RELATIVE_POINTER):
        return 0
    address = at + 4 + int.from_bytes(head[4:], "little", signed=True)
    return address if memory.read(address, 4).strip(b"\0") else 0


def _unwind_tables(memory: CoreMemory, address: int) -> bytes:
    """Returns the unwind records at `address`. Each begins with its length, and an empty one ends them."""
    mapping = memory.mapping_at(address)
    data = memory.read(address, min(mapping.end - address, MAX_TABLE_BYTES)) if mapping else b""
    end = 0
    while (length := int.from_bytes(data[end : end + 4], "little")) and end + 4 + length <= len(data):
        end += 4 + length
    return data[:end] + bytes(4)


def _exported_functions(memory: CoreMemory, headers: ElfHeaders, bias: int) -> dict[int, tuple[bytes, int]]:
    """Returns each function's name and size by address. Of several names, the public one wins."""
    symbols = list(_dynamic_symbols(memory, headers, bias))
    symbols.sort(key=lambda symbol: (len(symbol[0]) - len(symbol[0].lstrip(b"_")), len(symbol[0])))
    return {address: (name, size) for name, address, size in reversed(symbols)}


def _dynamic_symbols(memory: CoreMemory, headers: ElfHeaders, bias: int) -> Iterator[tuple[bytes, int, int]]:
    tags = read_dynamic_tags(memory, headers, bias + headers.link_base)

    def address_of(tag: int) -> int:
        # QNX leaves these as the linker wrote them; glibc relocates them.
        value = tags.get(tag, 0)
        return value + bias if 0 < value < bias else value

    if not (address_of(_DT_SYMTAB) and address_of(_DT_STRTAB)):
        return
    count = _symbol_count(memory, address_of(_DT_HASH), address_of(_DT_GNU_HASH))
    names = memory.read(address_of(_DT_STRTAB), min(tags.get(_DT_STRSZ, 0), MAX_TABLE_BYTES))
    table = memory.read(address_of(_DT_SYMTAB), min(count, MAX_SYMBOLS) * _SYMBOL.size)
    whole_entries = table[: len(table) - len(table) % _SYMBOL.size]
    for at, kind, _, section, value, size in _SYMBOL.iter_unpack(whole_entries):
        if kind & 0xF in _FUNCTION_TYPES and section and size:
            yield names[at : at + 512].partition(b"\0")[0], value + bias, size


def _symbol_count(memory: CoreMemory, hash_at: int, gnu_hash_at: int) -> int:
    """Works out the length of the symbol table, which nothing states, from either hash table."""

    def words(at: int, count: int) -> tuple[int, ...]:
        data = memory.read(at, 4 * min(count, MAX_SYMBOLS))
        return struct.unpack_from(f"<{len(data) // 4}I", data)

    if hash_at and len(head := words(hash_at, 2)) == 2:
        return head[1]
    if not gnu_hash_at or len(head := words(gnu_hash_at, 3)) < 3:
        return 0
    bucket_count, first_hashed, filter_words = head
    buckets_at = gnu_hash_at + 16 + 8 * filter_words
    last_chain = max(words(buckets_at, bucket_count), default=0)
    if last_chain < first_hashed:
        return first_hashed
    chain = words(buckets_at + 4 * (bucket_count + last_chain - first_hashed), 1024)
    return last_chain + next((length for length, value in enumerate(chain, 1) if value & 1), 0)


def _pack_elf(identity: bytes, sections: list[_Section]) -> bytes:
    names = b"\0" + b"".join(section.name + b"\0" for section in sections) + b".shstrtab\0"
    sections = [*sections, _Section(b".shstrtab", _STRTAB, names)]
    body, table = bytearray(), bytearray(_SECTION.size)
    for section in sections:
        is_symbols = section.kind == _SYMTAB
        name_at = names.index(b"\0" + section.name + b"\0") + 1
        size = len(section.data) if section.size is None else section.size
        place = (section.address % 2**64, HEADER_SIZE + len(body), size % 2**64)
        details = (section.link, is_symbols, 1, _SYMBOL.size * is_symbols)
        table += _SECTION.pack(name_at, section.kind, section.flags, *place, *details)
        body += section.data + bytes(-len(section.data) % 8)
    layout = (HEADER_SIZE, 0, 0, _SECTION.size, len(sections) + 1, len(sections))
    return identity + struct.pack("<QQQI6H", 0, 0, HEADER_SIZE + len(body), 0, *layout) + body + table
