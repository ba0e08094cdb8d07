"""Drives a shim on a target. It takes commands on stdin, replies on stderr, and traces to stdout."""

import asyncio
import contextlib
import json
import re
from collections import deque
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import replace
from typing import Any, BinaryIO

from qnx_workbench.faults.grammar import encode
from qnx_workbench.faults.report import Tally
from qnx_workbench.faults.traces import LIMIT, exchanges_of, parse_record
from qnx_workbench.host.commands import Reader
from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import ErrorCode, WorkbenchError
from qnx_workbench.model.events import ShimChanged
from qnx_workbench.model.faults import Exchange, FaultsResult, RuleHits, ShimStatus
from qnx_workbench.model.streams import TRAFFIC
from qnx_workbench.transport.protocol import Channel, Transport

REPLY_TIMEOUT_S = 30
STOP_TIMEOUT_S = 15
REFRESH_S = 0.25
CANNOT_ATTACH = 2
MAX_ORDERS = 256
"""More than the requests that a shim can hold at once."""
MAX_UNSHOWN = 1000


def quote(text: str) -> str:
    """Returns `text` as a scenario's quoted string, which is one line."""
    escaped = re.sub(rb'[^ -~]|["\\]', lambda found: b"\\x%02x" % found[0][0], encode(text))
    return f'"{escaped.decode()}"'


async def _batches_of_lines(reader: Reader) -> AsyncIterator[list[bytes]]:
    """Yields the whole lines of each read, and drops one cut off at the end. The shim bounds them."""
    pieces: list[bytes] = []
    while chunk := await reader.read(65536):
        pieces.append(chunk)
        if b"\n" in chunk:
            *lines, rest = b"".join(pieces).split(b"\n")
            pieces = [rest]
            yield lines
            # A read of buffered data does not yield, and a busy client would starve the loop.
            await asyncio.sleep(0)


class Shim:
    """One shim process: its commands, its status and its trace. A `standing` one outlasts runs."""

    def __init__(
        self,
        host: Host,
        status: ShimStatus,
        *,
        launcher: tuple[str, ...],
        standing: bool,
        is_shown: bool = True,
    ) -> None:
        self.status = status
        self.launcher = launcher
        """The argv prefix with which a program sees this shim."""
        self.standing = standing
        self.tally = Tally()
        self.orders: asyncio.Queue[str] = asyncio.Queue(MAX_ORDERS)
        """What the shim holds a request for: LIMIT, or a rule's action on a service."""
        self._host = host
        self._unshown: deque[Exchange] | None = None if is_shown else deque(maxlen=MAX_UNSHOWN)
        self._channel: Channel | None = None
        self._opened = asyncio.Event()
        self._stale = asyncio.Event()
        self._asked: deque[asyncio.Future[dict[str, Any]]] = deque()
        self._last_error = ""
        self._failure: WorkbenchError | None = None
        self._announced = self._stopping = False
        self._task: asyncio.Task[None] | None = None

    @property
    def result(self) -> FaultsResult:
        tally, status = self.tally, self.status
        idle = [f"Line {rule.line} never acted: {rule.text}" for rule in status.rules if not rule.hits]
        if not status.requests:
            idle = [f"No request reached {status.path}. Does the program open that path?"]
        return FaultsResult(
            trace=status.trace or "",
            requests=max(status.requests, tally.requests),
            injected=tuple(tally.injected),
            injected_count=max(status.injected, tally.hits.total()),
            departures=tuple(tally.departures) if status.replaying else None,
            notes=(*filter(None, [status.problem]), *tally.notes, *idle[:10]) or None,
        )

    async def start(self, transport: Transport, argv: Sequence[str], scenario: str) -> None:
        """Starts the shim, and returns once it serves its path."""
        self._task = self._host.tasks.start(self._run(transport, argv))
        try:
            await self.command(f"load {quote(scenario)}")
        except BaseException:
            await self.stop()
            raise
        self._announced = True
        if self._unshown is None:
            self._host.publish(ShimChanged(self.status))

    def show(self) -> None:
        """Tells the screens of a sweep's shim, with the end of its traffic."""
        exchanges, self._unshown = self._unshown or (), None
        self._host.publish(ShimChanged(self.status))
        self._add_traffic(exchanges)

    def _add_traffic(self, exchanges: Iterable[Exchange]) -> None:
        if self._unshown is None:
            self._host.streams.get(TRAFFIC, self.status.id).append(list(exchanges))
        else:
            self._unshown.extend(exchanges)

    async def command(self, line: str) -> ShimStatus:
        try:
            async with asyncio.timeout(REPLY_TIMEOUT_S):
                await self._opened.wait()
                if self._channel is None:
                    raise self._why_ended()
                answered = asyncio.get_running_loop().create_future()
                self._asked.append(answered)
                await self._channel.write(f"{line}\n".encode())
                reply = await answered
        except TimeoutError:
            message = f"The shim over {self.status.path} did not answer within {REPLY_TIMEOUT_S} s."
            raise WorkbenchError("timeout", message, "Check the target, then stop the shim.") from None
        if not reply["ok"]:
            message = f"The shim refused line {reply['line']}: {reply['error']}."
            hint = "Its rules are as they were. Correct that line."
            raise WorkbenchError("invalid_scenario", message, hint)
        return self.status

    async def count_injected(self) -> int:
        """Asks how many faults have been injected, since `status` lags behind the traffic."""
        with contextlib.suppress(WorkbenchError):
            await self.command("status")
        return self.status.injected

    async def stop(self) -> None:
        """Stops the shim, and returns once its trace is whole."""
        self._stopping = True
        if self._task:
            if self._channel:
                self._channel.close_input()
                await asyncio.wait([self._task], timeout=STOP_TIMEOUT_S)
            self._task.cancel()
            await asyncio.wait([self._task])

    def set_problem(self, problem: str | None) -> None:
        self._set_status(replace(self.status, problem=problem))

    def _set_status(self, status: ShimStatus) -> None:
        before, self.status = self.status, status
        if self._announced and self._unshown is None and status != before:
            self._host.publish(ShimChanged(status))

    async def _run(self, transport: Transport, argv: Sequence[str]) -> None:
        tasks: list[asyncio.Task[None]] = []
        try:
            async with transport.open(argv) as channel:
                self._channel = channel
                self._opened.set()
                tasks = [asyncio.create_task(work) for work in (self._read_replies(channel), self._refresh())]
                await self._record(channel)
                await tasks[0]
                if (exit_status := await channel.wait()) != 0:
                    self._failure = self._explain(exit_status)
        except WorkbenchError as error:
            self._failure = error
        except OSError as error:
            message = f"Cannot write the trace {self.status.trace}: {error.strerror}."
            self._failure = WorkbenchError("copy_failed", message, "Free some space on the host.")
        finally:
            self._channel = None
            self._opened.set()
            for task in tasks:
                task.cancel()
            for answered in (future for future in self._asked if not future.done()):
                answered.set_exception(self._why_ended())
            problem = self._why_ended().message if self._failure or not self._stopping else None
            self._set_status(replace(self.status, running=False, problem=problem))
            await asyncio.gather(*tasks, return_exceptions=True)

    def _why_ended(self) -> WorkbenchError:
        message = f"The shim over {self.status.path} has stopped."
        return self._failure or WorkbenchError("remote_failed", message, "Start it again.")

    def _explain(self, exit_status: int) -> WorkbenchError:
        """Makes an error of the shim's last line on stderr, which gives a cause and then a next step."""
        if self._announced or not self._last_error:
            how = f"signal {-exit_status}" if exit_status < 0 else f"status {exit_status}"
            message = f"The shim over {self.status.path} ended with {how}. {self._last_error}".strip()
            return WorkbenchError("remote_failed", message, "Start it again.")
        cause, _, hint = self._last_error.partition(". ")
        code: ErrorCode = "unsupported" if exit_status == CANNOT_ATTACH else "remote_failed"
        if cause.startswith("cannot find"):
            code = "file_not_found"
        message = f"The shim on {self.status.target}: {cause.rstrip('.')}."
        return WorkbenchError(code, message, hint or "Correct that, and try again.")

    async def _record(self, channel: Channel) -> None:
        assert self.status.trace
        with open(self.status.trace, "ab") as trace:
            async for lines in _batches_of_lines(channel.stdout):
                await asyncio.to_thread(_append, trace, lines)
                exchanges: list[Exchange] = []
                for line in lines:
                    # A login script may print before the shim starts.
                    with contextlib.suppress(ValueError):
                        record = parse_record(line)
                        self.tally.add(record)
                        exchanges += exchanges_of(record)
                        order = LIMIT if record.get("control") == LIMIT else record.get("service")
                        if order and not self.orders.full():
                            self.orders.put_nowait(order)
                self._add_traffic(exchanges)
                self._stale.set()

    async def _read_replies(self, channel: Channel) -> None:
        async for lines in _batches_of_lines(channel.stderr):
            for line in (raw.decode(errors="replace") for raw in lines):
                if line.startswith('{"ok":'):
                    self._take_reply(json.loads(line))
                else:
                    self._last_error = line.removeprefix("shim: ")[:1000]

    def _take_reply(self, reply: dict[str, Any]) -> None:
        if reply["ok"]:
            rules = tuple(
                RuleHits(line=rule["line"], text=rule["text"], hits=rule["hits"]) for rule in reply["rules"]
            )
            status = replace(self.status, rules=rules, paused=reply["paused"])
            self._set_status(replace(status, requests=reply["requests"], injected=reply["injected"]))
        if self._asked and not (answered := self._asked.popleft()).done():
            answered.set_result(reply)

    async def _refresh(self) -> None:
        """Asks for the counters while there is traffic."""
        while True:
            await self._stale.wait()
            await asyncio.sleep(REFRESH_S)
            self._stale.clear()
            if not self._stopping:
                with contextlib.suppress(WorkbenchError):
                    await self.command("status")


def _append(trace: BinaryIO, lines: list[bytes]) -> None:
    trace.writelines(line + b"\n" for line in lines if line.startswith(b"{"))
    trace.flush()
