"""The C scanner, kept running on the target so that a poll starts no process."""

import asyncio
import contextlib
import contextvars
import time
from collections.abc import Callable
from typing import Any, TypeVar

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.threads import SystemSample
from qnx_workbench.platforms.linux.log_files import FileList, FilePart, split_file_part
from qnx_workbench.platforms.linux.scan import ThreadTable
from qnx_workbench.platforms.protocol import Pids
from qnx_workbench.transport.protocol import Channel, Transport

ANSWER_TIMEOUT_S = 20
IDLE_S = 60
MAX_ANSWER_BYTES = 64 << 20

T = TypeVar("T")
_Request = tuple[str, Callable[[bytes], Any], asyncio.Future[Any]]


class Scanner:
    """Asks the scanner. One task owns the channel, so a cancelled caller leaves no answer half read."""

    def __init__(self, transport: Transport, runner_path: str) -> None:
        self._transport = transport
        self._runner_path = runner_path
        self._requests: asyncio.Queue[_Request] = asyncio.Queue()
        self._serving: asyncio.Task[None] | None = None
        self._table = ThreadTable()

    async def sample(self, descriptors_of: Pids) -> SystemSample:
        pids = descriptors_of if isinstance(descriptors_of, str) else " ".join(map(str, descriptors_of))
        # A screen tells a sample's age by the host's clock.
        return await self._ask(f"threads {pids}", lambda answer: self._table.apply(answer, time.time()))

    async def list_files(self, directory: str) -> FileList:
        return await self._ask(f"files {directory}", _read_file_list)

    async def read_file(self, path: str, offset: int, limit: int) -> FilePart:
        return await self._ask(f"read {offset} {limit} {path}", split_file_part)

    async def aclose(self) -> None:
        if serving := self._serving:
            serving.cancel()
            await asyncio.gather(serving, return_exceptions=True)

    async def _ask(self, request: str, read: Callable[[bytes], T]) -> T:
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[T] = loop.create_future()
        self._requests.put_nowait((request, read, answer))
        if self._serving is None or self._serving.done():
            self._serving = loop.create_task(self._serve(), context=contextvars.Context())
        return await answer

    async def _serve(self) -> None:
        failure = WorkbenchError("target_down", "The link to the target was closed.", "Try again.")
        try:
            # A request may arrive while an idle scanner is being closed.
            while not self._requests.empty():
                self._table = ThreadTable()
                async with self._transport.open([self._runner_path, "scan"]) as channel:
                    while request := await self._next_request():
                        await self._exchange(channel, request)
        except WorkbenchError as error:
            failure = error
        finally:
            while not self._requests.empty():
                _fail(self._requests.get_nowait()[2], failure)

    async def _next_request(self) -> _Request | None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(IDLE_S):
                return await self._requests.get()
        return None

    async def _exchange(self, channel: Channel, request: _Request) -> None:
        line, read, answer = request
        failure = WorkbenchError("runner_failed", "The thread scanner ended.", "Try again.")
        try:
            async with asyncio.timeout(ANSWER_TIMEOUT_S):
                await channel.write(line.encode(errors="replace") + b"\n")
                # A login script may print before the scanner does.
                while (size := await channel.stdout.readline()) and not size.strip().isdigit():
                    pass
                if not size or int(size) > MAX_ANSWER_BYTES:
                    raise failure
                value = read(await channel.stdout.readexactly(int(size)) if int(size) else b"")
            if not answer.done():
                answer.set_result(value)
        except TimeoutError:
            message = f"The target did not list its threads within {ANSWER_TIMEOUT_S} s."
            failure = WorkbenchError("timeout", message, "Check the link and the target's load.")
            raise failure from None
        except WorkbenchError as error:
            failure = error
            raise
        except (EOFError, OSError, ValueError) as error:
            raise failure from error
        finally:
            _fail(answer, failure)


def _fail(answer: asyncio.Future[Any], failure: WorkbenchError) -> None:
    if not answer.done():
        answer.set_exception(failure)


def _read_file_list(answer: bytes) -> FileList:
    now, *lines = answer.decode(errors="replace").split("\n")[:-1]
    return FileList(float(now), {name: stamp for stamp, _, name in (line.rpartition("\t") for line in lines)})
