"""Rules for why the C++ runtime ended the program, in libstdc++ and in libc++, which QNX uses."""

import re

from qnx_workbench.crashes.causes.evidence import Cause, Evidence, last_match, short_name

THROWS = r"^__cxa_(re)?throw|rethrow_exception"
TERMINATES = r"^std::terminate|__terminate\b"
_FORBIDS_THROWING = r"__gxx_personality|__cxa_call_(terminate|unexpected)|__clang_call_terminate"
_THROWN = re.compile(
    r"terminate called after throwing an instance of '(.+)'(?:\s+what\(\):[ \t]+(.*))?"
    r"|terminating (?:with|due to) uncaught exception of type (.+?)(?:: (.*))?$",
    re.M,
)
_TERMINATING = re.compile(r"terminate called (?:after|without).*|\bterminating(?:$| with| due).*", re.M)
_DESTRUCTOR = re.compile(r"::~\w+$")
_CONSTRUCTOR_OR_DESTRUCTOR = re.compile(r"\b(\w+)::~?\1$")


def explain(evidence: Evidence) -> Cause | None:
    if evidence.passes_through(r"__cxa_pure_virtual"):
        return Cause(
            "pure virtual call, as on an object that is not yet fully constructed or is being or was "
            f"destroyed{_on_the_stack(evidence, _CONSTRUCTOR_OR_DESTRUCTOR)}"
        )
    if evidence.passes_through(r"__cxa_deleted_virtual"):
        return Cause("call of a deleted virtual function")
    if member := evidence.passes_through(r"^std::(__\w+::)?thread::(~thread|operator=)"):
        return Cause(
            f"a std::thread was {'destroyed' if '~' in member.label else 'assigned to'} while still joinable",
            "Call join() or detach() on it first, also on the paths that return early or throw.",
        )
    thrown = _exception(evidence)
    uncaught = f"uncaught C++ exception {thrown}".rstrip()
    if evidence.passes_through(_FORBIDS_THROWING):
        within = _on_the_stack(evidence, _DESTRUCTOR)
        return Cause(f"a noexcept function or a destructor{within} let out an {uncaught}")
    if evidence.passes_through(r"^__cxa_rethrow") and not thrown:
        if _is_none_active(evidence):
            return Cause("`throw;` ran while no exception was being handled")
        return Cause("`throw;` had no exception to rethrow, or nothing caught it")
    if evidence.passes_through(THROWS):
        return Cause(uncaught)
    return _terminate(evidence, thrown) if evidence.passes_through(TERMINATES) else None


def _terminate(evidence: Evidence, thrown: str) -> Cause:
    """Explains a call of std::terminate, which the compiler also adds where no exception may pass."""
    if thrown:
        return Cause(f"std::terminate was called on the uncaught C++ exception {thrown}")
    lines = evidence.user_frame and evidence.user_frame.source
    if lines and not any(line.current and "terminate" in line.text for line in lines):
        return Cause(
            "std::terminate was called, though not by name on that line. The compiler adds such a call "
            "where an exception would leave a noexcept function or a destructor"
        )
    return Cause("std::terminate was called")


def _exception(evidence: Evidence) -> str:
    """Returns the exception's type and message, or nothing if none is active and memory's would be stale."""
    if _is_none_active(evidence):
        return ""
    in_memory = evidence.exception if evidence.passes_through(f"{THROWS}|{_FORBIDS_THROWING}") else None
    return ": ".join(last_match(_THROWN, evidence.stderr)) or in_memory or ""


def _is_none_active(evidence: Evidence) -> bool:
    said = "".join(last_match(_TERMINATING, evidence.stderr))
    return said in ("terminate called without an active exception", "terminating")


def _on_the_stack(evidence: Evidence, pattern: re.Pattern[str]) -> str:
    names = (short_name(frame.label) for frame in evidence.frames if frame.user_code)
    name = next(filter(pattern.search, names), None)
    return f" ({name} is on the stack)" if name else ""
