"""Carries out the person's controls, and tells the timeline and the agents what they did."""

import itertools
import time
from collections.abc import Callable
from typing import Any

from qnx_workbench.model import controls
from qnx_workbench.model.calls import BUILDS, Actor, CallRecord, PersonAct, Step
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.events import Event, SteppedIn
from qnx_workbench.session.calls.approvals import Approvals
from qnx_workbench.session.calls.dispatcher import Dispatcher
from qnx_workbench.session.handing_back import HandingBack
from qnx_workbench.session.policy.conversation import Conversation
from qnx_workbench.session.policy.gate import Gate
from qnx_workbench.session.policy.questions import Questions
from qnx_workbench.session.policy.requests import Requests

MAX_QUOTED = 200


class Steering:
    def __init__(
        self,
        gate: Gate,
        requests: Requests,
        approvals: Approvals,
        questions: Questions,
        dispatcher: Dispatcher,
        conversation: Conversation,
        handing_back: HandingBack,
        publish: Callable[[Event], None],
    ) -> None:
        self._gate = gate
        self._requests = requests
        self._approvals = approvals
        self._questions = questions
        self._dispatcher = dispatcher
        self._conversation = conversation
        self._handing_back = handing_back
        self._publish = publish
        self._numbers = itertools.count(1)

    def steer(self, person: Actor, control: controls.Control) -> None:
        match control:
            case controls.Approve() | controls.Deny():
                self._decide(control)
            case controls.Cancel(call_id):
                self._cancel(call_id)
            case controls.LeaveNote(text, agent=agent):
                self._conversation.leave_note(control)
                self._tell("note", text, only_for=agent)
            case controls.Answer():
                self._answer(control)
            case controls.Select(description, target):
                self._tell("selection", description[:1000], target)
            case controls.SetReading(request_id):
                self._requests.set_reading(person, request_id)
            case controls.Acknowledge(call_ids):
                self._requests.acknowledge(call_ids)
            case _:
                try:
                    self._change_policy(control)
                finally:
                    self._handing_back.follow(self._gate.policy)

    def _change_policy(self, control: controls.Control) -> None:
        gate = self._gate
        match control:
            case controls.SetPaused(paused, agent):
                word = "paused" if paused else "resumed"
                self._step(word, f"{word} {agent or ('all agents' if paused else 'the agents')}")
                gate.set_paused(paused, agent)
            case controls.StopAll():
                self._step("stopped", "stopped and paused all agents")
                self._approvals.deny_all("Stop everything.")
                self._requests.withdraw(lambda request: not request.is_decided)
                self._dispatcher.cancel_where(
                    lambda call: call.actor.role == "agent" and call.state != "waiting",
                    "The person stopped all agents.",
                )
                gate.set_paused(True)
            case controls.SetLevel(subject, level):
                gate.set_level(subject, level)
                self._step("level", f"set the level of {subject} to {gate.level(subject)}", subject)
            case controls.TakeTarget(name, True):
                gate.take(name, True)
                self._step("took over", f"took {name} for themselves", name, shown=f"took over {name}")
            case controls.TakeTarget(name, False):
                gate.take(name, False)
                self._step("gave back", f"gave {name} back", name)
            case controls.Revoke(grant):
                gate.revoke(lambda held: held == grant)
                self._step("revoked", f"revoked {grant.tool} for {grant.agent.name}", *grant.subjects)

    def _decide(self, control: controls.Approve | controls.Deny) -> None:
        call, is_late = self._approvals.answer(control)
        verb, message = (
            ("denied", control.message) if isinstance(control, controls.Deny) else ("approved", "")
        )
        text = self._about_call(call, verb, message)
        if is_late:
            self._publish(SteppedIn(Step(id=next(self._numbers), at=time.time(), word=verb, text=text)))
            advice = (
                "Do not make it again." if verb == "denied" else "Make the identical call again to run it."
            )
            note = f"I {verb} call {call.id} ({call.tool}) after it had ended. {advice} {message}".strip()
            self._conversation.tell(note, [call.actor.name])

    def _cancel(self, call_id: int) -> None:
        if (call := self._dispatcher.active.get(call_id)) is None:
            raise WorkbenchError("invalid_argument", f"Call {call_id} has ended.", "See the Agent panel.")
        self._about_call(call.record, "cancelled")
        self._requests.withdraw(lambda request: request.call_id == call_id)
        call.decide("cancelled by you")
        call.cancel("The person cancelled this call.")

    def _answer(self, control: controls.Answer) -> None:
        question, is_late = self._questions.answer(control)
        self._tell("answer", f"{'declined' if control.answer is None else 'answered'} question {question.id}")
        if is_late:
            answer = "I decline to answer." if question.answer is None else question.answer
            self._conversation.tell(f'On "{question.question[:MAX_QUOTED]}": {answer}', [question.actor.name])

    def _about_call(self, call: CallRecord, verb: str, message: str = "") -> str:
        text = f"{verb} call {call.id} ({call.tool})" + (f": {message}" if message else "")
        self._tell("decision", text, *(call.plan.targets if call.plan else ()))
        return text

    def _step(self, word: str, text: str, *subjects: str, shown: str = "") -> None:
        self._tell("policy", text, *subjects)
        shown = (shown or text).replace(BUILDS, "builds")
        self._publish(SteppedIn(Step(id=next(self._numbers), at=time.time(), word=word, text=shown)))

    def _tell(self, kind: Any, text: str, *subjects: str | None, only_for: str | None = None) -> None:
        targets = tuple(subject for subject in subjects if subject and subject != BUILDS)
        act = PersonAct(at=time.time(), kind=kind, text=text, targets=targets, only_for=only_for)
        self._conversation.acts.append([act])
