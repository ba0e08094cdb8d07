"""The tool that drives a debugging session, for agents and the person alike."""

import asyncio
import contextlib
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from qnx_workbench.debugger.live.places import read_place
from qnx_workbench.host.digests import InputsChanged
from qnx_workbench.model.calls import Plan, Risk
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.results.debugging import DebugResult
from qnx_workbench.model.runs import RUN_ID_PATTERN
from qnx_workbench.operations.cards import Facts, target_row
from qnx_workbench.operations.debug_arguments import Expressions, Triggers, read_triggers
from qnx_workbench.operations.processes import CARD_LOOKUP_S
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.session.calls.operation import Call, OnTarget, Planned, WaitSeconds, operation
from qnx_workbench.session.policy.presence import Presence
from qnx_workbench.targets import signalling
from qnx_workbench.targets.registry import Registry
from qnx_workbench.workflows.debugging.session import MAX_IDLE_S, Session
from qnx_workbench.workflows.debugging.sessions import MOTIONS, Action, DebugRequest, Sessions
from qnx_workbench.workflows.debugging.subjects import SubjectFinder
from qnx_workbench.workflows.runs.polling import find_record

USUAL_WAIT_S = 10
_HELD = (
    "The process will be held: stopped now and at each breakpoint, while its clients wait. It goes on when "
    f"the debugger detaches, or after {MAX_IDLE_S // 60} minutes with nobody acting."
)


class OnProcess(OnTarget):
    run_id: Annotated[str, Field(pattern=RUN_ID_PATTERN)] | None = None
    pid: Annotated[int, Field(ge=1, le=2**31 - 1)] | None = None


class DebugArguments(OnProcess):
    action: Action = "inspect"
    breakpoints: Triggers | None = Field(None, description="Replaces yours. {watch} stops at a change")
    watch: Expressions | str | None = Field(None, description="Read at every stop")
    expressions: Expressions | None = None
    thread: int | str | None = None
    frame: Annotated[int, Field(ge=0)] | None = None
    count: Annotated[int, Field(ge=1, le=1000)] = 1
    to: str | None = Field(None, description="A place to continue to")
    wait_s: WaitSeconds | None = None


@dataclass(frozen=True)
class Debugging:
    """A checked call. With no `session`, it attaches to `pid`. `born` identifies the card's process."""

    target: str
    request: DebugRequest
    session: Session | None
    pid: int
    born: str | None = None


@dataclass(frozen=True)
class DebugTools:
    """Attaches to processes, and acts in their sessions."""

    targets: Registry
    runs: Supervisor
    sessions: Sessions
    subjects: SubjectFinder
    presence: Presence

    async def plan(self, call: Call, given: DebugArguments) -> Planned[Debugging]:
        facts: Facts = (target_row(self.targets, given.target),)
        request = _request_of(given)
        session = self.sessions.find(given.target, given.run_id, given.pid)
        if given.action == "attach" and (session is None or session.view.is_over):
            return await self._plan_attach(call, given, request, facts)
        if session is None or (call.by_agent and not session.is_open_to_agents):
            if given.run_id:
                find_record(self.runs, given.target, given.run_id)
            hint = 'Attach with action="attach" and its run_id or pid, or use run_start(breakpoints=).'
            raise WorkbenchError(
                "process_not_found", "No debugger is attached to that, for you to use.", hint
            )
        # To attach to what is attached to already is to join.
        request = replace(request, action="inspect") if given.action == "attach" else request
        view = session.view
        risk: Risk = "read" if request.only_looks or view.is_over else "change"
        facts += (("Process", f"{view.program}, pid {view.pid}"), *_rows_of(request))
        changes = {"set breakpoints": request.breakpoints, "set watches": request.watch}
        steps = [step for step, given in changes.items() if given is not None]
        steps += [request.action] if request.action != "inspect" or not steps else []
        summary = f"Debug {view.program} on {view.target}: {', '.join(steps)}"
        return Plan(summary=summary, risk=risk, facts=facts), Debugging(
            view.target, request, session, view.pid
        )

    async def _plan_attach(
        self, call: Call, given: DebugArguments, request: DebugRequest, facts: Facts
    ) -> Planned[Debugging]:
        record = find_record(self.runs, given.target, given.run_id) if given.run_id else None
        if record and record.state != "running":
            message = f"{record.run_id} is not running: {record.summary.ending}."
            raise WorkbenchError("process_not_found", message, "Start it again with run_start(breakpoints=).")
        if not (pid := given.pid or (record and record.pid)):
            raise invalid_argument("pid", "is needed to attach", "Give a run_id, or a pid from `processes`.")
        born, is_ours = None, pid in self.runs.started_pids(given.target)
        # A pid means nothing to the person, and may pass to another process while they decide.
        if call.shows_card and not self.subjects.is_out_of_reach(given.target, pid, by_agent=call.by_agent):
            with contextlib.suppress(WorkbenchError, TimeoutError):
                async with asyncio.timeout(CARD_LOOKUP_S):
                    process = await signalling.examine(
                        await self.targets.connect(given.target), pid, precisely=False
                    )
                who, born = process.identity, process.born
                facts += (("Program", who.real_path or who.name), ("Command", who.args or ""))
        plan = Plan(
            summary=f"Attach the debugger to process {pid} on {given.target}, and hold it",
            risk="change" if is_ours else "destroy",
            facts=(*facts, ("Effect", _HELD), *_rows_of(request)),
            inputs={"process": born} if born else {},
        )
        return plan, Debugging(given.target, request, None, pid, born)

    @operation("debug", "Debug", "destructive", plan=plan)
    async def debug(self, call: Call, resolved: Debugging) -> DebugResult:
        """Drive a run from run_start(breakpoints=), or attach to a process. Waits up to wait_s for the next
        stop, and gives its place, source, locals, `values` and new output. The person shares the session.
        """
        session = resolved.session or await self._attach(call, resolved)
        if self.presence.is_screen(call.actor) and resolved.request.action in (*MOTIONS, "pause"):
            session.set_holder(call.actor)
        return await self.sessions.act(session, resolved.request, call.actor)

    async def _attach(self, call: Call, resolved: Debugging) -> Session:
        pid = resolved.pid
        async with self.targets.using(resolved.target, "debug") as target:
            subject = await self.subjects.find(target, pid, by_agent=call.by_agent)
            if (
                resolved.born
                and (await signalling.examine(target, pid, precisely=False)).born != resolved.born
            ):
                raise InputsChanged(f"pid {pid} passed to another process after your approval")
            is_open = call.by_agent or await self.subjects.is_open_to_agents(target, pid)
            session = await self.sessions.start(
                subject, call.actor, (), holds=self.presence.is_screen(call.actor)
            )
        session.is_open_to_agents = is_open
        return session


def _request_of(given: DebugArguments) -> DebugRequest:
    if given.to is not None:
        read_place(given.to, "to")
        if given.action != "continue":
            raise invalid_argument("to", "goes with continue", 'Give action="continue", or leave `to` out.')
    if isinstance(given.thread, str) and not (given.thread.isascii() and given.thread.isdecimal()):
        raise invalid_argument("thread", "is not a thread's id", "Give an id from `threads`.")
    return DebugRequest(
        action=given.action,
        breakpoints=None if given.breakpoints is None else read_triggers(given.breakpoints),
        watch=[given.watch] if isinstance(given.watch, str) else given.watch,
        expressions=given.expressions or (),
        thread=None if given.thread is None else int(given.thread),
        frame=given.frame,
        count=given.count,
        to=given.to and given.to.strip(),
        wait_s=given.wait_s if given.wait_s is not None else USUAL_WAIT_S * (given.action in MOTIONS),
    )


def _rows_of(request: DebugRequest) -> Facts:
    places = ", ".join(trigger.label for trigger in request.breakpoints or ())
    return (("Breakpoints", places),) if places else ()
