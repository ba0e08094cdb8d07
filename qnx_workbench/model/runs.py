"""Runs and their output."""

from dataclasses import dataclass
from typing import Literal

from qnx_workbench.model.diagnosis import Diagnosis
from qnx_workbench.model.targets import Arch, Os, StepWarning

Outcome = Literal["exec_failed", "deadlock", "timeout", "stopped", "crashed", "killed", "exited"]
RunState = Literal["running", "finished", "lost"]
OutputName = Literal["stdout", "stderr"]
DumperState = Literal[
    "registered", "notified", "notified_no_path", "timeout", "unavailable", "not_applicable", "error"
]

RUN_ID_PATTERN = r"^r-[0-9a-f]{12}$"
STREAM_NAMES: tuple[OutputName, ...] = ("stdout", "stderr")


@dataclass(frozen=True, slots=True, kw_only=True)
class OutputChunk:
    """An item of the `output` stream. A chunk may end in the middle of a line."""

    stream: OutputName
    text: str
    skipped: int | None = None
    """Set when `text` is not the program's, but the mark for this many bytes that were not kept."""
    end: int | None = None
    """For text past the start that a run keeps: the offset in its stream at which it ends."""


def gap_mark(skipped: int) -> str:
    """Returns the mark that stands in a stream's text where bytes were not kept."""
    return f"\n[... {skipped} bytes left out ...]\n"


@dataclass(frozen=True, slots=True)
class Trouble:
    """What went wrong in a run that its outcome does not show: in a few words, and in sentences."""

    label: str | None
    """None if the outcome shows that it failed, and lacks only the reason."""
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class RunSummary:
    """A run, as screens show it. Its output is the `output` stream with the key `run_id`."""

    run_id: str
    target: str
    program: str
    args: tuple[str, ...]
    started_at: float
    started_by: str
    state: RunState
    call_id: int | None = None
    detached: bool = False
    service_of: str | None = None
    pid: int | None = None
    outcome: Outcome | None = None
    exit_code: int | None = None
    signal_name: str | None = None
    duration_ms: int | None = None
    diagnosis: Diagnosis | None = None
    disconnected: bool | None = None
    """The link to its runner was lost, so nobody saw it end."""
    trouble: Trouble | None = None


@dataclass(frozen=True, slots=True)
class RunAs:
    uid: int
    gid: int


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
    wait_for_children: bool = False
    """Always true for a service, which is still needed when it detaches."""
    env: tuple[str, ...] = ()
    """NAME=value, for a later workbench to mask. After the run, only those that it may have stored."""
    state: RunState = "running"
    pid: int | None = None
    runner_pid: int | None = None
    outcome: Outcome | None = None
    result: ExitReport | None = None
    diagnosis: Diagnosis | None = None
    failures: tuple[ProcessFailure, ...] = ()
    failures_omitted: int = 0
    trouble: Trouble | None = None
    remains: str | None = None
    """Of a lost run: what became of its processes, if the target could tell."""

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
        )
