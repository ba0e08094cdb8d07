"""Completes a run's stored output from the target's spool, after the host's disk was full."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.runs.live import Run, size_in_spool
from qnx_workbench.runs.output import Piece
from qnx_workbench.targets.runner.channel import RunnerChannel

RETRY_S = 1.0
GIVE_UP_S = 3600
"""After the run's end."""


async def keep_stored(run: Run, reach: Callable[[], Awaitable[RunnerChannel]]) -> None:
    """Returns once the run has ended and its output is on the disk, or can no longer be had."""
    offset, tries_left = 0, GIVE_UP_S / RETRY_S
    while tries_left > 0:
        await run.wait_until(lambda: run.ended or not run.is_stored, None)
        if run.is_stored:
            return
        await asyncio.sleep(RETRY_S)
        tries_left -= run.ended
        with contextlib.suppress(WorkbenchError):
            offset, is_gone = await _copy_again(run, await reach(), offset)
            if is_gone:
                return
        run.notify()


async def _copy_again(run: Run, channel: RunnerChannel, offset: int) -> tuple[int, bool]:
    """Reads the spool until nothing lacks or the disk refuses. Returns its offset, and if it has ended."""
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
            offset += size_in_spool(frame)
    return offset, False
