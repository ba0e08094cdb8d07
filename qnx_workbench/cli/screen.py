"""Opens the screen, on a workbench of its own or on the one that is running."""

import asyncio
import contextlib
import getpass
import importlib
import sys
import time
from collections.abc import Sequence

from qnx_workbench.host.hello import START_TIMEOUT_S
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.session.clients.client import Client
from qnx_workbench.session.clients.remote import NotRunning, RemoteClient, is_running


class ScreenClient(RemoteClient):
    """Joins the workspace's workbench, or starts one in this loop, once the screen has painted."""

    may_start_workbench = True

    def __init__(self, workspace: str, allow: Sequence[str] = (), http: int | None = None) -> None:
        super().__init__(workspace, "screen", allow, http=str(http or ""))
        self._allow = allow
        self._http = http
        self._closing = contextlib.AsyncExitStack()

    async def reach(self) -> Client:
        deadline = time.monotonic() + START_TIMEOUT_S
        while not (client := await self._join_or_start()):
            if time.monotonic() > deadline:
                message = "Another workbench holds this workspace, and does not answer."
                raise WorkbenchError("target_busy", message, "End that process, then start again.")
            await asyncio.sleep(0.1)
        return client

    async def _join_or_start(self) -> Client | None:
        with contextlib.suppress(NotRunning):
            await self.connect()
            return self
        await asyncio.to_thread(importlib.import_module, "qnx_workbench.cli.hosting")
        from qnx_workbench.cli.hosting import host_for_screen

        return await host_for_screen(self._closing, self._workspace, self._allow, self._http)

    async def aclose(self) -> None:
        await super().aclose()
        await self._closing.aclose()


def require_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        hint = "Agents use `qnx-workbench mcp`; scripts use `run`, `call` or `serve`."
        raise WorkbenchError("unsupported", "The screen needs a terminal.", hint)


async def show(client: Client, *, mouse: bool = True, banner: str | None = None) -> None:
    """Shows the screen until the person quits, and then closes the client."""
    from qnx_workbench.tui.app import run_screen  # `mcp` and the other commands do without Textual.

    async with contextlib.aclosing(client):
        await run_screen(client, mouse=mouse, banner=banner)


async def show_watching(workspace: str, *, mouse: bool, name: str | None = None) -> None:
    if not is_running(workspace):
        raise NotRunning(workspace)
    await show(RemoteClient(workspace, f"watch:{name or getpass.getuser()}"), mouse=mouse)
