"""The table of operations, and the one place that gives each class of tools what it uses."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from functools import partial

from qnx_workbench.operations.attempts import AttemptTools
from qnx_workbench.operations.boards import BoardTools
from qnx_workbench.operations.builds import BuildTools
from qnx_workbench.operations.checks import CheckTools
from qnx_workbench.operations.crashes import CrashTools
from qnx_workbench.operations.debug_screen import DebugScreenTools
from qnx_workbench.operations.debugging import DebugTools
from qnx_workbench.operations.fault_arguments import FaultResolver
from qnx_workbench.operations.faults import FaultTools
from qnx_workbench.operations.files import FileTools
from qnx_workbench.operations.inspection import InspectionTools
from qnx_workbench.operations.machines import MachineTools
from qnx_workbench.operations.pairing import PairingTools
from qnx_workbench.operations.processes import ProcessTools
from qnx_workbench.operations.qnx_host import QnxHostTools
from qnx_workbench.operations.runs.attempts import RunRecorder
from qnx_workbench.operations.runs.launches import LaunchTools
from qnx_workbench.operations.runs.planning import RunPlanner
from qnx_workbench.operations.runs.rerun import RerunTools
from qnx_workbench.operations.runs.sweeps import SweepTools
from qnx_workbench.operations.runs.tools import RunTools
from qnx_workbench.operations.suites import SuiteTools
from qnx_workbench.operations.targets import TargetTools
from qnx_workbench.session.calls.operation import DECLARED, Operation
from qnx_workbench.session.changes.building import BuildRecorder
from qnx_workbench.session.last_run import LastRunKeeper
from qnx_workbench.session.workbench import Workbench
from qnx_workbench.workflows.capabilities import Capabilities


def load_operations() -> dict[str, Operation]:
    """Returns every operation by name. Reading the table needs no workbench."""
    return dict(DECLARED)


@contextlib.asynccontextmanager
async def open_workbench(capabilities: Capabilities) -> AsyncIterator[Workbench]:
    """Gives a workbench that takes calls. On leaving, the calls end first and the journal last."""
    workbench = Workbench(
        capabilities.host,
        capabilities.targets,
        capabilities.machines,
        capabilities.monitors,
        capabilities.earlier,
        capabilities.builder.is_generated,
    )
    for tools in _make_tools(workbench, capabilities):
        workbench.dispatcher.offer(tools)

    async def recover() -> None:
        await asyncio.to_thread(capabilities.preparer.remove_leftovers)
        await capabilities.running.recover(lambda record: workbench.secrets.learn([record.args, record.env]))

    async with workbench.recording(), contextlib.aclosing(capabilities), workbench.serving(recover()):
        yield workbench


def _make_tools(workbench: Workbench, capabilities: Capabilities) -> list[object]:
    """Returns an object of each class of tools, in the order in which clients list their operations."""
    host, targets, runs, gate = capabilities.host, capabilities.targets, capabilities.runs, workbench.gate
    resolver = FaultResolver(host, targets, gate, workbench.timeline.state)
    preparer = capabilities.preparer
    planner = RunPlanner(host, targets, capabilities.builds, preparer, resolver, workbench.secrets)
    last_run = LastRunKeeper(host.locations.session, workbench.secrets)
    builds = BuildRecorder(workbench.attempts, capabilities.builder.is_generated)
    recorder = RunRecorder(host, runs, preparer, capabilities.sources, builds, workbench.attempts)
    return [
        AttemptTools(workbench.attempts, workbench.conversation, capabilities.builder.is_generated),
        BoardTools(host, targets, gate),
        BuildTools(capabilities.builds, builds),
        CheckTools(host, targets, gate, workbench.dispatcher, partial(Capabilities, links=capabilities)),
        CrashTools(host.workspace, targets, capabilities.crashes),
        DebugTools(targets, runs, capabilities.sessions, capabilities.subjects, workbench.presence),
        DebugScreenTools(
            capabilities.sessions,
            capabilities.own_gdbs,
            capabilities.core_reader.kept,
            workbench.conversation,
        ),
        FaultTools(host, targets, capabilities.shims, gate, resolver),
        FileTools(host, targets),
        ProcessTools(targets, runs, capabilities.debuggers),
        InspectionTools(targets, runs, capabilities.monitors, capabilities.diagnoser),
        MachineTools(host, targets, capabilities.machines, runs, gate),
        PairingTools(
            gate, workbench.presence, workbench.conversation, workbench.questions, workbench.background
        ),
        QnxHostTools(host, capabilities.machines),
        RunTools(targets, runs, planner, recorder, capabilities.running, last_run, workbench.presence),
        SweepTools(host, planner, recorder, capabilities.running),
        SuiteTools(host, targets, gate, capabilities.builds, builds, capabilities.suites),
        TargetTools(host, targets, runs, gate),
        RerunTools(host, planner, workbench.dispatcher),
        LaunchTools(host.workspace, workbench.secrets, last_run, runs),
    ]
