"""The part between the header and the footer. It sets the classes that the stylesheet lays out."""

from collections.abc import Sequence

from textual import events
from textual.app import ComposeResult
from textual.containers import Container
from textual.widget import Widget

from qnx_workbench.tui.panels.panel import Panel
from qnx_workbench.tui.screen.card import RequestCard
from qnx_workbench.tui.screen.dragging import Edge, find_edge, forget_sizes
from qnx_workbench.tui.screen_state import ScreenState

GRID_SIZE = (160, 40)
_CARD_WIDTH = 54
_LEAST_PANEL_HEIGHT = 5
_STRIP_HEIGHT = 4


class Group(Container):
    """Holds panels, which hide it wholly, so it is not worth painting."""

    BLANK = True


class Body(Group):
    """A grid of the panels, or on a small screen the one that has the focus."""

    def __init__(self, ui: ScreenState, panels: Sequence[Panel], card: RequestCard) -> None:
        super().__init__()
        self._ui = ui
        self._panels = panels
        self._card = card
        self._top = Group(*self._in("top"), id="top")
        self._main = Group(self._top, *self._in("main"), id="main")
        self._side = Group(*self._in("side"), card, id="side")
        self._dragged: Edge | None = None

    def _in(self, place: str) -> list[Panel]:
        return [panel for panel in self._panels if place == panel.PLACE]

    def compose(self) -> ComposeResult:
        return [self._main, self._side]

    def on_resize(self) -> None:
        self._ui.changed(None)

    def rearrange(self) -> None:
        ui, (width, height) = self._ui, self.app.size
        ui.in_grid = width >= GRID_SIZE[0] and height >= GRID_SIZE[1] and not ui.zoomed
        room = self.size.height or height - 3
        self.set_class(not ui.in_grid, "-tabs")
        for panel in self._panels:
            panel.set_class(ui.focus == panel.NAME and not ui.reviewing, "-active")
        if ui.in_grid:
            self._as_grid()
            self._card.redraw(_CARD_WIDTH, room - _LEAST_PANEL_HEIGHT if ui.reviewing else room // 2)
        else:
            self._card.redraw(width, room if ui.reviewing else room // 2)
            self._as_tabs(room)

    def _as_grid(self) -> None:
        ui = self._ui
        # What is entered in the first row gets all of it.
        is_reading = any(
            ui.in_use == ui.focus == panel.NAME and ui.opened.get(panel.NAME) for panel in self._in("top")
        )
        self._top.set_class(is_reading, "-entered")
        is_wide = any(ui.in_use == panel.NAME and ui.opened.get(panel.NAME) for panel in self._in("side"))
        self._side.set_class(is_wide, "-in-use")
        # With the side that wide, the first row has room only for its last panel.
        alone = ui.focus if is_reading else self._in("top")[-1].NAME if is_wide else None
        for panel in self._panels:
            panel.display = panel.PLACE != "top" or alone in (None, panel.NAME) or ui.focus == panel.NAME
            panel.set_class(panel.PLACE != "top" and panel.is_empty and ui.focus != panel.NAME, "-collapsed")
            if panel.has_class("-collapsed") and panel.styles.inline.has_rule("height"):
                forget_sizes(panel)
            panel.set_class(ui.in_use == panel.NAME, "-in-use")
            panel.remove_class("-strip")
        self._top.display = self._main.display = self._side.display = True
        has_rows = any(not panel.has_class("-collapsed") for panel in self._in("main"))
        self._top.set_class(any(ui.in_use == panel.NAME for panel in self._in("top")), "-in-use")
        self._top.set_class(
            has_rows and self._in("top")[-1].is_empty and ui.in_use != self._in("top")[0].NAME, "-small"
        )
        self.set_class(
            not self._card.request and all(panel.has_class("-collapsed") for panel in self._in("side")),
            "-no-side",
        )

    def _as_tabs(self, room: int) -> None:
        ui = self._ui
        card_height = self._card.styles.height
        room -= int(card_height.value) if self._card.request and card_height else 0
        has_strip = room >= _STRIP_HEIGHT + 2 * _LEAST_PANEL_HEIGHT and not ui.zoomed
        for panel in self._panels:
            is_strip = panel.PLACE == "side" and ui.focus != panel.NAME and has_strip and not panel.is_empty
            panel.display = is_strip or (ui.focus == panel.NAME and room >= 3)
            panel.set_class(is_strip, "-strip")
            panel.remove_class("-collapsed")
        self._top.display = any(panel.display for panel in self._in("top"))
        self._main.display = self._top.display or any(panel.display for panel in self._in("main"))
        self._side.set_class(not self._main.display, "-in-use")

    def _groups(self) -> list[tuple[Widget, bool]]:
        """Returns the containers whose inner borders can be dragged, and whether those are upright."""
        groups: list[tuple[Widget, bool]] = [(self._main, False), (self._top, True)]
        return (
            [] if not self._ui.in_grid else groups if self.has_class("-no-side") else [(self, True), *groups]
        )

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._dragged = find_edge(self._groups(), event.screen_offset)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._dragged and event.button:
            self._dragged.drag_to(event.screen_offset)

    def on_mouse_up(self) -> None:
        self._dragged = None

    def on_click(self, event: events.Click) -> None:
        if event.chain == 2 and (edge := find_edge(self._groups(), event.screen_offset)):
            forget_sizes(*edge.parent.children)
