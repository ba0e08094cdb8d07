"""The Output panel's Console tab: a virtual target's serial line."""

import asyncio
from collections.abc import Sequence

from qnx_workbench.model.streams import CONSOLE
from qnx_workbench.tui.dialogs.dialog import Dialog
from qnx_workbench.tui.kit.lines import Line, Span, fit
from qnx_workbench.tui.kit.terminal_text import TextLine, as_typed
from qnx_workbench.tui.kit.view import Handler
from qnx_workbench.tui.panels.output.text_tail import TextTail
from qnx_workbench.tui.screen_state import ScreenState

_LEAVE = "ctrl+right_square_bracket"
_MOST_UNSENT = 1000
_SEQUENCES = {
    "enter": "\r", "space": " ", "tab": "\t", "backspace": "\x7f", "escape": "\x1b", "delete": "\x1b[3~",
    "up": "\x1b[A", "down": "\x1b[B", "right": "\x1b[C", "left": "\x1b[D", "home": "\x1b[H", "end": "\x1b[F",
}  # fmt: skip


class Typing(Dialog[bool]):
    """Sends every key to the console, in order. It must be the only one to read Esc and Ctrl+C."""

    inline = True
    takes_every_key = True

    def __init__(self, ui: ScreenState, target: str) -> None:
        super().__init__(target)
        self._ui = ui
        self._unsent = ""
        self._sending: asyncio.Task[None] | None = None

    def draw(self, width: int, height: int) -> list[Line]:
        where = Span(f" Keys go to {self.title}.  ")
        leave = Span("Ctrl+] stops typing", "accent bold", f"key:{_LEAVE}")
        return [fit([Span(" TYPING ", "warning badge"), where, leave], width)]

    def press(self, key: str) -> None:
        if key == _LEAVE:
            self.finish(True)
        elif len(key) == len("ctrl+c") and key.startswith("ctrl+"):
            self.paste(chr(ord(key[-1]) & 0x1F))
        else:
            self.paste(key if len(key) == 1 else _SEQUENCES.get(key, ""))

    def paste(self, text: str) -> None:
        if len(self._unsent) + len(text) > _MOST_UNSENT:
            self._ui.say("That was not sent.", "warning", f"At most {_MOST_UNSENT:,} characters go at once.")
            return
        self._unsent += text
        if self._sending is None or self._sending.done():
            self._sending = self._ui.start(self._send())

    async def _send(self) -> None:
        while text := self._unsent:
            self._unsent = ""
            await self._ui.call("console_type", {"name": self.title, "text": text})


class ConsoleView(TextTail[str]):
    title = "Console"
    kind = CONSOLE

    def stream_key(self) -> str | None:
        target = self.ui.target_info
        wanted = self.ui.output_tab == "console" or self.feed.key == self.ui.target
        return target.name if target and target.kind == "qemu" and wanted else None

    def keep(self, items: Sequence[str]) -> None:
        if items:
            self.keep_text("".join(items), "console")

    def text_of(self, item: TextLine) -> str:
        return as_typed(item.text)

    def line_of(self, item: TextLine, width: int) -> Line:
        if item.source == "gap":
            return super().line_of(item, width)
        typing = any(isinstance(dialog, Typing) for dialog in self.ui.dialogs)
        cursor = [Span(" ", "badge")] if typing and item is self._splitter.unfinished else []
        return [Span(as_typed(item.text)), *cursor]

    async def _type(self, target: str) -> None:
        self.go_to_end()
        await self.ui.ask(Typing(self.ui, target))

    def actions(self) -> dict[str, Handler]:
        if target := self.feed.key:
            return {"type": lambda: self._type(target)} | super().actions()
        return {}

    def note(self) -> Line:
        return super().note() or ([Span(f"serial line of {self.feed.key}", "muted")] if self.feed.key else [])

    def before_any_line(self, width: int) -> list[Line]:
        if name := self.feed.key:
            return self.say_empty(width, f"{name} has printed nothing yet.", "Its boot appears here.")
        step = f"Select one in Targets, or create one there with {self.ui.key('new_machine')}."
        return self.say_empty(width, "Only a virtual target has a console.", step)
