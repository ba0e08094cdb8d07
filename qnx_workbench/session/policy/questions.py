"""Agents' questions, until the person has answered them."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from qnx_workbench.model.calls import Question
from qnx_workbench.model.controls import Answer
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.events import Event, QuestionChanged
from qnx_workbench.session.policy.presence import Presence
from qnx_workbench.session.policy.requests import Request, Requests

MAX_OPEN_QUESTIONS = 8
MAX_ANSWER_CHARACTERS = 16_000


@dataclass
class _Asked:
    request: Request
    question: Question


class Questions:
    """Shows each question, and hands its answer to the call that asked, or to that call's identical retry."""

    def __init__(self, presence: Presence, requests: Requests, publish: Callable[[Event], None]) -> None:
        self._presence = presence
        self._requests = requests
        self._publish = publish
        self._asked: dict[int, _Asked] = {}

    async def ask(self, question: Question, *, is_patient: bool) -> str:
        self._refuse_if_nobody_is_there()
        asked = self._open(question)

        def is_settled() -> bool:
            if not asked.request.is_decided:
                self._refuse_if_nobody_is_there()
            return asked.request.is_decided

        if not await self._requests.wait(
            asked.request,
            question.expires_at - time.time(),
            is_patient=is_patient,
            is_settled=is_settled,
            on_more_time=lambda seconds: self._update(
                asked, replace(asked.question, expires_at=time.time() + seconds)
            ),
        ):
            if self._requests.is_kept(asked.request):
                message, hint = "The person is still answering.", "Ask the identical question again now."
                raise WorkbenchError("approval_expired", message, hint, details={"still_reading": True})
            hint = "Ask in your own chat, or go on without it."
            raise WorkbenchError("approval_expired", "Nobody answered in time.", hint)
        if asked.question.answer is None:
            raise WorkbenchError("denied", "The person declined to answer.", "Go on without it.")
        return asked.question.answer

    def answer(self, given: Answer) -> tuple[Question, bool]:
        """Takes an answer. Returns its question, and whether the call that asked has ended."""
        if not (asked := self._asked.get(given.question_id)) or asked.request.is_decided:
            raise WorkbenchError(
                "invalid_argument", "That question no longer waits.", "Leave a note instead."
            )
        answer = given.answer and given.answer[:MAX_ANSWER_CHARACTERS]
        self._update(asked, replace(asked.question, open=False, answer=answer))
        self._requests.decide(asked.request)
        return asked.question, self._requests.is_kept(asked.request)

    def _open(self, question: Question) -> _Asked:
        request = self._requests.open(question.id, question.actor, (question.question, question.choices))
        if not (asked := self._asked.get(request.id)):
            if sum(other.question.open for other in self._asked.values()) >= MAX_OPEN_QUESTIONS:
                self._requests.close(request)
                message = f"{MAX_OPEN_QUESTIONS} questions already wait for the person."
                raise WorkbenchError("target_busy", message, "Wait until they have been answered.")
            asked = self._asked[request.id] = _Asked(request, question)
            request.on_gone = lambda: self._close(request.id)
        if asked.question.open:
            self._update(asked, replace(question, id=request.id))
        return asked

    def _close(self, number: int) -> None:
        if (asked := self._asked.pop(number)).question.open:
            self._update(asked, replace(asked.question, open=False))

    def _update(self, asked: _Asked, question: Question) -> None:
        asked.question = question
        self._publish(QuestionChanged(question))

    def _refuse_if_nobody_is_there(self) -> None:
        if not self._presence.has_screen:
            raise WorkbenchError(
                "denied", "No screen is attached, so nobody can answer.", "Ask in your own chat."
            )
