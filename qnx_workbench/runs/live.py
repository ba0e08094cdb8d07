"""A run in progress: what its runner has said, the orders that it takes, and the storing of its output."""

import asyncio
import contextlib
import secrets
import time
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path

from qnx_workbench.host.context import Host
from qnx_workbench.model.calls import Actor
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.events import RunChanged
from qnx_workbench.model.results.runs import ChildResult, RunRecord
from qnx_workbench.model.runs import STREAM_NAMES, OutputChunk, OutputName, with_services
from qnx_workbench.model.streams import OUTPUT
from qnx_workbench.runs.endings import ending_unseen, read_ending, read_failure
from qnx_workbench.runs.exact import EXACT_EVENTS, ExactStreams
from qnx_workbench.runs.loans import Loans
from qnx_workbench.runs.output import OutputCopy, Piece
from qnx_workbench.targets.runner.channel import Pipe, RunnerChannel
from qnx_workbench.targets.runner.frames import PROTOCOL_VERSION, RunnerFrame
from qnx_workbench.targets.target import Target

SAMPLE_TIMEOUT_S = 3
STACKS_TIMEOUT_S = 8
LAST_LOOK_TIMEOUT_S = 10
KILL_TIMEOUT_S = 10
KEYS_TIMEOUT_S = 10
MAX_UNASKED_SCANS = 40
_LATEST: dict[str, OutputName] = {f"latest_{name}": name for name in STREAM_NAMES}
_ENDS: dict[str, OutputName] = {f"end_{name}": name for name in STREAM_NAMES} | _LATEST
REFILL_RETRY_S = 1.0
REFILL_GIVE_UP_S = 3600
"""How long after a run's end its output may wait for room on the host's disk."""


def _size_in_spool(frame: RunnerFrame) -> int:
    """Returns how far the frame moves a reader's offset. Some output is sent beside the spool."""
    return 0 if frame.name in _LATEST or frame.name in EXACT_EVENTS else len(frame.header) + len(frame.data)


class Run:
    """One program under its runner, from its start until it has been explained and stored."""

    def __init__(self, host: Host, record: RunRecord, *, can_log: bool = True) -> None:
        self._host = host
        self._changed = asyncio.Event()
        self._awaited_scan: asyncio.Future[bytes] | None = None
        self._awaited_keys: dict[int, str | None] = {}
        self._caught_up: deque[int] = deque(maxlen=64)
        # A background run that is found again has its spool read from the start.
        self.record = replace(record, failures=())
        self.can_log = can_log
        self.output = {name: OutputCopy(Path(record.directory), name) for name in STREAM_NAMES}
        self.excerpts: list[Piece] = []
        """The parts of stderr around what looks like a sanitizer's report."""
        self.heard = False
        """Whether it has printed its `ready_output`."""
        self.first_status: int | None = None
        """Of a run that waits for children: the status of the program itself, once that has exited."""
        self.children: list[ChildResult] = []
        """The crashed children that have been reported on so far, which happens under `explaining`."""
        self.explaining = asyncio.Lock()
        self.pipe: Pipe | None = None
        self.target: Target | None = None
        """The connection that `pipe` is on. A background run may outlive many."""
        self.spool_offset = 0
        self.link_problem: WorkbenchError | None = None
        self.unasked_scans: deque[bytes] = deque(maxlen=MAX_UNASKED_SCANS)
        """The listings taken as the program exited, or at a deadline that no workbench saw."""
        self.stacks: RunnerFrame | None = None
        self.dumping = asyncio.Lock()
        """Held for each dump, since an answer does not say which order it is for."""
        self.loans = Loans(self._order, self.wait_until, lambda: self.ended)
        self.exact = ExactStreams(self._order)
        self.is_observed = False
        self.awaits_last_look = False
        """A person is about to stop it, and waits for its observer to look for a deadlock first."""
        self.at_deadline = False
        self.survived = False
        self.runner_has_gone = False
        self.concluded = False
        self.is_shown = not (record.in_tree or record.in_sweep)
        self.on_show: list[Callable[[], None]] = []
        """Tells the screens of what belongs to a run that they have not been told of, such as its crash."""

    @property
    def id(self) -> str:
        return self.record.run_id

    @property
    def ended(self) -> bool:
        return self.record.state != "running"

    @property
    def is_stored(self) -> bool:
        """Returns False while the host's disk refuses a part of the output."""
        return all(copy.is_stored for copy in self.output.values())

    def update(self, record: RunRecord) -> None:
        self.record = record
        if self.is_shown:
            self._host.publish(RunChanged(self.record.summary))
        self.notify()

    def show(self) -> None:
        """Tells the screens of a run of tests or of a sweep, with its output so far. It is then kept."""
        if not self.is_shown:
            self.is_shown = True
            self.update(self.record)
            said = (OutputChunk(stream=name, text=copy.outline) for name, copy in self.output.items())
            self._show([chunk for chunk in said if chunk.text])
            for tell in self.on_show:
                tell()

    def notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def wait_until(self, condition: Callable[[], object], timeout_s: float | None) -> bool:
        if not condition():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(timeout_s):
                    while not condition():
                        await self._changed.wait()
        return bool(condition())

    async def listen(self, pipe: Pipe) -> None:
        """Takes in the runner's frames until the run ends, the runner has gone or the pipe ends."""
        self.pipe, self.link_problem = pipe, None
        self.notify()
        while not (self.ended or self.runner_has_gone) and (frame := await pipe.read()):
            self.spool_offset += _size_in_spool(frame)
            self._take(frame)
            self.notify()

    def may_have_stored(self, assignment: str) -> bool:
        """Returns whether NAME=value's value, or a secret part of it, may be in stored output or a core."""
        value = assignment.partition("=")[2].encode(errors="replace")
        # A URL's password or a quoted key may be printed alone.
        if self.record.left_a_core or any(mark in value for mark in (b"://", b'"', b"'")):
            return True
        return any(copy.may_hold(value) for copy in self.output.values())

    def end_unseen(self, reason: str, remains: str | None = None) -> None:
        duration_ms = round((time.time() - self.record.started_at) * 1000)
        sizes = {name: copy.size for name, copy in self.output.items()}
        self._end(ending_unseen(reason, remains, duration_ms, sizes))

    async def scan(self) -> bytes | None:
        """Asks the runner for a listing of the program's threads. Returns None if none comes in time."""
        awaited = self._awaited_scan = asyncio.get_running_loop().create_future()
        await self._order(RunnerFrame("sample"))
        await self.wait_until(lambda: awaited.done() or self.ended, SAMPLE_TIMEOUT_S)
        self._awaited_scan = None
        return awaited.result() if awaited.done() else None

    async def dump(self, pids: Collection[int] = (), *, goes_on: bool = False) -> RunnerFrame | None:
        """Has the runner write cores of `pids`, or of every live process. `goes_on` disturbs none of them."""
        earlier = self.stacks
        await self._order(RunnerFrame.of("stacks", [("goes_on", goes_on), *(("pid", pid) for pid in pids)]))
        await self.wait_until(lambda: self.stacks is not earlier or self.ended, STACKS_TIMEOUT_S)
        return None if self.stacks is earlier and not self.ended else self.stacks

    async def send_keys(self, keys: bytes) -> str | None:
        """Returns the runner's answer, `taken`, `full` or `closed`, or None if none comes in time."""
        # Not a count, since a background run's spool also holds the answers to an earlier workbench.
        number = secrets.randbits(48)
        self._awaited_keys[number] = None
        try:
            await self._order(RunnerFrame("keys", number, keys))
            await self.wait_until(lambda: self._awaited_keys[number] or self.ended, KEYS_TIMEOUT_S)
            return self._awaited_keys[number]
        finally:
            del self._awaited_keys[number]

    async def catch_up(self) -> None:
        """Waits until what the program has printed so far has arrived."""
        number = secrets.randbits(48)
        await self._order(RunnerFrame("catch_up", number))
        await self.wait_until(
            lambda: number in self._caught_up or self.ended or not self.pipe, SAMPLE_TIMEOUT_S
        )

    async def allow_last_look(self) -> None:
        """Gives the run's observer time to find a deadlock, and to take its stacks, before a stop."""
        await self.loans.recall_all("stopped")
        self.awaits_last_look = True
        self.notify()
        try:
            await self.wait_until(
                lambda: self.ended or not (self.is_observed and self.awaits_last_look), LAST_LOOK_TIMEOUT_S
            )
        finally:
            self.awaits_last_look = False

    async def adopt(self, parents: Mapping[int, int]) -> None:
        """Tells the runner of descendants, each with its parent. Parents must come first."""
        fields = (pair for pid, parent in parents.items() for pair in (("pid", pid), ("parent", parent)))
        await self._order(RunnerFrame.of("adopt", fields))

    def note_stopper(self, actor: Actor) -> None:
        """Notes who is about to stop or signal it, so that whoever started it can be told."""
        if not self.ended:
            is_own = actor.name == self.record.started_by
            self.record = replace(self.record, stopped_by=None if is_own else actor.public_name)

    async def send_signal(self, name: str) -> None:
        """Signals the program, and returns once the runner has done that."""
        await self._order(RunnerFrame.of("signal", [("name", name)]))
        await self.catch_up()

    async def order_stop(self, reason: str, signal: str | None = None, grace_s: float = 0) -> None:
        """Tells the runner to send `signal`, and SIGKILL after `grace_s`."""
        await self.loans.recall_all("stopped")
        fields = [("reason", reason), ("signal", signal), ("grace_ms", str(round(grace_s * 1000)))]
        await self._order(RunnerFrame.of("stop", fields))

    async def stop(self, reason: str, signal: str | None = None, grace_s: float = 0) -> bool:
        """Stops the run, and returns whether the runner confirmed the end in time."""
        await self.order_stop(reason, signal, grace_s)
        return await self.wait_until(lambda: self.ended, grace_s + KILL_TIMEOUT_S)

    async def _order(self, frame: RunnerFrame) -> None:
        if self.pipe and not self.ended:
            await self.pipe.write(frame.encode())

    def _take(self, frame: RunnerFrame) -> None:
        match frame.name:
            case "spool" if frame.number > PROTOCOL_VERSION:
                message = f"{self.id} was started by a newer qnx-workbench."
                raise WorkbenchError("unsupported", message, "Upgrade to follow it.")
            case "started":
                said = frame.fields()
                started = replace(self.record, pid=int(said["pid"]), runner_pid=int(said["runner_pid"]))
                self.update(replace(started, interactive=said.get("interactive") == "1"))
            case "typed" if frame.number in self._awaited_keys:
                self._awaited_keys[frame.number] = frame.data.decode(errors="replace")
            case "fatal":
                self.update(replace(self.record, failures=(*self.record.failures, read_failure(frame))))
            case "sample" if self._awaited_scan and not self._awaited_scan.done():
                self._awaited_scan.set_result(frame.data)
            case "sample" | "last_sample":
                self.unasked_scans.append(frame.data)
            case "stacks":
                self.stacks = frame
            case "loan":
                self.loans.take(frame)
            case "deadline":
                self.at_deadline = True
            case "gone":
                self.runner_has_gone = True
            case "end":
                self._end(frame)
            case _:
                self._take_output(frame)

    def _take_output(self, frame: RunnerFrame) -> None:
        piece, chunks = Piece(frame.number, frame.data), []
        match frame.name:
            case "excerpt":
                self.excerpts.append(piece)
            case "caught_up":
                self._caught_up.append(frame.number)
            case event if event in EXACT_EVENTS:
                self.exact.events.append(frame)
            case "exited":
                self.first_status = frame.number
            case "heard":
                self.heard = True
            case "stdout" | "stderr" as name:
                chunks = self.output[name].add_to_start(piece)
            case end if end in _ENDS:
                chunks = self.output[_ENDS[end]].add_to_end(piece)
        if chunks and self.is_shown:
            self._show(chunks)

    def _show(self, chunks: list[OutputChunk]) -> None:
        self._host.streams.get(OUTPUT, self.id).append(chunks)
        if label := self.record.label:
            shared = self._host.streams.get(OUTPUT, with_services(self.record.service_of or self.id))
            shared.append([replace(chunk, program=label) for chunk in chunks])

    def _end(self, frame: RunnerFrame) -> None:
        said = frame.fields()
        self.survived = "survived" in said
        self.exact.input_read = int(said.get("input_read", 0))
        kept = {name: copy.head_size for name, copy in self.output.items()}
        outcome, fields = read_ending(frame, self.record.pid, kept)
        finished = replace(self.record, state="finished", outcome=outcome, result=fields)
        omitted, interrupted = int(said.get("fatal_omitted", 0)), said.get("interrupted") == "1"
        self.update(replace(finished, failures_omitted=omitted, interrupted=interrupted))


async def keep_stored(run: Run, reach: Callable[[], Awaitable[RunnerChannel]]) -> None:
    """Fills in from the target's spool what a full disk refused, until all is stored or cannot be had."""
    offset, tries_left = 0, REFILL_GIVE_UP_S / REFILL_RETRY_S
    while tries_left > 0:
        await run.wait_until(lambda: run.ended or not run.is_stored, None)
        if run.is_stored:
            return
        await asyncio.sleep(REFILL_RETRY_S)
        tries_left -= run.ended
        with contextlib.suppress(WorkbenchError):
            offset, is_gone = await _copy_again(run, await reach(), offset)
            if is_gone:
                return
        run.notify()


async def _copy_again(run: Run, channel: RunnerChannel, offset: int) -> tuple[int, bool]:
    """Copies from the spool until all is stored or the disk refuses. Returns the offset, and if it ended."""
    if not all(copy.store_tail() for copy in run.output.values()) or run.is_stored:
        return offset, False
    async with channel.command("follow", run.record.remote_directory, str(offset)) as pipe:
        while not run.is_stored:
            frame = await pipe.answer()
            if frame.name in ("gone", "end"):
                return offset, True
            copy = next((copy for name, copy in run.output.items() if name == frame.name), None)
            if copy and not copy.store(Piece(frame.number, frame.data)):
                break
            offset += _size_in_spool(frame)
    return offset, False
