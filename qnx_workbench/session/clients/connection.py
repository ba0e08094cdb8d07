"""The workbench's end of a screen's or a command's connection. The protocol is private."""

import asyncio
import contextlib
import json
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from qnx_workbench.model.calls import YOU, Actor, Progress
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.streams import STREAM_KINDS
from qnx_workbench.model.wire import Json, failure, to_wire
from qnx_workbench.session.clients.local import welcome
from qnx_workbench.session.delivery import Recipient
from qnx_workbench.session.journal import codec
from qnx_workbench.session.secrets.masking import STREAMS_OF_CHUNKS, context_in
from qnx_workbench.session.workbench import Workbench

MAX_OPEN_REQUESTS = 128
MAX_BUFFERED_PROGRESS_BYTES = 65536
ITEMS_A_TURN = 500
"""How many stream items are encoded before the loop gets a turn."""


@dataclass
class ClientConnection:
    """Answers one client's requests, each in a task of its own, and masks what a watcher is sent."""

    _workbench: Workbench
    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter
    _recipient: Recipient
    _requests: dict[int, asyncio.Task[None]] = field(default_factory=dict)

    async def serve(self, kind: str, greeting: Json) -> None:
        workbench = self._workbench
        self._actor = actor = self._join(kind)
        try:
            if kind not in ("call", "person"):
                mode: Literal["joined", "watching"] = "joined" if kind == "screen" else "watching"
                greeting = to_wire(welcome(workbench, actor, mode)) | greeting
            await self._send({"ok": True, **greeting})
            while line := await self._reader.readline():
                self._take(json.loads(line))
        finally:
            for task in self._requests.values():
                task.cancel()
            # Each `call` is a new connection, and a later one may follow its background call.
            (workbench.presence.leave if kind == "call" else workbench.leave)(actor)

    def _join(self, kind: str) -> Actor:
        presence = self._workbench.presence
        if kind == "call":
            return presence.join("call", "agent", identity="call")
        if kind in ("screen", "person"):
            return presence.join(YOU, "person", screen=kind == "screen")
        return presence.join(kind.removeprefix("watch:"), "watcher")

    def _take(self, request: Json) -> None:
        number = request["id"]
        if request["method"] == "cancel":
            if task := self._requests.get(number):
                task.cancel()
        elif len(self._requests) >= MAX_OPEN_REQUESTS:
            raise WorkbenchError("target_busy", "Too many open requests.", "Connect again.")
        else:
            task = self._requests[number] = self._workbench.tasks.start(self._answer(request))
            task.add_done_callback(lambda _: self._requests.pop(number, None))

    async def _answer(self, request: Json) -> None:
        try:
            reply = {"result": await self._perform(request)}
        except Exception as caught:  # Unanswered, the client would wait for ever.
            reply = failure(self._workbench.dispatcher.as_error(str(request["method"]), caught))
        is_masked = request["method"] == "read" and "result" in reply
        await self._send({"id": request["id"], **reply}, is_masked=is_masked)

    async def _perform(self, request: Json) -> Any:
        workbench, actor, number = self._workbench, self._actor, request["id"]
        match request["method"]:
            case "call":
                report = partial(self._progress, number)
                return await workbench.call(
                    actor, request["tool"], request["arguments"], report, self._recipient
                )
            case "control":
                return workbench.control(actor, codec.decode_control(request["control"]))
            case "read" if actor.role != "agent":
                return await self._read(request)
            case "updates" if actor.role != "agent":
                async for update in workbench.updates(actor):
                    events = [codec.encode(event) for event in update.events]
                    body = {"events": events, "cursor": update.cursor, "snapshot": update.snapshot}
                    await self._send({"id": number, "interim": body})
        raise WorkbenchError("unsupported", "This connection cannot do that.", "Use a screen.")

    async def _read(self, request: Json) -> Json:
        kind = STREAM_KINDS[request["stream"]]
        batch = await self._workbench.read(
            kind, request["key"], request["cursor"], request["wait_s"], request["limit"], self._actor
        )
        items: list[Any] = []
        for start in range(0, len(batch.items), ITEMS_A_TURN):
            items += codec.encode_items(batch.items[start : start + ITEMS_A_TURN])
            await asyncio.sleep(0)
        if items and self._actor.role == "watcher":
            # A secret may have begun in the items that an earlier read took.
            stream = self._workbench.host.streams.get(kind, request["key"])
            held = batch.cursor - len(items) - stream.start if kind.name in STREAMS_OF_CHUNKS else 0
            earlier, mask = stream.read(stream.start, max(held, 0)).items, self._workbench.secrets.mask_items
            items = await asyncio.to_thread(lambda: mask(kind.name, items, context_in(earlier)))
        return {**to_wire(replace(batch, items=())), "items": items}

    def _progress(self, number: int, progress: Progress) -> None:
        if self._writer.transport.get_write_buffer_size() < MAX_BUFFERED_PROGRESS_BYTES:
            sent = to_wire(progress)
            shown = self._workbench.secrets.mask(sent) if self._actor.role == "watcher" else sent
            self._write({"id": number, "interim": shown})

    def _write(self, message: Json) -> None:
        if not self._writer.is_closing():
            self._writer.write(json.dumps(message, separators=(",", ":")).encode() + b"\n")

    async def _send(self, message: Json, *, is_masked: bool = False) -> None:
        if self._actor.role == "watcher" and not is_masked:
            message = await asyncio.to_thread(self._workbench.secrets.mask, message)
        self._write(message)
        with contextlib.suppress(ConnectionError):
            await self._writer.drain()
