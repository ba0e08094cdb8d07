"""Programs on the host, with a deadline and bounded output."""

import asyncio
import contextlib
import os
import signal
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from qnx_workbench.host.activity import note_command
from qnx_workbench.host.tasks import within
from qnx_workbench.model.errors import WorkbenchError

MAX_OUTPUT_BYTES = 8 * 1024 * 1024


class Reader(Protocol):
    async def read(self, n: int, /) -> bytes: ...
    async def readline(self) -> bytes: ...
    async def readexactly(self, n: int, /) -> bytes: ...


@dataclass(frozen=True, slots=True)
class CommandResult:
    exit_code: int | None
    """None after a timeout; negative for a signal."""
    stdout: bytes
    stderr: bytes
    duration_s: float
    truncated: bool = False

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    @property
    def timed_out(self) -> bool:
        return self.exit_code is None

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")

    @property
    def complaint(self) -> str:
        """Returns the end of what the command said, for an error message."""
        return (self.stderr or self.stdout).decode(errors="replace").strip()[-500:]


class BoundedOutput:
    """The first `limit` bytes of a stream. The rest is read and dropped, so the writer never stalls."""

    def __init__(self, limit: int, on_output: Callable[[bytes], None] | None = None) -> None:
        self.data = bytearray()
        self.truncated = False
        self._limit = limit
        self._on_output = on_output

    async def drain(self, reader: Reader) -> None:
        while chunk := await reader.read(65536):
            room = self._limit - len(self.data)
            self.data += chunk[:room]
            self.truncated |= len(chunk) > room
            if self._on_output:
                self._on_output(chunk)


async def start_command(
    argv: Sequence[str],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdout: int = asyncio.subprocess.PIPE,
    end: Callable[[asyncio.subprocess.Process], Awaitable[None]] | None = None,
) -> asyncio.subprocess.Process:
    """Starts `argv` on pipes, in a session of its own so that it cannot reach the terminal.

    If this is cancelled, the command may have begun its work. `end` then ends it, in place of a kill.
    """
    note_command("host", argv)
    pipe = asyncio.subprocess.PIPE
    starting = asyncio.create_task(
        asyncio.create_subprocess_exec(
            *argv,
            stdin=pipe,
            stdout=stdout,
            stderr=pipe,
            cwd=cwd,
            env=env,
            start_new_session=True,
            limit=MAX_OUTPUT_BYTES,
        )
    )
    try:
        return await asyncio.shield(starting)
    except asyncio.CancelledError:
        # Cancelled itself, asyncio would kill the leader alone and wait for pipes that its children hold.
        with contextlib.suppress(OSError):
            await (end or end_command)(await starting)
        raise
    except OSError as error:
        message = f"Cannot start {argv[0]}: {error.strerror}."
        hint = "Install it or put it on PATH. `qnx-workbench doctor` lists what is missing."
        raise WorkbenchError("tool_missing", message, hint) from error


def still_has_group(process: asyncio.subprocess.Process) -> bool:
    """Returns whether the process group with the command's pid is the command's own.

    Once the command has ended, the number may pass to a stranger. Then the proof is that a member of the
    group holds the command's output.
    """
    if process.returncode is None:
        return True
    transports = map(process._transport.get_pipe_transport, (1, 2))  # type: ignore[attr-defined]
    pipes = (end.get_extra_info("pipe") for end in transports if end and not end.is_closing())
    names = {os.readlink(f"/proc/self/fd/{pipe.fileno()}") for pipe in pipes}
    for pid in filter(str.isdecimal, os.listdir("/proc") if names else ()):
        with contextlib.suppress(OSError):
            if os.getpgid(int(pid)) == process.pid:
                for descriptor in Path("/proc", pid, "fd").iterdir():
                    with contextlib.suppress(FileNotFoundError):
                        if os.readlink(descriptor) in names:
                            return True
    return False


async def end_command(process: asyncio.subprocess.Process) -> None:
    """Kills a command from `start_command` with its process group, and closes its pipes."""
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    # asyncio has no public way to close pipes that an escaped grandchild still holds.
    # Closing the whole transport would reap the process behind the back of asyncio's own watcher.
    for number in range(3):
        if pipe := process._transport.get_pipe_transport(number):  # type: ignore[attr-defined]
            has_input = number == 0 and pipe.get_write_buffer_size()
            (pipe.abort if has_input else pipe.close)()
    with contextlib.suppress(OSError):
        await within(process.wait(), 5)
        if process.stdin:
            # Early Python 3.11 logs a traceback for a broken pipe that nobody asked about.
            await within(process.stdin.wait_closed(), 1)


async def run_command(
    argv: Sequence[str],
    *,
    timeout_s: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    max_output: int = MAX_OUTPUT_BYTES,
    on_output: Callable[[bytes], None] | None = None,
) -> CommandResult:
    """Runs `argv` with no shell. A timeout or a cancellation kills its process group."""
    started = time.monotonic()
    process = await start_command(argv, cwd=cwd, env=env)
    assert process.stdin and process.stdout and process.stderr
    out, err = BoundedOutput(max_output, on_output), BoundedOutput(max_output, on_output)
    exit_code = None
    try:
        process.stdin.write(stdin)
        process.stdin.close()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await asyncio.gather(out.drain(process.stdout), err.drain(process.stderr))
                exit_code = await process.wait()
    finally:
        if exit_code is None:
            # The leader may be gone while its children still hold the pipes.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                if still_has_group(process):
                    os.killpg(process.pid, signal.SIGKILL)
            await end_command(process)
    truncated = out.truncated or err.truncated
    return CommandResult(exit_code, bytes(out.data), bytes(err.data), time.monotonic() - started, truncated)
