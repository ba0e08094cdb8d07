"""The tool that signals a process on a target."""

import asyncio
import contextlib
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from qnx_workbench.host.digests import InputsChanged
from qnx_workbench.model.calls import Plan
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import LOCAL, ProcessStopped
from qnx_workbench.operations.cards import target_row
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.session.calls.operation import Call, OnTarget, Planned, operation
from qnx_workbench.targets import signalling
from qnx_workbench.targets.registry import Registry
from qnx_workbench.workflows.debugging.debuggers import Debuggers

CARD_LOOKUP_S = 10


class ProcessStopArguments(OnTarget):
    pid: int = Field(ge=1, le=2**31 - 1)
    signal: Literal["TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "KILL"] = "TERM"
    grace_s: float = Field(2, ge=0, le=60)
    kill_after_grace: bool = False


@dataclass(frozen=True)
class Signalling:
    """A checked process_stop. `born` identifies the process that the card showed, if there was a card."""

    arguments: ProcessStopArguments
    born: str | None


@dataclass(frozen=True)
class ProcessTools:
    """Signals a process, after making sure that it is the one that was meant."""

    targets: Registry
    runs: Supervisor
    debuggers: Debuggers

    async def plan_stop(self, call: Call, given: ProcessStopArguments) -> Planned[Signalling]:
        then = f", then SIGKILL after {given.grace_s:g} s" if given.kill_after_grace else ""
        facts = [target_row(self.targets, given.target), ("Signal", f"SIG{given.signal}{then}")]
        born = None
        # A pid means nothing to the person, and may pass to another process while they decide.
        if call.shows_card and not self._is_out_of_reach(call, given):
            with contextlib.suppress(WorkbenchError, TimeoutError):
                async with asyncio.timeout(CARD_LOOKUP_S):
                    target = await self.targets.connect(given.target)
                    process = await signalling.examine(target, given.pid, precisely=False)
                who, born = process.identity, process.born
                facts += [("Program", who.real_path or who.name), ("Command", who.args or "")]
        return Plan(
            summary=f"Send SIG{given.signal} to process {given.pid} on {given.target}",
            risk="destroy",
            facts=tuple(facts),
            inputs={"process": born} if born else {},
        ), Signalling(given, born)

    @operation("process_stop", "Signal a process", "destructive", plan=plan_stop, idempotent=True)
    async def stop(self, call: Call, resolved: Signalling) -> ProcessStopped:
        """Signal a process whose program is below /tmp or /data, and wait for it to end."""
        given, pid = resolved.arguments, resolved.arguments.pid
        if self._is_out_of_reach(call, given):
            message = f"The workbench did not start process {pid}, and on local agents stop no other."
            raise WorkbenchError("process_not_allowed", message, "Ask the person to stop it.")
        async with self.targets.using(given.target, "process_stop") as target:
            process = await signalling.examine(target, pid)
            if (
                resolved.born
                and (await signalling.examine(target, pid, precisely=False)).born != resolved.born
            ):
                raise InputsChanged(f"pid {pid} passed to another process after your approval")
            signalling.refuse_protected(process, anywhere=not call.by_agent)
            for run in self.runs.running_on(given.target):
                if run.record.pid == pid and not given.signal.startswith("USR"):
                    run.note_stopper(call.actor)
            if not given.signal.startswith("USR"):
                # A process that a debugger holds takes no signal.
                await self.debuggers.release(given.target, pid, "stopped")
            return await signalling.stop_process(
                target,
                process,
                given.signal,
                grace_s=given.grace_s,
                kill_after_grace=given.kill_after_grace,
            )

    def _is_out_of_reach(self, call: Call, given: ProcessStopArguments) -> bool:
        confined = call.by_agent and given.target == LOCAL
        return confined and given.pid not in self.runs.started_pids(LOCAL)
