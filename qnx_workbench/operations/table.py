"""The table of operations, and the one place that gives each class of tools what it uses."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from functools import partial

from qnx_workbench.operations import (
    boards,
    builds,
    checks,
    crashes,
    faults,
    files,
    inspection,
    machines,
    pairing,
    processes,
    qnx_host,
    targets,
)
from qnx_workbench.operations.fault_arguments import FaultResolver
from qnx_workbench.operations.runs import rerun, sweep
from qnx_workbench.operations.runs import tools as runs
from qnx_workbench.operations.runs.planning import RunPlanner
from qnx_workbench.session.calls.operation import AnyOperation
from qnx_workbench.session.workbench import Workbench
from qnx_workbench.workflows.capabilities import Capabilities

_MODULES = (
    boards,
    builds,
    checks,
    crashes,
    faults,
    files,
    processes,
    inspection,
    machines,
    pairing,
    qnx_host,
    runs,
    sweep,
    targets,
    rerun,
)


def load_operations() -> dict[str, AnyOperation]:
    """Returns every operation by name. Reading the table needs no workbench."""
    return {operation.name: operation for module in _MODULES for operation in module.OPERATIONS}


@contextlib.asynccontextmanager
async def open_workbench(capabilities: Capabilities) -> AsyncIterator[Workbench]:
    """Gives a workbench that takes calls. On leaving, the calls end first and the journal last."""
    workbench = Workbench(
        capabilities.host, capabilities.targets, capabilities.machines, capabilities.monitors
    )
    _offer_tools(workbench, capabilities)

    async def recover() -> None:
        await asyncio.to_thread(capabilities.preparer.remove_leftovers)
        await capabilities.running.recover(lambda record: workbench.secrets.learn([record.args, record.env]))

    async with workbench.recording(), contextlib.aclosing(capabilities), workbench.serving(recover()):
        yield workbench


def _offer_tools(workbench: Workbench, capabilities: Capabilities) -> None:
    host, registry, gate, dispatcher = (
        capabilities.host,
        capabilities.targets,
        workbench.gate,
        workbench.dispatcher,
    )
    resolver = FaultResolver(host, registry, gate, workbench.timeline.state)
    planner = RunPlanner(
        host, registry, capabilities.builds, capabilities.preparer, resolver, workbench.secrets
    )
    offer = dispatcher.offer
    offer(boards.OPERATIONS, boards.BoardTools(host, registry, gate))
    offer(builds.OPERATIONS, builds.BuildTools(capabilities.builds))
    offer(
        checks.OPERATIONS,
        checks.CheckTools(host, registry, gate, dispatcher, partial(Capabilities, links=capabilities)),
    )
    offer(crashes.OPERATIONS, crashes.CrashTools(host.workspace, registry, capabilities.crashes))
    offer(faults.OPERATIONS, faults.FaultTools(host, registry, capabilities.shims, gate, resolver))
    offer(files.OPERATIONS, files.FileTools(host, registry))
    offer(processes.OPERATIONS, processes.ProcessTools(registry, capabilities.runs))
    offer(
        inspection.OPERATIONS,
        inspection.InspectionTools(
            registry, capabilities.runs, capabilities.monitors, capabilities.diagnoser
        ),
    )
    offer(
        machines.OPERATIONS,
        machines.MachineTools(host, registry, capabilities.machines, capabilities.runs, gate),
    )
    offer(
        pairing.OPERATIONS,
        pairing.PairingTools(gate, workbench.presence, workbench.conversation, workbench.background),
    )
    offer(qnx_host.OPERATIONS, qnx_host.QnxHostTools(host, capabilities.machines))
    offer(
        runs.OPERATIONS,
        runs.RunTools(registry, capabilities.runs, planner, capabilities.preparer, capabilities.running),
    )
    offer(sweep.OPERATIONS, sweep.SweepTools(resolver, planner, capabilities.preparer, capabilities.running))
    offer(targets.OPERATIONS, targets.TargetTools(host, registry, capabilities.runs, gate))
    offer(rerun.OPERATIONS, rerun.RerunTools(host, planner, dispatcher))
