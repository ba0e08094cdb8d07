"""A client of a workbench in another process."""

import asyncio
import contextlib
import itertools
import json
import os
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from typing import Any, TypeVar

from qnx_workbench.host.hello import START_TIMEOUT_S, find_socket, hello
from qnx_workbench.host.sockets import is_private
from qnx_workbench.host.tasks import within
from qnx_workbench.model.calls import Progress
from qnx_workbench.model.controls import Control
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.events import Update
from qnx_workbench.model.streams import Batch, StreamKind
from qnx_workbench.model.wire import Json, error_of, from_wire
from qnx_workbench.session.clients.client import Client, Welcome
from qnx_workbench.session.journal import codec

T = TypeVar("T")
MAX_LINE_BYTES = 256 * 1024 * 1024
MAX_UNREAD_REPLIES = 100


class NotRunning(WorkbenchError):
    def __init__(self, workspace: str) -> None:
        hint = "Start one there with qnx-workbench, or name its folder with --workspace."
        super().__init__("target_down", f"No workbench is running in {workspace}.", hint)


class RemoteClient(Client):
    """A link over the workspace's socket. `kind` is `screen`, `person`, `call` (an agent) or `watch:NAME`."""

    def __init__(self, workspace: str, kind: str, allow: Sequence[str] = (), **more: str) -> None:
        self.ends_with_commands = False
        self._workspace = workspace
        self._hello = hello(kind, workspace, tuple(allow), **more)
        self._numbers = itertools.count(1)
        self._replies: dict[int, asyncio.Queue[Json]] = {}
        self._receiving: asyncio.Task[None] | None = None
        self._welcome: Welcome | None = None

    async def connect(self) -> Welcome:
        if self._welcome:
            return self._welcome
        root = self._workspace
        path = find_socket(root)
        try:
            if not is_private(os.path.dirname(path)):
                raise NotRunning(self._workspace)
            self._reader, self._writer = await asyncio.open_unix_connection(path, limit=MAX_LINE_BYTES)
            self._writer.write(self._hello)
            greeting = json.loads(await within(self._reader.readline(), START_TIMEOUT_S))
        except (OSError, ValueError) as error:
            raise NotRunning(self._workspace) from error
        if not greeting["ok"]:
            self._writer.close()
            raise error_of(greeting)
        self.ends_with_commands = greeting["ends_with_commands"]
        self._receiving = asyncio.create_task(self._receive())
        if "mode" in greeting:
            # In a thread, since this is where a screen loads pydantic. A command is told less, and need not.
            self._welcome = await asyncio.to_thread(from_wire, Welcome, greeting | {"workspace": root})
        else:
            self._welcome = Welcome(workspace=root, mode="joined", notices=tuple(greeting["notices"]))
        return self._welcome

    async def updates(self) -> AsyncIterator[Update]:
        async with contextlib.aclosing(self._exchange({"method": "updates"})) as replies:
            async for reply in replies:
                body = reply["interim"]
                yield Update(tuple(map(codec.decode_event, body["events"])), body["cursor"], body["snapshot"])

    async def call(
        self, tool: str, arguments: Mapping[str, Any], on_progress: Callable[[Progress], None] | None = None
    ) -> Json:
        return await self._request({"method": "call", "tool": tool, "arguments": arguments}, on_progress)

    async def control(self, control: Control) -> None:
        await self._request({"method": "control", "control": codec.encode(control)})

    async def read(
        self, kind: StreamKind[T], key: str, cursor: int, *, wait_s: float = 10, limit: int = 5000
    ) -> Batch[T]:
        where = {"stream": kind.name, "key": key, "cursor": cursor, "wait_s": wait_s, "limit": limit}
        batch = await self._request({"method": "read", **where})
        items = codec.decode_items(kind, batch["items"])
        return Batch(items, batch["cursor"], batch["dropped"], batch.get("end"))

    async def leave(self, timeout_s: float) -> None:
        """Closes, after a workbench that was started only for this client has ended."""
        if self._receiving and not self._writer.is_closing():
            with contextlib.suppress(OSError):
                self._writer.write_eof()
            await asyncio.wait([self._receiving], timeout=timeout_s)
        await self.aclose()

    async def aclose(self) -> None:
        if self._receiving:
            self._writer.close()
            self._receiving.cancel()
            await asyncio.wait([self._receiving])

    async def _request(self, request: Json, on_progress: Callable[[Progress], None] | None = None) -> Json:
        async with contextlib.aclosing(self._exchange(request)) as replies:
            async for reply in replies:
                if "result" in reply:
                    return dict(reply["result"] or {})
                if on_progress:
                    on_progress(Progress(reply["interim"]["text"], reply["interim"].get("run_id")))
        raise _gone()

    async def _exchange(self, request: Json) -> AsyncGenerator[Json, None]:
        if not self._receiving or self._receiving.done():
            raise _gone()
        number = next(self._numbers)
        replies = self._replies[number] = asyncio.Queue(MAX_UNREAD_REPLIES)
        reply: Json = {}
        try:
            self._send({"id": number, **request})
            while "result" not in reply:
                reply = await replies.get()
                if "error" in reply:
                    raise error_of(reply) if reply["error"] else _gone()
                yield reply
        finally:
            del self._replies[number]
            _empty(replies)
            if "result" not in reply:
                self._send({"id": number, "method": "cancel"})

    def _send(self, message: Json) -> None:
        # RuntimeError: `leave` has already closed our half.
        with contextlib.suppress(RuntimeError):
            if not self._writer.is_closing():
                self._writer.write(json.dumps(message).encode() + b"\n")

    async def _receive(self) -> None:
        try:
            with contextlib.suppress(OSError, ValueError):
                while line := await self._reader.readline():
                    reply = json.loads(line)
                    if replies := self._replies.get(reply.get("id")):
                        await replies.put(reply)
        finally:
            self._writer.close()
            for replies in self._replies.values():
                if replies.full():
                    _empty(replies)
                replies.put_nowait({"error": None})


def _empty(queue: asyncio.Queue[Json]) -> None:
    while not queue.empty():
        queue.get_nowait()


def _gone() -> WorkbenchError:
    return WorkbenchError("cancelled", "The workbench has ended.", "Start it again with qnx-workbench.")


def is_running(workspace: str) -> bool:
    with socket.socket(socket.AF_UNIX) as link:
        return link.connect_ex(find_socket(workspace)) == 0
