"""What can be done with any channel."""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import AbstractAsyncContextManager

from qnx_workbench.host.commands import BoundedOutput, CommandResult
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.transport.protocol import Channel

CLOSE_GRACE_S = 5


async def together(*steps: Awaitable[object]) -> None:
    """Like `gather`, but the first failure ends the other steps."""
    tasks = [asyncio.ensure_future(step) for step in steps]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def run_to_end(
    opening: AbstractAsyncContextManager[Channel], what: str, timeout_s: float, stdin: bytes, max_output: int
) -> CommandResult:
    started = time.monotonic()
    out, err = BoundedOutput(max_output), BoundedOutput(max_output)

    async def feed(channel: Channel) -> None:
        if stdin:
            await channel.write(stdin)
        channel.close_input()

    try:
        async with asyncio.timeout(timeout_s), opening as channel:
            await together(feed(channel), out.drain(channel.stdout), err.drain(channel.stderr))
            exit_code = await channel.wait()
    except TimeoutError:
        hint = "Try again. A busy thread of high priority can starve sshd and everything that it starts."
        raise WorkbenchError("timeout", f"{what} took over {timeout_s:g} s.", hint) from None
    duration_s = time.monotonic() - started
    return CommandResult(
        exit_code, bytes(out.data), bytes(err.data), duration_s, out.truncated or err.truncated
    )
