"""`qnx-workbench doctor`."""

import asyncio
import contextlib
from pathlib import Path
from typing import get_args

import click

from qnx_workbench.cli.common import finish, hanging, json_option, workspace_option
from qnx_workbench.host.sockets import choose_workspace
from qnx_workbench.model.targets import Os
from qnx_workbench.model.wire import Json, to_wire


@click.command("doctor")
@click.option("--os", type=click.Choice(get_args(Os)), default="qnx", help="What must work. Default: qnx.")
@workspace_option
@json_option
def command(os: Os, workspace: str | None, as_json: bool) -> None:
    """Check this host, and say how to get what is missing."""
    finish(asyncio.run(_examine(workspace, os)), as_json, render)


async def _examine(workspace: str | None, os: Os) -> Json:
    # In this process: it must work where a workbench cannot start, and judge this shell's environment.
    from qnx_workbench.host.context import Host
    from qnx_workbench.workflows.capabilities import Capabilities
    from qnx_workbench.workflows.checks.doctor import check_environment

    host = Host.load(Path(choose_workspace(workspace)))
    async with contextlib.aclosing(Capabilities(host)) as capabilities:
        allowlist = host.configuration.allow
        result: Json = to_wire(await check_environment(host, capabilities.targets, allowlist, os=os))
        return result


def render(result: Json) -> str:
    width = max(len(each["check"]) for each in result["checks"])
    lines = []
    for each in result["checks"]:
        verdict = "ok" if each["ok"] else "warn" if each.get("optional") else "FAIL"
        lines.append(hanging(f"{verdict:5} {each['check']:{width}}  ", each["detail"]))
        if "fix" in each:
            lines.append(hanging("      fix: ", each["fix"]))
    return "\n".join([*lines, "", hanging("", result["summary"])])
