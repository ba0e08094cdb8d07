"""`demo`: the screen on a scratch copy of the examples, with a scripted MCP client."""

import asyncio
import os
import shutil
import sys
import tempfile
from pathlib import Path

import click

from qnx_workbench.host.commands import end_command, start_command
from qnx_workbench.host.files import discard_tree
from qnx_workbench.host.locations import shipped
from qnx_workbench.model.errors import WorkbenchError

BANNER = "DEMO, scripted agent: the runs are real"


@click.command()
@click.option("--no-mouse", is_flag=True, help="Leave the mouse to the terminal.")
def command(no_mouse: bool) -> None:
    """Try it on the examples, with a scripted agent. Needs gcc and gdb, and no QNX."""
    from qnx_workbench.cli.screen import require_terminal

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
        os.environ.update(
            {f"XDG_{kind}_HOME": f"{scratch}/{kind.lower()}" for kind in ("STATE", "DATA", "CONFIG")}
        )
        os.environ["TMPDIR"] = scratch
        settings = Path(scratch, "config/qnx-workbench/config.toml")
        settings.parent.mkdir(parents=True)
        settings.write_text(
            "version = 1\n# A newcomer needs time to look around.\napproval_timeout_s = 3600\n"
        )
        asyncio.run(_show(examples, mouse=not no_mouse))
    finally:
        discard_tree(scratch)


async def _show(examples: Path, *, mouse: bool) -> None:
    from qnx_workbench.cli.screen import ScreenClient
    from qnx_workbench.tui.app import run_screen

    client = ScreenClient(str(examples))

    async def run_agent() -> None:
        await client.connected.wait()
        argv = [sys.executable, "-P", "-m", "qnx_workbench.cli.demo_agent"]
        agent = await start_command(argv, cwd=examples, env=os.environ)
        try:
            await agent.communicate()
        finally:
            await end_command(agent)

    acting = asyncio.create_task(run_agent())
    try:
        await run_screen(client, mouse=mouse, banner=BANNER)
    finally:
        # The agent goes first, or its bridge would start another workbench.
        acting.cancel()
        await asyncio.wait([acting])
        await client.aclose()
