"""Puts each of pidin's rows back on a line of its own, after a terminal, a mail or a web page moved them."""

import re
from collections.abc import Iterator, Sequence

from qnx_workbench.platforms.qnx.pidin.columns import KNOWN_STATE, Columns, is_known_heading, read_header
from qnx_workbench.platforms.qnx.pidin.commands import PROMPT
from qnx_workbench.platforms.qnx.pidin.listings import WITHOUT_HEADER

MAX_PIECES = 4

_THREAD_ROW = re.compile(r"\s*\d+\s+\d+(?:\s+\S*[a-z/]|\s*$)", re.A)
_HEADER = re.compile(r"\s*pid\s+tid\s")
_ROW_OR_HEADER = re.compile(
    rf"(?<![\w.:-])(?:\d{{1,10}}[ \t]+\d{{1,5}}[ \t]+\S+[ \t]+\d{{1,3}}[a-z][ \t]+(?:{KNOWN_STATE})(?!\S)"
    r"|pid[ \t]+tid[ \t]+name[ \t])",
    re.A,
)
# A diff mixes the rows of two listings.
_DIFF = re.compile(r"[-+<]\s*\d+\s")
_ALWAYS_ON_SOMETHING = re.compile("SEND|REPLY|RECEIVE|MUTEX|CONDVAR|JOIN|SEM|RWLOCK|BARRIER|WAITPAGE")


def separate_rows(text: str) -> str:
    """Drops whatever stands before a row, and parts rows that share a line."""
    lines = []
    for line in text.split("\n"):
        starts = [found.start() for found in _ROW_OR_HEADER.finditer(line)]
        is_alone = len(starts) == 1 and not line[: starts[0]].strip()
        if not starts or is_alone or _DIFF.match(line):
            lines.append(line)
            continue
        if PROMPT.match(before := line[: starts[0]]):
            lines.append(before)
        lines += [line[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    return "\n".join(lines)


def rejoin(lines: list[str]) -> list[str]:
    """Joins the pieces of wrapped rows. A line that was used up is left empty, so that numbers stay true."""
    lines = lines.copy()
    starts = [bool(_THREAD_ROW.match(line)) for line in lines]
    layouts: Sequence[Columns] = WITHOUT_HEADER
    widest = 0
    for at, line in enumerate(lines):
        is_header = not starts[at] and bool(_HEADER.match(line))
        if not (is_header or starts[at]):
            continue
        widest = max(0 if is_header else widest, len(line.expandtabs()))
        following = _following(lines, starts, at)
        # The most pieces first, since the start of a row often looks whole.
        for count in range(len(following), 0, -1):
            joins = _joins([line, *(lines[later] for later in following[:count])], widest)
            whole = (text for text in joins if (_is_header(text) if is_header else _is_row(text, layouts)))
            if joined := next(whole, None):
                lines[at] = joined
                for later in following[:count]:
                    lines[later] = ""
                break
        if is_header and (columns := read_header(lines[at])):
            layouts = (columns, *WITHOUT_HEADER)
    return lines


def _following(lines: list[str], starts: list[bool], at: int) -> list[int]:
    """Returns the numbers of the lines that may continue line `at`, past pieces that held only blanks."""
    following = []
    for later in range(at + 1, min(at + 2 * MAX_PIECES, len(lines))):
        if starts[later] or _HEADER.match(lines[later]):
            break
        if lines[later].strip():
            following.append(later)
    return following[: MAX_PIECES - 1]


def _joins(pieces: list[str], widest: int) -> Iterator[str]:
    """Yields each way to join `pieces`: a mail breaks at a blank, and a terminal where the line is full."""
    first, *rest = pieces
    if not rest:
        yield first
        return
    may_be_full = len(first.expandtabs()) >= widest or "  " not in first.strip()
    for tail in _joins(rest, 0):
        yield f"{first.rstrip()} {tail.lstrip()}"
        if may_be_full:
            yield first.rstrip() + tail


def _is_header(text: str) -> bool:
    columns = read_header(text)
    return columns is not None and all(map(is_known_heading, columns.names))


def _is_row(text: str, layouts: Sequence[Columns]) -> bool:
    for columns in layouts:
        # A last column of free text would take in any line at all.
        if columns.names[-1] not in ("Arguments", "thread name", "ExtSched", "name"):
            row = columns.split(text, exactly=True)
            if row and re.fullmatch(KNOWN_STATE, row.get("STATE", "")):
                return not row.get("Blocked") or bool(_ALWAYS_ON_SOMETHING.match(row["STATE"]))
    return False
