"""One call in full: its result in the page made for it, then what was asked and what was done."""

import time
from collections.abc import Mapping
from typing import ClassVar

from textual.content import Content

from qnx_workbench.model.attempts import Attempt
from qnx_workbench.model.calls import OPEN_STATES, CallRecord
from qnx_workbench.model.controls import Cancel
from qnx_workbench.tui.following import go_to_related, related
from qnx_workbench.tui.keys import Section
from qnx_workbench.tui.panels.agent.outcomes import state_word
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import BLANK, Lines, PageLines, heading, labelled, paragraph, styled, wrap
from qnx_workbench.tui.text.diffs import change_of, changed_lines
from qnx_workbench.tui.text.values import outline
from qnx_workbench.tui.text.words import clock, duration, explained, own_words, stopwatch
from qnx_workbench.tui.views.results import has_stacks, read_result, stacks_view
from qnx_workbench.tui.views.view import Document

_MOST_CHANGED_LINES = 8
AGENT = Section("Agent")
CALL_KEYS = [
    AGENT.key(
        "open_call", "enter", "Open", "Show the result, arguments and commands; then the stacks, run or crash"
    ),
    AGENT.key("related", "o", "Go to", "Go to the call's run, crash, build, tests or sweep"),
    AGENT.key("cancel", "x", "Cancel", "Cancel this call", "control"),
]


def took(ui: ScreenState, call: CallRecord) -> str:
    if call.ended_at is not None:
        return duration(call.ended_at - call.started_at)
    return stopwatch(time.time() - call.started_at) if ui.live and call.state in OPEN_STATES else ""


def summary_of(call: CallRecord) -> str:
    return call.plan.summary if call.plan else call.tool


class CallDetail(Document):
    BINDINGS: ClassVar = [*CALL_KEYS]

    def __init__(self, ui: ScreenState, call: CallRecord) -> None:
        super().__init__(ui, f"#{call.id} {call.tool}", self._page_of)
        self._call = call
        self._made: tuple[object, Lines] = None, []
        self._value: object = None
        self._result_page: PageLines | None = None
        if call.id in ui.state.attention.missed:
            ui.acknowledge((call.id,))

    def catch_up(self) -> None:
        self._call = self.ui.state.calls.get(self._call.id, self._call)
        if self._call.result and not self._result_page:
            self._result_page = lambda width: [styled("Reading…", "$muted")]
            self.ui.start(self._read(self._call.result))

    async def _read(self, result: Mapping[str, object]) -> None:
        self._value, self._result_page = await read_result(self._call.tool, result)
        self.changed()

    def change(self) -> Attempt | None:
        return self.ui.state.attempts.get(self._call.id)

    def ticks(self) -> bool:
        return self._call.state in OPEN_STATES

    def status(self) -> Content:
        return styled(*state_word(self.ui.state, self._call)) + styled(
            f"  {took(self.ui, self._call)}", "$muted"
        )

    def _next(self) -> str | None:
        return "stacks" if has_stacks(self._value) else related(self.ui, self._call)

    def note(self) -> Content:
        return (
            styled(f"{self.ui.key('open_call')} goes to the {self._next()}", "$accent", "open_call")
            if self._next()
            else BLANK
        )

    def conditions(self) -> Mapping[str, object]:
        return {"open_call": self._next(), "related": related(self.ui, self._call), "cancel": self.ticks()}

    def action_open_call(self) -> None:
        if view := stacks_view(self.ui, "Stacks", self._value, self._call.arguments.get("target")):
            self.ui.enter("agent", view)
        else:
            self.action_related()

    def action_related(self) -> None:
        go_to_related(self.ui, self._call)

    def action_cancel(self) -> None:
        self.ui.control(Cancel(self._call.id))

    def _page_of(self, width: int) -> Lines:
        """Returns the page, which is made again only when it would differ, since arguments can be huge."""
        if (made_for := (self._call, self.change(), self._result_page, width)) != self._made[0]:
            self._made = made_for, self._describe(width)
        return self._made[1]

    def _describe(self, width: int) -> Lines:
        call = self._call
        facts = [
            ("client", f"{call.actor.name} ({call.actor.id})"),
            ("began", clock(call.started_at)),
            ("decision", call.decision),
            ("progress", call.progress),
            *(call.plan.facts if call.plan else ()),
        ]
        lines = paragraph(summary_of(call), width, "bold")
        lines += paragraph(own_words(call.purpose), width, "italic") if call.purpose else []
        if (attempt := self.change()) and attempt.diff:
            lines += [
                *wrap(change_of(attempt), width),
                *changed_lines(attempt.diff, width, _MOST_CHANGED_LINES),
            ]
        lines += [*heading(f"Error: {call.error.code}"), *explained(call.error, width)] if call.error else []
        lines += (
            [*heading("Result"), *self._result_page(width)] if self._result_page and not call.error else []
        )
        lines += [
            *heading("Call"),
            *labelled(facts, width),
            *heading("Arguments"),
            *outline(call.arguments, width),
        ]
        if call.commands:
            lines += heading("Commands")
            lines += [line for command in call.commands for line in wrap(styled(command), width, 2)]
        return lines + (
            [*heading("Result"), *outline(call.result, width)] if call.result and call.error else []
        )
