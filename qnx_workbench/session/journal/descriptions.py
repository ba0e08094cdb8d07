"""Describes each past session in one line, without reading its calls or its streams. This blocks."""

import contextlib
import sqlite3
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.model.events import RunChanged
from qnx_workbench.model.text import counted, list_some, sanitise
from qnx_workbench.session.journal import file as journal_file
from qnx_workbench.session.journal.file import PastSession

MAX_NAMED = 3
MAX_NAME_CHARACTERS = 24
MAX_RUNS_READ = 200
"""Of a session with more, the runs before these are only counted."""

_LAST_EVENT = "SELECT at FROM events WHERE session = ? ORDER BY number DESC LIMIT 1"
_NAMES = """SELECT json_extract(client.value, '$.id') AS who, json_extract(client.value, '$.name') AS name
    FROM events, json_each(data, '$.clients') AS client
    WHERE events.type = 'ClientsChanged' AND session = ?
    GROUP BY who, name ORDER BY min(number)"""
_RUNS = """SELECT max(number) AS last FROM events WHERE type = 'RunChanged' AND session = ?
    GROUP BY key ORDER BY last DESC"""
_EVENT = "SELECT data FROM events WHERE session = ? AND number = ?"
_CRASHES = """SELECT count(DISTINCT json_extract(data, '$.id')) FROM events
    WHERE type = 'CrashDetected' AND session = ?"""


@dataclass(frozen=True)
class DescribedSession:
    session: PastSession
    description: str


def describe_sessions(journal: Path, *, workbench_running: bool) -> list[DescribedSession]:
    """Returns the sessions, oldest first. A damaged one says so, and costs the others nothing."""
    described = []
    with contextlib.closing(journal_file.read_journal(journal)) as database:
        for session in journal_file.list_sessions(database):
            try:
                description = _describe(database, session, workbench_running)
            except (sqlite3.Error, ValueError):
                description = "damaged in the journal"
            described.append(DescribedSession(session, sanitise(description)))
    return described


def _describe(database: sqlite3.Connection, session: PastSession, workbench_running: bool) -> str:
    is_live = session.ended_at is None and workbench_running
    (last_at,) = database.execute(_LAST_EVENT, [session.id]).fetchone() or [session.started_at]
    length = _length((session.ended_at or last_at) - session.started_at) + " so far" * is_live
    # An MCP client gives its name only after it has joined, so each client's last name counts.
    last_names = dict(database.execute(_NAMES, [session.id]).fetchall())
    names = [_short(name) for name in dict.fromkeys(last_names.values()) if name]
    (crashes,) = database.execute(_CRASHES, [session.id]).fetchone()
    parts = (
        f"{length}, {list_some(names, MAX_NAMED) or 'nobody'}",
        _runs(database, session.id, is_live),
        crashes and counted(crashes, "crash", "crashes"),
    )
    return "; ".join(filter(None, parts))


def _runs(database: sqlite3.Connection, session: int, is_live: bool) -> str:
    """Names the programs, the latest first, each with how its last run ended. Services are left out."""
    numbers = [number for (number,) in database.execute(_RUNS, [session])]
    counts: Counter[str] = Counter()
    endings: dict[str, str] = {}
    for number in numbers[:MAX_RUNS_READ]:
        event = journal_file.decode_row("RunChanged", *database.execute(_EVENT, [session, number]).fetchone())
        if isinstance(event, RunChanged) and not (run := event.run).service_of:
            counts[run.program] += 1
            is_over = run.state == "running" and not is_live
            endings.setdefault(
                run.program, ("left running" if run.detached else "lost") if is_over else run.ending
            )
    told = [
        f"{_short(program)} ({f'{count} runs, the last ' * (count > 1)}{endings[program]})"
        for program, count in counts.items()
    ]
    unread = len(numbers) - MAX_RUNS_READ
    return list_some(told, MAX_NAMED) + (f", after {counted(unread, 'other run')}" if unread > 0 else "")


def _length(seconds: float) -> str:
    minutes = int(seconds // 60)
    if minutes < 1:
        return f"{max(seconds, 1):.0f} s"
    return f"{minutes} min" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def _short(name: str) -> str:
    return sanitise(str(name), limit=MAX_NAME_CHARACTERS)
