"""The request card. It never takes focus, hides nothing, and binds each answer to what was shown."""

import math
import time
from functools import partial

from qnx_workbench.model.calls import BUILDS, CallRecord, Question, why_no_grant
from qnx_workbench.model.controls import Answer, Approve, Deny
from qnx_workbench.model.text import counted
from qnx_workbench.tui.dialogs.picker import Option, Picker
from qnx_workbench.tui.dialogs.simple import Confirmation, Prompt
from qnx_workbench.tui.kit.border import MARGIN, Border
from qnx_workbench.tui.kit.lines import Line, Span, labelled, paragraph, width_of, wrap
from qnx_workbench.tui.kit.view import Handler
from qnx_workbench.tui.kit.words import age, as_text
from qnx_workbench.tui.screen_state import ScreenState

CardSubject = CallRecord | Question
SETTLE_S = 0.4
"""How long a new card takes no approval, so that a key meant for something else does not give one."""
_RISKS = {
    "read": ("READ", "info"),
    "change": ("CHANGES", "warning bold"),
    "destroy": ("DESTRUCTIVE", "error badge"),
}


def open_requests(ui: ScreenState) -> list[CardSubject]:
    """Returns approvals and then questions, since approvals expire soon."""
    questions = [asked for asked in ui.state.questions.values() if asked.open]
    return sorted([*ui.state.waiting, *questions], key=lambda one: (isinstance(one, Question), one.id))


def _in_own_words(text: str) -> Option[str]:
    return Option(text, text, "in your own words")


def _identity(request: CardSubject | None) -> object:
    return request and (request.id, request.revision if isinstance(request, CallRecord) else None)


class RequestCard:
    """Shows one of the open approvals and questions, and takes the person's answer to it."""

    def __init__(self, ui: ScreenState) -> None:
        self._ui = ui
        self.request: CardSubject | None = None
        self.count = 0
        self._index = 0
        self._shown_at = 0.0
        self._top = 0
        self._body: tuple[int, list[Line]] | None = None

    def update(self) -> None:
        requests = open_requests(self._ui)
        shown = [_identity(request) for request in requests]
        is_being_read = self._ui.reviewing and _identity(self.request) in shown
        self._index = shown.index(_identity(self.request)) if is_being_read else 0
        request = requests[self._index] if requests else None
        if _identity(request) != _identity(self.request):
            self._begin_showing()
            # The keys go back to the panel, so that the next request needs its own review.
            self._ui.reviewing = False
            self._ui.changed(None)
        if len(requests) != self.count and self._ui.live:
            self._ui.terminal.announce(len(requests), ring=len(requests) > self.count)
        self.request, self.count = request, len(requests)

    def _begin_showing(self) -> None:
        self._shown_at, self._top, self._body = time.monotonic(), 0, None

    def _show_next(self) -> None:
        if requests := open_requests(self._ui):
            self.request = requests[(self._index + 1) % len(requests)]
            self._begin_showing()

    def height(self, width: int) -> int:
        inside = width - MARGIN
        return len(self._lines(inside)) + len(self._choices(inside)) + 2 if self.request else 0

    def _lines(self, width: int) -> list[Line]:
        if self._body is None or self._body[0] != width:
            self._body = width, self._describe(self.request, width) if self.request else []
        return self._body[1]

    def _describe(self, request: CardSubject, width: int) -> list[Line]:
        who = Span(request.actor.name, "accent bold")
        if isinstance(request, Question):
            choices = (wrap([Span("• ", "accent"), Span(text)], width, 2) for text in request.choices)
            asked = [[who, Span(" asks:")], *paragraph(request.question, width, "bold")]
            return asked + [line for lines in choices for line in lines]
        plan = request.plan
        lines = wrap([who, Span(": "), Span(plan.summary if plan else request.tool, "bold")], width)
        if request.revision:
            lines += paragraph("This changed since you approved it. Look again.", width, "error bold")
            lines += paragraph(request.decision, width, "error") if request.decision else []
        given = "  ".join(f"{name}={as_text(value)}" for name, value in request.arguments.items())
        return lines + labelled([*(plan.facts if plan else ()), ("As sent", given)], width)

    def _choices(self, width: int) -> list[Line]:
        if self._ui.why_not("control"):
            return [[Span("The person in control decides.", "muted")]]
        if not self._ui.reviewing:
            invitation = (("Press ", "muted"), (" a ", "warning badge"), (" to review", "muted"))
            return [[Span(text, style, "review") for text, style in invitation]]
        buttons = [("answer", "Answer", "ok"), ("deny", "Decline", "error")]
        if isinstance(self.request, CallRecord):
            buttons = [("approve", "Approve once", "ok"), ("deny", "Deny", "error")]
            buttons += [("deny_with_message", "Deny with message", "error")]
            buttons += [("grant", "Allow for session", "warning")] if not self._why_no_grant() else []
        lines: list[Line] = [[], []]
        for name, label, style in buttons:
            button = [Span(f" {self._ui.key(name)} ", f"{style} badge", name), Span(f" {label}", style, name)]
            if width_of(lines[-1] + button) + 1 > width:
                lines.append([])
            lines[-1] += [Span(" " if lines[-1] else ""), *button]
        if reason := self._why_no_grant():
            lines += paragraph(reason, width, "muted")
        return lines

    def _why_no_grant(self) -> str | None:
        call = self.request
        return why_no_grant(call.actor, call.plan) if isinstance(call, CallRecord) else None

    def draw(self, width: int, height: int) -> list[Line]:
        if (request := self.request) is None:
            return []
        body, choices = self._lines(width - MARGIN), self._choices(width - MARGIN)
        if len(body) > (room := max(1, height - 2 - len(choices))):
            body = self._visible_part(body, max(1, room - 1))
        kind, ends = ("APPROVAL", "denied") if isinstance(request, CallRecord) else ("QUESTION", "expires")
        title = [Span(f"{kind} {self._index + 1} of {self.count}", "warning bold")]
        border = Border(title, focused=self._ui.reviewing, style="warning")
        if isinstance(request, CallRecord):
            border.title.append(Span(f" #{request.id} {request.tool}", "bold"))
            border.status = [Span(*_RISKS[request.plan.risk if request.plan else "destroy"])]
        if request.expires_at and self._ui.live:
            left = math.ceil(request.expires_at - time.time())
            border.note = [Span(f"{ends} in {age(left)}", "error bold" if left <= 10 else "muted")]
        return border.around(body + choices, width, height)

    def _visible_part(self, body: list[Line], room: int) -> list[Line]:
        self._top = max(0, min(self._top, len(body) - room))
        more = Span(f" ↑ {counted(self._top, 'line')} above ", "muted")
        if below := len(body) - self._top - room:
            advice = ": scroll before you decide" if self._ui.reviewing else ""
            more = Span(f" ↓ {counted(below, 'more line')}{advice} ", "warning badge")
        return [*body[self._top : self._top + room], [more]]

    def scroll(self, rows: int) -> None:
        self._top = max(0, self._top + rows)

    def actions(self) -> dict[str, Handler]:
        actions: dict[str, Handler] = {}
        if isinstance(call := self.request, CallRecord):
            actions["approve"] = lambda: self._approve(call)
            actions["deny"] = lambda: self._answer(Deny(call.id))
            actions["deny_with_message"] = lambda: self._deny_with_message(call)
            if not self._why_no_grant():
                actions["grant"] = lambda: self._grant(call)
        elif question := call:
            actions["answer"] = lambda: self._reply(question)
            actions["deny"] = lambda: self._answer(Answer(question.id, None))
        if self.count > 1:
            actions["next_request"] = self._show_next
        actions["later"] = lambda: self._ui.show(self._ui.focus)
        steps = {"up": -1, "down": 1, "page_up": -8, "page_down": 8, "top": -(10**9), "bottom": 10**9}
        return actions | {name: partial(self.scroll, rows) for name, rows in steps.items()}

    def _answer(self, control: Approve | Deny | Answer) -> None:
        self._ui.control(control)
        self._ui.show(self._ui.focus)

    def _settled(self) -> bool:
        if time.monotonic() - self._shown_at >= SETTLE_S:
            return True
        self._ui.say("This request has only just appeared.", "warning", "Read it, then press the key again.")
        return False

    def _approve(self, call: CallRecord) -> None:
        if self._settled():
            self._answer(Approve(call.id, call.revision))

    async def _grant(self, call: CallRecord) -> None:
        if call.plan and self._settled():
            subjects = ", ".join(call.plan.subjects).replace(BUILDS, "builds")
            scope = [("agent", call.actor.name), ("tool", call.tool), ("on", subjects)]
            text = f"Such calls then run unasked, with any arguments. {self._ui.key('grants')} revokes it."
            if await self._ui.ask(Confirmation("Allow for this session?", text, scope, yes="Allow")):
                self._answer(Approve(call.id, call.revision, for_session=True))

    async def _deny_with_message(self, call: CallRecord) -> None:
        prompt = Prompt(f"Deny #{call.id} {call.tool}", "Tell the agent why, or what to do instead.")
        if (message := await self._ui.ask(prompt)) is not None:
            self._answer(Deny(call.id, message))

    async def _reply(self, question: Question) -> None:
        answer: str | None = ""
        if question.choices:
            options = [*(Option(text, text) for text in question.choices), Option("", "Something else…")]
            picker = Picker("Answer", options, about=question.question, as_typed=_in_own_words)
            answer = await self._ui.ask(picker)
        if answer == "":
            answer = await self._ui.ask(Prompt("Answer", question.question))
        if answer:
            self._answer(Answer(question.id, answer))
