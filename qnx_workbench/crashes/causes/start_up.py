"""Rules for globals that are used before their constructors have run."""

from qnx_workbench.crashes.causes.evidence import Cause, CauseRule, Evidence, subject
from qnx_workbench.debugger.phases import builds_globals
from qnx_workbench.elf.core_memory import PAGE

_TOO_EARLY = "a global that it uses is probably not constructed yet"
_STEP = (
    "Globals are constructed in the order of their definitions, and in no fixed order across files. "
    "Define it earlier, or make it a static local of a function that returns it."
)


def _faulted_on_a_zero(evidence: Evidence) -> bool:
    if not any(map(builds_globals, evidence.frames)):
        return False
    if evidence.signal_is("SIGFPE"):
        return bool(evidence.library_frames and evidence.instruction and evidence.instruction.divisor == 0)
    address = evidence.address
    return evidence.signal_is("SIGSEGV") and address is not None and (address + PAGE) % 2**64 < 2 * PAGE


def _zeroed_global(evidence: Evidence) -> Cause | None:
    names = evidence.zeroed_globals
    if not (names and _faulted_on_a_zero(evidence)):
        return None
    return Cause(f"{_TOO_EARLY} ({subject(names)} still all zeros)", _STEP)


def _zero_inside_a_container(evidence: Evidence) -> Cause | None:
    """Recognises a hash table with no buckets or a tree with no links, which no constructor leaves."""
    if evidence.passes_through(r"_Mod_range_hashing|_Rb_tree_decrement") and _faulted_on_a_zero(evidence):
        return Cause(f"{_TOO_EARLY} (a container is still all zeros)", _STEP)
    return None


RULES: tuple[CauseRule, ...] = (_zeroed_global, _zero_inside_a_container)
