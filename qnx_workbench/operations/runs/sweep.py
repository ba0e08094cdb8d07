"""The `fault_sweep` tool."""

from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from qnx_workbench.model.faults import SweepResult
from qnx_workbench.operations.fault_arguments import DevicePath, FaultResolver
from qnx_workbench.operations.runs.arguments import (
    RunArguments,
    WhatToRun,
)
from qnx_workbench.operations.runs.planning import RunPlanner
from qnx_workbench.runs.options import CommonOptions
from qnx_workbench.session.calls.operation import Call, Operation, Planned
from qnx_workbench.workflows.faults.sweep import sweep
from qnx_workbench.workflows.runs.preparing import PlannedRun, RunPreparer
from qnx_workbench.workflows.runs.run import RunWorkflow


class SweepArguments(CommonOptions, WhatToRun):
    path: DevicePath
    budget_s: Annotated[float, Field(gt=0, le=3600)] = 120
    hang_after_s: Annotated[float, Field(gt=0, le=3000)] | None = None

    def as_run(self) -> RunArguments:
        given = self.model_dump_json(exclude_unset=True, exclude={"path", "budget_s", "hang_after_s"})
        return RunArguments.model_validate_json(given)


@dataclass(frozen=True)
class SweepTools:
    """The tool that tries one fault after another."""

    faults: FaultResolver
    planner: RunPlanner
    preparer: RunPreparer
    running: RunWorkflow

    async def plan(self, call: Call, arguments: SweepArguments) -> Planned[tuple[SweepArguments, PlannedRun]]:
        self.faults.confine_device(call, arguments.target, arguments.path)
        # A launch's own faults give way to the sweep's.
        plan, run = await self.planner.plan(call, arguments.as_run(), "Sweep", with_faults=False)
        faults = f"each in turn, corrupted writes included, one a run, for {arguments.budget_s:g} s"
        facts = (*plan.facts, ("Device", arguments.path), ("Faults", faults))
        return replace(plan, facts=facts), (arguments, run)

    async def sweep(self, call: Call, resolved: tuple[SweepArguments, PlannedRun]) -> SweepResult:
        given, run = resolved
        async with self.preparer.prepare(run) as prepared:
            return await sweep(
                self.running, prepared, given.path, budget_s=given.budget_s, hang_after_s=given.hang_after_s
            )


OPERATIONS = (
    Operation(
        name="fault_sweep",
        title="Sweep for unhandled faults",
        description=(
            "Rerun a program, named as for deploy_and_run, with each fault at each distinct request to the "
            "device `path`. Each failure has a one-line scenario for deploy_and_run(faults=)."
        ),
        arguments=SweepArguments,
        result=SweepResult,
        plan=SweepTools.plan,
        execute=SweepTools.sweep,
        annotation="destructive",
        slow=True,
    ),
)
