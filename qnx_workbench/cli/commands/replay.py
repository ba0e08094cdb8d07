"""`replay`: a past session on the screen, or exported."""

import asyncio
import os
from pathlib import Path

import click

from qnx_workbench.cli.common import finish, json_option, wants_json, workspace_option, workspace_root
from qnx_workbench.cli.screen import require_terminal, show
from qnx_workbench.host.locations import Locations
from qnx_workbench.model.wire import to_wire
from qnx_workbench.session.clients.remote import is_running
from qnx_workbench.session.clients.replay import ReplayClient
from qnx_workbench.session.journal.export import as_json_lines, as_markdown_lines, format_time
from qnx_workbench.session.journal.file import JOURNAL_NAME
from qnx_workbench.session.journal.history import load_history, past_sessions


@click.command()
@click.argument("session", type=int, required=False)
@workspace_option
@click.option("--list", "list_them", is_flag=True, help="List the past sessions.")
@click.option("--export", type=click.Choice(["markdown", "jsonl"]), help="Print the session instead.")
@json_option
def command(session: int | None, list_them: bool, export: str | None) -> None:
    """Step through a past session, or export it.

    SESSION is a number from --list. Default: the latest in which anything was called.
    """
    root = workspace_root()
    journal = Locations.find(Path(root), os.environ).session / JOURNAL_NAME
    if list_them or wants_json():
        sessions = past_sessions(journal)
        rows = [f"{past.id:<8} {format_time(past.started_at)}  {past.calls}" for past in sessions]
        table = "\n".join(["SESSION  STARTED              CALLS", *rows])
        finish({"ok": True, "sessions": to_wire(sessions)}, table)
        return
    history = load_history(journal, session, workbench_running=is_running(root))
    if export:
        for line in (as_json_lines if export == "jsonl" else as_markdown_lines)(history):
            click.echo(line)
    else:
        require_terminal()
        asyncio.run(show(ReplayClient(journal, history)))
