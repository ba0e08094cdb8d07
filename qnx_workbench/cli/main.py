"""The command group. A command's module is imported only when that command is wanted."""

import asyncio
import importlib
import sys
from typing import Any

import click
from click.shell_completion import CompletionItem

from qnx_workbench import __version__
from qnx_workbench.cli import common
from qnx_workbench.cli.screen import ScreenClient, require_terminal, show, show_watching
from qnx_workbench.model.errors import WorkbenchError

# Each command's first sentence is repeated here, so that listing the commands imports none of them.
SUMMARIES = {
    "demo": "Try it on the examples, with a scripted agent.",
    "mcp": "Serve MCP on stdio, for a coding agent.",
    "serve": "Run a workbench without a screen, in the foreground.",
    "connect": "Print the set-up for a coding agent.",
    "watch": "Watch the running workbench, with no way to change anything.",
    "replay": "Step through a past session, or export it.",
    "open": "Show saved pidin or slog2info output, crash lines, sanitizer reports, cores and fault traces.",
    "run": "Build, run and explain a program.",
    "test": "Run a project's tests, and explain each failure.",
    "exec": "Run a program on a target as if it were local.",
    "call": "Call one tool as an agent would, and print its result.",
    "target": "Add, list and remove boards and virtual targets.",
    "faults": "Make devices fail, and find the faults that go unhandled.",
    "doctor": "Check this host, and say how to get what is missing.",
    "selftest": "Really exercise a target, and print a line for each check.",
    "completion": "Print the script for shell completion.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUMMARIES:
            return None
        module = "open_files" if cmd_name == "open" else cmd_name
        found: click.Command = importlib.import_module(f"{__package__}.commands.{module}").command
        return found

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        room = formatter.width - 6 - max(map(len, SUMMARIES))
        with formatter.section("Commands"):
            formatter.write_dl(_summaries(room))

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [
            CompletionItem(name, help=text) for name, text in _summaries() if name.startswith(incomplete)
        ]
        return names + click.Command.shell_complete(self, ctx, incomplete)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except WorkbenchError as error:
            common.report_failure(error)
            sys.exit(1)


def _summaries(room: int = 45) -> list[tuple[str, str]]:
    return [
        (name, click.Command(name, help=text).get_short_help_str(room)) for name, text in SUMMARIES.items()
    ]


@click.group(
    cls=_Commands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]}
)
@common.workspace_option
@common.allow_option
@common.http_option
@click.option("--read-only", is_flag=True, help="Only watch, like `watch`.")
@common.mouse_option
@click.version_option(__version__, "--version", "-V", prog_name="qnx-workbench")
def command(allow: tuple[str, ...], http: int | None, read_only: bool, no_mouse: bool) -> None:
    """Build, run and debug on QNX and Linux targets, with or without a coding agent.

    With no command, opens the screen for this workspace.
    """
    if name := click.get_current_context().invoked_subcommand:
        if allow or http is not None or read_only or no_mouse:
            raise click.UsageError(f"Put options after the command: qnx-workbench {name} --help")
    elif read_only:
        asyncio.run(show_watching(common.workspace_root(), mouse=not no_mouse))
    else:
        require_terminal()
        asyncio.run(show(ScreenClient(common.workspace_root(), allow, http), mouse=not no_mouse))
