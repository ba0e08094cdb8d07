"""Puts the facts of a crash, and the cause that the rules find, into words."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from qnx_workbench.crashes.causes import aborts, accesses, jumps, overflows, signals, start_up, terminations
from qnx_workbench.crashes.causes.evidence import Cause, CauseRule, Evidence, short_name
from qnx_workbench.debugger.folding import recursion_of
from qnx_workbench.debugger.phases import address_of, called_by_exit, how_exit_began, innermost_own, place_of
from qnx_workbench.elf.core_facts import CoreFacts
from qnx_workbench.model.crashes import Frame, Phase

_ENDS_THE_PROGRAM = re.compile(r"^_|raise|[Kk]ill|abort|terminate")
_MEMORY_FAULTS = ("SIGSEGV", "SIGBUS")
RULES: tuple[tuple[tuple[str, ...] | None, Sequence[CauseRule]], ...] = (
    (None, [signals.explain_sent]),
    (("SIGABRT",), [terminations.explain, *aborts.RULES]),
    (_MEMORY_FAULTS, [overflows.explain]),
    ((*_MEMORY_FAULTS, "SIGILL"), [jumps.explain]),
    (("SIGSEGV", "SIGFPE"), [start_up.explain]),
    (None, [signals.explain_division, signals.explain_instruction]),
    (_MEMORY_FAULTS, accesses.RULES),
)
"""The rules, with the signals that they are for. None stands for all."""

SANITIZER_STEP = (
    "If memory was misused earlier, AddressSanitizer shows where. Run it again with "
    'build={"variant": "asan"}, or with --variant asan.'
)
_SANITIZER_ON_QNX = " QNX has it from 8.0."
_DESTRUCTION_STEP = (
    "exit() destroys globals, and runs atexit handlers, in the reverse order of their creation. "
    "Check whether this code uses one that is already gone."
)
_EXIT_STEP = "Stop and join this thread before main returns or exit() is called."


@dataclass(frozen=True, kw_only=True)
class Crash:
    """The evidence of a whole crash, which may involve a handler and another thread."""

    first: Evidence
    """What the summary leads with."""
    in_handler: Evidence | None = None
    """How the handler of that first signal, or of std::terminate, came to its own end."""
    phase_words: str | None = None
    exiting: tuple[int, Sequence[Frame]] | None = None
    """Another thread that is inside exit(), and its frames."""

    @property
    def phase(self) -> Phase | None:
        own = (self.in_handler and self.in_handler.phase) or self.first.phase
        return own or ("exit" if self.exiting else None)


def summarise(crash: Crash, *, handled: bool = False) -> str:
    """Returns the summary of a crash. `handled` says that the program went on after the core was taken."""
    first, later = crash.first, crash.in_handler
    facts, signal = first.facts, first.signal
    where = ", ".join(filter(None, [_location(first), f"thread {facts.threads[0].tid}", crash.phase_words]))
    if facts.signal is None:
        return f"{facts.program_name} was dumped with no signal recorded {where}."
    if signal is None:
        sentences = [f"{facts.program_name} got a signal {where}"]
    else:
        ends_in_handler = later and later.phase == "signal_handler" and cause_of(later).kind != "raised"
        verb = "got" if handled or ends_in_handler or signal.name != facts.signal.name else "died of"
        sentences = [f"{facts.program_name} {verb} {signal.name} {where}: {cause_of(first).text}"]
    if later:
        sentences.append(_what_the_handler_did(later, handled))
    if crash.exiting:
        sentences.append(_what_exit_was_doing(*crash.exiting))
    return " ".join(f"{sentence.rstrip('.')}." for sentence in sentences)


def next_step(crash: Crash) -> str | None:
    cause, facts = cause_of(crash.first), crash.first.facts
    steps = [_EXIT_STEP if crash.exiting else None, cause.next_step]
    if crash.first.phase == "exit" and not cause.next_step:
        steps.append(_DESTRUCTION_STEP)
    if cause.needs_sanitizer and not any("asan" in library.name for library in facts.libraries):
        steps.append(SANITIZER_STEP + (_SANITIZER_ON_QNX if facts.os == "qnx" else ""))
    return " ".join(filter(None, steps)) or None


def cause_of(evidence: Evidence) -> Cause:
    name = evidence.signal.name if evidence.signal else ""
    rules = (rule for names, table in RULES if name and (names is None or name in names) for rule in table)
    found = next(filter(None, (rule(evidence) for rule in rules)), None)
    return found or Cause(signals.DESCRIPTIONS.get(name, "no cause is recorded").lower())


def signature_of(evidence: Evidence) -> str:
    """Returns a hash that is equal for repeats, since it is free of addresses, pids and thread numbers."""
    facts = evidence.facts
    # An overflow strikes at any point of its recursion.
    places: Sequence[object] = recursion_of(evidence.frames) if overflows.has_overflowed(evidence) else ()
    if not places:
        frames = [frame for frame in evidence.frames if frame.user_code][:3] or evidence.frames[:3]
        pcs = [address_of(frame) for frame in frames] or [evidence.pc]
        named = [(frame.function, frame.line) for frame in frames if frame.line]
        places = named or [pc - loaded.base if (loaded := facts.object_at(pc)) else None for pc in pcs]
    identity = (facts.program_name, facts.signal and facts.signal.name, places)
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:12]


def _what_the_handler_did(later: Evidence, handled: bool) -> str:
    assert later.signal
    handler = "Its signal handler" if later.phase == "signal_handler" else "Its terminate handler"
    where = f" in {_name(later.user_frame, later.facts)}" if later.user_frame else ""
    if aborts.sanitizer(later):
        return "A sanitizer reported it, and then aborted the program"
    cause = cause_of(later)
    if cause.kind == "abort_called":
        return f"{handler} then called abort(){where}, which raised {later.signal.name}"
    if cause.kind == "raised":
        return f"{handler} then raised {later.signal.name}{where}"
    return f"{handler} then {'got' if handled else 'died of'} {later.signal.name}{where}: {cause.text}"


def _what_exit_was_doing(tid: int, frames: Sequence[Frame]) -> str:
    running = innermost_own(called_by_exit(frames))
    now = f", and was in {place_of(running)}" if running else ""
    return (
        f"The program was exiting: thread {tid} was inside exit(){how_exit_began(frames)}{now}. "
        "exit() destroys globals that this thread may still use"
    )


def _location(evidence: Evidence) -> str:
    if not evidence.frames:
        return ""
    frame, callees = evidence.user_frame, evidence.library_frames
    if frame is None:
        telling = (call for call in callees if call.function and not _ENDS_THE_PROGRAM.search(call.function))
        called = next(telling, None) if evidence.signal_is("SIGABRT") else None
        return f"in {_library_function([called]) if called else _name(callees[0], evidence.facts)}"
    inside = _library_function(callees) if callees else None
    # abort() always ends in the C library, which says nothing.
    if inside is None or evidence.signal_is("SIGABRT"):
        return f"in {_name(frame, evidence.facts)}"
    return f"in {inside}, called from {_name(frame, evidence.facts)}"


def _library_function(callees: Sequence[Frame]) -> str | None:
    """Names the function that the user's code called, or else the library."""
    called = callees[-1]
    if called.function:
        return short_name(called.function) + (f" ({called.library})" if called.library else "")
    return callees[0].library


def _name(frame: Frame, facts: CoreFacts) -> str:
    if frame.function and frame.file:
        return place_of(frame)
    address = address_of(frame)
    loaded = facts.object_at(address)
    if frame.function:
        return f"{frame.function} ({frame.library})" if frame.library else frame.function
    return f"{loaded.name}+{address - loaded.base:#x}" if loaded else f"{address:#x}"
