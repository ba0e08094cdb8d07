"""The Agent panel: every call, whoever made it, the person's notes, and who came and went."""

import json
from collections.abc import AsyncIterator, Hashable, Mapping, Sequence
from functools import partial
from typing import ClassVar, NamedTuple

from textual.content import Content

from qnx_workbench.model.calls import OPEN_STATES, Actor, CallRecord, Note
from qnx_workbench.model.controls import Cancel
from qnx_workbench.model.text import counted
from qnx_workbench.model.wire import to_wire
from qnx_workbench.session.secrets.known import Secrets
from qnx_workbench.tui.following import go_to_related, related
from qnx_workbench.tui.panels.agent.detail import CALL_KEYS, CallDetail, summary_of, took
from qnx_workbench.tui.panels.agent.outcomes import outcome_line, state_word
from qnx_workbench.tui.panels.panel import Panel
from qnx_workbench.tui.text.content import BLANK, Lines, cell, concat, joined, paragraph, spread, styled, wrap
from qnx_workbench.tui.text.words import clock, on_one_line
from qnx_workbench.tui.views.rows import KeyedView, empty_state
from qnx_workbench.tui.views.sampling import Sampling
from qnx_workbench.tui.views.view import Document, View


class Passage(NamedTuple):
    """A client's joining or leaving."""

    at: float
    verb: str
    actor: Actor


Entry = list[CallRecord] | Note | Passage
"""A row of the panel. A list is a call, or repeats of one read."""
_STATE_WIDTH = 10


def _lead(number: int | None, at: float, word: str, style: str) -> Content:
    state = styled(word, style).pad_right(max(1, _STATE_WIDTH + 1 - len(word)))
    return concat(cell(number, 3, "$muted", right=True), cell(clock(at), 8, "$muted"), state)


class TimelineView(KeyedView[Entry]):
    BINDINGS: ClassVar = [*CALL_KEYS]
    can_filter = True
    follows = True
    saved_as = "calls.jsonl"
    _built_for: object = None
    _brief = False

    def identity(self, row: Entry) -> Hashable:
        if isinstance(row, Passage):
            return row.verb, row.actor.id
        return ("note", row.id) if isinstance(row, Note) else row[0].id

    def catch_up(self) -> None:
        if (wanted := (self.ui.revision, self.filter)) == self._built_for:
            return
        self._built_for = wanted
        state = self.ui.state
        timed: list[CallRecord | Note | Passage] = [*state.calls.values(), *state.notes.values()]
        for visit in state.visits.values():
            timed.append(Passage(visit.joined_at, "joined", visit.actor))
            timed += [Passage(visit.left_at, "left", visit.actor)] if visit.left_at else []
        entries: list[Entry] = []
        timed.sort(key=lambda item: item.started_at if isinstance(item, CallRecord) else item.at)
        for item in timed:
            if self.filter and not self.filter.matches(self._text_of(item)):
                continue
            if not isinstance(item, CallRecord):
                entries.append(item)
            elif entries and isinstance(last := entries[-1], list) and self._repeats(item, last[-1]):
                last.append(item)
            else:
                entries.append([item])
        # A cursor that was left behind must not hide what the agent does next.
        has_news = entries and self.rows and self.identity(entries[-1]) != self.identity(self.rows[-1])
        if has_news and self.ui.focus != "agent":
            self.following = True
        self.set_rows(entries)

    def _repeats(self, call: CallRecord, earlier: CallRecord) -> bool:
        if not (call.plan and earlier.plan and call.plan.risk == earlier.plan.risk == "read"):
            return False
        same = (call.tool, call.actor, call.plan.targets) == (
            earlier.tool,
            earlier.actor,
            earlier.plan.targets,
        )
        if not (same and call.state == earlier.state == "ok" and call.tool != "ask_human"):
            return False
        return state_word(self.ui.state, call) == state_word(self.ui.state, earlier)

    def _text_of(self, item: CallRecord | Note | Passage) -> str:
        if isinstance(item, Passage):
            return f"{item.actor.name} {item.verb}"
        if isinstance(item, Note):
            return f"note: {item.text}"
        word, _ = state_word(self.ui.state, item)
        return f"#{item.id} {item.actor.name} {item.tool} {word}: {summary_of(item)}"

    def above(self, width: int, height: int) -> Lines:
        self._brief = height < 5
        if self._brief or not self.rows:
            return []
        titles = concat(
            cell("#", 5, right=True), cell("TIME", 8), cell("STATE", _STATE_WIDTH), styled("CALL")
        )
        return [spread(titles, styled("TOOK"), width).stylize("$muted bold")]

    def row(self, index: int, width: int) -> Lines:
        entry = self.rows[index]
        if isinstance(entry, Passage):
            watcher = styled(" (watcher)" if entry.actor.role == "watcher" else "", "$muted")
            return [
                concat(
                    _lead(None, entry.at, entry.verb, "$info"), styled(entry.actor.name, "$accent"), watcher
                )
            ]
        head, *rest = self._note(entry) if isinstance(entry, Note) else self._call(entry, width)
        parts = (part for line in rest if line and not self._brief for part in wrap(line, width - 6, most=2))
        return [head, *(styled("    │ ", "$rule") + part for part in parts)]

    def _note(self, note: Note) -> Lines:
        head = _lead(None, note.at, "note", "$special")
        read = (
            styled("read by the agent", "$success") if note.delivered_to else styled("not read yet", "$muted")
        )
        attached = styled(", with the selection" if note.attachment else "", "$muted")
        text = styled(f"you: {on_one_line(note.text)}", "$special")
        return [head + text] if self._brief else [concat(head, read, attached), text]

    def _call(self, calls: list[CallRecord], width: int) -> Lines:
        call, state = calls[-1], self.ui.state
        times = styled(f" x{len(calls)}" if len(calls) > 1 else "", "$accent")
        head = concat(
            _lead(call.id, call.started_at, *state_word(state, call)), styled(call.tool, "bold"), times
        )
        who = styled(call.actor.name, "$accent" if call.actor.role == "agent" else "$special")
        about, outcome = (
            who + styled(f": {on_one_line(summary_of(call))}" if call.plan else "", "$muted"),
            outcome_line(state, call),
        )
        head = joined([head, outcome or about]) if self._brief else head
        head = spread(head, styled(f" {took(self.ui, call)}", "$muted"), width)
        return [head, about, styled(on_one_line(call.decision or ""), "$muted italic"), outcome]

    def ticks(self) -> bool:
        return self.ui.live and any(call.state in OPEN_STATES for call in self.ui.state.calls.values())

    def status(self) -> Content:
        paused = styled("PAUSED" if self.ui.state.policy.paused else "", "$warning bold", "resume")
        text, style = ("follow on", "$success") if self.ui.follows_agent else ("follow off", "$muted")
        later = 0 if self.following else len(self.rows) - 1 - self.cursor
        held = styled(f"{later} later, {self.ui.key('bottom')} goes there" if later > 0 else "", "$warning")
        return joined([paused, styled(text, style, "follow_agent"), held])

    def note(self) -> Content:
        if self.filter:
            return styled(f"/{self.filter.text}  {len(self.rows)} shown", "$accent")
        if self.ui.why_not("control") or not self.ui.live:
            return BLANK
        names = ("resume" if self.ui.state.policy.paused else "pause", "note", "stop_all")
        return joined(
            styled(self.ui.key(name), "$accent", name) + styled(f" {name.replace('_', ' ')}", "$muted", name)
            for name in names
        )

    @property
    def _current_call(self) -> CallRecord | None:
        return entry[-1] if isinstance(entry := self.current, list) else None

    def selection_target(self) -> str | None:
        plan = self._current_call.plan if self._current_call else None
        return plan.targets[0] if plan and plan.targets else None

    def selection(self) -> str | None:
        entry = self.current
        return self._text_of(entry[-1] if isinstance(entry, list) else entry) if entry else None

    async def contents(self) -> AsyncIterator[str]:
        """Yields the calls with secrets masked, like an export, since the file outlasts the screen."""
        calls, secrets = list(self.ui.state.calls.values()), Secrets()
        for call in calls:
            secrets.learn(call.arguments)
            for _label, text in call.plan.facts if call.plan else ():
                secrets.learn_command(text)
        yield "".join(json.dumps(secrets.mask(to_wire(call))) + "\n" for call in calls)

    def empty(self, width: int) -> Lines:
        if self.filter:
            return empty_state(width, "No call matches.", "Esc clears the filter.")
        if not self.ui.live:
            return empty_state(width, "No calls were recorded.")
        lines = empty_state(width, "No agent is connected.", "To connect one, run this in the workspace:")
        lines += [BLANK, styled("  qnx-workbench connect claude", "$accent"), BLANK]
        others = "or codex, cursor or vscode. Its calls appear here, and you decide on them."
        return lines + paragraph(others, width, "$muted")

    def conditions(self) -> Mapping[str, object]:
        call = self._current_call
        return {
            "open_call": isinstance(self.current, (list, Note)),
            "related": call and related(self.ui, call),
            "cancel": call and call.state in OPEN_STATES,
        }

    def action_open_call(self) -> None:
        if call := self._current_call:
            self.ui.enter("agent", CallDetail(self.ui, call))
        elif isinstance(note := self.current, Note):
            self.ui.enter(
                "agent",
                Document(self.ui, "Note", partial(paragraph, f"{note.text}\n\n{note.attachment or ''}")),
            )

    def action_related(self) -> None:
        if call := self._current_call:
            go_to_related(self.ui, call)

    def action_cancel(self) -> None:
        if call := self._current_call:
            self.ui.control(Cancel(call.id))


class AgentPanel(Panel):
    NAME = "agent"
    PLACE = "side"
    HELP = "Every call, yours too, with what came of it and who decided. Repeated reads fold."
    VIEWS = (TimelineView, CallDetail)

    def make_views(self, sampling: Sampling) -> Sequence[View]:
        return [TimelineView(self.ui)]

    def why_empty(self) -> str | None:
        state = self.ui.state
        actors = (*state.clients, *(call.actor for call in state.calls.values()))
        if state.notes or any(actor.role == "agent" for actor in actors):
            return None
        calls = f"; {counted(len(state.calls), 'call')} by you" if state.calls else ""
        return f"none connected{calls}" if self.ui.live else f"none{calls}"
