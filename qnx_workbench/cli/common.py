"""What the commands share: options, reaching the workbench, and printing."""

import asyncio
import contextlib
import json
import os
import shutil
import sys
import textwrap
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any

import click

from qnx_workbench.host.hello import START_TIMEOUT_S, start_workbench
from qnx_workbench.host.sockets import choose_workspace
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.text import sanitise
from qnx_workbench.model.wire import Json, error_of, failure
from qnx_workbench.session.clients.client import Client
from qnx_workbench.session.clients.remote import NotRunning, RemoteClient

END_TIMEOUT_S = 10
_LEAST_COLUMN = 30


def _inherit(context: click.Context, _: click.Parameter, value: str | None) -> str | None:
    """`--workspace` may stand before the command or after it."""
    workspace: str | None = value or context.meta.get("workspace")
    context.meta["workspace"] = workspace
    return workspace


def _remember_json(context: click.Context, _: click.Parameter, value: bool) -> bool:
    context.meta["as_json"] = value
    return value


workspace_option = click.option(
    "--workspace",
    type=click.Path(exists=True, file_okay=False),
    callback=_inherit,
    help="The project's folder. Default: the current one.",
)
json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_remember_json, help="Print one JSON object."
)
allow_option = click.option(
    "--allow", multiple=True, metavar="GLOB", help="Let agents use these targets without asking. Repeatable."
)
http_option = click.option(
    "--http", type=click.IntRange(0, 65535), metavar="PORT", help="Also serve MCP over HTTP on 127.0.0.1."
)


def as_person(
    workspace: str | os.PathLike[str] | None,
) -> contextlib.AbstractAsyncContextManager[RemoteClient]:
    return joined(workspace, "person")


@contextlib.asynccontextmanager
async def joined(
    workspace: str | os.PathLike[str] | None, kind: str, allow: Sequence[str] = (), **more: str
) -> AsyncIterator[RemoteClient]:
    """A client of the running workbench, or else of one that ends with this command."""
    root = choose_workspace(os.fspath(workspace) if workspace else None)
    client = RemoteClient(root, kind, allow, **more)
    deadline = time.monotonic() + START_TIMEOUT_S
    while True:
        try:
            welcome = await client.connect()
            break
        except NotRunning:
            if time.monotonic() > deadline:
                hint = "Run `qnx-workbench serve` to see why."
                raise WorkbenchError("internal_error", "The workbench did not start.", hint) from None
        problem = await asyncio.to_thread(start_workbench, root, tuple(allow), "command")
        # Another was quicker, or one that is ending still holds the lock.
        if problem and (error := error_of(json.loads(problem))).code != "target_busy":
            raise error
    for notice in welcome.notices:
        echo(f"note: {notice}", err=True)
    try:
        yield client
    finally:
        await client.leave(END_TIMEOUT_S)


async def call_showing_progress(client: Client, tool: str, arguments: Mapping[str, Any]) -> Json:
    """Progress goes to standard error, so that standard output holds only the result."""
    if not isinstance(client, RemoteClient):
        return await client.call(tool, arguments)
    if not sys.stderr.isatty() or os.environ.get("TERM", "dumb") == "dumb":
        return await client.call(tool, arguments, lambda text: echo(f"… {text}", err=True))
    try:
        return await client.call(tool, arguments, lambda text: _rewrite_line(f"… {text}"))
    finally:
        _rewrite_line("")


def _rewrite_line(text: str) -> None:
    """Progress takes one line of a terminal, so that it pushes nothing out of sight."""
    columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
    click.echo(f"\r\x1b[K{sanitise(text)[: columns - 1]}", err=True, nl=False)


def echo(text: str = "", *, err: bool = False, nl: bool = True) -> None:
    click.echo(sanitise(text, limit=None, multiline=True), err=err, nl=nl)


def hanging(label: str, text: str) -> str:
    """On a terminal, `text` is wrapped in a column beside its label. For a program, it stays one line."""
    if not sys.stdout.isatty():
        return label + text
    width = max(shutil.get_terminal_size().columns - len(label), _LEAST_COLUMN)
    lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    return label + ("\n" + " " * len(label)).join(lines)


def finish(result: Json, as_json: bool, render: Callable[[Json], str | None]) -> None:
    """Prints a result, and exits with 1 unless it is ok. `render` gets only results without an error."""
    if as_json:
        click.echo(json.dumps(result))
    elif "error" in result:
        report_failure(error_of(result), as_json=False)
    elif text := render(result):
        echo(text)
    if not result["ok"]:
        sys.exit(1)


def report_failure(error: WorkbenchError, *, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(failure(error)))
    else:
        echo(f"error: {error.message} [{error.code}]\n{error.hint}".rstrip(), err=True)
