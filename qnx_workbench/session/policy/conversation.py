"""What the person and the agents say to each other."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Callable
from dataclasses import replace

from qnx_workbench.host.streams import Stream
from qnx_workbench.host.tasks import within
from qnx_workbench.model.calls import Actor, Note, PersonAct, Question
from qnx_workbench.model.controls import Answer, LeaveNote
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.events import Event, NoteChanged, QuestionChanged
from qnx_workbench.model.wire import Json
from qnx_workbench.session.policy.presence import Presence
from qnx_workbench.session.results.notes import Unsent, split
from qnx_workbench.session.results.sizes import size_of

MAX_NOTE_CHARACTERS = 16_000
MAX_UNDELIVERED_NOTES = 50
MAX_OPEN_QUESTIONS = 8
MAX_ACTS = 1000


class Conversation:
    """Holds the person's notes until agents get them, and agents' questions until they are answered."""

    def __init__(self, presence: Presence, publish: Callable[[Event], None]) -> None:
        self.acts: Stream[PersonAct] = Stream(MAX_ACTS)
        self._presence = presence
        self._publish = publish
        self._note_ids = itertools.count(1)
        # Each note, and what each agent that was there when it was left has yet to get of it.
        self._notes: dict[int, tuple[Note, dict[str, Unsent]]] = {}
        self._answers: dict[int, asyncio.Future[str | WorkbenchError]] = {}

    def leave_note(self, given: LeaveNote) -> None:
        if len(given.text) + len(given.attachment or "") > MAX_NOTE_CHARACTERS:
            raise invalid_argument("note", f"is over {MAX_NOTE_CHARACTERS} characters", "Attach fewer lines.")
        if len(self._notes) >= MAX_UNDELIVERED_NOTES:
            message = f"{MAX_UNDELIVERED_NOTES} notes have not been delivered yet."
            raise WorkbenchError("target_busy", message, "An agent gets them with its next result.")
        note = Note(
            id=next(self._note_ids),
            at=time.time(),
            text=given.text,
            attachment=given.attachment,
            target=given.target,
        )
        agents = [actor.id for actor in self._presence.actors if actor.role == "agent"]
        self._notes[note.id] = (note, dict.fromkeys(agents, _whole(note)))
        self._publish(NoteChanged(note))

    def size_for(self, agent: Actor, may_see: Callable[[str], bool]) -> int:
        """Returns how much room in a result the notes that wait for `agent` would take."""
        waiting = [unsent.to_wire() for unsent in self._waiting_for(agent, may_see)]
        return size_of(waiting) if waiting else 0

    def deliver(self, agent: Actor, may_see: Callable[[str], bool], room: int | None) -> list[Json]:
        """Takes as much as fits in `room` of the notes that `agent` has not had."""
        waiting = self._waiting_for(agent, may_see)
        sent, rests = split(waiting, room)
        rest_of = {rest.id: rest for rest in rests}
        for unsent in waiting[: len(sent)]:
            note, addressed = self._notes[unsent.id]
            if rest := rest_of.get(unsent.id):
                addressed[agent.id] = rest
            else:
                addressed.pop(agent.id, None)
                note = replace(note, delivered_to=(*note.delivered_to, agent.name))
                self._notes[note.id] = (note, addressed)
                self._publish(NoteChanged(note))
        present = {actor.id for actor in self._presence.actors}
        for note, addressed in list(self._notes.values()):
            if note.delivered_to and not addressed.keys() & present:
                del self._notes[note.id]
        return sent

    def _waiting_for(self, agent: Actor, may_see: Callable[[str], bool]) -> list[Unsent]:
        """Returns the notes for `agent`, and any that nobody has had in full and whose agents have left."""
        present = {actor.id for actor in self._presence.actors}
        waiting = []
        for note, addressed in self._notes.values():
            if agent.id in addressed or not (addressed.keys() & present or note.delivered_to):
                unsent = addressed.get(agent.id) or _whole(note)
                is_hidden = note.target is not None and not may_see(note.target)
                waiting.append(replace(unsent, attachment="") if is_hidden else unsent)
        return waiting

    async def ask(self, question: Question) -> str:
        if not self._presence.has_screen:
            raise _nobody_there()
        if len(self._answers) >= MAX_OPEN_QUESTIONS:
            message = f"{MAX_OPEN_QUESTIONS} questions already wait for the person."
            raise WorkbenchError("target_busy", message, "Wait until they have been answered.")
        pending = self._answers[question.id] = asyncio.get_running_loop().create_future()
        self._publish(QuestionChanged(question))
        answer: str | WorkbenchError = WorkbenchError(
            "approval_expired", "Nobody answered in time.", "Ask in your own chat, or go on without it."
        )
        try:
            with contextlib.suppress(TimeoutError):
                answer = await within(pending, question.expires_at - time.time())
        finally:
            del self._answers[question.id]
            text = answer if isinstance(answer, str) else None
            self._publish(QuestionChanged(replace(question, open=False, answer=text)))
        if isinstance(answer, WorkbenchError):
            raise answer
        return answer

    def answer(self, given: Answer) -> None:
        pending = self._answers.get(given.question_id)
        if not pending or pending.done():
            raise WorkbenchError(
                "invalid_argument", "That question no longer waits.", "Leave a note instead."
            )
        declined = WorkbenchError("denied", "The person declined to answer.", "Go on without it.")
        pending.set_result(declined if given.answer is None else given.answer[:MAX_NOTE_CHARACTERS])

    def reconsider(self) -> None:
        if not self._presence.has_screen:
            for pending in self._answers.values():
                if not pending.done():
                    pending.set_result(_nobody_there())


def _whole(note: Note) -> Unsent:
    return Unsent(id=note.id, text=note.text, attachment=note.attachment or "")


def _nobody_there() -> WorkbenchError:
    return WorkbenchError("denied", "No screen is attached, so nobody can answer.", "Ask in your own chat.")
