"""Work that outlives the call that began it."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")
log = logging.getLogger(__name__)


async def within(work: Awaitable[T], timeout_s: float) -> T:
    """Awaits `work` with a time limit. Python 3.11's wait_for swallows a cancellation as `work` ends."""
    async with asyncio.timeout(timeout_s):
        return await work


async def in_thread_to_the_end(work: Callable[[], T]) -> T:
    """Runs `work` in a thread, and waits for it even when cancelled, so that the caller can then tidy up."""
    running = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise


class BackgroundTasks:
    """Keeps tasks alive, logs their failures, and ends them together."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(
        self, work: Coroutine[Any, Any, T], context: contextvars.Context | None = None
    ) -> asyncio.Task[T]:
        # By default a fresh context, so that a poller's commands are not charged to the call that woke it.
        task = asyncio.get_running_loop().create_task(work, context=context or contextvars.Context())
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    async def aclose(self) -> None:
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            log.error("A background task failed", exc_info=task.exception())
