"""Puts the capabilities and workflows of one workbench together, giving each what it uses.

Only the code that wires a workbench up gets this. No workflow and no tool does.
"""

import contextlib
from functools import partial

from qnx_workbench.builds.builder import Builder
from qnx_workbench.builds.native import NativePrograms
from qnx_workbench.crashes.analyser import CrashAnalyser
from qnx_workbench.debugger.sources import Sources
from qnx_workbench.faults.shims import Shims
from qnx_workbench.host.context import Host
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.targets.machines.fleet import Fleet
from qnx_workbench.targets.registry import Registry
from qnx_workbench.workflows.building import BuildWorkflow
from qnx_workbench.workflows.crashes.choice import CrashChooser
from qnx_workbench.workflows.crashes.foreign import ForeignCores
from qnx_workbench.workflows.crashes.of_runs import RunCores
from qnx_workbench.workflows.crashes.reading import CoreReader
from qnx_workbench.workflows.debugging.debuggers import Debuggers
from qnx_workbench.workflows.debugging.own_gdb import OwnGdbs
from qnx_workbench.workflows.debugging.run_probes import RunProbes
from qnx_workbench.workflows.debugging.sessions import Sessions
from qnx_workbench.workflows.debugging.subjects import SubjectFinder
from qnx_workbench.workflows.exec.running import Execs
from qnx_workbench.workflows.inspection.diagnose import LiveDiagnoser
from qnx_workbench.workflows.inspection.monitors import Monitors
from qnx_workbench.workflows.inspection.stacks import LiveStacks
from qnx_workbench.workflows.runs.earlier import EarlierWork
from qnx_workbench.workflows.runs.evidence import RunFailures
from qnx_workbench.workflows.runs.group import RunGroups
from qnx_workbench.workflows.runs.polling import explain_run
from qnx_workbench.workflows.runs.preparing import RunPreparer
from qnx_workbench.workflows.runs.run import RunWorkflow
from qnx_workbench.workflows.suites.preparing import SuitePreparer
from qnx_workbench.workflows.suites.processes import Processes
from qnx_workbench.workflows.suites.suite import SuiteWorkflow


class Capabilities:
    """Holds every part of a workbench. With `links`, it shares that one's targets and native programs."""

    def __init__(self, host: Host, links: "Capabilities | None" = None) -> None:
        self.host = host
        self.native: NativePrograms = links.native if links else NativePrograms(host)
        self.targets: Registry = links.targets if links else Registry(host, self.native.ensure)
        self.machines = Fleet(host, self.targets)
        self.runs = Supervisor(host, self.targets)
        self.shims = Shims(host, self.targets)
        sources = self.sources = Sources(host.workspace, host.locations.session)
        self.analyser = CrashAnalyser(host, sources)
        self.builder = Builder(host, sources)

        self.builds = BuildWorkflow(host, self.targets, self.builder)
        self.core_reader = CoreReader(host, self.analyser)
        run_cores = RunCores(self.targets, self.runs, self.core_reader)
        foreign_cores = ForeignCores(host, self.targets, self.runs, self.core_reader)
        self.crashes = CrashChooser(host, self.targets, self.runs, run_cores, foreign_cores)
        self.debuggers = Debuggers(host, self.runs, sources)
        self.sessions = Sessions(host, self.debuggers, partial(explain_run, self.runs))
        self.own_gdbs = OwnGdbs(self.debuggers, self.analyser)
        host.listeners += (self.sessions.notice, self.own_gdbs.notice)
        stacks = LiveStacks(host, self.runs, self.analyser, self.debuggers.pids_on)
        self.subjects = SubjectFinder(self.runs, stacks)
        self.monitors = Monitors(host, self.targets, self.runs, foreign_cores, stacks)
        self.diagnoser = LiveDiagnoser(self.targets, self.runs, self.monitors, stacks)
        self.preparer = RunPreparer(host, self.targets, self.builds, self.analyser, sources)
        probing = RunProbes(self.debuggers, self.sessions, sources)
        failures = RunFailures(host, run_cores)
        groups = RunGroups(host, self.runs, self.shims, self.monitors, failures, stacks, probing)
        self.running = RunWorkflow(host, self.targets, self.native, groups, self.sessions)
        self.execs = Execs(host, self.targets, self.native, self.runs, self.shims, self.preparer, failures)
        processes = Processes(self.runs, self.shims, failures, stacks)
        self.suites = SuiteWorkflow(
            host, self.targets, self.native, SuitePreparer(host, self.preparer), processes
        )
        self.earlier = EarlierWork(host, self.runs, self.core_reader)
        self._owns_links = links is None

    async def aclose(self) -> None:
        """Ends each part after those that use it."""
        async with contextlib.AsyncExitStack() as closing:
            if self._owns_links:
                closing.push_async_callback(self.targets.aclose)
            for part in (self.machines, self.runs, self.analyser, self.shims, self.monitors, self.host.tasks):
                closing.push_async_callback(part.aclose)
            closing.push_async_callback(self.execs.aclose)
            closing.push_async_callback(self.suites.preparer.aclose)
            closing.push_async_callback(self.debuggers.aclose)
            closing.push_async_callback(self.own_gdbs.aclose)
