"""Finds the line in which a program that failed says why. That is not always its last."""

import re

from qnx_workbench.model.text import without_colours
from qnx_workbench.workflows.runs.loader import explain_loader_failure, is_the_loaders

MAX_QUOTED_CHARACTERS = 200
MAX_SEARCHED_LINES = 200
MAX_SEARCHED_CHARACTERS = 500
_ERROR = re.compile(
    r"\b(fatal|panic\w*|errors?|err|exception|fail(s|ed|ure)?|cannot|can't|could ?n[o']t|unable to|invalid"
    r"|illegal|denied|refused|not (found|permitted|supported)|no such|undefined|unknown|unrecogni[sz]ed"
    r"|unexpected|missing|assertion|abort(ed|ing)|timed out|out of (memory|range)|already in use|bad)\b"
    r"|(?-i:\w(Error|Exception)\b)",
    re.IGNORECASE,
)
_NO_ERROR = re.compile(
    r"\b(0|no|without) (errors?|fail\w*)\b|\b(errors?|err|fail\w*) ?[:=] ?(0|none)\b", re.IGNORECASE
)
_REMARK = re.compile(r"\W*(\S+\s+){0,2}?\W*(debug|trace|info|note|warn(ing)?|pass(ed)?|ok)\b", re.IGNORECASE)
# What follows an error and belongs to it: a traceback, quoted source, or help on usage.
_DETAIL = re.compile(
    r"\s|#\d+ |(stack )?(trace|backtrace|traceback)\b|usage\b|try\b.*--help|[^\s(]+\([^\s)]*\) ?\[0x|\W*$",
    re.IGNORECASE,
)
# How test runners and loggers head a failure. Such a line counts wherever it lies.
_HEADED = re.compile(
    r"^[^\w\n]{0,8}(fail(ed|ure)?|not ok|fatal)\b(?![^\w\n]*\d+\W*$).*|^\S{1,200}:\d+: (Failure|FAILED:?)$",
    re.IGNORECASE | re.MULTILINE,
)
_TALLY = re.compile(r"\b\d+ (\w+ )?(fail\w*|errors?)\b|\bfail\w*\W{1,3}\d+\W*$", re.IGNORECASE)


def quote_failure(stderr: str, stdout: str = "") -> str:
    """A sentence that quotes the reason from the two streams, or "" if they give none."""
    lines = _last_lines(stderr)
    last = _last_statement(lines)
    if cause := explain_loader_failure(stderr or stdout):
        # The message may be a child's, after which the program failed for a reason of its own.
        return (
            f"{cause} Its last line on stderr: {quote(last)}." if last and not is_the_loaders(last) else cause
        )
    error = _error_in(stderr)
    if error is None and (printed := _error_in(stdout)):
        return f"On stdout it said: {quote(printed)}." + (
            f" Its last line on stderr: {quote(last)}." if last else ""
        )
    if error is None or error == last:
        if not last:
            return ""
        return (
            f"Its last line on stderr: {quote(last)}."
            if last == lines[-1]
            else f"On stderr it said: {quote(last)}."
        )
    if last and (error not in lines or lines.index(error) < lines.index(last)):
        return f"On stderr it said: {quote(error)}, and later: {quote(last)}."
    return f"On stderr it said: {quote(error)}."


def quote(text: str) -> str:
    line = text.strip().partition("\n")[0]
    return f'"{line[:MAX_QUOTED_CHARACTERS]}{"…" if len(line) > MAX_QUOTED_CHARACTERS else ""}"'


def _last_lines(text: str) -> list[str]:
    lines = without_colours(text).splitlines()[-MAX_SEARCHED_LINES:]
    return [line[:MAX_SEARCHED_CHARACTERS] for line in lines if line.strip()]


def _last_statement(lines: list[str]) -> str | None:
    """The last line that is no detail of an earlier one."""
    return next((line for line in reversed(lines) if not _DETAIL.match(line)), lines[-1] if lines else None)


def _error_in(text: str) -> str | None:
    """The error near the end or, if that only counts failures or is absent, the first line that heads one."""
    error = _last_error(_last_lines(text))
    if error is None or _TALLY.search(error):
        headed = _HEADED.search(without_colours(text))
        return headed[0][:MAX_SEARCHED_CHARACTERS] if headed else error
    return error


def _last_error(lines: list[str]) -> str | None:
    """The first line of the last series of errors, since the others tend to follow from it."""
    statements = [line for line in lines if not _DETAIL.match(line)] or lines
    found = None
    for line in reversed(statements):
        if _ERROR.search(_NO_ERROR.sub("", line)) and not _REMARK.match(line):
            found = line
        elif found:
            break
    return found
