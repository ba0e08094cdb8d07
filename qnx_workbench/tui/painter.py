"""Puts everything in its place and paints what changed, at a bounded rate."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from textual.geometry import Region

from qnx_workbench.tui import chrome
from qnx_workbench.tui.card import RequestCard
from qnx_workbench.tui.dialogs.dialog import hint_line
from qnx_workbench.tui.kit import layout
from qnx_workbench.tui.kit.border import MARGIN, Border
from qnx_workbench.tui.kit.canvas import Canvas
from qnx_workbench.tui.kit.layout import AREAS, PANELS, Area
from qnx_workbench.tui.kit.lines import Line, Span, clip, paragraph, width_of
from qnx_workbench.tui.panels.frames import Panels
from qnx_workbench.tui.screen_state import ScreenState

_FRAME_S = 0.1
# A screen fills in steps, each begun by the paint before it, so the first frames follow each other closely.
_OPENING_FRAMES, _OPENING_FRAME_S = 10, 0.005
# A little over the samples' period, so that a sample comes first.
_TICK_S = 1.02
_TOAST_WIDTH = 72
log = logging.getLogger(__name__)


class Painter:
    """Draws the areas that changed onto their canvases. `available` names the actions for the footer."""

    def __init__(
        self,
        ui: ScreenState,
        panels: Panels,
        card: RequestCard,
        canvases: Mapping[Area, Canvas],
        available: Callable[[], Iterable[str]],
        banner: str | None,
    ) -> None:
        self._ui = ui
        self._panels = panels
        self._card = card
        self._canvases = canvases
        self._available = available
        self._banner = banner
        self._is_first_screen_due = True
        self._screen = Region()
        self._dirty: set[Area | None] = {None}
        self._painted_at = 0.0
        self._frames = 0
        self._soon: asyncio.TimerHandle | None = None
        self._tick: asyncio.TimerHandle | None = None
        self._ticking: tuple[Area, ...] = ()
        self._failures: dict[Area, str] = {}
        self.stopped = False
        self.must_wait: Callable[[], bool] = lambda: False
        """Whether the terminal is behind. The card then stays as it was, so no key answers an unseen one."""

    def resize(self, width: int, height: int) -> None:
        self._screen = Region(0, 0, width, height)
        self._dirty.add(None)
        self.paint()

    def changed(self, area: Area | None) -> None:
        self._dirty.add(area)
        if self._soon is None:
            frame_s = _OPENING_FRAME_S if self._frames < _OPENING_FRAMES else _FRAME_S
            delay = max(0, self._painted_at + frame_s - time.monotonic())
            self._soon = asyncio.get_running_loop().call_later(delay, self.paint)

    def paint(self) -> None:
        if self._soon:
            self._soon.cancel()
        self._soon, self._painted_at = None, time.monotonic()
        if self.stopped or self.must_wait() or not self._screen:
            return
        self._frames += 1
        ui = self._ui
        ui.toasts = [toast for toast in ui.toasts if toast.until > self._painted_at]
        broken = {area: self._attempt(area, partial(self._update, area)) for area in AREAS}
        self._tick_if_nearly_due()
        dirty, self._dirty = self._dirty, set()
        places = self._places()
        for area in AREAS[:-2]:
            canvas, place = self._canvases[area], places.get(area)
            stale = None in dirty or area in dirty or area not in PANELS or place != canvas.place
            canvas.move_to(place)
            if place and stale:
                draw = partial(self._draw, area, place)
                if failure := broken.get(area) or self._attempt(area, draw):
                    canvas.show(_failed(area, failure, place))
        self._attempt("toast", partial(self._draw_toasts, places))
        if failure := self._attempt("dialog", partial(self._draw_dialog, places)):
            ui.dialogs[-1].finish(None)
            ui.say(f"The dialog failed: {failure}", "error")
        self._keep_time(places)
        feed = self._panels.log.feed
        if self._is_first_screen_due and (feed.answered or feed.problem):
            self._is_first_screen_due = False
            self._canvases["log"].call_after_refresh(ui.client.first_screen_painted)

    def _update(self, area: Area) -> None:
        if area == "card":
            self._card.update()
        elif area in PANELS:
            self._panels.update(area)

    def _attempt(self, area: Area, work: Callable[[], None]) -> str | None:
        """Does `work`, and returns what went wrong. Agents share this loop, so no failure may end it."""
        try:
            work()
        except Exception as error:
            if self._failures.get(area) != repr(error):
                log.exception("Cannot draw %s", area)
            self._failures[area] = repr(error)
            return repr(error)
        return None

    def _places(self) -> dict[Area, Region]:
        ui, (width, height) = self._ui, self._screen.size
        if layout.too_small(width, height):
            return {"header": self._screen}
        ui.in_grid = layout.is_grid(width, height, ui.zoomed)
        wishes = layout.Wishes(
            focus=ui.focus,
            zoomed=ui.zoomed,
            card_height=self._card.height(layout.card_width(width, height, ui.zoomed)),
            reviewing=ui.reviewing,
            has_calls=bool(ui.state.calls),
            has_crash=bool(ui.state.crashes),
            wide_output=ui.output_tab in ("faults", "console") or bool(ui.opened.get("output")),
        )
        return layout.arrange(width, height, wishes)

    def _draw(self, area: Area, place: Region) -> None:
        ui, (width, height) = self._ui, place.size
        if layout.too_small(*self._screen.size):
            need = "qnx-workbench needs at least {}x{}.".format(*layout.LEAST_SIZE)
            lines = paragraph(f"The terminal is {width}x{height}. {need}", max(width, 4))
        elif area == "header":
            lines = [chrome.header(ui, self._panels, self._card.count, self._banner, width)]
        elif area == "tabs":
            lines = [chrome.tabs(ui, self._panels, width)]
        elif area == "footer" and ui.dialogs:
            dialog = ui.dialogs[-1]
            lines = dialog.draw(width, 1) if dialog.inline else [[Span(" " * width, "bar")]]
        elif area == "footer":
            lines = [chrome.footer(ui, self._available(), width)]
        else:
            draw = partial(self._panels.draw, area) if area in PANELS else self._card.draw
            lines = draw(width, height)
        if area in (*PANELS, "tabs") and ui.dialogs and not ui.dialogs[-1].inline:
            lines = [[Span(span.text, "muted") for span in line] for line in lines]
        self._canvases[area].show(lines)

    def _free_room(self, places: Mapping[Area, Region], least_height: int) -> Region:
        """Returns the room between the header and the footer, off the card where that leaves enough."""
        room = self._screen.shrink((1, 0, 1, 0))
        if card := places.get("card"):
            beside = room._replace(width=card.x) if card.x else room._replace(height=card.y - room.y)
            return beside if beside.height >= least_height else room
        return room

    def _draw_toasts(self, places: Mapping[Area, Region]) -> None:
        canvas, room = self._canvases["toast"], self._free_room(places, 0)
        if not self._ui.toasts or "footer" not in places:
            canvas.move_to(None)
            return
        if room.height < 3:
            # The card fills the screen, and nothing may cover it.
            canvas.move_to(places["tabs"])
            canvas.show([clip([Span(f" {self._ui.toasts[-1].text}", "warning bold")], room.width)])
            return
        lines = chrome.toasts(self._ui, min(_TOAST_WIDTH, room.width - 4) - MARGIN)[2 - room.height :]
        width, height = max(map(width_of, lines)) + MARGIN, len(lines) + 2
        canvas.move_to(Region(room.right - width - 2, max(room.y, room.bottom - height - 1), width, height))
        canvas.show(Border([], style=self._ui.toasts[-1].style).around(lines, width, height))

    def _draw_dialog(self, places: Mapping[Area, Region]) -> None:
        canvas = self._canvases["dialog"]
        dialog = self._ui.dialogs[-1] if self._ui.dialogs else None
        if dialog is None or dialog.inline or "footer" not in places:
            canvas.move_to(None)
            return
        room = self._free_room(places, 16)
        # A thin margin would show the border beneath beside the dialog's own.
        width = dialog.width if dialog.width + 8 <= room.width else room.width
        body = dialog.draw(width - MARGIN, room.height - 2)[: room.height - 2]
        canvas.move_to(layout.centre(width, len(body) + 2, room))
        title = [Span(dialog.title, f"{dialog.style} bold")]
        frame = Border(title, [], hint_line(dialog.hints), True, dialog.style)
        canvas.show(frame.around(body, width, len(body) + 2))

    def _keep_time(self, places: Mapping[Area, Region]) -> None:
        """Schedules a paint while a clock or a toast is shown. An idle screen has no timer at all."""
        if self._tick is None:
            ticking = [panel for panel in PANELS if panel in places and self._panels.view(panel).ticks()]
            if ticking or self._ui.toasts or self._card.request:
                self._ticking = ("card", *ticking)
                self._tick = asyncio.get_running_loop().call_later(_TICK_S, self.paint)

    def _tick_if_nearly_due(self) -> None:
        """Merges a due clock tick into this paint, so that clocks and samples take one paint a second."""
        if self._tick and self._tick.when() - asyncio.get_running_loop().time() < _TICK_S / 2:
            self._tick.cancel()
            self._tick = None
            self._dirty.update(self._ticking)


def _failed(area: Area, failure: str, place: Region) -> list[Line]:
    if place.height < 3:
        return [[Span(f"The {area} failed: {failure}", "error")]]
    text = f"This panel failed: {failure}\nThe workbench goes on. Please report this, with its log."
    body = paragraph(text, place.width - MARGIN, "error")
    return Border([Span(area.title(), "bold")], style="error").around(body, *place.size)
