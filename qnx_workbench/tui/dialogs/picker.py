"""A list to narrow by typing, and choose from."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from textual.binding import Binding
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Input, OptionList
from textual.widgets.option_list import Option as Row

from qnx_workbench.host.tasks import within
from qnx_workbench.tui.dialogs.dialog import Dialog
from qnx_workbench.tui.dialogs.simple import remarks
from qnx_workbench.tui.text.content import cell, styled
from qnx_workbench.tui.text.names import shorten
from qnx_workbench.tui.widgets.entries import Entry

T = TypeVar("T")
_MOST_LABEL_CHARACTERS = 52
_MOST_ROWS = 500
_MOST_WAIT_S = 3


@dataclass(frozen=True)
class Option(Generic[T]):
    value: T
    label: str
    detail: str = ""


def matching(options: Iterable[Option[T]], typed: str) -> list[Option[T]]:
    """Returns the options that hold every typed word, those whose label is or starts with it first."""
    typed = typed.lower().strip()

    def rank(option: Option[T]) -> tuple[bool, ...]:
        label = option.label.lower()
        return (label != typed, not label.startswith(typed), typed not in label)

    words = typed.split()
    found = (
        option
        for option in options
        if all(word in f"{option.label} {option.detail}".lower() for word in words)
    )
    return sorted(found, key=rank) if typed else list(found)


class Picker(Dialog[T]):
    """Lets the person choose from a list that narrows as they type."""

    BINDINGS: ClassVar = [
        Binding("enter", "choose", show=False, priority=True),
        Binding("down,tab,ctrl+n", "step(1)", show=False),
        Binding("up,shift+tab", "step(-1)", show=False),
        Binding("pagedown", "step(10)", show=False, priority=True),
        Binding("pageup", "step(-10)", show=False, priority=True),
    ]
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
        self._options = options
        self._entered = False
        self._filled = asyncio.Event()
        self._remarks = remarks(about)
        self._as_typed = as_typed
        self._start = start
        self._shown: list[Option[T]] = []
        self._entry = Entry(placeholder="type to narrow, or your own" if as_typed else "type to narrow")
        self._list = OptionList(compact=True)
        self._list.can_focus = False

    def body(self) -> Iterable[Widget]:
        return [*self._remarks, self._entry, self._list]

    async def begin(self) -> None:
        await super().begin()
        self._narrow()

    async def fill(self, options: Awaitable[Sequence[Option[T]]]) -> None:
        try:
            self._options = await options
        except BaseException:
            self.finish(None)
            raise
        finally:
            self._filled.set()
        if self._list.is_mounted and not self.answer.done():
            self._narrow()
            if self._entered:
                self.action_choose()

    async def searched(self) -> None:
        """Waits a little for the options, so that what is typed after Enter goes where the choice leads."""
        if self._options is None:
            with contextlib.suppress(TimeoutError):
                await within(self._filled.wait(), _MOST_WAIT_S)

    def on_input_changed(self, event: Input.Changed) -> None:
        self._narrow()

    def _narrow(self) -> None:
        typed = self._entry.value.strip()
        found = matching(self._options or (), typed)
        self._shown = found[:_MOST_ROWS] + ([self._as_typed(typed)] if typed and self._as_typed else [])
        short = shorten((option.label for option in self._shown if option.detail), _MOST_LABEL_CHARACTERS)
        column = max((Content(label).cell_length for label in short.values()), default=0) + 1
        rows = [
            Row(
                cell(short[option.label], column) + styled(option.detail, "$muted")
                if option.detail
                else styled(option.label)
            )
            for option in self._shown
        ]
        if len(found) > _MOST_ROWS:
            rows.append(Row(Content(f"and {len(found) - _MOST_ROWS:,} more: type to narrow"), disabled=True))
        nothing = Row(Content("Looking…" if self._options is None else "Nothing matches."), disabled=True)
        self._list.set_options(rows or [nothing])
        self._list.highlighted = (0 if typed else self._start) if self._shown else None

    def action_step(self, rows: int) -> None:
        if self._shown:
            self._list.highlighted = max(0, min((self._list.highlighted or 0) + rows, len(self._shown) - 1))

    def action_choose(self) -> None:
        self._entered = self._options is None
        if self._shown:
            self.finish(self._shown[self._list.highlighted or 0].value)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.finish(self._shown[event.option_index].value)
