"""Rewords events for a watcher or a report's reader, to whom the person in control is not "you"."""

import re
from dataclasses import replace

from qnx_workbench.model import events
from qnx_workbench.model.calls import THE_PERSON, YOU, Actor

_ABOUT_YOU = re.compile(r"^you(?=: )|(?<=\bby )your?\b|(?<=\bafter )your\b")


def for_onlookers(event: events.Event) -> events.Event:
    match event:
        case events.CallChanged(call):
            return events.CallChanged(replace(call, actor=_named(call.actor), decision=_told(call.decision)))
        case events.AttemptChanged(attempt):
            return events.AttemptChanged(replace(attempt, actor=_named(attempt.actor)))
        case events.RunChanged(run) if run.started_by == YOU:
            return events.RunChanged(replace(run, started_by=THE_PERSON))
        case events.SuiteChanged(suite) if suite.started_by == YOU:
            return events.SuiteChanged(replace(suite, started_by=THE_PERSON))
        case events.ClientsChanged(clients):
            return events.ClientsChanged(tuple(map(_named, clients)))
        case events.BuildChanged(problem=problem) if problem and problem.code == "cancelled":
            return replace(event, problem=replace(problem, message=_told(problem.message) or ""))
    return event


def _named(actor: Actor) -> Actor:
    return replace(actor, name=THE_PERSON) if actor.role == "person" else actor


def _told(decision: str | None) -> str | None:
    """Rewords a decision. The person's own words, which follow "you: ", stay as they are."""
    return decision and _ABOUT_YOU.sub(
        lambda found: THE_PERSON + "'s" * (found[0] == "your"), decision, count=1
    )
