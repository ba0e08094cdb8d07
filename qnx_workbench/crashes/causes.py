"""The likely cause of a crash, in a sentence that says no more than the evidence does."""

import hashlib
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from qnx_workbench.crashes.folding import recursion_of
from qnx_workbench.model.crashes import Frame
from qnx_workbench.platforms.core_facts import CoreFacts, Signal
from qnx_workbench.platforms.core_memory import EXECUTABLE, PAGE, READABLE, WRITABLE

DESCRIPTIONS = {
    "SIGABRT": "Aborted",
    "SIGBUS": "Bus error",
    "SIGEMT": "Emulator trap, or the owner of a mutex died",
    "SIGFPE": "Arithmetic exception",
    "SIGILL": "Illegal instruction",
    "SIGQUIT": "Quit",
    "SIGSEGV": "Segmentation fault",
    "SIGSYS": "Bad system call",
    "SIGTRAP": "Trace or breakpoint trap",
    "SIGXCPU": "CPU time limit exceeded",
    "SIGXFSZ": "File size limit exceeded",
}
_BY_CODE = {
    "BUS_ADRALN": "misaligned memory access",
    "BUS_ADRERR": "access to mapped memory with nothing behind it, as past the end of a file",
    "BUS_ENDOBJ": "access past the end of a mapped object",
    "FPE_INTOVF": "integer overflow",
    "FPE_FLTDIV": "floating-point division by zero",
    "FPE_FLTOVF": "floating-point overflow",
    "FPE_FLTINV": "invalid floating-point operation",
    "ILL_PRVOPC": "privileged instruction",
}
_HANDLER = "<signal handler called>"
_MAX_STACK_FRAME_BYTES = 256 * 1024 * 1024
_MAX_QUOTE_CHARACTERS = 300
_THROWN = (
    re.compile(r"terminate called after throwing an instance of '(.+)'(?:\s+what\(\):\s+(.*))?"),
    re.compile(r"terminating (?:with|due to) uncaught exception of type (.+?)(?:: (.*))?$", re.M),
)
_ASSERTION = re.compile(r"Assertion `(.*)' failed|:\d+ (.*) -- assertion failed|Assertion failed: (.*) \(")
_HEAP = re.compile(
    r"^(?:(?:free|malloc|realloc|munmap_chunk|malloc_\w+)\(\): |double free|corrupted ).*", re.M
)
_SANITIZER = re.compile(r"ERROR: (\w+Sanitizer): (?:attempting )?([\w-]+)")


@dataclass(frozen=True, kw_only=True)
class Evidence:
    facts: CoreFacts
    frames: Sequence[Frame] = ()
    """Of the faulting thread."""
    instruction: str | None = None
    last_words: str = ""
    """The end of stderr, and what the C library left in the core as it aborted."""
    exception: str | None = None
    operands: Mapping[str, str] = field(default_factory=dict)
    """The values of the pointers and divisors on the user's line."""

    @property
    def at_fault(self) -> Sequence[Frame]:
        """The frames, without a handler that only raised the fault's signal again."""
        names = [each.function for each in self.frames]
        signal = self.facts.signal
        if signal and signal.name != "SIGABRT" and _HANDLER in names:
            handler = names.index(_HANDLER)
            if any(re.search(r"raise$|kill$|SignalKill", name or "") for name in names[:handler]):
                return self.frames[handler + 1 :] or self.frames
        return self.frames

    @property
    def user_frame(self) -> Frame | None:
        return next((each for each in self.at_fault if each.user_code), None)

    def passes_through(self, pattern: str) -> bool:
        """Whether such a function lies between the user's code and the signal."""
        below = self.user_frame.level if self.user_frame else len(self.frames)
        return any(re.search(pattern, each.function or "") for each in self.frames[:below])

    def operands_that_are(self, wanted: str) -> str | None:
        """As "`a` is", or "`a` and `b` are": the core does not tell which of several was used."""
        names = [f"`{name}`" for name, value in self.operands.items() if value == wanted]
        return f"{' and '.join(names)} {'are' if names[1:] else 'is'}" if names else None


def summarise(evidence: Evidence, *, handled: bool = False) -> str:
    facts, signal = evidence.facts, evidence.facts.signal
    where = f"{_location(evidence)}, thread {facts.threads[0].tid}".removeprefix(",")
    if signal is None:
        return f"{facts.program_name} was dumped with no signal recorded{where}."
    cause = _cause(evidence, signal) or DESCRIPTIONS.get(signal.name, "no cause is recorded").lower()
    return (
        f"{facts.program_name} {'got' if handled else 'died of'} {signal.name}{where}: {cause.rstrip('.')}."
    )


def signature_of(evidence: Evidence) -> str:
    """Free of addresses, pids and thread numbers, which change between repeats."""
    facts = evidence.facts
    # An overflow strikes at any point of its recursion.
    places: Sequence[object] = recursion_of(evidence.frames) if _overflowed_stack(facts) else ()
    if not places:
        frames = [each for each in evidence.at_fault if each.user_code][:3] or evidence.frames[:3]
        pcs = [int(each.address or "0", 16) for each in frames] or [facts.threads[0].pc]
        named = [(each.function, each.line) for each in frames if each.line]
        places = named or [pc - loaded.base if (loaded := facts.object_at(pc)) else None for pc in pcs]
    identity = (facts.program_name, facts.signal and facts.signal.name, places)
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:12]


def _location(evidence: Evidence) -> str:
    frame = evidence.user_frame or next(iter(evidence.at_fault), None)
    if frame is None:
        return ""
    innermost = evidence.at_fault[0]
    signal = evidence.facts.signal
    # abort() always ends in the C library, which says nothing.
    if frame is innermost or not innermost.library or (signal and signal.name == "SIGABRT"):
        return f" in {_name(frame, evidence.facts)}"
    callee = evidence.frames[evidence.frames.index(frame) - 1]
    inside = (
        f"{callee.function} ({callee.library})" if callee.function and callee.library else innermost.library
    )
    return f" in {inside}, called from {_name(frame, evidence.facts)}"


def _name(frame: Frame, facts: CoreFacts) -> str:
    if frame.function and frame.file:
        return f"{frame.function} at {posixpath.basename(frame.file)}:{frame.line}"
    address = int(frame.address or "0", 16)
    loaded = facts.object_at(address)
    if frame.function:
        return f"{frame.function} ({frame.library})" if frame.library else frame.function
    return f"{loaded.name}+{address - loaded.base:#x}" if loaded else f"{address:#x}"


def _cause(evidence: Evidence, signal: Signal) -> str | None:
    if signal.sender and signal.sender != evidence.facts.pid:
        return f"the signal was sent by pid {signal.sender}, and is no fault of the program"
    if signal.name == "SIGABRT":
        return _abort_cause(evidence)
    if signal.sender is not None and evidence.at_fault is evidence.frames:
        return "the program raised the signal itself"
    if signal.name == "SIGFPE" and signal.code_name in ("FPE_INTDIV", None):
        return _division_cause(evidence, signal)
    if signal.name in ("SIGILL", "SIGTRAP") and re.match(r"ud2|brk|udf", evidence.instruction or ""):
        return "a trap instruction, as compilers emit for __builtin_trap and for undefined behaviour"
    if signal.code_name in _BY_CODE:
        return _BY_CODE[signal.code_name] + (f" at {signal.address:#x}" if signal.name == "SIGBUS" else "")
    return _memory_cause(evidence, signal) if signal.name in ("SIGSEGV", "SIGBUS") else None


def _last(pattern: re.Pattern[str], text: str) -> list[str]:
    """The groups that took part in the last match, or the match itself."""
    matches = list(pattern.finditer(text))
    if not matches:
        return []
    parts = [each for each in matches[-1].groups() if each] or [matches[-1][0]]
    return [each.strip()[:_MAX_QUOTE_CHARACTERS] for each in parts]


def _abort_cause(evidence: Evidence) -> str | None:
    # A program can print anything, so its words count only beside the frames that bear them out.
    words = evidence.last_words
    if evidence.passes_through(r"__stack_chk_fail"):
        return "stack buffer overflow: the stack protector found this function's frame overwritten"
    if evidence.passes_through(r"__chk_fail|__fortify_fail"):
        return "buffer overflow, caught by a _FORTIFY_SOURCE check"
    if evidence.passes_through(r"^_*(GI_+)?assert"):
        lines = evidence.user_frame and evidence.user_frame.source
        written = [each.text.strip() for each in lines or () if each.current and "assert" in each.text]
        return ": ".join(["failed assertion", *(_last(_ASSERTION, words) or written)])
    if evidence.passes_through(r"__cxa_(re)?throw|rethrow_exception|std::terminate|__terminate"):
        return _exception_cause(evidence)
    if evidence.passes_through(r"__[altm]san|__sanitizer") and (found := _last(_SANITIZER, words)):
        return f"{found[1]}, reported by {found[0]}"
    if evidence.passes_through(r"(^|_)(c?free|malloc|calloc|realloc)$|^operator (new|delete)"):
        message = "".join(_last(_HEAP, words))
        kind = "double free" if "double free detected" in message else "heap corruption or a bad free"
        return f"{kind} ({message})" if message else f"the allocator aborted, which suggests {kind}"
    callee = evidence.user_frame and evidence.frames[: evidence.user_frame.level][-1:]
    if not (callee and re.search(r"(^|_)abort$", callee[0].function or "")):
        # The stack is no help, as in musl, which has no unwind tables.
        last = "".join(words.strip().splitlines()[-1:])[:_MAX_QUOTE_CHARACTERS]
        if _ASSERTION.search(last) or _HEAP.search(last):
            return f'aborted after printing "{last}"'
    return "abort() was called" if evidence.passes_through(r"(^|_)abort$") else None


def _exception_cause(evidence: Evidence) -> str:
    for pattern in _THROWN:
        if found := _last(pattern, evidence.last_words):
            return f"uncaught C++ exception {': '.join(found)}"
    if evidence.exception:
        return f"uncaught C++ exception {evidence.exception}"
    return "uncaught C++ exception" if evidence.passes_through("throw") else "std::terminate was called"


def _division_cause(evidence: Evidence, signal: Signal) -> str | None:
    if zero := evidence.operands_that_are("0"):
        return f"division by zero: {zero} 0"
    if minus_one := evidence.operands_that_are("-1"):
        return f"overflow in an integer division: {minus_one} -1"
    is_division = signal.code_name or re.match(r"i?div", evidence.instruction or "")
    return "integer division by zero, or of the lowest integer by -1" if is_division else None


def _memory_cause(evidence: Evidence, signal: Signal) -> str:
    facts, address, pc = evidence.facts, signal.address, evidence.facts.threads[0].pc
    null = evidence.operands_that_are("0x0")
    if _overflowed_stack(facts):
        return _overflow_cause(evidence)
    if (evidence.instruction or "").startswith("ret") and address is None:
        return "the return address was overwritten, most likely by a buffer overflow on the stack"
    if pc == 0 and evidence.user_frame:
        return "call through a NULL function pointer"
    code = facts.mapping_at(pc)
    if facts.mappings and not facts.object_at(pc) and not (code and code.flags & EXECUTABLE):
        return f"jump to {pc:#x}, which is not code: a bad function pointer, or an overwritten return address"
    if address is None:
        return "invalid memory access; the core records no fault address" + (
            f", but {null} 0x0 on that line" if null else ""
        )
    if address < PAGE or (null and address < 256 * PAGE):
        offset = f" at offset {address:#x}" if address else ""
        return f"NULL pointer dereference{offset}" + (f" ({null} NULL)" if null else "")
    return _bad_address_cause(facts, signal, address)


def _bad_address_cause(facts: CoreFacts, signal: Signal, address: int) -> str:
    mapping, below = facts.mapping_at(address), facts.mapping_at(address - 64)
    if signal.code_name == "SEGV_ACCERR" and (
        mapping.flags & READABLE if mapping else facts.object_at(address)
    ):
        return f"write to read-only memory at {address:#x}"
    if below and below is not mapping and below.flags & WRITABLE:
        return f"access at {address:#x}, just past the end of writable memory, as when a buffer overflows"
    kind = {"SEGV_MAPERR": "unmapped", "SEGV_ACCERR": "protected"}.get(signal.code_name or "", "invalid")
    return f"access to {kind} memory at {address:#x}"


def _overflow_cause(evidence: Evidence) -> str:
    if functions := recursion_of(evidence.frames):
        depth = evidence.frames[-1].level + 1
        return f"stack overflow from recursion in {', '.join(functions)}, at least {depth} frames deep"
    return "stack overflow: the thread's stack is too small for its local variables or its calls"


def _overflowed_stack(facts: CoreFacts) -> bool:
    """The stack pointer is at or beyond the bottom of a stack, and so is the fault."""
    thread, signal = facts.threads[0], facts.signal
    if signal is None or signal.name not in ("SIGSEGV", "SIGBUS") or signal.sender is not None:
        return False
    if signal.code_name == "SEGV_STKERR":
        return True
    # A push, or a store into the red zone, faults while the stack pointer is still inside.
    reach = thread.sp - (PAGE if signal.address is not None else 16)
    usable = [
        each for each in facts.mappings if each.flags & WRITABLE and (each.stored or not thread.stack_limit)
    ]
    stack = next((each for each in usable if each.end > thread.sp), None)
    if stack is None or not 0 < stack.address - reach < _MAX_STACK_FRAME_BYTES:
        return False
    if signal.address is not None:
        return reach <= signal.address < stack.address
    return thread.stack_limit is not None and reach < thread.stack_limit + 2 * PAGE
