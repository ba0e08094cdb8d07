"""`demo`: the screen on a scratch copy of the examples, with a scripted MCP client."""

import asyncio
import os
import shutil
import sys
import tempfile
from pathlib import Path

import click

from qnx_workbench.cli.common import mouse_option
from qnx_workbench.cli.screen import ScreenClient, require_terminal, show
from qnx_workbench.host.commands import end_command, start_command
from qnx_workbench.host.files import discard_tree
from qnx_workbench.host.locations import shipped
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.session.clients.client import Client

BANNER = "DEMO, scripted agent: the runs are real"


class _DemoClient(ScreenClient):
    """Runs the scripted agent for as long as the workbench is up."""

    _agent: asyncio.Task[None] | None = None

    async def reach(self) -> Client:
        client = await super().reach()
        self._agent = asyncio.create_task(self._run_agent())
        return client

    async def _run_agent(self) -> None:
        argv = [sys.executable, "-P", "-m", "qnx_workbench.cli.demo_agent"]
        agent = await start_command(argv, cwd=Path(self._workspace), env=os.environ)
        try:
            await agent.communicate()
        finally:
            await end_command(agent)

    async def aclose(self) -> None:
        # The agent goes first, or its bridge would start another workbench.
        if self._agent:
            self._agent.cancel()
            await asyncio.wait([self._agent])
        await super().aclose()


@click.command()
@mouse_option
def command(no_mouse: bool) -> None:
    """Try it on the examples, with a scripted agent. Needs gcc and gdb, and no QNX."""
    require_terminal()
    if missing := [name for name in ("gcc", "gdb") if not shutil.which(name)]:
        hint = f"Install {' and '.join(missing)}; on Debian or Ubuntu: sudo apt install gcc libc6-dev gdb"
        raise WorkbenchError("tool_missing", "The demo builds and debugs real programs.", hint)
    scratch = tempfile.mkdtemp(prefix="qnx-workbench-demo-")
    try:
        examples = shutil.copytree(shipped("native") / "examples", Path(scratch).resolve() / "examples")
        # The user's own targets, allow-list and history play no part, and get nothing added.
        for name in [name for name in os.environ if name.startswith("QNX_MCP_")]:
            del os.environ[name]
        for kind in ("STATE", "DATA", "CONFIG"):
            os.environ[f"XDG_{kind}_HOME"] = f"{scratch}/{kind.lower()}"
        os.environ["TMPDIR"] = scratch
        settings = Path(scratch, "config/qnx-workbench/config.toml")
        settings.parent.mkdir(parents=True)
        settings.write_text(
            "version = 1\n# A newcomer needs time to look around.\napproval_timeout_s = 3600\n"
        )
        asyncio.run(show(_DemoClient(str(examples)), mouse=not no_mouse, banner=BANNER))
    finally:
        discard_tree(scratch)
