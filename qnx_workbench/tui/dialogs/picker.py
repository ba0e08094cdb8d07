"""A list to narrow by typing, and choose from."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from qnx_workbench.tui.dialogs.dialog import Dialog
from qnx_workbench.tui.dialogs.editor import LineEditor
from qnx_workbench.tui.kit.layout import Area
from qnx_workbench.tui.kit.lines import Line, Span, cell, paragraph, restyle, spread, width_of

T = TypeVar("T")
_MOST_ROWS = 16


@dataclass(frozen=True)
class Option(Generic[T]):
    value: T
    label: str
    detail: str = ""
    key: str = ""
    disabled: bool = False


class Picker(Dialog[T]):
    """Lets the person choose from a list that narrows as they type."""

    width = 88
    hints = (("enter", "Choose"), ("escape", "Cancel"))

    def __init__(
        self,
        title: str,
        options: Sequence[Option[T]] | None,
        *,
        about: str = "",
        start: int = 0,
        as_typed: Callable[[str], Option[T]] | None = None,
    ) -> None:
        """With no `options`, it takes keys while `fill` fetches them. `as_typed` offers what is typed."""
        super().__init__(title)
        self._options = options or ()
        self._loading = options is None
        self._entered = False
        self._about = about
        self._as_typed = as_typed
        self._shown = list(self._options)
        self._editor = LineEditor(placeholder="type to narrow, or your own" if as_typed else "type to narrow")
        self._cursor = start
        self._top = 0
        self._first_row = 0

    async def fill(self, options: Awaitable[Sequence[Option[T]]], changed: Callable[[Area], None]) -> None:
        try:
            self._options = await options
        except BaseException:
            self.finish(None)
            raise
        self._loading = False
        self._narrow(self._editor.text.lower().strip())
        if self._entered:
            self.press("enter")
        changed("dialog")

    def draw(self, width: int, height: int) -> list[Line]:
        head = paragraph(self._about, width, "muted")[: height // 2] if self._about else []
        head += [[Span("» ", "accent bold"), *self._editor.draw(width - 2)], [Span("─" * width, "border")]]
        self._first_row = len(head)
        room = max(1, min(height - len(head), len(self._shown), _MOST_ROWS))
        self._top = min(max(self._top, self._cursor - room + 1), self._cursor)
        shown = self._shown[self._top : self._top + room]
        column = min(
            max((width_of([Span(option.label)]) for option in shown if option.detail), default=0),
            width * 3 // 5,
        )
        rows = [
            self._row(item, self._top + index == self._cursor, column, width)
            for index, item in enumerate(shown)
        ]
        rows = rows or [[Span("  Looking…" if self._loading else "  Nothing matches.", "muted")]]
        if len(self._shown) > room:
            place = [Span(f"{self._cursor + 1} of {len(self._shown)}", "muted")]
            head[-1] = spread([Span("─" * (width - 12), "border")], place, width)
        return [*head, *rows]

    def _row(self, option: Option[T], current: bool, column: int, width: int) -> Line:
        style = "muted" if option.disabled else "bold" if current else ""
        label = cell(option.label, column + 1, style) if option.detail else Span(option.label, style)
        left = [Span("> " if current else "  ", "accent"), label, Span(option.detail, "muted")]
        line = spread(left, [Span(f" {option.key}", "accent")], width)
        return restyle(line, "selection") if current else line

    def press(self, key: str) -> None:
        steps = {"down": 1, "tab": 1, "ctrl+n": 1, "up": -1, "shift+tab": -1, "pagedown": 10, "pageup": -10}
        if key in steps:
            self._cursor = max(0, min(self._cursor + steps[key], len(self._shown) - 1))
        elif key == "enter":
            self._entered = self._loading
            if self._shown:
                self.finish(self._shown[self._cursor].value)
        else:
            self._editor.press(key)
            self._narrow(self._editor.text.lower().strip())

    def _narrow(self, typed: str) -> None:
        def rank(option: Option[T]) -> tuple[bool, ...]:
            label = option.label.lower()
            return (label != typed, not label.startswith(typed), typed not in label)

        found = (
            option
            for option in self._options
            if all(word in f"{option.label} {option.detail}".lower() for word in typed.split())
        )
        self._shown, self._cursor = sorted(found, key=rank), 0
        if typed and self._as_typed:
            self._shown.append(self._as_typed(self._editor.text.strip()))

    def click(self, row: int) -> None:
        if row >= self._first_row and (index := self._top + row - self._first_row) < len(self._shown):
            self.finish(self._shown[index].value)
