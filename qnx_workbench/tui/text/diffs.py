"""Diffs: in one line, as their changed lines, and as a highlighted page."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from textual.content import Content

from qnx_workbench.model.attempts import Attempt
from qnx_workbench.model.changes import Diff, FileDiff, alike_at_ends
from qnx_workbench.model.text import counted, sanitise
from qnx_workbench.tui.text.content import BLANK, Lines, concat, fit, paragraph, styled, wrap
from qnx_workbench.tui.text.source import highlighted

_COLOURS = {"+": "$success", "-": "$error"}
_HUNK = re.compile(r"@@ -(\d+),\d+ \+(\d+),\d+ @@")
_COUNTS = {r"(?<= )\+\d+(?= -\d)": "$success", r"(?<=\d )-\d+\b": "$error"}
_LEAD_IN = 12


class _Line(NamedTuple):
    sign: str
    """ "+", "-", a space, or "@" for the start of a hunk."""
    number: int
    text: str
    changed: tuple[int, int] | None = None
    """Where it differs from the line that it replaces, or that replaces it."""


class CodeLine(NamedTuple):
    """A line of a page, whose `code` is wrapped beside its `gutter`."""

    gutter: Content
    code: Content
    tint: str = ""


def with_counts(text: str, style: str = "") -> Content:
    """Returns words about a change, with its counts of lines in their colours."""
    content = styled(text, style)
    for pattern, colour in _COUNTS.items():
        content = content.highlight_regex(pattern, style=colour)
    return content


def change_of(attempt: Attempt, most: int = 3) -> Content:
    """Returns "ring.c +1 -1 since run 9", or the like. A change stands out."""
    diff = attempt.diff
    style = "$warning" if diff and diff.problem else "bold" if diff and diff.files else "$muted"
    return with_counts(attempt.describe_change(most), style)


def has_diff(attempt: Attempt | None) -> bool:
    return attempt is not None and any(diff and diff.files for diff in (attempt.diff, attempt.meanwhile))


def changed_lines(diff: Diff | None, width: int, most: int) -> Lines:
    """Returns what a diff adds and removes, in at `most` so many rows. The last counts any that are left."""
    files = [file for file in diff.files if file.hunks] if diff and most > 0 else []
    rows: Lines = []
    total = sum(file.lines_omitted for file in files)
    for file in files:
        lines = [line for line in _parse(file, in_pairs=True) if line.sign in _COLOURS and line.text.strip()]
        total += len(lines)
        if len(rows) <= most:
            rows += [styled(f"{file.path}:", "$muted")] if len(files) > 1 else []
            rows += [_on_one_row(line, width) for line in lines[: most + 1]]
    if len(rows) <= most and not any(file.lines_omitted for file in files):
        return rows
    rows = rows[: most - 1]
    left_out = total - sum(row.plain[:2] in ("+ ", "- ") for row in rows)
    return [*rows, _left_out(left_out, "line")]


def _left_out(count: int, kind: str) -> Content:
    return styled(f"… and {counted(count, f'more {kind}')}", "$warning")


def _on_one_row(line: _Line, width: int) -> Content:
    """Returns a changed line without its indentation. One that is too long keeps the part that changed."""
    code, start = (
        _emphasised(styled(line.text, _COLOURS[line.sign]), line),
        len(line.text) - len(line.text.lstrip()),
    )
    is_cut = False
    if line.changed and line.changed[1] - start > width - 3 and line.changed[0] - _LEAD_IN > start:
        start, is_cut = line.changed[0] - _LEAD_IN, True
    row = concat(styled(f"{line.sign} {'…' * is_cut}", _COLOURS[line.sign]), code[start:])
    return row.truncate(width, ellipsis=True)


def code_lines(diff: Diff, *, is_code: bool = True) -> list[CodeLine]:
    """Returns a whole diff, highlighted. This blocks, since a long one takes a second."""
    if diff.problem or not diff.files:
        said = (
            styled(f"Not compared: {diff.problem}.", "$warning")
            if diff.problem
            else styled("The same.", "$muted")
        )
        return [CodeLine(BLANK, said)]
    page: list[CodeLine] = []
    for file in diff.files:
        lines = list(_parse(file))
        page += [CodeLine(BLANK, BLANK)] if page else []
        page.append(CodeLine(BLANK, styled(file.path, "$accent bold") + with_counts(f"  {file.amount}")))
        digits = len(str(max((line.number for line in lines), default=0)))
        for index, (line, code) in enumerate(zip(lines, _coloured(lines, file.path, is_code), strict=True)):
            if line.sign != "@":
                colour = _COLOURS.get(line.sign)
                gutter = styled(f"{line.number:>{digits}} ", "$muted") + styled(
                    f"{line.sign} ", f"{colour or ''} bold"
                )
                page.append(CodeLine(gutter, _emphasised(code, line), f"on {colour} 15%" if colour else ""))
            elif index:
                page.append(CodeLine(BLANK, styled("⋮".rjust(digits), "$muted")))
        if file.lines_omitted:
            page.append(CodeLine(BLANK, _left_out(file.lines_omitted, "line")))
    if diff.files_omitted:
        page.append(CodeLine(BLANK, _left_out(diff.files_omitted, "file")))
    return page


def remark(text: str, style: str = "") -> list[CodeLine]:
    return [CodeLine(BLANK, line) for line in paragraph(text, len(text) + 4, style)]


def laid_out(page: Sequence[CodeLine], width: int) -> Lines:
    rows: Lines = []
    for gutter, code, tint in page:
        for index, part in enumerate(wrap(code, width - len(gutter))):
            row = (gutter if index == 0 else Content(" " * len(gutter))) + part
            rows.append(fit(row, width).stylize_before(tint) if tint else row)
    return rows


def _coloured(lines: Sequence[_Line], path: str, is_code: bool) -> Lines:
    if not is_code:
        return [styled(line.text) for line in lines]
    hunks = (
        tuple(line.text for line in hunk)
        for _, hunk in itertools.groupby(lines, lambda line: line.sign == "@")
    )
    is_c = path.endswith((".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp"))
    texts = [code for hunk in hunks for code in highlighted(hunk, None if is_c else path)]
    # The highlighter must not be trusted to leave a line as it was.
    return [
        code if code.plain == line.text else styled(line.text)
        for line, code in zip(lines, texts, strict=True)
    ]


def _emphasised(code: Content, line: _Line) -> Content:
    return code.stylize(f"bold on {_COLOURS[line.sign]} 30%", *line.changed) if line.changed else code


def _parse(file: FileDiff, *, in_pairs: bool = False) -> Iterator[_Line]:
    """Yields the lines. `in_pairs` puts each added one straight after the one that it replaces."""
    old = new = 0
    lines: list[_Line] = []
    for text in file.hunks.split("\n") if file.hunks else ():
        if hunk := _HUNK.match(text):
            old, new = int(hunk[1]), int(hunk[2])
            lines.append(_Line("@", new, ""))
        elif text[:1] in ("+", "-", " "):
            lines.append(_Line(text[0], old if text[0] == "-" else new, sanitise(text[1:], limit=None)))
            old, new = old + (text[0] != "+"), new + (text[0] != "-")
    for is_changed, group in itertools.groupby(lines, lambda line: line.sign in _COLOURS):
        block = list(group)
        yield from _paired(block, in_pairs) if is_changed else block


def _paired(block: list[_Line], in_pairs: bool) -> list[_Line]:
    """Marks what differs within each line, where as many lines are added as are removed."""
    removed, added = ([line for line in block if line.sign == sign] for sign in "-+")
    if len(removed) != len(added):
        return block
    for index, (old, new) in enumerate(zip(removed, added, strict=True)):
        start, end = alike_at_ends(old.text, new.text)
        if old.text[:start].strip() or end:
            removed[index] = old._replace(changed=(start, len(old.text) - end))
            added[index] = new._replace(changed=(start, len(new.text) - end))
    return (
        [line for pair in zip(removed, added, strict=True) for line in pair] if in_pairs else removed + added
    )
