"""Shims, the traffic through them, and what faults did to a program."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Verdict = Literal["crashed", "hung", "exit_changed", "output_changed", "survived", "not_reached"]


@dataclass(frozen=True, kw_only=True)
class FaultRequest:
    """Faults to inject at a path. `scenario` is checked text, and `scenario_file` is where it came from."""

    path: str
    scenario: str = ""
    scenario_file: Path | None = None
    replay: Path | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class RuleHits:
    line: int
    text: str
    hits: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ShimStatus:
    """A shim. Its traffic is the `traffic` stream with the key `id`."""

    id: str
    target: str
    path: str
    running: bool
    paused: bool
    requests: int
    rules: tuple[RuleHits, ...]
    trace: str | None = None
    injected: int = 0
    replaying: bool = False
    problem: str | None = None
    """Why it ended, or why its saved scenario file was refused."""


@dataclass(frozen=True)
class ShimPath:
    path: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Exchange:
    """An item of the `traffic` stream: a request and its answer. `line` is the rule that acted."""

    number: int
    op: str
    pid: int
    request: str
    answer: str
    action: str | None = None
    line: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ScenarioProblem:
    line: int
    column: int
    severity: Literal["error", "warning"]
    message: str
    suggestion: str


@dataclass(frozen=True, slots=True, kw_only=True)
class InjectedFault:
    """A fault that a rule caused. `number` is the request's, among all in the trace."""

    line: int
    op: str
    action: str
    number: int
    rule: str
    request: str
    answer: str


@dataclass(frozen=True, slots=True, kw_only=True)
class FaultsResult:
    """What a shim did. `injected` and `departures` hold the first few; the trace holds all."""

    trace: str
    requests: int
    injected: tuple[InjectedFault, ...]
    injected_count: int
    departures: tuple[str, ...] | None = None
    notes: tuple[str, ...] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class TraceReport(FaultsResult):
    summary: str
    path: str
    os: str
    rules: tuple[RuleHits, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Trial:
    """One run of a sweep. `scenario` reproduces it, and `stack` is where it crashed or stood."""

    scenario: str
    verdict: Verdict
    summary: str
    run_id: str | None = None
    stack: tuple[str, ...] | None = None
    duration_ms: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class SweepResult:
    """A sweep's verdicts. `survived` and `not_reached` are scenarios; the budget left `untried` others."""

    summary: str
    failures: tuple[Trial, ...]
    survived: tuple[str, ...]
    not_reached: tuple[str, ...]
    untried: int
    trace: str
    notes: tuple[str, ...] | None = None
    host_neutrino: bool | None = None
