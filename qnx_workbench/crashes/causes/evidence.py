"""What is known of one signal, and what a rule makes of it."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from qnx_workbench.crashes.instructions import Access, Instruction, Read, signed
from qnx_workbench.debugger.phases import innermost_own
from qnx_workbench.elf.core_facts import CoreFacts, Signal
from qnx_workbench.elf.core_memory import EXECUTABLE, READABLE, WRITABLE
from qnx_workbench.model.crashes import Frame, Phase

MAX_QUOTE_CHARACTERS = 300
MAX_OFFSET = 1024 * 1024
"""How far from a pointer a fault may lie, and still be put down to that pointer."""
_WIDEST_ACCESS = 64


@dataclass(frozen=True, slots=True)
class Cause:
    """What a rule concludes: the words that end a summary, and what the user should do next."""

    text: str
    next_step: str | None = None
    needs_sanitizer: bool = False
    """Memory was probably damaged earlier, at a place that no core shows."""
    kind: Literal["abort_called", "raised", "other"] = "other"
    """Tells the two ways in which a handler ends the program on purpose from every other cause."""


@dataclass(frozen=True, slots=True)
class Element:
    """An element of an array that the user's line names, as `samples[at]`."""

    expression: str
    address: int
    array: int
    index_name: str
    index: int


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """All that the rules may know about one signal: its stack, its instruction and the line's values."""

    facts: CoreFacts
    signal: Signal | None
    frames: Sequence[Frame]
    """The stack from where the signal struck, outwards."""
    pc: int
    sp: int
    read: Read = lambda address, count: b""
    instruction: Instruction | None = None
    returned_to: int | None = None
    """The return address that the program counter was taken from, if it was."""
    stack_pointers: Sequence[int] = ()
    """The stack pointers of the first frames, read only where the fault may lie in the stack."""
    phase: Phase | None = None
    stderr: str = ""
    libc_message: str = ""
    """What glibc left in the core as it aborted. Unlike stderr, the program cannot have written it."""
    exception: str | None = None
    pointers: Mapping[str, int] = field(default_factory=dict)
    """The value of each pointer that the user's line uses."""
    only_passed: Collection[str] = ()
    """The pointers that the line hands to a function, and does not follow itself."""
    divisors: Mapping[str, int] = field(default_factory=dict)
    elements: Sequence[Element] = ()
    vtables: Mapping[str, int] = field(default_factory=dict)
    """The vtable pointers of the objects that `pointers` lead to, where the fault lies near one."""
    zeroed_globals: Sequence[str] = ()
    """Before main: the globals that hold nothing but zeros, and that the fault can have come from."""

    @cached_property
    def user_frame(self) -> Frame | None:
        return innermost_own(self.frames)

    @cached_property
    def library_frames(self) -> Sequence[Frame]:
        """The frames between the signal and the user's code."""
        return self.frames[: self.frames.index(self.user_frame)] if self.user_frame else self.frames

    def passes_through(self, pattern: str) -> Frame | None:
        """Returns the innermost of the library frames whose function matches."""
        return next((call for call in self.library_frames if re.search(pattern, call.function or "")), None)

    def signal_is(self, *names: str) -> bool:
        return self.signal is not None and self.signal.name in names

    @property
    def code_name(self) -> str:
        return (self.signal and self.signal.code_name) or ""

    @property
    def recorded_address(self) -> int | None:
        return self.signal.address if self.signal else None

    @cached_property
    def access(self) -> Access | None:
        """The memory access that faulted. With no recorded address, it is the first that cannot succeed."""
        accesses = self.instruction.accesses if self.instruction else ()
        recorded = self.recorded_address
        for access in accesses if recorded is not None else ():
            # aarch64 leaves the top byte out of the address that it reports.
            if 0 <= signed((recorded or 0) - access.address, 56) < _WIDEST_ACCESS:
                return access
        # A fault that has no address may be recorded with a zero.
        return None if recorded else next(filter(self._must_fault, accesses), None)

    @cached_property
    def address(self) -> int | None:
        """Where the fault lies, by the core's record or else by the instruction."""
        recorded = self.recorded_address
        if self.access and not (recorded and 0 <= recorded - self.access.address < _WIDEST_ACCESS):
            return self.access.address
        return recorded

    @cached_property
    def bad_pointers(self) -> Mapping[str, int]:
        """The pointers on the line that lead to no memory and lie nearest to the fault. All are equal."""
        if self.address is None:
            return {}
        distances = {
            name: abs(offset)
            for name, value in self.pointers.items()
            if self._may_be_used(name)
            and not self.is_mapped(value)
            and -4096 < (offset := signed(self.address - value)) < MAX_OFFSET
        }
        nearest = min(distances, key=distances.__getitem__, default=None)
        blamed = self.pointers[nearest] if nearest else None
        return {name: value for name, value in self.pointers.items() if value == blamed}

    def is_mapped(self, address: int) -> bool:
        # Some cores leave out what a file holds, so an object's range counts too.
        return bool(self.facts.mapping_at(address) or self.facts.object_at(address))

    def is_code(self, address: int) -> bool:
        mapping = self.facts.mapping_at(address)
        if mapping:
            return bool(mapping.flags & EXECUTABLE)
        return not self.facts.mappings or self.facts.object_at(address) is not None

    def is_misaligned(self, access: Access) -> bool:
        return bool(self.instruction and access.address % self.instruction.alignment)

    def _may_be_used(self, pointer: str) -> bool:
        """Whether a pointer can be to blame. A NULL argument can only if the instruction used a NULL."""
        is_null_used = not self.access or 0 in (self.access.base, self.access.address)
        return is_null_used or pointer not in self.only_passed or self.pointers[pointer] != 0

    def _must_fault(self, access: Access) -> bool:
        mapping = self.facts.mapping_at(access.address)
        if mapping is None:
            return access.is_write or not self.is_mapped(access.address) or self.is_misaligned(access)
        # QNX's dumper lists the guard of a stack, with no contents.
        is_near_stack = abs(access.address - self.sp) < MAX_OFFSET
        is_guard = self.facts.os == "qnx" and not mapping.stored and is_near_stack
        is_allowed = mapping.flags & (WRITABLE if access.is_write else READABLE)
        return is_guard or not is_allowed or self.is_misaligned(access)


CauseRule = Callable[[Evidence], Cause | None]


def last_match(pattern: re.Pattern[str], text: str) -> list[str]:
    """Returns the groups that took part in the last match, or else the match itself."""
    matches = list(pattern.finditer(text))
    if not matches:
        return []
    parts = [group for group in matches[-1].groups() if group] or [matches[-1][0]]
    return [part.strip()[:MAX_QUOTE_CHARACTERS] for part in parts]


def current_line(frame: Frame | None) -> str:
    """Returns the text of the frame's own source line, which is empty where that is not known."""
    return "".join(line.text for line in (frame and frame.source) or () if line.current)


def subject(names: Sequence[str]) -> str:
    """Returns "`a` is" or "`a` and `b` are", since a core does not tell which equal value was used."""
    return f"{' and '.join(f'`{name}`' for name in names)} {'are' if names[1:] else 'is'}"


def short_name(function: str) -> str:
    """Strips a library's function of its template arguments, parameters and inline namespaces."""
    name, keyword, operator = function.partition("::operator")
    while (shorter := re.sub(r"<[^<>]*>|\([^()]*\)( const)?$|::__(cxx11|\d)(?=::)", "", name)) != name:
        name = shorter
    symbol = re.match(r"\(\)|<<=?|<=?|[^(<]*", operator)
    return (name + keyword + (symbol[0] if symbol else ""))[:MAX_QUOTE_CHARACTERS]
