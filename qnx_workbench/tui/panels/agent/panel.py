"""The Agent panel: a timeline of every call, save and note, of how the person stepped in, and of who came."""

import json
import time
from collections.abc import AsyncIterator, Hashable, Mapping, Sequence
from functools import partial
from typing import ClassVar

from textual.content import Content

from qnx_workbench.model.attempts import Attempt
from qnx_workbench.model.calls import OPEN_STATES, CallRecord, Note, Step
from qnx_workbench.model.changes import Save
from qnx_workbench.model.folding import fold_calls
from qnx_workbench.model.text import counted
from qnx_workbench.model.wire import to_wire
from qnx_workbench.session.secrets.known import Secrets
from qnx_workbench.tui.flows.attempts import show_save
from qnx_workbench.tui.flows.stopping import SETTLE_S, cancel
from qnx_workbench.tui.following import go_to_related, related
from qnx_workbench.tui.panels.agent.attempts import AttemptsView
from qnx_workbench.tui.panels.agent.detail import CALL_KEYS, CallDetail
from qnx_workbench.tui.panels.agent.entries import (
    STATE_WIDTH,
    Entry,
    identity_of,
    in_order,
    lines_of,
    text_of,
)
from qnx_workbench.tui.panels.agent.outcomes import state_word
from qnx_workbench.tui.panels.panel import Panel
from qnx_workbench.tui.text.content import BLANK, Lines, cell, concat, joined, paragraph, spread, styled, wrap
from qnx_workbench.tui.views.rows import KeyedView, empty_state
from qnx_workbench.tui.views.sampling import Sampling
from qnx_workbench.tui.views.view import Document, View


class TimelineView(KeyedView[Entry]):
    BINDINGS: ClassVar = [*CALL_KEYS]
    can_filter = True
    follows = True
    saved_as = "calls.jsonl"
    _built_for: object = None
    _brief = False
    _stays_on: int | None = None
    """The call in flight on which the cursor waits, until that ends."""
    _moved_at = float("-inf")
    """Until when a call that the cursor has left by itself could have been cancelled."""

    def identity(self, row: Entry) -> Hashable:
        return identity_of(row)

    def catch_up(self) -> None:
        ui = self.ui
        if (wanted := (ui.revision, self.filter)) == self._built_for:
            return
        self._built_for, before = wanted, self._current_call
        shown = (
            item for item in in_order(ui.state) if not self.filter or self.filter.matches(text_of(ui, item))
        )
        entries: list[Entry] = fold_calls(
            shown, lambda call: state_word(ui.state, call), lambda item: isinstance(item, Note | Step)
        )
        self._hold_or_follow(
            bool(entries and self.rows) and identity_of(entries[-1]) != identity_of(self.rows[-1])
        )
        self.set_rows(entries)
        if self._stays_on:
            self.show_what_follows()
        has_left = before and self.following and before.id != (self._current_call and self._current_call.id)
        if before and has_left and not (before.ended_at and before.plan and before.plan.risk == "read"):
            self._moved_at = max(self._moved_at, before.ended_at or time.time())

    def _hold_or_follow(self, has_news: bool) -> None:
        """Keeps the cursor on a call that the person may be about to cancel, and otherwise on the latest."""
        call = self.ui.state.calls.get(self._current_call.id) if self._current_call else None
        is_at_work = (
            call is not None and call.state in OPEN_STATES and bool(call.plan and call.plan.risk != "read")
        )
        has_keys = self.ui.focus == "agent" and not self.ui.opened.get("agent")
        if call and has_news and has_keys and is_at_work and self.following:
            self.cursor, self.following, self._stays_on = len(self.rows) - 1, False, call.id
        # A cursor that was left behind must not hide what the agent does next.
        elif (has_news and self.ui.focus != "agent") or (self._stays_on and not is_at_work):
            self.following, self._stays_on = True, None

    def go_to(self, index: int) -> None:
        self._stays_on, self._moved_at = None, float("-inf")
        super().go_to(index)

    def above(self, width: int, height: int) -> Lines:
        self._brief = height < 5
        if self._brief or not self.rows:
            return []
        titles = concat(cell("#", 5, right=True), cell("TIME", 8), cell("STATE", STATE_WIDTH), styled("CALL"))
        return [spread(titles, styled("TOOK"), width).stylize("$muted bold")]

    def row(self, index: int, width: int) -> Lines:
        head, *rest = lines_of(self.ui, self.rows[index], width, is_brief=self._brief)
        parts = (part for line in rest if line for part in wrap(line, width - 6, most=2))
        return [head, *(styled("    │ ", "$rule") + part for part in parts)]

    def ticks(self) -> bool:
        return self.ui.live and any(call.state in OPEN_STATES for call in self.ui.state.calls.values())

    def status(self) -> Content:
        paused = styled("PAUSED" if self.ui.state.policy.paused else "", "$warning bold", "resume")
        text, style = (
            (f"follow {self.ui.followed or 'on'}", "$success")
            if self.ui.follows_agent
            else ("follow off", "$muted")
        )
        later = 0 if self.following else len(self.rows) - 1 - self.cursor
        held = styled(f"{later} later, {self.ui.key('bottom')} goes there" if later > 0 else "", "$warning")
        return joined([paused, styled(text, style, "follow_agent"), held])

    def note(self) -> Content:
        if self.filter:
            return styled(f"/{self.filter.text}  {len(self.rows)} shown", "$accent")
        ui, labels = self.ui, {"attempts": "attempts"} if self.ui.state.attempts else {}
        if ui.live and not ui.why_not("control"):
            labels |= {"resume": "resume"} if ui.state.policy.paused else {"pause": "pause"}
            labels |= {"note": "note"} | (
                {"clients": "one agent"} if ui.agents[1:] else {"stop_all": "stop all"}
            )
        return joined(
            styled(ui.key(name), "$accent", name) + styled(f" {label}", "$muted", name)
            for name, label in labels.items()
        )

    @property
    def _current_call(self) -> CallRecord | None:
        return entry[-1] if isinstance(entry := self.current, list) else None

    def selection_target(self) -> str | None:
        plan = self._current_call.plan if self._current_call else None
        return plan.targets[0] if plan and plan.targets else None

    def selection(self) -> str | None:
        entry = self.current
        return text_of(self.ui, entry[-1] if isinstance(entry, list) else entry) if entry else None

    def change(self) -> Attempt | Save | None:
        if call := self._current_call:
            return self.ui.state.attempts.get(call.id)
        return entry if isinstance(entry := self.current, Save) else None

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
        if self.ui.why_not("control"):
            return empty_state(width, "No agent is connected.")
        lines = empty_state(width, "No agent is connected.", "To connect one, run this in the workspace:")
        lines += [BLANK, styled("  qnx-workbench connect claude", "$accent"), BLANK]
        others = "or codex, cursor or vscode. Its calls appear here, and you decide on them."
        return lines + paragraph(others, width, "$muted")

    def conditions(self) -> Mapping[str, object]:
        call = self._current_call
        return {
            "open_call": isinstance(self.current, (list, Note, Save)),
            "related": call and related(self.ui, call),
            "cancel": call and call.state in OPEN_STATES,
        }

    def action_open_call(self) -> None:
        if call := self._current_call:
            self.ui.enter("agent", CallDetail(self.ui, call))
        elif isinstance(save := self.current, Save):
            self.ui.start(show_save(self.ui, save))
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
            self.ui.start(cancel(self.ui, call, is_sure=time.time() - self._moved_at > SETTLE_S))


class AgentPanel(Panel):
    NAME = "agent"
    PLACE = "side"
    HELP = "Every call, with what had changed, what came of it and who decided. Polls and refusals fold."
    VIEWS = (TimelineView, CallDetail, AttemptsView)

    def make_views(self, sampling: Sampling) -> Sequence[View]:
        return [TimelineView(self.ui)]

    def why_empty(self) -> str | None:
        state = self.ui.state
        actors = (*state.clients, *(call.actor for call in state.calls.values()))
        if state.notes or any(actor.role == "agent" for actor in actors):
            return None
        calls = f"; {counted(len(state.calls), 'call')} by {self.ui.person}" if state.calls else ""
        return f"none connected{calls}" if self.ui.live else f"none{calls}"
