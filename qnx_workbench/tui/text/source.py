"""Source code, highlighted in the theme's colours."""

from collections.abc import Sequence
from functools import lru_cache

from textual.content import Content

from qnx_workbench.model.crashes import Frame, SourceLine
from qnx_workbench.model.text import sanitise
from qnx_workbench.tui.text.content import BLANK, Lines, concat, fit, styled, wrap

_MOST_CURRENT_ROWS = 3


@lru_cache(maxsize=256)
def highlighted(lines: tuple[str, ...], path: str | None = None) -> Lines:
    from qnx_workbench.tui.text.colours import coloured_code  # The first paint does without Pygments.

    code = "\n".join(map(sanitise, lines))
    # An excerpt may begin inside a comment.
    opening = "/*" if "*/" in code.partition("/*")[0] and not path else ""
    content = coloured_code(f"{opening}\n{code}\n", path)
    return [*content.split("\n", allow_blank=True)[1:], *[BLANK] * len(lines)][: len(lines)]


def code_of(frame: Frame) -> Content:
    """Returns the line of code that a frame is at, without its indentation."""
    current = next((source.text.strip() for source in frame.source or () if source.current), "")
    return highlighted((current,))[0] if current else BLANK


def excerpt(source: Sequence[SourceLine], width: int, height: int) -> Lines:
    """Returns at most `height` numbered lines around the current one, which is wrapped and not cut."""
    digits = len(str(source[-1].line)) if source else 0
    lines: Lines = []
    middle = 0
    for row, code in zip(source, highlighted(tuple(row.text for row in source)), strict=True):
        if row.current:
            middle = len(lines)
            line = concat(styled(f"▶ {row.line:>{digits}}  ", "$error bold"), code.stylize("bold"))
            parts = wrap(line, width, digits + 8, most=_MOST_CURRENT_ROWS)
            lines += [fit(part, width).stylize_before("on $selection") for part in parts]
        else:
            lines.append(fit(concat(styled(f"  {row.line:>{digits}}  ", "$muted"), code), width))
    first = max(0, min(middle - height // 2, len(lines) - height))
    return lines[first : first + height]
