"""`mcp`: the stdio bridge, with its help and its less usual options."""

import sys

import click

from qnx_workbench.cli.bridge import run_bridge
from qnx_workbench.cli.common import allow_option, workspace_option
from qnx_workbench.cli.results_option import results_option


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
@click.pass_context
def command(
    context: click.Context,
    workspace: str | None,
    allow: tuple[str, ...],
    results: str,
    tools: str,
    check: bool,
) -> None:
    """Serve MCP on stdio, for a coding agent.

    Joins the workspace's workbench, or starts one without a screen that ends when idle.
    """
    if check:
        from qnx_workbench.cli.commands import doctor

        context.invoke(doctor.command, workspace=workspace)
    else:
        sys.exit(run_bridge(workspace, list(allow), tools, results))
