"""Rules for calls and returns that lead to no code.

x86_64 faults on the instruction itself if the target is no address at all. Otherwise, and always on
aarch64, the fault comes at the target.
"""

from qnx_workbench.crashes.causes.evidence import Cause, Evidence
from qnx_workbench.crashes.causes.values import describe, is_no_address, likeness
from qnx_workbench.debugger.phases import address_of


def bad_target(evidence: Evidence) -> int | None:
    if not evidence.is_code(evidence.pc):
        recorded = evidence.recorded_address
        # A core may lack a mapping that does hold code. The fault is then recorded elsewhere.
        is_elsewhere = evidence.signal_is("SIGSEGV") and recorded and (recorded - evidence.pc) % 2**56
        return None if is_elsewhere else evidence.pc
    target = evidence.instruction and evidence.instruction.target
    return target if target and is_no_address(target) else None


def _is_called(evidence: Evidence) -> bool:
    if evidence.is_code(evidence.pc):
        return not (evidence.instruction and evidence.instruction.mnemonic.startswith("ret"))
    return any(evidence.is_code(address_of(frame)) for frame in evidence.frames[1:2])


def explain(evidence: Evidence) -> Cause | None:
    target = bad_target(evidence)
    if target is None:
        return None
    is_called, returned_to = _is_called(evidence), evidence.returned_to
    if is_called and target == 0:
        return Cause("call through a NULL function pointer")
    if not is_called and (evidence.is_code(evidence.pc) or returned_to is not None):
        text = f"the return address was overwritten with {describe(evidence, returned_to or target)}"
        text += ", most likely by a buffer overflow on the stack"
    elif is_called and returned_to is None:
        text = f"call through a function pointer or vtable that holds {describe(evidence, target)}"
        if evidence.is_mapped(target):
            text += ", where there is data and no code"
        elif not (is_no_address(target) or likeness(evidence, target)):
            text += ", where nothing is loaded: the pointer is damaged or unset, or its library was unloaded"
    else:
        text = f"jump to {target:#x}, which is not code"
        text += ": a bad function pointer, or an overwritten return address"
    return Cause(text, needs_sanitizer=True)
