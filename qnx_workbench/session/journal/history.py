"""Reads a past session from the journal. This blocks."""

import contextlib
import sqlite3
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.session.journal import file as journal_file
from qnx_workbench.session.journal.file import PastEvent, PastSession


@dataclass(frozen=True)
class SessionHistory:
    session: PastSession
    events: list[PastEvent]


def past_sessions(journal: Path) -> list[PastSession]:
    with contextlib.closing(journal_file.read_journal(journal)) as database:
        return journal_file.list_sessions(database)


def latest_sitting(journal: Path) -> int | None:
    """Returns the latest session that was more than one command: it had several calls, or a screen."""
    with contextlib.closing(journal_file.read_journal(journal)) as database:
        for past in reversed(journal_file.list_sessions(database)):
            if past.calls > 1 or (past.calls and journal_file.had_screen(database, past.id)):
                return past.id
    return None


def load_history(journal: Path, session_id: int | None, *, workbench_running: bool = False) -> SessionHistory:
    """Reads a session. Without an id, it is the latest in which anything was called."""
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
            events = journal_file.read_events(database, session.id)
            if events and session.ended_at is None and not workbench_running:
                last = events[-1]
                ended = journal_file.unfinished_as_ended(database, session.id, last.at)
                events += [
                    PastEvent(number, last.at, event) for number, event in enumerate(ended, last.number + 1)
                ]
    except (sqlite3.Error, ValueError) as error:
        raise journal_file.unreadable(journal, error) from error
    return SessionHistory(session, events)
