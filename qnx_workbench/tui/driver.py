"""Textual's terminal driver, made to outlast a terminal that closes or stops reading.

Textual's own writer has a short queue, and blocks the loop when that is full, with the agents' calls in it.
"""

import asyncio
import contextlib
import termios
from collections.abc import Callable
from typing import Any

from textual.drivers.linux_driver import LinuxDriver

from qnx_workbench.host.output import Output

MAX_BACKLOG_BYTES = 64 * 1024
CLOSING_S = 1
_MOST_FLUSHES = 20
_TERMINAL = 2
"""Textual draws on standard error."""
_END_FRAME = "\x18\x1b\\\x1b[0m\x1b[?2026l"
"""After a frame that was cut: ends an unfinished sequence, the style, and the synchronised update."""
_SAVE_TITLE, _RESTORE_TITLE = "\x1b[22;2t", "\x1b[23;2t"


class TerminalDriver(LinuxDriver):
    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.output = Output(_TERMINAL, self._written)
        self.is_behind = False
        """True from when the backlog passes its limit until it is gone. Nothing is painted meanwhile."""
        self.on_caught_up: Callable[[], None] = lambda: None
        self._restoring: list[str] | None = None

    def write(self, data: str) -> None:
        if self._restoring is not None:
            self._restoring.append(data)
        # Set before the write, so that the thread sees it when it has written this.
        self.is_behind |= self.output.backlog + len(data) > MAX_BACKLOG_BYTES
        self.output.write(data)

    def start_application_mode(self) -> None:
        self._restoring = None
        self.write(_SAVE_TITLE)
        super().start_application_mode()  # type: ignore[no-untyped-call]

    def stop_application_mode(self) -> None:
        self._restoring = []
        super().stop_application_mode()
        self.write(_RESTORE_TITLE)

    def close(self) -> None:
        """If the terminal is not reading, drops the frames that wait, so that what restores it fits in."""
        super().close()
        if self.output.wait_until_written(CLOSING_S):
            return
        self.output.discard()
        # The write that has begun may fill the terminal's buffer several times over.
        for _ in range(_MOST_FLUSHES):
            is_last = not self.output.backlog
            with contextlib.suppress(termios.error):
                termios.tcflush(_TERMINAL, termios.TCOFLUSH)
                # A flush does not wake the blocked write. Setting the modes does.
                termios.tcsetattr(_TERMINAL, termios.TCSANOW, termios.tcgetattr(_TERMINAL))
            if is_last:
                break
            self.output.wait_until_written(CLOSING_S / _MOST_FLUSHES)
        self.output.write("".join([_END_FRAME, *(self._restoring or ())]))
        self.output.wait_until_written(CLOSING_S)

    async def is_reading(self) -> bool:
        return await asyncio.to_thread(self.output.wait_until_written, CLOSING_S)

    def _written(self) -> None:
        if self.is_behind:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._catch_up)

    def _catch_up(self) -> None:
        if self.is_behind and not self.output.backlog:
            self.is_behind = False
            self.on_caught_up()
