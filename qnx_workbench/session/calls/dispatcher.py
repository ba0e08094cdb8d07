"""The one way that every call goes: validate, plan, gate, check the plan, journal, execute, journal."""

import asyncio
import difflib
import errno
import logging
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from qnx_workbench.host.activity import current_activity
from qnx_workbench.model.calls import Actor, CallRecord, Plan
from qnx_workbench.model.errors import Problem, WorkbenchError, invalid_argument
from qnx_workbench.model.events import CallChanged
from qnx_workbench.model.wire import Json, failure, to_wire
from qnx_workbench.session.calls.active_call import ActiveCall, abridge
from qnx_workbench.session.calls.operation import Arguments, Call, Operation
from qnx_workbench.session.calls.schemas import excess_of, validate_arguments
from qnx_workbench.session.secrets.known import without_passwords

if TYPE_CHECKING:
    from qnx_workbench.session.workbench import Workbench

log = logging.getLogger(__name__)

MAX_CALLS_OF_ONE_CLIENT = 64
MAX_PLAN_CHANGES = 3
MAX_KEPT_ARGUMENT = 65536
CLEAN_UP_S = 20

Offered = Mapping[str, Operation[Any]]


class Dispatcher:
    def __init__(self, session: "Workbench") -> None:
        self.flights: dict[int, ActiveCall] = {}
        self._session = session

    def start(
        self,
        actor: Actor,
        tool: str,
        arguments: Mapping[str, Any],
        on_progress: Callable[[str], None] | None = None,
        *,
        unlisted: bool = False,
    ) -> ActiveCall:
        """The call runs in a task of its own, which only `Flight.cancel` interrupts.

        `unlisted` lets an adapter reach the operations that are nobody's tools.
        """
        session = self._session
        if excess := excess_of(arguments):
            arguments = {}
        shown = abridge(without_passwords(arguments), text=MAX_KEPT_ARGUMENT, items=MAX_KEPT_ARGUMENT)
        session.secrets.learn(arguments)
        record = CallRecord(
            id=session.journal.next_call_id(),
            actor=actor,
            tool=tool[:80],
            arguments=shown,
            state="running",
            started_at=time.time(),
        )
        operation = session.operations.get(tool)
        quiet = actor.role != "agent" and operation is not None and not operation.in_timeline
        flight = self.flights[record.id] = ActiveCall(record, (lambda _: None) if quiet else self._publish)
        flight.on_progress, flight.stop_reason = on_progress, excess
        offered = session.operations if unlisted else session.operations_for(actor.role)
        session.tasks.start(self._fly(flight, offered, arguments))
        return flight

    def cancel_where(self, which: Callable[[CallRecord], bool], reason: str) -> None:
        for flight in list(self.flights.values()):
            if which(flight.record):
                flight.cancel(reason)

    async def aclose(self) -> None:
        self.cancel_where(lambda _: True, "The workbench is ending.")
        if self.flights:
            await asyncio.wait([flight.result for flight in self.flights.values()], timeout=CLEAN_UP_S)

    def _publish(self, record: CallRecord) -> None:
        self._session.bench.host.publish(CallChanged(record))

    async def _fly(self, flight: ActiveCall, offered: Offered, arguments: Mapping[str, Any]) -> None:
        current_activity.set(flight.activity)
        problem: Problem | None = None
        try:
            if flight.stop_reason:
                raise flight.stop_reason
            flight.work = asyncio.create_task(self._perform(flight, offered, arguments))
            result = await flight.work
        except (Exception, asyncio.CancelledError) as caught:
            reason = flight.stop_reason if isinstance(caught, asyncio.CancelledError) else None
            error = reason or self.as_error(flight.record.tool, caught)
            result, problem = failure(error), error.problem
        flight.end(result, problem)
        try:
            await self._session.journal.flush()
        except WorkbenchError as unwritten:
            # The work is done, so its result must not be lost with the journal's entry.
            result = result | {"journal_warning": f"{unwritten.message} {unwritten.hint}"}
        finally:
            del self.flights[flight.id]
            flight.result.set_result(result)
            self._session.call_ended(flight.record)

    async def _perform(self, flight: ActiveCall, offered: Offered, given: Mapping[str, Any]) -> Json:
        actor, tool, session = flight.record.actor, flight.record.tool, self._session
        operation = self._find(actor, tool, offered)
        call = Call(flight.id, actor, session)
        if call.by_agent and not operation.while_paused:
            session.gate.refuse_paused()
        arguments = validate_arguments(operation, given)
        plan = await self._first_plan(operation, call, arguments)
        flight.note(plan=plan)
        if actor.role == "watcher" and plan.risk != "read":
            raise _read_only()
        gated = call.by_agent and not operation.while_paused
        while True:
            asked = gated and await self._pass_gate(flight, operation, call, arguments, plan)
            plan = flight.record.plan or plan
            flight.update(state="running", expires_at=None)
            await self._write_ahead(call, plan)
            # The person may have paused, or lowered a level, while this was being planned or written.
            if not gated or not session.gate.must_ask(actor, tool, plan) or asked:
                break
        result = await operation.execute(call, arguments)
        if gated and plan.risk == "read":
            # A read can wait for a minute, and its target may have been hidden meanwhile.
            for name in plan.targets:
                session.gate.refuse_hidden(name)
        return {"ok": True, **to_wire(result)}

    async def _first_plan(self, operation: Operation[Any], call: Call, arguments: Arguments) -> Plan:
        """Planning comes before the gate, so its errors must tell nothing of what is closed to the caller."""
        gate, target = self._session.gate, getattr(arguments, operation.target_field or "", None)
        if call.by_agent and target:
            gate.refuse_hidden(target)
        try:
            return await self._plan(operation, call, arguments)
        except WorkbenchError:
            may_build = not (target or operation.while_paused or operation.annotation == "read_only")
            if call.by_agent and may_build:
                gate.refuse_reading_files()
            raise

    async def _plan(self, operation: Operation[Any], call: Call, arguments: Arguments) -> Plan:
        plan = await operation.plan(call, arguments)
        # A launch or a configured action brings secrets that the call's arguments do not show.
        for _label, text in plan.facts:
            self._session.secrets.learn_command(text)
        return plan

    async def _write_ahead(self, call: Call, plan: Plan) -> None:
        """An agent changes nothing unrecorded. The person can still stop things when the disk is full."""
        try:
            if plan.risk != "read":
                await self._session.journal.flush()
        except WorkbenchError:
            if call.by_agent:
                raise

    async def _pass_gate(
        self, flight: ActiveCall, operation: Operation[Any], call: Call, arguments: Arguments, plan: Plan
    ) -> bool:
        """Whether the person was asked."""
        for revision in range(MAX_PLAN_CHANGES + 1):
            if not self._session.gate.must_ask(call.actor, operation.name, plan):
                if plan.risk != "read":
                    granted = self._session.gate.is_granted(call.actor, operation.name, plan)
                    flight.note(decision=f"allowed by your {'grant' if granted else 'policy'}")
                return False
            flight.note(revision=revision)
            await self._session.approvals.ask(flight, plan)
            approved, plan = plan, await self._plan(operation, call, arguments)
            if plan == approved:
                return True
            flight.note(plan=plan, decision="changed while it waited, so it asks again")
        hint = "Stop editing its inputs, then call again."
        raise WorkbenchError("denied", "What this call would do kept changing while it waited.", hint)

    def _find(self, actor: Actor, tool: str, offered: Offered) -> Operation[Any]:
        if actor.role == "watcher" and tool not in offered:
            raise _read_only()
        if tool not in offered:
            close = difflib.get_close_matches(tool, offered, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"The tools are {', '.join(offered)}."
            raise invalid_argument("tool", f"there is no tool {tool}", hint)
        if sum(each.record.actor.id == actor.id for each in self.flights.values()) > MAX_CALLS_OF_ONE_CLIENT:
            message = f"This client already has {MAX_CALLS_OF_ONE_CLIENT} calls in flight."
            raise WorkbenchError("target_busy", message, "Wait for one to end.")
        return offered[tool]

    def as_error(self, what: str, caught: BaseException) -> WorkbenchError:
        while isinstance(caught, BaseExceptionGroup):
            caught = caught.exceptions[0]
        if isinstance(caught, WorkbenchError):
            return caught
        if isinstance(caught, asyncio.CancelledError):
            return WorkbenchError("cancelled", "The call was cancelled.", "Call again.")
        places = self._session.bench.host.locations
        if isinstance(caught, OSError) and caught.errno in (errno.ENOSPC, errno.EDQUOT):
            hint = f"Free some space for {caught.filename or places.state}, then call again."
            return WorkbenchError("internal_error", "The host's disk is full.", hint)
        if isinstance(caught, OSError) and caught.errno in (errno.EMFILE, errno.ENFILE):
            hint = "Call again when fewer calls are in flight, or raise `ulimit -n`."
            return WorkbenchError("internal_error", "The workbench has too many files open.", hint)
        log.error("%s failed", what, exc_info=caught)
        hint = f"This is a bug in qnx-workbench. Please report it with {places.session / 'workbench.log'}."
        return WorkbenchError("internal_error", f"{type(caught).__name__}: {caught}", hint)


def _read_only() -> WorkbenchError:
    return WorkbenchError("denied", "This screen only watches.", "Run qnx-workbench to take part.")
