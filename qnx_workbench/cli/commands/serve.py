"""`serve`: a workbench without a screen."""

import asyncio
import contextlib
import json
import os
import signal
import sys
import time
from typing import TYPE_CHECKING

import click

from qnx_workbench.cli.common import allow_option, http_option, workspace_option
from qnx_workbench.host.output import Output
from qnx_workbench.host.sockets import choose_workspace
from qnx_workbench.host.tasks import within
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.text import sanitise
from qnx_workbench.model.wire import failure

if TYPE_CHECKING:
    from qnx_workbench.cli.hosting import Hosted

IDLE_S = 60
FIRST_CLIENT_S = 20


@click.command()
@workspace_option
@allow_option
@http_option
@click.option("--lifetime", type=click.Choice(["forever", "idle", "command"]), default="forever", hidden=True)
def command(workspace: str | None, allow: tuple[str, ...], http: int | None, lifetime: str) -> None:
    """Run a workbench without a screen, in the foreground."""
    try:
        asyncio.run(_serve(choose_workspace(workspace), allow, http, lifetime))
    except Exception as caught:
        if lifetime == "forever":
            raise
        # Told nothing, whoever started this would keep starting it again.
        unexpected = WorkbenchError(
            "internal_error",
            f"The workbench did not start: {caught}",
            "Run `qnx-workbench serve` to see why.",
        )
        error = caught if isinstance(caught, WorkbenchError) else unexpected
        click.echo(json.dumps(failure(error)))
        sys.exit(1)


async def _serve(workspace: str, allow: tuple[str, ...], http: int | None, lifetime: str) -> None:
    from qnx_workbench.cli.hosting import host_workbench

    stop = asyncio.Event()
    for each in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(each, stop.set)
    async with host_workbench(workspace, allow, http) as hosted:
        hosted.listener.ends_with_commands = lifetime == "command"
        if lifetime == "forever":
            _greet(workspace, hosted.http_url)
        else:
            # Whoever started this waits for its standard output to close.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            ending = until_idle(hosted, IDLE_S) if lifetime == "idle" else _until_commands_end(hosted)
            hosted.workbench.tasks.start(ending).add_done_callback(lambda _: stop.set())
        await stop.wait()


def _greet(workspace: str, url: str | None) -> None:
    """Off the loop, since the terminal may be held by Ctrl+S."""
    text = f"Serving {workspace}. Agents connect with `qnx-workbench mcp`; Ctrl+C ends it.\n"
    if url:
        text += f"MCP over HTTP at {url}; `qnx-workbench connect --http` shows the token.\n"
    if sys.stdout:
        Output(sys.stdout.fileno()).write(sanitise(text, limit=None, multiline=True))


async def until_idle(hosted: "Hosted", idle_s: float) -> None:
    """Idle is no client, call or run."""
    workbench, listener = hosted.workbench, hosted.listener
    busy_at = time.monotonic()
    while time.monotonic() - busy_at < idle_s:
        listener.changed.clear()
        await asyncio.sleep(idle_s / 60)
        running = any(run.state == "running" for run in workbench.timeline.state.runs.values())
        if listener.connections or listener.changed.is_set() or workbench.dispatcher.active or running:
            busy_at = time.monotonic()


async def _until_commands_end(hosted: "Hosted") -> None:
    """An agent that joined meanwhile does not keep it, and its flags, alive: its bridge starts another."""
    listener, flights = hosted.listener, hosted.workbench.dispatcher.active

    def has_commands() -> bool:
        return bool(listener.connections.keys() - {"mcp"})

    def is_needed() -> bool:
        return has_commands() or any(each.record.actor.id != "call" for each in flights.values())

    with contextlib.suppress(TimeoutError):
        await within(listener.had_command.wait(), FIRST_CLIENT_S)
    while is_needed():
        listener.changed.clear()
        with contextlib.suppress(TimeoutError):
            await within(listener.changed.wait(), 0.2)
