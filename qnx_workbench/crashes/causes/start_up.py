"""Rules for globals that are used before their constructors have run."""

from qnx_workbench.crashes.causes.evidence import Cause, Evidence, subject
from qnx_workbench.debugger.phases import builds_globals
from qnx_workbench.elf.core_memory import PAGE

_TOO_EARLY = "a global that it uses is probably not constructed yet"
_STEP = (
    "Globals are constructed in the order of their definitions, and in no fixed order across files. "
    "Define it earlier, or make it a static local of a function that returns it."
)


def explain(evidence: Evidence) -> Cause | None:
    if evidence.signal_is("SIGFPE"):
        met_zero = evidence.library_frames and evidence.instruction and evidence.instruction.divisor == 0
    else:
        met_zero = evidence.address is not None and (evidence.address + PAGE) % 2**64 < 2 * PAGE
    if not (met_zero and any(map(builds_globals, evidence.frames))):
        return None
    if names := evidence.zeroed_globals:
        return Cause(f"{_TOO_EARLY} ({subject(names)} still all zeros)", _STEP)
    # A hash table with no buckets or a tree with no links, which no constructor leaves.
    if evidence.passes_through(r"_Mod_range_hashing|_Rb_tree_decrement"):
        return Cause(f"{_TOO_EARLY} (a container is still all zeros)", _STEP)
    return None
