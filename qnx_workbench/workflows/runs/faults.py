"""The faults of one run: its shims, and what their rules do to its services."""

import asyncio
import contextlib
import posixpath
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

from qnx_workbench.faults.rules import Rule
from qnx_workbench.faults.scenario import check_scenario
from qnx_workbench.faults.shim import Shim
from qnx_workbench.faults.shims import Shims
from qnx_workbench.faults.traces import LIMIT
from qnx_workbench.host.tasks import BackgroundTasks
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.faults import FaultRequest, FaultsResult, PathFaults
from qnx_workbench.model.results.runs import RunRecord
from qnx_workbench.runs.live import Run
from qnx_workbench.targets.target import Target

STOP_FOR_FAULT = "fault"
MAX_NOTES = 10
REFUSED = "Linux refuses"
_REFUSED_BY_LINUX = {
    "Device or resource busy": "rename or remove",
    "File exists": "create, with O_EXCL,",
}


def service_rules(faults: Sequence[FaultRequest], names: Sequence[str]) -> list[Rule]:
    """Returns the rules that act on services. Raises for one that names none of `names`."""
    rules = [rule for request in faults for rule in check_scenario(request.scenario).rules if rule.service]
    for rule in rules:
        if rule.service not in names:
            message = f"Line {rule.line} of the scenario names {rule.service}, which is no service here."
            hint = f"Name one of {', '.join(names)}." if names else "Give it in the `services` of a run."
            raise WorkbenchError("invalid_scenario", message, hint)
    return rules


@dataclass
class RunFaults:
    """Keeps a run's shims, and does what they hold a request for. `result` is whole after `aclose`."""

    services: dict[str, Run] = field(default_factory=dict)
    """The latest run of each service, by name."""
    restart: Callable[[str], Awaitable[Run]] | None = None
    shims: list[Shim] = field(default_factory=list)
    frozen: set[Run] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    closing: contextlib.AsyncExitStack = field(default_factory=contextlib.AsyncExitStack)
    tasks: BackgroundTasks = field(default_factory=BackgroundTasks)

    async def cover(
        self,
        shims: Shims,
        target: Target,
        faults: Sequence[FaultRequest],
        main: RunRecord,
        launcher: tuple[str, ...],
    ) -> tuple[str, ...]:
        """Starts each shim within the last one's view, and returns the launcher that sees them all."""
        seeing_all = launcher
        for request in faults:
            path = posixpath.join(main.working_directory, request.path)
            if path != request.path:
                await target.transport.run(["mkdir", "-p", posixpath.dirname(path)])
            own = shims.for_run(target, replace(request, path=path), seeing_all, is_shown=not main.in_sweep)
            self.shims.append(await self.closing.enter_async_context(own))
            seeing_all = (*launcher, *self.shims[-1].launcher)
        return seeing_all

    def follow(self, main: Run) -> None:
        for shim in self.shims:
            main.on_show.append(shim.show)
            self.tasks.start(self._obey(shim, main))

    async def thaw(self) -> None:
        """Lets the frozen services go on. On QNX a client cannot even be killed until its server does."""
        while self.frozen:
            await self.frozen.pop().send_signal("SIGCONT")

    async def aclose(self) -> None:
        await self.tasks.aclose()
        await self.thaw()
        await self.closing.aclose()

    def note_refusals(self, main: Run) -> None:
        """Notes what Linux refuses on a covered file without asking the shim. Only the output shows it."""
        injected = {fault.answer for shim in self.shims for fault in shim.tally.injected}
        if self.shims and main.record.os == "linux" and not injected & {"EBUSY", "EEXIST"}:
            said = "".join(copy.outline for copy in main.output.values())
            self.notes += (
                f'The program said "{words}". {REFUSED} to {call} a file that a shim covers.'
                for words, call in _REFUSED_BY_LINUX.items()
                if words in said
            )

    def result(self, *, has_failed: bool) -> FaultsResult | None:
        """Sums up all shims. With `has_failed`, it names the last fault."""
        if not self.shims:
            return None
        each = {shim.status.path: shim.result for shim in self.shims}
        first, are_several = self.shims[0].result, len(each) > 1

        def of_all(texts: Callable[[FaultsResult], Sequence[str] | None]) -> tuple[str, ...]:
            pairs = ((path, text) for path, found in each.items() for text in texts(found) or ())
            return tuple(f"{path}: {text}" if are_several else text for path, text in pairs)

        paths = (
            PathFaults(
                path=path, trace=found.trace, requests=found.requests, injected_count=found.injected_count
            )
            for path, found in each.items()
        )
        is_replay = any(found.departures is not None for found in each.values())
        return FaultsResult(
            trace=first.trace,
            requests=sum(found.requests for found in each.values()),
            injected=tuple(
                replace(fault, path=path) if are_several else fault
                for path, found in each.items()
                for fault in found.injected
            ),
            injected_count=sum(found.injected_count for found in each.values()),
            departures=of_all(lambda found: found.departures) if is_replay else None,
            notes=(*self.notes, *of_all(lambda found: found.notes)) or None,
            last=self._describe_last() if has_failed else None,
            paths=tuple(paths) if are_several else None,
        )

    def _describe_last(self) -> str | None:
        lasts = [(*shim.tally.last, shim.status.path) for shim in self.shims if shim.tally.last]
        if not lasts:
            return None
        _, fault, path = max(lasts, key=lambda last: last[0])
        request = f"request {fault['n']} ({fault['op']}{f' of {path}' if len(self.shims) > 1 else ''})"
        return f"The last fault before it was {fault['action']} on {request}, by line {fault['line']}."

    async def _obey(self, shim: Shim, main: Run) -> None:
        while True:
            order = await shim.orders.get()
            if order == LIMIT:
                await main.stop(LIMIT)
                continue
            try:
                await self._act_on_service(*order.split())
            except WorkbenchError as error:
                if len(self.notes) < MAX_NOTES:
                    self.notes.append(f"{order} failed: {error.message}")
            with contextlib.suppress(WorkbenchError):
                await shim.command("proceed")

    async def _act_on_service(self, action: str, name: str, milliseconds: str | None = None) -> None:
        if not (run := self.services.get(name)):
            raise WorkbenchError("invalid_scenario", "The run has no such service.", "Correct the rule.")
        if action == "freeze":
            self.frozen.add(run)
            await run.send_signal("SIGSTOP")
            if milliseconds:
                self.tasks.start(self._thaw_after(run, int(milliseconds) / 1000))
            return
        self.frozen.discard(run)
        await run.stop(STOP_FOR_FAULT, "SIGKILL")
        if action == "restart" and self.restart:
            self.services[name] = await self.restart(name)

    async def _thaw_after(self, run: Run, seconds: float) -> None:
        await asyncio.sleep(seconds)
        await run.send_signal("SIGCONT")
        self.frozen.discard(run)
