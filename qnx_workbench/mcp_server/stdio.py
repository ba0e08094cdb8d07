"""MCP for one agent whose bridge has connected to the socket."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import Any

from mcp.server.stdio import stdio_server

from qnx_workbench.mcp_server.qnx_host.server import create_qnx_host_server
from qnx_workbench.mcp_server.server import Context, client_name, create_server
from qnx_workbench.model.calls import Actor
from qnx_workbench.model.text import sanitise
from qnx_workbench.session.results.forms import form_in
from qnx_workbench.session.workbench import Workbench


class _TextWriter:
    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer

    async def write(self, text: str) -> None:
        if not self._writer.is_closing():
            self._writer.write(text.encode())

    async def flush(self) -> None:
        with contextlib.suppress(ConnectionError):
            await self._writer.drain()


async def _lines(reader: asyncio.StreamReader) -> AsyncIterator[str]:
    with contextlib.suppress(ConnectionError, ValueError):
        while line := await reader.readline():
            if line.strip():
                yield line.decode(errors="replace")


async def serve_connection(
    workbench: Workbench,
    hello: Mapping[str, str],
    notices: list[str],
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> None:
    actor = workbench.presence.join("agent", "agent")
    declared = "agent"

    def identify(context: Context) -> Actor:
        nonlocal actor, declared
        if (name := client_name(context)) != declared:
            actor, declared = workbench.presence.rename(actor, name), name
        return actor

    try:
        if hello["tools"] == "qnx-host":
            server = create_qnx_host_server(workbench, identify, hello)
        else:
            server = create_server(workbench, identify, form_in(hello), notices)
        writer.write("".join(["ok", *(f"\t{sanitise(notice)}" for notice in notices), "\n"]).encode())
        # The SDK only iterates over the one, and writes to and flushes the other.
        streams: tuple[Any, Any] = (_lines(reader), _TextWriter(writer))
        async with stdio_server(*streams) as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
    finally:
        workbench.leave(actor)
