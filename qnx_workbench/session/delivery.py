"""Gives an agent the result of its call: fitted, with the person's notes, and with the rest kept."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from qnx_workbench.model.calls import Actor
from qnx_workbench.model.wire import Json
from qnx_workbench.session.calls.active_call import ActiveCall
from qnx_workbench.session.calls.background import BackgroundCalls
from qnx_workbench.session.calls.dispatcher import Dispatcher
from qnx_workbench.session.policy.conversation import Conversation
from qnx_workbench.session.policy.gate import Gate
from qnx_workbench.session.results.fitting import AnsweredCall, Fitted, fit
from qnx_workbench.session.results.forms import ResultForm, budget_of, in_order
from qnx_workbench.session.results.omissions import CallFor, reading_parts
from qnx_workbench.session.results.pages import rest_of, smaller_page
from qnx_workbench.session.results.parts import first_page
from qnx_workbench.session.results.sizes import is_small, size_of

T = TypeVar("T")
_NOTES_SHARE = 0.6
"""Long notes may push the result down to the rest of its budget."""
_FRAME = size_of({"from_human": [], "result": {}})


@dataclass(frozen=True, slots=True)
class Recipient:
    """How a client takes its results."""

    form: ResultForm = "uncut"
    takes_notes: bool = True
    calls_again: bool = True
    """False when this workbench ends with the call, and so keeps nothing for a later one."""


UNCUT = Recipient()


async def _off_the_loop(result: Json, work: Callable[[], T]) -> T:
    return work() if is_small(result) else await asyncio.to_thread(work)


@dataclass
class Delivery:
    """Fits one result into its recipient's budget, adds the person's notes, and keeps what was cut."""

    workspace: Path
    gate: Gate
    conversation: Conversation
    dispatcher: Dispatcher
    background: BackgroundCalls
    actor: Actor
    recipient: Recipient
    failed: bool

    def __post_init__(self) -> None:
        self._may_see = partial(self.gate.may_see, self.actor)
        self._takes_notes = self.recipient.takes_notes and self.actor.role == "agent"
        self._budget = budget = budget_of(self.recipient.form, failed=self.failed)
        notes = self.conversation.size_for(self.actor, self._may_see) if budget and self._takes_notes else 0
        self._room = budget and budget - _FRAME - min(notes, int(budget * _NOTES_SHARE))

    async def of_call(self, call: ActiveCall, arguments: Mapping[str, Any], result: Json) -> Json:
        if not (room := self._room):
            return self._with_notes(Fitted(result, 0))
        tool, request = call.record.tool, self._request(call.id, arguments)
        if tool == "operation" and "part" in result:
            return await self.of_part(result, self._call_for(result["id"]))
        if tool == "operation" and "result" in result:
            return await self._of_background_call(result, room)
        shrink = partial(smaller_page, tool, room)
        while smaller := await _off_the_loop(result, partial(shrink, arguments, result, request)):
            arguments = smaller
            call = self.dispatcher.start(self.actor, tool, arguments)
            if not (result := await asyncio.shield(call.result))["ok"]:
                return await replace(self, failed=True).of_call(call, arguments, result)
            known = (rest_of(tool, result, request),)
            request = replace(request, call_for=self._call_for(call.id), known=known)
        fitted = await _off_the_loop(result, lambda: fit(result, room, request))
        if "omitted" in fitted.result:
            self.background.keep_cut(call)
        return self._with_notes(fitted)

    async def of_value(self, value: Json, call_for: CallFor, *, may_be_brief: bool = True) -> Json:
        """Fits a value that is not the result of an operation, such as a resource."""
        if not (room := self._room):
            return self._with_notes(Fitted(value, 0))
        brief = may_be_brief and self.recipient.form == "brief"
        request = AnsweredCall(call_for=call_for, brief=brief, workspace=str(self.workspace))
        return self._with_notes(await _off_the_loop(value, lambda: fit(value, room, request)))

    async def of_part(self, part: Json, call_for: CallFor) -> Json:
        if not (room := self._room):
            return self._with_notes(Fitted(part, 0))
        page = await _off_the_loop(part, lambda: first_page(part, room, call_for))
        return self._with_notes(Fitted(page, size_of(page)))

    async def _of_background_call(self, progress: Json, room: int) -> Json:
        """Fits the result inside `operation`'s answer as the followed call itself would have had it."""
        followed = self.background.find(progress["id"], self.actor)
        request, inner = self._request(followed.id, followed.record.arguments), progress["result"]
        around = size_of(progress | {"result": {}})
        fitted = await _off_the_loop(inner, lambda: fit(inner, room - around, request))
        return self._with_notes(Fitted(progress | {"result": fitted.result}, around + fitted.size))

    def _request(self, call_id: int, arguments: Mapping[str, Any]) -> AnsweredCall:
        return AnsweredCall(
            call_for=self._call_for(call_id),
            arguments=arguments,
            brief=self.recipient.form == "brief",
            workspace=str(self.workspace),
        )

    def _call_for(self, call_id: int) -> CallFor:
        if self.recipient.calls_again:
            return reading_parts("operation", id=call_id)
        return lambda _part, _offset: "this call again, with --results uncut"

    def _with_notes(self, fitted: Fitted) -> Json:
        """Adds the person's notes. Nothing is awaited after this, so a cancelled call loses no note."""
        room = self._budget and self._budget - _FRAME - fitted.size
        notes = self.conversation.deliver(self.actor, self._may_see, room) if self._takes_notes else []
        return in_order(fitted.result | {"from_human": notes} if notes else fitted.result)
