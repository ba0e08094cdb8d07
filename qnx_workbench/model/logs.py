"""slog2 entries."""

from dataclasses import dataclass
from typing import Literal

SEVERITY_NAMES = ("shutdown", "critical", "error", "warning", "notice", "info", "debug1", "debug2")


@dataclass(frozen=True, slots=True, kw_only=True)
class LogEntry:
    time: float
    time_iso: str
    process: str
    pid: int | None
    buffer_set: str
    buffer: str
    thread: int | None
    code: int
    severity: int | None
    severity_name: str | None
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class LogMark:
    """A line of our own among the entries of the `log` stream."""

    mark: Literal["gap", "restart", "run_began", "run_ended"]
    text: str
    run_id: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class PlacedMark(LogMark):
    before: int
    """The index of the returned entry that follows it."""


@dataclass(frozen=True, kw_only=True)
class LogPage:
    target: str
    target_time: int | None
    total_entries: int
    matched: int
    returned: int
    truncated: bool
    source_truncated: bool
    cursor: int
    entries: tuple[LogEntry, ...]
    marks: tuple[PlacedMark, ...] | None = None
    note: str | None = None
