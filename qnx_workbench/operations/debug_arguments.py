"""The arguments that name probes and breakpoints, and their checks."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from qnx_workbench.debugger.expressions import refusal
from qnx_workbench.debugger.live.places import read_place
from qnx_workbench.model.arguments import Arguments
from qnx_workbench.model.debugging import Probe, Trigger
from qnx_workbench.model.errors import invalid_argument

Expressions = Annotated[list[str], Field(max_length=32)]
_READS_ONLY = "An expression can only read: use names, numbers and C's operators."


class TriggerArguments(Arguments):
    at: str | None = Field(None, description="FILE:LINE or a function")
    when: str | None = None
    watch: str | None = None


class ProbeArguments(TriggerArguments):
    expressions: Expressions | None = None
    max_hits: Annotated[int, Field(ge=1, le=1000)] = 20
    service: str | None = None


Probes = Annotated[list[ProbeArguments], Field(max_length=16)]
Triggers = Annotated[list[str | TriggerArguments], Field(max_length=64)]


def read_probes(given: Sequence[ProbeArguments]) -> tuple[Probe, ...]:
    """A watch with no `at` begins at `main`."""
    triggers = (_checked(probe, f"probes.{index}") for index, probe in enumerate(given))
    return tuple(
        Probe(
            at=trigger.at or "main",
            expressions=tuple(probe.expressions or ()),
            when=trigger.when,
            watch=trigger.watch,
            max_hits=probe.max_hits,
            service=probe.service,
        )
        for probe, trigger in zip(given, triggers, strict=True)
    )


def read_triggers(given: Sequence[str | TriggerArguments]) -> tuple[Trigger, ...]:
    triggers = []
    for index, each in enumerate(given):
        field = f"breakpoints.{index}"
        trigger = _checked(TriggerArguments(at=each) if isinstance(each, str) else each, field)
        if trigger.watch and (trigger.at or trigger.when):
            hint = "Stop at the place first, and then give {watch} alone."
            raise invalid_argument(
                field, "a watch begins where the program stands, so it has no `at` or `when`", hint
            )
        triggers.append(trigger)
    return tuple(triggers)


def describe_probe(probe: Probe) -> str:
    """Returns a probe as a row of the card."""
    read = f": {', '.join(probe.expressions)}" if probe.expressions else ""
    watched = f"each change of {probe.watch}, from " if probe.watch else ""
    return f"{watched}{Trigger(at=probe.at, when=probe.when).label}{read}"


def _checked(given: TriggerArguments, field: str) -> Trigger:
    at, when, watch = ((text or "").strip() or None for text in (given.at, given.when, given.watch))
    if not (at or watch):
        raise invalid_argument(
            field, "names no place", "Give `at`, as in pump.c:42, or a variable to `watch`."
        )
    if at:
        read_place(at, f"{field}.at")
    for name, expression in (("when", when), ("watch", watch)):
        if expression and (reason := refusal(expression)):
            raise invalid_argument(
                f"{field}.{name}", f"{expression[:80]!r} is refused. {reason}", _READS_ONLY
            )
    return Trigger(at=at, when=when, watch=watch)
