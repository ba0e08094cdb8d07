"""Opens the screen, on a workbench of its own or on the one that is running."""

import asyncio
import contextlib
import getpass
import importlib
import sys
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from qnx_workbench.host.hello import START_TIMEOUT_S
from qnx_workbench.host.sockets import choose_workspace
from qnx_workbench.model.controls import Control
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.events import Update
from qnx_workbench.model.streams import Batch, StreamKind
from qnx_workbench.model.wire import Json
from qnx_workbench.session.clients.client import Client, Welcome
from qnx_workbench.session.clients.remote import NotRunning, RemoteClient

T = TypeVar("T")


class ScreenClient:
    """Joins the workspace's workbench, or starts one in this loop, once the screen has painted."""

    def __init__(self, workspace: str, allow: Sequence[str] = (), http: int | None = None) -> None:
        self._workspace = workspace
        self._allow = allow
        self._http = http
        self._closing = contextlib.AsyncExitStack()
        self._client: Client = RemoteClient(workspace, "screen", allow, http=str(http or ""))
        self.failure: WorkbenchError | None = None
        self.connected = asyncio.Event()

    async def connect(self) -> Welcome:
        deadline = time.monotonic() + START_TIMEOUT_S
        try:
            while not (welcome := await self._join() or await self._start()):
                if time.monotonic() > deadline:
                    message = "Another workbench holds this workspace, and does not answer."
                    raise WorkbenchError("target_busy", message, "End that process, then start again.")
                await asyncio.sleep(0.1)
        except WorkbenchError as error:
            self.failure = error
            raise
        self.connected.set()
        return welcome

    def updates(self) -> AsyncIterator[Update]:
        return self._client.updates()

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> Json:
        return await self._client.call(tool, arguments)

    async def control(self, control: Control) -> None:
        await self._client.control(control)

    async def read(
        self, kind: StreamKind[T], key: str, cursor: int, *, wait_s: float = 10, limit: int = 5000
    ) -> Batch[T]:
        return await self._client.read(kind, key, cursor, wait_s=wait_s, limit=limit)

    async def aclose(self) -> None:
        await self._client.aclose()
        await self._closing.aclose()

    async def _join(self) -> Welcome | None:
        try:
            return await self._client.connect()
        except NotRunning:
            return None

    async def _start(self) -> Welcome | None:
        await asyncio.to_thread(importlib.import_module, "qnx_workbench.cli.hosting")
        from qnx_workbench.cli.hosting import host_workbench, load_mcp
        from qnx_workbench.host.claims import AlreadyRunning
        from qnx_workbench.session.clients.local import LocalClient

        try:
            hosted = await self._closing.enter_async_context(
                host_workbench(self._workspace, self._allow, self._http)
            )
        except AlreadyRunning:
            return None
        self._client = LocalClient(hosted.workbench)
        welcome = await self._client.connect()
        hosted.workbench.tasks.start(load_mcp())
        return replace(welcome, notices=(f"MCP over HTTP at {hosted.http_url}",) if hosted.http_url else ())


def require_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        hint = "Agents use `qnx-workbench mcp`; scripts use `run`, `call` or `serve`."
        raise WorkbenchError("unsupported", "The screen needs a terminal.", hint)


async def show(client: Client, *, mouse: bool = True, banner: str | None = None) -> None:
    from qnx_workbench.tui.app import run_screen

    try:
        await run_screen(client, mouse=mouse, banner=banner)
    finally:
        await client.aclose()
    if isinstance(client, ScreenClient) and client.failure:
        raise client.failure


def open_screen(workspace: str | None, allow: Sequence[str], http: int | None, *, mouse: bool) -> None:
    require_terminal()
    asyncio.run(show(ScreenClient(choose_workspace(workspace), allow, http), mouse=mouse))


def open_watching_screen(workspace: str | None, *, mouse: bool, name: str | None = None) -> None:
    async def watch() -> None:
        client = RemoteClient(choose_workspace(workspace), f"watch:{name or getpass.getuser()}")
        await client.connect()
        await show(client, mouse=mouse)

    asyncio.run(watch())
