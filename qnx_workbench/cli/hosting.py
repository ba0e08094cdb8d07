"""Puts a workbench, its socket and its MCP server together in the running loop."""

import asyncio
import contextlib
import importlib
import logging
import logging.handlers
import os
import sys
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from io import TextIOWrapper
from pathlib import Path

from qnx_workbench.host.claims import AlreadyRunning, sole_workbench
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import make_private_directory
from qnx_workbench.host.garbage import collect_in_short_pauses
from qnx_workbench.host.sockets import socket_path
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.operations.table import open_workbench
from qnx_workbench.session.clients.listener import Listener
from qnx_workbench.session.clients.local import LocalClient
from qnx_workbench.session.workbench import Workbench
from qnx_workbench.workflows.capabilities import Capabilities

MAX_LOG_BYTES = 1024 * 1024
_mcp_loaded = threading.Event()


@dataclass(frozen=True)
class Hosted:
    workbench: Workbench
    capabilities: Capabilities
    listener: Listener
    http_url: str | None


@contextlib.asynccontextmanager
async def host_workbench(
    workspace: str, allow: Sequence[str], http_port: int | None
) -> AsyncIterator[Hosted]:
    host = Host.load(Path(workspace))
    # The journal and the parsers work in threads; by default each hand-over of the GIL waits 5 ms.
    sys.setswitchinterval(0.001)
    collect_in_short_pauses()
    async with contextlib.AsyncExitStack() as stack:
        claim = stack.enter_context(sole_workbench(host.workspace.root))
        _log_to(host.locations.session / "workbench.log")
        workbench = await stack.enter_async_context(open_workbench(capabilities := Capabilities(host)))
        workbench.gate.allow(glob for given in allow for glob in given.split(",") if glob)
        url = None
        if http_port is not None:
            await _load_mcp()
            from qnx_workbench.mcp_server.http import serve_http

            url = await stack.enter_async_context(serve_http(workbench, http_port))
        listener = Listener(workbench, capabilities.execs, _serve_mcp)
        await stack.enter_async_context(listener.listening())
        stack.enter_context(claim.announcing(socket_path(workspace)))
        yield Hosted(workbench, capabilities, listener, url)


async def host_for_screen(
    closing: contextlib.AsyncExitStack, workspace: str, allow: Sequence[str], http_port: int | None
) -> LocalClient | None:
    """Starts a workbench that ends with `closing`. Returns None if another holds the workspace."""
    try:
        hosted = await closing.enter_async_context(host_workbench(workspace, allow, http_port))
    except AlreadyRunning:
        return None
    hosted.workbench.tasks.start(_load_mcp())
    notices = (f"MCP over HTTP at {hosted.http_url}",) if hosted.http_url else ()
    client = LocalClient(hosted.workbench, "own", notices)
    return await closing.enter_async_context(contextlib.aclosing(client))


async def _load_mcp() -> None:
    """Imports the MCP SDK in a thread, since that takes over a second."""
    if not _mcp_loaded.is_set():
        await asyncio.to_thread(importlib.import_module, "qnx_workbench.mcp_server.stdio")
        _mcp_loaded.set()


async def _serve_mcp(
    workbench: Workbench,
    hello: Mapping[str, str],
    notices: list[str],
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> None:
    await _load_mcp()
    from qnx_workbench.mcp_server.stdio import serve_connection

    await serve_connection(workbench, hello, notices, reader, writer)


class _PrivateLog(logging.handlers.RotatingFileHandler):
    def _open(self) -> TextIOWrapper:
        os.close(os.open(self.baseFilename, os.O_CREAT | os.O_WRONLY, 0o600))
        return super()._open()


def _log_to(path: Path) -> None:
    """Sends the log to a file, since anything on standard error would be drawn over the screen."""
    try:
        make_private_directory(path.parent)
        handler = _PrivateLog(path, maxBytes=MAX_LOG_BYTES, backupCount=1, encoding="utf-8", errors="replace")
    except OSError as error:
        hint = "Free some space, or set XDG_STATE_HOME to a folder that you can write."
        raise WorkbenchError("config_error", f"Cannot write {path}: {error.strerror}.", hint) from error
    logging.basicConfig(handlers=[handler], format="%(asctime)s %(name)s: %(message)s", force=True)
    logging.captureWarnings(True)
    logging.raiseExceptions = False
