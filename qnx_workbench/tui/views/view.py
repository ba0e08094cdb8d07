"""The kinds of view that panels are made of, each with the screen's state at hand."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Hashable, Sequence
from typing import Generic, TypeVar

from qnx_workbench.model.text import sanitise
from qnx_workbench.tui.dialogs.simple import InlinePrompt, PageLines
from qnx_workbench.tui.kit.lines import Line, plain
from qnx_workbench.tui.kit.view import TEXT_WIDTH, Handler, View
from qnx_workbench.tui.screen_state import ScreenState

R = TypeVar("R")


class PanelView(View):
    def __init__(self, ui: ScreenState) -> None:
        super().__init__()
        self.ui = ui

    def selection_target(self) -> str | None:
        return self.ui.target

    def if_in_control(self, hint: str) -> str:
        return "" if self.ui.why_not("control") else hint

    async def ask_filter(self) -> None:
        text = self.query.text if self.query else ""
        if await self.ui.ask(InlinePrompt("Filter", text, self.filter_by)) is None:
            self.filter_by("")

    def filter_actions(self) -> dict[str, Handler]:
        return {"filter": self.ask_filter} | ({"back": lambda: self.filter_by("")} if self.query else {})


class KeyedView(PanelView, Generic[R]):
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
        index = next((index for index, row in enumerate(self.rows) if self.key_of(row) == key), None)
        if index is not None:
            self.go_to(index)
        return index is not None


class Document(PanelView):
    """Lines to read and scroll, made afresh for each paint."""

    has_cursor = False

    def __init__(self, ui: ScreenState, title: str, page: PageLines) -> None:
        super().__init__(ui)
        self.title = title
        self._make = page
        self._lines: list[Line] = []

    def bounds(self) -> range:
        return range(len(self._lines))

    def row(self, index: int, width: int) -> list[Line]:
        return [self._lines[index]]

    def draw(self, width: int, height: int, focused: bool) -> list[Line]:
        self._lines = self._make(width)
        return super().draw(width, height, focused)

    def selection(self) -> str:
        return "\n".join(plain(line).rstrip() for line in self._make(TEXT_WIDTH))

    async def contents(self) -> AsyncIterator[str]:
        yield sanitise(self.selection(), limit=None, multiline=True) + "\n"
