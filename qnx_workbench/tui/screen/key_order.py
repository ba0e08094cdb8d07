"""Hands Textual one key at a time, so that each meets the screen that the one before it left.

Textual sends a key to the focused widget at once, and acts on its binding only when it has bubbled back.
Keys that are typed ahead would so go to a panel, when they were meant for the dialog that the first opens.
"""

import asyncio
from collections.abc import Awaitable, Callable

from textual import events
from textual.dom import DOMNode

from qnx_workbench.tui.dialogs.picker import Picker
from qnx_workbench.tui.screen.palette import Palette
from qnx_workbench.tui.screen_state import ScreenState

Typed = events.Key | events.Paste
_CHOOSING = ("enter", "up", "down")
_MOST_WAITING = 10_000
_MOST_SETTLING_S = 15


class KeyOrder:
    """`deliver` is Textual's own handling of an event, and `draw` makes the widgets match the state."""

    def __init__(
        self, ui: ScreenState, deliver: Callable[[Typed], Awaitable[None]], draw: Callable[[], None]
    ) -> None:
        self._ui = ui
        self._deliver = deliver
        self._draw = draw
        self.waiting: asyncio.Queue[Typed] = asyncio.Queue(_MOST_WAITING)

    def add(self, event: Typed) -> None:
        if not self.waiting.full():
            self.waiting.put_nowait(event)

    async def run(self) -> None:
        while True:
            event = await self.waiting.get()
            try:
                async with asyncio.timeout(_MOST_SETTLING_S):
                    await self._take(event)
            except TimeoutError:
                self._drop_waiting()
            except Exception as error:
                self._ui.complain(error)
            finally:
                self.waiting.task_done()

    def _drop_waiting(self) -> None:
        """Forgets the keys that wait, since text for a dialog that has not come would act as commands."""
        while not self.waiting.empty():
            self.waiting.get_nowait()
            self.waiting.task_done()
        self._ui.say(
            "The screen was busy, so it dropped what you typed meanwhile.", "warning", "Type it again."
        )

    async def _take(self, event: Typed) -> None:
        app = self._ui.app
        await self._await_pending()
        if (
            isinstance(app.screen, Palette | Picker)
            and isinstance(event, events.Key)
            and event.key in _CHOOSING
        ):
            await app.screen.searched()
        path = (app.focused or app.screen).ancestors_with_self
        await self._deliver(event)
        # First the key bubbles up. What its action posts then does, as a click on a list's row would.
        await _pass_through(path)
        self._draw()
        await _pass_through(path)
        while (
            any(node.message_queue_size for node in path[:-1] if node.is_running)
            and app.screen is not app.screen_stack[0]
        ):
            await _pass_through(path)
        self._draw()
        await self._await_pending()

    async def _await_pending(self) -> None:
        while pending := self._ui.pending:
            await asyncio.shield(pending.pop(0))
            await _pass_through([self._ui.app.screen])
            self._ui.changed(None)
            self._draw()


def _note_reached(reached: asyncio.Future[None]) -> None:
    reached.set_result(None)


async def _pass_through(nodes: list[DOMNode]) -> None:
    """Waits until each node in turn has handled the messages that it has now, or has closed."""
    for node in nodes:
        reached = asyncio.get_running_loop().create_future()
        if node.is_running and node.call_later(_note_reached, reached):
            closing = [] if node is node.app else [node.task]
            await asyncio.wait([reached, *closing], return_when=asyncio.FIRST_COMPLETED)
