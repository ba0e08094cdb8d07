"""Rules for signals that were sent, and for faults that the signal or the instruction explains by itself."""

import re

from qnx_workbench.crashes.causes.aborts import ABORT
from qnx_workbench.crashes.causes.evidence import Cause, Evidence, subject

DESCRIPTIONS = {
    "SIGABRT": "Aborted",
    "SIGBUS": "Bus error",
    "SIGEMT": "Emulator trap, or the owner of a mutex died",
    "SIGFPE": "Arithmetic exception",
    "SIGILL": "Illegal instruction",
    "SIGPIPE": "Broken pipe",
    "SIGQUIT": "Quit",
    "SIGSEGV": "Segmentation fault",
    "SIGSYS": "Bad system call",
    "SIGTRAP": "Trace or breakpoint trap",
    "SIGXCPU": "CPU time limit exceeded",
    "SIGXFSZ": "File size limit exceeded",
}
FAULTS = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP")
RAISES = r"(^|_)(raise|gsignal|(tg|t)?kill|sigqueue)$|^SignalKill"
_PRIVILEGED = re.compile(r"(in|out)[bwl]?|hlt|cli|sti|rdmsr|wrmsr")
_BY_CODE = {
    "FPE_INTOVF": "integer overflow",
    "FPE_FLTDIV": "floating-point division by zero",
    "FPE_FLTOVF": "floating-point overflow",
    "FPE_FLTINV": "invalid floating-point operation",
    "ILL_PRVOPC": "privileged instruction",
}


def explain_sent(evidence: Evidence) -> Cause | None:
    sender = evidence.signal.sender if evidence.signal else None
    if sender and sender != evidence.facts.pid:
        return Cause(f"the signal was sent by pid {sender}, so the place is only where the thread then was")
    is_raised = evidence.recorded_address is None and evidence.passes_through(RAISES)
    # A stack with no frame of the user's may have ended before it showed abort.
    may_be_in_abort = evidence.passes_through(ABORT) or not evidence.user_frame
    if is_raised and not (evidence.signal_is("SIGABRT") and may_be_in_abort):
        return Cause("the program raised the signal itself", kind="raised")
    if evidence.signal_is("SIGPIPE"):
        step = "Ignore SIGPIPE with signal(SIGPIPE, SIG_IGN), or pass MSG_NOSIGNAL to send, and handle EPIPE."
        return Cause("it wrote to a socket or pipe whose other end was closed", step)
    if sender is not None and evidence.signal_is(*FAULTS):
        return Cause("the signal was sent, or raised again by its handler, so the core records no fault")
    return None


def explain_division(evidence: Evidence) -> Cause | None:
    """Explains a division by the instruction's own divisor. A name is given only if it has that value."""
    divisor = evidence.instruction.divisor if evidence.instruction else None
    if not evidence.signal_is("SIGFPE") or (divisor is None and evidence.code_name != "FPE_INTDIV"):
        return None
    if divisor is None:
        return Cause("integer division by zero, or of the lowest integer by -1")
    names = [name for name, value in evidence.divisors.items() if value == divisor]
    named = f": {subject(names)} {divisor}" if names else ""
    if divisor:
        return Cause(f"overflow in an integer division{named or f' by {divisor}'}")
    return Cause(f"division by zero{named}" + (" inside the library" if evidence.library_frames else ""))


def explain_instruction(evidence: Evidence) -> Cause | None:
    instruction = evidence.instruction
    if instruction and instruction.is_trap and evidence.signal_is("SIGILL", "SIGTRAP"):
        return Cause("a trap instruction, as compilers emit for __builtin_trap and for undefined behaviour")
    # x86_64 reports a privileged instruction as a segmentation fault.
    if instruction and _PRIVILEGED.fullmatch(instruction.mnemonic) and evidence.signal_is(*FAULTS):
        asks = "ThreadCtl(_NTO_TCTL_IO, 0)" if evidence.facts.os == "qnx" else "ioperm"
        step = f"For port I/O, the thread must first call {asks}, and check its result."
        is_port_io = "%" in instruction.text
        return Cause(f"privileged instruction `{instruction.text}`", step if is_port_io else None)
    if text := _BY_CODE.get(evidence.code_name):
        return Cause(text)
    if instruction and evidence.signal_is("SIGILL"):
        step = "Check that -march and -mcpu, also of the libraries, fit the target's processor."
        return Cause(f"the processor refused the instruction `{instruction.text}`", step)
    return None
