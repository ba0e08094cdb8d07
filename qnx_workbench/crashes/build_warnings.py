"""Finds the compiler's warning that bears on a crash."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

from qnx_workbench.model.builds import Diagnostic
from qnx_workbench.model.crashes import CrashReport, Frame

MAX_SOURCE_BYTES = 1024 * 1024
MAX_MESSAGE_CHARACTERS = 200
_MAX_CALLERS = 3

_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGILL", "SIGTRAP", "SIGFPE", "SIGABRT")
# Mistakes whose harm shows in whoever uses the function's result.
_SPOIL_THE_RESULT = frozenset(("return-type", "return-local-addr", "return-stack-address"))
# Mistakes whose harm may show anywhere in their function.
_SPOIL_THE_FUNCTION = _SPOIL_THE_RESULT | {
    "aggressive-loop-optimizations", "array-bounds", "builtin-declaration-mismatch", "class-memaccess",
    "dangling", "dangling-gsl", "dangling-pointer", "dangling-reference", "format-overflow",
    "free-nonheap-object", "implicit-function-declaration", "incompatible-pointer-types",
    "infinite-recursion", "int-conversion", "int-to-pointer-cast", "maybe-uninitialized",
    "mismatched-dealloc", "mismatched-new-delete", "pointer-to-int-cast", "sizeof-pointer-memaccess",
    "sometimes-uninitialized", "stringop-overflow", "uninitialized", "use-after-free",
}  # fmt: skip
_SPOIL_THE_LINE = _SPOIL_THE_FUNCTION | {
    "address-of-packed-member", "cast-align", "cast-function-type", "delete-incomplete",
    "delete-non-virtual-dtor", "div-by-zero", "division-by-zero", "exceptions", "format", "format-security",
    "nonnull", "null-dereference", "stringop-overread", "terminate", "write-strings",
}  # fmt: skip
_NOT_CODE = re.compile(r'"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])\'|/\*.*?\*/|//[^\n]*', re.S)
_FUNCTION_HEAD = re.compile(
    r"\b(?!(?:if|for|while|switch|catch|constexpr)\b)(\w+)\s*\((?:[^(){};]|\([^(){};]*\))*\)[\w\s:<>*&-]*\{"
)

Function = tuple[str, int]
"""A function's name, and the line where it begins."""


def relevant_warning(report: CrashReport, diagnostics: Sequence[Diagnostic]) -> str | None:
    """Returns one sentence that quotes a warning which can explain the crash, or None.

    It reads the source files that such warnings are in, since gcc's JSON does not name the function.
    """
    crashed = report.user_frame
    if crashed is None or report.signal_name not in _SIGNALS:
        return None
    callers = [frame for frame in report.frames if frame.user_code and frame.level > crashed.level]
    warnings = [
        note
        for note in diagnostics
        if note.severity == "warning" and note.file and note.line and _kind(note) in _SPOIL_THE_LINE
    ]
    for warning, where in _best_first(warnings, crashed, callers[:_MAX_CALLERS]):
        place = f"{posixpath.basename(warning.file or '')}:{warning.line}"
        message = warning.message[:MAX_MESSAGE_CHARACTERS]
        return f"The compiler warned at {place}, {where}: {message} [-W{_kind(warning)}]."
    return None


def _best_first(
    warnings: Sequence[Diagnostic], crashed: Frame, callers: Sequence[Frame]
) -> Iterator[tuple[Diagnostic, str]]:
    """Yields each warning that bears on the crash, the closest first, with words for how it does."""
    functions_in = cache(_functions_in)

    def function_at(path: str | None, line: int | None) -> Function | None:
        return next((head for head in reversed(functions_in(path or "")) if head[1] <= (line or 0)), None)

    for warning in warnings:
        if _is_in_file(warning, crashed) and warning.line == crashed.line:
            yield warning, f"in {crashed.label}, on the line where it crashed"
    for warning in sorted(warnings, key=lambda other: abs((other.line or 0) - (crashed.line or 0))):
        may_reach = _is_in_file(warning, crashed) and _kind(warning) in _SPOIL_THE_FUNCTION
        own = may_reach and function_at(warning.file, warning.line)
        if own and own == function_at(warning.file, crashed.line):
            yield warning, f"in {crashed.label}, where it crashed"
    for frame in callers:
        for warning in warnings:
            if _is_in_file(warning, frame) and warning.line == frame.line:
                yield warning, f"on the line of {frame.label} that led to the crash"
    lead_up = " ".join(
        source.text
        for frame in (crashed, *callers)
        for source in frame.source or ()
        if source.line <= (frame.line or 0)
    )
    for warning in warnings:
        called = _kind(warning) in _SPOIL_THE_RESULT and function_at(warning.file, warning.line)
        if called and called[0] in set(re.findall(r"(\w+)\s*\(", _FUNCTION_HEAD.sub("", lead_up))):
            yield warning, f"in {called[0]}, which is called just before the crash"


def _kind(warning: Diagnostic) -> str:
    return (warning.option or "").removeprefix("-W").partition("=")[0]


def _is_in_file(warning: Diagnostic, frame: Frame) -> bool:
    return bool(frame.fullname and os.path.realpath(warning.file or "") == os.path.realpath(frame.fullname))


def _functions_in(path: str) -> list[Function]:
    """Lists a file's functions in order. A macro that opens a block passes for one, and hides a warning."""
    text = ""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            text = file.read(MAX_SOURCE_BYTES).decode(errors="replace")
    code = _NOT_CODE.sub(lambda found: "\n" * found[0].count("\n"), text)
    functions, line, counted = [], 1, 0
    for head in _FUNCTION_HEAD.finditer(code):
        line, counted = line + code.count("\n", counted, head.start()), head.start()
        functions.append((head[1], line))
    return functions
