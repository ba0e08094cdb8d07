"""Talks to a gdb in its machine interface, MI: commands with their replies, and the events between them."""

import asyncio
import itertools
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pygdbmi.gdbmiparser import parse_response

from qnx_workbench.debugger.printers.loading import printer_commands
from qnx_workbench.host.commands import Reader
from qnx_workbench.model.errors import WorkbenchError

MAX_OUTPUT_BYTES = 32 * 1024 * 1024
MAX_WARNINGS = 200
START_TIMEOUT_S = 60
_PARSED_ON_THE_LOOP_BYTES = 16 * 1024

_NO_CALLS = "may-call-functions off"
# Older gdbs lack some of these, and refuse only those.
_SETTINGS = (
    "auto-load off",
    "debuginfod enabled off",
    _NO_CALLS,
    "write off",
    "confirm off",
    "index-cache enabled off",
    "print frame-arguments none",
    "print elements 200",
    "print max-depth 4",
    "print static-members off",
    "print asm-demangle on",
    "print sevenbit-strings on",
    "max-value-size 65536",
    "python print-stack none",
)


@dataclass(frozen=True, slots=True)
class GdbReply:
    fields: dict[str, Any]
    error: str | None = None
    printed: str = ""
    """What a command of gdb's own console printed."""


@dataclass(frozen=True, slots=True)
class GdbEvent:
    """What gdb said unasked. Besides MI's own names there are `log`, `error` and `ended`, with a `msg`."""

    name: str
    fields: dict[str, Any]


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


def console(command: str) -> str:
    """Returns a command of gdb's own console as one of MI's."""
    return f"-interpreter-exec console {quote(command)}"


def as_console(command: str) -> str:
    """Returns one of the MI commands that load a core as a person would type it. Any other stays as it is."""
    names = {"-gdb-set": "set", "-file-exec-and-symbols": "file", "-target-select": "target"}
    name, _, rest = command.partition(" ")
    if name == "-interpreter-exec":
        return rest.removeprefix("console ").strip('"')
    return f"{names.get(name, name)} {rest}".rstrip()


class Mi:
    """One conversation with a gdb, wherever that runs. A task reads all that it says."""

    def __init__(
        self, write: Callable[[bytes], None], output: Reader, complaint: Callable[[], Awaitable[str]]
    ) -> None:
        self.warnings: list[str] = []
        self.on_event: Callable[[GdbEvent], None] = lambda event: None
        self.may_call = True
        """Whether an expression could call into a live process. gdb has had a guard since version 9."""
        self.failure: WorkbenchError | None = None
        self._write = write
        self._output = output
        self._complaint = complaint
        self._tokens = itertools.count(1)
        self._awaited: dict[int, asyncio.Future[GdbReply | WorkbenchError]] = {}
        self._printed: list[str] = []
        self._received = 0
        self._reading = asyncio.create_task(self._read())

    async def set_up(self, *settings: str) -> None:
        """Confines gdb, and gives it the printers of C++'s standard types."""
        commands = [f"-gdb-set {setting}" for setting in (*_SETTINGS, *settings)]
        try:
            async with asyncio.timeout(START_TIMEOUT_S):
                scripts = map(console, await asyncio.to_thread(printer_commands))
                replies = await self.ask_all([*commands, *scripts, "-enable-pretty-printing"])
        except TimeoutError as error:
            raise GdbEnded(f"gdb did not answer in {START_TIMEOUT_S} s.") from error
        self.may_call = replies[_SETTINGS.index(_NO_CALLS)].error is not None
        self.warnings.clear()

    async def ask(self, command: str) -> GdbReply:
        return (await self.ask_all([command]))[0]

    async def ask_all(self, commands: list[str]) -> list[GdbReply]:
        """Returns a reply for each command. It sends them all before reading, to save round trips."""
        if self.failure:
            raise self.failure
        loop, self._received = asyncio.get_running_loop(), 0
        awaited = {next(self._tokens): loop.create_future() for _ in commands}
        self._awaited |= awaited
        lines = (f"{token}{command}\n" for token, command in zip(awaited, commands, strict=True))
        self._write("".join(lines).encode())
        replies = []
        for future in awaited.values():
            if isinstance(reply := await future, WorkbenchError):
                raise reply
            replies.append(reply)
        return replies

    async def until_ended(self) -> None:
        await asyncio.wait([self._reading])

    async def aclose(self) -> None:
        self._reading.cancel()
        self.fail(GdbEnded("gdb was ended."))

    def fail(self, failure: WorkbenchError) -> None:
        """Makes every command raise `failure`, also those that await their replies."""
        if not self.failure:
            self.failure = failure
            for future in self._awaited.values():
                if not future.done():
                    future.set_result(failure)
            self.on_event(GdbEvent("ended", {"msg": failure.message}))

    async def _read(self) -> None:
        try:
            while True:
                line = await self._line()
                if line.startswith(("(gdb)", "@")):
                    continue
                is_short = len(line) < _PARSED_ON_THE_LOOP_BYTES
                record = parse_response(line) if is_short else await asyncio.to_thread(parse_response, line)
                self._take(record)
        except WorkbenchError as error:
            self.fail(error)
        except (ValueError, RecursionError) as error:
            self.fail(GdbEnded(f"gdb's answer could not be read: {str(error)[:100]}"))

    def _take(self, record: dict[str, Any]) -> None:
        payload = record["payload"]
        match record["type"]:
            case "console":
                self._printed.append(payload)
            case "log":
                if payload.startswith("warning: ") and len(self.warnings) < MAX_WARNINGS:
                    self.warnings.append(payload.removeprefix("warning: ").strip())
                self.on_event(GdbEvent("log", {"msg": payload}))
            case "notify":
                self._received = 0 if record["message"] == "stopped" else self._received
                self.on_event(GdbEvent(record["message"], payload or {}))
            case "result":
                self._take_result(record["token"], record["message"] == "error", payload or {})

    def _take_result(self, token: int | None, is_error: bool, fields: dict[str, Any]) -> None:
        printed, self._printed = "".join(self._printed), []
        future = self._awaited.pop(token or 0, None)
        if future and not future.done():
            error = fields.get("msg", "failed") if is_error else None
            future.set_result(GdbReply({} if is_error else fields, error, printed))
        elif is_error and not future:
            # A command that was answered with `running` can still fail, and then no stop follows.
            self.on_event(GdbEvent("error", fields))

    async def _line(self) -> str:
        try:
            line = await self._output.readline()
            # A running program's threads may come and go without end.
            self._received += 0 if line.startswith((b"=", b"*")) else len(line)
        except ValueError:  # One line overran the stream's buffer.
            line, self._received = b"", MAX_OUTPUT_BYTES
        if self._received >= MAX_OUTPUT_BYTES:
            hint = "Ask for less: lower max_frames and locals_frames, or name a member of the value."
            raise WorkbenchError("gdb_failed", "gdb's answer was too long.", hint)
        if not line.endswith(b"\n"):
            complaint = await self._complaint()
            raise GdbEnded(f"gdb ended before it answered{': ' + complaint if complaint else '.'}")
        return line.decode(errors="replace").rstrip()
