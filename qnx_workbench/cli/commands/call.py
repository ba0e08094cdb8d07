"""`call`: any tool from a script."""

import asyncio
import json
import sys
from typing import Any

import click

from qnx_workbench.cli.common import allow_option, finish, joined, workspace_option
from qnx_workbench.cli.results_option import results_option
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.model.wire import Json


@click.command()
@click.argument("tool")
@click.argument("arguments", default="{}", metavar="[JSON]")
@workspace_option
@allow_option
@results_option("full")
@click.option("--json", "as_json", is_flag=True, hidden=True)
@click.pass_context
def command(
    context: click.Context,
    tool: str,
    arguments: str,
    workspace: str | None,
    allow: tuple[str, ...],
    results: str,
    as_json: bool,
) -> None:
    """Call one tool as an agent would, and print its result.

    JSON is an object of arguments; - reads it from standard input. The call is gated like an agent's.
    """
    context.meta["as_json"] = True
    parsed = _parse(sys.stdin.read() if arguments == "-" else arguments)
    finish(asyncio.run(_call(workspace, allow, results, tool, parsed)), True, str)


def _parse(text: str) -> dict[str, Any]:
    hint = """Give one JSON object in single quotes, such as '{"target": "local"}'."""
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise invalid_argument("arguments", f"are not JSON: {error}", hint) from error
    if not isinstance(parsed, dict):
        raise invalid_argument("arguments", "are not an object", hint)
    return parsed


async def _call(
    workspace: str | None, allow: tuple[str, ...], results: str, tool: str, arguments: Json
) -> Json:
    async with joined(workspace, "call", allow, results=results) as client:
        if client.ends_with_commands and arguments.get("background") is True:
            # No workbench would be left to follow it in.
            del arguments["background"]
        return await client.call(tool, arguments)
