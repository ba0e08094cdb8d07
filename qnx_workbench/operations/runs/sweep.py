"""The `fault_sweep` tool."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from qnx_workbench.model.calls import Plan
from qnx_workbench.model.faults import SweepResult
from qnx_workbench.operations.builds import BuildOptions
from qnx_workbench.operations.faults import DevicePath, confine_device
from qnx_workbench.operations.runs.arguments import (
    MAX_SERVICES,
    ProgramArguments,
    RunArguments,
    ServiceArguments,
)
from qnx_workbench.operations.runs.planning import plan_run, to_request
from qnx_workbench.session.calls.operation import Call, Operation, TargetName


class SweepArguments(ProgramArguments):
    target: TargetName
    path: DevicePath
    budget_s: Annotated[float, Field(gt=0, le=3600)] = 120
    hang_after_s: Annotated[float, Field(gt=0, le=3000)] | None = None
    launch: str | None = None
    build: BuildOptions | None = None
    services: Annotated[list[ServiceArguments], Field(max_length=MAX_SERVICES)] | None = None
    files: list[str] | dict[str, str] | None = None
    stdin: str | None = None
    timeout_s: Annotated[float, Field(gt=0, le=3600)] = 30

    def as_run(self) -> RunArguments:
        given = self.model_dump_json(exclude_unset=True, exclude={"path", "budget_s", "hang_after_s"})
        return RunArguments.model_validate_json(given)


async def _plan(call: Call, arguments: SweepArguments) -> Plan:
    confine_device(call, arguments.target, arguments.path)
    plan = await plan_run(call, arguments.as_run(), "Sweep")
    # A launch's own faults give way to the sweep's.
    facts = [each for each in plan.facts if each[0] not in ("Device", "Faults", "Replay", "Reloaded on save")]
    faults = f"each in turn, corrupted writes included, one a run, for {arguments.budget_s:g} s"
    return replace(plan, facts=(*facts, ("Device", arguments.path), ("Faults", faults)))


async def _execute(call: Call, arguments: SweepArguments) -> SweepResult:
    from qnx_workbench.workflows.faults.sweep import sweep

    request = await to_request(call, arguments.as_run())
    return await sweep(
        call.bench, request, arguments.path, budget_s=arguments.budget_s, hang_after_s=arguments.hang_after_s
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
        plan=_plan,
        execute=_execute,
        annotation="destructive",
        slow=True,
    ),
)
