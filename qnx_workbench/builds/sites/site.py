"""Runs a build's commands and collects what they print. Callers speak of host paths; a site translates."""

import asyncio
import contextlib
import os
import re
import signal
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path

from qnx_workbench.host.commands import Reader, end_command, start_command, still_has_group
from qnx_workbench.host.files import discard_tree
from qnx_workbench.host.tasks import within
from qnx_workbench.platforms.toolchain import Toolchain

MAX_HEAD_BYTES = 8 * 1024 * 1024
MAX_TAIL_LINES = 200
MAX_TAIL_LINE_CHARACTERS = 4000
STOP_GRACE_S = 2
# Messages are parsed, so they must be in English, with plain quotes and no colour.
PLAIN_MESSAGES = {
    "LC_ALL": "C",
    "LANGUAGE": "C",
    "GCC_COLORS": "",
    "CLICOLOR_FORCE": "0",
    "GCC_EXTRA_DIAGNOSTIC_OUTPUT": "fixits-v2",
}


class Transcript:
    """Collects whole lines from a command's streams in order. Of a flood, it keeps the start and the end."""

    def __init__(self, on_line: Callable[[str], None] | None = None) -> None:
        self._head: list[str] = []
        self._tail: deque[str] = deque(maxlen=MAX_TAIL_LINES)
        self._room = MAX_HEAD_BYTES
        self._on_line = on_line

    @property
    def text(self) -> str:
        return "\n".join((*self._head, *self._tail))

    async def drain(self, *readers: Reader) -> None:
        await asyncio.gather(*map(self._drain_one, readers))

    async def _drain_one(self, reader: Reader) -> None:
        pending = b""
        while chunk := await reader.read(65536):
            *lines, pending = (pending + chunk).split(b"\n")
            pending = pending[:MAX_HEAD_BYTES]
            for line in lines:
                self._add(line)
            # A reader with data in hand does not yield by itself.
            await asyncio.sleep(0)
        if pending:
            self._add(pending)

    def _add(self, data: bytes) -> None:
        line = data.decode(errors="replace")
        self._room -= len(data) + 1
        if self._room >= 0:
            self._head.append(line)
        else:
            self._tail.append(line[:MAX_TAIL_LINE_CHARACTERS])
        if self._on_line:
            self._on_line(line)


class Site:
    """The machine that runs a build's commands. This is the host; `TargetSite` replaces each method."""

    target_name: str | None = None
    path_flags: tuple[str, ...] = ()
    """Compiler flags that make debug information name host paths."""

    def __init__(self, toolchain: Toolchain) -> None:
        self.toolchain = toolchain

    def path(self, path: Path) -> str:
        """`path` as commands at this site know it."""
        return str(path)

    def with_host_paths(self, text: str) -> str:
        return text

    def variable(self, name: str) -> str:
        """A variable that commands here inherit, or nothing."""
        return self.toolchain.environment.get(name, "")

    async def run(
        self, argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], transcript: Transcript
    ) -> int:
        """Runs a command and returns its exit status. Cancelling ends the command and its children."""
        environment = _outside_any_make({**self.toolchain.environment, **PLAIN_MESSAGES, **env})
        process = await start_command(argv, cwd=cwd, env={**environment, "PWD": str(cwd)}, end=_stop)
        try:
            assert process.stdin and process.stdout and process.stderr
            process.stdin.close()
            await transcript.drain(process.stdout, process.stderr)
            return await process.wait()
        except BaseException:
            await _stop(process)
            raise

    async def send(self, files: Iterable[Path], *, folders: Collection[Path] = ()) -> None:
        """Brings `files` up to date here. Under `folders`, what was sent before and is not listed goes."""

    async def make_folder(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)

    async def write(self, path: Path, text: str) -> None:
        """Writes a small file here, with its parents, unless it already says that."""
        data = os.fsencode(text)
        # A new time stamp would have the project configured again.
        if not path.is_file() or path.read_bytes() != data:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            path.write_bytes(data)

    async def read(self, folder: Path, pattern: str) -> str:
        """The joined text of the files that match `pattern`: our own shell patterns, separated by spaces."""
        files = (path for name in pattern.split() for path in sorted(folder.glob(name)) if path.is_file())
        return os.fsdecode(await asyncio.to_thread(b"".join, map(Path.read_bytes, files)))

    async def fetch(self, paths: Collection[Path], *, folders: Collection[Path] = ()) -> None:
        """Brings the binaries among `paths`, and under `folders`, to the host."""

    async def remove(self, path: Path) -> None:
        """Deletes a file or a folder that the workbench made here."""
        if path.is_dir():
            await asyncio.to_thread(discard_tree, path)
        else:
            path.unlink(missing_ok=True)


def _outside_any_make(environment: dict[str, str]) -> dict[str, str]:
    """Drops an outer make's job server, which the workbench cannot pass on, but keeps the SDP's -I."""
    flags = " ".join(re.findall(r"(?:^|(?<= ))-I ?(?:\\.|\S)+", environment.get("MAKEFLAGS", "")))
    kept = {name: environment[name] for name in environment.keys() - {"MAKEFLAGS", "MAKELEVEL", "MFLAGS"}}
    return kept | {"MAKEFLAGS": flags} if flags else kept


async def _stop(process: asyncio.subprocess.Process) -> None:
    """Ends a command and its children. SIGTERM comes first, so a build tool deletes half-written files."""
    if not still_has_group(process):
        return await end_command(process)
    try:
        with contextlib.suppress(ProcessLookupError, PermissionError, TimeoutError):
            os.killpg(process.pid, signal.SIGTERM)
            await within(process.wait(), STOP_GRACE_S)
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        await end_command(process)
