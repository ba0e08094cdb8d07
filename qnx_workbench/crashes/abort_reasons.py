"""What the C and C++ runtimes leave in memory when they abort. A daemon has no stderr to read it from."""

import re

from qnx_workbench.debugger.expressions import read_values
from qnx_workbench.debugger.gdb import Gdb
from qnx_workbench.elf.core_memory import CoreMemory

_STACK_BYTES_SCANNED = 8192
# The Itanium ABI's unwind header begins with its vendor. The type lies before it, and the object after.
_VENDORS = (b"GNUCC++\0"[::-1], b"CLNGC++\0"[::-1])
_TYPE_AT, _MESSAGE_AT = -80, 40
_WITH_MESSAGE = re.compile(
    r"std::((logic|domain|length|runtime|range|overflow|underflow|system)_error|invalid_argument|out_of_range)"
)


async def abort_message(gdb: Gdb, memory: CoreMemory) -> str:
    """Returns the message that glibc keeps for debuggers as it aborts. It follows a four-byte size."""
    [address] = (await read_values(gdb, ["*(unsigned long *) &__abort_msg"])).values()
    return memory.text(int(address) + 4) if address.isdigit() and int(address) else ""


async def exception_in_flight(gdb: Gdb, memory: CoreMemory, sp: int) -> str | None:
    """Returns the type and message of an exception, if the top of the stack points to exactly one."""
    headers = {word for word in memory.words(sp, _STACK_BYTES_SCANNED) if memory.read(word, 8) in _VENDORS}
    if len(headers) != 1:
        return None
    [header] = headers
    [type_info] = (await read_values(gdb, [f"(void *) {memory.word(header + _TYPE_AT):#x}"])).values()
    message = memory.text(memory.word(header + _MESSAGE_AT), 300)
    named = re.search(r"<typeinfo for ([^@]+?)(@.*)?>$", type_info)
    if named is None:
        return None
    return f"{named[1]}: {message}" if message and _WITH_MESSAGE.fullmatch(named[1]) else named[1]
