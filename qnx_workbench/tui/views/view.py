"""What a panel shows: rows with a cursor, of which only the visible ones are ever drawn."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from functools import cache
from typing import Generic, TypeVar

from qnx_workbench.model.text import sanitise
from qnx_workbench.tui.dialogs.simple import InlinePrompt, PageLines
from qnx_workbench.tui.kit.lines import Line, Span, fit, paragraph, plain, restyle
from qnx_workbench.tui.kit.query import Query, parse_query
from qnx_workbench.tui.screen_state import ScreenState

R = TypeVar("R")
Handler = Callable[[], object]
"""It may return a coroutine, which then runs beside the screen."""
_TEXT_WIDTH = 160


class View(ABC):
    title = ""
    follows = False
    """Whether the end of the list keeps the cursor as rows arrive."""
    has_cursor = True

    def __init__(self, ui: ScreenState) -> None:
        self.ui = ui
        self.cursor = 0
        self.following = self.follows
        self.query: Query | None = None
        self.scrolled: float | None = None
        self._top = 0
        self._page = 1
        self._row_at: list[int | None] = []

    @abstractmethod
    def bounds(self) -> range:
        """The indices of its rows."""

    @abstractmethod
    def row(self, index: int, width: int) -> list[Line]: ...

    def update(self) -> None:  # noqa: B027 - a view may have nothing to keep up with
        """Called before every paint, visible or not. It must be cheap when nothing has changed."""

    def above(self, width: int, height: int) -> list[Line]:
        """Lines that stay over the rows."""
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
        """For its tab, while another panel has the screen."""
        return []

    def ticks(self) -> bool:
        """Whether it shows a time that runs."""
        return False

    def is_marked(self, index: int) -> bool:
        return index == self.cursor

    def selection(self) -> str | None:
        """What is selected, as plain text, to copy."""
        if self.cursor not in self.bounds():
            return None
        return "\n".join(plain(line).rstrip() for line in self.row(self.cursor, _TEXT_WIDTH))

    def attachment(self) -> str | None:
        """What a note to the agent carries."""
        return self.selection()

    def selection_target(self) -> str | None:
        """The target that the selection came from."""
        return self.ui.target

    async def contents(self) -> AsyncIterator[str]:
        """All its rows, as plain text, to save."""
        lines = (line for index in self.bounds() for line in self.row(index, _TEXT_WIDTH))
        yield "".join(f"{sanitise(plain(line)).rstrip()}\n" for line in lines)

    def actions(self) -> dict[str, Handler]:
        """What its keys can do now, by the ids of `keys.py`."""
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

    async def ask_filter(self) -> None:
        text = self.query.text if self.query else ""
        if await self.ui.ask(InlinePrompt("Filter", text, self.filter_by)) is None:
            self.filter_by("")

    def filter_actions(self) -> dict[str, Handler]:
        return {"filter": self.ask_filter} | ({"back": lambda: self.filter_by("")} if self.query else {})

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
        top = (
            max(min(self._top, self.cursor), top_that_shows(self.cursor)) if self.has_cursor else self.cursor
        )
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
            count = self.highlighted_lines(len(drawn))
            drawn[:count] = [restyle(fit(line, width), "selection") for line in drawn[:count]]
        return drawn

    def highlighted_lines(self, count: int) -> int:
        return count


class KeyedView(View, Generic[R]):
    """Rows that come and go, under a cursor that stays on the same thing."""

    def __init__(self, ui: ScreenState) -> None:
        super().__init__(ui)
        self.rows: Sequence[R] = ()

    @abstractmethod
    def key_of(self, row: R) -> Hashable: ...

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
        elif current is not None:
            before = self.cursor
            self.select(self.key_of(current))
            self._top = max(0, self._top + self.cursor - before) if self._top else 0

    def select(self, key: Hashable) -> bool:
        index = next((n for n, row in enumerate(self.rows) if self.key_of(row) == key), None)
        if index is not None:
            self.go_to(index)
        return index is not None


class Document(View):
    """Lines to read and scroll, made afresh for each paint."""

    has_cursor = False

    def __init__(
        self, ui: ScreenState, title: str, page: PageLines, extra: dict[str, Handler] | None = None
    ) -> None:
        super().__init__(ui)
        self.title = title
        self._make = page
        self._extra = extra or {}
        self._lines: list[Line] = []

    def bounds(self) -> range:
        return range(len(self._lines))

    def row(self, index: int, width: int) -> list[Line]:
        return [self._lines[index]]

    def draw(self, width: int, height: int, focused: bool) -> list[Line]:
        self._lines = self._make(width)
        return super().draw(width, height, focused)

    def selection(self) -> str:
        return "\n".join(plain(line).rstrip() for line in self._make(_TEXT_WIDTH))

    async def contents(self) -> AsyncIterator[str]:
        yield sanitise(self.selection(), limit=None, multiline=True) + "\n"

    def actions(self) -> dict[str, Handler]:
        return self._extra | super().actions()
