"""Live debugging: places to stop at, stops, a shared session, and the tables that probes give."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from qnx_workbench.model.crashes import Frame, SourceLine, ThreadStack
from qnx_workbench.model.wire import internal

DebugState = Literal["stopped", "running", "exited", "detached"]
StopReason = Literal["attached", "breakpoint", "watchpoint", "step", "finished", "paused", "signal"]
Motion = Literal["continue", "next", "step", "finish"]
ProbesEnded = Literal[
    "exited",
    "no_probe_left",
    "max_hits",
    "signal",
    "exec",
    "deadline",
    "stopped",
    "time_limit",
    "debugger_lost",
]
_ERROR = "<error: "


def error_cell(reason: str) -> str:
    """Returns what stands in place of a value that could not be read."""
    return f"{_ERROR}{reason}>"


def error_in(cell: str) -> str | None:
    """Returns why a value could not be read, or None if it was."""
    return cell.removeprefix(_ERROR).removesuffix(">") if cell.startswith(_ERROR) else None


@dataclass(frozen=True, slots=True, kw_only=True)
class Trigger:
    """What stops a program: reaching `at` while `when` holds, or a change of `watch`."""

    at: str | None = None
    when: str | None = None
    watch: str | None = None

    @property
    def label(self) -> str:
        place = f"the watch on {self.watch}" if self.watch else self.at or ""
        return f"{place} when {self.when}" if self.when else place


@dataclass(frozen=True, slots=True, kw_only=True)
class Breakpoint(Trigger):
    """A trigger as the debugger placed it. `line` is where it really is."""

    state: Literal["set", "moved", "pending", "failed"]
    line: int | None = None
    hits: int = 0
    note: str | None = None
    """A sentence for one that is not simply set."""
    by: str | None = None
    fullname: str | None = internal(None)
    is_the_persons: bool | None = internal(None)


@dataclass(frozen=True, slots=True, kw_only=True)
class Stop:
    """Where a program stands, and why. The user's innermost frame has source and locals."""

    reason: StopReason
    thread: int
    frames: tuple[Frame, ...]
    signal_name: str | None = None
    watch: str | None = None
    old: str | None = None
    new: str | None = None
    written_at: str | None = None
    """The line that changed a watched value. The program stands just after it."""
    returned: str | None = None
    note: str | None = None

    @property
    def frame(self) -> Frame | None:
        """The frame that was read in detail, or else the innermost."""
        return next(
            (frame for frame in self.frames if frame.locals is not None), next(iter(self.frames), None)
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Probe:
    at: str
    expressions: tuple[str, ...] = ()
    when: str | None = None
    watch: str | None = None
    max_hits: int
    service: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ProbeHit:
    """One row. For a watch, `at` is the line that wrote, and `via` the library function that it called."""

    at: str
    thread: int
    values: Mapping[str, str]
    watch: str | None = None
    old: str | None = None
    new: str | None = None
    function: str | None = None
    via: str | None = None
    also: tuple[str, ...] | None = None
    """Where other threads wrote at the same moment. `new` may be the value of any of them."""
    service: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ProbeResults:
    hits: tuple[ProbeHit, ...]
    ended: ProbesEnded
    held_ms: int
    notes: tuple[str, ...]
    """What each probe came to, in sentences."""


@dataclass(frozen=True, slots=True, kw_only=True)
class DebugSession:
    """A debugged process, as screens show it."""

    id: str
    at: float
    target: str
    program: str
    pid: int
    run_id: str | None
    state: DebugState
    summary: str
    call_id: int | None = None
    """The call that began it."""
    is_attached: bool = False
    """It ran before the debugger came."""
    by: str | None = None
    """Who last moved it."""
    is_held_by_person: bool = False
    stops: int = 0
    stop: Stop | None = None
    """The latest, also while it runs again."""
    listing: tuple[SourceLine, ...] = ()
    """More lines around that stop, for screens that cannot ask for the file."""
    threads: tuple[ThreadStack, ...] = ()
    values: Mapping[str, str] | None = None
    breakpoints: tuple[Breakpoint, ...] = ()
    probes: ProbeResults | None = None

    @property
    def is_over(self) -> bool:
        return self.state in ("exited", "detached")
