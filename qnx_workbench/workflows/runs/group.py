"""A program with its services and its shim, from the first upload to the explanation."""

import asyncio
import contextlib
from dataclasses import dataclass, field, replace
from pathlib import Path

from qnx_workbench.faults.shim import Shim
from qnx_workbench.model.crashes import ThreadStack
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.logs import LogMark
from qnx_workbench.model.run_results import Explanation, ServiceResult
from qnx_workbench.model.runs import RunRecord
from qnx_workbench.model.targets import StepWarning
from qnx_workbench.model.wire import to_wire
from qnx_workbench.runs.live import KILL_TIMEOUT_S, Run
from qnx_workbench.runs.request import ProgramRequest, RunRequest
from qnx_workbench.runs.staging import Staged
from qnx_workbench.targets.runner.channel import silence
from qnx_workbench.targets.target import Target
from qnx_workbench.workflows.capabilities import Capabilities
from qnx_workbench.workflows.inspection.stacks import Dumps, dump_and_stop, read_stacks
from qnx_workbench.workflows.runs.evidence import fetch_outputs, gather_logs, gather_standing_faults
from qnx_workbench.workflows.runs.failures import explain_failures, follow_children
from qnx_workbench.workflows.runs.observer import Observer, WaitOutcome
from qnx_workbench.workflows.runs.services import await_ready, describe_service, stop_services
from qnx_workbench.workflows.runs.summary import trouble_of, why_service_failed

# Past its deadline and its wait for a core, an attached run that says nothing is taken to be cut off.
SILENCE_MARGIN_S = 20
_READY_HINT = "Read its output in details.service. Text with no newline after it counts once it is flushed."


@dataclass
class RunGroup:
    bench: Capabilities
    main: Run
    services: list[Run]
    log_cursor: int | None = None
    core_wait_s: float = 0
    shim: Shim | None = None
    end_of_shim: contextlib.AsyncExitStack = field(default_factory=contextlib.AsyncExitStack)
    injected_before: dict[Shim, int] = field(default_factory=dict)
    warnings: tuple[StepWarning, ...] = ()
    """From staging, for the program's result."""

    async def finish(self) -> Explanation:
        """Waits for the end, or brings it about, and concludes every run."""
        bench, main = self.bench, self.main
        # A background run that was found again has first to be reached.
        await main.wait_until(lambda: main.spool_offset or main.ended, None)
        observer = Observer(main, self.services)
        verdict = await self._watch(observer)
        target = main.target
        dumps, stacks = Dumps(), tuple[ThreadStack, ...]()
        if verdict != "ended":
            dumps = await dump_and_stop(target, main, self.services, verdict) if target else dumps
            await self._await_end(KILL_TIMEOUT_S + self.core_wait_s, verdict)
        held_by = await observer.find_holder() if main.survived else None
        await self.end_of_shim.aclose()
        await stop_services(self.services)
        if target and dumps.taken:
            await self._await_sources()
            stacks = await read_stacks(bench, target, dumps, observer.suspects())
        # A link that was lost would make each of these wait in vain.
        result = main.record.result
        reachable = target if result and not result.disconnected else None
        explanation, (logs, omitted) = await asyncio.gather(
            explain_failures(bench, main),
            gather_logs(bench, [main, *self.services], self.log_cursor if reachable else None, observer.pids),
        )
        explanation = replace(
            explanation,
            diagnosis=observer.explain(hung=verdict != "ended", stacks=stacks, unseen=dumps.missing),
            held_by=held_by,
            faults=self.shim.result if self.shim else None,
            standing_faults=await gather_standing_faults(self.injected_before if reachable else {}) or None,
            logs=logs or None,
            logs_omitted=omitted or None,
            fetched=(await fetch_outputs(reachable, main.record) or None) if reachable else None,
            services=tuple([await _conclude_service(bench, each) for each in self.services]) or None,
        )
        # Whoever has the result may edit them at once.
        await self._await_sources()
        if result and self.warnings:
            main.update(result=replace(result, warnings=(*self.warnings, *result.warnings)))
        _conclude(bench, main, explanation)
        _mark_end(bench, main.record)
        return explanation

    async def discard(self) -> None:
        """Returns once the target has confirmed that the processes are gone."""
        was_open = not self.main.concluded
        await asyncio.gather(*map(self.bench.runs.discard, (*self.services, self.main)))
        await self.end_of_shim.aclose()
        if was_open:
            _mark_end(self.bench, self.main.record)

    async def _await_sources(self) -> None:
        for run in (*self.services, self.main):
            await self.bench.crashes.await_sources(run.id)

    async def _watch(self, observer: Observer) -> WaitOutcome:
        record = self.main.record
        bound_s = None if record.detached else record.deadline_s + self.core_wait_s + SILENCE_MARGIN_S
        for run in (*self.services, self.main):
            self.bench.host.tasks.start(follow_children(self.bench, run))
        try:
            async with asyncio.timeout(bound_s):
                return await observer.watch()
        except TimeoutError:
            self.main.end_unseen(silence().message)
            return "ended"

    async def _await_end(self, timeout_s: float, reason: str) -> None:
        main = self.main
        await main.order_stop(reason)
        if not await main.wait_until(lambda: main.ended, None if main.record.detached else timeout_s):
            main.end_unseen(silence().message)


async def begin_group(
    bench: Capabilities, target: Target, request: RunRequest, *, detached: bool
) -> RunGroup:
    """Returns once the program has begun. On failure nothing is left running."""
    async with contextlib.AsyncExitStack() as undo:

        async def stage(program: ProgramRequest, main: RunRecord | None) -> Staged:
            staged = await bench.runs.stage(target, request, program, main=main, detached=detached)
            undo.callback(bench.runs.abandon, staged)
            return staged

        # All is uploaded first, so that a bad file stops the call before anything has run.
        staged = await stage(request, None)
        staged_services = [await stage(each, staged.record) for each in request.services]
        for each in (*staged_services, staged):
            _prepare_for_crash(bench, target, each.record)
            if detached:
                await bench.crashes.await_sources(each.record.run_id)
        cursor = bench.monitors.log_cursor(target.name)
        bench.monitors.mark(target.name, LogMark(mark="run_began", text=_label(staged.record)))
        launcher = bench.shims.launcher(target.name)
        injected_before = await bench.shims.count_standing(target.name)
        services: list[Run] = []
        for service, staged_service in zip(request.services, staged_services, strict=True):
            services.append(run := await bench.runs.start(staged_service, launcher))
            undo.push_async_callback(bench.runs.discard, run)
            if problem := await await_ready(staged.site.link, run, service):
                raise await _not_ready(bench, run, problem)
        shim, end_of_shim = None, await undo.enter_async_context(contextlib.AsyncExitStack())
        if request.faults:
            shim = await end_of_shim.enter_async_context(bench.shims.for_run(target, request.faults))
        main = await bench.runs.start(staged, shim.launcher if shim else launcher)
        undo.pop_all()
    packages = (each.package for each in (staged, *staged_services))
    texts = dict.fromkeys(text for package in packages if package for text in package.warnings)
    warnings = tuple(StepWarning("libraries", text) for text in texts)
    return RunGroup(
        bench, main, services, cursor, request.core_wait_s, shim, end_of_shim, injected_before, warnings
    )


def _prepare_for_crash(bench: Capabilities, target: Target, record: RunRecord) -> None:
    # Its sources are kept and a gdb is waiting already. A sweep runs one program hundreds of times.
    if bench.runs.has_just_run_well(record):
        return
    files = filter(None, (record.binary, *record.libraries))
    bench.crashes.keep_sources_soon(record.run_id, [Path(each.original) for each in files])
    bench.crashes.warm_up(target.os, target.arch, target.release)


def _conclude(bench: Capabilities, run: Run, explanation: Explanation) -> None:
    said = run.output["stderr"].outline, run.output["stdout"].outline
    bench.runs.conclude(run, explanation, trouble_of(run.record, explanation, *said))


async def _conclude_service(bench: Capabilities, run: Run) -> ServiceResult:
    explanation = await explain_failures(bench, run)
    _conclude(bench, run, explanation)
    return describe_service(run, explanation)


async def _not_ready(bench: Capabilities, run: Run, problem: str) -> WorkbenchError:
    await stop_services([run])
    service = await _conclude_service(bench, run)
    cause = why_service_failed(service)
    message = f"The service {service.name} {problem}, so the program was not run. {cause}".rstrip()
    return WorkbenchError("deploy_failed", message, _READY_HINT, details={"service": to_wire(service)})


def _label(record: RunRecord) -> str:
    return f"{record.program} ({record.run_id})"


def _mark_end(bench: Capabilities, record: RunRecord) -> None:
    ending = (record.trouble and record.trouble.label) or record.outcome or record.state
    text = f"{_label(record)}: {ending}"
    bench.monitors.mark(record.target, LogMark(mark="run_ended", text=text))
