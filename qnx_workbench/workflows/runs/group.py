"""Starts a program with its services and its shim, waits for its end, and stops and explains them all."""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from qnx_workbench.faults.shim import Shim
from qnx_workbench.faults.shims import Shims
from qnx_workbench.host.context import Host
from qnx_workbench.model.crashes import ThreadStack
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.logs import LogMark
from qnx_workbench.model.results.runs import Explanation, RunRecord, ServiceResult
from qnx_workbench.model.targets import StepWarning
from qnx_workbench.model.wire import to_wire
from qnx_workbench.runs.endings import STOP_FOR_SERVICE
from qnx_workbench.runs.live import KILL_TIMEOUT_S, Run
from qnx_workbench.runs.loans import recall_debuggers
from qnx_workbench.runs.placeholders import check_placeholders
from qnx_workbench.runs.prepared import PreparedRun
from qnx_workbench.runs.request import ProgramRequest
from qnx_workbench.runs.staging import Staged, numbered
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.runs.worlds import World
from qnx_workbench.targets.runner.channel import silence
from qnx_workbench.targets.target import Target
from qnx_workbench.workflows.coverage.of_runs import collect_coverage, with_counting
from qnx_workbench.workflows.debugging.probing import Prober
from qnx_workbench.workflows.debugging.run_probes import RunProbes
from qnx_workbench.workflows.inspection.monitors import Monitors
from qnx_workbench.workflows.inspection.stacks import Dumps, LiveStacks, dump_and_stop, dump_runs
from qnx_workbench.workflows.runs.evidence import (
    RunFailures,
    fetch_outputs,
    gather_logs,
    gather_standing_faults,
)
from qnx_workbench.workflows.runs.faults import RunFaults, service_rules
from qnx_workbench.workflows.runs.observer import Observer, WaitOutcome
from qnx_workbench.workflows.runs.readiness import await_ready, find_other_listeners
from qnx_workbench.workflows.runs.restarts import Restarts, Spare
from qnx_workbench.workflows.runs.summary import trouble_of, why_service_failed

# Past its deadline and its wait for a core, an attached run that says nothing is taken to be cut off.
SILENCE_MARGIN_S = 20
_READY_HINT = "Read its output in details.service. Text with no newline after it counts once it is flushed."
SERVICE_GRACE_S = 2
MAX_SHOWN_BYTES = 8192
SHOWN_START_BYTES = 1024


@dataclass
class RunGroup:
    """A program that has begun, with the services and the shim that were started for it."""

    main: Run
    services: list[Run]
    log_cursor: int | None = None
    core_wait_s: float = 0
    faults: RunFaults = field(default_factory=RunFaults)
    injected_before: dict[Shim, int] = field(default_factory=dict)
    warnings: tuple[StepWarning, ...] = ()
    """The warnings from staging, which go into the program's result."""
    probers: Sequence[Prober] = ()


@dataclass(frozen=True)
class RunGroups:
    """Takes a group through its life: `begin`, and then either `finish` or `discard`."""

    host: Host
    runs: Supervisor
    shims: Shims
    monitors: Monitors
    failures: RunFailures
    stacks: LiveStacks
    probing: RunProbes

    async def begin(self, target: Target, prepared: PreparedRun, *, detached: bool) -> RunGroup:
        """Uploads and starts everything. It returns once the program has begun, or leaves nothing running."""
        request = prepared.request
        async with contextlib.AsyncExitStack() as undo:

            async def stage(program: ProgramRequest, main: Staged | None) -> Staged:
                staged = await self.runs.stage(target, prepared, program, main, detached)
                undo.callback(self.runs.abandon, staged.record.run_id)
                return await with_counting(staged, prepared)

            async def start(staged: Staged, launcher: Sequence[str], name: str | None = None) -> Run:
                own = [probe for probe in probes if probe.service == name]
                staged = staged.among(pids, neutrino)
                is_debugged = own or (request.breakpoints and name is None)
                run = await self.runs.start(
                    staged.waiting_for_debugger() if is_debugged else staged, launcher
                )
                undo.push_async_callback(self.runs.discard, run)
                if own and not run.ended:
                    probers.append(await self.probing.begin(target, run, own))
                return run

            names, probers = name_services(prepared), list[Prober]()
            on_services = service_rules(request.faults, names)
            if request.probes or request.breakpoints:
                await self.probing.debuggers.warm_up(target)
            # All is uploaded first, so that a bad file stops the call before anything has run.
            staged = await stage(request.main, None)
            staged_services = [await stage(service, staged) for service in request.services]
            restarts = Restarts(self.runs)
            for name in (str(rule.service) for rule in on_services if rule.action == "restart"):
                service = request.services[names.index(name)]
                restarts.spares.append(Spare(name, service, await stage(service, staged)))
            records = {name: service.record for name, service in zip(names, staged_services, strict=True)}
            probes = await self.probing.assign(request.probes, staged.record, records)
            await self.probing.refuse_places_in_services(request.breakpoints or (), staged.record, records)
            neutrino = max(program.neutrino for program in (staged, *staged_services))
            world = await World.of(target, staged.record.run_id, self.shims.launcher(target.name), neutrino)
            log = self.monitors.keep_log(target.name)
            cursor = log.stream.end
            if not request.in_sweep:
                log.mark(LogMark(mark="run_began", text=staged.record.program, run_id=staged.record.run_id))
            injected_before = await self.shims.count_standing(target.name)
            services: list[Run] = []
            pids: dict[str, int | None] = {}
            for name, service, waiting in zip(names, request.services, staged_services, strict=True):
                listeners = await find_other_listeners(target, service)
                services.append(run := await start(waiting, world.launcher, name))
                if problem := await await_ready(staged.stager.channel, world, run, service, listeners):
                    raise await self._not_ready(run, problem)
                pids[name] = run.record.pid
            restart = partial(
                restarts.start, world, lambda spare: spare.among(pids, neutrino), services.append
            )
            faults = RunFaults(dict(zip(names, services, strict=True)), restart)
            faults.closing.callback(restarts.abandon)
            undo.push_async_callback(faults.aclose)
            launcher = await faults.cover(self.shims, target, request.faults, staged.record, world.launcher)
            main = await start(staged, launcher)
            faults.follow(main)
            undo.pop_all()
        packages = filter(None, (program.package for program in (staged, *staged_services)))
        texts = dict.fromkeys(text for package in packages for text in package.warnings)
        warnings = tuple(StepWarning("libraries", text) for text in texts)
        core_wait_s = request.options.core_wait_s
        return RunGroup(main, services, cursor, core_wait_s, faults, injected_before, warnings, probers)

    async def finish(self, group: RunGroup) -> Explanation:
        """Waits for the program's end, or brings it about, and explains and concludes every run."""
        main, services = group.main, group.services
        # A background run that was found again has first to be reached.
        await main.wait_until(lambda: main.spool_offset or main.ended, None)
        observer = Observer(main, services)
        main.is_observed = True
        outcome = await self._observe(group, observer)
        await recall_debuggers(
            (run.loans for run in (main, *services)), "exited" if main.ended else "deadline"
        )
        target = main.target
        dumps, stacks = Dumps(), tuple[ThreadStack, ...]()
        hung = outcome in ("timeout", "deadlock")
        if hung:
            if target:
                awake = [service for service in services if service not in group.faults.frozen]
                dumps = await dump_and_stop(target, main, awake, outcome, group.faults.thaw)
            await main.order_stop(outcome)
        elif outcome == "stopping" and target:
            dumps = await dump_runs(target, [*services, main])
        main.is_observed = False
        await group.faults.thaw()
        main.notify()
        if outcome != "ended":
            # A person's stop brings its own grace, but the run's deadline still holds.
            longest_s = 0 if hung else main.record.deadline_s + SILENCE_MARGIN_S
            bound_s = None if main.record.detached else longest_s + KILL_TIMEOUT_S + group.core_wait_s
            if not await main.wait_until(lambda: main.ended, bound_s):
                main.end_unseen(silence().message)
        held_by = await observer.find_holder() if main.survived else None
        await group.faults.aclose()
        await _stop_services(services)
        if target and dumps.taken:
            stacks = await self.stacks.read(target, dumps, observer.suspects())
        # A link that was lost would make each of these wait in vain.
        result = main.record.result
        reachable = target if result and not result.disconnected else None
        cursor = group.log_cursor if reachable else None
        explanation, (logs, omitted) = await asyncio.gather(
            self.failures.explain(main), gather_logs(self.monitors, [main, *services], cursor, observer.pids)
        )
        channel = self.runs.channel(reachable) if reachable else None
        coverage = await collect_coverage(self.host, channel, [run.record for run in (main, *services)])
        if coverage:
            main.update(replace(main.record, coverage=coverage))
        has_crashed = explanation.crash or explanation.caught_signal or explanation.children
        has_failed = hung or main.record.outcome == "crashed" or has_crashed or explanation.sanitizer
        group.faults.note_refusals(main)
        faults = group.faults.result(has_failed=bool(has_failed))
        if faults and faults.last:
            main.update(replace(main.record, after_fault=faults.last))
        explanation = replace(
            explanation,
            coverage=coverage,
            diagnosis=observer.explain(hung=hung, stacks=stacks, unseen=dumps.missing),
            probes=self.probing.conclude(main.record, group.probers),
            held_by=held_by,
            faults=faults,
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
        await group.faults.tasks.aclose()
        await asyncio.gather(*map(self.runs.discard, (*group.services, group.main)))
        await group.faults.aclose()
        if was_open:
            self._mark_end(group.main.record)

    async def _observe(self, group: RunGroup, observer: Observer) -> WaitOutcome:
        record = group.main.record
        bound_s = None if record.detached else record.deadline_s + group.core_wait_s + SILENCE_MARGIN_S
        for run in (*group.services, group.main):
            self.host.tasks.start(self.failures.follow_children(run))
        observing, began = asyncio.ensure_future(observer.observe()), time.monotonic()
        try:
            while not observing.done():
                # The time for which a debugger holds the run does not count.
                left_s = bound_s and began + bound_s + group.main.loans.held_s - time.monotonic()
                if left_s is not None and left_s <= 0:
                    group.main.end_unseen(silence().message)
                    return "ended"
                await asyncio.wait([observing], timeout=left_s)
            return observing.result()
        finally:
            observing.cancel()

    def _conclude(self, run: Run, explanation: Explanation) -> None:
        self.runs.conclude(run, explanation, trouble_of(run, explanation))

    async def _conclude_service(self, run: Run) -> ServiceResult:
        explanation = await self.failures.explain(run)
        self._conclude(run, explanation)
        return describe_service(run, explanation)

    async def _not_ready(self, run: Run, problem: str) -> WorkbenchError:
        await _stop_services([run])
        service = await self._conclude_service(run)
        cause = why_service_failed(service)
        message = f"The service {service.name} {problem}, so the program was not run. {cause}".rstrip()
        return WorkbenchError("deploy_failed", message, _READY_HINT, details={"service": to_wire(service)})

    def _mark_end(self, record: RunRecord) -> None:
        if record.in_sweep:
            return
        text = f"{record.program}: {record.summary.ending}"
        self.monitors.keep_log(record.target).mark(LogMark(mark="run_ended", text=text, run_id=record.run_id))


def name_services(prepared: PreparedRun) -> list[str]:
    """Returns each service's name in ${pid:SERVICE}, and checks every use of one."""
    names: list[str] = []
    for index, service in enumerate(prepared.request.services):
        check_placeholders(service.args, names, f"services.{index}.args")
        names.append(next(free for free in numbered(prepared.name_of(service)) if free not in names))
    check_placeholders(prepared.request.main.args, names, "args")
    return names


async def _stop_services(services: Sequence[Run]) -> None:
    """Stops the services, the last one first, since it may use the others."""
    for run in reversed(services):
        if not run.ended and not await run.stop(STOP_FOR_SERVICE, "SIGTERM", SERVICE_GRACE_S):
            run.end_unseen("The target did not answer.")


def describe_service(run: Run, explanation: Explanation) -> ServiceResult:
    """Returns a service's result with its output, or the start and end of that. run_poll has the rest."""
    record, result = run.record, run.record.result
    (stdout, stdout_tail), (stderr, stderr_tail) = (
        copy.start_and_end(copy.size if copy.size <= MAX_SHOWN_BYTES else SHOWN_START_BYTES, MAX_SHOWN_BYTES)
        for copy in run.output.values()
    )
    return ServiceResult(
        name=record.program,
        run_id=record.run_id,
        pid=record.pid,
        outcome=record.outcome,
        stdout=stdout,
        stderr=stderr or (result and result.exec_error) or "",
        exit_code=result.exit_code if result else None,
        signal_name=result.signal_name if result else None,
        crash=explanation.crash,
        crash_error=explanation.crash_error,
        caught_signal=explanation.caught_signal,
        children=explanation.children,
        sanitizer=explanation.sanitizer,
        stdout_tail=stdout_tail,
        stderr_tail=stderr_tail,
        stdout_bytes=None if stdout_tail is None else run.output["stdout"].size,
        stderr_bytes=None if stderr_tail is None else run.output["stderr"].size,
        stdout_truncated=stdout_tail is not None or None,
        stderr_truncated=stderr_tail is not None or None,
        stopped_by=record.stopped_by,
    )
