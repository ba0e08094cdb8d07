"""What takes the keys in place of the footer, so that it covers nothing: a filter's prompt, and typing."""

import asyncio
from collections.abc import Callable
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widget import Widget
from textual.widgets import Input, Label

from qnx_workbench.tui.text.content import badge, concat, on_click, styled
from qnx_workbench.tui.widgets.entries import Entry

_LEAVE = "ctrl+right_square_bracket"
_SEQUENCES = {
    "enter": "\r", "tab": "\t", "backspace": "\x7f", "escape": "\x1b", "delete": "\x1b[3~", "up": "\x1b[A",
    "down": "\x1b[B", "right": "\x1b[C", "left": "\x1b[D", "home": "\x1b[H", "end": "\x1b[F",
}  # fmt: skip


class Bar(Horizontal):
    """`answer` gets what was entered, or None when the person leaves."""

    def __init__(self) -> None:
        super().__init__()
        self.answer: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self.focus_target: Widget = self

    def finish(self, answer: str | None) -> None:
        if not self.answer.done():
            self.answer.set_result(answer)


class PromptBar(Bar):
    """Reports each change, for filtering as one types."""

    BINDINGS: ClassVar = [Binding("escape,ctrl+c,ctrl+q", "leave", show=False)]

    def __init__(self, title: str, text: str, on_change: Callable[[str], None]) -> None:
        super().__init__()
        self._title = title
        self._text = text
        self._on_change = on_change
        self.focus_target = Entry(text)

    def compose(self) -> ComposeResult:
        hints = concat(
            styled("Enter", "$accent bold"), styled(" OK  "), styled("Esc", "$accent bold"), styled(" Cancel")
        )
        return [Label(badge(self._title, "$accent")), self.focus_target, Label(hints)]

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.value != self._text:
            self._text = event.value
            self._on_change(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.finish(event.value)

    def action_leave(self) -> None:
        self.finish(None)


class TypingBar(Bar, can_focus=True):
    """Gives every key to `send` as a terminal would, Esc and Ctrl+C too."""

    def __init__(self, receiver: str, send: Callable[[str], None]) -> None:
        super().__init__()
        self._receiver = receiver
        self._send: Callable[[str], None] | None = send
        self._label = Label()
        self._label.auto_links = False

    def compose(self) -> ComposeResult:
        self._describe()
        yield self._label

    def _describe(self) -> None:
        state = (
            f" Keys go to {self._receiver}.  " if self._send else f" {self._receiver} takes no more keys.  "
        )
        leave = styled("Ctrl+] stops typing" if self._send else "Esc stops typing", "$accent bold")
        leave = on_click(leave, f"app.simulate_key({_LEAVE!r})")
        self._label.update(concat(badge("TYPING", "$warning"), styled(state), leave))

    def disconnect(self) -> None:
        """Drops the keys from now on. If the bar closed, those still being typed would be commands."""
        if self._send:
            self._send = None
            self._describe()

    def on_key(self, event: events.Key) -> None:
        event.stop()
        event.prevent_default()
        if event.key == _LEAVE or (event.key == "escape" and not self._send):
            self.finish(None)
        elif not self._send:
            return
        elif len(event.key) == len("ctrl+c") and event.key.startswith("ctrl+"):
            self._send(chr(ord(event.key[-1]) & 0x1F))
        else:
            self._send(event.character or "" if event.is_printable else _SEQUENCES.get(event.key, ""))

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        if self._send:
            self._send(event.text)
