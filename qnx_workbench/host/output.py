"""Writes to a terminal or a pipe from a thread, so that a reader that stops never blocks the event loop."""

import contextlib
import os
import threading
from collections.abc import Callable

_PIECE_BYTES = 32 * 1024
"""A write that has begun cannot be discarded."""


class Output:
    """Holds all that is written until the reader takes it, so an endless writer must watch `backlog`.

    `on_written` is called, in the thread, whenever the backlog is gone. Output for a reader that has
    closed is dropped.
    """

    def __init__(self, descriptor: int, on_written: Callable[[], object] = lambda: None) -> None:
        self._descriptor = descriptor
        self._on_written = on_written
        self._changed = threading.Condition()
        self._waiting = bytearray()
        self._being_written = 0
        threading.Thread(target=self._write_for_ever, name="output", daemon=True).start()

    @property
    def backlog(self) -> int:
        """Returns how many bytes the reader has yet to take."""
        with self._changed:
            return len(self._waiting) + self._being_written

    def write(self, text: str) -> None:
        with self._changed:
            self._waiting += text.encode(errors="replace")
            self._changed.notify_all()

    def discard(self) -> None:
        with self._changed:
            self._waiting.clear()

    def wait_until_written(self, timeout_s: float) -> bool:
        """Blocks until the backlog is gone, and returns whether that was in time."""
        with self._changed:
            return self._changed.wait_for(lambda: not self.backlog, timeout_s)

    def _write_for_ever(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                piece = self._waiting[:_PIECE_BYTES]
                del self._waiting[:_PIECE_BYTES]
                self._being_written = len(piece)
            with contextlib.suppress(OSError):
                while piece:
                    del piece[: os.write(self._descriptor, piece)]
            with self._changed:
                self._being_written = 0
                self._changed.notify_all()
            if not self.backlog:
                self._on_written()
