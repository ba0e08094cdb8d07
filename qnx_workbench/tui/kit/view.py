"""What a panel shows: rows with a cursor, of which only the visible ones are ever drawn."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Sequence
from functools import cache
from typing import TypeVar

from qnx_workbench.model.text import sanitise
from qnx_workbench.tui.kit.lines import Line, Span, fit, paragraph, plain, restyle
from qnx_workbench.tui.kit.query import Query, parse_query

T = TypeVar("T")
Handler = Callable[[], object]
"""What an action does. It may return a coroutine, which then runs beside the screen."""
TEXT_WIDTH = 160


def neighbour(ring: Sequence[T], current: object, by: int) -> T:
    """Returns what is `by` places from `current`, or from the start if that is not there, going round."""
    return ring[((ring.index(current) if current in ring else 0) + by) % len(ring)]


class View(ABC):
    """A list that draws itself, scrolls, and offers actions. Subclasses give its rows."""

    title = ""
    follows = False
    """Whether the end of the list keeps the cursor as rows arrive."""
    has_cursor = True
    highlights_whole_row = True
    is_about_one_run = False
    """Such a page closes when Output moves to another run."""

    def __init__(self) -> None:
        self.cursor = 0
        self.following = self.follows
        self.query: Query | None = None
        self.scrolled: float | None = None
        self._top = 0
        self._page = 1
        self._row_at: list[int | None] = []

    @abstractmethod
    def bounds(self) -> range:
        """Returns the indices of its rows."""

    @abstractmethod
    def row(self, index: int, width: int) -> list[Line]: ...

    def update(self) -> None:  # noqa: B027 - a view may have nothing to keep up with
        """Catches up with the session before every paint, visible or not, so it must be cheap."""

    def above(self, width: int, height: int) -> list[Line]:
        """Returns lines that stay over the rows."""
        return []

    def below(self, width: int, height: int) -> list[Line]:
        return []

    def empty(self, width: int) -> list[Line]:
        return []

    def status(self) -> Line:
        return []

    def note(self) -> Line:
        return []

    def badge(self) -> Line:
        """Returns a mark for its tab, while another panel has the screen."""
        return []

    def ticks(self) -> bool:
        """Whether it shows a time that runs."""
        return False

    def is_marked(self, index: int) -> bool:
        return index == self.cursor

    def selection(self) -> str | None:
        """Returns what is selected, as plain text, to copy."""
        if self.cursor not in self.bounds():
            return None
        return "\n".join(plain(line).rstrip() for line in self.row(self.cursor, TEXT_WIDTH))

    def attachment(self) -> str | None:
        """Returns what a note to the agent carries."""
        return self.selection()

    def selection_target(self) -> str | None:
        """Returns the target that the selection came from."""
        return None

    async def contents(self) -> AsyncIterator[str]:
        """Yields all its rows, as plain text, to save."""
        lines = (line for index in self.bounds() for line in self.row(index, TEXT_WIDTH))
        yield "".join(f"{sanitise(plain(line)).rstrip()}\n" for line in lines)

    def actions(self) -> dict[str, Handler]:
        """Returns what its keys can do now, by the ids of `keys.py`."""
        return {
            "up": lambda: self.move(-1),
            "down": lambda: self.move(1),
            "page_up": lambda: self.move(-self._page),
            "page_down": lambda: self.move(self._page),
            "top": lambda: self.go_to(self.bounds().start),
            "bottom": self.go_to_end,
        }

    def move(self, rows: int) -> None:
        if rows < 0 or not self.following:
            self.go_to(self.cursor + rows)

    def go_to(self, index: int) -> None:
        bounds = self.bounds()
        self.cursor = max(bounds.start, min(index, bounds.stop - 1))
        self.following = False

    def go_to_end(self) -> None:
        self.go_to(self.bounds().stop)
        self.following = self.follows

    def scroll_to_cursor(self) -> None:
        """Puts the cursor's row at the top."""
        self._top = self.cursor

    def click(self, y: int) -> None:
        if 0 <= y < len(self._row_at) and (index := self._row_at[y]) is not None and self.has_cursor:
            self.go_to(index)

    def filter_by(self, text: str) -> None:
        self.query = parse_query(text)

    def say_empty(self, width: int, state: str, next_step: str = "") -> list[Line]:
        return [*paragraph(state, width), *(paragraph(next_step, width, "muted") if next_step else [])]

    def draw(self, width: int, height: int, focused: bool) -> list[Line]:
        above, below = self.above(width, height), self.below(width, height)
        room = max(1, height - len(above) - len(below))
        self._row_at = [None] * len(above)
        self.scrolled = None
        rows = self._visible(width, room, focused) if self.bounds() else self.empty(width)[:room]
        return [*above, *rows, *([[]] * (room - len(rows)) if below else []), *below]

    def _visible(self, width: int, room: int, focused: bool) -> list[Line]:
        bounds = self.bounds()
        gutter = 2 if self.has_cursor else 0
        row = cache(lambda index: self.row(index, width - gutter))

        def top_that_shows(last: int) -> int:
            used = len(row(last))
            while last > bounds.start and (used := used + len(row(last - 1))) <= room:
                last -= 1
            return last

        self.cursor = bounds[-1] if self.following else max(bounds.start, min(self.cursor, bounds[-1]))
        top = self.cursor
        if self.has_cursor:
            top = max(min(self._top, top), top_that_shows(top))
        if bounds.stop - top < room:
            top = min(top, top_that_shows(bounds[-1]))
        self._top = top
        if not self.has_cursor:
            self.cursor = top
        lines: list[Line] = []
        index = top
        while index < bounds.stop and len(lines) < room:
            lines += self._with_cursor(row(index), index, width, focused) if gutter else row(index)
            self._row_at += [index] * len(row(index))
            index += 1
        self._page = max(1, index - top - 1)
        if hidden := len(bounds) - (index - top):
            self.scrolled = (top - bounds.start) / hidden
        return lines[:room]

    def _with_cursor(self, lines: list[Line], index: int, width: int, focused: bool) -> list[Line]:
        current = index == self.cursor and (focused or not self.following)
        drawn = [
            [Span("> " if current and number == 0 else "  ", "accent" if focused else "muted"), *line]
            for number, line in enumerate(lines)
        ]
        if focused and self.is_marked(index):
            count = len(drawn) if self.highlights_whole_row else 1
            drawn[:count] = [restyle(fit(line, width), "selection") for line in drawn[:count]]
        return drawn
