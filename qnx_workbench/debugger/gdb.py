"""Starts one confined gdb process and talks to it in its machine interface, MI."""

import asyncio
import contextlib
import itertools
import os
import resource
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pygdbmi.gdbmiparser import parse_response

from qnx_workbench.host.commands import BoundedOutput, end_command, start_command
from qnx_workbench.host.files import discard_tree, make_private_directory
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.platforms.toolchain import Debugger

MAX_OUTPUT_BYTES = 32 * 1024 * 1024
MAX_MEMORY_BYTES = 8 * 1024**3
START_TIMEOUT_S = 60
_PARSED_ON_THE_LOOP_BYTES = 16 * 1024

# Older gdbs lack some of these, and refuse only those.
_SETTINGS = (
    "auto-load off",
    "debuginfod enabled off",
    "may-call-functions off",
    "write off",
    "confirm off",
    "index-cache enabled off",
    "sysroot root",
    "solib-search-path search",
    "debug-file-directory debug",
    "print frame-arguments none",
    "print elements 200",
    "print max-depth 4",
    "print static-members off",
    "print asm-demangle on",
    "print sevenbit-strings on",
    "max-value-size 65536",
)
_LIMITS = {resource.RLIMIT_FSIZE: 0, resource.RLIMIT_CORE: 0, resource.RLIMIT_DATA: MAX_MEMORY_BYTES}


@dataclass(frozen=True, slots=True)
class GdbReply:
    fields: dict[str, Any]
    error: str | None = None


class GdbEnded(WorkbenchError):
    """gdb died or did not start, so a new one may do better."""

    def __init__(self, message: str) -> None:
        super().__init__("gdb_failed", message, "Try again; a new gdb is started each time.")


def quote(text: str) -> str:
    """Quotes `text` as one argument of an MI command."""
    safe = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}"
        for byte in os.fsencode(text)
    )
    return f'"{"".join(safe)}"'


def pid_namespace() -> str:
    """Returns the id of this process's pid namespace. A workbench in a container has pids of its own."""
    return str(os.stat("/proc/self/ns/pid").st_ino)


class Gdb:
    """One gdb process with a private folder, named PID-NAMESPACE-RANDOM.

    Files reach gdb as links with fixed names in `folder`, so no path ever becomes part of a command.
    """

    def __init__(self, process: asyncio.subprocess.Process, folder: Path) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.folder = folder
        self.warnings: list[str] = []
        self._process = process
        self._stdin, self._stdout = process.stdin, process.stdout
        self._stderr = BoundedOutput(4096)
        self._draining = asyncio.create_task(self._stderr.drain(process.stderr))
        self._tokens = itertools.count(1)
        self._received = 0

    @classmethod
    async def start(cls, debugger: Debugger, parent: Path) -> "Gdb":
        prefix = f"{os.getpid()}-{pid_namespace()}-"
        folder = Path(tempfile.mkdtemp(prefix=prefix, dir=make_private_directory(parent)))
        environment = {**debugger.environment, "LC_ALL": "C", "DEBUGINFOD_URLS": ""}
        # mi2 is the one version that the gdbs of QNX 7, QNX 8 and current Linux all speak.
        argv = [debugger.program, "-nx", "-q", "--interpreter=mi2"]
        async with contextlib.AsyncExitStack() as on_failure:
            on_failure.callback(discard_tree, folder)
            gdb = cls(await start_command(argv, cwd=folder, env=environment), folder)
            on_failure.push_async_callback(gdb.aclose)
            try:
                async with asyncio.timeout(START_TIMEOUT_S):
                    await gdb.ask_all([f"-gdb-set {setting}" for setting in _SETTINGS])
            except TimeoutError as error:
                raise GdbEnded(f"{debugger.program} did not answer in {START_TIMEOUT_S} s.") from error
            # Only now, because a wrapper script may write files as it starts gdb.
            for kind, limit in _LIMITS.items():
                with contextlib.suppress(OSError, ValueError):
                    resource.prlimit(gdb.pid, kind, (limit, limit))
            gdb.warnings.clear()
            on_failure.pop_all()
        return gdb

    @property
    def pid(self) -> int:
        return self._process.pid

    async def ask(self, command: str) -> GdbReply:
        return (await self.ask_all([command]))[0]

    async def ask_all(self, commands: list[str]) -> list[GdbReply]:
        """Returns a reply for each command. It sends them all before reading, to save round trips."""
        tokens = [next(self._tokens) for _ in commands]
        lines = (f"{token}{command}\n" for token, command in zip(tokens, commands, strict=True))
        if not self._stdin.is_closing():
            self._stdin.write("".join(lines).encode())
        return [await self._reply(token) for token in tokens]

    async def aclose(self) -> None:
        self._draining.cancel()
        await end_command(self._process)
        await asyncio.to_thread(discard_tree, self.folder)

    async def _reply(self, token: int) -> GdbReply:
        while True:
            line = await self._line()
            if line.startswith('&"warning: '):
                self.warnings.append(parse_response(line)["payload"].removeprefix("warning: ").strip())
            elif line.startswith(f"{token}^"):
                is_short = len(line) < _PARSED_ON_THE_LOOP_BYTES
                record = parse_response(line) if is_short else await asyncio.to_thread(parse_response, line)
                fields = record["payload"] or {}
                is_error = record["message"] == "error"
                return GdbReply({}, fields.get("msg", "failed")) if is_error else GdbReply(fields)

    async def _line(self) -> str:
        try:
            line = await self._stdout.readline()
            self._received += len(line)
        except ValueError:  # One line overran the stream's buffer.
            line, self._received = b"", MAX_OUTPUT_BYTES
        if self._received >= MAX_OUTPUT_BYTES:
            hint = "Ask for less: lower max_frames and locals_frames, or name a member of the value."
            raise WorkbenchError("gdb_failed", "gdb's answer was too long.", hint)
        if not line.endswith(b"\n"):
            await asyncio.wait([self._draining], timeout=1)
            complaint = self._stderr.data.decode(errors="replace").strip()[-300:]
            raise GdbEnded(f"gdb ended before it answered{': ' + complaint if complaint else '.'}")
        return line.decode(errors="replace").rstrip()
