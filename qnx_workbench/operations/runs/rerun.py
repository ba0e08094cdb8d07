"""The tools behind the screen's run and watch keys."""

import asyncio
from dataclasses import dataclass, replace

from qnx_workbench.builds.programs import find_programs
from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.model.arguments import Arguments
from qnx_workbench.model.builds import Program, Programs
from qnx_workbench.model.calls import Plan
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.wire import Json
from qnx_workbench.operations.runs.arguments import RunArguments, expand
from qnx_workbench.operations.runs.planning import RunPlanner
from qnx_workbench.session.calls.dispatcher import Dispatcher
from qnx_workbench.session.calls.operation import Call, Planned, operation
from qnx_workbench.workflows.rerun.on_save import rerun_on_save
from qnx_workbench.workflows.runs.launches import load_launches


@dataclass(frozen=True)
class NoResult:
    """A watch ends only by being cancelled, or by an error."""


def _list_programs(host: Host) -> Programs:
    found = find_programs(host)
    try:
        names = load_launches(host.workspace)
    except WorkbenchError as error:
        return Programs(programs=tuple(found), warning=f"{error.message} {error.hint}")
    launches = (Program(label=name, kind="launch", arguments={"launch": name}) for name in names)
    return Programs(programs=(*launches, *found))


@dataclass(frozen=True)
class RerunTools:
    """The tools that list the workspace's programs, and run one again on every save."""

    host: Host
    planner: RunPlanner
    dispatcher: Dispatcher

    async def plan_programs(self, call: Call, arguments: Arguments) -> Planned[Arguments]:
        return Plan(summary="List the workspace's programs", risk="read"), arguments

    @operation(
        "programs", "List programs", "read_only", plan=plan_programs, for_agents=False, in_timeline=False
    )
    async def programs(self, call: Call, arguments: Arguments) -> Programs:
        """The launches, projects and sources that can be run, with deploy_and_run's arguments."""
        return await asyncio.to_thread(_list_programs, self.host)

    async def plan_watch(self, call: Call, arguments: RunArguments) -> Planned[RunArguments]:
        plan, _ = await self.planner.plan(call, arguments, "Run")
        return replace(plan, summary=f"{plan.summary}, on every save"), arguments

    @operation("watch", "Rerun on every save", "destructive", plan=plan_watch, for_agents=False)
    async def watch(self, call: Call, arguments: RunArguments) -> NoResult:
        """Calls deploy_and_run now and after each save, until cancelled."""

        def expanded() -> Json:
            return expand(self.host.workspace, arguments).model_dump(mode="json")

        async def run_once() -> None:
            # A call of its own, so that each run has its row in the timeline, with its result.
            given = arguments.model_dump(mode="json", exclude_unset=True)
            run = self.dispatcher.start(call.actor, "deploy_and_run", given)
            try:
                await asyncio.shield(run.result)
            except asyncio.CancelledError:
                run.cancel("A save outdated this run, or the watch ended.")
                # The next run may need what this one holds, such as a device's path.
                await asyncio.shield(run.result)
                raise

        await rerun_on_save(self.host, expanded, run_once, report_progress)
        return NoResult()
