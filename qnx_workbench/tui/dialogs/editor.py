"""One line of typed text."""

import re

from qnx_workbench.tui.kit.lines import Line, Span, width_of

MAX_CHARACTERS = 4000


class LineEditor:
    def __init__(self, text: str = "", *, secret: bool = False, placeholder: str = "") -> None:
        self.text = text
        self._at = len(text)
        self._secret = secret
        self._placeholder = placeholder

    def press(self, key: str) -> None:
        before, after = self.text[: self._at], self.text[self._at :]
        match key:
            case "backspace":
                before = before[:-1]
            case "delete" | "ctrl+d":
                after = after[1:]
            case "ctrl+w":
                before = re.sub(r"[^\s/]*[\s/]*$", "", before, count=1)
            case "ctrl+u":
                before = ""
            case "ctrl+k":
                after = ""
            case "left":
                before, after = before[:-1], before[-1:] + after
            case "right":
                before, after = before + after[:1], after[1:]
            case "home" | "ctrl+a":
                before, after = "", self.text
            case "end" | "ctrl+e":
                before, after = self.text, ""
            case _ if (len(key) == 1 or key == "space") and len(self.text) < MAX_CHARACTERS:
                before += " " if key == "space" else key
        self.text, self._at = before + after, len(before)

    def draw(self, width: int, *, focused: bool = True) -> Line:
        text = "•" * len(self.text) if self._secret else self.text
        if not focused:
            return [Span(text)] if text else [Span(self._placeholder, "muted italic")]
        before = text[max(0, self._at - width) : self._at]
        while before and width_of([Span(before)]) > width - 2:
            before = before[1:]
        cursor = Span(text[self._at : self._at + 1] or " ", "badge")
        rest = Span(text[self._at + 1 :]) if text else Span(self._placeholder, "muted italic")
        return [Span(before), cursor, rest]
