"""How a command calls a tool: it joins the workbench, shows progress, and asks for what the tool needs."""

import asyncio
import contextlib
import json
import os
import sys
import time
from collections.abc import AsyncIterator, Mapping, Sequence

import click

from qnx_workbench.cli.common import echo, wants_json, workspace_root
from qnx_workbench.host.hello import START_TIMEOUT_S, start_workbench
from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.text import sanitise
from qnx_workbench.model.wire import Json, adapter_for, checked, error_of
from qnx_workbench.session.clients.remote import NotRunning, RemoteClient

END_TIMEOUT_S = 10
MAX_PROMPTS = 4

Prompts = Mapping[str, str]
"""The secrets that a command may ask the person for, by argument, each with its question."""

FOR_PASSPHRASE: Prompts = {"passphrase": "Passphrase"}
FOR_FIRST_LOGIN: Prompts = {**FOR_PASSPHRASE, "password": "Password, used once to install a key"}


@contextlib.asynccontextmanager
async def joined(
    root: str, kind: str = "person", allow: Sequence[str] = (), **more: str
) -> AsyncIterator[RemoteClient]:
    """Gives a client of the running workbench, or else of one that ends with this command."""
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


def call_once(tool: str, arguments: Json, prompts: Prompts | None = None) -> Json:
    """Joins the workbench as the person, does `call_tool`, and leaves."""

    async def call() -> Json:
        if not wants_json():  # This loads pydantic while the workbench starts and works.
            asyncio.get_running_loop().run_in_executor(None, adapter_for, Problem)
        async with joined(workspace_root()) as client:
            return await call_tool(client, tool, arguments, prompts or {})

    return asyncio.run(call())


async def call_tool(client: RemoteClient, tool: str, arguments: Json, prompts: Prompts) -> Json:
    """Returns a call's result, or raises its error. Each secret that it needs is added to `arguments`."""
    result = await _call_showing_progress(client, tool, arguments)
    for _ in range(MAX_PROMPTS):
        if "error" not in result or (problem := error_of(result).problem).needs not in prompts:
            break
        echo(problem.message, err=True)
        if not (secret := read_answer(prompts[problem.needs], secret=True)):
            break
        arguments[problem.needs] = secret
        result = await _call_showing_progress(client, tool, arguments)
    return checked(result)


async def _call_showing_progress(client: RemoteClient, tool: str, arguments: Json) -> Json:
    """Shows progress on standard error, so that standard output holds only the result."""
    given = {name: value for name, value in arguments.items() if value is not None}
    if not sys.stderr.isatty() or os.environ.get("TERM", "dumb") == "dumb":
        return await client.call(tool, given, lambda progress: echo(f"… {progress.text}", err=True))
    try:
        return await client.call(tool, given, lambda progress: _rewrite_line(f"… {progress.text}"))
    finally:
        _rewrite_line("")


def _rewrite_line(text: str) -> None:
    """Replaces the terminal's last line, so that progress pushes nothing out of sight."""
    columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
    click.echo(f"\r\x1b[K{sanitise(text)[: columns - 1]}", err=True, nl=False)


def read_answer(question: str, *, secret: bool = False) -> str:
    """Asks the person, and returns "" if nobody answers. A script may pipe the answers in, one a line."""
    if sys.stdin.isatty():
        return str(click.prompt(sanitise(question), "", hide_input=secret, show_default=False, err=True))
    line = sys.stdin.readline()
    # A script cannot know whether a host key will be asked about, so its yes may be left over.
    while secret and line.strip().lower() in ("y", "yes"):
        line = sys.stdin.readline()
    return line.rstrip("\r\n")
