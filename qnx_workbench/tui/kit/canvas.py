"""The one widget: it shows styled lines through the Line API, and repaints only those that changed."""

from collections.abc import Callable

from rich.cells import cell_len
from rich.segment import Segment
from textual import events
from textual.geometry import Offset, Region
from textual.strip import Strip
from textual.widget import Widget

from qnx_workbench.model.text import sanitise
from qnx_workbench.tui.kit.layout import Area
from qnx_workbench.tui.kit.lines import Line
from qnx_workbench.tui.kit.themes import Styles


class Canvas(Widget, inherit_bindings=False):
    """Shows the lines that the painter gives it."""

    DEFAULT_CSS = "Canvas { position: absolute; display: none; }"
    ALLOW_SELECT = False

    def __init__(
        self,
        area: Area,
        colours: Styles,
        clicked: Callable[[Area, int, str | None, bool], None],
        wheeled: Callable[[Area, int], None],
    ) -> None:
        super().__init__(id=area)
        self.auto_links = False
        self.area = area
        self.lines: list[Line] = []
        self.place: Region | None = None
        self._colours = colours
        self._clicked = clicked
        self._wheeled = wheeled

    def move_to(self, place: Region | None) -> None:
        """Moves the canvas, or with None hides it."""
        if place == self.place:
            return
        self.place = place
        self.display = place is not None
        if place is not None:
            self.styles.offset = Offset(place.x, place.y)
            self.styles.width = place.width
            self.styles.height = place.height
            self.refresh()

    def show(self, lines: list[Line]) -> None:
        before, self.lines = self.lines, lines
        if len(before) != len(lines):
            self.refresh()
        elif self.place is not None:
            changed = [Region(0, y, self.place.width, 1) for y, line in enumerate(lines) if line != before[y]]
            if changed:
                self.refresh(*changed)

    def render_line(self, y: int) -> Strip:
        style_of = self._colours.style
        line = self.lines[y] if y < len(self.lines) else []
        # Every character on the screen passes here, so nothing can reach the terminal unsanitised.
        strip = Strip([Segment(sanitise(text), style_of(style)) for text, style, _ in line if text])
        return strip.adjust_cell_length(self.size.width, style_of(""))

    def on_click(self, event: events.Click) -> None:
        self._clicked(self.area, event.y, self._action_at(event.x, event.y), event.chain > 1)

    def on_mouse_scroll_down(self) -> None:
        self._wheeled(self.area, 3)

    def on_mouse_scroll_up(self) -> None:
        self._wheeled(self.area, -3)

    def _action_at(self, x: int, y: int) -> str | None:
        for span in self.lines[y] if 0 <= y < len(self.lines) else []:
            x -= cell_len(sanitise(span.text))
            if x < 0:
                return span.action
        return None
