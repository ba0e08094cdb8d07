"""Bounded streams with cursors. A writer never waits for a reader."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from qnx_workbench.model.streams import Batch, StreamKind

T = TypeVar("T")
MAX_STREAMS_OF_A_KIND = 100
Recorder = Callable[[StreamKind[Any], str, Sequence[Any]], None]


class Stream(Generic[T]):
    """The latest `capacity` items of one output or log. A cursor counts all the items ever appended."""

    def __init__(self, capacity: int, on_append: Callable[[Sequence[T]], None] | None = None) -> None:
        self._capacity = capacity
        self._on_append = on_append
        self._items: list[T] = []
        self._grown = asyncio.Event()
        self._waiting = 0
        self._read_at = float("-inf")
        self.end = 0
        """The cursor after the last item."""

    @property
    def start(self) -> int:
        return self.end - min(len(self._items), self._capacity)

    def append(self, items: Sequence[T]) -> None:
        if not items:
            return
        self._items += items
        self.end += len(items)
        # Trimming in batches keeps an append cheap.
        if len(self._items) > self._capacity * 1.25:
            del self._items[: -self._capacity]
        if self._on_append:
            self._on_append(items)
        self._grown.set()
        self._grown = asyncio.Event()

    def read(self, cursor: int = 0, limit: int | None = None) -> Batch[T]:
        first = min(max(cursor, self.start), self.end)
        offset = len(self._items) - (self.end - first)
        items = self._items[offset : None if limit is None else offset + limit]
        return Batch(items, first + len(items), max(0, first - cursor))

    async def follow(self, cursor: int, wait_s: float, limit: int | None = None) -> Batch[T]:
        """Reads as `read` does, but waits up to `wait_s` for something new."""
        self._waiting += 1
        try:
            if cursor == self.end and wait_s > 0:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(wait_s):
                        await self._grown.wait()
        finally:
            self._waiting -= 1
            self._read_at = time.monotonic()
        return self.read(cursor, limit)

    def followed_within(self, seconds: float) -> bool:
        """Returns whether a reader is waiting now, or has read in the last `seconds`."""
        return self._waiting > 0 or time.monotonic() - self._read_at < seconds


class Streams:
    """Every stream of one workbench, by kind and key. `recorder` is told of all that is appended."""

    def __init__(self) -> None:
        self._streams: dict[str, dict[str, Stream[Any]]] = {}
        self.recorder: Recorder | None = None

    def get(self, kind: StreamKind[T], key: str) -> Stream[T]:
        """Returns the stream, made on first use. Past the bound, the least recently used is forgotten."""
        of_kind = self._streams.setdefault(kind.name, {})
        stream = of_kind.pop(key, None) or Stream(kind.capacity, lambda items: self._record(kind, key, items))
        of_kind[key] = stream
        if len(of_kind) > MAX_STREAMS_OF_A_KIND:
            del of_kind[next(iter(of_kind))]
        return stream

    def _record(self, kind: StreamKind[T], key: str, items: Sequence[T]) -> None:
        if self.recorder:
            self.recorder(kind, key, items)
