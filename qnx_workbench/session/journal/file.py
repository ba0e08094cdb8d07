"""The journal's SQLite format. Everything here blocks."""

import contextlib
import json
import os
import sqlite3
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from qnx_workbench.host.files import make_private_directory
from qnx_workbench.model.attempts import Attempt
from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.events import AttemptChanged, CallChanged, Event, RunChanged
from qnx_workbench.model.runs import RunSummary
from qnx_workbench.model.wire import from_wire
from qnx_workbench.session.journal.codec import decode_event

JOURNAL_VERSION = 1
JOURNAL_NAME = "journal.sqlite"
_INTERRUPTED = Problem(
    "cancelled", "The workbench ended during this call.", "Check the target, then call again."
)

_SCHEMA = f"""
BEGIN;
CREATE TABLE sessions (
    id INTEGER PRIMARY KEY AUTOINCREMENT, workspace TEXT NOT NULL, started_at REAL NOT NULL, ended_at REAL);
-- `key` is the id of the call, run, attempt or save that the event is about.
CREATE TABLE events (
    session INTEGER NOT NULL, number INTEGER NOT NULL, at REAL NOT NULL, type TEXT NOT NULL, key,
    data TEXT NOT NULL, PRIMARY KEY (session, number));
-- Stream items that arrived after event number `after`.
CREATE TABLE batches (
    session INTEGER NOT NULL, after INTEGER NOT NULL, stream TEXT NOT NULL, key TEXT NOT NULL,
    items TEXT NOT NULL);
CREATE INDEX batches_by_stream ON batches (session, stream, key, after);
PRAGMA user_version = {JOURNAL_VERSION};
COMMIT;
"""
# Journals of the first release lack it, and every query is right without it.
_INDEX = "CREATE INDEX IF NOT EXISTS events_by_type ON events (type, session, key, number)"


@dataclass(frozen=True, slots=True)
class PastSession:
    id: int
    workspace: str
    started_at: float
    ended_at: float | None
    calls: int


@dataclass(frozen=True, slots=True)
class PastEvent:
    number: int
    at: float
    event: Event


def open_journal(path: Path) -> sqlite3.Connection:
    """Opens the journal for writing, and creates it if there is none."""
    make_private_directory(path.parent)
    _check_header(path)
    os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    try:
        connection = sqlite3.connect(path, timeout=10, check_same_thread=False)
        if _checked_version(connection, path) == 0:
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
            connection.executescript(_SCHEMA)
        # A commit then outlasts the process being killed, without waiting for the disk.
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA journal_size_limit = 1000000")
    except sqlite3.Error as error:
        raise unreadable(path, error) from error
    with contextlib.suppress(sqlite3.OperationalError):  # The disk may have no room for it.
        connection.execute(_INDEX)
    return connection


def read_journal(path: Path) -> sqlite3.Connection:
    if not path.is_file():
        hint = "Run it in a workspace where the workbench has been used, or give --workspace."
        raise WorkbenchError("file_not_found", "This workspace has no past session.", hint)
    _check_header(path)
    try:
        connection = sqlite3.connect(
            f"{path.as_uri()}?mode=rw", uri=True, timeout=10, check_same_thread=False
        )
        _checked_version(connection, path)
        connection.execute("SELECT 1 FROM sessions")
    except sqlite3.Error as error:
        raise unreadable(path, error) from error
    return connection


def list_sessions(connection: sqlite3.Connection) -> list[PastSession]:
    # The type is a stored name, from codec.EVENTS.
    query = """SELECT id, workspace, started_at, ended_at,
        (SELECT count(DISTINCT key) FROM events WHERE session = id AND type = 'CallChanged')
        FROM sessions ORDER BY id"""
    return [PastSession(*row) for row in connection.execute(query)]


def had_screen(connection: sqlite3.Connection, session: int) -> bool:
    """Returns whether a screen looked at a session. Threads are sampled for nothing else."""
    query = "SELECT 1 FROM batches WHERE session = ? AND stream = 'threads' LIMIT 1"
    return connection.execute(query, (session,)).fetchone() is not None


def read_events(connection: sqlite3.Connection, session: int) -> list[PastEvent]:
    query = "SELECT number, at, type, data FROM events WHERE session = ? ORDER BY number"
    rows = connection.execute(query, (session,))
    return [PastEvent(number, at, decode_row(kind, data)) for number, at, kind, data in rows]


def read_batches(
    connection: sqlite3.Connection, session: int, stream: str, key: str, before: int, limit: int
) -> list[Any]:
    """Returns the last `limit` items of a stream that arrived before event number `before`."""
    query = """SELECT items FROM batches WHERE session = ? AND stream = ? AND key = ? AND after < ?
        ORDER BY after DESC, rowid DESC"""
    newest_first: list[Any] = []
    for (items,) in connection.execute(query, (session, stream, key, before)):
        newest_first += reversed(json.loads(items))
        if len(newest_first) >= limit:
            break
    return newest_first[:limit][::-1]


def unfinished_as_ended(connection: sqlite3.Connection, session: int, at: float) -> list[Event]:
    """Returns events that end what a killed workbench left open. Detached runs go on."""
    query = """SELECT type, data FROM (
            SELECT type, data, max(number) AS last FROM events
            WHERE session = ? AND key IS NOT NULL GROUP BY type, key)
        WHERE coalesce(json_extract(data, '$.call.state'), json_extract(data, '$.run.state'),
            json_extract(data, '$.attempt.state')) IN ('waiting', 'running', 'cancelling') ORDER BY last"""
    ended: list[Event] = []
    for kind, data in connection.execute(query, (session,)).fetchall():
        match decode_row(kind, data):
            case CallChanged(call):
                ended.append(CallChanged(replace(call, state="interrupted", ended_at=at, error=_INTERRUPTED)))
            case RunChanged(run) if not run.detached:
                ended.append(RunChanged(replace(run, state="lost")))
            case AttemptChanged(attempt):
                ended.append(AttemptChanged(attempt.as_left()))
    return ended


def read_lost_runs(connection: sqlite3.Connection, before: int) -> list[RunSummary]:
    """Returns the runs that were lost in the latest session, before that one, in which anything ran."""
    query = """SELECT data FROM (
            SELECT data, max(number) FROM events WHERE type = 'RunChanged' AND session = (
                SELECT session FROM events WHERE type = 'RunChanged' AND session < ?
                ORDER BY session DESC LIMIT 1)
            GROUP BY key)
        WHERE json_extract(data, '$.run.state') = 'lost'"""
    found = (decode_row("RunChanged", data) for (data,) in connection.execute(query, (before,)))
    return [event.run for event in found if isinstance(event, RunChanged)]


def read_attempts(connection: sqlite3.Connection, before: int, limit: int) -> list[Attempt]:
    """Returns the last attempts before that session, oldest first, but for those that never ran."""
    query = """SELECT data FROM events WHERE type = 'AttemptChanged' AND session < ?
        ORDER BY session DESC, key DESC, number DESC"""
    latest: dict[int, Attempt | None] = {}
    kept = 0
    for (data,) in connection.execute(query, (before,)):
        fields = json.loads(data)["attempt"]
        if fields["id"] not in latest:
            has_run = fields["state"] not in ("waiting", "not_run")
            latest[fields["id"]] = from_wire(Attempt, fields) if has_run else None
            if (kept := kept + has_run) >= limit:
                break
    return list(filter(None, reversed(latest.values())))


def decode_row(kind: str, data: str) -> Event:
    return decode_event({"type": kind, "data": json.loads(data)})


def drop_oldest(connection: sqlite3.Connection, current: int) -> bool:
    """Frees some room: the oldest past session, else the older half of this one's streams, then events."""
    with connection:
        oldest = connection.execute("SELECT min(id) FROM sessions").fetchone()[0]
        if oldest != current:
            connection.execute("DELETE FROM events WHERE session = ?", (oldest,))
            connection.execute("DELETE FROM batches WHERE session = ?", (oldest,))
            dropped = connection.execute("DELETE FROM sessions WHERE id = ?", (oldest,)).rowcount
        else:
            dropped = connection.execute(
                "DELETE FROM batches WHERE rowid <= (SELECT (min(rowid) + max(rowid)) / 2 FROM batches)"
            ).rowcount or connection.execute(
                """DELETE FROM events WHERE key IS NOT NULL AND number <
                (SELECT min((min(number) + max(number)) / 2, max(number) - 1000) FROM events
                 WHERE key IS NOT NULL)"""
            ).rowcount  # fmt: skip
    connection.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")
    return dropped > 0


def _check_header(path: Path) -> None:
    """Refuses a newer journal by its header, since opening a database can write to it."""
    if path.is_file():
        with path.open("rb") as file:
            header = file.read(64)
        if header.startswith(b"SQLite format 3\0"):
            _refuse_newer(int.from_bytes(header[60:64]), path)


def _checked_version(connection: sqlite3.Connection, path: Path) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    _refuse_newer(version, path)
    return version


def _refuse_newer(version: int, path: Path) -> None:
    if version > JOURNAL_VERSION:
        message = (
            f"{path} has format {version}, from a newer qnx-workbench; this one reads {JOURNAL_VERSION}."
        )
        raise WorkbenchError("config_error", message, "Upgrade qnx-workbench, or move the file away.")


def unreadable(path: Path, reason: object) -> WorkbenchError:
    hint = "Check the free space. If the file is damaged, move it away to start a new one."
    return WorkbenchError("config_error", f"Cannot open the journal {path}: {reason}.", hint)
