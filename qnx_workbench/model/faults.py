"""Shims, the traffic through them, and the faults that they injected."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class FaultRequest:
    """Faults to inject at a path. `scenario` is checked text, and `scenario_file` is where it came from.

    A relative path is in the run's working directory.
    """

    path: str
    scenario: str = ""
    scenario_file: Path | None = None
    replay: Path | None = None
    past_trace: Literal["fail", "driver", "stop"] = "fail"
    """What becomes of a request that the replayed trace lacks. `stop` ends the run."""
    guard: Path | None = None
    """A trace of the only writes and devctls that may reach the driver once a fault has acted."""
    guards_at_once: bool = False
    """The guard does not wait for a fault, since that will be on another path."""
    is_copied: bool = False
    """The program gets a copy of the file, and the file itself stays as it is."""
    stop_after: int | None = None
    """The run is ended after this many requests have succeeded."""
    trace_mb: int | None = None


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
    at_ms: float | None = None
    """When the request arrived, counted from the shim's start."""
    took_ms: float | None = None
    returned: int | None = None
    """How many bytes a read or a write moved."""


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
    path: str | None = None
    """Given in a run with several paths."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PathFaults:
    """One of the several paths of a run."""

    path: str
    trace: str
    requests: int
    injected_count: int


@dataclass(frozen=True, slots=True, kw_only=True)
class FaultsResult:
    """What a run's shims did. `injected` and `departures` hold the first few; the trace holds all.

    With several paths, `trace` is the first one's, the counts are totals, and `paths` has each.
    """

    trace: str
    requests: int
    injected: tuple[InjectedFault, ...]
    injected_count: int
    departures: tuple[str, ...] | None = None
    notes: tuple[str, ...] | None = None
    last: str | None = None
    """The last fault in words. It is given for a run that then crashed or hung."""
    paths: tuple[PathFaults, ...] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class TraceReport(FaultsResult):
    summary: str
    path: str
    os: str
    rules: tuple[RuleHits, ...]
