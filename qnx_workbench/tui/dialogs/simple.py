"""Dialogs that ask one thing, or show one."""

from collections.abc import Callable, Sequence

from qnx_workbench.tui.dialogs.dialog import Dialog, hint_line
from qnx_workbench.tui.dialogs.editor import LineEditor
from qnx_workbench.tui.kit.lines import Line, Span, labelled, paragraph, spread, width_of

PageLines = Callable[[int], list[Line]]
"""Makes a page's lines for a width."""


class TextDialog(Dialog[bool]):
    """Text to scroll through."""

    width = 100
    hints: Sequence[tuple[str, str]] = (("escape", "Close"),)

    def __init__(self, title: str, page: PageLines) -> None:
        super().__init__(title)
        self._page = page
        self._drawn: tuple[int, list[Line]] | None = None
        self._top = 0
        self._height = 1

    def draw(self, width: int, height: int) -> list[Line]:
        if self._drawn is None or self._drawn[0] != width:
            self._drawn = (width, self._page(width))
        lines = self._drawn[1]
        if len(lines) <= height:
            return lines
        self._height = height - 1
        self._top = max(0, min(self._top, len(lines) - self._height))
        below = len(lines) - self._top - self._height
        more = f"↓ {below} more" if below else "↑ the end"
        return [*lines[self._top : self._top + self._height], [Span(more, "warning")]]

    def press(self, key: str) -> None:
        page, far = self._height, 10**9
        steps = {"down": 1, "j": 1, "up": -1, "k": -1, "pagedown": page, "space": page, "pageup": -page}
        steps |= {"g": -far, "home": -far, "G": far, "end": far}
        self._top = max(0, self._top + steps.get(key, 0))
        if key in ("q", "?"):
            self.finish(None)

    def paste(self, text: str) -> None:
        """Ignores the text, since a paste is no answer."""


class Confirmation(TextDialog):
    """A question to which only `y` says yes, so that a stray Enter does no harm."""

    width = 76

    def __init__(self, title: str, text: str, facts: Sequence[tuple[str, object]] = (), *, yes: str) -> None:
        def page(width: int) -> list[Line]:
            return [*labelled(facts, width), *([[]] if facts else []), *paragraph(text, width)]

        super().__init__(title, page)
        self.style = "warning"
        self.hints = (("y", yes), ("n", "No"))

    def press(self, key: str) -> None:
        if key in ("y", "n"):
            self.finish(key == "y")
        else:
            super().press(key)


class Prompt(Dialog[str]):
    hints: Sequence[tuple[str, str]] = (("enter", "OK"), ("escape", "Cancel"))

    def __init__(
        self, title: str, about: str = "", text: str = "", *, secret: bool = False, problem: str = ""
    ) -> None:
        super().__init__(title)
        self._about = about
        self._problem = problem
        self.editor = LineEditor(text, secret=secret)

    def draw(self, width: int, height: int) -> list[Line]:
        problem = [*paragraph(self._problem, width, "error"), []] if self._problem else []
        about = paragraph(self._about, width, "muted") if self._about else []
        head = [*[*problem, *about][: height - 2], []] if problem or about else []
        return [*head, [Span("» ", "accent bold"), *self.editor.draw(width - 2)]]

    def press(self, key: str) -> None:
        if key == "enter":
            self.finish(self.editor.text)
        else:
            self.editor.press(key)


class InlinePrompt(Prompt):
    """A prompt in the footer that reports each change, for filtering as one types."""

    inline = True

    def __init__(self, title: str, text: str, on_change: Callable[[str], None]) -> None:
        super().__init__(title, text=text)
        self._on_change = on_change

    def draw(self, width: int, height: int) -> list[Line]:
        label = [Span(f" {self.title} ", "accent badge"), Span(" ")]
        hints = [*hint_line(self.hints), Span(" ")]
        return [spread([*label, *self.editor.draw(width - width_of(label + hints))], hints, width)]

    def press(self, key: str) -> None:
        before = self.editor.text
        super().press(key)
        if self.editor.text != before:
            self._on_change(self.editor.text)
