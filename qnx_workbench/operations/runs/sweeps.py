"""The tools that sweep a program for the faults that it does not handle."""

import asyncio
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from qnx_workbench.faults.sweeps.accepted import read_accepted
from qnx_workbench.host.context import Host
from qnx_workbench.model.arguments import Arguments, as_list
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.results.sweeps import SweepResult
from qnx_workbench.model.state import MAX_SWEEPS
from qnx_workbench.operations.fault_arguments import require_distinct
from qnx_workbench.operations.runs.arguments import SweepArguments
from qnx_workbench.operations.runs.attempts import RunRecorder
from qnx_workbench.operations.runs.planning import RunPlanner
from qnx_workbench.session.calls.operation import Call, Planned, operation
from qnx_workbench.workflows.faults.progress import SweepProgress
from qnx_workbench.workflows.faults.sweep import sweep
from qnx_workbench.workflows.faults.trial_runs import SweepOptions
from qnx_workbench.workflows.runs.preparing import PlannedRun
from qnx_workbench.workflows.runs.run import RunWorkflow


class RerunArguments(Arguments):
    sweep: int
    scenario: str
    path: str | None = None


class _PlannedSweep(NamedTuple):
    given: SweepArguments
    options: SweepOptions
    run: PlannedRun
    earlier: SweepProgress | None = None
    """The sweep that this runs one trial of again."""


@dataclass(frozen=True)
class SweepTools:
    """Sweeps, and remembers the arguments of the last few, since the journal's have their secrets masked."""

    host: Host
    planner: RunPlanner
    recorder: RunRecorder
    running: RunWorkflow
    remembered: dict[int, tuple[SweepArguments, SweepProgress]] = field(default_factory=dict)

    async def plan_sweep(self, call: Call, given: SweepArguments) -> Planned[_PlannedSweep]:
        paths, resolver = as_list(given.path), self.planner.faults
        require_distinct(paths, "path")
        # A launch's own faults give way to the sweep's.
        plan, run = await self.planner.plan(call, given.as_run(), "Sweep", with_faults=False)
        for path in paths:
            resolver.confine_device(call, given.target, path, run.request.options.cwd)
        if (
            given.scenario is not None
            and len(resolver.check(given.scenario, "scenario", given.target).rules) != 1
        ):
            raise invalid_argument("scenario", "must be one rule", "Copy one from a sweep's result.")
        accepted = given.accepted and self.host.workspace.resolve(given.accepted, "accepted")
        options = SweepOptions(
            paths=tuple(paths),
            budget_s=given.budget_s,
            hang_after_s=given.hang_after_s,
            stop_after=given.stop_after,
            real_writes=given.real_writes,
            accepted=await asyncio.to_thread(read_accepted, accepted) if accepted else (),
            only=(paths[0], given.scenario.strip()) if given.scenario else None,
        )
        rows = {
            "Device": ", ".join(paths),
            "Faults": given.scenario or f"each in turn, one a run, for {given.budget_s:g} s",
            "Writes": "ALTERED AND CUT-OFF ones reach the driver"
            if given.real_writes
            else "only those of a clean run reach the driver",
            "Services": run.request.services
            and not given.scenario
            and "each is killed, frozen and restarted",
        }
        facts = (*plan.facts, *((label, str(text)) for label, text in rows.items() if text))
        return replace(plan, facts=facts), _PlannedSweep(given, options, run)

    async def preview(self, call: Call, planned: _PlannedSweep) -> None:
        await self.recorder.propose(call, planned.run, "sweep")

    @operation(
        "fault_sweep",
        "Sweep for unhandled faults",
        "destructive",
        plan=plan_sweep,
        preview=preview,
        slow=True,
    )
    async def fault_sweep(self, call: Call, planned: _PlannedSweep) -> SweepResult:
        """Rerun a program, named as for deploy_and_run, with each fault at each distinct request to the
        device `path`, and with each service failing. Lists each bug once, with its scenario.
        """
        async with self.recorder.prepare(call, planned.run, "sweep") as prepared:
            progress = SweepProgress.begin(self.host, call.id, prepared, planned.options)
            self.remembered[call.id] = planned.given, progress
            for old in list(self.remembered)[:-MAX_SWEEPS]:
                del self.remembered[old]
            with progress.ending():
                return await sweep(self.running, prepared, planned.options, progress)

    async def plan_rerun(self, call: Call, asked: RerunArguments) -> Planned[_PlannedSweep]:
        if asked.sweep not in self.remembered:
            raise invalid_argument("sweep", "is not one of this workbench's last sweeps", "Sweep again.")
        given, earlier = self.remembered[asked.sweep]
        if earlier.state.doing or not earlier.state.ended_at:
            raise WorkbenchError("target_busy", "That sweep is still running a trial.", "Wait for its end.")
        path = asked.path or earlier.state.paths[0]
        if path not in earlier.state.paths:
            raise invalid_argument("path", "is not one of that sweep's", "Leave it out for the first.")
        one = given.model_copy(update={"scenario": asked.scenario, "accepted": None})
        plan, planned = await self.plan_sweep(call, one)
        options = replace(planned.options, only=(path, asked.scenario))
        return plan, planned._replace(options=options, earlier=earlier)

    @operation(
        "rerun_trial",
        "Run a sweep's trial again",
        "destructive",
        plan=plan_rerun,
        slow=True,
        for_agents=False,
    )
    async def rerun_trial(self, call: Call, planned: _PlannedSweep) -> SweepResult:
        """Build the program again, and run one trial of an earlier sweep."""
        assert planned.earlier and planned.options.only
        with planned.earlier.rerunning(planned.options.only[1]) as progress:
            async with self.recorder.prepare(call, planned.run, "sweep") as prepared:
                return await sweep(self.running, prepared, planned.options, progress)
