"""A sweep's trials and their verdicts."""

from dataclasses import dataclass
from typing import Literal

from qnx_workbench.model.errors import Problem

Verdict = Literal[
    "crashed", "hung", "data_lost", "exit_changed", "output_changed",
    "handled", "recovered", "survived", "not_judged", "not_reached",
]  # fmt: skip
FAILURES: dict[Verdict, str] = {
    "crashed": "CRASHED",
    "hung": "HUNG",
    "data_lost": "DATA LOST",
    "exit_changed": "EXIT STATUS CHANGED",
    "output_changed": "OUTPUT CHANGED",
}
"""The verdicts that are bugs, the worst first, with their headings."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Trial:
    """One run of a sweep. `scenario` reproduces it, and `stack` is where it crashed or stood.

    Among failures it stands for a bug: `trials` of them met it, and `also` has the others' scenarios.
    """

    scenario: str
    verdict: Verdict
    summary: str
    path: str | None = None
    """Given in a sweep of several paths."""
    run_id: str | None = None
    """Given if its run is kept, which it is for a bug and for a trial that was run alone."""
    stack: tuple[str, ...] | None = None
    duration_ms: int = 0
    trials: int | None = None
    also: tuple[str, ...] | None = None
    accept: str | None = None
    """The lines that accept this bug, in the `accepted` file."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ServiceVerdict:
    """What the program did when a service was killed, frozen or restarted."""

    scenario: str
    verdict: Verdict


@dataclass(frozen=True, slots=True, kw_only=True)
class SweepResult:
    """A sweep's verdicts. The lists of strings hold scenarios, and the budget left `untried` others."""

    summary: str
    failures: tuple[Trial, ...]
    accepted: tuple[Trial, ...] | None = None
    services: tuple[ServiceVerdict, ...] | None = None
    handled: tuple[str, ...] | None = None
    survived: tuple[str, ...]
    not_judged: tuple[str, ...] | None = None
    not_reached: tuple[str, ...]
    untried: int
    trace: str
    notes: tuple[str, ...] | None = None
    host_neutrino: bool | None = None


@dataclass(frozen=True, kw_only=True)
class SweepState:
    """A sweep, as screens show it while it goes on and afterwards. `id` is its call's."""

    id: int
    target: str
    program: str
    paths: tuple[str, ...]
    started_at: float
    ended_at: float | None = None
    doing: str | None = None
    """What runs now: a clean run, or a trial's scenario. After the end it is a trial that is run again."""
    done: int = 0
    planned: int = 0
    failures: tuple[Trial, ...] = ()
    """One for each bug, the worst first."""
    accepted: tuple[Trial, ...] = ()
    others: tuple[Trial, ...] = ()
    """The latest trials that met no bug, in the order in which they ran."""
    reruns: tuple[Trial, ...] = ()
    """The latest verdict of each trial that has been run again since."""
    summary: str | None = None
    notes: tuple[str, ...] = ()
    problem: Problem | None = None
    """Why it could not be made, or was ended early."""
