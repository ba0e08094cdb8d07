"""What the rest of the workbench may ask of a link to a target.

A link that is down raises `target_down`, `ssh_failed` or `host_key_mismatch`; a deadline raises `timeout`.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

from qnx_workbench.host.commands import MAX_OUTPUT_BYTES, CommandResult, Reader
from qnx_workbench.model.errors import WorkbenchError

GroupKiller = Callable[[int], Awaitable[object]]
"""Sends SIGKILL to a process group."""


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
