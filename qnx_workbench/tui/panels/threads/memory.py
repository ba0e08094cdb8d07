"""A process's memory and its trend, for the table of threads."""

from collections.abc import Sequence

from textual.content import Content

from qnx_workbench.tui.text.content import cell, styled
from qnx_workbench.tui.text.sparklines import sparkline

SIZE_CELLS = 4
_LEAST_CHANGE_BYTES = 64 << 10
_LEAST_CHANGE_SHARE = 0.01


def memory_cells(sizes: Sequence[int], bars: int) -> Content:
    """Returns the latest size, an arrow if it has moved, and `bars` of the sizes, each with its space."""
    if not sizes:
        return cell("", SIZE_CELLS + 1 + (bars and bars + 1))
    least_change = max(_LEAST_CHANGE_BYTES, sizes[-1] * _LEAST_CHANGE_SHARE)
    # The later half, so that the arrow soon forgets a program's start.
    change = sizes[-1] - sizes[len(sizes) // 2]
    arrow = "↑" if change >= least_change else "↓" if change <= -least_change else " "
    style = "$warning" if arrow == "↑" else "$muted"
    cells = cell(_in_few_cells(sizes[-1]) + arrow, SIZE_CELLS + 1, style, right=True)
    if not bars:
        return cells
    shown = sizes[:: -max(1, len(sizes) // bars)][:bars][::-1]
    low = min(shown)
    return cells + sparkline(shown, low, max(*shown, low + 4 * least_change), bars, style) + styled(" ")


def _in_few_cells(size: float) -> str:
    """Returns a size as pidin gives it, such as 788K or 1.5M."""
    for unit in "KMGT":
        if (size := size / 1024) < 999.5 or unit == "T":
            break
    return f"{size:.{1 if size < 9.95 else 0}f}{unit}"
