"""A series of numbers as a row of bars."""

from collections.abc import Sequence

from textual.content import Content

from qnx_workbench.tui.text.content import styled

_BARS = "▁▂▃▄▅▆▇█"


def sparkline(values: Sequence[float | None], low: float, high: float, width: int, style: str) -> Content:
    """Draws the latest values on a fixed scale. Textual's own fills its height with the least noise."""
    shares = (None if value is None else (value - low) / ((high - low) or 1) for value in values[-width:])
    bars = (" " if share is None else _BARS[max(0, min(round(share * 7), 7))] for share in shares)
    drawn = "".join(bars).lstrip()
    return styled(_BARS[0] * (width - len(drawn)), "$rule") + styled(drawn, style)
