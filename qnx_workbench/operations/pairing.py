"""The tools that talk with the person, and follow a caller's own background calls."""

import asyncio
import time
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from qnx_workbench.model.arguments import Arguments
from qnx_workbench.model.calls import CallProgress, CallState, PersonAct, Plan, Question
from qnx_workbench.session.calls.background import BackgroundCalls, progress_of
from qnx_workbench.session.calls.operation import Call, Planned, WaitSeconds, operation
from qnx_workbench.session.policy.conversation import Conversation
from qnx_workbench.session.policy.gate import Gate
from qnx_workbench.session.policy.presence import Presence
from qnx_workbench.session.policy.questions import Questions
from qnx_workbench.session.results.parts import read_part

MAX_EVENTS = 100
CANCEL_WAIT_S = 10


class FollowArguments(Arguments):
    id: int
    wait_s: WaitSeconds = 0
    cancel: bool = False
    part: str | None = Field(None, max_length=1000, description="As in a result's `omitted`")
    offset: Annotated[int, Field(ge=0)] = 0


@dataclass(frozen=True, kw_only=True)
class ResultPart:
    """A part of a call's uncut result, from `offset` on."""

    id: int
    state: CallState
    part: str
    offset: int
    value: Any


class QuestionArguments(Arguments):
    question: Annotated[str, Field(min_length=1, max_length=2000)]
    choices: list[Annotated[str, Field(min_length=1, max_length=200)]] | None = Field(None, max_length=9)
    timeout_s: Annotated[float, Field(gt=0, le=3600)] = 50


@dataclass(frozen=True)
class Reply:
    answer: str


class EventsArguments(Arguments):
    cursor: Annotated[int, Field(ge=0)] = 0
    wait_s: WaitSeconds = 0
    limit: Annotated[int, Field(ge=1, le=MAX_EVENTS)] = MAX_EVENTS


@dataclass(frozen=True)
class SessionEvents:
    events: tuple[PersonAct, ...]
    cursor: int
    paused: bool
    screen_attached: bool
    dropped: int | None = None


@dataclass(frozen=True)
class PairingTools:
    """Lets an agent ask the person, hear what they did, and follow its own calls."""

    gate: Gate
    presence: Presence
    conversation: Conversation
    questions: Questions
    background: BackgroundCalls

    async def plan_follow(self, call: Call, given: FollowArguments) -> Planned[FollowArguments]:
        followed = self.background.find(given.id, call.actor).record.plan
        verb = "cancel" if given.cancel else f"read {given.part} of" if given.part else "follow"
        return Plan(
            summary=f"{verb} #{given.id}", risk="read", targets=followed.targets if followed else ()
        ), given

    @operation(
        "operation",
        "Follow a background call",
        "additive",
        plan=plan_follow,
        idempotent=True,
        while_paused=True,
    )
    async def follow(self, call: Call, given: FollowArguments) -> CallProgress | ResultPart:
        """Wait for, or cancel, your call that was started with background: true. With part, read what a
        result omitted.
        """
        followed = self.background.find(given.id, call.actor)
        if given.cancel:
            followed.cancel("The client cancelled this call.")
        await asyncio.wait([followed.result], timeout=given.wait_s or (CANCEL_WAIT_S if given.cancel else 0))
        if call.by_agent and followed.record.plan:
            for target in followed.record.plan.targets:
                self.gate.refuse_hidden(target)
        if not (given.part and followed.result.done()):
            return progress_of(followed)
        part, offset = given.part, given.offset
        value = read_part(followed.result.result(), part, offset)
        return ResultPart(id=followed.id, state=followed.record.state, part=part, offset=offset, value=value)

    async def plan_question(self, call: Call, given: QuestionArguments) -> Planned[QuestionArguments]:
        return Plan(summary=given.question, risk="read"), given

    @operation("ask_human", "Ask the person", "read_only", plan=plan_question, slow=True, while_paused=True)
    async def ask(self, call: Call, given: QuestionArguments) -> Reply:
        """Ask the person at the workbench's screen. They pick a choice or type an answer."""
        question = Question(
            id=call.id,
            actor=call.actor,
            question=given.question,
            choices=tuple(given.choices or ()),
            expires_at=time.time() + given.timeout_s,
        )
        return Reply(await self.questions.ask(question, is_patient=call.is_patient))

    async def plan_events(self, call: Call, given: EventsArguments) -> Planned[EventsArguments]:
        return Plan(summary="Read what the person did", risk="read"), given

    @operation(
        "session_events",
        "What the person did",
        "read_only",
        plan=plan_events,
        idempotent=True,
        while_paused=True,
    )
    async def events(self, call: Call, given: EventsArguments) -> SessionEvents:
        """What the person ran, edited, selected or wrote since cursor. Works while you are paused."""
        deadline = time.monotonic() + given.wait_s
        # A cursor past the end is from before a restart.
        cursor = given.cursor if given.cursor <= self.conversation.acts.end else 0
        while True:
            batch = await self.conversation.acts.follow(cursor, deadline - time.monotonic(), given.limit)
            visible = tuple(
                act
                for act in batch.items
                if act.only_for in (None, call.actor.name)
                and all(self.gate.may_see(call.actor, name) for name in act.targets)
            )
            cursor = batch.cursor
            if visible or (time.monotonic() >= deadline and cursor == self.conversation.acts.end):
                paused = self.gate.is_paused(call.actor)
                return SessionEvents(visible, cursor, paused, self.presence.has_screen, batch.dropped or None)
