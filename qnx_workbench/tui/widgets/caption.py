"""A few lines of text that change often."""

from collections.abc import Sequence

from textual.content import Content
from textual.geometry import Region, Size

from qnx_workbench.tui.widgets.strips import LineWidget


class Caption(LineWidget):
    """Repaints only the lines that changed, and asks for a new layout only when their number does."""

    def __init__(self, classes: str = "") -> None:
        super().__init__()
        self.set_classes(classes)

    def show(self, lines: Sequence[Content]) -> None:
        before, self.shown = self.shown, lines
        if len(before) != len(lines):
            self.refresh(layout=True)
        elif changed := [y for y, line in enumerate(lines) if not line.is_same(before[y])]:
            self.refresh(*(Region(0, y, self.size.width, 1) for y in changed))

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self.shown)
