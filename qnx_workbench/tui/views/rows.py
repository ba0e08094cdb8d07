"""Rows under a cursor, drawn through the Line API, so that only those in view cost anything."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Hashable, Sequence
from functools import cache
from typing import Generic, TypeVar

from textual import events
from textual.content import Content
from textual.geometry import Region, Size
from textual.selection import Selection
from textual.strip import Strip

from qnx_workbench.tui.keys import MOVES
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import BLANK, Lines, fit, paragraph, styled
from qnx_workbench.tui.views.view import TEXT_WIDTH, View
from qnx_workbench.tui.widgets.caption import Caption

R = TypeVar("R")
_GUTTER = 2
_WHEEL_ROWS = 3
_NO_CURSOR = Content("  ")


def empty_state(width: int, state: str, next_step: str = "") -> Lines:
    return [*paragraph(state, width), *(paragraph(next_step, width, "$muted") if next_step else [])]


class RowsView(View, Caption, can_focus=True):
    """Subclasses give its rows, each of one or more lines, and the lines that stay above and below them."""

    BINDINGS = MOVES
    follows = False
    """Whether the end of the list keeps the cursor as rows arrive."""
    highlights_whole_row = True

    def __init__(self, ui: ScreenState) -> None:
        super().__init__(ui)
        self.cursor = 0
        self.following = self.follows
        self._top = 0
        self._page_rows = 1
        self._row_at: dict[int, int] = {}
        self._drawn_size = Size()

    @abstractmethod
    def bounds(self) -> range:
        """Returns the indices of its rows."""

    @abstractmethod
    def row(self, index: int, width: int) -> Lines: ...

    def above(self, width: int, height: int) -> Lines:
        return []

    def below(self, width: int, height: int) -> Lines:
        return []

    def empty(self, width: int) -> Lines:
        return []

    def is_marked(self, index: int) -> bool:
        return index == self.cursor

    @property
    def is_selection_chosen(self) -> bool:
        return not self.following

    def has_contents(self) -> bool:
        return bool(self.bounds())

    def selection(self) -> str | None:
        if self.cursor not in self.bounds():
            return None
        return "\n".join(line.plain.rstrip() for line in self.row(self.cursor, TEXT_WIDTH))

    async def contents(self) -> AsyncIterator[str]:
        yield "".join(f"{line.plain.rstrip()}\n" for at in self.bounds() for line in self.row(at, TEXT_WIDTH))

    def move(self, rows: int) -> None:
        if rows < 0 or not self.following:
            self.go_to(self.cursor + rows)

    def go_to(self, index: int) -> None:
        bounds = self.bounds()
        self.cursor = max(bounds.start, min(index, bounds.stop - 1))
        self.following = False
        self.changed()

    def show_what_follows(self) -> None:
        """Scrolls on as far as it can with the cursor still in view."""
        self._top = self.cursor

    def action_up(self) -> None:
        self.move(-1)

    def action_down(self) -> None:
        self.move(1)

    def action_page_up(self) -> None:
        self.move(-self._page_rows)

    def action_page_down(self) -> None:
        self.move(self._page_rows)

    def action_top(self) -> None:
        self.go_to(self.bounds().start)

    def action_bottom(self) -> None:
        self.go_to(self.bounds().stop)
        self.following = self.follows

    def on_mouse_scroll_up(self) -> None:
        self.move(-_WHEEL_ROWS)

    def on_mouse_scroll_down(self) -> None:
        self.move(_WHEEL_ROWS)

    async def on_click(self, event: events.Click) -> None:
        # Textual would take a double click for "select all".
        event.prevent_default()
        if (
            self.text_selection is None
            and not await self.broker_event("click", event)
            and event.y in self._row_at
        ):
            self.go_to(self._row_at[event.y])
            if event.chain == 2 and not self.ui.is_asking:
                self.app.simulate_key("enter")

    def selection_updated(self, selection: Selection | None) -> None:
        super().selection_updated(selection)
        self.changed()

    def text_between(self, y: int, start: int, end: int | None) -> str:
        if y not in self._row_at:
            return super().text_between(y, start, end)
        return super().text_between(y, max(start, _GUTTER), end).removesuffix("┃")

    def redraw(self) -> None:
        if not self.size or self.size != self._drawn_size:
            # It is about to be shown again or at a new size, and is drawn when it is painted.
            self._drawn_size = Size()
            self.refresh()
        # What the person is selecting must not move away under the mouse.
        elif self.text_selection is None:
            self.show(self.draw(*self.size))

    def render_lines(self, crop: Region) -> list[Strip]:
        if self.size != self._drawn_size:
            self._drawn_size = self.size
            self.shown = self.attempt(lambda: self.draw(*self.size)) or []
        return super().render_lines(crop)

    def draw(self, width: int, height: int) -> Lines:
        """Returns exactly `height` lines. The last column is left for the mark of how far it is scrolled."""
        width -= 1
        above, below = self.above(width, height), self.below(width, height)
        room = max(1, height - len(above) - len(below))
        self._row_at = {}
        rows = self._visible(width, room, len(above)) if self.bounds() else self.empty(width)[:room]
        return [*above, *rows, *[BLANK] * (room - len(rows)), *below][:height]

    def _visible(self, width: int, room: int, first_y: int) -> Lines:
        bounds = self.bounds()
        row = cache(lambda index: self.row(index, width - _GUTTER))

        def top_that_shows(last: int) -> int:
            used = len(row(last))
            while last > bounds.start and (used := used + len(row(last - 1))) <= room:
                last -= 1
            return last

        self.cursor = bounds[-1] if self.following else max(bounds.start, min(self.cursor, bounds[-1]))
        top = max(min(self._top, self.cursor), top_that_shows(self.cursor))
        self._top = index = top = min(top, top_that_shows(bounds[-1])) if bounds.stop - top < room else top
        lines: Lines = []
        while index < bounds.stop and len(lines) < room:
            self._row_at |= {
                first_y + len(lines) + y: index for y in range(len(row(index)[: room - len(lines)]))
            }
            lines += self._with_cursor(row(index), index, width)
            index += 1
        self._page_rows = max(1, index - top - 1)
        if hidden := len(bounds) - (index - top):
            y = round((top - bounds.start) / hidden * (min(room, len(lines)) - 1))
            lines[y] = fit(lines[y], width) + styled("┃", "$muted")
        return lines[:room]

    def _with_cursor(self, lines: Lines, index: int, width: int) -> Lines:
        is_active, drawn = self.is_active, [_NO_CURSOR + line for line in lines]
        if index == self.cursor and (is_active or not self.following):
            drawn[0] = styled("> ", "$accent" if is_active else "$muted") + lines[0]
        if is_active and self.is_marked(index):
            count = len(drawn) if self.highlights_whole_row else 1
            style = "reverse" if self.app.no_color else "on $selection"
            drawn[:count] = [fit(line, width).stylize_before(style) for line in drawn[:count]]
        return drawn


class KeyedView(RowsView, Generic[R]):
    """Rows that come and go, under a cursor that stays on the same thing."""

    def __init__(self, ui: ScreenState) -> None:
        super().__init__(ui)
        self.rows: Sequence[R] = ()

    @abstractmethod
    def identity(self, row: R) -> Hashable: ...

    @property
    def current(self) -> R | None:
        if not self.rows:
            return None
        return self.rows[-1 if self.following else min(self.cursor, len(self.rows) - 1)]

    def bounds(self) -> range:
        return range(len(self.rows))

    def set_rows(self, rows: Sequence[R]) -> None:
        current, self.rows = self.current, rows
        if self.following:
            self.cursor = max(0, len(rows) - 1)
        elif current is not None and (index := self._index_of(self.identity(current))) is not None:
            self._top = max(0, self._top + index - self.cursor) if self._top else 0
            self.cursor = index

    def select(self, identity: Hashable) -> bool:
        if (index := self._index_of(identity)) is not None:
            self.go_to(index)
        return index is not None

    def _index_of(self, identity: Hashable) -> int | None:
        return next((index for index, row in enumerate(self.rows) if self.identity(row) == identity), None)
