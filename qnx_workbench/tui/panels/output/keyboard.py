"""Typing at a console or a program: the keys go out in order, a few at a time."""

import asyncio

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.wire import Json
from qnx_workbench.tui.keys import OUTPUT
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.widgets.bars import TypingBar

TYPE = OUTPUT.key(
    "type", "enter i", "Type", "Type at the program or the serial console, until Ctrl+]", "control"
)
_MOST_UNSENT = 1000


class Keyboard:
    """Sends what is typed to `tool`, as its argument `text`."""

    def __init__(self, ui: ScreenState, receiver: str, tool: str, arguments: Json) -> None:
        self.bar = TypingBar(receiver, self._take)
        self._ui = ui
        self._tool = tool
        self._arguments = arguments
        self._unsent = ""
        self._sending: asyncio.Task[None] | None = None

    def _take(self, text: str) -> None:
        if len(self._unsent) + len(text) > _MOST_UNSENT:
            self._ui.say("That was not sent.", "warning", f"At most {_MOST_UNSENT:,} characters go at once.")
            return
        self._unsent += text
        if self._sending is None or self._sending.done():
            self._sending = self._ui.start(self._send())

    async def _send(self) -> None:
        while text := self._unsent:
            self._unsent = ""
            try:
                await self._ui.call(self._tool, {**self._arguments, "text": text})
            except WorkbenchError:
                # What was typed meanwhile would arrive without its beginning.
                self._unsent = ""
                raise
