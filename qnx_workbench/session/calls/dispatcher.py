"""The one way that every call goes: validate, plan, gate, journal, execute, journal."""

import asyncio
import difflib
import errno
import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from qnx_workbench.host.activity import current_activity
from qnx_workbench.host.context import Host
from qnx_workbench.host.digests import InputsChanged
from qnx_workbench.host.tasks import BackgroundTasks
from qnx_workbench.model.arguments import Arguments
from qnx_workbench.model.calls import Actor, CallRecord, Plan, Progress, Role
from qnx_workbench.model.errors import Problem, WorkbenchError, invalid_argument
from qnx_workbench.model.events import CallChanged
from qnx_workbench.model.wire import Json, failure, to_wire
from qnx_workbench.session.calls.active_call import ActiveCall, abridge
from qnx_workbench.session.calls.approvals import Approvals
from qnx_workbench.session.calls.operation import Call, Operation, Planned
from qnx_workbench.session.calls.schemas import BACKGROUND, excess_of, split_purpose, validate_arguments
from qnx_workbench.session.journal.writer import Journal
from qnx_workbench.session.policy.gate import Gate
from qnx_workbench.session.secrets.known import Secrets, without_passwords

log = logging.getLogger(__name__)

MAX_CALLS_OF_ONE_CLIENT = 64
MAX_PLAN_CHANGES = 3
MAX_KEPT_ARGUMENT = 65536
CLEAN_UP_S = 20


@dataclass(frozen=True)
class _Job:
    """A validated call, with the object whose methods plan and execute it."""

    active: ActiveCall
    operation: Operation
    tools: object
    arguments: Arguments

    @property
    def call(self) -> Call:
        record = self.active.record
        return Call(record.id, record.actor, record.started_at, record.purpose, self.active.is_patient)


class Dispatcher:
    """Takes each call from its arguments to its result, whoever makes it."""

    def __init__(
        self, host: Host, gate: Gate, approvals: Approvals, journal: Journal, secrets: Secrets
    ) -> None:
        self.operations: dict[str, Operation] = {}
        self.active: dict[int, ActiveCall] = {}
        self._tools: dict[str, object] = {}
        self._tasks = BackgroundTasks()
        self._host = host
        self._gate = gate
        self._approvals = approvals
        self._journal = journal
        self._secrets = secrets

    def offer(self, tools: object) -> None:
        """Adds the operations that the class of `tools` declares."""
        for operation in vars(type(tools)).values():
            if isinstance(operation, Operation):
                self.operations[operation.name], self._tools[operation.name] = operation, tools

    def operations_for(self, role: Role) -> dict[str, Operation]:
        return {
            name: operation
            for name, operation in self.operations.items()
            if operation.listed
            and (operation.for_watchers if role == "watcher" else operation.for_agents or role == "person")
        }

    def start(
        self,
        actor: Actor,
        tool: str,
        arguments: Mapping[str, Any],
        on_progress: Callable[[Progress], None] | None = None,
        *,
        unlisted: bool = False,
    ) -> ActiveCall:
        """Starts a call in a task of its own, which only `ActiveCall.cancel` interrupts.

        `unlisted` lets an adapter reach the operations that are nobody's tools.
        """
        if excess := excess_of(arguments):
            arguments = {}
        purpose, others = split_purpose(arguments)
        shown = abridge(without_passwords(others), text=MAX_KEPT_ARGUMENT, items=MAX_KEPT_ARGUMENT)
        self._secrets.learn(arguments)
        record = CallRecord(
            id=self._journal.next_call_id(),
            actor=actor,
            tool=tool[:80],
            arguments=shown,
            state="running",
            started_at=time.time(),
            purpose=purpose,
        )
        operation = self.operations.get(tool)
        quiet = actor.role != "agent" and operation is not None and not operation.in_timeline
        active = self.active[record.id] = ActiveCall(record, (lambda _: None) if quiet else self._publish)
        active.on_progress, active.stop_reason = on_progress, excess
        active.is_patient = bool(on_progress) or unlisted or arguments.get(BACKGROUND) is True
        offered = self.operations if unlisted else self.operations_for(actor.role)
        self._tasks.start(self._run_to_the_end(active, offered, arguments))
        return active

    def cancel_where(self, which: Callable[[CallRecord], bool], reason: str) -> None:
        for active in list(self.active.values()):
            if which(active.record):
                active.cancel(reason)

    async def aclose(self) -> None:
        self.cancel_where(lambda _: True, "The workbench is ending.")
        if self.active:
            await asyncio.wait([active.result for active in self.active.values()], timeout=CLEAN_UP_S)
        await self._tasks.aclose()

    def as_error(self, what: str, caught: BaseException) -> WorkbenchError:
        """Turns any exception into an error with a next step."""
        while isinstance(caught, BaseExceptionGroup):
            caught = caught.exceptions[0]
        if isinstance(caught, WorkbenchError):
            return caught
        if isinstance(caught, asyncio.CancelledError):
            return WorkbenchError("cancelled", "The call was cancelled.", "Call again.")
        places = self._host.locations
        if isinstance(caught, OSError) and caught.errno in (errno.ENOSPC, errno.EDQUOT):
            hint = f"Free some space for {caught.filename or places.state}, then call again."
            return WorkbenchError("internal_error", "The host's disk is full.", hint)
        if isinstance(caught, OSError) and caught.errno in (errno.EMFILE, errno.ENFILE):
            hint = "Call again when fewer calls are in flight, or raise `ulimit -n`."
            return WorkbenchError("internal_error", "The workbench has too many files open.", hint)
        log.error("%s failed", what, exc_info=caught)
        hint = f"This is a bug in qnx-workbench. Please report it with {places.session / 'workbench.log'}."
        return WorkbenchError("internal_error", f"{type(caught).__name__}: {caught}", hint)

    def _publish(self, record: CallRecord) -> None:
        self._host.publish(CallChanged(record))

    async def _run_to_the_end(
        self, active: ActiveCall, offered: Mapping[str, Operation], arguments: Mapping[str, Any]
    ) -> None:
        """Performs the call, and records and hands over its result however it ends."""
        current_activity.set(active.activity)
        problem: Problem | None = None
        try:
            if active.stop_reason:
                raise active.stop_reason
            active.work = asyncio.create_task(self._perform(active, offered, arguments))
            result = await active.work
        except (Exception, asyncio.CancelledError) as caught:
            reason = active.stop_reason if isinstance(caught, asyncio.CancelledError) else None
            error = reason or self.as_error(active.record.tool, caught)
            result, problem = failure(error), error.problem
        active.end(result, problem)
        try:
            await self._journal.flush()
        except WorkbenchError as unwritten:
            # The work is done, so its result must not be lost with the journal's entry.
            result = result | {"journal_warning": f"{unwritten.message} {unwritten.hint}"}
        finally:
            del self.active[active.id]
            active.result.set_result(result)

    async def _perform(
        self, active: ActiveCall, offered: Mapping[str, Operation], given: Mapping[str, Any]
    ) -> Json:
        actor = active.record.actor
        operation = self._find(actor, active.record.tool, offered)
        is_gated = actor.role == "agent" and not operation.while_paused
        if is_gated:
            self._gate.refuse_paused(actor)
        job = _Job(active, operation, self._tools[operation.name], validate_arguments(operation, given))
        for _ in range(MAX_PLAN_CHANGES + 1):
            try:
                plan, resolved = await self._plan(job)
                active.record = replace(active.record, plan=plan)
                if actor.role == "watcher" and plan.risk != "read":
                    raise only_watching()
                if is_gated:
                    resolved = await self._pass_gate(job, plan, resolved)
                else:
                    await self._write_ahead(active)
                result = await operation.execute(job.tools, job.call, resolved)
            except InputsChanged as change:
                active.record = replace(active.record, revision=active.record.revision + 1, retry_of=None)
                active.decide(f"{change}, so it asks again")
                continue
            # A read can wait for a minute, and its target may have been hidden meanwhile.
            for name in plan.targets if is_gated and plan.risk == "read" else ():
                self._gate.refuse_hidden(name)
            return {"ok": True, **to_wire(result)}
        hint = "Stop editing its inputs, then call again."
        raise WorkbenchError("denied", "What this call would do kept changing while it waited.", hint)

    async def _plan(self, job: _Job, *, shows_card: bool = False) -> Planned[object]:
        """Plans the call, on its target. The gate comes later, so no error may tell of what is closed."""
        operation, call = job.operation, replace(job.call, shows_card=shows_card)
        target = dict(job.arguments).get(operation.target_field or "")
        if call.by_agent and target:
            self._gate.refuse_hidden(target)
        try:
            plan, resolved = await operation.plan(job.tools, call, job.arguments)
        except WorkbenchError:
            may_build = not (target or operation.while_paused or operation.annotation == "read_only")
            if call.by_agent and may_build:
                self._gate.refuse_reading_files()
            raise
        # A launch or a configured action brings secrets that the call's arguments do not show.
        for _label, text in plan.facts:
            self._secrets.learn_command(text)
        if target:
            plan = replace(plan, targets=tuple(dict.fromkeys((target, *plan.targets))))
        return plan, resolved

    async def _pass_gate(self, job: _Job, plan: Plan, resolved: object) -> object:
        """Returns the request that may execute: `resolved`, or else the one that the person approved."""
        active, actor, tool = job.active, job.call.actor, job.operation.name
        if not self._gate.must_ask(actor, tool, plan):
            if plan.risk != "read":
                granted = self._gate.is_granted(actor, tool, plan)
                active.decide(f"allowed by your {'grant' if granted else 'policy'}")
            await self._write_ahead(active)
            # The person may have paused, or lowered a level, while that was written.
            if not self._gate.must_ask(actor, tool, plan):
                return resolved
        plan, resolved = await self._plan(job, shows_card=True)
        if job.operation.preview:
            await job.operation.preview(job.tools, job.call, resolved)
        await self._approvals.ask(active, plan, job.arguments)
        if plan != (now := (await self._plan(job, shows_card=True))[0]):
            names = sorted({name for name, _ in set(plan.inputs.items()) ^ set(now.inputs.items())})
            raise InputsChanged(f"{names[0] if names else 'the plan'} changed while it waited")
        await self._write_ahead(active)
        self._gate.must_ask(actor, tool, plan)  # It raises if the person has since paused or closed it.
        return resolved

    async def _write_ahead(self, active: ActiveCall) -> None:
        """Records that the call runs. An agent changes nothing unrecorded, but the person may."""
        record = replace(active.record, state="running", expires_at=None)
        active.update(record)
        try:
            if record.plan and record.plan.risk != "read":
                await self._journal.flush()
        except WorkbenchError:
            if record.actor.role == "agent":
                raise

    def _find(self, actor: Actor, tool: str, offered: Mapping[str, Operation]) -> Operation:
        if actor.role == "watcher" and tool not in offered:
            raise only_watching()
        if tool not in offered:
            close = difflib.get_close_matches(tool, offered, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"The tools are {', '.join(offered)}."
            raise invalid_argument("tool", f"there is no tool {tool}", hint)
        own_calls = sum(active.record.actor.id == actor.id for active in self.active.values())
        if own_calls > MAX_CALLS_OF_ONE_CLIENT:
            message = f"This client already has {MAX_CALLS_OF_ONE_CLIENT} calls in flight."
            raise WorkbenchError("target_busy", message, "Wait for one to end.")
        return offered[tool]


def only_watching() -> WorkbenchError:
    return WorkbenchError("denied", "This screen only watches.", "Run qnx-workbench to take part.")
