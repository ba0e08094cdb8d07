"""Carries out the person's controls, and says in words what they did."""

import time
from typing import Any

from qnx_workbench.model import controls
from qnx_workbench.model.calls import BUILDS, PersonAct
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.session.calls.approvals import Approvals
from qnx_workbench.session.calls.dispatcher import Dispatcher
from qnx_workbench.session.policy.conversation import Conversation
from qnx_workbench.session.policy.gate import Gate


def steer(
    control: controls.Control,
    gate: Gate,
    approvals: Approvals,
    dispatcher: Dispatcher,
    conversation: Conversation,
) -> PersonAct:
    match control:
        case controls.Approve(call_id):
            approvals.answer(control)
            return _about_call(dispatcher, call_id, "approved")
        case controls.Deny(call_id, message):
            approvals.answer(control)
            return _about_call(dispatcher, call_id, "denied", message)
        case controls.Cancel(call_id):
            act = _about_call(dispatcher, call_id, "cancelled")
            dispatcher.active[call_id].decide("cancelled by you")
            dispatcher.active[call_id].cancel("The person cancelled this call.")
            return act
        case controls.SetPaused(paused):
            gate.set_paused(paused)
            return _act("policy", "paused all agents" if paused else "resumed the agents")
        case controls.StopAll():
            approvals.deny_all("Stop everything.")
            dispatcher.cancel_where(
                lambda call: call.actor.role == "agent" and call.state != "waiting",
                "The person stopped all agents.",
            )
            gate.set_paused(True)
            return _act("policy", "stopped and paused all agents")
        case controls.SetLevel(subject, level):
            gate.set_level(subject, level)
            return _act("policy", f"set the level of {subject} to {gate.level(subject)}", subject)
        case controls.TakeTarget(name, taken):
            gate.take(name, taken)
            return _act("policy", f"took {name} for themselves" if taken else f"gave {name} back", name)
        case controls.Revoke(grant):
            gate.revoke(lambda held: held == grant)
            return _act("policy", f"revoked {grant.tool} for {grant.agent.name}", *grant.subjects)
        case controls.LeaveNote(text):
            conversation.leave_note(control)
            return _act("note", text)
        case controls.Answer(question_id, answer):
            conversation.answer(control)
            return _act("answer", f"{'declined' if answer is None else 'answered'} question {question_id}")
        case controls.Select(description, target):
            return _act("selection", description[:1000], target)


def _about_call(dispatcher: Dispatcher, call_id: int, verb: str, message: str = "") -> PersonAct:
    call = dispatcher.active.get(call_id)
    if call is None:
        raise WorkbenchError("invalid_argument", f"Call {call_id} has ended.", "See the Agent panel.")
    text = f"{verb} call {call_id} ({call.record.tool})" + (f": {message}" if message else "")
    return _act("decision", text, *(call.record.plan.targets if call.record.plan else ()))


def _act(kind: Any, text: str, *subjects: str | None) -> PersonAct:
    targets = tuple(subject for subject in subjects if subject and subject != BUILDS)
    return PersonAct(at=time.time(), kind=kind, text=text, targets=targets)
