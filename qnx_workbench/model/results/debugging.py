"""What the debugging tools answer."""

from collections.abc import Mapping
from dataclasses import dataclass

from qnx_workbench.model.crashes import CrashReport, Evaluation, Frame, ThreadStack
from qnx_workbench.model.debugging import Breakpoint, DebugState, Stop
from qnx_workbench.model.diagnosis import Diagnosis
from qnx_workbench.model.runs import Outcome


@dataclass(frozen=True, kw_only=True)
class DebugResult:
    summary: str
    target: str
    run_id: str | None
    pid: int
    state: DebugState
    meanwhile: tuple[str, ...] | None = None
    """What others did in the session since this caller's last call."""
    stop: Stop | None = None
    values: Mapping[str, str] | None = None
    breakpoints: tuple[Breakpoint, ...] | None = None
    threads: tuple[ThreadStack, ...] | None = None
    """The other threads. They have frames after an attach or a pause."""
    outcome: Outcome | None = None
    exit_code: int | None = None
    crash: CrashReport | None = None
    diagnosis: Diagnosis | None = None
    stdout: str | None = None
    stderr: str | None = None
    next_step: str | None = None


@dataclass(frozen=True, kw_only=True)
class DebugReading:
    """What a screen asks for as the person looks around a stop."""

    frames: tuple[Frame, ...] = ()
    frame: Frame | None = None
    """With locals, and with all of its file as `source`."""
    value: Evaluation | None = None


@dataclass(frozen=True, kw_only=True)
class OwnGdb:
    """A command that gives the person a real gdb. `id` ends it."""

    id: str
    argv: tuple[str, ...] = ()
    cwd: str | None = None
