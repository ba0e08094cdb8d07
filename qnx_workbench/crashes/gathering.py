"""Collects from gdb and the core what the rules for causes need, and finds the signal to lead with."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from qnx_workbench.crashes.causes import aborts, jumps, signals, terminations
from qnx_workbench.crashes.causes.evidence import Evidence
from qnx_workbench.crashes.causes.summary import Crash, cause_of
from qnx_workbench.crashes.instructions import decode, number_at, registers_used
from qnx_workbench.crashes.line_values import with_line_values
from qnx_workbench.debugger.expressions import read_values
from qnx_workbench.debugger.phases import address_of, describe_phase, is_exiting, is_signal_frame, phase_of
from qnx_workbench.debugger.stacks import StackReader
from qnx_workbench.elf.core_facts import CoreFacts, Signal
from qnx_workbench.elf.core_memory import PAGE, CoreMemory, read_dynamic_tags, read_headers
from qnx_workbench.model.crashes import Frame

_MAX_NESTED_HANDLERS = 4
_MAX_MEASURED_FRAMES = 16
_MAX_CONSTRUCTORS = 256
_DT_INIT_ARRAY, _DT_INIT_ARRAYSZ = 25, 27
_STACK_BYTES_SCANNED = 8192
# The Itanium ABI's unwind header begins with its vendor. The type lies before it, and the object after.
_VENDORS = (b"GNUCC++\0"[::-1], b"CLNGC++\0"[::-1])
_TYPE_AT, _MESSAGE_AT = -80, 40
_WITH_MESSAGE = re.compile(
    r"std::((logic|domain|length|runtime|range|overflow|underflow|system)_error|invalid_argument|out_of_range)"
)


class EvidenceCollector:
    """Collects the evidence of one crash. It asks only what is needed, since each question takes time."""

    def __init__(self, reader: StackReader, memory: CoreMemory, facts: CoreFacts, stderr: str) -> None:
        self._reader = reader
        self._memory = memory
        self._facts = facts
        self._stderr = stderr
        self._tid = facts.threads[0].tid

    async def find_crash(self, frames: Sequence[Frame], others: Mapping[int, Sequence[Frame]]) -> Crash:
        """Collects the evidence from the faulting thread's `frames`, but for what `add_values` adds."""
        last = await self._evidence(frames, self._facts.signal)
        first, in_handler = await self._before_the_handler(last) or (_unless_raised_again(last), None)
        constructors = await self._constructors(first.frames)
        first = replace(first, phase=phase_of(first.frames, constructors))
        exiting = ((tid, stack) for tid, stack in others.items() if is_exiting(stack))
        return Crash(
            first=first,
            in_handler=in_handler,
            phase_words=describe_phase(first.frames, constructors),
            exiting=None if is_exiting(frames) else next(exiting, None),
        )

    async def add_values(self, crash: Crash, detailed: Sequence[Frame]) -> Crash:
        """Adds the values on the user's line. `detailed` is the same stack, now with source lines."""
        by_level = {frame.level: frame for frame in detailed}

        async def completed(evidence: Evidence) -> Evidence:
            frames = [by_level[frame.level] for frame in evidence.frames]
            return await with_line_values(self._reader, replace(evidence, frames=frames))

        in_handler = crash.in_handler and await completed(crash.in_handler)
        return replace(crash, first=await completed(crash.first), in_handler=in_handler)

    async def _before_the_handler(self, last: Evidence) -> tuple[Evidence, Evidence] | None:
        """Returns the evidence of what a handler on the stack was called for, and of its own end."""
        frames = last.frames
        boundaries = [index for index, frame in enumerate(frames[:-1]) if is_signal_frame(frame)]
        if last.signal is None or last.signal.sender not in (None, self._facts.pid):
            return None
        if not boundaries:
            return _before_the_terminate_handler(last)
        for index in boundaries[::-1][:_MAX_NESTED_HANDLERS]:
            interrupted = await self._evidence(frames[index + 1 :], None)
            handler = replace(last, frames=frames[:index], phase="signal_handler")
            if signal := _signal_proved_by(interrupted):
                return await self._with_abort_reason(replace(interrupted, signal=signal)), handler
        if cause_of(handler).kind not in ("abort_called", "raised"):
            return None  # The handler's own fault is all that is known to be one.
        # A handler that raises a fault's signal passes on the one that it got.
        passed_on = Signal(number=0, name=last.signal.name) if last.signal.name in signals.FAULTS else None
        return replace(interrupted, signal=passed_on), handler

    async def _evidence(self, frames: Sequence[Frame], signal: Signal | None) -> Evidence:
        facts, thread = self._facts, self._facts.threads[0]
        level = frames[0].level if frames else 0
        pc = address_of(frames[0]) if level else thread.pc
        text = await self._reader.instruction_at(pc)
        wanted = [] if signal and signal.name == "SIGABRT" else registers_used(text or "", facts.arch)
        registers = await self._reader.registers(self._tid, level, wanted)
        sp = registers.get("sp", thread.sp)
        evidence = Evidence(
            facts=facts,
            signal=signal,
            frames=frames,
            pc=pc,
            sp=sp,
            read=self._memory.read,
            instruction=decode(text, facts.arch, registers, self._memory.read) if text else None,
            returned_to=_returned_to(pc, registers.get("x30"), number_at(self._memory.read, sp - 8)),
            stderr=self._stderr,
        )
        if evidence.address is not None and evidence.address >= sp - PAGE:
            evidence = replace(evidence, stack_pointers=await self._stack_pointers(frames))
        return await self._with_abort_reason(evidence)

    async def _with_abort_reason(self, evidence: Evidence) -> Evidence:
        """Adds what the C and C++ runtimes leave in memory as they abort, since a daemon has no stderr."""
        if not evidence.signal_is("SIGABRT"):
            return evidence
        # glibc keeps a message for debuggers, after a four-byte size.
        [address] = (await read_values(self._reader.gdb, ["*(unsigned long *) &__abort_msg"])).values()
        message = self._memory.text(int(address) + 4) if address.isdigit() and int(address) else ""
        return replace(evidence, libc_message=message, exception=await self._exception(evidence.sp))

    async def _exception(self, sp: int) -> str | None:
        """Returns the type and message of an exception, if the top of the stack points to exactly one."""
        gdb, memory = self._reader.gdb, self._memory
        found = {word for word in memory.words(sp, _STACK_BYTES_SCANNED) if memory.read(word, 8) in _VENDORS}
        if len(found) != 1:
            return None
        [header] = found
        [type_info] = (await read_values(gdb, [f"(void *) {memory.word(header + _TYPE_AT):#x}"])).values()
        message = memory.text(memory.word(header + _MESSAGE_AT), 300)
        if not (named := re.search(r"<typeinfo for ([^@]+?)(@.*)?>$", type_info)):
            return None
        return f"{named[1]}: {message}" if message and _WITH_MESSAGE.fullmatch(named[1]) else named[1]

    async def _stack_pointers(self, frames: Sequence[Frame]) -> list[int]:
        """Returns the stack pointers of the first frames, as far as they follow each other on one stack."""
        pointers: list[int] = []
        for frame in frames[:_MAX_MEASURED_FRAMES]:
            if is_signal_frame(frame) or frame.level != frames[0].level + len(pointers):
                break
            if not (registers := await self._reader.registers(self._tid, frame.level, ["sp"])):
                return []
            pointers.append(registers["sp"])
        return pointers

    async def _constructors(self, frames: Sequence[Frame]) -> list[str]:
        """Names the functions in the program's .init_array, if the stack may begin with one of them."""
        program, names = self._facts.program, {frame.function for frame in frames}
        if not program or "main" in names or "_start" not in names or phase_of(frames):
            return []
        if not (headers := read_headers(self._memory, program.base)):
            return []
        tags = read_dynamic_tags(self._memory, headers, program.base)
        array_at = program.base - headers.link_base + tags.get(_DT_INIT_ARRAY, 0)
        entries = self._memory.words(array_at, min(tags.get(_DT_INIT_ARRAYSZ, 0), 8 * _MAX_CONSTRUCTORS))
        values = await read_values(self._reader.gdb, [f"(void *) {entry:#x}" for entry in entries])
        return [found[1] for value in values.values() if (found := re.search(r"<([^(]+).*>$", value))]


def _returned_to(pc: int, x30: int | None, below_sp: int | None) -> int | None:
    """Returns the return address that `pc` came from: x30 on aarch64, and the word below sp on x86_64."""
    if x30 is not None:
        # The program counter lacks the top byte.
        return None if (x30 - pc) % 2**56 else x30
    # A zero in the stack is too common to prove anything.
    return pc if pc and below_sp == pc else None


def _signal_proved_by(evidence: Evidence) -> Signal | None:
    """Returns the signal that the thread must have got here, since a core records only the last one."""
    instruction = evidence.instruction
    if evidence.passes_through(aborts.ABORT) and evidence.passes_through(signals.RAISES):
        name = "SIGABRT"
    elif evidence.access or jumps.bad_target(evidence) is not None:
        name = "SIGSEGV"
    elif instruction and instruction.divisor == 0:
        name = "SIGFPE"
    elif instruction and instruction.is_trap:
        name = "SIGTRAP" if instruction.mnemonic == "brk" else "SIGILL"
    else:
        return None
    return Signal(number=0, name=name)


def _unless_raised_again(last: Evidence) -> Evidence:
    """Restores a fault that its handler raised again, which arrives back at the faulty instruction."""
    signal = last.signal
    if not (signal and signal.sender == last.facts.pid and signal.name in signals.FAULTS):
        return last
    proved = _signal_proved_by(last)
    return replace(last, signal=proved) if proved and proved.name == signal.name else last


def _before_the_terminate_handler(last: Evidence) -> tuple[Evidence, Evidence] | None:
    """Splits the stack at a std::set_terminate handler, the only user code that runs above a throw."""
    if not (last.signal_is("SIGABRT") and last.user_frame):
        return None
    for index, frame in enumerate(last.frames):
        is_runtime = re.search(f"{terminations.TERMINATES}|{terminations.THROWS}", frame.function or "")
        if is_runtime and frame.level > last.user_frame.level:
            own = max(at for at, inner in enumerate(last.frames[:index]) if inner.user_code)
            return replace(last, frames=last.frames[own + 1 :]), replace(last, frames=last.frames[: own + 1])
    return None
