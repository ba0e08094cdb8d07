"""Copies files through a command's input and output.

This needs no SFTP, which hand-built images lack, and works through sudo. Above all, the receiving shell
outlives a cut link and removes what it had written, which an SFTP server does not.
"""

import asyncio
import contextlib
import fcntl
import os
import posixpath
import stat
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from typing import IO

from qnx_workbench.host.commands import BoundedOutput, CommandResult
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.transport.protocol import Channel, Transport, together

COPY_TIMEOUT_S = 300
CHUNK_BYTES = 256 * 1024
PART_PREFIX = ".qnx-workbench-part-"
_NOT_FOUND, _NOT_A_FILE, _TOO_LARGE = 3, 4, 5

# Takes $size bytes of input into $part, in the current directory. Parts left by a power cut go first.
RECEIVE = f"""
for old in {PART_PREFIX}*; do [ -O "$old" ] && ! kill -0 "${{old##*-}}" 2>/dev/null && rm -f "$old"; done
part={PART_PREFIX}$$
trap '[ -e "$part" ] && rm -f "$part"' EXIT; trap 'exit 1' HUP INT PIPE TERM
[ -e "$part" ] && rm -f "$part"
umask 077; set -C
cat > "$part" || exit 1
got=$(stat -c %s "$part" 2>/dev/null || wc -c < "$part")
[ $got = "$size" ] || {{ echo "only $got of $size bytes arrived" >&2; exit 1; }}
"""

_PUT = f"""
size=$3 mode=$4
[ -d "$1" ] || mkdir -p "$1" || exit 1
cd "$1" || exit 1
[ -d "$2" ] && {{ echo "it is a directory" >&2; exit 1; }}
{RECEIVE}
chmod "$mode" "$part" && mv -f "$part" "./$2"
"""

# Shared memory objects on QNX are not regular files, yet read like them; so this lists what is refused.
_GET = f"""
[ -e "$1" ] || {{ ls -dL "$1" >&2; exit {_NOT_FOUND}; }}
if [ -d "$1" ] || [ -c "$1" ] || [ -b "$1" ] || [ -p "$1" ] || [ -S "$1" ]; then exit {_NOT_A_FILE}; fi
size=$(stat -L -c %s "$1" 2>/dev/null)
[ "${{size:-0}}" -gt "$2" ] 2>/dev/null && {{ echo "$size" >&2; exit {_TOO_LARGE}; }}
exec cat "$1"
"""


def shell(script: str, *arguments: str) -> list[str]:
    """Returns an argv in which `arguments` reach the script as $1, $2 and so on, and never as code."""
    return ["sh", "-c", script, "sh", *arguments]


class ShellTransport(Transport):
    """A transport that copies files with the target's shell."""

    async def put(self, local: Path, remote: str, *, mode: int = 0o644) -> None:
        directory, name = posixpath.split(remote)
        with opened(local) as file:
            size = os.fstat(file.fileno()).st_size
            argv = shell(_PUT, directory or ".", name, str(size), f"{mode:o}")
            result = await send(self, argv, file, COPY_TIMEOUT_S)
        if not result.ok:
            hint = "Check the path, its permissions and the free space on the target."
            raise WorkbenchError("copy_failed", f"Cannot write {remote}: {result.complaint}", hint)

    async def get(self, remote: str, local: Path, *, max_bytes: int) -> None:
        with draft_beside(local) as file:
            await receive(self, remote, file, max_bytes, COPY_TIMEOUT_S)
            os.replace(file.name, local)


async def send(transport: Transport, argv: Sequence[str], file: IO[bytes], timeout_s: float) -> CommandResult:
    """Runs `argv` with `file` as its input."""
    out, err = BoundedOutput(65536), BoundedOutput(65536)

    async def feed(channel: Channel) -> None:
        while chunk := await asyncio.to_thread(file.read, CHUNK_BYTES):
            await channel.write(chunk)
        channel.close_input()

    async def listen(channel: Channel) -> None:
        await together(out.drain(channel.stdout), err.drain(channel.stderr))
        feeding.cancel()  # A command that refuses early reads no more.

    async with _deadline(timeout_s), transport.open(argv, "brief") as channel:
        feeding = asyncio.ensure_future(feed(channel))
        await together(listen(channel), _unless_cancelled(feeding))
        return CommandResult(await channel.wait(), bytes(out.data), bytes(err.data), 0)


async def _unless_cancelled(task: asyncio.Future[None]) -> None:
    try:
        await asyncio.wait([task])
    finally:
        task.cancel()
    if not task.cancelled():
        task.result()


async def receive(
    transport: Transport, remote: str, file: IO[bytes], max_bytes: int, timeout_s: float
) -> None:
    """Writes the whole of `remote` to `file`, or raises."""
    err = BoundedOutput(65536)

    async def save(channel: Channel) -> None:
        total = 0
        while chunk := await channel.stdout.read(4 * CHUNK_BYTES):
            if (total := total + len(chunk)) > max_bytes:
                raise too_large(remote, "more", max_bytes)
            await asyncio.to_thread(file.write, chunk)
        file.flush()

    async with _deadline(timeout_s), transport.open(shell(_GET, remote, str(max_bytes)), "brief") as channel:
        channel.close_input()
        await together(save(channel), err.drain(channel.stderr))
        result = CommandResult(await channel.wait(), b"", bytes(err.data), 0)
    if result.exit_code == _TOO_LARGE:
        raise too_large(remote, result.complaint, max_bytes)
    if result.exit_code == _NOT_A_FILE:
        hint = "Name a file. file_list shows what a directory holds."
        raise WorkbenchError("copy_failed", f"{remote} is not a regular file.", hint)
    if result.exit_code == _NOT_FOUND and "denied" not in result.complaint:
        raise WorkbenchError("file_not_found", f"{remote} does not exist.", "See what does with file_list.")
    if not result.ok:
        hint = "Check that the login may read it."
        raise WorkbenchError("copy_failed", f"Cannot read {remote}: {result.complaint}", hint)


@contextlib.contextmanager
def opened(local: Path) -> Iterator[IO[bytes]]:
    try:
        if local.exists() and not local.is_file():
            raise WorkbenchError("copy_failed", f"{local} is not a regular file.", "Name a file.")
        with local.open("rb") as file:
            yield file
    except FileNotFoundError as error:
        raise WorkbenchError("file_not_found", f"{local} does not exist.", "Check the path.") from error
    except OSError as error:
        message = f"Cannot read {local}: {error.strerror}."
        raise WorkbenchError("copy_failed", message, "Check its permissions.") from error


@contextlib.contextmanager
def draft_beside(local: Path) -> Iterator[IO[bytes]]:
    """Gives a private file to rename onto `local`. It is removed if it is still there at the end."""
    try:
        local.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned_drafts(local.parent)
        # The lock shows other copies from this host that it is in use, and the pid shows RECEIVE.
        with tempfile.NamedTemporaryFile(
            dir=local.parent, prefix=PART_PREFIX, suffix=f"-{os.getpid()}", delete=False
        ) as file:
            with contextlib.suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_EX)
            try:
                yield file
            finally:
                Path(file.name).unlink(missing_ok=True)
    except OSError as error:
        hint = "Check the folder's permissions and the free space."
        raise WorkbenchError("copy_failed", f"Cannot write {local}: {error.strerror}.", hint) from error


def _remove_abandoned_drafts(folder: Path) -> None:
    """Removes a killed workbench's drafts. A name of digits alone is RECEIVE's, which holds no lock."""
    for draft in folder.glob(f"{PART_PREFIX}*[!0-9]*"):
        with contextlib.suppress(OSError):
            status = draft.lstat()
            if stat.S_ISREG(status.st_mode) and status.st_uid == os.getuid():
                with draft.open("r+b") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    draft.unlink()


@contextlib.asynccontextmanager
async def _deadline(timeout_s: float) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(timeout_s):
            yield
    except TimeoutError:
        hint = "Nothing was replaced. Check the link and try again."
        raise WorkbenchError("timeout", f"The transfer took over {timeout_s:g} s.", hint) from None


def too_large(path: str, size: int | str, limit: int, hint: str = "Raise the limit.") -> WorkbenchError:
    return WorkbenchError("file_too_large", f"{path} has {size} bytes; the limit is {limit}.", hint)
