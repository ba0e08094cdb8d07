"""Lines to read and scroll, which are made afresh for each width."""

from textual.geometry import Size
from textual.scroll_view import ScrollView

from qnx_workbench.tui.keys import MOVES
from qnx_workbench.tui.text.content import PageLines, is_same
from qnx_workbench.tui.widgets.strips import LineWidget

_SCROLLBAR = 1


class Page(LineWidget, ScrollView, can_focus=True, inherit_bindings=False):
    BINDINGS = MOVES

    def __init__(self, make: PageLines) -> None:
        super().__init__()
        self.make = make
        self._is_at_end = False

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._is_at_end = 0 < new_value >= self.max_scroll_y

    def on_resize(self) -> None:
        # A toast takes a row, which must not be the last line that was just scrolled to.
        was_at_end = self._is_at_end
        self.redraw()
        if was_at_end:
            self.action_bottom()

    def redraw(self) -> None:
        if self.size.width > _SCROLLBAR and self.text_selection is None:
            lines = self.make(self.size.width - _SCROLLBAR)
            if not is_same(lines, self.shown):
                self.shown = lines
                self.virtual_size = Size(1, len(lines))
                self.refresh()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self.make(width - _SCROLLBAR))

    def action_up(self) -> None:
        self.scroll_relative(y=-1, animate=False)

    def action_down(self) -> None:
        self.scroll_relative(y=1, animate=False)

    def action_top(self) -> None:
        self.scroll_home(animate=False)

    def action_bottom(self) -> None:
        self.scroll_end(animate=False)
