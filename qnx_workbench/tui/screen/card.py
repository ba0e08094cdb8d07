"""The request card. It never takes focus, hides nothing, and binds each answer to what was shown."""

import math
import time
from functools import lru_cache, partial
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.content import Content

from qnx_workbench.model.attempts import Attempt
from qnx_workbench.model.calls import BUILDS, CallRecord, Question, why_no_grant
from qnx_workbench.model.controls import Answer, Approve, Deny, SetReading
from qnx_workbench.model.text import counted
from qnx_workbench.tui.dialogs.picker import Option, Picker
from qnx_workbench.tui.dialogs.simple import Confirmation, LinesPrompt
from qnx_workbench.tui.keys import Section
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import (
    BLANK,
    Lines,
    badge,
    concat,
    joined,
    labelled,
    paragraph,
    styled,
    wrap,
)
from qnx_workbench.tui.text.diffs import change_of, changed_lines, has_diff, with_counts
from qnx_workbench.tui.text.words import age, as_text, own_words
from qnx_workbench.tui.widgets.caption import Caption
from qnx_workbench.tui.widgets.framed import Framed
from qnx_workbench.tui.widgets.page import Page

CardSubject = CallRecord | Question
CARD = Section("Request card")
SETTLE_S = 0.4
"""How long a new card takes no approval, so that a key meant for something else does not give one."""
_MOST_CHANGED_LINES = 7
_BUTTONS = (
    ("approve", "Approve once", "$success"),
    ("answer", "Answer", "$success"),
    ("deny", "Deny", "$error"),
    ("decline", "Decline", "$error"),
    ("deny_with_message", "Deny with message", "$error"),
    ("grant", "Allow for session", "$warning"),
    ("diff", "Diff", "$info"),
)
_FRAME = 4
"""The columns that the border, its padding and the scrollbar take."""


def open_requests(ui: ScreenState) -> list[CardSubject]:
    """Returns approvals and then questions, since approvals expire soon."""
    questions = [asked for asked in ui.state.questions.values() if asked.open]
    return sorted([*ui.state.waiting, *questions], key=lambda one: (isinstance(one, Question), _number(one)))


def _in_own_words(text: str) -> Option[str]:
    return Option(text, text, "in your own words")


def _number(request: CardSubject) -> int:
    return request.request_id if isinstance(request, CallRecord) else request.id


def _identity(request: CardSubject | None) -> object:
    return request and (_number(request), request.revision if isinstance(request, CallRecord) else None)


def _describe(
    request: CardSubject, attempt: Attempt | None, before: Attempt | None, person: str, width: int
) -> Lines:
    who = styled(request.actor.name, "$accent bold")
    if isinstance(request, Question):
        choices = (wrap(styled("• ", "$accent") + styled(text), width, 2) for text in request.choices)
        asked = [*wrap(who + styled(" asks:"), width), *paragraph(request.question, width, "bold")]
        return asked + [line for lines in choices for line in lines]
    plan = request.plan
    lines = wrap(concat(who, styled(": "), styled(plan.summary if plan else request.tool, "bold")), width)
    meanwhile = attempt.meanwhile if attempt and attempt.meanwhile and attempt.meanwhile.files else None
    if request.revision:
        lines += paragraph(f"This changed since {person} approved it. Look again.", width, "$error bold")
        lines += paragraph(request.decision, width, "$error") if request.decision and not meanwhile else []
    if meanwhile:
        lines += wrap(with_counts(f"{meanwhile.describe()} since the card before", "bold"), width)
        lines += changed_lines(meanwhile, width, _MOST_CHANGED_LINES)
    if attempt and (change := change_of(attempt)):
        lines += wrap(
            change + styled(f" ({before.outcome})" if before and before.kind == "run" else "", "$muted"),
            width,
        )
        lines += [] if meanwhile else changed_lines(attempt.diff, width, _MOST_CHANGED_LINES)
    if request.purpose:
        # Every line of it is marked, so that none can pass for a row of the plan.
        quoted = wrap(styled(own_words(request.purpose), "italic"), width - 2)
        lines += [styled("┆ ", "$special") + line for line in quoted]
    given = "  ".join(f"{name}={as_text(value)}" for name, value in request.arguments.items())
    return lines + labelled([*(plan.facts if plan else ()), ("As sent", given)], width)


class Choices(Caption):
    ALLOW_SELECT = False
    live_from = 0.0
    """Until then it takes no click: the second half of a double click would land on a button that is new."""

    def on_click(self, event: events.Click) -> None:
        if time.monotonic() < self.live_from:
            event.prevent_default()
            event.stop()


class RequestCard(Framed):
    """Shows one of the open approvals and questions, and takes the person's answer to it."""

    BINDINGS: ClassVar = [
        CARD.key("approve", "y", "Approve", "Approve this call once", "control", fixed=True),
        CARD.key("deny", "n", "Deny", "Deny the call", "control", fixed=True),
        CARD.key("deny_with_message", "m", "Message", "Deny with a message", "control", fixed=True),
        CARD.key(
            "grant", "A", "Allow for session", "Allow this tool here for the session", "control", fixed=True
        ),
        CARD.key(
            "answer", "enter", "Answer", "Answer a question. It never approves a call", "control", fixed=True
        ),
        CARD.key("decline", "n", "Decline", "Decline the question", "control", fixed=True),
        CARD.key("next_request", "a", "Next", "Show the next request; this one waits", "control", fixed=True),
        CARD.key("later", "escape", "Later", "Leave it waiting", fixed=True),
    ]

    def __init__(self, ui: ScreenState) -> None:
        super().__init__(id="card")
        self._ui = ui
        self.request: CardSubject | None = None
        self.count = 0
        self.page = Page(lambda width: [])
        self._choices = Choices()
        self._index = 0
        self._shown_at: float | None = None
        """Since when this request has been on the screen with nothing over it. inf until it is painted."""
        self._told_reading: int | None = None
        self.display = False

    @property
    def attempt(self) -> Attempt | None:
        return self._ui.state.attempts.get(self.request.id) if isinstance(self.request, CallRecord) else None

    def compose(self) -> ComposeResult:
        return [self.page, self._choices]

    def on_mount(self) -> None:
        self.watch(self.page, "scroll_y", self._redraw_soon)

    def on_resize(self) -> None:
        self.call_after_refresh(self._redraw_soon)

    def _redraw_soon(self) -> None:
        self._ui.changed("card")

    async def on_click(self) -> None:
        if not self._ui.reviewing:
            await self.run_action("app.perform('review')")

    def catch_up(self) -> None:
        requests = open_requests(self._ui)
        shown = [_identity(request) for request in requests]
        is_being_read = self._ui.reviewing and _identity(self.request) in shown
        self._index = shown.index(_identity(self.request)) if is_being_read else 0
        request = requests[self._index] if requests else None
        if _identity(request) != _identity(self.request):
            self._begin_showing(request)
            # The keys go back to the panel, so that the next request needs its own review.
            self._ui.reviewing = False
            self._ui.changed(None)
        if len(requests) != self.count and self._ui.live:
            self._ui.terminal.announce(len(requests), ring=len(requests) > self.count)
        self.request, self.count = request, len(requests)
        ui = self._ui
        reading = ui.reading or (_number(request) if request and ui.reviewing else None)
        if reading != self._told_reading and ui.live and not ui.lost and not ui.why_not("control"):
            self._told_reading = reading
            ui.control(SetReading(reading))

    def _begin_showing(self, request: CardSubject | None) -> None:
        self.request, self._shown_at = request, None
        before = self._ui.state.attempts.get(attempt.since_id or 0) if (attempt := self.attempt) else None
        self.page.make = (
            lru_cache(maxsize=2)(partial(_describe, request, attempt, before, self._ui.person))
            if request
            else lambda width: []
        )
        self.screen.clear_selection()
        self.page.scroll_home(animate=False, immediate=True)

    def redraw(self, width: int, most_height: int) -> None:
        self.display = (request := self.request) is not None
        if request is None:
            return
        if self._ui.reviewing and not self.has_class("-active"):
            self._choices.live_from = time.monotonic() + SETTLE_S
        width = (self.outer_size.width or width) - _FRAME
        body, choices = self.page.make(width), self._choice_lines(width)
        room = max(1, most_height - 3 - len(choices))
        self._choices.show([self._more(len(body), room), *choices])
        self.styles.height = min(len(body), room) + len(choices) + 3
        self.page.redraw()
        kind = "APPROVAL" if isinstance(request, CallRecord) else "QUESTION"
        title = [styled(f"{kind} {self._index + 1} of {self.count}", "$warning bold")]
        if isinstance(request, CallRecord):
            destroys = request.plan is None or request.plan.risk == "destroy"
            title += [badge("DESTRUCTIVE", "$error")] if destroys else []
            title.append(styled(f"#{request.id} {request.tool}", "bold"))
        self.label_border(joined(title), self._time_left(request) if self._ui.live else BLANK)
        self.set_class(self._ui.reviewing, "-active")

    def _time_left(self, request: CardSubject) -> Content:
        ui = self._ui
        if _number(request) in ui.state.attention.reading:
            return styled("waits while it is read", "$muted")
        if (left := math.ceil((request.expires_at or 0) - time.time())) <= 0:
            return styled("kept for the agent's retry" if ui.state.attention.kept else "", "$muted")
        ends = "denied" if isinstance(request, CallRecord) else "expires"
        return styled(f"{ends} in {age(left)}", "$error bold" if left <= 10 else "$muted")

    def note_whether_seen(self, in_view: bool) -> None:
        """Starts the time after which it takes an approval, or takes that back while it is out of view."""
        if not in_view:
            self._shown_at = None
        elif self._shown_at is None and self.request:
            self._shown_at = math.inf
            self.call_after_refresh(self._note_painted, _identity(self.request))

    def _note_painted(self, identity: object) -> None:
        if self._shown_at == math.inf and identity == _identity(self.request):
            self._shown_at = time.monotonic()

    @property
    def is_settled(self) -> bool:
        return self._shown_at is not None and time.monotonic() - self._shown_at >= SETTLE_S

    def _more(self, lines: int, room: int) -> Content:
        above = self.page.scroll_offset.y
        if (below := lines - room - above) > 0:
            advice = ": scroll before you decide" if self._ui.reviewing else ""
            return badge(f"↓ {counted(below, 'more line')}{advice}", "$warning")
        return styled(f" ↑ {counted(above, 'line')} above" if above else "", "$muted")

    def _choice_lines(self, width: int) -> Lines:
        shows_diff = has_diff(self.attempt)
        diff = (
            badge(self._ui.key("diff"), "$info", "diff") + styled(" Diff", "$info", "diff")
            if shows_diff
            else BLANK
        )
        if self._ui.why_not("control"):
            return [joined([styled("The person in control decides.", "$muted"), diff])]
        if not self._ui.reviewing:
            review = concat(
                styled("Press ", "$muted"), badge("a", "$warning"), styled(" to review", "$muted")
            )
            return [joined([review, diff])]
        lines = [BLANK]
        for name, label, style in _BUTTONS:
            if self.check_action(name, ()) and (shows_diff or name != "diff"):
                button = badge(self._ui.key(name), style, name) + styled(f" {label}", style, name)
                lines += [BLANK] if len(lines[-1]) + len(button) + 1 > width else []
                lines[-1] = joined([lines[-1], button], " ")
        return lines + (paragraph(reason, width, "$muted") if (reason := self._why_no_grant()) else [])

    def _why_no_grant(self) -> str | None:
        call = self.request
        return why_no_grant(call.actor, call.plan) if isinstance(call, CallRecord) else None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        is_call, is_question = isinstance(self.request, CallRecord), isinstance(self.request, Question)
        conditions = {
            **dict.fromkeys(("approve", "deny", "deny_with_message"), is_call),
            **dict.fromkeys(("answer", "decline"), is_question),
            "grant": is_call and not self._why_no_grant(),
            "next_request": self.count > 1,
        }
        return self._ui.reviewing and conditions.get(action, True)

    def _send(self, control: Approve | Deny | Answer) -> None:
        self._ui.control(control)
        self.action_later()

    def _settled(self) -> bool:
        if self.is_settled:
            return True
        self._ui.say("This request has only just appeared.", "warning", "Read it, then press the key again.")
        return False

    def action_later(self) -> None:
        self._ui.reviewing = False
        self._ui.changed(None)

    def action_next_request(self) -> None:
        if requests := open_requests(self._ui):
            self._begin_showing(requests[(self._index + 1) % len(requests)])

    def action_approve(self) -> None:
        if isinstance(call := self.request, CallRecord) and self._settled():
            self._send(Approve(call.request_id, call.revision))

    def action_deny(self) -> None:
        if self.request:
            self._send(Deny(_number(self.request)))

    def action_decline(self) -> None:
        if self.request:
            self._send(Answer(self.request.id, None))

    def action_grant(self) -> None:
        if isinstance(call := self.request, CallRecord) and self._settled():
            self._ui.start(self._grant(call))

    def action_deny_with_message(self) -> None:
        if isinstance(call := self.request, CallRecord):
            self._ui.start(self._deny_with_message(call))

    def action_answer(self) -> None:
        if isinstance(question := self.request, Question):
            self._ui.start(self._reply(question))

    async def _grant(self, call: CallRecord) -> None:
        subjects = ", ".join(call.plan.subjects if call.plan else ()).replace(BUILDS, "builds")
        scope = [("agent", call.actor.name), ("tool", call.tool), ("on", subjects)]
        text = f"Such calls then run unasked, with any arguments. {self._ui.key('grants')} revokes it."
        if await self._ui.ask(Confirmation("Allow for this session?", text, scope, yes="Allow")):
            self._send(Approve(call.request_id, call.revision, for_session=True))

    async def _deny_with_message(self, call: CallRecord) -> None:
        prompt = LinesPrompt(f"Deny #{call.id} {call.tool}", "Tell the agent why, or what to do instead.")
        if (message := await self._ui.ask(prompt)) is not None:
            self._send(Deny(call.request_id, message))

    async def _reply(self, question: Question) -> None:
        answer: str | None = ""
        if question.choices:
            options = [*(Option(text, text) for text in question.choices), Option("", "Something else…")]
            picker = Picker("Answer", options, about=question.question, as_typed=_in_own_words)
            answer = await self._ui.ask(picker)
        if answer == "":
            answer = await self._ui.ask(LinesPrompt("Answer", question.question))
        if answer:
            self._send(Answer(question.id, answer))
