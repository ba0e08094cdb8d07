"""Makes one result fit: its form, then its budget, then the list of what that left out."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from qnx_workbench.model.wire import Json, without
from qnx_workbench.session.results.brief import Brief, echoes_in
from qnx_workbench.session.results.cutting import Cutter
from qnx_workbench.session.results.forms import asked_for, in_order
from qnx_workbench.session.results.omissions import WHOLE, CallFor, Omission
from qnx_workbench.session.results.sizes import size_of
from qnx_workbench.session.results.stacks import group_stacks, is_list_of

_FIRST_RESERVE = 250


@dataclass(frozen=True, kw_only=True)
class AnsweredCall:
    """The call that a result answers. `known` is what was left out before it came here."""

    call_for: CallFor
    arguments: Mapping[str, Any] = field(default_factory=dict)
    brief: bool = False
    workspace: str = "/"
    known: tuple[Omission, ...] = ()

    @property
    def thread(self) -> str | None:
        return None if self.arguments.get("thread") is None else str(self.arguments["thread"])


@dataclass(frozen=True, slots=True)
class Fitted:
    """A result within its budget. `size` does not count a field whose size the call chose itself."""

    result: Json
    size: int


def in_form(result: Json, request: AnsweredCall) -> Json:
    """Returns the result in the form that was asked for, but not yet cut."""
    return Brief(request.workspace, request.arguments).of(result) if request.brief else result


def fit(result: Json, room: int, request: AnsweredCall) -> Fitted:
    shown, omissions = result, list(request.known)
    if request.brief or size_of(result) > room:
        grouped: dict[str, None] = {}
        shown = {name: _group(value, request.thread, grouped, name) for name, value in result.items()}
        omissions += map(Omission, grouped)
    if request.brief:
        brief = Brief(request.workspace, request.arguments)
        shown = brief.of(shown)
        omissions += map(Omission, brief.folded)
    whole = asked_for(request.arguments)
    asked = {name: value for name, value in shown.items() if name in whole}
    rest = in_order(without(shown, *whole))
    fitted, reserved = _marked(rest, omissions, room, request), _FIRST_RESERVE
    # The marks take room too, and how much is known only once the cuts are.
    while size_of(fitted) > room > reserved:
        cutter = Cutter(result.get("target"), request.thread)
        cut = cutter.cut(rest, room - reserved)
        cuts = [_in_the_uncut(omission, rest, result) for omission in cutter.omissions]
        fitted = _marked(cut, [*cuts, *omissions], room, request)
        reserved += max(size_of(fitted) - room, reserved // 4)
    if request.brief and "run_id" in echoes_in(fitted, request.arguments):
        del fitted["run_id"]
    return Fitted(in_order(fitted | asked), size_of(fitted))


def _group(value: Any, thread: str | None, grouped: dict[str, None], within: str) -> Any:
    """Groups equal stacks anywhere in `value`. Notes `within` in `grouped` if a thread's name was lost."""
    if is_list_of(value, "id", "frames"):
        groups = group_stacks(value, thread)
        if len({stack.get("name") for stack in groups}) < len({stack.get("name") for stack in value}):
            grouped[within] = None
        return groups
    if isinstance(value, dict):
        return {name: _group(item, thread, grouped, within) for name, item in value.items()}
    return [_group(item, thread, grouped, within) for item in value] if isinstance(value, list) else value


def _in_the_uncut(omission: Omission, shown: Any, uncut: Any) -> Omission:
    """Drops the offset if the part's length differs in the uncut result, as a grouped one's does."""
    if omission.offset:
        for name in omission.part.split("."):
            shown, uncut = shown[name], uncut[name]
        if len(shown) != len(uncut):
            return replace(omission, offset=0)
    return omission


def _marked(result: Json, omissions: list[Omission], room: int, request: AnsweredCall) -> Json:
    """Adds `omitted`, with one mark for each part, or one for the whole if those would be too many."""
    by_part: dict[tuple[str, str | None], Omission] = {}
    for mark in omissions:
        earlier = by_part.get((mark.part, mark.call))
        by_part[mark.part, mark.call] = Omission(mark.part, earlier.count or mark.count) if earlier else mark
    marks = [mark.to_wire(request.call_for) for mark in by_part.values()]
    if size_of(marks) > room // 3:
        marks = [Omission(WHOLE).to_wire(request.call_for)]
    return result | {"omitted": marks} if marks else result
