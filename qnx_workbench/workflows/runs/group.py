"""A program with its services and its shim, from the first upload to the explanation."""

import asyncio
import contextlib
from dataclasses import dataclass, field, replace

from qnx_workbench.faults.shim import Shim
from qnx_workbench.faults.shims import Shims
from qnx_workbench.host.context import Host
from qnx_workbench.model.crashes import ThreadStack
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.logs import LogMark
from qnx_workbench.model.run_results import Explanation, RunRecord, ServiceResult
from qnx_workbench.model.targets import StepWarning
from qnx_workbench.model.wire import to_wire
from qnx_workbench.runs.live import KILL_TIMEOUT_S, Run
from qnx_workbench.runs.prepared import PreparedRun
from qnx_workbench.runs.request import ProgramRequest
from qnx_workbench.runs.staging import Staged
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.targets.runner.channel import silence
from qnx_workbench.targets.target import Target
from qnx_workbench.workflows.inspection.monitors import Monitors
from qnx_workbench.workflows.inspection.stacks import Dumps, LiveStacks, dump_and_stop
from qnx_workbench.workflows.runs.evidence import fetch_outputs, gather_logs, gather_standing_faults
from qnx_workbench.workflows.runs.failures import RunFailures
from qnx_workbench.workflows.runs.observer import Observer, WaitOutcome
from qnx_workbench.workflows.runs.services import await_ready, describe_service, stop_services
from qnx_workbench.workflows.runs.summary import trouble_of, why_service_failed

# Past its deadline and its wait for a core, an attached run that says nothing is taken to be cut off.
SILENCE_MARGIN_S = 20
_READY_HINT = "Read its output in details.service. Text with no newline after it counts once it is flushed."


@dataclass
class RunGroup:
    """A program that has begun, with the services and the shim that were started for it."""

    main: Run
    services: list[Run]
    log_cursor: int | None = None
    core_wait_s: float = 0
    shim: Shim | None = None
    end_of_shim: contextlib.AsyncExitStack = field(default_factory=contextlib.AsyncExitStack)
    injected_before: dict[Shim, int] = field(default_factory=dict)
    warnings: tuple[StepWarning, ...] = ()
    """From staging, for the program's result."""


@dataclass(frozen=True)
class RunGroups:
    """Takes a group through its life: `begin`, and then either `finish` or `discard`."""

    host: Host
    runs: Supervisor
    shims: Shims
    monitors: Monitors
    failures: RunFailures
    stacks: LiveStacks

    async def begin(self, target: Target, prepared: PreparedRun, *, detached: bool) -> RunGroup:
        """Uploads and starts everything. It returns once the program has begun, or leaves nothing running."""
        request = prepared.request
        async with contextlib.AsyncExitStack() as undo:

            async def stage(program: ProgramRequest, main: RunRecord | None) -> Staged:
                staged = await self.runs.stage(target, prepared, program, main=main, detached=detached)
                undo.callback(self.runs.abandon, staged)
                return staged

            # All is uploaded first, so that a bad file stops the call before anything has run.
            staged = await stage(request.main, None)
            staged_services = [await stage(service, staged.record) for service in request.services]
            cursor = self.monitors.log_cursor(target.name)
            self.monitors.mark(target.name, LogMark(mark="run_began", text=_label(staged.record)))
            launcher = self.shims.launcher(target.name)
            injected_before = await self.shims.count_standing(target.name)
            services: list[Run] = []
            for service, staged_service in zip(request.services, staged_services, strict=True):
                services.append(run := await self.runs.start(staged_service, launcher))
                undo.push_async_callback(self.runs.discard, run)
                if problem := await await_ready(staged.facts.channel, run, service):
                    raise await self._not_ready(run, problem)
            shim, end_of_shim = None, await undo.enter_async_context(contextlib.AsyncExitStack())
            if request.faults:
                shim = await end_of_shim.enter_async_context(self.shims.for_run(target, request.faults))
            main = await self.runs.start(staged, shim.launcher if shim else launcher)
            undo.pop_all()
        packages = filter(None, (program.package for program in (staged, *staged_services)))
        texts = dict.fromkeys(text for package in packages for text in package.warnings)
        warnings = tuple(StepWarning("libraries", text) for text in texts)
        core_wait_s = request.options.core_wait_s
        return RunGroup(main, services, cursor, core_wait_s, shim, end_of_shim, injected_before, warnings)

    async def finish(self, group: RunGroup) -> Explanation:
        """Waits for the program's end, or brings it about, and explains and concludes every run."""
        main, services = group.main, group.services
        # A background run that was found again has first to be reached.
        await main.wait_until(lambda: main.spool_offset or main.ended, None)
        observer = Observer(main, services)
        outcome = await self._observe(group, observer)
        target = main.target
        dumps, stacks = Dumps(), tuple[ThreadStack, ...]()
        if outcome != "ended":
            dumps = await dump_and_stop(target, main, services, outcome) if target else dumps
            await _await_end(main, KILL_TIMEOUT_S + group.core_wait_s, outcome)
        held_by = await observer.find_holder() if main.survived else None
        await group.end_of_shim.aclose()
        await stop_services(services)
        if target and dumps.taken:
            stacks = await self.stacks.read(target, dumps, observer.suspects())
        # A link that was lost would make each of these wait in vain.
        result = main.record.result
        reachable = target if result and not result.disconnected else None
        explanation, (logs, omitted) = await asyncio.gather(
            self.failures.explain(main),
            gather_logs(
                self.monitors, [main, *services], group.log_cursor if reachable else None, observer.pids
            ),
        )
        explanation = replace(
            explanation,
            diagnosis=observer.explain(hung=outcome != "ended", stacks=stacks, unseen=dumps.missing),
            held_by=held_by,
            faults=group.shim.result if group.shim else None,
            standing_faults=await gather_standing_faults(group.injected_before if reachable else {}) or None,
            logs=logs or None,
            logs_omitted=omitted or None,
            fetched=(await fetch_outputs(reachable, main.record) or None) if reachable else None,
            services=tuple([await self._conclude_service(service) for service in services]) or None,
        )
        if result and group.warnings:
            result = replace(result, warnings=(*group.warnings, *result.warnings))
            main.update(replace(main.record, result=result))
        self._conclude(main, explanation)
        self._mark_end(main.record)
        return explanation

    async def discard(self, group: RunGroup) -> None:
        """Kills the group, and returns once the target has confirmed that its processes are gone."""
        was_open = not group.main.concluded
        await asyncio.gather(*map(self.runs.discard, (*group.services, group.main)))
        await group.end_of_shim.aclose()
        if was_open:
            self._mark_end(group.main.record)

    async def _observe(self, group: RunGroup, observer: Observer) -> WaitOutcome:
        record = group.main.record
        bound_s = None if record.detached else record.deadline_s + group.core_wait_s + SILENCE_MARGIN_S
        for run in (*group.services, group.main):
            self.host.tasks.start(self.failures.follow_children(run))
        try:
            async with asyncio.timeout(bound_s):
                return await observer.observe()
        except TimeoutError:
            group.main.end_unseen(silence().message)
            return "ended"

    def _conclude(self, run: Run, explanation: Explanation) -> None:
        said = run.output["stderr"].outline, run.output["stdout"].outline
        self.runs.conclude(run, explanation, trouble_of(run.record, explanation, *said))

    async def _conclude_service(self, run: Run) -> ServiceResult:
        explanation = await self.failures.explain(run)
        self._conclude(run, explanation)
        return describe_service(run, explanation)

    async def _not_ready(self, run: Run, problem: str) -> WorkbenchError:
        await stop_services([run])
        service = await self._conclude_service(run)
        cause = why_service_failed(service)
        message = f"The service {service.name} {problem}, so the program was not run. {cause}".rstrip()
        return WorkbenchError("deploy_failed", message, _READY_HINT, details={"service": to_wire(service)})

    def _mark_end(self, record: RunRecord) -> None:
        ending = (record.trouble and record.trouble.label) or record.outcome or record.state
        self.monitors.mark(record.target, LogMark(mark="run_ended", text=f"{_label(record)}: {ending}"))


async def _await_end(run: Run, timeout_s: float, reason: str) -> None:
    await run.order_stop(reason)
    if not await run.wait_until(lambda: run.ended, None if run.record.detached else timeout_s):
        run.end_unseen(silence().message)


def _label(record: RunRecord) -> str:
    return f"{record.program} ({record.run_id})"
