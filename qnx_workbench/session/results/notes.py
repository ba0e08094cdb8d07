"""Fits the person's notes into a result. What does not fit is not cut: it comes with the next one."""

from dataclasses import dataclass, replace

from qnx_workbench.model.wire import Json
from qnx_workbench.session.results.sizes import size_of, start_of

_MORE = "session_events()"
_LEAST_PIECE = 24


@dataclass(frozen=True, slots=True, kw_only=True)
class Unsent:
    """What one agent has yet to get of a note."""

    id: int
    text: str
    attachment: str
    begun: bool = False

    def to_wire(self) -> Json:
        attachment = {"attachment": self.attachment} if self.attachment else {}
        return {"text": self.text, **attachment, **({"id": self.id} if self.begun else {})}


def split(notes: list[Unsent], room: int | None) -> tuple[list[Json], list[Unsent]]:
    """Returns what to send now, and what remains.

    Texts get room before attachments, and short ones before long ones, so "stop" never waits its turn.
    """
    whole = [note.to_wire() for note in notes]
    if room is None or not notes or size_of(whole) <= room:
        return whole, []
    frame = size_of([{"text": "", "attachment": "", "id": max(note.id for note in notes), "more": _MORE}])
    count = min(max(room, 0) // (frame + _LEAST_PIECE), len(notes))
    texts, room = _starts([note.text for note in notes[:count]], room - frame * count)
    attachments, _ = _starts([note.attachment for note in notes[:count]], room)
    sent, rests = [], []
    for note, text, attachment in zip(notes, texts, attachments, strict=False):
        piece = replace(note, text=text, attachment=attachment)
        sent.append(piece.to_wire() if piece == note else piece.to_wire() | {"id": note.id, "more": _MORE})
        if piece != note:
            text, attachment = note.text[len(text) :], note.attachment[len(attachment) :]
            rests.append(replace(note, text=text, attachment=attachment, begun=True))
    return sent, rests + notes[count:]


def _starts(texts: list[str], room: int) -> tuple[list[str], int]:
    """Returns the start of each text, within a fair share of `room`, and the room that is left."""
    starts = list(texts)
    for done, index in enumerate(sorted(range(len(texts)), key=lambda index: size_of(texts[index]))):
        starts[index] = start_of(texts[index], room // (len(texts) - done))
        room -= size_of(starts[index]) - 2
    return starts, room
