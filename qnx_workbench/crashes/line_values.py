"""Reads the values that the user's line works with, so that a rule can name the one behind the fault."""

import re
from collections.abc import Sequence
from dataclasses import replace

from qnx_workbench.crashes import operands
from qnx_workbench.crashes.causes.evidence import Element, Evidence, current_line, short_name
from qnx_workbench.crashes.instructions import number_at
from qnx_workbench.debugger.expressions import parse_integer, read_values
from qnx_workbench.debugger.phases import builds_globals
from qnx_workbench.debugger.stacks import StackReader
from qnx_workbench.elf.core_memory import PAGE
from qnx_workbench.model.crashes import Frame

_MAX_OPERANDS = 12
_MAX_GLOBAL_BYTES = 64 * 1024
# unique_ptr and shared_ptr, of libstdc++ and of libc++. Each begins with its pointer.
_SMART_POINTER = re.compile(r"\{(_M_t = \{(<std::__uniq_ptr|_M_t = )|<std::__shared_ptr<|__ptr_ = )")
_CONSTRUCTOR = re.compile(r"\b(\w+)::\1$")
_OBJECT_OR_NULL = re.compile(r"\{(<|[\w.]+ = )|0x0$")


async def with_line_values(reader: StackReader, evidence: Evidence) -> Evidence:
    frame = evidence.user_frame
    if not (frame and evidence.signal_is("SIGSEGV", "SIGBUS", "SIGFPE")):
        return evidence
    line = _Line(reader, evidence, frame)
    if evidence.signal_is("SIGFPE"):
        evidence = replace(evidence, divisors={} if evidence.library_frames else await line.divisors())
    else:
        pointers = await line.pointers()
        followed = {"this", *operands.pointers(current_line(frame), in_callee=False)}
        evidence = replace(evidence, pointers=pointers, only_passed=pointers.keys() - followed)
        evidence = replace(evidence, vtables=await line.vtables(evidence), elements=await line.elements())
    if any(map(builds_globals, evidence.frames)):
        evidence = replace(evidence, zeroed_globals=await _zeroed_globals(reader, evidence))
    return evidence


async def _zeroed_globals(reader: StackReader, evidence: Evidence) -> list[str]:
    """Names the globals that the fault's zero can come from: used on the line, or a caller's `this`."""
    innermost, *callers = [frame for frame in evidence.frames if frame.user_code]
    line = _Line(reader, evidence, innermost)
    found = await line.zeroed_globals()
    this = evidence.pointers.get("this")
    # A constructor's own object is bound to be unfinished.
    is_method = this is not None and not _CONSTRUCTOR.search(short_name(innermost.label))
    for frame in callers[:2] if is_method else ():
        outer = await _Line(reader, evidence, frame).zeroed_globals()
        found |= {name: extent for name, extent in outer.items() if this in (0, extent.start)}
    blamed = [name for name in evidence.bad_pointers if name != "this"]
    places = await line.addresses_of(blamed)
    return [name for name, extent in found.items() if not blamed or any(place in extent for place in places)]


class _Line:
    """Reads from gdb the values of the expressions on one frame's source line."""

    def __init__(self, reader: StackReader, evidence: Evidence, frame: Frame) -> None:
        self._gdb = reader.gdb
        self._frame_options = reader.frame_options(evidence.facts.threads[0].tid, frame.level)
        self._evidence = evidence
        self._is_method = "::" in frame.label
        self._text = current_line(frame)

    async def divisors(self) -> dict[str, int]:
        values = await self._values(operands.divisors(self._text)[:_MAX_OPERANDS])
        return {name: number for name, text in values.items() if (number := parse_integer(text)) is not None}

    async def pointers(self) -> dict[str, int]:
        names = operands.pointers(self._text, in_callee=bool(self._evidence.library_frames))[:_MAX_OPERANDS]
        values = await self._values([*names, *(["this"] if self._is_method else [])])
        smart = {f"*(void **) &{name}": name for name, value in values.items() if _SMART_POINTER.match(value)}
        values |= {smart[inner]: value for inner, value in (await self._values(list(smart))).items()}
        return {name: address for name, value in values.items() if (address := _address(value)) is not None}

    async def vtables(self, evidence: Evidence) -> dict[str, int]:
        if (fault := evidence.address) is None:
            return {}
        suspects = {}
        for name, value in evidence.pointers.items():
            first = number_at(evidence.read, value)
            if first is not None and 0 <= fault - first < PAGE and not evidence.is_mapped(first):
                suspects[name] = first
        objects = await self._values([f"*{name}" for name in suspects])
        return {name: first for name, first in suspects.items() if "_vptr" in objects[f"*{name}"]}

    async def elements(self) -> list[Element]:
        pairs = operands.elements(self._text)[:_MAX_OPERANDS] if (self._evidence.address or 0) >= PAGE else []
        found = []
        for array, index_name in pairs:
            expression = f"{array}[{index_name}]"
            values = await self._values([f"&{expression}", f"&{array}[0]", index_name])
            address, start = _address(values[f"&{expression}"]), _address(values[f"&{array}[0]"])
            index = parse_integer(values[index_name])
            if address is not None and start is not None and index is not None:
                found.append(Element(expression, address, start, index_name, index))
        return found

    async def addresses_of(self, names: Sequence[str]) -> list[int]:
        values = await self._values([f"&{name}" for name in names])
        return list(filter(None, map(_address, values.values())))

    async def zeroed_globals(self) -> dict[str, range]:
        """Returns where the line's all-zero globals lie. gdb follows a global's address with its name."""
        names = operands.variables(self._text)[:_MAX_OPERANDS]
        values = await self._values(
            [form for name in names for form in (name, f"&{name}", f"sizeof({name})")]
        )
        found, read = {}, self._evidence.read
        for name in names:
            address, size = _address(values[f"&{name}"]), parse_integer(values[f"sizeof({name})"])
            is_global = re.search(rf"(<|::){name}(\[abi:\w+\])?>$", values[f"&{name}"])
            is_candidate = is_global and _OBJECT_OR_NULL.match(values[name])
            # A core may leave out the pages that were never touched, which hold zeros.
            if address and size and is_candidate and not any(read(address, min(size, _MAX_GLOBAL_BYTES))):
                found[name] = range(address, address + size)
        return found

    async def _values(self, expressions: Sequence[str]) -> dict[str, str]:
        return await read_values(self._gdb, expressions, self._frame_options)


def _address(value: str) -> int | None:
    found = re.match(r"0x[0-9a-f]+\b", value)
    return int(found[0], 16) if found else None
