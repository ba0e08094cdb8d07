"""Folds an agent's polls and refused retries, which would bury the rest of a timeline."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from qnx_workbench.model.calls import CallRecord

T = TypeVar("T")
_REFUSALS = ("paused", "target_busy", "target_not_allowed", "approval_expired")


def is_refusal(call: CallRecord) -> bool:
    """Returns whether a call was turned away without anybody deciding on it."""
    return call.error is not None and call.error.code in _REFUSALS


def fold_calls(
    items: Iterable[CallRecord | T], outcome: Callable[[CallRecord], Hashable], divides: Callable[[T], bool]
) -> list[list[CallRecord] | T]:
    """Puts each call in a list, with its repeats in the list of the first.

    Reads fold while they have the same `outcome`. A client's other calls start its folds afresh, and an
    item that `divides` starts everybody's afresh.
    """
    entries: list[list[CallRecord] | T] = []
    folds: dict[str, dict[Hashable, list[CallRecord]]] = {}
    for item in items:
        if not isinstance(item, CallRecord):
            entries.append(item)
            if divides(item):
                folds.clear()
            continue
        own, likeness = folds.setdefault(item.actor.id, {}), _likeness(item)
        if likeness in own and outcome(own[likeness][-1]) == outcome(item):
            own[likeness].append(item)
            continue
        entries.append(calls := [item])
        if likeness:
            own[likeness] = calls
        elif item.ended_at:
            own.clear()
    return entries


def _likeness(call: CallRecord) -> Hashable:
    plan = call.plan
    if call.error and is_refusal(call):
        return call.tool, call.error.message, plan and plan.summary, call.purpose
    if call.state == "ok" and plan and plan.risk == "read" and call.tool != "ask_human":
        return call.tool, plan.targets, str(call.arguments.get("run_id") or call.arguments.get("id"))
    return None
