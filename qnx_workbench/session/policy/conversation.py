"""What the person says to the agents."""

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from qnx_workbench.host.streams import Stream
from qnx_workbench.model.calls import Actor, Note, PersonAct
from qnx_workbench.model.controls import LeaveNote
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.events import Event, NoteChanged
from qnx_workbench.model.wire import Json
from qnx_workbench.session.policy.presence import Presence
from qnx_workbench.session.results.notes import Unsent, split
from qnx_workbench.session.results.sizes import size_of

MAX_NOTE_CHARACTERS = 16_000
MAX_UNDELIVERED_NOTES = 50
MAX_ACTS = 1000


@dataclass
class _Left:
    note: Note
    unsent: dict[str, Unsent]
    """What each agent that was there when it was left has yet to get of it."""
    is_private: bool
    """If so, it never passes to an agent of another name."""
    is_automatic: bool


class Conversation:
    """Holds the person's notes until agents get them, and what the person did."""

    def __init__(self, presence: Presence, publish: Callable[[Event], None]) -> None:
        self.acts: Stream[PersonAct] = Stream(MAX_ACTS)
        self._presence = presence
        self._publish = publish
        self._note_ids = itertools.count(1)
        self._notes: dict[int, _Left] = {}

    def leave_note(self, given: LeaveNote) -> None:
        if len(given.text) + len(given.attachment or "") > MAX_NOTE_CHARACTERS:
            raise invalid_argument("note", f"is over {MAX_NOTE_CHARACTERS} characters", "Attach fewer lines.")
        if sum(not left.is_automatic for left in self._notes.values()) >= MAX_UNDELIVERED_NOTES:
            message = f"{MAX_UNDELIVERED_NOTES} notes have not been delivered yet."
            raise WorkbenchError("target_busy", message, "An agent gets them with its next result.")
        self._add(given, [given.agent] if given.agent else None)

    def tell(self, text: str, agents: Sequence[str] | None = None) -> None:
        """Leaves a note that the workbench has worded for the person. It is never refused."""
        automatic = [number for number, left in self._notes.items() if left.is_automatic]
        if len(automatic) >= MAX_UNDELIVERED_NOTES:
            del self._notes[automatic[0]]
        self._add(LeaveNote(text[:MAX_NOTE_CHARACTERS]), agents, is_automatic=True)

    def _add(self, given: LeaveNote, only_for: Sequence[str] | None, *, is_automatic: bool = False) -> None:
        names = only_for or [actor.name for actor in self._presence.actors if actor.role == "agent"]
        note = Note(
            id=next(self._note_ids),
            at=time.time(),
            text=given.text,
            attachment=given.attachment,
            target=given.target,
            to=tuple(names),
        )
        agents = [
            actor.id for actor in self._presence.actors if actor.role == "agent" and actor.name in names
        ]
        self._notes[note.id] = _Left(note, dict.fromkeys(agents, _whole(note)), bool(only_for), is_automatic)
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
            left = self._notes[unsent.id]
            if rest := rest_of.get(unsent.id):
                left.unsent[agent.id] = rest
            else:
                left.unsent.pop(agent.id, None)
                left.note = replace(left.note, delivered_to=(*left.note.delivered_to, agent.name))
                self._publish(NoteChanged(left.note))
        present = {actor.id for actor in self._presence.actors}
        for left in list(self._notes.values()):
            if left.note.delivered_to and not left.unsent.keys() & present:
                del self._notes[left.note.id]
        return sent

    def _waiting_for(self, agent: Actor, may_see: Callable[[str], bool]) -> list[Unsent]:
        """Returns the notes for `agent`, and any that nobody has had in full and whose agents have left."""
        present = {actor.id for actor in self._presence.actors}
        waiting = []
        for left in self._notes.values():
            note, addressed = left.note, left.unsent
            is_unclaimed = not (addressed.keys() & present or note.delivered_to)
            if agent.id in addressed or (is_unclaimed and (agent.name in note.to or not left.is_private)):
                unsent = addressed.get(agent.id) or _whole(note)
                is_hidden = note.target is not None and not may_see(note.target)
                waiting.append(replace(unsent, attachment="") if is_hidden else unsent)
        return waiting


def _whole(note: Note) -> Unsent:
    return Unsent(id=note.id, text=note.text, attachment=note.attachment or "")
