"""Writes one session to the journal, off the event loop."""

import asyncio
import json
import logging
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.events import AttemptChanged, CallChanged, Event, RunChanged, Saved
from qnx_workbench.model.streams import StreamName
from qnx_workbench.session.journal import codec
from qnx_workbench.session.journal import file as journal_file
from qnx_workbench.session.secrets.known import Secrets
from qnx_workbench.session.secrets.masking import STREAMS_OF_CHUNKS, context_in

T = TypeVar("T")
log = logging.getLogger(__name__)

MAX_UNWRITTEN = 10_000
WRITE_DELAY_S = 0.2
MAX_STREAMS_WITH_CONTEXT = 100
_INSERT_EVENT = "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)"

_Batch = tuple[int, StreamName, str, Sequence[Any]]
"""The number of the event before it, the stream, its key, and the items."""


class Journal:
    """Masks the secrets in events and stream items, and stores them in batches on a thread of its own."""

    def __init__(self, path: Path, secrets: Secrets) -> None:
        self.path = path
        self.session_id = 0
        self._last_call_id = 0
        self.interrupted: list[Event] = []
        """Calls that were in flight when the last workbench here was killed."""
        self._secrets = secrets
        self._thread = ThreadPoolExecutor(1, "journal")
        self._events: list[tuple[int, float, Event]] = []
        self._batches: list[_Batch] = []
        self._last_items: dict[tuple[StreamName, str], list[Any]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._writing: asyncio.Future[None] | None = None
        self._closed = False

    async def open(self, workspace: Path) -> None:
        try:
            await self._in_thread(lambda: self._begin(workspace))
        except (OSError, sqlite3.Error) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise journal_file.unreadable(self.path, reason) from error

    def next_call_id(self) -> int:
        """Returns a new call id. Ids go on rising from one session to the next."""
        self._last_call_id += 1
        return self._last_call_id

    def add_event(self, number: int, event: Event) -> None:
        self._events.append((number, time.time(), event))
        self._write_soon()

    def add_batch(self, after: int, stream: StreamName, key: str, items: Sequence[Any]) -> None:
        if len(self._batches) < MAX_UNWRITTEN:
            self._batches.append((after, stream, key, items))
            self._write_soon()

    async def flush(self, *, with_streams: bool = False) -> None:
        """Returns once every event so far would outlast the process being killed."""
        if self._events or with_streams:
            self._write(with_batches=with_streams, awaited=True)
        try:
            if self._writing:
                await asyncio.shield(self._writing)
        except sqlite3.Error as error:
            hint = f"Free some space for {self.path.parent}, then call again."
            raise WorkbenchError("internal_error", f"Cannot write the journal: {error}.", hint) from error

    async def read_earlier(self, read: Callable[[sqlite3.Connection, int], list[T]]) -> list[T]:
        """Returns what `read` finds before this session, or nothing if that part is damaged.

        It uses this connection. Closing the file anywhere else in the process would drop SQLite's locks,
        and a reader in another process would then delete the log that is still being written.
        """
        try:
            return await self._in_thread(lambda: read(self._database, self.session_id))
        except (sqlite3.Error, ValueError, LookupError):
            return []

    async def drop_oldest(self) -> bool:
        return await self._in_thread(lambda: journal_file.drop_oldest(self._database, self.session_id))

    async def oldest_time(self) -> float:
        """Returns when the oldest past session ended, or now if there is none."""
        query = "SELECT min(ended_at) FROM sessions"
        return await self._in_thread(lambda: self._database.execute(query).fetchone()[0] or time.time())

    async def aclose(self) -> None:
        self._write()
        self._closed = True
        try:
            await self._in_thread(self._end)
        except sqlite3.Error:
            log.exception("Cannot close the journal")
        self._thread.shutdown()

    def _write_soon(self) -> None:
        if not self._timer and not self._closed:
            self._timer = asyncio.get_running_loop().call_later(WRITE_DELAY_S, self._write)

    def _write(self, with_batches: bool = True, *, awaited: bool = False) -> None:
        events, self._events = self._events, []
        batches: list[_Batch] = []
        if with_batches:
            batches, self._batches = self._batches, []
            if self._timer:
                self._timer.cancel()
                self._timer = None

        def keep_for_next_time(writing: asyncio.Future[None]) -> None:
            if not writing.cancelled() and writing.exception():
                log.error("Cannot write the journal: %s", writing.exception())
                self._events = sorted([*events, *self._events], key=lambda entry: entry[0])[-MAX_UNWRITTEN:]

        if not self._closed:
            writing = self._in_thread(lambda: self._insert(events, batches))
            writing.add_done_callback(keep_for_next_time)
            if events or awaited:
                self._writing = writing

    def _in_thread(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._thread, work)

    def _insert(self, events: list[tuple[int, float, Event]], batches: list[_Batch]) -> None:
        rows = [
            (self.session_id, after, stream, key, _as_text(self._masked_items(stream, key, items)))
            for after, stream, key, items in batches
        ]
        with self._database:
            self._database.executemany(
                _INSERT_EVENT, [self._row(self.session_id, *entry) for entry in events]
            )
            self._database.executemany("INSERT INTO batches VALUES (?, ?, ?, ?, ?)", rows)

    def _row(self, session: int, number: int, at: float, event: Event) -> tuple[Any, ...]:
        key: int | str | None = None
        if isinstance(event, CallChanged):
            key = event.call.id
        elif isinstance(event, RunChanged):
            key = event.run.run_id
        elif isinstance(event, AttemptChanged):
            key = event.attempt.id
        elif isinstance(event, Saved):
            key = event.save.id
        message = codec.encode(event)
        return session, number, at, message["type"], key, _as_text(self._secrets.mask(message["data"]))

    def _masked_items(self, stream: StreamName, key: str, items: Sequence[Any]) -> list[Any]:
        earlier = self._last_items.pop((stream, key), [])
        if stream in STREAMS_OF_CHUNKS:
            self._last_items[stream, key] = context_in([*earlier, *items])
            if len(self._last_items) > MAX_STREAMS_WITH_CONTEXT:
                del self._last_items[next(iter(self._last_items))]
        return self._secrets.mask_items(stream, codec.encode_items(items), earlier)

    def _begin(self, workspace: Path) -> None:
        self._database = database = journal_file.open_journal(self.path)
        with database:
            for (killed,) in database.execute("SELECT id FROM sessions WHERE ended_at IS NULL").fetchall():
                self._settle(killed)
            last = "SELECT max(key) FROM events WHERE type = 'CallChanged'"
            self._last_call_id = database.execute(last).fetchone()[0] or 0
            insert = "INSERT INTO sessions (workspace, started_at) VALUES (?, ?)"
            name = str(workspace).encode(errors="replace").decode()
            self.session_id = database.execute(insert, (name, time.time())).lastrowid or 0

    def _settle(self, session: int) -> None:
        last = "SELECT coalesce(max(number), 0), coalesce(max(at), 0) FROM events WHERE session = ?"
        number, at = self._database.execute(last, (session,)).fetchone()
        for offset, event in enumerate(journal_file.unfinished_as_ended(self._database, session, at), 1):
            self._database.execute(_INSERT_EVENT, self._row(session, number + offset, at, event))
            if isinstance(event, CallChanged):
                self.interrupted.append(event)
        self._database.execute(
            "UPDATE sessions SET ended_at = max(?, started_at) WHERE id = ?", (at, session)
        )

    def _end(self) -> None:
        with self._database:
            self._database.execute(
                "UPDATE sessions SET ended_at = ? WHERE id = ?", (time.time(), self.session_id)
            )
        self._database.close()


def _as_text(data: Any) -> str:
    return json.dumps(data, separators=(",", ":"))
