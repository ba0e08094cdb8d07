"""A past session, for the same panels."""

import asyncio
import contextlib
import math
import sqlite3
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from qnx_workbench.host.tasks import within
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.controls import Control
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.events import AttemptChanged, CallChanged, Update
from qnx_workbench.model.state import SessionState
from qnx_workbench.model.streams import THREADS, Batch, StreamKind
from qnx_workbench.model.wire import Json, failure, to_wire
from qnx_workbench.session.changes.diffs import FOR_READING, Differ
from qnx_workbench.session.changes.store import SourceStore
from qnx_workbench.session.clients.client import SteppingClient, Welcome
from qnx_workbench.session.journal import codec
from qnx_workbench.session.journal import file as journal_file
from qnx_workbench.session.journal.history import SessionHistory

T = TypeVar("T")


class ReplayClient(SteppingClient):
    """Shows a journal's session, at first as it ended. Each earlier stop is just after a call ended."""

    def __init__(self, journal: Path, history: SessionHistory) -> None:
        self._journal = journal
        self._history = history
        ends = [
            index + 1
            for index, kept in enumerate(history.events)
            if isinstance(kept.event, CallChanged) and kept.event.call.ended_at is not None
        ]
        self._stops = [*ends[:-1], len(history.events)]
        self.position = len(self._stops), len(self._stops)
        self._moves = 0
        self._moved = asyncio.Event()
        self._items: dict[tuple[str, str], list[Any]] = {}

    @property
    def _stop(self) -> int:
        return self._stops[self.position[0] - 1]

    async def step(self, calls: int) -> None:
        stop, count = self.position
        self.position = max(1, min(count, stop + calls)), count
        self._items = {}
        self._moves += 1
        self._moved.set()
        self._moved = asyncio.Event()

    async def connect(self) -> Welcome:
        return Welcome(workspace=self._history.session.workspace, mode="replay")

    async def updates(self) -> AsyncIterator[Update]:
        while True:
            moved, stop, state = self._moved, self._stop, SessionState()
            for kept in self._history.events[:stop]:
                state.apply(kept.event)
            yield Update(state.as_events(), stop, snapshot=True)
            await moved.wait()

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> Json:
        if tool != "attempt_compare":
            return failure(_in_the_past())
        kept = (past.event for past in self._history.events[: self._stop])
        attempts = {event.attempt.id: event.attempt for event in kept if isinstance(event, AttemptChanged)}
        first, second = (attempts.get(arguments[name]) for name in ("first", "second"))
        if not (first and second):
            return failure(
                invalid_argument("first", "is from an earlier session", "Choose one from the list.")
            )
        workspace = Workspace((Path(self._history.session.workspace),), ())
        with contextlib.closing(SourceStore(self._journal.parent, workspace, math.inf)) as store:
            comparison = await asyncio.to_thread(Differ(store, FOR_READING).of_attempts, first, second)
        return {"ok": True, **to_wire(comparison)}

    async def control(self, control: Control) -> None:
        raise _in_the_past()

    async def read(
        self, kind: StreamKind[T], key: str, cursor: int, *, wait_s: float = 10, limit: int = 5000
    ) -> Batch[T]:
        moved, moves, cache = self._moved, self._moves, self._items
        if (kind.name, key) not in cache:
            cache[kind.name, key] = await asyncio.to_thread(self._load, kind, key, self._stop)
        items = cache[kind.name, key]
        # The one sample is new after every move.
        first = moves if kind.name == THREADS.name else 0
        end = first + len(items)
        unread = items[max(0, cursor - first) :][:limit]
        if not unread:
            with contextlib.suppress(TimeoutError):
                await within(moved.wait(), wait_s)
        return Batch(unread, min(end, max(cursor, first) + len(unread)))

    def _load(self, kind: StreamKind[Any], key: str, stop: int) -> list[Any]:
        events = self._history.events
        before = events[stop].number if stop < len(events) else 2**62
        try:
            with contextlib.closing(journal_file.read_journal(self._journal)) as database:
                data = journal_file.read_batches(
                    database, self._history.session.id, kind.name, key, before, kind.capacity
                )
        except sqlite3.Error as error:
            raise journal_file.unreadable(self._journal, error) from error
        return codec.decode_items(kind, data)


def _in_the_past() -> WorkbenchError:
    return WorkbenchError("unsupported", "This is a replay.", "Run qnx-workbench for a live session.")
