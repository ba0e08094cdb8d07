"""Styled lines: all that the screen is made of. Text in a span is never markup."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from rich.cells import cell_len, chop_cells, set_cell_size

from qnx_workbench.model.text import sanitise


class Span(NamedTuple):
    text: str
    style: str = ""
    """A theme's colour names and attributes, such as "error bold"."""
    action: str | None = None
    """What a click on it does."""


Line = list[Span]
_WORD = re.compile(r" +|[^ ]+")


def plain(line: Line) -> str:
    return "".join(span.text for span in line)


def width_of(line: Line) -> int:
    return sum(cell_len(sanitise(span.text)) for span in line)


def clip(line: Line, width: int) -> Line:
    """Returns the line, sanitised, and cut with an ellipsis if it is wider than `width`."""
    clipped: Line = []
    spans = [span for span in line if span.text]
    for index, (text, style, action) in enumerate(spans):
        text = sanitise(text)
        size = cell_len(text)
        if size > width or (size == width and index + 1 < len(spans)):
            if width > 0:
                clipped.append(Span(set_cell_size(text, width - 1) + "…", style, action))
            break
        clipped.append(Span(text, style, action))
        width -= size
    return clipped


def fit(line: Line, width: int) -> Line:
    """Cuts or pads the line to exactly `width` cells."""
    return list(_fit(tuple(line), width))


# Most rows are the same from one paint to the next.
@lru_cache(maxsize=512)
def _fit(spans: tuple[Span, ...], width: int) -> tuple[Span, ...]:
    fitted = clip(list(spans), width)
    return (*fitted, Span(" " * (width - width_of(fitted))))


def cell(text: object, width: int, style: str = "", *, right: bool = False) -> Span:
    """Returns a table's cell, with the space that follows it."""
    shown = sanitise("" if text is None else str(text))
    spare = width - cell_len(shown)
    if spare < 0:
        return Span(set_cell_size(shown, max(width - 1, 0)) + "… ", style)
    return Span(f"{' ' * spare}{shown} " if right else f"{shown}{' ' * spare} ", style)


def spread(left: Line, right: Line, width: int) -> Line:
    """Puts `left` and `right` at the two ends. When they do not fit, `left` gives way."""
    right = clip(right, width)
    return [*fit(left, width - width_of(right)), *right]


def restyle(line: Line, style: str) -> Line:
    return [Span(text, f"{own} {style}", action) for text, own, action in line]


def joined(parts: Iterable[Line], gap: str = "  ") -> Line:
    line: Line = []
    for part in filter(None, parts):
        line += [Span(gap), *part] if line else part
    return line


def wrap(line: Line, width: int, indent: int = 0, *, most: int | None = None) -> list[Line]:
    """Breaks the line between words. Lines after the first are indented, and there are at `most` so many."""
    indent = min(indent, width // 2)
    lines: list[Line] = [[]]
    room = width
    for text, style, action in line:
        text = sanitise(text, limit=None)
        words = [text] if cell_len(text) <= room else _WORD.findall(text)
        for word in words:
            size = cell_len(word)
            too_long = size > max(room, width - indent)
            for piece in _chop(word, room, width - indent) if too_long else (word,):
                if cell_len(piece) > room:
                    lines.append([Span(" " * indent)])
                    room = width - indent
                    if piece == " ":
                        continue
                lines[-1].append(Span(piece, style, action))
                room -= cell_len(piece)
    return at_most(lines, most, width) if most else lines


def at_most(lines: list[Line], count: int, width: int) -> list[Line]:
    """Returns the first `count` lines, with an ellipsis if there were more."""
    if len(lines) <= count:
        return lines
    return [*lines[: count - 1], clip([*lines[count - 1], Span("…", "muted")], width)]


def _chop(word: str, first: int, rest: int) -> list[str]:
    head = chop_cells(word[:first], first)[0] if first > 1 else ""
    return [head, *chop_cells(word[len(head) :], max(rest, 2))]


def paragraph(text: str, width: int, style: str = "") -> list[Line]:
    """Wraps text that may have line breaks of its own."""
    return [line for part in text.split("\n") for line in wrap([Span(part, style)], width)]


def labelled(rows: Sequence[tuple[str, object]], width: int) -> list[Line]:
    """Puts labels beside their wrapped values. Rows without a value are left out."""
    shown = [(sanitise(label), str(value)) for label, value in rows if value not in (None, "")]
    column = min(max((cell_len(label) for label, _ in shown), default=0), width // 3) + 2
    return [
        line
        for label, value in shown
        for line in wrap([Span(f"{label} ".ljust(column), "muted"), Span(value)], width, column)
    ]


def heading(text: str) -> list[Line]:
    return [[], [Span(text, "accent bold")]]


def highlight(line: Line, pattern: re.Pattern[str]) -> Line:
    marked: Line = []
    for text, style, action in line:
        start = 0
        for match in pattern.finditer(text):
            if match.group():
                marked += [Span(text[start : match.start()], style, action), Span(match.group(), "match")]
                start = match.end()
        marked.append(Span(text[start:], style, action))
    return marked
