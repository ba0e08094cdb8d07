"""Dialogs take keys in the order typed, with no mounting between them, so typing ahead is never lost."""

import asyncio
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from qnx_workbench.tui.kit.lines import Line, Span, joined

T = TypeVar("T")


class Dialog(ABC, Generic[T]):
    width = 76
    inline = False
    """Drawn in place of the footer, so that it covers nothing."""
    takes_every_key = False

    def __init__(self, title: str) -> None:
        self.title = title
        self.style = "accent"
        self.answer: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()

    @abstractmethod
    def draw(self, width: int, height: int) -> list[Line]:
        """At most `height` lines."""

    @abstractmethod
    def press(self, key: str) -> None:
        """`key` is a character, or a name such as "enter"."""

    @abstractmethod
    def hints(self) -> list[tuple[str, str]]:
        """Its keys and what they do."""

    def paste(self, text: str) -> None:
        for character in " ".join(text.splitlines()):
            self.press(character)

    def click(self, row: int) -> None:
        """`row` counts the lines that `draw` gave."""

    def finish(self, answer: T | None) -> None:
        if not self.answer.done():
            self.answer.set_result(answer)


def hint_line(hints: list[tuple[str, str]]) -> Line:
    """Each hint can be clicked, which presses its key."""
    parts = (
        [Span(spelt, "accent bold", f"key:{key}"), Span(f" {label}", "muted", f"key:{key}")]
        for key, label in hints
        for spelt in ["Esc" if key == "escape" else key if len(key) == 1 else key.title()]
    )
    return joined(parts)
