"""`qnx-workbench doctor`."""

import asyncio
import contextlib
from pathlib import Path
from typing import get_args

import click

from qnx_workbench.cli.common import finish, hanging, workspace_and_json, workspace_root
from qnx_workbench.host.context import Host
from qnx_workbench.model.results.checks import EnvironmentReport
from qnx_workbench.model.targets import Os
from qnx_workbench.model.wire import to_wire
from qnx_workbench.workflows.capabilities import Capabilities
from qnx_workbench.workflows.checks.doctor import check_environment


@click.command("doctor")
@click.option("--os", type=click.Choice(get_args(Os)), default="qnx", help="What must work. Default: qnx.")
@workspace_and_json
def command(os: Os) -> None:
    """Check this host, and say how to get what is missing."""
    report = asyncio.run(_examine(os))
    finish(to_wire(report), _render(report))


async def _examine(os: Os) -> EnvironmentReport:
    # In this process: it must work where a workbench cannot start, and judge this shell's environment.
    host = Host.load(Path(workspace_root()))
    async with contextlib.aclosing(Capabilities(host)) as capabilities:
        return await check_environment(host, capabilities.targets, host.configuration.allow, os=os)


def _render(report: EnvironmentReport) -> str:
    width = max(len(check.check) for check in report.checks)
    lines = []
    for check in report.checks:
        verdict = "ok" if check.ok else "warn" if check.optional else "FAIL"
        lines.append(hanging(f"{verdict:5} {check.check:{width}}  ", check.detail))
        if check.fix:
            lines.append(hanging("      fix: ", check.fix))
    return "\n".join([*lines, "", hanging("", report.summary)])
