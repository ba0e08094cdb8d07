"""What the rest of the workbench may ask of a link to a target.

A link that is down raises `target_down`, `ssh_failed` or `host_key_mismatch`; a deadline raises `timeout`.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

from qnx_workbench.host.commands import MAX_OUTPUT_BYTES, BoundedOutput, CommandResult, Reader
from qnx_workbench.model.errors import WorkbenchError

GroupKiller = Callable[[int], Awaitable[object]]
"""Sends SIGKILL to a process group."""
CLOSE_GRACE_S = 5


class Channel(Protocol):
    """A running command."""

    @property
    def stdout(self) -> Reader: ...
    @property
    def stderr(self) -> Reader: ...
    async def write(self, data: bytes) -> None: ...
    def close_input(self) -> None: ...
    async def wait(self) -> int:
        """The exit status; negative for a signal."""


class Transport(Protocol):
    async def run(
        self,
        argv: Sequence[str],
        *,
        timeout_s: float = 30,
        stdin: bytes = b"",
        max_output: int = MAX_OUTPUT_BYTES,
        urgent: bool = False,
    ) -> CommandResult:
        """Runs exactly `argv`; a missing program exits 127. `urgent` may use the channel kept free."""

    def open(
        self, argv: Sequence[str], *, brief: bool = False, urgent: bool = False
    ) -> AbstractAsyncContextManager[Channel]:
        """Starts exactly `argv`. Leaving closes its input, which is how it must learn to end.

        One that is not `brief` counts as a run in the channel budget.
        """

    async def put(self, local: Path, remote: str, *, mode: int = 0o644, timeout_s: float = 300) -> None:
        """Uploads under a temporary name and renames. Missing parents are created."""

    async def get(self, remote: str, local: Path, *, max_bytes: int, timeout_s: float = 300) -> None:
        """Downloads under a temporary name and renames. Raises `file_not_found` or `file_too_large`."""

    async def aclose(self) -> None: ...


class Connection(Transport, Protocol):
    """Once `alive` is false it stays so: a new connection may lead to a machine that has rebooted."""

    @property
    def alive(self) -> bool: ...

    def when_lost(self, callback: Callable[[WorkbenchError], None]) -> None: ...

    def open(
        self,
        argv: Sequence[str],
        *,
        brief: bool = False,
        urgent: bool = False,
        kill: GroupKiller | None = None,
    ) -> AbstractAsyncContextManager[Channel]:
        """`kill` is for a command that the login may not signal. It is used if the command does not end."""


async def together(*steps: Awaitable[object]) -> None:
    """Like `gather`, but the first failure ends the other steps."""
    tasks = [asyncio.ensure_future(step) for step in steps]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def run_to_end(
    opening: AbstractAsyncContextManager[Channel], what: str, timeout_s: float, stdin: bytes, max_output: int
) -> CommandResult:
    started = time.monotonic()
    out, err = BoundedOutput(max_output), BoundedOutput(max_output)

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
        raise WorkbenchError("timeout", f"{what} took over {timeout_s:g} s.", hint) from None
    duration_s = time.monotonic() - started
    return CommandResult(
        exit_code, bytes(out.data), bytes(err.data), duration_s, out.truncated or err.truncated
    )
