"""Rules for a stack that ran out."""

from itertools import pairwise

from qnx_workbench.crashes.causes.evidence import Cause, Evidence, short_name
from qnx_workbench.debugger.folding import recursion_of
from qnx_workbench.elf.core_memory import PAGE, WRITABLE

_LARGE_FRAME_BYTES = 8 * 1024
_STEP = "Check the sizes of its arrays and alloca calls. Move them to the heap, or enlarge the stack."
# How far below its stack a stack pointer is still taken for an overflow, where no caller shows which stack.
_MAX_GUESSED_FRAME_BYTES = 256 * 1024 * 1024


def has_overflowed(evidence: Evidence) -> bool:
    """Whether the fault lies between the stack pointer and the bottom of the callers' stack."""
    signal, address = evidence.signal, evidence.address
    if signal is None or signal.name not in ("SIGSEGV", "SIGBUS") or signal.sender is not None:
        return False
    if signal.code_name == "SEGV_STKERR":
        return True
    bottom = _bottom_of_the_stack(evidence)
    if bottom is None:
        return False
    if address is not None:
        # A push, or a store into the red zone, faults while the stack pointer is still inside.
        return evidence.sp - PAGE <= address < bottom
    limit = evidence.facts.threads[0].stack_limit
    return limit is not None and evidence.sp - 16 < min(bottom, limit + 2 * PAGE)


def _bottom_of_the_stack(evidence: Evidence) -> int | None:
    """Finds the callers' stack's lowest address. Large locals can carry sp into another thread's."""
    has_limit = evidence.facts.threads[0].stack_limit is not None
    usable = [
        area for area in evidence.facts.mappings if area.flags & WRITABLE and (area.stored or not has_limit)
    ]
    outer_first, sp = reversed(evidence.stack_pointers), evidence.sp
    holders = (area for pointer in outer_first for area in usable if area.address <= pointer < area.end)
    near = (area for area in usable if area.address - _MAX_GUESSED_FRAME_BYTES < sp < area.end)
    stack = next(holders, None) or next(near, None)
    if stack is None:
        return None
    # A core may hold one mapping as several segments.
    starts = {area.end: area.address for area in usable if area.size}
    bottom = stack.address
    while bottom in starts:
        bottom = starts[bottom]
    return bottom


def explain(evidence: Evidence) -> Cause | None:
    if not has_overflowed(evidence):
        return None
    too_small = "stack overflow: the thread's stack is too small for"
    recursion = recursion_of(evidence.frames)
    sizes = [outer - inner for inner, outer in pairwise(evidence.stack_pointers)]
    if (size := max(sizes, default=0)) >= _LARGE_FRAME_BYTES:
        function = evidence.frames[sizes.index(size)].label
        # Beside a deep recursion, a frame is to blame only if it could have filled a stack by itself.
        if not recursion or (function not in recursion and size >= 128 * _LARGE_FRAME_BYTES):
            amount = f"{size / 2**20:.0f} MiB" if size >= 10 * 2**20 else f"{size / 2**10:.0f} KiB"
            return Cause(f"{too_small} the locals of {function}, which take {amount}", _STEP)
    if recursion:
        names, depth = ", ".join(dict.fromkeys(map(short_name, recursion))), evidence.frames[-1].level + 1
        return Cause(f"stack overflow from recursion in {names}, at least {depth} frames deep")
    return Cause(f"{too_small} its local variables or its calls")
