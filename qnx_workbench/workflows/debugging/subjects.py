"""Finds the process that a call wants to attach to, and refuses those that must not be stopped."""

import contextlib
import os
import posixpath
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import LOCAL
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.targets import signalling
from qnx_workbench.targets.target import Target
from qnx_workbench.workflows.debugging.routes import Subject, of_run
from qnx_workbench.workflows.inspection.stacks import LiveStacks


@dataclass(frozen=True)
class SubjectFinder:
    """An agent may attach to exactly what process_stop would let it stop."""

    runs: Supervisor
    stacks: LiveStacks

    def is_out_of_reach(self, target: str, pid: int, *, by_agent: bool) -> bool:
        """On `local`, an agent reaches only the programs that the workbench started."""
        return by_agent and target == LOCAL and pid not in self.runs.started_pids(LOCAL)

    async def find(self, target: Target, pid: int, *, by_agent: bool) -> Subject:
        if self.is_out_of_reach(target.name, pid, by_agent=by_agent):
            message = f"The workbench did not start process {pid}, and on local agents debug no other."
            raise WorkbenchError(
                "process_not_allowed", message, "Start it with run_start, or ask the person."
            )
        run = next((run for run in self.runs.running_on(target.name) if run.record.pid == pid), None)
        if run and not target.system.debugging.traces_with_runner:
            return of_run(target, run)
        process = await signalling.examine(target, pid)
        who = process.identity
        if not run:
            signalling.refuse_protected(process, anywhere=not by_agent)
            _refuse_others(target, pid, who.name, who.uid, by_agent=by_agent)
            if self.runs.running_on(target.name):
                run = self.stacks.find_runs(target, await target.platform.sample()).get(pid)
        path = who.real_path or ""
        name = run.record.program if run and run.record.pid == pid else posixpath.basename(path) or who.name
        return Subject(target=target, pid=pid, name=name, path=path, run=run)

    async def is_open_to_agents(self, target: Target, pid: int) -> bool:
        with contextlib.suppress(WorkbenchError):
            return bool(await self.find(target, pid, by_agent=True))
        return False


def _refuse_others(target: Target, pid: int, name: str, uid: int | None, *, by_agent: bool) -> None:
    reason = None
    if by_agent and target.uid and uid not in (None, target.uid):
        reason = "belongs to another user"
    elif target.system.dumper and target.system.dumper.depends_on(name):
        reason = "is needed for the link to the target"
    elif target.name == LOCAL and pid in _own_line():
        reason = "is the workbench, or what it runs in"
    if reason:
        raise WorkbenchError("process_not_allowed", f"Process {pid} ({name}) {reason}.", "Choose another.")


def _own_line() -> list[int]:
    """Returns this process and its ancestors."""
    line = [os.getpid()]
    with contextlib.suppress(OSError):
        while parent := int(Path(f"/proc/{line[-1]}/stat").read_bytes().rpartition(b")")[2].split()[1]):
            line.append(parent)
    return line
