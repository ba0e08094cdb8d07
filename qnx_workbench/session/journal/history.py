"""Reads a past session from the journal. This blocks."""

import contextlib
import sqlite3
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.model.events import Event
from qnx_workbench.session.journal import codec
from qnx_workbench.session.journal import file as journal_file
from qnx_workbench.session.journal.file import PastSession
from qnx_workbench.session.journal.writer import unfinished_as_ended


@dataclass(frozen=True, slots=True)
class PastEvent:
    number: int
    at: float
    event: Event


@dataclass(frozen=True)
class SessionHistory:
    session: PastSession
    events: list[PastEvent]


def past_sessions(journal: Path) -> list[PastSession]:
    with contextlib.closing(journal_file.read_journal(journal)) as database:
        return journal_file.list_sessions(database)


def load_history(journal: Path, session_id: int | None, *, workbench_running: bool = False) -> SessionHistory:
    """Without an id, the latest session in which anything was called."""
    sessions = past_sessions(journal)
    if session_id is None:
        matches = [past for past in sessions if past.calls] or sessions
    else:
        matches = [past for past in sessions if past.id == session_id]
    if not matches:
        raise invalid_argument(
            "session", "is not in the journal", "`qnx-workbench replay --list` lists them."
        )
    session = matches[-1]
    try:
        with contextlib.closing(journal_file.read_journal(journal)) as database:
            stored = journal_file.read_events(database, session.id)
            events = [PastEvent(row.number, row.at, codec.decode_event(row.message)) for row in stored]
            if events and session.ended_at is None and not workbench_running:
                last = events[-1]
                ended = enumerate(unfinished_as_ended(database, session.id, last.at), last.number + 1)
                events += [PastEvent(number, last.at, event) for number, event in ended]
    except (sqlite3.Error, ValueError) as error:
        raise journal_file.unreadable(journal, error) from error
    return SessionHistory(session, events)
