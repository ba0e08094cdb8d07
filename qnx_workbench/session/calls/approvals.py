"""Holds an agent's call until the gate or the person lets it through."""

import time
from dataclasses import dataclass, field, replace

from qnx_workbench.model.arguments import Arguments
from qnx_workbench.model.calls import CallRecord, Grant, Plan, why_no_grant
from qnx_workbench.model.controls import Approve, Deny
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.session.calls.active_call import ActiveCall
from qnx_workbench.session.policy.gate import Gate
from qnx_workbench.session.policy.presence import Presence
from qnx_workbench.session.policy.requests import Request, Requests

MAX_WAITING = 16


@dataclass
class _Approval:
    request: Request
    call: ActiveCall
    plan: Plan
    asked_at: float = field(default_factory=time.monotonic)
    answer: Approve | Deny | None = None
    took_s: float = 0


class Approvals:
    """The requests that wait for the person, and their answers."""

    def __init__(self, gate: Gate, presence: Presence, requests: Requests, timeout_s: float) -> None:
        self._gate = gate
        self._presence = presence
        self._requests = requests
        self.timeout_s = timeout_s
        self._approvals: dict[int, _Approval] = {}

    async def ask(self, call: ActiveCall, plan: Plan, arguments: Arguments) -> None:
        """Returns when the call may run as planned. Raises when it may not."""
        self._refuse_if_nobody_is_there()
        approval = self._open(call, plan, arguments)
        if not approval.answer:
            call.wait_for_person(plan, self.timeout_s)
        if await self._requests.wait(
            approval.request,
            self.timeout_s,
            is_patient=call.is_patient,
            is_settled=lambda: self._is_settled(approval),
            on_more_time=lambda seconds: call.wait_for_person(plan, seconds),
        ):
            return
        if self._requests.is_kept(approval.request):
            message = "The person is still reading this request."
            hint = (
                f"{_done_so_far(approval)} Make the identical call again now: their decision applies to it."
            )
            raise WorkbenchError("approval_expired", message, hint, details={"still_reading": True})
        hint = f"{_done_so_far(approval)} Tell the person that a request needs them, then call again."
        raise WorkbenchError("approval_expired", f"Nobody answered within {self.timeout_s:g} s.", hint)

    def answer(self, answer: Approve | Deny) -> tuple[CallRecord, bool]:
        """Takes a decision. Returns its call, and whether that has ended, so that its agent must be told."""
        named = (one for one in self._approvals.values() if answer.call_id in (one.request.id, one.call.id))
        if not (approval := next(named, None)) or approval.answer:
            raise WorkbenchError("invalid_argument", "That request no longer waits.", "See the Agent panel.")
        record, is_late = approval.call.record, self._requests.is_kept(approval.request)
        if isinstance(answer, Approve) and answer.revision != record.revision:
            raise WorkbenchError("invalid_argument", "That request has changed.", "Review it again.")
        if isinstance(answer, Approve) and answer.for_session:
            if message := why_no_grant(record.actor, approval.plan):
                raise WorkbenchError("invalid_argument", message, "Approve it once, or deny it.")
            self._gate.grant(Grant(record.actor, record.tool, approval.plan.subjects))
        self._decide(approval, answer)
        return record, is_late

    def deny_all(self, message: str) -> None:
        for approval in list(self._approvals.values()):
            self._decide(approval, Deny(approval.call.id, message))

    def reconsider(self) -> None:
        """Drops the kept requests that the policy now settles, so that no old approval outlasts a pause."""
        for approval in list(self._approvals.values()):
            if self._requests.is_kept(approval.request):
                record = approval.call.record
                try:
                    stays = self._presence.has_screen and self._gate.must_ask(
                        record.actor, record.tool, approval.plan
                    )
                except WorkbenchError:
                    stays = False
                if not stays:
                    self._requests.close(approval.request)

    def _open(self, call: ActiveCall, plan: Plan, arguments: Arguments) -> _Approval:
        """Returns the kept request that the call carries on, if its plan is still the same, or a new one."""
        actor, subject = call.record.actor, (call.record.tool, arguments)
        request = self._requests.open(call.id, actor, subject)
        if kept := self._approvals.get(request.id):
            if kept.plan == plan:
                call.record = replace(call.record, retry_of=request.id, revision=kept.call.record.revision)
                kept.call = call
                return kept
            self._requests.close(request)
            request = self._requests.open(call.id, actor, subject)
        if len(self._approvals) >= MAX_WAITING:
            self._requests.close(request)
            message = f"{MAX_WAITING} requests already wait for the person."
            raise WorkbenchError("target_busy", message, "Wait until they have been answered.")
        approval = self._approvals[request.id] = _Approval(request, call, plan)
        request.on_gone = lambda: self._approvals.__delitem__(request.id)
        return approval

    def _decide(self, approval: _Approval, answer: Approve | Deny) -> None:
        approval.answer, approval.took_s = answer, time.monotonic() - approval.asked_at
        self._requests.decide(approval.request)

    def _is_settled(self, approval: _Approval) -> bool:
        call, answer = approval.call, approval.answer
        if isinstance(answer, Deny):
            call.decide(f"you: {answer.message}" if answer.message else "denied by you")
            raise _denial(answer.message, _done_so_far(approval))
        if answer:
            how = "allowed for the session" if answer.for_session else "approved"
            call.decide(f"{how} by you after {approval.took_s:.0f} s")
            return True
        self._refuse_if_nobody_is_there()
        if self._gate.must_ask(call.record.actor, call.record.tool, approval.plan):
            return False
        call.decide("allowed by your change of policy")
        return True

    def _refuse_if_nobody_is_there(self) -> None:
        if not self._presence.has_screen:
            hint = "Ask the person to run qnx-workbench in this workspace, then call again."
            raise WorkbenchError("denied", "This call needs approval, and no screen is attached.", hint)


def _done_so_far(approval: _Approval) -> str:
    if approval.plan.builds and approval.call.record.commands:
        return "A build ran under the earlier approval, and nothing else was done."
    return "Nothing was done."


def _denial(message: str, done: str) -> WorkbenchError:
    said = f"The person denied this call: {message}" if message else "The person denied this call."
    hint = f"{done} Do not retry or work around it; follow their message, or use ask_human."
    return WorkbenchError("denied", said, hint, details={"message": message} if message else None)
