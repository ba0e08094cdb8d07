"""Finds rules that can never act."""

from collections.abc import Sequence

from qnx_workbench.faults.rules import CERTAIN, Rule


def why_dead(rule: Rule, earlier: Sequence[Rule]) -> tuple[str, str] | None:
    """Returns why `rule` can never act and what to do about it, or None if it may act."""
    conditions = rule.conditions
    if conditions.get("chance") == 0:
        return "its chance is 0", "Raise the chance, or remove the rule."
    if "nth" in conditions and not _is_due(rule, conditions["nth"]):
        return "nth contradicts after or every", "Use nth alone."
    winners = [
        next((first for first in earlier if _always_wins(first, rule, op)), None) for op in rule.acts_on
    ]
    if all(winners):
        line = min(winner.line for winner in winners if winner)
        return f"line {line} acts first on all its requests", f"Move it above line {line}."
    return None


def _is_due(rule: Rule, position: int) -> bool:
    given = rule.conditions
    return (
        given.get("nth", position) == position
        and position > given.get("after", 0)
        and position % given.get("every", 1) == 0
    )


def _always_wins(first: Rule, later: Rule, op: str) -> bool:
    ahead, behind = first.conditions, later.conditions
    narrower = any(behind.get(key) != ahead[key] for key in ("cmd", "pid") if key in ahead)
    if op not in first.acts_on or narrower or "count" in ahead or ahead.get("chance", CERTAIN) < CERTAIN:
        return False
    if "nth" not in ahead and not ahead.get("after") and ahead.get("every", 1) == 1:
        return True
    # Positions can be compared only between rules that count the same requests.
    if first.selects != later.selects or any(behind.get(key) != ahead.get(key) for key in ("cmd", "pid")):
        return False
    if "nth" in behind:
        return _is_due(first, behind["nth"])
    every = behind.get("every", 1)
    first_due = (behind.get("after", 0) // every + 1) * every
    return "nth" not in ahead and every % ahead.get("every", 1) == 0 and _is_due(first, first_due)
