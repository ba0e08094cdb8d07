"""The Agent panel: every call, whoever made it, the person's notes, and who came and went."""

import json
import time
from collections.abc import AsyncIterator, Hashable
from functools import partial
from typing import NamedTuple

from qnx_workbench.model.calls import OPEN_STATES, Actor, CallRecord, Note
from qnx_workbench.model.controls import Cancel
from qnx_workbench.model.wire import to_wire
from qnx_workbench.session.secrets.known import Secrets
from qnx_workbench.tui.following import go_to_related, related
from qnx_workbench.tui.kit.lines import Line, Span, cell, heading, joined, labelled, paragraph, spread, wrap
from qnx_workbench.tui.kit.view import Handler
from qnx_workbench.tui.kit.words import clock, duration, explained, stopwatch
from qnx_workbench.tui.panels.output.run import ending
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.views.findings import finding_name
from qnx_workbench.tui.views.values import outline
from qnx_workbench.tui.views.view import Document, KeyedView


class Passage(NamedTuple):
    """A client's joining or leaving."""

    at: float
    verb: str
    actor: Actor


Entry = list[CallRecord] | Note | Passage
"""A row of the panel. A list is a call, or repeats of one read."""
_STATE_STYLES = {
    "waiting": "warning badge", "running": "info bold", "cancelling": "warning", "ok": "ok",
    "failed": "error bold", "denied": "error", "expired": "warning", "cancelled": "muted",
    "interrupted": "warning",
}  # fmt: skip


def _repeats(call: CallRecord, earlier: CallRecord) -> bool:
    if not (call.plan and earlier.plan and call.plan.risk == earlier.plan.risk == "read"):
        return False
    same = (call.tool, call.actor, call.plan.targets) == (earlier.tool, earlier.actor, earlier.plan.targets)
    return same and call.state == earlier.state == "ok" and call.tool != "ask_human"


def _took(ui: ScreenState, call: CallRecord) -> str:
    if call.ended_at is not None:
        return duration(call.ended_at - call.started_at)
    return stopwatch(time.time() - call.started_at) if ui.live and call.state in OPEN_STATES else ""


def _summary(call: CallRecord) -> str:
    return call.plan.summary if call.plan else call.tool


def _passage(passage: Passage) -> Line:
    head = [cell("", 3), cell(clock(passage.at), 8, "muted"), cell(passage.verb, 7, "info")]
    watches = passage.actor.role == "watcher"
    return [*head, Span(passage.actor.name, "accent"), Span(" (watcher)" if watches else "", "muted")]


class AgentView(KeyedView[Entry]):
    """Shows the timeline of calls, notes and visits, and opens the details of each."""

    follows = True
    _built_for: object = None
    _brief = False

    def key_of(self, row: Entry) -> Hashable:
        if isinstance(row, Passage):
            return row.verb, row.actor.id
        return ("note", row.id) if isinstance(row, Note) else row[0].id

    def update(self) -> None:
        if (wanted := (self.ui.revision, self.query)) == self._built_for:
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
            if self.query and not self.query.matches(self._text_of(item)):
                continue
            if not isinstance(item, CallRecord):
                entries.append(item)
            elif entries and isinstance(last := entries[-1], list) and _repeats(item, last[-1]):
                last.append(item)
            else:
                entries.append([item])
        self.set_rows(entries)

    def _text_of(self, item: CallRecord | Note | Passage) -> str:
        if isinstance(item, Passage):
            return f"{item.actor.name} {item.verb}"
        if isinstance(item, Note):
            return f"note: {item.text}"
        return f"#{item.id} {item.actor.name} {item.tool} {item.state}: {_summary(item)}"

    def draw(self, width: int, height: int, focused: bool) -> list[Line]:
        self._brief = height < 5
        return super().draw(width, height, focused)

    def above(self, width: int, height: int) -> list[Line]:
        if self._brief or not self.rows:
            return []
        titles = [Span("  "), cell("#", 3, right=True), cell("TIME", 8), cell("STATE", 7), Span("CALL")]
        return [[span._replace(style="muted bold") for span in spread(titles, [Span("TOOK")], width)]]

    def row(self, index: int, width: int) -> list[Line]:
        entry = self.rows[index]
        if isinstance(entry, Passage):
            return [_passage(entry)]
        lines = self._note(entry) if isinstance(entry, Note) else self._call(entry, width)
        if self._brief:
            return lines[:1]
        parts = [part for line in lines[1:] for part in wrap(line, width - 6, most=2)]
        return [lines[0], *([Span("    │ ", "border"), *part] for part in parts)]

    def _note(self, note: Note) -> list[Line]:
        head = [cell("", 3), cell(clock(note.at), 8, "muted"), cell("note", 7, "special")]
        read = Span("read by the agent", "ok") if note.delivered_to else Span("not read yet", "muted")
        attached = Span(", with the selection" if note.attachment else "", "muted")
        text = Span(f"you: {note.text}", "special")
        return [[*head, text]] if self._brief else [[*head, read, attached], [text]]

    def _call(self, calls: list[CallRecord], width: int) -> list[Line]:
        call = calls[-1]
        state = "WAITING" if call.state == "waiting" else call.state
        head = [cell(call.id, 3, "muted", right=True), cell(clock(call.started_at), 8, "muted")]
        head += [Span(state.ljust(7), _STATE_STYLES[call.state]), Span(f" {call.tool}", "bold")]
        head += [Span(f" x{len(calls)}", "accent")] if len(calls) > 1 else []
        who = Span(call.actor.name, "accent" if call.actor.role == "agent" else "special")
        about = [who, Span(f": {_summary(call)}" if call.plan else "", "muted")]
        if self._brief:
            head += [Span("  "), *(self._outcome(call) or about)]
        lines = [spread(head, [Span(f" {_took(self.ui, call)}", "muted")], width), about]
        if call.decision:
            lines.append([Span(call.decision, "muted italic")])
        return [*lines, *filter(None, [self._outcome(call)])]

    def _outcome(self, call: CallRecord) -> Line:
        if call.state in OPEN_STATES:
            return [Span(call.progress, "info")] if call.progress else []
        if call.error:
            is_said = call.error.code == "cancelled" or (call.decision and call.state == "denied")
            return [] if is_said else [Span(call.error.message, "error")]
        if question := self.ui.state.questions.get(call.id):
            return [Span(f"you: {question.answer}" if question.answer else "not answered", "special")]
        runs = self.ui.state.runs_of(call)
        if len(runs) != 1:
            return []
        if runs[0].state == "running":
            return [Span("still running", "ok")]
        findings = runs[0].diagnosis.findings if runs[0].diagnosis else ()
        return [ending(runs[0]), *(Span(f", {finding_name(found)}", "warning") for found in findings[:1])]

    def ticks(self) -> bool:
        return self.ui.live and any(call.state in OPEN_STATES for call in self.ui.state.calls.values())

    def status(self) -> Line:
        paused = [Span("PAUSED", "warning bold", "pause")] if self.ui.state.policy.paused else []
        text, style = ("FOLLOW", "ok") if self.ui.follows_agent else ("follow off", "muted")
        return joined([paused, [Span(text, style, "follow_agent")]])

    def note(self) -> Line:
        if self.query:
            return [Span(f"/{self.query.text}  {len(self.rows)} shown", "accent")]
        if self.ui.why_not("control") or not self.ui.live:
            return []
        pause = "resume" if self.ui.state.policy.paused else "pause"
        hints = (("pause", pause), ("note", "note"), ("stop_all", "stop all"))
        return joined(
            [Span(self.ui.key(name), "accent", name), Span(f" {word}", "muted", name)] for name, word in hints
        )

    def selection_target(self) -> str | None:
        entry = self.current
        plan = entry[-1].plan if isinstance(entry, list) else None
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

    def empty(self, width: int) -> list[Line]:
        if self.query:
            return self.say_empty(width, "No call matches.", "Esc clears the filter.")
        if not self.ui.live:
            return self.say_empty(width, "No calls were recorded.")
        lines = self.say_empty(width, "No agent is connected.", "To connect one, run this in the workspace:")
        lines += [[], [Span("  qnx-workbench connect claude", "accent")], []]
        others = "or codex, cursor or vscode. Its calls appear here, and you decide on them."
        return lines + paragraph(others, width, "muted")

    def actions(self) -> dict[str, Handler]:
        actions: dict[str, Handler] = {}
        if isinstance(entry := self.current, list):
            call = entry[-1]
            actions["open_call"] = lambda: self.ui.enter("agent", CallDetail(self.ui, call))
            actions |= _call_actions(self.ui, call)
        elif isinstance(note := entry, Note):
            page = partial(paragraph, f"{note.text}\n\n{note.attachment or ''}")
            actions["open_call"] = lambda: self.ui.enter("agent", Document(self.ui, "Note", page))
        return actions | (self.filter_actions() if self.ui.state.calls else {}) | super().actions()


def _call_actions(ui: ScreenState, call: CallRecord) -> dict[str, Handler]:
    actions: dict[str, Handler] = {}
    if related(ui, call):
        actions["related"] = lambda: go_to_related(ui, call)
    if call.state in OPEN_STATES:
        actions["cancel"] = lambda: ui.control(Cancel(call.id))
    return actions


class CallDetail(Document):
    def __init__(self, ui: ScreenState, call: CallRecord) -> None:
        super().__init__(ui, f"#{call.id} {call.tool}", self._page_of)
        self._call = call

    def update(self) -> None:
        self._call = self.ui.state.calls.get(self._call.id, self._call)

    def ticks(self) -> bool:
        return self._call.state in OPEN_STATES

    def status(self) -> Line:
        return [Span(self._call.state, _STATE_STYLES[self._call.state])]

    def note(self) -> Line:
        what = related(self.ui, self._call)
        return [Span(f"{self.ui.key('open_call')} goes to the {what}", "accent", "related")] if what else []

    def actions(self) -> dict[str, Handler]:
        actions = _call_actions(self.ui, self._call)
        opening = {"open_call": actions["related"]} if "related" in actions else {}
        return opening | actions | super().actions()

    def _page_of(self, width: int) -> list[Line]:
        call = self._call
        facts = [
            ("client", f"{call.actor.name} ({call.actor.role} {call.actor.id})"),
            ("began", clock(call.started_at)),
            ("took", _took(self.ui, call)),
            ("decision", call.decision),
            ("progress", call.progress),
            *(call.plan.facts if call.plan else ()),
        ]
        lines = [*paragraph(_summary(call), width, "bold"), *labelled(facts, width)]
        lines += [*heading("Arguments"), *outline(call.arguments, width)]
        if call.commands:
            lines += heading("Commands")
            lines += [line for command in call.commands for line in wrap([Span(command)], width, 2)]
        if call.error:
            lines += [*heading(f"Error: {call.error.code}"), *explained(call.error, width)]
        return lines + ([*heading("Result"), *outline(call.result, width)] if call.result else [])
