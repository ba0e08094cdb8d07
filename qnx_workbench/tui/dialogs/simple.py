"""Dialogs that ask one thing, or show one."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from qnx_workbench.model.text import sanitise
from qnx_workbench.tui.dialogs.dialog import Dialog
from qnx_workbench.tui.text.content import BLANK, Lines, PageLines, labelled, paragraph
from qnx_workbench.tui.widgets.entries import Editor, Entry
from qnx_workbench.tui.widgets.page import Page

_MOST_REMARK_CHARACTERS = 4000


def as_remark(text: str) -> Content:
    return Content(sanitise(text, limit=_MOST_REMARK_CHARACTERS, multiline=True))


class Remark(VerticalScroll, can_focus=False):
    """Text over an entry, which scrolls if it is long."""


def remarks(about: str, problem: str = "") -> list[Widget]:
    """Returns what a dialog says over its entry: what was wrong the last time, and what it asks for."""
    texts = (("problem", problem), ("about", about))
    return [Remark(Static(as_remark(text)), classes=kind) for kind, text in texts if text]


class TextDialog(Dialog[bool]):
    """Text to scroll through."""

    BINDINGS: ClassVar = [
        Binding("q,?", "leave", show=False),
        Binding("space", "focused.page_down", show=False),
    ]
    hints: Sequence[tuple[str, str]] = (("escape", "Close"),)

    def __init__(self, title: str, page: PageLines) -> None:
        super().__init__(title)
        self._page = Page(page)

    def body(self) -> Iterable[Widget]:
        return [self._page]


class Confirmation(TextDialog):
    """A question to which only `y` says yes, so that a stray Enter does no harm."""

    BINDINGS: ClassVar = [Binding("y", "say(True)", show=False), Binding("n", "say(False)", show=False)]

    def __init__(self, title: str, text: str, facts: Sequence[tuple[str, object]] = (), *, yes: str) -> None:
        def page(width: int) -> Lines:
            return [*labelled(facts, width), *([BLANK] if facts else []), *paragraph(text, width)]

        super().__init__(title, page)
        self.hints = (("y", yes), ("n", "No"))

    def action_say(self, yes: bool) -> None:
        self.finish(yes)


class Prompt(Dialog[str]):
    """Asks for one line."""

    BINDINGS: ClassVar = [Binding("enter", "accept", show=False, priority=True)]
    hints = (("enter", "OK"), ("escape", "Cancel"))

    def __init__(
        self,
        title: str,
        about: str = "",
        text: str = "",
        *,
        secret: bool = False,
        problem: str = "",
        selected: bool = False,
    ) -> None:
        """With `selected`, typing replaces the text."""
        super().__init__(title)
        self._remarks = remarks(about, problem)
        self._entry = Entry(text, secret=secret)
        self._entry.select_on_focus = selected

    def body(self) -> Iterable[Widget]:
        return [*self._remarks, self._entry]

    def action_accept(self) -> None:
        self.finish(self._entry.value)


class LinesPrompt(Dialog[str]):
    """Asks for text of several lines. With `numbered`, they have the numbers that an error names."""

    BINDINGS: ClassVar = [
        Binding("enter", "accept", show=False, priority=True),
        Binding("pagedown", "read_on(1)", show=False, priority=True),
        Binding("pageup", "read_on(-1)", show=False, priority=True),
    ]
    hints: Sequence[tuple[str, str]] = (("enter", "OK"), (Editor.NEW_LINE, "New line"), ("escape", "Cancel"))

    def __init__(
        self, title: str, about: str = "", text: str = "", *, problem: str = "", numbered: bool = False
    ) -> None:
        super().__init__(title)
        self._remarks = remarks(about, problem)
        self._editor = Editor(text, numbered=numbered)

    def body(self) -> Iterable[Widget]:
        return [*self._remarks, self._editor]

    def action_accept(self) -> None:
        self.finish(self._editor.text.rstrip())

    def action_read_on(self, pages: int) -> None:
        for remark in self._remarks:
            remark.scroll_relative(y=pages * remark.size.height, animate=False)
