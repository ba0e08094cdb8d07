"""What is kept of a run, and what the run tools answer. The screen does not load this."""

from dataclasses import dataclass
from typing import Literal

from qnx_workbench.model.builds import Diagnostic
from qnx_workbench.model.changes import Changes
from qnx_workbench.model.crashes import CrashReport
from qnx_workbench.model.debugging import Breakpoint, ProbeResults, Stop
from qnx_workbench.model.diagnosis import Diagnosis
from qnx_workbench.model.errors import Problem
from qnx_workbench.model.faults import FaultsResult
from qnx_workbench.model.logs import LogEntry
from qnx_workbench.model.runs import Coverage, Outcome, RunState, RunSummary, Trouble
from qnx_workbench.model.sanitizers import SanitizerReport
from qnx_workbench.model.targets import Arch, Os, StepWarning
from qnx_workbench.model.wire import inline

DumperState = Literal[
    "registered", "notified", "notified_no_path", "timeout", "unavailable", "not_applicable", "error"
]


@dataclass(frozen=True, slots=True)
class RunAs:
    uid: int
    gid: int


@dataclass(frozen=True, slots=True, kw_only=True)
class MessageInFlight:
    """A QNX message whose server ended without answering it. `state` is its client's: SEND or REPLY."""

    server_pid: int
    client_pid: int
    client_tid: int
    state: str
    message: str


@dataclass(frozen=True, kw_only=True)
class ExitReport:
    """How a program ended, as the runner saw it."""

    pid: int | None
    exit_code: int | None
    signal: int | None
    signal_name: str | None
    signaled: bool
    exec_error: str | None
    timed_out: bool
    disconnected: bool
    runner_stopped_by: str | None
    duration_ms: int
    group_clean: bool
    capture_complete: bool
    stdout_bytes: int
    stdout_truncated: bool
    stderr_bytes: int
    stderr_truncated: bool
    core_expected: bool
    dumper: DumperState
    dumper_error: str | None
    core_ready_ms: int
    core_path: str | None
    dumper_core_path: str | None
    core_move_error: str | None
    core_exposed: bool
    warnings: tuple[StepWarning, ...]
    left_running: int | None = None
    """How many of its processes were still running when it exited, and were ended."""
    out_of_memory: bool | None = None
    """It got SIGKILL from outside the workbench, and the kernel ended a process for lack of memory."""
    in_flight: tuple[MessageInFlight, ...] | None = None
    broker_lost: bool | None = None
    """The workbench's process that serves QNX's calls on Linux ended before the run did."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ProcessFailure:
    """What the run's own ending does not show: a child's crash, a handled fault, or a daemon's status."""

    pid: int
    executable: str
    signal_name: str
    exit_code: int | None = None
    """Set for a daemon that failed without a crash."""
    core_path: str | None = None
    core_error: str | None = None
    handled: int = 0
    """How often the process's own handler took a fault. 0 for a crash."""
    in_handler: bool = False
    """The handler had not returned when the process ended."""


@dataclass(frozen=True, slots=True, kw_only=True)
class DeployedFile:
    """A program or library of ours on a target. `snapshot` is the host's copy of the same bytes."""

    name: str
    original: str
    snapshot: str
    sha256: str
    build_id: str | None
    remote_path: str
    from_sdp: bool | None = None
    """True for a library of the system's that the target lacks."""


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """What the host keeps of a run. `binary` is None for a program that was already on the target."""

    run_id: str
    target: str
    os: Os
    arch: Arch
    program: str
    args: tuple[str, ...]
    started_at: float
    started_by: str
    deadline_s: float
    remote_path: str
    remote_directory: str
    working_directory: str
    directory: str
    """Its folder on the host, which holds the output and the snapshots."""
    binary: DeployedFile | None = None
    libraries: tuple[DeployedFile, ...] = ()
    remote_sha256: str | None = None
    run_as: RunAs | None = None
    call_id: int | None = None
    detached: bool = False
    service_of: str | None = None
    fetch: tuple[str, ...] = ()
    stop_on_deadlock: bool = False
    tty: bool = False
    interactive: bool = False
    """True once the runner has given it a terminal to read, which a target may not have."""
    interrupted: bool = False
    """Whether the person's Ctrl+C has sent it SIGINT."""
    label: str | None = None
    """Its name in the output that a program shares with its services. None if there are no services."""
    wait_for_children: bool = False
    """Always true for a service, which is still needed when it detaches."""
    env: tuple[str, ...] = ()
    """NAME=value, for a later workbench to mask. After the run, only those that it may have stored."""
    host_neutrino: bool = False
    """Whether the workbench's own library serves QNX's calls, for it or for another program of its run."""
    has_unenforced_calls: bool = False
    """Whether one of those programs links a call that the library accepts and does not act on."""
    in_tree: bool = False
    """True for one of the many runs of tests. Such a run is shown and kept only if it fails."""
    in_sweep: bool = False
    """True for a run of a sweep. Few are shown and kept, and those stay for as long as the journal does."""
    after_fault: str | None = None
    state: RunState = "running"
    pid: int | None = None
    runner_pid: int | None = None
    outcome: Outcome | None = None
    result: ExitReport | None = None
    diagnosis: Diagnosis | None = None
    failures: tuple[ProcessFailure, ...] = ()
    failures_omitted: int = 0
    trouble: Trouble | None = None
    coverage: Coverage | None = None
    remains: str | None = None
    """Of a lost run: what became of its processes, if the target could tell."""
    stopped_by: str | None = None
    """Who stopped or signalled it, if that was not whoever started it."""

    @property
    def core_path(self) -> str | None:
        """Where its core is on the target."""
        return self.result.core_path if self.result else None

    @property
    def left_a_core(self) -> bool:
        return bool(self.core_path) or any(failure.core_path for failure in self.failures)

    def is_caught(self, failure: ProcessFailure) -> bool:
        """Whether it is a fault of the program itself, and not a child's crash."""
        return failure.pid == self.pid and failure.handled > 0

    @property
    def caught(self) -> ProcessFailure | None:
        """The fault that the program's own handler took."""
        return next(filter(self.is_caught, self.failures), None)

    @property
    def summary(self) -> RunSummary:
        result = self.result
        return RunSummary(
            run_id=self.run_id,
            target=self.target,
            program=self.program,
            args=self.args,
            started_at=self.started_at,
            started_by=self.started_by,
            state=self.state,
            call_id=self.call_id,
            detached=self.detached,
            service_of=self.service_of,
            pid=self.pid,
            outcome=self.outcome,
            exit_code=result.exit_code if result else None,
            signal_name=result.signal_name if result else None,
            duration_ms=result.duration_ms if result else None,
            diagnosis=self.diagnosis,
            disconnected=(result and result.disconnected) or None,
            trouble=self.trouble,
            coverage=self.coverage,
            interactive=self.interactive or None,
            stopped_by=self.stopped_by,
            after_fault=self.after_fault,
        )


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
    stopped_by: str | None = None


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
    probes: ProbeResults | None = None
    coverage: Coverage | None = None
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
    host_neutrino: bool | None = None
    """QNX's calls were served on Linux: a test of logic, and never of timing or priority."""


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
    stopped_by: str | None = None
    changes: Changes | None = None
    next_step: str | None = None
    note: str | None = None


@dataclass(frozen=True, kw_only=True)
class RunStarted(_Heading):
    deployment: Deployment = inline()
    state: Literal["running", "stopped", "exited", "detached"]
    """Only a run with breakpoints is ever anything but running."""
    pid: int | None
    runner_pid: int | None
    deadline_s: float
    next_step: str
    stop: Stop | None = None
    breakpoints: tuple[Breakpoint, ...] | None = None
    crash: CrashReport | None = None
    stdout: str | None = None
    stderr: str | None = None
    services: tuple[ServiceResult, ...] | None = None
    changes: Changes | None = None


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
    stopped_by: str | None = None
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


@dataclass(frozen=True, kw_only=True)
class RunTyped:
    run_id: str
    bytes: int
