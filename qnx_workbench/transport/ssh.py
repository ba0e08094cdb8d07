"""Commands and files over one lasting SSH connection."""

import asyncio
import contextlib
import os
import secrets
import shlex
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from qnx_workbench.host.activity import note_command
from qnx_workbench.host.commands import MAX_OUTPUT_BYTES, BoundedOutput, Reader
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.transport.copying import ShellTransport
from qnx_workbench.transport.protocol import CLOSE_GRACE_S, Channel, Connection, Killer, Opening, Purpose
from qnx_workbench.transport.qnx_path import EXTEND_PATH
from qnx_workbench.transport.ssh_library import asyncssh
from qnx_workbench.transport.ssh_pool import ChannelPool, SshProcess

CHANNEL_WAIT_S = 60.0
KILL_TIMEOUT_S = 5.0
# Dropbear refuses a longer command, and Linux an argument over 128 KiB.
MAX_INLINE_BYTES = 8000

_SSH_ERRORS = (OSError, asyncssh.Error)
_QNX_PATH = f"[ -d /proc/boot ] && {EXTEND_PATH}"


class _Output:
    """One of a command's output streams. If the link is lost, it raises and never gives a short answer."""

    def __init__(self, channel: "_SshChannel", reader: asyncssh.SSHReader[bytes]) -> None:
        self._channel = channel
        self._reader = reader

    async def read(self, n: int, /) -> bytes:
        return await self._checked(self._reader.read(n))

    async def readline(self) -> bytes:
        line = await self._checked(self._reader.readline())
        # asyncssh hands over what it has when its window is full.
        while line and not line.endswith(b"\n") and len(line) < MAX_OUTPUT_BYTES:
            if not (more := await self._checked(self._reader.readline())):
                break
            line += more
        return line

    async def readexactly(self, n: int, /) -> bytes:
        return await self._checked(self._reader.readexactly(n)) if n else b""

    async def _checked(self, reading: Awaitable[bytes]) -> bytes:
        try:
            data = await reading
        except asyncio.IncompleteReadError:
            self._channel.check_link()
            raise
        except _SSH_ERRORS as error:
            raise self._channel.lost() from error
        if not data:
            self._channel.check_link()
        return data


class _SshChannel:
    def __init__(self, process: SshProcess, lost: Callable[[], WorkbenchError]) -> None:
        self.process = process
        self.lost = lost
        self.pid: int | None = None
        # A quick command may have ended already, and then only this still names the connection.
        self._connection: asyncssh.SSHClientConnection = process.get_extra_info("connection")
        self.stdout: Reader = _Output(self, process.stdout)
        self.stderr: Reader = _Output(self, process.stderr)

    @property
    def running(self) -> bool:
        return self.process.returncode is None and not self._connection.is_closed()

    def check_link(self) -> None:
        if self.process.returncode is None and self._connection.is_closed():
            raise self.lost()

    async def write(self, data: bytes) -> None:
        # A command that has ended shows as the end of its output.
        with contextlib.suppress(*_SSH_ERRORS):
            self.process.stdin.write(data)
            await self.process.stdin.drain()
        self.check_link()

    def close_input(self) -> None:
        with contextlib.suppress(*_SSH_ERRORS):
            self.process.stdin.write_eof()

    async def wait(self) -> int:
        await self.process.channel.wait_closed()
        if self.process.returncode is None:
            raise self.lost()
        if self.process.exit_signal and self.process.returncode >= 0:
            return -signal.SIGKILL
        return self.process.returncode

    async def skip_greeting(self, marker: bytes) -> None:
        """Reads past whatever the login's profile printed, and learns the command's pid."""
        said = b""
        while not (line := await self.stdout.readline()).rstrip().rpartition(b" ")[0].endswith(marker):
            said = (said + line)[-300:]
            if not line:
                complaint = (said + await self.stderr.read(300)).decode(errors="replace").strip()
                message = f"The login's shell did not start the command: {complaint}"
                hint = "The account needs sh, ksh or bash as its shell."
                raise WorkbenchError("remote_failed", message, hint)
        self.pid = killable_group(line)
        while (line := await self.stderr.readline()) and not line.rstrip().endswith(marker):
            pass


class SshTransport(ShellTransport, Connection):
    """The link to one target. Each command gets an SSH channel of its own from the pool."""

    def __init__(self, pool: ChannelPool, name: str) -> None:
        self._pool = pool
        self._name = name
        self._marker = secrets.token_hex(6)

    @property
    def alive(self) -> bool:
        return self._pool.alive

    def when_lost(self, callback: Callable[[WorkbenchError], None]) -> None:
        self._pool.on_lost = lambda: callback(self._pool.lost())

    def open(self, argv: Sequence[str], purpose: Purpose = "lasting", kill: Killer | None = None) -> Opening:
        return self._channel(argv, purpose, CLOSE_GRACE_S, kill or self._kill_group)

    def _prepare_run(self, argv: Sequence[str], purpose: Purpose) -> tuple[str, Opening]:
        return f"{argv[0]} on {self._name}", self._channel(argv, purpose, 0, self._kill_group)

    async def aclose(self) -> None:
        await self._pool.aclose()

    @contextlib.asynccontextmanager
    async def _channel(
        self, argv: Sequence[str], purpose: Purpose, grace_s: float, kill: Killer
    ) -> AsyncIterator[Channel]:
        note_command(self._name, argv)
        command, script = self._command(argv)
        channel = None
        try:
            try:
                async with asyncio.timeout(CHANNEL_WAIT_S):
                    channel = _SshChannel(await self._pool.start(command, purpose), self._pool.lost)
                    await channel.skip_greeting(self._marker.encode())
                    await channel.write(script)
            except TimeoutError:
                message = f"{self._name} started no command in {CHANNEL_WAIT_S:g} s."
                hint = "Stop some of its runs, and try again."
                raise WorkbenchError("target_busy", message, hint) from None
            yield channel
        finally:
            if channel:
                await self._end(channel, grace_s, kill)

    def _command(self, argv: Sequence[str]) -> tuple[bytes, bytes]:
        """Returns what sshd runs, and what to send first on its input if `argv` is too long for that."""
        if any("\0" in word for word in argv):
            raise invalid_argument("args", "contains a NUL character", "Remove it.")
        greeting = f"echo {self._marker} >&2; echo {self._marker} $$; {_QNX_PATH}; "
        script = os.fsencode(f"exec {shlex.join(argv)}")
        if len(script) <= MAX_INLINE_BYTES:
            return greeting.encode() + script, b""
        end = secrets.token_hex(16)
        # `read` takes no byte past its line, so the rest of the input is left for the command.
        fetch = (
            f's_=; while IFS= read -r l_ || exit 126; [ "$l_" != {end} ]; do s_="$s_$l_\n"; done; eval "$s_"'
        )
        return (greeting + fetch).encode(), script + f"\n{end}\n".encode()

    async def _end(self, channel: _SshChannel, grace_s: float, kill: Killer) -> None:
        channel.close_input()
        try:
            if grace_s and channel.running:
                with contextlib.suppress(TimeoutError, WorkbenchError):
                    async with asyncio.timeout(grace_s):
                        discard = BoundedOutput(0).drain
                        await asyncio.gather(discard(channel.stdout), discard(channel.stderr), channel.wait())
        finally:
            if channel.running and channel.pid and self.alive:
                self._pool.tasks.start(self._kill(channel, channel.pid, kill))
            else:
                channel.process.channel.abort()

    async def _kill(self, channel: _SshChannel, group: int, kill: Killer) -> None:
        """Kills the session's group. Closing a channel ends nothing, and sshd signals nothing for root."""
        try:
            with contextlib.suppress(TimeoutError, WorkbenchError):
                async with asyncio.timeout(KILL_TIMEOUT_S):
                    await kill(group)
        finally:
            channel.process.channel.abort()

    async def _kill_group(self, group: int) -> None:
        killer = await self._pool.start(f"kill -s KILL -- -{group}".encode(), "urgent")
        await killer.channel.wait_closed()


def killable_group(greeting: bytes) -> int | None:
    """Returns the greeting's pid, unless it is 1, as in a container: to `kill`, group 1 is every process."""
    pid = greeting.split()[-1]
    return int(pid) if pid.isdigit() and int(pid) > 1 else None
