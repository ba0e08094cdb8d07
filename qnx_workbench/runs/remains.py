"""Ends or lists the processes of a run whose runner has gone without a result."""

import asyncio
import contextlib

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.run_results import RunRecord
from qnx_workbench.targets.runner.channel import RunnerChannel
from qnx_workbench.targets.runner.frames import RunnerFrame

TIMEOUT_S = 8
MAX_NAMED = 16


async def settle_remains(channel: RunnerChannel, record: RunRecord) -> str | None:
    """Says what became of them, or None if the target cannot tell."""
    with contextlib.suppress(WorkbenchError, TimeoutError):
        async with (
            asyncio.timeout(TIMEOUT_S),
            channel.command("remains", record.remote_directory, str(record.pid or 0)) as pipe,
        ):
            return _describe(await pipe.answer())
    return None


def _describe(answer: RunnerFrame) -> str | None:
    said = answer.fields()
    if "cleared" in said:
        return "Its processes were killed."
    if "killed" not in said:
        return None
    if left := answer.every("left"):
        return f"These of its processes outlived SIGKILL: {_name(left)}."
    if suspects := answer.every("suspect"):
        return (
            f"These processes may be left of it: {_name(suspects)}. They were not killed, since a pid can "
            "pass to another program. Check them with `processes`, and end them with process_stop."
        )
    if killed := int(said["killed"]):
        return f"It left {killed} of its processes behind, which were killed."
    return "None of its processes was found."


def _name(pids: list[str]) -> str:
    named = ", ".join(f"pid {int(pid)}" for pid in pids[:MAX_NAMED])
    return f"{named} and more" if pids[MAX_NAMED:] else named
