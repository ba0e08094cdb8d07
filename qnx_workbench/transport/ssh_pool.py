"""The channel budget: which connection a command gets, and when another one is opened."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from qnx_workbench.host.tasks import BackgroundTasks
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.transport.protocol import Purpose
from qnx_workbench.transport.ssh_library import asyncssh

# sshd allows 10 sessions on a connection, and frees them a little late.
CHANNELS = 8
LASTING_CHANNELS = 5
MAX_CONNECTIONS = 8
GROW_AFTER_S = 2.0
REFUSED_FOR_S = 1.0

SshClient = asyncssh.SSHClientConnection
SshProcess = asyncssh.SSHClientProcess[bytes]


@dataclass(eq=False)
class _Connection:
    ssh: SshClient
    capacity: int = CHANNELS
    in_use: Counter[Purpose] = field(default_factory=Counter)

    @property
    def takes_runs(self) -> bool:
        return self.in_use["lasting"] < self.capacity - (CHANNELS - LASTING_CHANNELS)

    def has_room(self, purpose: Purpose) -> bool:
        """Says whether a channel is free. The last is for stopping things; runs leave some to inspect."""
        used = self.in_use.total()
        if purpose == "urgent" or used == 0:
            return used < self.capacity
        return used < self.capacity - 1 and (purpose == "brief" or self.takes_runs)


class ChannelPool:
    """Shares out the channels of the SSH connections to one target, and dials another when they are full."""

    def __init__(self, first: SshClient, dial: Callable[[], Awaitable[SshClient]], name: str) -> None:
        self._dial = dial
        self._name = name
        self._connections: list[_Connection] = []
        self._changed = asyncio.Event()
        self._growing: asyncio.Task[WorkbenchError | None] | None = None
        self.tasks = BackgroundTasks()
        self.on_lost: Callable[[], None] | None = None
        self._adopt(first)

    @property
    def alive(self) -> bool:
        return any(not conn.ssh.is_closed() for conn in self._connections)

    def lost(self) -> WorkbenchError:
        hint = (
            "The workbench reconnects on the next call. If that fails, check the target's power and network."
        )
        return WorkbenchError("target_down", f"The link to {self._name} was lost.", hint)

    async def start(self, command: bytes, purpose: Purpose) -> SshProcess:
        """Starts `command` once a channel is free. The caller bounds that wait."""
        while True:
            connection = await self._reserve(purpose)
            # asyncssh leaks the channel of an opening that is cancelled, so ours always finishes.
            opening = self.tasks.start(self._open(connection, command, purpose))
            try:
                outcome = await asyncio.shield(opening)
            except asyncio.CancelledError:
                task = asyncio.current_task()
                if opening.cancelled() and task and not task.cancelling():
                    raise self.lost() from None
                opening.add_done_callback(_close_abandoned)
                raise
            if isinstance(outcome, WorkbenchError):
                raise outcome
            if outcome:
                return outcome

    async def aclose(self) -> None:
        self.on_lost = None
        connections, self._connections = self._connections, []
        for conn in connections:
            conn.ssh.close()
        self._announce()
        await self.tasks.aclose()
        await asyncio.gather(*(conn.ssh.wait_closed() for conn in connections), return_exceptions=True)

    async def _reserve(self, purpose: Purpose) -> _Connection:
        grow_at = time.monotonic() + GROW_AFTER_S
        growing = None
        while True:
            if not self.alive:
                raise self.lost()
            if found := next((conn for conn in self._connections if conn.has_room(purpose)), None):
                found.in_use[purpose] += 1
                return found
            if growing and growing.done() and (failure := growing.result()):
                raise failure
            # Brief commands usually clear at once, and are no reason for another login.
            full_of_runs = purpose == "lasting" and not any(conn.takes_runs for conn in self._connections)
            pressing = purpose == "urgent" or full_of_runs or time.monotonic() >= grow_at
            if pressing and len(self._connections) < MAX_CONNECTIONS:
                if not self._growing or self._growing.done():
                    self._growing = self.tasks.start(self._grow())
                growing = self._growing
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(GROW_AFTER_S):
                    await self._changed.wait()

    async def _grow(self) -> WorkbenchError | None:
        try:
            connection = await self._dial()
            if self.alive:
                self._adopt(connection)
            else:
                connection.close()
        except WorkbenchError as error:
            return error
        finally:
            self._announce()
        return None

    async def _open(
        self, connection: _Connection, command: bytes, purpose: Purpose
    ) -> SshProcess | WorkbenchError | None:
        """Opens a channel. Returns None if the server allows fewer than we thought, so another may serve."""
        give_up_at = time.monotonic() + REFUSED_FOR_S
        while True:
            try:
                # As text, one byte of invalid UTF-8 would close the whole connection.
                process: SshProcess = await connection.ssh.create_process(command, encoding=None)
            except (OSError, asyncssh.Error) as error:
                if not connection.ssh.is_closed() and time.monotonic() < give_up_at:
                    await asyncio.sleep(0.02)
                    continue
                self._release(connection, purpose)
                return self._refused(connection, error)
            closing = self.tasks.start(process.channel.wait_closed())
            closing.add_done_callback(lambda _: self._release(connection, purpose))
            return process

    def _refused(self, connection: _Connection, error: Exception) -> WorkbenchError | None:
        if connection.ssh.is_closed():
            return self.lost()
        if used := connection.in_use.total():
            connection.capacity = min(connection.capacity - 1, used) or 1
            return None
        hint = "Check MaxSessions in its sshd_config, and that the account may run commands."
        return WorkbenchError("ssh_failed", f"{self._name} refuses to run a command: {error}.", hint)

    def _release(self, connection: _Connection, purpose: Purpose) -> None:
        connection.in_use[purpose] -= 1
        self._announce()

    def _adopt(self, ssh: SshClient) -> None:
        self._connections.append(connection := _Connection(ssh))
        self.tasks.start(self._drop_when_closed(connection))

    async def _drop_when_closed(self, connection: _Connection) -> None:
        await connection.ssh.wait_closed()
        if connection in self._connections:
            self._connections.remove(connection)
        self._announce()
        if not self._connections and self.on_lost:
            self.on_lost()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


def _close_abandoned(opening: "asyncio.Task[SshProcess | WorkbenchError | None]") -> None:
    if not opening.cancelled() and isinstance(process := opening.result(), asyncssh.SSHClientProcess):
        process.close()
