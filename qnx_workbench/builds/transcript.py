"""What a build command prints, within bounds."""

import asyncio
from collections import deque
from collections.abc import Callable

from qnx_workbench.host.commands import Reader

MAX_HEAD_BYTES = 8 * 1024 * 1024
MAX_TAIL_LINES = 200
MAX_TAIL_LINE_CHARACTERS = 4000


class Transcript:
    """Collects whole lines from a command's streams in order. Of a flood, it keeps the start and the end."""

    def __init__(self, on_line: Callable[[str], None] | None = None) -> None:
        self._head: list[str] = []
        self._tail: deque[str] = deque(maxlen=MAX_TAIL_LINES)
        self._room = MAX_HEAD_BYTES
        self._on_line = on_line

    @property
    def text(self) -> str:
        return "\n".join((*self._head, *self._tail))

    async def drain(self, *readers: Reader) -> None:
        await asyncio.gather(*map(self._drain_one, readers))

    async def _drain_one(self, reader: Reader) -> None:
        pending = b""
        while chunk := await reader.read(65536):
            *lines, pending = (pending + chunk).split(b"\n")
            pending = pending[:MAX_HEAD_BYTES]
            for line in lines:
                self._add(line)
            # A reader with data in hand does not yield by itself.
            await asyncio.sleep(0)
        if pending:
            self._add(pending)

    def _add(self, data: bytes) -> None:
        line = data.decode(errors="replace")
        self._room -= len(data) + 1
        if self._room >= 0:
            self._head.append(line)
        else:
            self._tail.append(line[:MAX_TAIL_LINE_CHARACTERS])
        if self._on_line:
            self._on_line(line)
