"""`replay`: a past session on the screen, or exported."""

import asyncio
import json
import os
from pathlib import Path

import click

from qnx_workbench.cli.common import echo, json_option, workspace_option
from qnx_workbench.host.locations import Locations
from qnx_workbench.host.sockets import choose_workspace
from qnx_workbench.model.wire import to_wire
from qnx_workbench.session.clients.remote import is_running
from qnx_workbench.session.journal.file import JOURNAL_NAME


@click.command()
@click.argument("session", type=int, required=False)
@workspace_option
@click.option("--list", "list_them", is_flag=True, help="List the past sessions.")
@click.option("--export", type=click.Choice(["markdown", "jsonl"]), help="Print the session instead.")
@json_option
def command(
    session: int | None, workspace: str | None, list_them: bool, export: str | None, as_json: bool
) -> None:
    """Step through a past session, or export it.

    SESSION is a number from --list. Default: the latest in which anything was called.
    """
    from qnx_workbench.session.journal.history import load_history

    root = choose_workspace(workspace)
    journal = Locations.find(Path(root), os.environ).session / JOURNAL_NAME
    if list_them or as_json:
        return _list(journal, as_json)
    history = load_history(journal, session, workbench_running=is_running(root))
    if export:
        from qnx_workbench.session.journal.export import as_json_lines, as_markdown_lines

        for line in (as_json_lines if export == "jsonl" else as_markdown_lines)(history):
            click.echo(line)
        return None
    from qnx_workbench.cli.screen import require_terminal, show
    from qnx_workbench.session.clients.replay import ReplayClient

    require_terminal()
    return asyncio.run(show(ReplayClient(journal, history)))


def _list(journal: Path, as_json: bool) -> None:
    from qnx_workbench.session.journal.export import format_time
    from qnx_workbench.session.journal.history import past_sessions

    sessions = past_sessions(journal)
    if as_json:
        return click.echo(json.dumps({"ok": True, "sessions": to_wire(sessions)}))
    echo("SESSION  STARTED              CALLS")
    for each in sessions:
        echo(f"{each.id:<8} {format_time(each.started_at)}  {each.calls}")
    return None
