"""Waits for the signs that a service is ready: a text, a path, a name that it attaches, and a port."""

import asyncio
import posixpath
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from qnx_workbench.host.activity import report_progress
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.platforms.linux.scan import parse_scan
from qnx_workbench.runs.live import Run
from qnx_workbench.runs.request import ProgramRequest
from qnx_workbench.runs.worlds import World
from qnx_workbench.targets.runner.channel import RunnerChannel
from qnx_workbench.targets.target import Target

FIRST_PORT_PAUSE_S, LONGEST_PORT_PAUSE_S = 0.02, 0.25


class _Sign(NamedTuple):
    """A path that a command with this `launcher` finds. `action` is what the service does to give it."""

    action: str
    path: str
    launcher: Sequence[str]


async def find_other_listeners(target: Target, service: ProgramRequest) -> list[str]:
    """Returns the sockets on a service's port. Call this before it starts, so that none is its own."""
    return await target.platform.listeners(service.ready_port) if service.ready_port else []


async def await_ready(
    channel: RunnerChannel, world: World, run: Run, service: ProgramRequest, other_listeners: Sequence[str]
) -> str | None:
    """Waits for a service's signs of readiness. Returns why it is not ready, or None if it is."""
    report_progress(f"Waiting for {run.record.program}")
    missing, port = _list_signs(world, run, service), service.ready_port

    def has_spoken() -> bool:
        return run.heard or not service.ready_output

    async def look() -> None:
        nonlocal port
        while missing and await _await_path(channel, missing[0]):
            del missing[0]
        if port and not missing:
            await _await_port(channel.target, run, port, other_listeners)
            port = None

    probe = asyncio.ensure_future(look())
    probe.add_done_callback(lambda _: run.notify())
    try:
        await run.wait_until(lambda: run.ended or (has_spoken() and probe.done()), service.ready_timeout_s)
    finally:
        probe.cancel()
    if probe.done() and not run.ended:
        probe.result()
    # One that only sets things up may have exited, having given its sign before the probe could answer.
    did_well = run.record.result and run.record.result.exit_code == 0 and not run.record.failures
    if did_well and missing and not service.ready_name:
        exists = await channel.target.transport.run(["sh", "-c", '[ -e "$1" ]', "sh", missing[0].path])
        missing = [] if exists.ok else missing
    if has_spoken() and not (missing or port) and (not run.ended or did_well):
        return None
    taken = f" (another process was already listening on port {port})" if port and other_listeners else ""
    if run.ended:
        return f"ended before it was ready{taken}"
    action = missing[0].action if missing else f"listen on port {port}"
    action = action if has_spoken() else f"print {service.ready_output!r}"
    return f"did not {action} within {service.ready_timeout_s:g} s{taken}"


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


async def _await_port(target: Target, run: Run, port: int, others: Sequence[str]) -> None:
    """Waits until the run listens. It only reads lists, since a connection would be an event for a server."""
    pause_s = FIRST_PORT_PAUSE_S
    while True:
        sockets = Counter(await target.platform.listeners(port)) - Counter(others)
        if sockets and (not target.system.runner_samples or await _may_hold(run, set(sockets))):
            return
        await asyncio.sleep(pause_s)
        pause_s = min(1.5 * pause_s, LONGEST_PORT_PAUSE_S)


async def _may_hold(run: Run, sockets: set[str]) -> bool:
    """Returns whether a process of the run has one of the sockets, or has descriptors that cannot be read."""
    processes = parse_scan(scan).processes if (scan := await run.scan()) else ()
    living = (process.descriptors for process in processes if process.data_bytes)
    return any(not held or sockets & {descriptor.path for descriptor in held} for held in living)


async def _await_path(channel: RunnerChannel, sign: _Sign) -> bool:
    try:
        async with channel.command("await", sign.path, launcher=sign.launcher) as pipe:
            return await pipe.read() is not None
    except WorkbenchError:
        return False
