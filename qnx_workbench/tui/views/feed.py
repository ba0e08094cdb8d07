"""Reading one stream for as long as a view wants it."""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.streams import Batch, StreamKind
from qnx_workbench.tui.screen_state import ScreenState

T = TypeVar("T")
BATCH_ITEMS = 5000
_GATHER_S = 0.04
_RETRY_S = 2


class Feed(Generic[T]):
    """Hands each batch to `take`, which may return the cursor to go on from."""

    def __init__(
        self, ui: ScreenState, kind: StreamKind[T], panel: str, take: Callable[[Batch[T]], int | None]
    ) -> None:
        self._ui = ui
        self._kind = kind
        self._panel = panel
        self._take = take
        self._task: asyncio.Task[None] | None = None
        self._epoch = 0
        self.key: str | None = None
        self.problem: Problem | None = None
        self.answered = False

    def point_at(self, key: str | None) -> bool:
        """Reads another stream from its start. Returns False if it is the one that is being read."""
        if (key, self._epoch) == (self.key, self._ui.epoch):
            return False
        if self._task:
            self._task.cancel()
        self.key, self._epoch = key, self._ui.epoch
        self.problem, self.answered = None, False
        self._task = None if key is None else self._ui.start(self._read(key))
        return True

    async def _read(self, key: str) -> None:
        cursor = 0
        # The caller resets its own state first, even where tasks start eagerly.
        await asyncio.sleep(0)
        while True:
            news = not self.answered or self.problem is not None
            try:
                wait_s = 10 if self.answered else 0
                limit = BATCH_ITEMS if self.answered else 256
                batch = await self._ui.client.read(self._kind, key, cursor, wait_s=wait_s, limit=limit)
            except WorkbenchError as error:
                self.problem = error.problem
                self._ui.changed(self._panel)
                await asyncio.sleep(_RETRY_S)
                continue
            self.problem, self.answered = None, True
            skip_to = self._take(batch)
            cursor = batch.cursor if skip_to is None else skip_to
            if news or batch.items or batch.dropped:
                self._ui.changed(self._panel)
            # A pause lets a busy stream arrive in a few large batches. A full one means that more waits.
            await asyncio.sleep(0 if len(batch.items) == limit and skip_to is None else _GATHER_S)
