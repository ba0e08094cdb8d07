"""Dragging the border between two panels."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from textual.geometry import Offset
from textual.widget import Widget

_LEAST_WIDTH, _LEAST_HEIGHT = 20, 4
_USUAL_SHARE = 2.5
"""About what the stylesheet gives a panel, in `fr`. One that opens later then gets a fair part."""


@dataclass(frozen=True)
class Edge:
    """The border after `sizes[before]`, with the sizes of the widgets when the mouse took it."""

    parent: Widget
    is_upright: bool
    sizes: dict[Widget, int]
    before: Widget
    after: Widget
    start: Offset

    def drag_to(self, mouse: Offset) -> None:
        least = _LEAST_WIDTH if self.is_upright else _LEAST_HEIGHT
        moved = (mouse - self.start)[0 if self.is_upright else 1]
        moved = max(least - self.sizes[self.before], min(moved, self.sizes[self.after] - least))
        sizes = self.sizes | {
            self.before: self.sizes[self.before] + moved,
            self.after: self.sizes[self.after] - moved,
        }
        # A power of two keeps the shares exact, so that the border lands under the mouse.
        unit = 2 ** round(math.log2(sum(sizes.values()) / len(sizes) / _USUAL_SHARE))
        for widget, size in sizes.items():
            if self.is_upright:
                widget.styles.width = f"{size / unit:.9f}fr"
            else:
                widget.styles.height, widget.styles.min_height = f"{size / unit:.9f}fr", 0


def find_edge(groups: Iterable[tuple[Widget, bool]], mouse: Offset) -> Edge | None:
    """Returns the border under the mouse. A group is a container, and whether its borders are upright."""
    for parent, is_upright in groups:
        spans = {
            child: child.region.column_span if is_upright else child.region.line_span
            for child in parent.displayed_children
            if not child.has_class("-collapsed")
        }
        for before, after in pairwise(spans):
            if parent.region.contains_point(mouse) and mouse[0 if is_upright else 1] in (
                spans[before][1] - 1,
                spans[after][0],
            ):
                sizes = {child: end - start for child, (start, end) in spans.items()}
                return Edge(parent, is_upright, sizes, before, after, mouse)
    return None


def forget_sizes(*widgets: Widget) -> None:
    """Gives the sizes back to the stylesheet."""
    for widget in widgets:
        widget.styles.width = widget.styles.height = widget.styles.min_height = None
