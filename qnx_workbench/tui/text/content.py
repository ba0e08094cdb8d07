"""Builds Textual's `Content` from text that must never be taken for markup or terminal escapes."""

from collections.abc import Callable, Iterable, Sequence

from rich.cells import cell_len, set_cell_size
from textual.content import Content, Span
from textual.style import Style

from qnx_workbench.model.text import sanitise

Lines = list[Content]
PageLines = Callable[[int], Lines]
"""Makes a page's lines for a width."""
BLANK = Content()
_BAR_WIDTH = 24


def styled(text: str, style: str = "", action: str | None = None) -> Content:
    """Returns sanitised text in a style such as "$error bold". A click on it performs the `action`."""
    shown = sanitise(text, limit=None)
    content = Content(shown, [Span(0, len(shown), style)] if style and shown else None)
    return on_click(content, f"app.perform({action!r})") if action else content


def on_click(content: Content, action: str) -> Content:
    """Makes a click on the content run a Textual action."""
    return content.stylize(Style.from_meta({"@click": action}))


def badge(text: str, style: str, action: str | None = None) -> Content:
    return styled(f" {text} ", f"{style} bold reverse", action)


def concat(*parts: Content) -> Content:
    return Content.assemble(*parts)


def joined(parts: Iterable[Content], gap: str = "  ") -> Content:
    return Content(gap).join(filter(None, parts))


def cell(value: object, width: int, style: str = "", *, right: bool = False) -> Content:
    """Returns a table's cell, with the space that follows it."""
    shown = sanitise("" if value is None else str(value))
    spare = width - cell_len(shown)
    if spare < 0:
        return styled(set_cell_size(shown, max(width - 1, 0)) + "… ", style)
    return styled(f"{' ' * spare}{shown} " if right else f"{shown}{' ' * spare} ", style)


def fit(line: Content, width: int) -> Content:
    """Cuts the line with an ellipsis, or pads it, to exactly `width` cells."""
    return line.truncate(width, ellipsis=True, pad=True) if width > 0 else BLANK


def spread(left: Content, right: Content, width: int) -> Content:
    """Puts `left` and `right` at the two ends. When they do not fit, `left` gives way."""
    return fit(left, width - right.cell_length) + right


def wrap(line: Content, width: int, indent: int = 0, *, most: int | None = None) -> Lines:
    """Breaks the line between words. Lines after the first are indented, and there are at `most` so many."""
    if line.cell_length <= (width := max(width, 4)):
        return [line]
    if most:
        line = line[: 2 * width * (most + 1)]
    if not (indent := min(indent, width // 2)):
        lines = line.wrap(width)
    else:
        first = line.wrap(width)[0]
        rest = line[len(line.plain) - len(line.plain[len(first) :].lstrip(" ")) :]
        lines = [first, *(part.pad_left(indent) for part in rest.wrap(width - indent) if rest)]
    return at_most(lines, most, width) if most else lines


def at_most(lines: Lines, count: int, width: int) -> Lines:
    """Returns the first `count` lines, with an ellipsis if there were more."""
    if len(lines) <= count:
        return lines
    return [*lines[: count - 1], (lines[count - 1] + styled(" …", "$muted")).truncate(width, ellipsis=True)]


def paragraph(text: str, width: int, style: str = "") -> Lines:
    """Wraps text that may have line breaks of its own."""
    return [line for part in text.split("\n") for line in wrap(styled(part, style), width)]


def labelled(rows: Sequence[tuple[str, object]], width: int) -> Lines:
    """Puts labels beside their wrapped values. Rows without a value are left out."""
    shown = [(sanitise(label), str(value)) for label, value in rows if value not in (None, "")]
    column = min(max((cell_len(label) for label, _ in shown), default=0), width // 3) + 2
    return [
        line
        for label, value in shown
        for line in wrap(styled(f"{label} ".ljust(column), "$muted") + styled(value), width, column)
    ]


def table(titles: Sequence[str], rows: Sequence[Sequence[object]], width: int) -> Lines:
    """Lines up rows under their titles. The last column is wrapped, and a cell may be `Content`."""
    head = [styled(title, "$muted bold") for title in titles]
    cells = [head, *([_as_content(value) for value in row] for row in rows)]
    sizes = [min(max(row[at].cell_length for row in cells), width // 3) for at in range(len(titles) - 1)]
    lines = (
        concat(*(fit(part, size).pad_right(2) for part, size in zip(row, sizes, strict=False)), row[-1])
        for row in cells
    )
    return [part for line in lines for part in wrap(line, width, sum(sizes) + 2 * len(sizes))]


def _as_content(value: object) -> Content:
    return value if isinstance(value, Content) else styled("" if value is None else str(value))


def heading(text: str) -> Lines:
    return [BLANK, styled(text, "$accent bold")]


def rule(label: Content, width: int) -> Content:
    """Returns a line across the view, with a label in it."""
    start = styled("─ ", "$rule") + label.truncate(max(width - 4, 1), ellipsis=True) + styled(" ")
    return start + styled("─" * (width - start.cell_length), "$rule")


def progress_bar(done: int, total: int, width: int, *, is_bad: bool) -> Content:
    """Returns a bar that takes a small part of a line of that `width`."""
    length = min(_BAR_WIDTH, width // 6)
    filled = length * min(done, total) // total
    return styled("━" * filled, "$error" if is_bad else "$success") + styled("─" * (length - filled), "$rule")


def is_same(first: Sequence[Content], second: Sequence[Content]) -> bool:
    """Whether the lines have equal text and styles. `==` compares only their text."""
    return len(first) == len(second) and all(map(Content.is_same, first, second))
