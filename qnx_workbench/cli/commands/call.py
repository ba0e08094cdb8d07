"""`call`: any tool from a script."""

import asyncio
import json
import sys

import click

from qnx_workbench.cli.calling import joined
from qnx_workbench.cli.common import allow_option, finish, results_option, workspace_option, workspace_root
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.model.wire import Json


@click.command()
@click.argument("tool")
@click.argument("arguments", default="{}", metavar="[JSON]")
@workspace_option
@allow_option
@results_option("full")
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
def command(tool: str, arguments: str, allow: tuple[str, ...], results: str) -> None:
    """Call one tool as an agent would, and print its result.

    JSON is an object of arguments; - reads it from standard input. The call is gated like an agent's.
    """
    click.get_current_context().meta["json"] = True
    parsed = _parse(sys.stdin.read() if arguments == "-" else arguments)
    finish(asyncio.run(_call(allow, results, tool, parsed)), "")


def _parse(text: str) -> Json:
    hint = """Give one JSON object in single quotes, such as '{"target": "local"}'."""
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise invalid_argument("arguments", f"are not JSON: {error}", hint) from error
    if not isinstance(parsed, dict):
        raise invalid_argument("arguments", "are not an object", hint)
    return parsed


async def _call(allow: tuple[str, ...], results: str, tool: str, arguments: Json) -> Json:
    async with joined(workspace_root(), "call", allow, results=results) as client:
        if client.ends_with_commands and arguments.get("background") is True:
            # No workbench would be left to follow it in.
            del arguments["background"]
        return await client.call(tool, arguments)
