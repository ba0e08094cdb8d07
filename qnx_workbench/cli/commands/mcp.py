"""`mcp`: the stdio bridge, with its help and its less usual options."""

import sys

import click

from qnx_workbench.cli.bridge import run_bridge
from qnx_workbench.cli.common import allow_option, results_option, workspace_option, workspace_root


@click.command()
@workspace_option
@allow_option
@results_option("full")
@click.option(
    "--tools",
    type=click.Choice(["default", "qnx-host"]),
    default="default",
    help="qnx-host offers QNX Host MCP's nine tools instead.",
)
@click.option("--check", is_flag=True, help="Check the host and exit, like `doctor`.")
def command(allow: tuple[str, ...], results: str, tools: str, check: bool) -> None:
    """Serve MCP on stdio, for a coding agent.

    Joins the workspace's workbench, or starts one without a screen that ends when idle.
    """
    if check:
        from qnx_workbench.cli.commands import doctor  # The bridge must not wait for it.

        click.get_current_context().invoke(doctor.command)
    else:
        sys.exit(run_bridge(workspace_root(), list(allow), tools, results))
