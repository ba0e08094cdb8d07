"""Gathers changes into frames, so that a flood of data is drawn at a bounded rate."""

import asyncio
import contextvars
import time
from collections.abc import Callable, Iterable

FRAME_S = 0.1
# A screen fills in steps, each begun by the frame before it, so the first frames follow each other closely.
_OPENING_FRAMES, _OPENING_FRAME_S = 10, 0.005
# A little over the samples' period, so that a sample comes first.
_TICK_S = 1.02

Changed = set[str | None]
"""The panels that changed. None stands for all of them."""


class Frames:
    """Calls `draw` with what changed. That returns the panels that show a clock, and so need a tick."""

    def __init__(self, draw: Callable[[Changed], Iterable[str]]) -> None:
        self._draw = draw
        self._context: contextvars.Context | None = None
        self._changed: Changed = {None}
        self._drawn_at = 0.0
        self._count = 0
        self._soon: asyncio.TimerHandle | None = None
        self._tick: asyncio.TimerHandle | None = None
        self._ticking: set[str] = set()

    def start(self) -> None:
        self._context = contextvars.copy_context()
        self.draw_now()

    def stop(self) -> None:
        self._context = None

    def changed(self, panel: str | None) -> None:
        self._changed.add(panel)
        if self._soon is None and self._context:
            frame_s = _OPENING_FRAME_S if self._count < _OPENING_FRAMES else FRAME_S
            self._soon = self._later(self._drawn_at + frame_s - time.monotonic(), self.draw_now)

    def _later(self, seconds: float, work: Callable[[], None]) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(max(0, seconds), work, context=self._context)

    def draw_if_due(self) -> None:
        """Draws at once what is waiting for the next frame, as the answer to a key must be."""
        if self._changed:
            self.draw_now()

    def draw_now(self) -> None:
        if self._soon:
            self._soon.cancel()
        self._soon, self._drawn_at = None, time.monotonic()
        if self._context is None:
            return
        self._count += 1
        # A tick that is nearly due joins this frame, so that clocks and samples take one frame a second.
        if self._tick and self._tick.when() - asyncio.get_running_loop().time() < _TICK_S / 2:
            self._tick.cancel()
            self._tick = None
            self._changed |= self._ticking
        changed, self._changed = self._changed, set()
        self._ticking = set(self._draw(changed))
        if self._ticking and self._tick is None:
            self._tick = self._later(_TICK_S, self.draw_now)
