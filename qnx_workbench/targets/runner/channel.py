"""One lasting channel to a target's runner, which carries every run, upload and order."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Sequence

from qnx_workbench.host.tasks import BackgroundTasks
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.targets.runner.frames import (
    EXEC_FAILED,
    PROTOCOL_VERSION,
    RunnerFrame,
    RunnerVanished,
    read_frame,
    runner_failed,
    skip_to_greeting,
)
from qnx_workbench.targets.target import Target
from qnx_workbench.transport.protocol import Channel

IDLE_S = 30
ANSWER_TIMEOUT_S = 60
MAX_COMPLAINT_BYTES = 2000
CHUNK_BYTES = 256 * 1024


class Pipe:
    """One of the runner's commands on the channel. Each command's own limits bound its output."""

    def __init__(self, channel: Channel, number: int) -> None:
        self._channel = channel
        self._number = number
        self._output = asyncio.StreamReader()
        self._complaint = b""
        self._failure: WorkbenchError | None = None
        self.ended = False

    def why_ended(self) -> WorkbenchError:
        complaint = self._complaint.decode(errors="replace")
        kind = RunnerVanished if complaint.startswith(EXEC_FAILED) else WorkbenchError
        return runner_failed(complaint, kind)

    def receive(self, frame: RunnerFrame) -> None:
        if frame.name == "data":
            self._output.feed_data(frame.data)
        elif frame.name == "stderr":
            self._complaint = (self._complaint + frame.data)[-MAX_COMPLAINT_BYTES:]
        else:
            self.end()

    def end(self, failure: WorkbenchError | None = None) -> None:
        if not self.ended:
            self.ended, self._failure = True, failure
            self._output.feed_eof()

    async def read(self) -> RunnerFrame | None:
        """Returns the next frame, or None at the end. A lost channel raises, after all that had arrived."""
        frame = await read_frame(self._output)
        if frame is None and self._failure:
            raise self._failure
        return frame

    async def answer(self) -> RunnerFrame:
        try:
            async with asyncio.timeout(ANSWER_TIMEOUT_S):
                frame = await self.read()
        except TimeoutError:
            raise silence() from None
        if frame is None:
            raise self.why_ended()
        return frame

    async def write(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK_BYTES):
            await self._send("data", data[start : start + CHUNK_BYTES])

    async def close_input(self) -> None:
        await self._send("close", b"")

    async def _send(self, name: str, data: bytes) -> None:
        if self.ended:
            return
        try:
            async with asyncio.timeout(ANSWER_TIMEOUT_S):
                await self._channel.write(RunnerFrame(name, self._number, data).encode())
        except TimeoutError:
            self.end(silence())
        except WorkbenchError as error:
            self.end(error)


def silence() -> WorkbenchError:
    hint = "Check the link and the target. A busy thread of high priority can starve sshd."
    return WorkbenchError("timeout", "The runner on the target has stopped answering.", hint)


class RunnerChannel:
    """The channel to a runner, opened on first use and closed when idle. Closing ends every attached run."""

    def __init__(self, target: Target, tasks: BackgroundTasks, owner: str) -> None:
        self.target = target
        self.owner = owner
        """Stands for this workspace on the target, where it prunes only its own runs."""
        self._tasks = tasks
        self._numbers = itertools.count(1)
        self._pipes: dict[int, Pipe] = {}
        self._opening = asyncio.Lock()
        self._channel: Channel | None = None
        self._carrier: asyncio.Task[None] | None = None
        self._idle: asyncio.TimerHandle | None = None

    @property
    def is_open(self) -> bool:
        return self._channel is not None

    async def open(self, *words: str, launcher: Sequence[str] = (), first: bytes = b"") -> Pipe:
        """Starts one of the runner's commands, with `first` as the beginning of its input."""
        runner = await self.target.native("runner")
        async with self._opening:
            channel = self._channel or await self._connect(runner)
        number = next(self._numbers)
        pipe = self._pipes[number] = Pipe(channel, number)
        opening = RunnerFrame.of("open", (("arg", word) for word in (*launcher, runner, *words)), number)
        data = RunnerFrame("data", number, first).encode() if first else b""
        try:
            await channel.write(opening.encode() + data)
        except BaseException:
            self.close(pipe)
            raise
        return pipe

    def close(self, pipe: Pipe) -> None:
        """Ends the command's input, which is how it learns to end."""
        if not pipe.ended:
            self._tasks.start(pipe.close_input())

    @contextlib.asynccontextmanager
    async def command(self, *words: str, launcher: Sequence[str] = ()) -> AsyncIterator[Pipe]:
        pipe = await self.open(*words, launcher=launcher)
        try:
            yield pipe
        finally:
            self.close(pipe)

    async def _connect(self, runner: str) -> Channel:
        greeted: asyncio.Future[Channel] = asyncio.get_running_loop().create_future()
        carrier = self._carrier = self._tasks.start(self._carry(runner, greeted))
        try:
            async with asyncio.timeout(ANSWER_TIMEOUT_S):
                return await greeted
        except TimeoutError:
            raise silence() from None
        finally:
            if greeted.cancelled():
                carrier.cancel()

    async def _carry(self, runner: str, greeted: asyncio.Future[Channel]) -> None:
        failure = runner_failed("its link to the workbench closed")
        try:
            async with self.target.transport.open([runner, "serve"]) as channel:
                if not await skip_to_greeting(channel.stdout, RunnerFrame("hello", PROTOCOL_VERSION)):
                    said = (await channel.stderr.read(MAX_COMPLAINT_BYTES)).decode(errors="replace")
                    raise runner_failed(f"{runner} did not start: {said}", RunnerVanished)
                self._channel = channel
                greeted.set_result(channel)
                try:
                    await self._dispatch(channel)
                except WorkbenchError as error:
                    failure = error
                finally:
                    self._forget(channel, failure)
        except WorkbenchError as error:
            failure = runner_failed(error.message, RunnerVanished) if error.code == "tool_missing" else error
        finally:
            if not greeted.done():
                greeted.set_exception(failure)

    async def _dispatch(self, channel: Channel) -> None:
        while frame := await read_frame(channel.stdout):
            if (pipe := self._pipes.get(frame.number)) and not pipe.ended:
                pipe.receive(frame)
            if frame.name == "closed":
                self._pipes.pop(frame.number, None)
                if self._idle:
                    self._idle.cancel()
                self._idle = asyncio.get_running_loop().call_later(IDLE_S, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if self._channel and self._carrier and not self._pipes:
            self._forget(self._channel, silence())
            self._carrier.cancel()

    def _forget(self, channel: Channel, failure: WorkbenchError) -> None:
        if self._channel is channel:
            self._channel = None
            for pipe in self._pipes.values():
                pipe.end(failure)
            self._pipes.clear()
