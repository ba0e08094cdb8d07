"""Arguments and other values of no known shape, as an indented outline."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from textual.content import Content

from qnx_workbench.tui.text.content import Lines, styled, wrap
from qnx_workbench.tui.text.words import as_text

MOST_LINES = 2000


def bounded(lines: Iterable[Content]) -> Lines:
    """Returns the first lines of a page, and says so if there were more."""
    kept = list(islice(lines, MOST_LINES + 1))
    if len(kept) > MOST_LINES:
        kept[-1] = styled(f"Only the first {MOST_LINES:,} lines are shown.", "$warning")
    return kept


def outline(value: object, width: int) -> Lines:
    return bounded(_walk("", value, 0, width)) or [styled("none", "$muted")]


def _walk(label: str, value: object, depth: int, width: int) -> Iterator[Content]:
    lead = styled("  " * depth + (f"{label} " if label else ""), "$muted")
    parts: list[tuple[str, object]] | None = None
    if isinstance(value, Mapping):
        parts = [(f"{name}:", item) for name, item in value.items() if item not in (None, [], (), {})]
    elif isinstance(value, (list, tuple)) and any(isinstance(item, (Mapping, list)) for item in value):
        parts = [("-", item) for item in value]
    elif isinstance(value, str) and "\n" in value:
        parts = [("│", text or " ") for text in value.rstrip("\n").split("\n")]
    if parts is None:
        yield from wrap(lead + styled(as_text(value)), width, 2 * depth + 2)
        return
    lines = (line for name, item in parts for line in _walk(name, item, depth + bool(label), width))
    if label == "-" and (first := next(lines, None)):
        yield lead + first[len(lead) :]
    elif label:
        yield lead
    yield from lines
