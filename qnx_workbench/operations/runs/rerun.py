"""What the screen's run and watch keys call."""

import asyncio
from dataclasses import dataclass, replace

from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.builds import Program, Programs
from qnx_workbench.model.calls import Plan
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.wire import Json
from qnx_workbench.operations.runs.arguments import RunArguments, expand
from qnx_workbench.operations.runs.planning import plan_run
from qnx_workbench.session.calls.operation import Arguments, Call, Operation
from qnx_workbench.workflows.runs.launches import load_launches


class NoArguments(Arguments):
    pass


@dataclass(frozen=True)
class NoResult:
    """A watch ends only by being cancelled, or by an error."""


async def _plan_programs(call: Call, arguments: NoArguments) -> Plan:
    return Plan(summary="List the workspace's programs", risk="read")


async def _programs(call: Call, arguments: NoArguments) -> Programs:
    return await asyncio.to_thread(_list_programs, call.host.workspace)


def _list_programs(workspace: Workspace) -> Programs:
    from qnx_workbench.builds.programs import find_programs

    found = find_programs(workspace)
    try:
        names = load_launches(workspace)
    except WorkbenchError as error:
        return Programs(programs=tuple(found), warning=f"{error.message} {error.hint}")
    launches = (Program(label=name, kind="launch", arguments={"launch": name}) for name in names)
    return Programs(programs=(*launches, *found))


async def _plan_watch(call: Call, arguments: RunArguments) -> Plan:
    plan = await plan_run(call, arguments)
    return replace(plan, summary=f"{plan.summary}, on every save")


async def _watch(call: Call, arguments: RunArguments) -> NoResult:
    from qnx_workbench.workflows.rerun.on_save import rerun_on_save

    def expanded() -> Json:
        return expand(call.host.workspace, arguments).model_dump(mode="json")

    async def run_once() -> None:
        # A call of its own, so that each run has its row in the timeline, with its result.
        given = arguments.model_dump(mode="json", exclude_unset=True)
        flight = call.session.dispatcher.start(call.actor, "deploy_and_run", given)
        try:
            await asyncio.shield(flight.result)
        except asyncio.CancelledError:
            flight.cancel("A save outdated this run, or the watch ended.")
            # The next run may need what this one holds, such as a device's path.
            await asyncio.shield(flight.result)
            raise

    await rerun_on_save(call.host, expanded, run_once, report_progress)
    return NoResult()


OPERATIONS = (
    Operation(
        name="programs",
        title="List programs",
        description="The launches, projects and sources that can be run, with deploy_and_run's arguments.",
        arguments=NoArguments,
        result=Programs,
        plan=_plan_programs,
        execute=_programs,
        annotation="read_only",
        for_agents=False,
        target_field=None,
        in_timeline=False,
    ),
    Operation(
        name="watch",
        title="Rerun on every save",
        description="Calls deploy_and_run now and after each save, until cancelled.",
        arguments=RunArguments,
        result=NoResult,
        plan=_plan_watch,
        execute=_watch,
        annotation="destructive",
        for_agents=False,
    ),
)
