"""`serve`: a workbench without a screen."""

import asyncio
import contextlib
import json
import os
import signal
import sys
from typing import Any

import click

from qnx_workbench.cli.common import allow_option, http_option, workspace_option, workspace_root
from qnx_workbench.cli.hosting import Hosted, host_workbench
from qnx_workbench.host.output import Output
from qnx_workbench.host.tasks import within
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.events import RunChanged
from qnx_workbench.model.text import sanitise
from qnx_workbench.model.wire import failure

IDLE_S = 60
FIRST_CLIENT_S = 20
LAST_REPLY_S = 0.2
"""How long an agent's last result has to go out. The MCP server does not tell when it has."""


@click.command()
@workspace_option
@allow_option
@http_option
@click.option("--lifetime", type=click.Choice(["forever", "idle", "command"]), default="forever", hidden=True)
def command(allow: tuple[str, ...], http: int | None, lifetime: str) -> None:
    """Run a workbench without a screen, in the foreground."""
    try:
        asyncio.run(_serve(workspace_root(), allow, http, lifetime))
    except Exception as caught:
        if lifetime == "forever":
            raise
        # Told nothing, whoever started this would keep starting it again.
        hint = "Run `qnx-workbench serve` to see why."
        unexpected = WorkbenchError("internal_error", f"The workbench did not start: {caught}", hint)
        click.echo(json.dumps(failure(caught if isinstance(caught, WorkbenchError) else unexpected)))
        sys.exit(1)


async def _serve(workspace: str, allow: tuple[str, ...], http: int | None, lifetime: str) -> None:
    stop = asyncio.Event()
    for ending in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(ending, stop.set)
    async with host_workbench(workspace, allow, http) as hosted:
        hosted.listener.ends_with_commands = lifetime == "command"
        if lifetime == "forever":
            _greet(workspace, hosted.http_url)
        else:
            # Whoever started this waits for its standard output to close.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            lasting = until_idle(hosted, IDLE_S) if lifetime == "idle" else _until_commands_end(hosted)
            hosted.workbench.tasks.start(lasting).add_done_callback(lambda _: stop.set())
        await stop.wait()


def _greet(workspace: str, url: str | None) -> None:
    """Says what is served. It writes off the loop, since the terminal may be held by Ctrl+S."""
    text = f"Serving {workspace}. Agents connect with `qnx-workbench mcp`; Ctrl+C ends it.\n"
    if url:
        text += f"MCP over HTTP at {url}; `qnx-workbench connect --http` shows the token.\n"
    if sys.stdout:
        Output(sys.stdout.fileno()).write(sanitise(text, limit=None, multiline=True))


async def until_idle(hosted: Hosted, idle_s: float) -> None:
    """Returns once there has been no client, call or run for `idle_s`."""
    workbench, listener = hosted.workbench, hosted.listener
    wake = listener.changed.set
    workbench.host.listeners.append(lambda event: wake() if isinstance(event, RunChanged) else None)
    while True:
        running = any(run.state == "running" for run in workbench.timeline.state.runs.values())
        is_busy = listener.connections or workbench.dispatcher.active or running
        if not await _next_change(hosted, None if is_busy else idle_s):
            return


async def _until_commands_end(hosted: Hosted) -> None:
    """Returns once the commands have left, and no agent's call is open.

    An idle agent does not keep this workbench, and its flags, alive: its bridge starts another.
    """
    listener, calls = hosted.listener, hosted.workbench.dispatcher.active.values()
    with contextlib.suppress(TimeoutError):
        await within(listener.had_command.wait(), FIRST_CLIENT_S)
    while listener.connections.keys() - {"mcp"} or any(call.record.actor.id != "call" for call in calls):
        has_only_agents = listener.connections.keys() == {"mcp"}
        await _next_change(hosted)
        if has_only_agents:
            await asyncio.sleep(LAST_REPLY_S)


async def _next_change(hosted: Hosted, timeout_s: float | None = None) -> bool:
    """Waits for a client to come or go, or a call to end. Returns False if the time ran out."""
    hosted.listener.changed.clear()
    changed = asyncio.ensure_future(hosted.listener.changed.wait())
    endings: list[asyncio.Future[Any]] = [call.result for call in hosted.workbench.dispatcher.active.values()]
    done, _ = await asyncio.wait([changed, *endings], timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
    changed.cancel()
    return bool(done)
