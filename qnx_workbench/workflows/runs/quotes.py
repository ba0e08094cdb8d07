"""Finds where in its output a failed program, or its loader, says why. That is not always the last line."""

import re

from qnx_workbench.model.text import without_colours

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
    r"^[^\w\n]{0,8}(fail(ed|ure)?|not ok|fatal)\b(?![^\w\n]*\d+\W*$).*|^\S{1,200}:\d+: (Failure|FAILED:?)$"
    r"|^\S{1,200}:\d+:\w+:FAIL\b.*",
    re.IGNORECASE | re.MULTILINE,
)
_TALLY = re.compile(r"\b\d+ (\w+ )?(fail\w*|errors?)\b|\bfail\w*\W{1,3}\d+\W*$", re.IGNORECASE)
_BARE = re.compile(r"\W*fail\w*\W*", re.IGNORECASE)
MAX_NAMED_LIBRARIES = 5
MAX_LOADER_CHARACTERS = 16_384
# The output is the target's, so only what looks like a file's name or a symbol is repeated.
_NAME = r"([\w./+@-]{1,200})"
_MISSING = re.compile(
    rf"ldd:FATAL: Could not (?:pre)?load library {_NAME}\s*$"  # QNX
    rf"|: error while loading shared libraries: {_NAME}: cannot open shared object file"  # glibc
    rf"|^Error loading shared library {_NAME}: No such file",  # musl
    re.MULTILINE | re.ASCII,
)
_UNRESOLVED = re.compile(
    rf"^unknown symbol: {_NAME}(?: referenced from {_NAME})?\s*$", re.MULTILINE | re.ASCII
)
_FATAL_SYMBOL = re.compile(r"ldd:FATAL: (Could not resolve all symbols|Unresolved symbol)")
_C_LIBRARY = re.compile(r"libc\.(so|musl).*")
_OTHER_SYSTEM = "That is the C library of another release or system. Build the program for this target."
_SUPPLY_IT = (
    "A copy in the workspace is deployed with a `source` or `binary` that is linked with it. "
    "Otherwise send it with file_put, and name its folder as LD_LIBRARY_PATH in `env`."
)


def quote_failure(stderr: str, stdout: str = "") -> str:
    """Returns a sentence that quotes the reason from the two streams, or "" if they give none."""
    lines = _last_lines(stderr)
    last = _last_statement(lines)
    last_line = f"Its last line on stderr: {quote(last)}." if last else ""
    if cause := _explain_loader_failure(stderr or stdout):
        # The message may be a child's, after which the program failed for a reason of its own.
        return f"{cause} {last_line}" if last and not _is_the_loaders(last) else cause
    error = _error_in(stderr)
    if error is None and (printed := _error_in(stdout)):
        return f"On stdout it said: {quote(printed)}. {last_line}".rstrip()
    if error is None or error == last:
        return f"On stderr it said: {quote(last)}." if last and last != lines[-1] else last_line
    if last and (error not in lines or lines.index(error) < lines.index(last)):
        return f"On stderr it said: {quote(error)}, and later: {quote(last)}."
    return f"On stderr it said: {quote(error)}."


def telling_line(stderr: str, stdout: str, *, has_failed: bool) -> str:
    """Returns the one line that says most: the error, or else the last line."""
    if has_failed:
        error, streams = _error_in(stderr) or _error_in(stdout), (stderr, stdout)
    else:
        # A program may print a failure and still exit with 0.
        headed = _HEADED.search(without_colours(f"{stderr}\n{stdout}"))
        error, streams = headed[0] if headed else None, (stdout, stderr)
    last = (_last_statement(_last_lines(text)) for text in streams)
    return (error or next(filter(None, last), "")).strip()


def error_lines(text: str) -> list[str]:
    """Returns the lines near the end that speak of an error."""
    return [line for line in _last_lines(text) if _ERROR.search(_NO_ERROR.sub("", line))]


def quote(text: str) -> str:
    line = text.strip().partition("\n")[0]
    return f'"{line[:MAX_QUOTED_CHARACTERS]}{"…" if len(line) > MAX_QUOTED_CHARACTERS else ""}"'


def _last_lines(text: str) -> list[str]:
    lines = without_colours(text).splitlines()[-MAX_SEARCHED_LINES:]
    return [line[:MAX_SEARCHED_CHARACTERS] for line in lines if line.strip()]


def _last_statement(lines: list[str]) -> str | None:
    """Returns the last line that is no detail of an earlier one."""
    return next((line for line in reversed(lines) if not _DETAIL.match(line)), lines[-1] if lines else None)


def _error_in(text: str) -> str | None:
    """Returns the error near the end or, if that says too little, the first headed failure."""
    error = _last_error(_last_lines(text))
    if error is None or _TALLY.search(error) or _BARE.fullmatch(error):
        headed = _HEADED.search(without_colours(text))
        return headed[0][:MAX_SEARCHED_CHARACTERS] if headed else error
    return error


def _last_error(lines: list[str]) -> str | None:
    """Returns the first line of the last series of errors, since the others tend to follow from it."""
    statements = [line for line in lines if not _DETAIL.match(line)] or lines
    found = None
    for line in reversed(statements):
        if _ERROR.search(_NO_ERROR.sub("", line)) and not _REMARK.match(line):
            found = line
        elif found:
            break
    return found


def _explain_loader_failure(output: str) -> str | None:
    """Returns the cause and the next step, if `output` ends with a loader's fatal message."""
    output = output[-MAX_LOADER_CHARACTERS:]
    if names := list(dict.fromkeys("".join(groups) for groups in _MISSING.findall(output))):
        step = _OTHER_SYSTEM if any(map(_C_LIBRARY.fullmatch, names)) else _SUPPLY_IT
        return f"Its output says that the loader could not find {name_libraries(names)}. {step}"
    if _FATAL_SYMBOL.search(output) and (found := _UNRESOLVED.search(output)):
        user = f", which {found[2]} needs" if found[2] else ""
        return (
            f"Its output says that the loader could not find the symbol {found[1]}{user}. A library on the "
            "target differs from the one that was linked: build with the SDP that its image was made from."
        )
    return None


def _is_the_loaders(line: str) -> bool:
    return bool(_MISSING.search(line) or _FATAL_SYMBOL.search(line)) or line.startswith("Error relocating ")


def name_libraries(names: list[str]) -> str:
    more = f" and {len(names) - MAX_NAMED_LIBRARIES} more" if len(names) > MAX_NAMED_LIBRARIES else ""
    return ", ".join(names[:MAX_NAMED_LIBRARIES]) + more
