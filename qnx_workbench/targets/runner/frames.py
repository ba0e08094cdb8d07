"""The runner's protocol, which native/runner/base/frames.h describes."""

import asyncio
import re
from collections.abc import Iterable
from dataclasses import dataclass

from qnx_workbench.host.commands import Reader
from qnx_workbench.model.errors import WorkbenchError

PROTOCOL_VERSION = 1
EXEC_FAILED = "cannot start"
"""Begins the stderr of a command whose program could not be executed, as in frames.h."""
MAX_FRAME_BYTES = 8 * 1024 * 1024
_HEADER = re.compile(rb"([a-z_]{1,15}) (\d{1,18}) (\d{1,8})\n")

FrameField = tuple[str, str | int | None]


@dataclass(frozen=True, slots=True)
class RunnerFrame:
    name: str
    number: int = 0
    data: bytes = b""

    @classmethod
    def of(cls, name: str, fields: Iterable[FrameField], number: int = 0) -> "RunnerFrame":
        """Returns a frame that holds `fields`, without those that are None."""
        given = (
            (key, int(value) if isinstance(value, bool) else value)
            for key, value in fields
            if value is not None
        )
        text = "".join(f"{key}={value}\0" for key, value in given)
        return cls(name, number, text.encode(errors="surrogateescape"))

    @property
    def header(self) -> bytes:
        return f"{self.name} {self.number} {len(self.data)}\n".encode()

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")

    def encode(self) -> bytes:
        return self.header + self.data

    def fields(self) -> dict[str, str]:
        return dict(self._pairs())

    def every(self, key: str) -> list[str]:
        return [value for name, value in self._pairs() if name == key]

    def _pairs(self) -> list[tuple[str, str]]:
        return [field.partition("=")[::2] for field in self.text.split("\0")[:-1]]


async def read_frame(reader: Reader) -> RunnerFrame | None:
    """Returns the next frame, or None at the end of the stream, even in the middle of a frame."""
    try:
        line = await reader.readline()
        if line == b"\n":  # It sets a greeting apart from what a login script printed.
            line = await reader.readline()
        if not line.endswith(b"\n"):
            return None
        header = _HEADER.fullmatch(line)
        if not header or int(header[3]) > MAX_FRAME_BYTES:
            raise runner_failed(f"it sent {line[:80]!r}, which is not its protocol")
        return RunnerFrame(header[1].decode(), int(header[2]), await reader.readexactly(int(header[3])))
    except asyncio.IncompleteReadError:
        return None


async def skip_to_greeting(reader: Reader, greeting: RunnerFrame, max_lines: int = 1000) -> bool:
    """Passes over what a login script printed."""
    for _ in range(max_lines):
        line = await reader.readline()
        if line in (b"", greeting.header):
            return bool(line)
    return False


class RunnerVanished(WorkbenchError):
    """The runner could not be started, so nothing ran. Uploading it again may help."""


def runner_failed(reason: str, kind: type[WorkbenchError] = WorkbenchError) -> WorkbenchError:
    hint = "Check the target's free space and memory, then try again."
    return kind("runner_failed", f"The runner failed: {reason.strip() or 'it was ended'}.", hint)
