"""The border of a panel, card or dialog, with a label at each corner."""

from dataclasses import dataclass, field

from qnx_workbench.tui.kit.lines import Line, Span, clip, fit, width_of

# Focus changes the shape as well as the colour.
_RESTING = tuple("╭╮╰╯─│┃")
_FOCUSED = tuple("╔╗╚╝═║█")
MARGIN = 4
"""The columns that the border and its padding take."""


@dataclass
class Border:
    title: Line
    status: Line = field(default_factory=list)
    note: Line = field(default_factory=list)
    focused: bool = False
    style: str | None = None
    scrolled: float | None = None
    """How far down the content is, from 0 to 1, when it does not all fit."""

    def around(self, body: list[Line], width: int, height: int) -> list[Line]:
        top_left, top_right, low_left, low_right, rule, side, thumb = _FOCUSED if self.focused else _RESTING
        style = self.style or ("accent" if self.focused else "border")
        inside = height - 2
        thumb_row = None if self.scrolled is None else round(self.scrolled * (inside - 1))
        top = _edge(self.title, self.status, width - 2, rule, style)
        lines = [[Span(top_left, style), *top, Span(top_right, style)]]
        for y in range(inside):
            row = fit(body[y] if y < len(body) else [], width - MARGIN)
            right = thumb if y == thumb_row else side
            lines.append([Span(f"{side} ", style), *row, Span(f" {right}", style)])
        bottom = _edge([], self.note, width - 2, rule, style)
        return [*lines, [Span(low_left, style), *bottom, Span(low_right, style)]]


def _edge(left: Line, right: Line, width: int, rule: str, style: str) -> Line:
    right = _padded(right, width - min(width_of(left) + 3, width // 2) if left else width)
    left = _padded(left, width - width_of(right))
    return [*left, Span(rule * (width - width_of(left) - width_of(right)), style), *right]


def _padded(label: Line, room: int) -> Line:
    return [Span(" "), *clip(label, room - 2), Span(" ")] if label and room > 2 else []
