"""The base of dialogs. They take keys in order, with no mounting, so typing ahead is never lost."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeVar

from qnx_workbench.tui.keys import spell
from qnx_workbench.tui.kit.lines import Line, Span, joined

T = TypeVar("T")


class Dialog(ABC, Generic[T]):
    width = 76
    inline = False
    """Whether it is drawn in place of the footer, so that it covers nothing."""
    takes_every_key = False
    hints: Sequence[tuple[str, str]] = ()
    """Its keys and what they do."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.style = "accent"
        self.answer: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()

    @abstractmethod
    def draw(self, width: int, height: int) -> list[Line]:
        """Returns at most `height` lines."""

    @abstractmethod
    def press(self, key: str) -> None:
        """Takes a key: a character, or a name such as "enter"."""

    def paste(self, text: str) -> None:
        for character in " ".join(text.splitlines()):
            self.press(character)

    def click(self, row: int) -> None:
        """Takes a click on one of the lines that `draw` gave."""

    def finish(self, answer: T | None) -> None:
        if not self.answer.done():
            self.answer.set_result(answer)


def hint_line(hints: Sequence[tuple[str, str]]) -> Line:
    """Returns the hints as a line, in which a click on one presses its key."""
    return joined(
        [Span(spell(key), "accent bold", f"key:{key}"), Span(f" {label}", "muted", f"key:{key}")]
        for key, label in hints
    )
