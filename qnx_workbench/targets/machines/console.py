"""The serial console. QEMU logs it to a file, so it is whole even when nobody was looking."""

import asyncio
import codecs
import contextlib
import ctypes
import fcntl
import os
import socket
import termios
import time
from collections.abc import Callable
from pathlib import Path

from qnx_workbench.host.streams import Stream
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.targets import ConsoleText
from qnx_workbench.platforms.images import plain_text
from qnx_workbench.targets.guests import SERIAL_SOCKET, MachineFolder

KEPT_BYTES = 8 * 1024 * 1024
SCREEN_BYTES = 64 * 1024
TYPING_TIMEOUT_S = 10
_POLL_S = 0.05
_IDLE_POLL_S = 1.0
_PUNCH_HOLE_KEEPING_SIZE = 0x03


class ConsoleLog:
    """Reads a console's log. A cursor is an offset in the file, and stays good across boots."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def end(self) -> int:
        try:
            return self.path.stat().st_size
        except OSError:
            return 0

    def read(self, start: int, limit: int) -> bytes:
        try:
            with self.path.open("rb") as file:
                return os.pread(file.fileno(), limit, start)
        except OSError:
            return b""

    def tail(self, since: int = 0, limit: int = SCREEN_BYTES) -> str:
        return plain_text(self.read(max(since, self.end - limit), limit))

    async def page(self, name: str, cursor: int | None, *, limit: int, wait_s: float) -> ConsoleText:
        """Returns the text from `cursor`, or with no cursor the latest."""
        deadline = time.monotonic() + wait_s
        while self.end == (cursor or 0) and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_S)
        end = self.end
        # A cursor past the end belongs to an earlier target of this name.
        asked = cursor if cursor is not None and cursor <= end else 0
        start = max(asked, end - (limit if cursor is None else KEPT_BYTES))
        data = self.read(start, min(limit, end - start))
        if more := start + len(data) < end:
            data = data[: data.rfind(b"\n") + 1] or data
        return ConsoleText(
            name=name,
            text=plain_text(data),
            cursor=start + len(data),
            more=more,
            skipped=start - asked or None,
        )

    async def feed(self, stream: Callable[[], Stream[str]]) -> None:
        """Appends new text to `stream` until cancelled. The screens apply its backspaces and erasures."""
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        cursor = 0
        while True:
            end = self.end
            start = max(cursor if cursor <= end else 0, end - SCREEN_BYTES)
            if data := self.read(start, end - start):
                gap = f"\n[{start - cursor} bytes skipped]\n" if start > cursor else ""
                text = gap + decoder.decode(data)
                stream().append([text[at : at + 1024] for at in range(0, len(text), 1024)])
            cursor = start + len(data)
            await asyncio.sleep(_POLL_S if stream().followed_within(5) else _IDLE_POLL_S)

    def trim(self) -> None:
        """Frees all but the last KEPT_BYTES. A hole moves no offset, neither QEMU's nor a reader's."""
        if (excess := self.end - KEPT_BYTES) > 0:
            with contextlib.suppress(OSError), self.path.open("r+b") as file:
                span = ctypes.c_int64(0), ctypes.c_int64(excess)
                ctypes.CDLL(None).fallocate(file.fileno(), _PUNCH_HOLE_KEEPING_SIZE, *span)


async def type_at_console(folder: MachineFolder, data: bytes) -> None:
    name = folder.path.name
    loop = asyncio.get_running_loop()
    try:
        with socket.socket(socket.AF_UNIX) as line, folder.socket_address(SERIAL_SOCKET) as address:
            line.setblocking(False)
            async with asyncio.timeout(TYPING_TIMEOUT_S):
                await loop.sock_connect(line, address)
                await loop.sock_sendall(line, data)
                # QEMU reads at the pace of the UART, and drops what is left when its client hangs up.
                while any(fcntl.ioctl(line, termios.TIOCOUTQ, bytes(4))):
                    with contextlib.suppress(BlockingIOError):
                        line.recv(SCREEN_BYTES)
                    await asyncio.sleep(0.005)
    except TimeoutError as error:
        message = f"{name} did not read its console for {TYPING_TIMEOUT_S} s."
        raise WorkbenchError("timeout", message, "It may be frozen: stop and start it.") from error
    except OSError as error:
        message = f"The console of {name} is closed."
        raise WorkbenchError("target_down", message, "Start the target with target_start.") from error
