"""What the run tools answer."""

from dataclasses import dataclass

from qnx_workbench.model.builds import Diagnostic
from qnx_workbench.model.crashes import CrashReport
from qnx_workbench.model.diagnosis import Diagnosis
from qnx_workbench.model.errors import Problem
from qnx_workbench.model.faults import FaultsResult
from qnx_workbench.model.logs import LogEntry
from qnx_workbench.model.runs import ExitReport, Outcome, RunAs, RunState
from qnx_workbench.model.sanitizers import SanitizerReport
from qnx_workbench.model.wire import inline


@dataclass(frozen=True, slots=True, kw_only=True)
class CaughtSignal:
    """A fault that the program's own handler took. `crash` shows the moment of the fault."""

    signal_name: str
    count: int
    in_handler: bool
    """The program ended inside the handler. Otherwise it had gone on."""
    crash: CrashReport | None = None
    crash_error: Problem | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ChildResult:
    """A descendant that crashed, that its own handler ended after a fault, or that failed as a daemon."""

    pid: int
    program: str
    outcome: Outcome
    signal_name: str | None
    exit_code: int | None = None
    crash: CrashReport | None = None
    crash_error: Problem | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ServiceResult:
    name: str
    run_id: str
    pid: int | None
    outcome: Outcome | None
    stdout: str
    stderr: str
    exit_code: int | None = None
    signal_name: str | None = None
    crash: CrashReport | None = None
    crash_error: Problem | None = None
    caught_signal: CaughtSignal | None = None
    children: tuple[ChildResult, ...] | None = None
    sanitizer: tuple[SanitizerReport, ...] | None = None
    stdout_tail: str | None = None
    stderr_tail: str | None = None
    stdout_bytes: int | None = None
    stderr_bytes: int | None = None
    stdout_truncated: bool | None = None
    stderr_truncated: bool | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class FetchedFile:
    path: str
    local_path: str | None = None
    size: int | None = None
    sha256: str | None = None
    text: str | None = None
    error: Problem | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Holder:
    """The server that has not replied to a program, which therefore outlives even SIGKILL."""

    pid: int
    name: str


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """What was learnt beyond the program's status and output."""

    crash: CrashReport | None = None
    crash_error: Problem | None = None
    caught_signal: CaughtSignal | None = None
    children: tuple[ChildResult, ...] | None = None
    children_omitted: int | None = None
    sanitizer: tuple[SanitizerReport, ...] | None = None
    diagnosis: Diagnosis | None = None
    held_by: Holder | None = None
    logs: tuple[LogEntry, ...] | None = None
    logs_omitted: int | None = None
    services: tuple[ServiceResult, ...] | None = None
    fetched: tuple[FetchedFile, ...] | None = None
    faults: FaultsResult | None = None
    standing_faults: tuple[str, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class Deployment:
    """What was put on the target for a run."""

    binary: str | None
    binary_sha256: str | None
    remote_path: str
    remote_binary: bool
    args: tuple[str, ...]
    run_as: RunAs | None
    libraries: tuple[str, ...] | None = None
    """The project's libraries that were deployed, by workspace path."""
    build_warnings: tuple[Diagnostic, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class _Heading:
    summary: str
    run_id: str
    target: str


@dataclass(frozen=True, kw_only=True)
class RunResult(_Heading):
    outcome: Outcome
    stdout: str
    stderr: str
    stdout_tail: str | None = None
    """The end of a stream that was cut. `stdout` is its start, and the two do not overlap."""
    stderr_tail: str | None = None
    explanation: Explanation = inline()
    ending: ExitReport = inline()
    deployment: Deployment = inline()
    build_id: str | None
    started_at: float
    next_step: str | None = None
    note: str | None = None


@dataclass(frozen=True, kw_only=True)
class RunStarted(_Heading):
    deployment: Deployment = inline()
    state: RunState
    pid: int | None
    runner_pid: int | None
    deadline_s: float
    next_step: str
    services: tuple[ServiceResult, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class RunPoll(_Heading):
    """A run's state and new output. The `_base64` fields are there when the text is not the exact bytes."""

    explanation: Explanation = inline()
    state: RunState
    alive: bool
    pid: int | None
    stdout: str
    stdout_offset: int
    stdout_next: int
    stdout_size: int
    stderr: str
    stderr_offset: int
    stderr_next: int
    stderr_size: int
    more_output: bool
    stdout_skipped: int | None = None
    """How many bytes before `stdout_offset` were not kept, and so were passed over."""
    stderr_skipped: int | None = None
    stdout_base64: str | None = None
    stderr_base64: str | None = None
    outcome: Outcome | None = None
    result: ExitReport | None = None
    next_step: str | None = None
    note: str | None = None


@dataclass(frozen=True, kw_only=True)
class RunStopped(_Heading):
    explanation: Explanation = inline()
    was_running: bool
    acknowledged: bool
    state: RunState
    outcome: Outcome | None
    result: ExitReport | None
    note: str | None = None
