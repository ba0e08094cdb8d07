"""Holds an agent's call until the gate or the person lets it through."""

import asyncio
import contextlib
import time
from dataclasses import dataclass, field

from qnx_workbench.model.calls import Grant, Plan, why_no_grant
from qnx_workbench.model.controls import Approve, Deny
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.session.calls.active_call import ActiveCall
from qnx_workbench.session.policy.gate import Gate
from qnx_workbench.session.policy.presence import Presence

MAX_WAITING = 16


@dataclass
class _Request:
    call: ActiveCall
    plan: Plan
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    answer: Approve | Deny | None = None


class Approvals:
    """The requests that wait for the person, and their answers."""

    def __init__(self, gate: Gate, presence: Presence, timeout_s: float) -> None:
        self._gate = gate
        self._presence = presence
        self.timeout_s = timeout_s
        self._requests: dict[int, _Request] = {}

    async def ask(self, call: ActiveCall, plan: Plan) -> None:
        """Returns when the call may run as planned. Raises when it may not."""
        self._refuse_if_nobody_is_there()
        if len(self._requests) >= MAX_WAITING:
            message = f"{MAX_WAITING} requests already wait for the person."
            raise WorkbenchError("target_busy", message, "Wait until they have been answered.")
        request = self._requests[call.id] = _Request(call, plan)
        call.wait_for_person(plan, self.timeout_s)
        request.wake.set()  # The policy may have changed while the card was made.
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self.timeout_s):
                    await self._decision(request)
                    return
        finally:
            del self._requests[call.id]
        hint = f"{_done_so_far(request)} Tell the person that a request needs them, then call again."
        raise WorkbenchError("approval_expired", f"Nobody answered within {self.timeout_s:g} s.", hint)

    def answer(self, answer: Approve | Deny) -> None:
        request = self._requests.get(answer.call_id)
        if not request or request.answer:
            raise WorkbenchError("invalid_argument", "That request no longer waits.", "See the Agent panel.")
        record = request.call.record
        if isinstance(answer, Approve) and answer.revision != record.revision:
            raise WorkbenchError("invalid_argument", "That request has changed.", "Review it again.")
        if isinstance(answer, Approve) and answer.for_session:
            if message := why_no_grant(record.actor, request.plan):
                raise WorkbenchError("invalid_argument", message, "Approve it once, or deny it.")
            self._gate.grant(Grant(record.actor, record.tool, request.plan.subjects))
        request.answer = answer
        request.wake.set()

    def deny_all(self, message: str) -> None:
        for call_id, request in self._requests.items():
            request.answer = Deny(call_id, message)
            request.wake.set()

    def reconsider(self) -> None:
        """Has every waiting request checked again, after a change of policy or of screens."""
        for request in self._requests.values():
            request.wake.set()

    async def _decision(self, request: _Request) -> None:
        call, started = request.call, time.monotonic()
        while True:
            await request.wake.wait()
            request.wake.clear()
            if isinstance(request.answer, Deny):
                call.decide(f"you: {request.answer.message}" if request.answer.message else "denied by you")
                raise _denial(request.answer.message, _done_so_far(request))
            if request.answer:
                how = "allowed for the session" if request.answer.for_session else "approved"
                call.decide(f"{how} by you after {time.monotonic() - started:.0f} s")
                return
            self._refuse_if_nobody_is_there()
            if not self._gate.must_ask(call.record.actor, call.record.tool, request.plan):
                call.decide("allowed by your change of policy")
                return

    def _refuse_if_nobody_is_there(self) -> None:
        if not self._presence.has_screen:
            hint = "Ask the person to run qnx-workbench in this workspace, then call again."
            raise WorkbenchError("denied", "This call needs approval, and no screen is attached.", hint)


def _done_so_far(request: _Request) -> str:
    if request.plan.builds and request.call.record.commands:
        return "A build ran under the earlier approval, and nothing else was done."
    return "Nothing was done."


def _denial(message: str, done: str) -> WorkbenchError:
    said = f"The person denied this call: {message}" if message else "The person denied this call."
    hint = f"{done} Do not retry or work around it; follow their message, or use ask_human."
    return WorkbenchError("denied", said, hint, details={"message": message} if message else None)
