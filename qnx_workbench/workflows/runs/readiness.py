"""Waits for the signs that a service is ready: a text that it prints, a path, and a name that it attaches."""

import asyncio
import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from qnx_workbench.host.activity import report_progress
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.runs.live import Run
from qnx_workbench.runs.request import ProgramRequest
from qnx_workbench.runs.worlds import World
from qnx_workbench.targets.runner.channel import RunnerChannel


class _Sign(NamedTuple):
    """A path that a command with this `launcher` finds. `action` is what the service does to give it."""

    action: str
    path: str
    launcher: Sequence[str]


async def await_ready(channel: RunnerChannel, world: World, run: Run, service: ProgramRequest) -> str | None:
    """Waits for a service's signs of readiness. Returns why it is not ready, or None if it is."""
    report_progress(f"Waiting for {run.record.program}")
    missing = _list_signs(world, run, service)

    def has_spoken() -> bool:
        return run.heard or not service.ready_output

    async def look() -> None:
        while missing and await _await_path(channel, missing[0]):
            del missing[0]

    probe = asyncio.ensure_future(look())
    probe.add_done_callback(lambda _: run.notify())
    try:
        await run.wait_until(lambda: run.ended or (has_spoken() and probe.done()), service.ready_timeout_s)
    finally:
        probe.cancel()
    # One that only sets things up may have exited, having given its sign before the probe could answer.
    did_well = run.record.result and run.record.result.exit_code == 0 and not run.record.failures
    if did_well and missing and not service.ready_name:
        exists = await channel.target.transport.run(["sh", "-c", '[ -e "$1" ]', "sh", missing[0].path])
        missing = [] if exists.ok else missing
    if has_spoken() and not missing and (not run.ended or did_well):
        return None
    if run.ended:
        return "ended before it was ready"
    action = missing[0].action if has_spoken() else f"print {service.ready_output!r}"
    return f"did not {action} within {service.ready_timeout_s:g} s"


def _list_signs(world: World, run: Run, service: ProgramRequest) -> list[_Sign]:
    signs = []
    if path := service.ready_path:
        signs.append(
            _Sign(f"create {path}", posixpath.join(run.record.working_directory, path), world.launcher)
        )
    if name := service.ready_name:
        # QNX shows a name as a path. A broker may have no namespace to do that in, so it is asked.
        place = ("/", world.launcher_after(name)) if world.broker else (f"/dev/name/local/{name}", ())
        signs.append(_Sign(f"attach the name {name!r}", *place))
    return signs


async def _await_path(channel: RunnerChannel, sign: _Sign) -> bool:
    try:
        async with channel.command("await", sign.path, launcher=sign.launcher) as pipe:
            return await pipe.read() is not None
    except WorkbenchError:
        return False
