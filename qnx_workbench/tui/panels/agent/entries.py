"""The entries of the timeline: which there are, and the lines of each."""

from collections.abc import Hashable
from typing import NamedTuple

from textual.content import Content

from qnx_workbench.model.calls import Actor, CallRecord, Note, Step
from qnx_workbench.model.changes import Save
from qnx_workbench.model.folding import is_refusal
from qnx_workbench.model.state import SessionState
from qnx_workbench.tui.panels.agent.detail import summary_of, took
from qnx_workbench.tui.panels.agent.outcomes import outcome_line, state_word
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import BLANK, Lines, cell, concat, joined, spread, styled
from qnx_workbench.tui.text.diffs import change_of, with_counts
from qnx_workbench.tui.text.words import clock, on_one_line, own_words

STATE_WIDTH = 10


class Passage(NamedTuple):
    """A client's joining or leaving."""

    at: float
    verb: str
    actor: Actor


Happening = Note | Passage | Step | Save
Entry = list[CallRecord] | Happening
"""A row of the timeline. A list is a call, with its repeats."""


def in_order(state: SessionState) -> list[CallRecord | Happening]:
    timed: list[CallRecord | Happening] = [
        *state.calls.values(),
        *state.notes.values(),
        *state.steps.values(),
        *state.saves.values(),
    ]
    for visit in state.visits.values():
        timed.append(Passage(visit.joined_at, "joined", visit.actor))
        timed += [Passage(visit.left_at, "left", visit.actor)] if visit.left_at else []
    return sorted(timed, key=lambda item: item.started_at if isinstance(item, CallRecord) else item.at)


def identity_of(entry: Entry) -> Hashable:
    if isinstance(entry, Passage):
        return entry.verb, entry.actor.id
    return entry[0].id if isinstance(entry, list) else (type(entry).__name__, entry.id)


def text_of(ui: ScreenState, item: CallRecord | Happening) -> str:
    match item:
        case Passage():
            return f"{item.actor.name} {item.verb}"
        case Note():
            return f"note: {item.text}"
        case Step():
            return f"{ui.person} {item.text}"
        case Save():
            return f"saved {item.diff.describe()}"
    word, _ = state_word(ui.state, item)
    purpose = f" {own_words(item.purpose)}" if item.purpose else ""
    return f"#{item.id} {item.actor.name} {item.tool} {word}: {summary_of(item)}{purpose}"


def lines_of(ui: ScreenState, entry: Entry, width: int, *, is_brief: bool) -> Lines:
    """Returns an entry's first line, and then those that go under it unless it `is_brief`."""
    match entry:
        case Passage(at, verb, actor):
            watcher = styled(" (watcher)" if actor.role == "watcher" else "", "$muted")
            return [concat(_lead(None, at, verb, "$info"), styled(actor.name, "$accent"), watcher)]
        case Step(at=at, word=word, text=text):
            return _beside_or_under(
                _lead(None, at, word, "$special"),
                styled(f"{ui.person} {on_one_line(text)}", "$special"),
                width,
                is_brief,
            )
        case Save(at=at, diff=diff):
            return _beside_or_under(
                _lead(None, at, "saved", "$info"), with_counts(diff.describe()), width, is_brief
            )
        case Note():
            head = _lead(None, entry.at, "note", "$special")
            said = styled(f"{ui.person}: {on_one_line(entry.text)}", "$special")
            return (
                [head + said] if is_brief else [*_beside_or_under(head, _readers(entry), width, False), said]
            )
    return _call(ui, entry, width, is_brief)


def _beside_or_under(head: Content, text: Content, width: int, is_brief: bool) -> Lines:
    return [head + text] if is_brief or head.cell_length + text.cell_length <= width else [head, text]


def _lead(number: int | None, at: float, word: str, style: str) -> Content:
    state = styled(word, style).pad_right(max(1, STATE_WIDTH + 1 - len(word)))
    digits = max(3, len(str(number or "")))
    return concat(cell(number, digits, "$muted", right=True), cell(clock(at), 8, "$muted"), state)


def _readers(note: Note) -> Content:
    read, unread = (
        ", ".join(note.delivered_to),
        ", ".join(name for name in note.to if name not in note.delivered_to),
    )
    parts = [
        styled(f"read by {read}" if read else "", "$success"),
        styled(
            f"not {'yet' if read else 'read yet'} by {unread}" if unread else "" if read else "not read yet",
            "$warning",
        ),
        styled("with the selection" if note.attachment else "", "$muted"),
    ]
    return joined(parts, ", ")


def _call(ui: ScreenState, calls: list[CallRecord], width: int, is_brief: bool) -> Lines:
    first, call, state = calls[0], calls[-1], ui.state
    attempt, outcome = state.attempts.get(call.id), outcome_line(ui, call)
    lead = _lead(first.id, first.started_at, *state_word(state, call))
    times = styled(f" x{len(calls)}" if len(calls) > 1 else "", "$accent")
    who = styled(call.actor.name, "$accent" if call.actor.role == "agent" else "$special")
    about = who + styled(f": {on_one_line(summary_of(call))}" if call.plan else "", "$muted")
    duration = styled(f" {took(ui, call)}", "$muted")
    head = concat(lead, styled(call.tool, "bold"), times)
    if is_brief and attempt:
        change = with_counts(attempt.diff.describe(1)) if attempt.diff else BLANK
        # A change to a program's one file names the program too.
        program = BLANK if change.plain.startswith(f"{attempt.program} ") else styled(attempt.program, "bold")
        return [spread(joined([lead + who, program, change, outcome]) + times, duration, width)]
    if is_brief:
        return [spread(joined([head, who if outcome else about, outcome]), duration, width)]
    head = spread(
        head,
        styled(f" until {clock(call.started_at)}", "$muted") if calls[1:] and width > 60 else duration,
        width,
    )
    if is_refusal(call):
        return [head, joined([about, outcome], ": ")]
    purpose = styled(own_words(call.purpose), "italic") if call.purpose else BLANK
    change = change_of(attempt, most=2) if attempt and attempt.diff else BLANK
    return [head, about, purpose, change, styled(on_one_line(call.decision or ""), "$muted italic"), outcome]
