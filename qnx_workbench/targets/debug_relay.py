"""The host's end of the relay, which carries a debugger's bytes to a debug server over the target's link.

No port is opened on either side. The host's gdb gets a pseudo-terminal, which every version of it can use as
a serial line. native/relay/ frees the process when this end closes or falls silent.
"""

import asyncio
import contextlib
import itertools
import os
import tty
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path
from typing import Literal

from qnx_workbench.host.commands import MAX_OUTPUT_BYTES
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.platforms.debugging import DebugServer
from qnx_workbench.targets.runner.frames import (
    EXEC_FAILED,
    PROTOCOL_VERSION,
    RunnerFrame,
    read_frame,
    skip_to_greeting,
)
from qnx_workbench.transport.protocol import Channel, Transport

SILENCE_S = 60
"""After this long without a word from the host, the relay takes the link to be cut."""
START_TIMEOUT_S = 60
LEAVE_TIMEOUT_S = 5
MAX_COMPLAINT_BYTES = 2000


class Relay:
    """One relay on a target, from its greeting until it has let go of the process."""

    def __init__(self, channel: Channel) -> None:
        self.output = asyncio.StreamReader(limit=MAX_OUTPUT_BYTES)
        """What the server sends."""
        self.on_end: Callable[[], None] = lambda: None
        self.is_over = False
        self.has_seen_death = False
        """Whether it ended because the process was killed while it stood still."""
        self._channel = channel
        self._said = b""
        self._outgoing: asyncio.Queue[RunnerFrame] = asyncio.Queue()
        self._numbers = itertools.count(1)
        self._starts: dict[int, asyncio.Future[bytes]] = {}
        self._receiving = asyncio.create_task(self._receive())
        self._sending = asyncio.create_task(self._keep_sending())

    @property
    def said(self) -> str:
        """The end of what the server printed on its stderr."""
        return " ".join(self._said.decode(errors="replace").split())[-300:]

    def send(self, data: bytes) -> None:
        self._outgoing.put_nowait(RunnerFrame("data", 0, data))

    def interrupt(self) -> None:
        """Sends the server SIGINT, which is for a gdb that runs on the target."""
        self._outgoing.put_nowait(RunnerFrame("interrupt"))

    def note_detached(self) -> None:
        self._outgoing.put_nowait(RunnerFrame("detached"))

    async def read_start(self, path: str) -> bytes:
        """Returns the first page of a file on the target, or nothing if it cannot be read."""
        start = self._starts[number := next(self._numbers)] = asyncio.get_running_loop().create_future()
        self._outgoing.put_nowait(RunnerFrame.of("head", [("path", path)], number))
        await asyncio.wait([start, self._receiving], return_when="FIRST_COMPLETED", timeout=SILENCE_S)
        return start.result() if self._starts.pop(number).done() else b""

    @contextlib.contextmanager
    def as_serial_line(self, *, renames_pauses: bool = False) -> Iterator[Path]:
        """Gives the path of a terminal device that leads to the server.

        With `renames_pauses`, the SIGSTOP that answers an interrupt reaches gdb as a SIGINT. gdb can then
        pass over the other SIGSTOPs, of which attaching to a stopped process leaves one for each thread.
        """
        loop, (ours, theirs) = asyncio.get_running_loop(), os.openpty()
        tty.setraw(theirs)
        os.fchmod(theirs, 0o600)
        os.set_blocking(ours, False)

        is_pausing = False

        def forward() -> None:
            nonlocal is_pausing
            with contextlib.suppress(BlockingIOError):
                self.send(data := os.read(ours, 65536))
                is_pausing |= renames_pauses and data.endswith(b"\x03")

        async def pass_back() -> None:
            nonlocal is_pausing
            while data := await self.output.read(65536):
                if is_pausing and b"$T11" in data:
                    # The two have the same checksum.
                    data, is_pausing = data.replace(b"$T11", b"$T02", 1), False
                while data:
                    try:
                        data = data[os.write(ours, data) :]
                    except BlockingIOError:
                        await asyncio.sleep(0.001)

        loop.add_reader(ours, forward)
        passing = asyncio.create_task(pass_back())
        try:
            yield Path(os.ttyname(theirs))
        finally:
            passing.cancel()
            loop.remove_reader(ours)
            os.close(ours)
            os.close(theirs)

    async def aclose(self) -> None:
        """Ends the relay's input, and gives it a moment to say that the process is free."""
        self.on_end = lambda: None
        try:
            self._outgoing.put_nowait(RunnerFrame("end"))
            await asyncio.wait([self._receiving], timeout=LEAVE_TIMEOUT_S)
        finally:
            self._sending.cancel()
            self._receiving.cancel()

    async def _keep_sending(self) -> None:
        with contextlib.suppress(WorkbenchError):
            while True:
                frame = RunnerFrame("alive")
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(SILENCE_S / 10):
                        frame = await self._outgoing.get()
                if frame.name == "end":
                    return self._channel.close_input()
                await self._channel.write(frame.encode())

    async def _receive(self) -> None:
        try:
            while (frame := await read_frame(self._channel.stdout)) and frame.name != "done":
                if frame.name == "data":
                    self.output.feed_data(frame.data)
                elif frame.name == "died":
                    self.has_seen_death = True
                elif frame.name == "said":
                    self._said = (self._said + frame.data)[-MAX_COMPLAINT_BYTES:]
                elif (start := self._starts.get(frame.number)) and not start.done():
                    start.set_result(frame.data)
        except WorkbenchError as error:
            self._said = error.message.encode()
        finally:
            self.is_over = True
            self.output.feed_eof()
            self.on_end()


@contextlib.asynccontextmanager
async def open_relay(
    transport: Transport, relay: str, server: DebugServer, pid: int, *, is_lent: bool
) -> AsyncIterator[Relay]:
    """Starts the program `relay` on the target. Raises `tool_missing` if the server is not there."""
    words = [server.kind, str(pid), "lent" if is_lent else "attached", str(round(SILENCE_S * 1000))]
    async with transport.open([relay, *words, *server.argv]) as channel:
        try:
            async with asyncio.timeout(START_TIMEOUT_S):
                if not await skip_to_greeting(channel.stdout, RunnerFrame("hello", PROTOCOL_VERSION)):
                    said = (await channel.stderr.read(MAX_COMPLAINT_BYTES)).decode(errors="replace").strip()
                    code: Literal["tool_missing", "remote_failed"]
                    code = "tool_missing" if said.startswith(EXEC_FAILED) else "remote_failed"
                    raise WorkbenchError(code, f"The target {said or 'ended the relay'}.", "")
        except TimeoutError:
            raise WorkbenchError("timeout", f"{server.kind} did not start.", "Check the link.") from None
        async with contextlib.aclosing(Relay(channel)) as opened:
            yield opened
