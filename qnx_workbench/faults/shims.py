"""The shims of one workbench: those that stand until stopped, and those that last for one run."""

import asyncio
import contextlib
import json
import secrets
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from pathlib import Path

from qnx_workbench.faults.scenario import read_scenario, require_valid
from qnx_workbench.faults.shim import Shim, quote
from qnx_workbench.faults.traces import read_records
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import write_atomically
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.faults import FaultRequest, ShimStatus
from qnx_workbench.targets.registry import Registry
from qnx_workbench.targets.target import Target

MAX_SHIMS_ON_A_TARGET = 4
"""Each holds an SSH channel, and sshd allows ten."""
RELOAD_POLL_S = 0.25


class Shims:
    """Starts, finds and stops the shims on all targets."""

    def __init__(self, host: Host, registry: Registry) -> None:
        self._host = host
        self._registry = registry
        self._shims: list[Shim] = []
        self._starting: dict[str, asyncio.Lock] = {}

    def running(self, target_name: str | None = None) -> list[Shim]:
        self._shims = [shim for shim in self._shims if shim.status.running]
        return [shim for shim in self._shims if target_name in (None, shim.status.target)]

    def find(self, target_name: str, path: str | None) -> Shim:
        """Returns the newest shim over `path`, which may be left out where the target has only one."""
        running = self.running(target_name)
        found = [shim for shim in running if path in (None, shim.status.path)]
        paths = ", ".join(sorted({shim.status.path for shim in running}))
        if path is None and len(found) > 1:
            raise invalid_argument("path", f"{target_name} has several shims", f"Name one of {paths}.")
        if not found:
            hint = f"Its shims are over {paths}." if paths else 'Start one with action="start".'
            raise invalid_argument("path", f"{target_name} has no shim over {path or 'any path'}", hint)
        return found[-1]

    def launcher(self, target_name: str) -> tuple[str, ...]:
        """Returns an argv prefix with which a program sees the target's standing shims, all at once."""
        shim = self._joinable(target_name)
        return shim.launcher if shim else ()

    async def count_standing(self, target_name: str) -> dict[Shim, int]:
        """Returns how many faults each standing shim has injected so far."""
        standing = [shim for shim in self.running(target_name) if shim.standing]
        return {shim: await shim.count_injected() for shim in standing}

    async def start(self, target_name: str, request: FaultRequest) -> Shim:
        async with self._registry.using(target_name, "faults") as target:
            return await self._start(target, request, standing=True)

    @contextlib.asynccontextmanager
    async def for_run(
        self, target: Target, request: FaultRequest, launcher: Sequence[str], *, is_shown: bool
    ) -> AsyncIterator[Shim]:
        """Keeps a shim for one run, in front of what `launcher` shows. Its `result` is whole after it."""
        shim = await self._start(target, request, standing=False, within=launcher, is_shown=is_shown)
        try:
            yield shim
        finally:
            await shim.stop()

    async def aclose(self) -> None:
        await asyncio.gather(*(shim.stop() for shim in self._shims))

    def _joinable(self, target_name: str) -> Shim | None:
        return next((shim for shim in self.running(target_name) if shim.standing and shim.launcher), None)

    async def _start(
        self,
        target: Target,
        request: FaultRequest,
        *,
        standing: bool,
        within: Sequence[str] = (),
        is_shown: bool = True,
    ) -> Shim:
        is_private = target.system.shim_is_private
        program = await target.native("shim")
        identity = f"f-{secrets.token_hex(6)}"
        trace = self._host.locations.session / "traces" / identity / "trace.jsonl"
        status = ShimStatus(
            id=identity,
            target=target.name,
            path=request.path,
            running=True,
            paused=False,
            requests=0,
            rules=(),
            trace=str(trace),
            replaying=request.replay is not None,
        )
        launcher = (program, "join", identity, "--") if is_private else ()
        shim = Shim(self._host, status, launcher=launcher, standing=standing, is_shown=is_shown)
        transport = target.transport if is_private else target.elevated or target.transport
        async with self._starting.setdefault(target.name, asyncio.Lock()):
            self._require_room(target, request.path, standing=standing)
            argv = [*within, program, "-a", "-T", "-", *(("-n", identity) if is_private else ())]
            # A run's own shim copies the namespace that it starts within; a standing one shares the others'.
            if standing and (beside := self._joinable(target.name)):
                argv += ["-j", beside.status.id]
            guarding = "-G" if request.guards_at_once else "-g"
            argv += _options_for(request, standing=standing)
            argv += ("-C", f"{target.scratch}/copy-{identity}") if request.is_copied else ()
            async with _uploaded(target, {"-R": request.replay, guarding: request.guard}, identity) as files:
                write_atomically(trace, b"")
                await shim.start(transport, [*argv, *files, request.path], request.scenario)
                self._shims.append(shim)
        if request.scenario_file:
            self._host.tasks.start(self._follow_file(shim, target, request))
        return shim

    def _require_room(self, target: Target, path: str, *, standing: bool) -> None:
        running = self.running(target.name)
        for other in (shim for shim in running if shim.status.path == path):
            if standing or other.standing or not target.system.shim_is_private:
                hint = 'Stop it with action="stop", or give it the rules with action="add".'
                raise WorkbenchError("target_busy", f"A shim already stands over {path}.", hint)
        if len(running) >= MAX_SHIMS_ON_A_TARGET:
            message = f"{target.name} has {MAX_SHIMS_ON_A_TARGET} shims, which is the limit."
            raise WorkbenchError("target_busy", message, "Stop one, or wait for a run to end.")

    async def _follow_file(self, shim: Shim, target: Target, request: FaultRequest) -> None:
        """Loads the scenario again when it is saved. It polls, which works however an editor saves."""
        assert request.scenario_file
        path, loaded, seen = request.scenario_file, request.scenario, request.scenario
        while shim.status.running:
            await asyncio.sleep(RELOAD_POLL_S)
            try:
                # It may have become a link to a file that no tool may read.
                allowed = await asyncio.to_thread(self._host.workspace.resolve, str(path), "scenario")
                before, seen = seen, await asyncio.to_thread(read_scenario, allowed)
                # Only text that was seen twice, since a file is empty for a moment while it is saved.
                if seen == before and seen != loaded and shim.status.running:
                    loaded = seen
                    require_valid(seen, path.name, enoent_passes=target.system.enoent_passes)
                    await shim.command(f"load {quote(seen)}")
                    shim.set_problem(None)
            except WorkbenchError as error:
                if error.code == "invalid_scenario":
                    shim.set_problem(f"{error.message} {error.hint} The earlier rules still act.")


def _options_for(request: FaultRequest, *, standing: bool) -> Iterator[str]:
    # A standing shim's placeholder would be in the way of a driver that starts later, and it has no services.
    yield from () if standing else ("-c", "-S")
    yield from {"fail": (), "driver": ("-D",), "stop": ("-H",)}[request.past_trace]
    yield from ("-s", str(request.stop_after)) if request.stop_after else ()
    yield from ("-m", str(request.trace_mb)) if request.trace_mb else ()


@contextlib.asynccontextmanager
async def _uploaded(
    target: Target, traces: Mapping[str, Path | None], identity: str
) -> AsyncIterator[list[str]]:
    """Puts the trace for each option on the target while a shim starts, and yields the options."""
    options: list[str] = []
    try:
        for option, trace in traces.items():
            if trace:
                options += [option, f"{target.scratch}/replay-{identity}{option}.jsonl"]
                with tempfile.TemporaryDirectory() as folder:
                    plain = await asyncio.to_thread(_write_plainly, trace, Path(folder) / "trace")
                    await target.transport.put(plain, options[-1], mode=0o600)
        yield options
    finally:
        if options:
            with contextlib.suppress(WorkbenchError):
                await target.transport.run(["rm", "-f", *options[1::2]])


def _write_plainly(trace: Path, plain: Path) -> Path:
    """Writes `trace` to `plain` as uncompressed UTF-8, which is all that the shim reads."""
    with plain.open("w") as file:
        file.writelines(json.dumps(record) + "\n" for record in read_records(trace))
    return plain
