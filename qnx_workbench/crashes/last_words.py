"""What the C and C++ runtimes leave in memory when they abort. A daemon has no stderr to read it from."""

import re
import struct

from qnx_workbench.debugger.gdb import Gdb, quote
from qnx_workbench.elf.core_memory import CoreMemory

_STACK_BYTES_SCANNED = 8192
# The Itanium ABI's unwind header begins with its vendor. The type lies before it, and the object after.
_VENDORS = (b"GNUCC++\0"[::-1], b"CLNGC++\0"[::-1])
_TYPE_AT, _MESSAGE_AT = -80, 40
_WITH_MESSAGE = re.compile(
    r"std::((logic|domain|length|runtime|range|overflow|underflow|system)_error|invalid_argument|out_of_range)"
)


async def abort_message(gdb: Gdb, memory: CoreMemory) -> str:
    """glibc keeps its last words for debuggers, after a four-byte size."""
    address = await _value(gdb, "*(unsigned long *) &__abort_msg")
    return memory.text(int(address) + 4) if address.isdigit() and int(address) else ""


async def exception_in_flight(gdb: Gdb, memory: CoreMemory, sp: int) -> str | None:
    """Its type and message, if the top of the stack points to exactly one exception."""
    stack = memory.read(sp & ~7, _STACK_BYTES_SCANNED)
    words = set(struct.unpack_from(f"<{len(stack) // 8}Q", stack))
    headers = [word for word in words if memory.read(word, 8) in _VENDORS]
    if len(headers) != 1:
        return None
    type_at = memory.word(headers[0] + _TYPE_AT)
    message = memory.text(memory.word(headers[0] + _MESSAGE_AT), 300)
    named = re.search(r"<typeinfo for ([^@]+?)(@.*)?>$", await _value(gdb, f"(void *) {type_at:#x}"))
    if named is None:
        return None
    return f"{named[1]}: {message}" if message and _WITH_MESSAGE.fullmatch(named[1]) else named[1]


async def _value(gdb: Gdb, expression: str) -> str:
    return str((await gdb.ask(f"-data-evaluate-expression {quote(expression)}")).fields.get("value", ""))
