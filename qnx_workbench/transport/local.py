"""The host itself as a target."""

import asyncio
import contextlib
import errno
import os
import stat
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

from qnx_workbench.host.commands import (
    MAX_OUTPUT_BYTES,
    CommandResult,
    Reader,
    end_command,
    run_command,
    start_command,
)
from qnx_workbench.host.tasks import within
from qnx_workbench.model.errors import ErrorCode, WorkbenchError
from qnx_workbench.transport.copying import too_large
from qnx_workbench.transport.protocol import CLOSE_GRACE_S, Channel, Connection, Killer, Purpose


class _LocalChannel:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process = process
        self._stdin = process.stdin
        self.stdout: Reader = process.stdout
        self.stderr: Reader = process.stderr

    async def write(self, data: bytes) -> None:
        # A command that has ended shows as the end of its output.
        with contextlib.suppress(ConnectionError):
            self._stdin.write(data)
            await self._stdin.drain()

    def close_input(self) -> None:
        self._stdin.close()

    async def wait(self) -> int:
        return await self._process.wait()


class LocalTransport(Connection):
    """Runs commands as child processes. It has no connection to lose or to close."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment

    async def run(
        self,
        argv: Sequence[str],
        *,
        timeout_s: float = 30,
        stdin: bytes = b"",
        max_output: int = MAX_OUTPUT_BYTES,
        urgent: bool = False,
    ) -> CommandResult:
        try:
            result = await run_command(
                argv, timeout_s=timeout_s, env=self._environment, stdin=stdin, max_output=max_output
            )
        except WorkbenchError as error:
            return CommandResult(127, b"", error.message.encode(errors="replace"), 0)
        if result.timed_out:
            raise WorkbenchError("timeout", f"{argv[0]} took over {timeout_s:g} s.", "Try again.")
        return result

    @contextlib.asynccontextmanager
    async def open(
        self, argv: Sequence[str], purpose: Purpose = "lasting", kill: Killer | None = None
    ) -> AsyncIterator[Channel]:
        process = await start_command(argv, env=self._environment)
        channel = _LocalChannel(process)
        try:
            yield channel
        finally:
            channel.close_input()
            try:
                with contextlib.suppress(TimeoutError):
                    await within(process.wait(), CLOSE_GRACE_S)
                if kill and process.returncode is None:
                    await kill(process.pid)
            finally:
                await end_command(process)

    async def put(self, local: Path, remote: str, *, mode: int = 0o644) -> None:
        await asyncio.to_thread(_copy, local, Path(remote), mode, None)

    async def get(self, remote: str, local: Path, *, max_bytes: int) -> None:
        await asyncio.to_thread(_copy, Path(remote), local, 0o600, max_bytes)


def _copy(source: Path, destination: Path, mode: int, max_bytes: int | None) -> None:
    try:
        status = source.stat()
        if not stat.S_ISREG(status.st_mode):
            raise WorkbenchError("copy_failed", f"{source} is not a regular file.", "Name a file.")
        if max_bytes is not None and status.st_size > max_bytes:
            raise too_large(str(source), status.st_size, max_bytes)
        destination.parent.mkdir(parents=True, exist_ok=True)
        with source.open("rb") as reading, tempfile.NamedTemporaryFile(dir=destination.parent) as writing:
            _copy_keeping_holes(reading.fileno(), writing.fileno(), status.st_size)
            os.fchmod(writing.fileno(), mode)
            finished = f"{writing.name}.done"
            os.link(writing.name, finished)
        os.replace(finished, destination)
    except OSError as error:
        code: ErrorCode = "file_not_found" if error.errno == errno.ENOENT else "copy_failed"
        message = f"Cannot copy {source} to {destination}: {error.strerror}."
        raise WorkbenchError(code, message, "Check the path, its permissions and the free space.") from error


def _copy_keeping_holes(source: int, destination: int, size: int) -> None:
    """Copies only the parts of a file that hold data, since a core is nearly all holes."""
    position = 0
    while position < size:
        try:
            position = os.lseek(source, position, os.SEEK_DATA)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            break
        end = min(os.lseek(source, position, os.SEEK_HOLE), size)
        while position < end:
            data = os.pread(source, min(end - position, 1 << 20), position)
            if not data:
                return
            position += os.pwrite(destination, data, position)
    os.ftruncate(destination, size)
