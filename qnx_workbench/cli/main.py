"""The command group. A command's module is imported only when that command is wanted."""

import importlib
import sys
from typing import Any

import click

from qnx_workbench import __version__
from qnx_workbench.cli.common import allow_option, http_option, report_failure, workspace_option
from qnx_workbench.model.errors import WorkbenchError

_MODULES = {
    "demo": "demo",
    "mcp": "mcp",
    "serve": "serve",
    "connect": "connect",
    "watch": "watch",
    "replay": "replay",
    "open": "open_files",
    "run": "run",
    "call": "call",
    "target": "target",
    "faults": "faults",
    "doctor": "doctor",
    "selftest": "selftest",
    "completion": "completion",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        found: click.Command = importlib.import_module(f"{__package__}.commands.{_MODULES[cmd_name]}").command
        return found

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except WorkbenchError as error:
            report_failure(error, as_json=ctx.meta.get("as_json", False))
            sys.exit(1)


@click.group(
    cls=_Commands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]}
)
@workspace_option
@allow_option
@http_option
@click.option("--read-only", is_flag=True, help="Only watch, like `watch`.")
@click.option("--no-mouse", is_flag=True, help="Leave the mouse to the terminal.")
@click.version_option(__version__, "--version", "-V", prog_name="qnx-workbench")
@click.pass_context
def command(
    context: click.Context,
    workspace: str | None,
    allow: tuple[str, ...],
    http: int | None,
    read_only: bool,
    no_mouse: bool,
) -> None:
    """Build, run and debug on QNX and Linux targets, with or without a coding agent.

    With no command, opens the screen for this workspace.
    """
    if context.invoked_subcommand is None:
        from qnx_workbench.cli.screen import open_screen, open_watching_screen

        if read_only:
            open_watching_screen(workspace, mouse=not no_mouse)
        else:
            open_screen(workspace, allow, http, mouse=not no_mouse)
    elif allow or http is not None or read_only or no_mouse:
        raise click.UsageError(
            f"Put options after the command: qnx-workbench {context.invoked_subcommand} --help"
        )
