"""`replay`: a past session on the screen, or exported."""

import asyncio
import os
from pathlib import Path

import click

from qnx_workbench.cli.common import echo, finish, json_option, wants_json, workspace_option, workspace_root
from qnx_workbench.cli.screen import require_terminal, show
from qnx_workbench.host.locations import Locations
from qnx_workbench.model.wire import to_wire
from qnx_workbench.session.clients.remote import is_running
from qnx_workbench.session.clients.replay import ReplayClient
from qnx_workbench.session.journal.descriptions import describe_sessions
from qnx_workbench.session.journal.file import JOURNAL_NAME
from qnx_workbench.session.journal.history import latest_sitting, load_history
from qnx_workbench.session.journal.json_lines import as_json_lines
from qnx_workbench.session.journal.markdown import as_markdown_lines, format_time


@click.command()
@click.argument("session", type=int, required=False)
@workspace_option
@click.option("--list", "list_them", is_flag=True, help="List the past sessions.")
@click.option("--export", type=click.Choice(["markdown", "jsonl"]), help="Print the session instead.")
@json_option
def command(session: int | None, list_them: bool, export: str | None) -> None:
    """Step through a past session, or export it.

    SESSION is a number from --list. The screen opens the latest that was more than one command, if
    there is one. Otherwise, and for --export, the default is the latest in which anything was called.
    """
    root = workspace_root()
    journal = Locations.find(Path(root), os.environ).session / JOURNAL_NAME
    if list_them or wants_json():
        _list(journal, is_running(root))
        return
    sitting = latest_sitting(journal) if session is None else None
    # Scripts export the command that they have just run, so only the screen passes over it.
    history = load_history(
        journal, session if export else sitting or session, workbench_running=is_running(root)
    )
    if export:
        if sitting and sitting != history.session.id:
            one = f"Session {history.session.id} is a single command"
            echo(f"note: {one}. For the longer one before it: replay {sitting} --export {export}", err=True)
        for line in (as_json_lines if export == "jsonl" else as_markdown_lines)(history):
            click.echo(line)
    else:
        require_terminal()
        asyncio.run(show(ReplayClient(journal, history)))


def _list(journal: Path, workbench_running: bool) -> None:
    lines, sessions = ["SESSION  STARTED              CALLS  WHAT HAPPENED"], []
    for each in describe_sessions(journal, workbench_running=workbench_running):
        past = each.session
        lines.append(f"{past.id:<8} {format_time(past.started_at)}  {past.calls:<6} {each.description}")
        sessions.append(to_wire(past) | {"description": each.description})
    finish({"ok": True, "sessions": sessions}, "\n".join(lines))
