"""Arguments and results, as an indented outline."""

from collections.abc import Iterator, Mapping
from itertools import islice

from qnx_workbench.tui.kit.lines import Line, Span, wrap
from qnx_workbench.tui.kit.words import as_text

_MOST_LINES = 2000


def outline(value: object, width: int) -> list[Line]:
    lines = list(islice(_walk("", value, 0, width), _MOST_LINES + 1))
    if len(lines) > _MOST_LINES:
        lines[-1] = [Span(f"Only the first {_MOST_LINES:,} lines are shown.", "warning")]
    return lines or [[Span("none", "muted")]]


def _walk(label: str, value: object, depth: int, width: int) -> Iterator[Line]:
    lead = [Span("  " * depth), Span(f"{label} " if label else "", "muted")]
    parts: list[tuple[str, object]] | None = None
    if isinstance(value, Mapping):
        parts = [(f"{name}:", item) for name, item in value.items() if item not in (None, [], (), {})]
    elif isinstance(value, (list, tuple)) and any(isinstance(item, (Mapping, list)) for item in value):
        parts = [("-", item) for item in value]
    elif isinstance(value, str) and "\n" in value:
        parts = [("│", text or " ") for text in value.rstrip("\n").split("\n")]
    if parts is None:
        yield from wrap([*lead, Span(as_text(value))], width, 2 * depth + 2)
        return
    lines = (line for name, item in parts for line in _walk(name, item, depth + bool(label), width))
    if label == "-" and (first := next(lines, None)):
        yield [*lead, *first[1:]]
    elif label:
        yield lead
    yield from lines
