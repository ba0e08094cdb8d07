"""A stream of text in chunks, shown as lines."""

from typing import TypeVar

from qnx_workbench.tui.kit.lines import Line, Span
from qnx_workbench.tui.kit.terminal_text import LineSplitter, TextLine, coloured, uncoloured
from qnx_workbench.tui.views.tail import TailView

S = TypeVar("S")
_ERROR_WORDS = ("error", "fail", "panic")


class TextTail(TailView[S, TextLine]):
    capacity = 20_000
    wraps = True

    def reset(self) -> None:
        super().reset()
        self._splitter = LineSplitter()

    def keep_text(self, text: str, source: str) -> None:
        if self._splitter.continues(source):
            self.take_back_last()
        self.recent.append(self._splitter.split(text, source))

    def gap(self, text: str) -> TextLine:
        self._splitter = LineSplitter()
        return TextLine(f"── {text} ──", "gap")

    def text_of(self, item: TextLine) -> str:
        return uncoloured(item)

    def line_of(self, item: TextLine, width: int) -> Line:
        if item.source == "gap":
            return [Span(item.text, "warning")]
        if item.source == "stderr":
            return [Span("! ", "error"), *coloured(item, "warning")]
        return coloured(item)

    def is_error(self, item: TextLine) -> bool:
        return item.source == "stderr" or any(word in item.text.lower() for word in _ERROR_WORDS)
