"""Commands and files over one lasting SSH connection."""

import asyncio
import contextlib
import os
import secrets
import shlex
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path

from qnx_workbench.host.activity import note_command
from qnx_workbench.host.commands import MAX_OUTPUT_BYTES, CommandResult, Reader
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.transport import copying
from qnx_workbench.transport.endpoint import Endpoint
from qnx_workbench.transport.protocol import CLOSE_GRACE_S, Channel, GroupKiller, run_to_end
from qnx_workbench.transport.qnx_path import EXTEND_PATH
from qnx_workbench.transport.ssh_library import asyncssh
from qnx_workbench.transport.ssh_login import Dialer
from qnx_workbench.transport.ssh_pool import ChannelPool, Purpose, SshProcess

CHANNEL_WAIT_S = 60.0
KILL_TIMEOUT_S = 5.0
# Dropbear refuses a longer command, and Linux an argument over 128 KiB.
MAX_INLINE_BYTES = 8000

_SSH_ERRORS = (OSError, asyncssh.Error)
_QNX_PATH = f"[ -d /proc/boot ] && {EXTEND_PATH}"


class _Output:
    """A stream whose end, when it is the link's end, is an error and never a short answer."""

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

    async def skip_greeting(self, marker: str) -> None:
        """Reads past whatever the login's profile printed, and learns the command's pid."""
        said = b""
        while (
            not (line := await self.stdout.readline()).rstrip().rpartition(b" ")[0].endswith(marker.encode())
        ):
            said = (said + line)[-300:]
            if not line:
                said += await self.stderr.read(300)
                message = (
                    f"The login's shell did not start the command: {said.decode(errors='replace').strip()}"
                )
                raise WorkbenchError(
                    "remote_failed", message, "The account needs sh, ksh or bash as its shell."
                )
        self.pid = killable_group(line)
        while (line := await self.stderr.readline()) and not line.rstrip().endswith(marker.encode()):
            pass


class SshTransport:
    def __init__(self, pool: ChannelPool, name: str) -> None:
        self._pool = pool
        self._name = name
        self._marker = secrets.token_hex(6)

    @classmethod
    async def connect(
        cls, dialer: Dialer, route: Sequence[Endpoint], name: str, *, password: str | None = None
    ) -> "SshTransport":
        first = await dialer.dial(route, password)
        return cls(ChannelPool(first, lambda: dialer.dial(route), name), name)

    @property
    def alive(self) -> bool:
        return self._pool.alive

    def when_lost(self, callback: Callable[[WorkbenchError], None]) -> None:
        self._pool.on_lost = lambda: callback(self._pool.lost())

    async def run(
        self,
        argv: Sequence[str],
        *,
        timeout_s: float = 30,
        stdin: bytes = b"",
        max_output: int = MAX_OUTPUT_BYTES,
        urgent: bool = False,
    ) -> CommandResult:
        opening = self._channel(argv, "urgent" if urgent else "brief", grace_s=0)
        return await run_to_end(opening, f"{argv[0]} on {self._name}", timeout_s, stdin, max_output)

    def open(
        self,
        argv: Sequence[str],
        *,
        brief: bool = False,
        urgent: bool = False,
        kill: GroupKiller | None = None,
    ) -> contextlib.AbstractAsyncContextManager[Channel]:
        return self._channel(
            argv, "urgent" if urgent else "brief" if brief else "lasting", grace_s=CLOSE_GRACE_S, kill=kill
        )

    async def put(self, local: Path, remote: str, *, mode: int = 0o644, timeout_s: float = 300) -> None:
        await copying.put(self, local, remote, mode, timeout_s)

    async def get(self, remote: str, local: Path, *, max_bytes: int, timeout_s: float = 300) -> None:
        await copying.get(self, remote, local, max_bytes, timeout_s)

    async def aclose(self) -> None:
        await self._pool.aclose()

    @contextlib.asynccontextmanager
    async def _channel(
        self, argv: Sequence[str], purpose: Purpose, *, grace_s: float, kill: GroupKiller | None = None
    ) -> AsyncIterator[Channel]:
        note_command(self._name, argv)
        command, script = self._command(argv)
        channel = None
        try:
            try:
                async with asyncio.timeout(CHANNEL_WAIT_S):
                    channel = _SshChannel(await self._pool.start(command, purpose), self._pool.lost)
                    await channel.skip_greeting(self._marker)
                    await channel.write(script)
            except TimeoutError:
                message = f"{self._name} started no command in {CHANNEL_WAIT_S:g} s."
                raise WorkbenchError(
                    "target_busy", message, "Stop some of its runs, and try again."
                ) from None
            yield channel
        finally:
            if channel:
                await self._end(channel, grace_s, kill or self._kill_group)

    def _command(self, argv: Sequence[str]) -> tuple[bytes, bytes]:
        """What sshd runs, and what to send first on its input when `argv` is too long for that."""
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

    async def _end(self, channel: _SshChannel, grace_s: float, kill: GroupKiller) -> None:
        channel.close_input()
        try:
            if grace_s and channel.running:
                with contextlib.suppress(TimeoutError, WorkbenchError):
                    async with asyncio.timeout(grace_s):
                        await asyncio.gather(
                            _discard(channel.stdout), _discard(channel.stderr), channel.wait()
                        )
        finally:
            if channel.running and channel.pid and self.alive:
                self._pool.in_background(self._kill(channel, channel.pid, kill))
            else:
                channel.process.channel.abort()

    async def _kill(self, channel: _SshChannel, group: int, kill: GroupKiller) -> None:
        """Closing a channel ends nothing, and sshd signals nothing for root. A session leads a group."""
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
    """A login in a container can be pid 1, and to `kill`, group 1 means every process."""
    pid = greeting.split()[-1]
    return int(pid) if pid.isdigit() and int(pid) > 1 else None


async def _discard(reader: Reader) -> None:
    while await reader.read(65536):
        pass
