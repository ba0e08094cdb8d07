"""A stream of text in chunks, shown as lines, at whose source the person may type."""

from typing import TypeVar

from textual.content import Content

from qnx_workbench.tui.panels.output.keyboard import Keyboard
from qnx_workbench.tui.text.content import styled
from qnx_workbench.tui.text.program_output import LineSplitter, TextLine, as_typed, coloured, uncoloured
from qnx_workbench.tui.views.tail import TailView

S = TypeVar("S")
_ERROR_WORDS = ("error", "fail", "panic")


class TextTail(TailView[S, TextLine]):
    capacity = 20_000
    wraps = True
    keyboard: Keyboard | None = None

    def reset(self) -> None:
        super().reset()
        self._splitter = LineSplitter()
        self.stop_typing()

    def keep_text(self, text: str, source: str, program: str | None = None) -> None:
        if self._splitter.continues(source, program):
            self.take_back_last()
        self.recent.append(self._splitter.split(text, source, program))

    def gap(self, text: str) -> TextLine:
        self._splitter = LineSplitter()
        return TextLine(f"── {text} ──", "gap")

    def is_edited(self, item: TextLine) -> bool:
        """Whether the line is to be shown as a terminal would leave it, after its erasures."""
        return "\b" in item.text or "\r" in item.text

    def text_of(self, item: TextLine) -> str:
        return as_typed(item.text) if self.is_edited(item) else uncoloured(item)

    def line_of(self, item: TextLine, width: int) -> Content:
        if item.source == "gap":
            return styled(item.text, "$warning")
        usual = "$warning" if item.source == "stderr" else ""
        line = (
            styled(as_typed(item.text).rstrip(" ") if "\b" in item.text else as_typed(item.text), usual)
            if self.is_edited(item)
            else coloured(item, usual)
        )
        if self.keyboard and item is self._splitter.unfinished:
            line += styled(" ", "reverse")
        return styled("! ", "$error") + line if usual else line

    def is_error(self, item: TextLine) -> bool:
        return item.source == "stderr" or any(word in item.text.lower() for word in _ERROR_WORDS)

    async def type_with(self, keyboard: Keyboard) -> None:
        self.action_bottom()
        self.keyboard = keyboard
        try:
            await self.ui.ask_in_footer(keyboard.bar)
        finally:
            self.keyboard = None

    def stop_typing(self) -> None:
        if self.keyboard:
            self.keyboard.bar.disconnect()
