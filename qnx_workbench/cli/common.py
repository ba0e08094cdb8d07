"""What the commands share: their options, and how they print."""

import json
import shutil
import sys
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

import click

from qnx_workbench.host.sockets import choose_workspace
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.text import sanitise
from qnx_workbench.model.wire import Json, failure, from_wire
from qnx_workbench.session.results.forms import FORMS, ResultForm

T = TypeVar("T")

_LEAST_COLUMN = 30


def _remember(context: click.Context, option: click.Parameter, value: object) -> None:
    """Keeps an option's value for the whole command line, since `--workspace` may also precede a command."""
    if value:
        context.meta[str(option.name)] = value


workspace_option = click.option(
    "--workspace",
    type=click.Path(exists=True, file_okay=False),
    callback=_remember,
    expose_value=False,
    help="The project's folder. Default: the current one.",
)
json_option = click.option(
    "--json", is_flag=True, callback=_remember, expose_value=False, help="Print one JSON object."
)
allow_option = click.option(
    "--allow", multiple=True, metavar="GLOB", help="Let agents use these targets without asking. Repeatable."
)
http_option = click.option(
    "--http", type=click.IntRange(0, 65535), metavar="PORT", help="Also serve MCP over HTTP on 127.0.0.1."
)
mouse_option = click.option("--no-mouse", is_flag=True, help="Leave the mouse to the terminal.")


def workspace_and_json(command: Callable[..., None]) -> Callable[..., None]:
    return workspace_option(json_option(command))


def results_option(default: ResultForm) -> Callable[[Any], Any]:
    about = "brief suits a model; full has every field; uncut is full with no limit on its size."
    return click.option("--results", type=click.Choice(FORMS), default=default, show_default=True, help=about)


def workspace_root() -> str:
    return choose_workspace(click.get_current_context().meta.get("workspace"))


def wants_json() -> bool:
    return "json" in click.get_current_context().meta


def echo(text: str = "", *, err: bool = False, nl: bool = True) -> None:
    click.echo(sanitise(text, limit=None, multiline=True), err=err, nl=nl)


def hanging(label: str, text: str) -> str:
    """Wraps `text` in a column beside its label, on a terminal. For a program, it stays one line."""
    if not sys.stdout.isatty():
        return label + text
    width = max(shutil.get_terminal_size().columns - len(label), _LEAST_COLUMN)
    lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    return label + ("\n" + " " * len(label)).join(lines)


def finish(result: Json, text: str) -> None:
    """Prints `text`, or with `--json` the result, and exits with 1 unless that is ok."""
    if wants_json():
        click.echo(json.dumps(result))
    elif text:
        echo(text)
    if not result["ok"]:
        sys.exit(1)


def finish_as(kind: type[T], render: Callable[[T], str], result: Json) -> None:
    """Does as `finish`, with the text that `render` makes of the typed result."""
    finish(result, "" if wants_json() else render(from_wire(kind, result)))


def report_failure(error: WorkbenchError) -> None:
    if wants_json():
        click.echo(json.dumps(failure(error)))
    else:
        echo(f"error: {error.message} [{error.code}]\n{error.hint}".rstrip(), err=True)
