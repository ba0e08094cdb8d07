"""What the rest of the workbench may ask of a link to a target.

A link that is down raises `target_down`, `ssh_failed` or `host_key_mismatch`; a deadline raises `timeout`.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Literal, Protocol

from qnx_workbench.host.commands import MAX_OUTPUT_BYTES, BoundedOutput, CommandResult, Reader
from qnx_workbench.model.errors import WorkbenchError

CLOSE_GRACE_S = 5

Purpose = Literal["brief", "lasting", "urgent"]
"""How a command counts in the channel budget: `lasting` as a run, and `urgent` may use the one kept free."""
Killer = Callable[[int], Awaitable[object]]
"""Sends SIGKILL to a process group. It ends a command that the login itself may not signal."""


class Channel(Protocol):
    """A running command."""

    stdout: Reader
    stderr: Reader

    async def write(self, data: bytes) -> None: ...
    def close_input(self) -> None: ...
    async def wait(self) -> int:
        """Returns the exit status, which is negative for a signal."""


Opening = AbstractAsyncContextManager[Channel]


class Transport(ABC):
    """Runs commands on a target, and copies files to and from it."""

    async def run(
        self,
        argv: Sequence[str],
        *,
        timeout_s: float = 30,
        stdin: bytes = b"",
        max_output: int = MAX_OUTPUT_BYTES,
        urgent: bool = False,
    ) -> CommandResult:
        """Runs exactly `argv` to its end. A missing program exits with 127."""
        started = time.monotonic()
        out, err = BoundedOutput(max_output), BoundedOutput(max_output)
        title, opening = self._prepare_run(argv, "urgent" if urgent else "brief")

        async def feed(channel: Channel) -> None:
            if stdin:
                await channel.write(stdin)
            channel.close_input()

        try:
            async with asyncio.timeout(timeout_s), opening as channel:
                await together(feed(channel), out.drain(channel.stdout), err.drain(channel.stderr))
                exit_code = await channel.wait()
        except TimeoutError:
            hint = "Try again. A busy thread of high priority can starve sshd and everything that it starts."
            raise WorkbenchError("timeout", f"{title} took over {timeout_s:g} s.", hint) from None
        duration_s, truncated = time.monotonic() - started, out.truncated or err.truncated
        return CommandResult(exit_code, bytes(out.data), bytes(err.data), duration_s, truncated)

    @abstractmethod
    def open(self, argv: Sequence[str], purpose: Purpose = "lasting", kill: Killer | None = None) -> Opening:
        """Starts exactly `argv`. Leaving closes its input, and kills it if it does not end then."""

    @abstractmethod
    async def put(self, local: Path, remote: str, *, mode: int = 0o644) -> None:
        """Uploads under a temporary name and renames. Missing parents are created."""

    @abstractmethod
    async def get(self, remote: str, local: Path, *, max_bytes: int) -> None:
        """Downloads under a temporary name and renames. Raises `file_not_found` or `file_too_large`."""

    def _prepare_run(self, argv: Sequence[str], purpose: Purpose) -> tuple[str, Opening]:
        """Returns what an error calls the command, and the channel for `run` to enter."""
        return argv[0], self.open(argv, purpose)


class Connection(Transport):
    """A transport that can be lost. It never comes back, since the machine may have rebooted meanwhile."""

    @property
    def alive(self) -> bool:
        return True

    def when_lost(self, callback: Callable[[WorkbenchError], None]) -> None:
        """Calls `callback` once the connection has been lost."""

    async def aclose(self) -> None:
        """Closes the connection without calling that callback."""


async def together(*steps: Awaitable[object]) -> None:
    """Awaits all of `steps`. Unlike with `gather`, the first failure ends the others."""
    tasks = [asyncio.ensure_future(step) for step in steps]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
