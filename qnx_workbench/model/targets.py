"""Targets, as tools and screens describe them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from qnx_workbench.model.errors import Problem

Os = Literal["qnx", "linux"]
Arch = Literal["x86_64", "aarch64le"]
Level = Literal["none", "read", "ask", "auto"]
TargetKind = Literal["local", "ssh", "qemu"]
TargetState = Literal["running", "stopped", "booting", "registered", "unreachable"]
FileKind = Literal["pidin", "slog2", "sanitizer", "crash_line", "uname", "core", "trace"]
SnapshotAction = Literal["save", "restore", "list", "delete"]
HostKeyPolicy = Literal["image", "first_use", "fingerprint", "unverifiable"]

LOCAL = "local"
NAME_PATTERN = r"^[a-z][a-z0-9_-]{0,31}$"
USER_PATTERN = r"^[a-z_][a-z0-9_-]{0,31}$"
FINGERPRINT_PATTERN = r"^SHA256:[A-Za-z0-9+/]{43}$"


@dataclass(frozen=True, slots=True, kw_only=True)
class SystemFacts:
    """What a target says about itself."""

    uname: str
    machine: str
    target_time: int | None = None
    release: str | None = None
    board: str | None = None
    cpu_count: int | None = None
    free_bytes: int | None = None
    total_bytes: int | None = None
    dumper_running: bool | None = None
    dumper_args: str | None = None
    core_naming: Literal["sequential", "fixed"] | None = None


@dataclass(frozen=True, kw_only=True)
class TargetInfo:
    """All that is known of one target. The fields from `ssh` on come from a probe."""

    name: str
    kind: TargetKind
    os: Os
    state: TargetState
    arch: Arch | None
    qemu_pid: int | None
    ram: str | None
    cpus: int | None
    mac: str | None
    ip: str | None
    directory: str | None
    host_key_policy: HostKeyPolicy | None
    privileges: Mapping[str, Any]
    level: Level | None = None
    host: str | None = None
    port: int | None = None
    login_user: str | None = None
    sudo: bool | None = None
    actions: tuple[str, ...] | None = None
    # The rest comes from a probe.
    ssh: Literal["ok"] | Problem | None = None
    uname: str | None = None
    machine: str | None = None
    target_time: int | None = None
    dumper_running: bool | None = None
    dumper_args: str | None = None
    core_naming: Literal["sequential", "fixed"] | None = None
    release: str | None = None
    board: str | None = None
    free_bytes: int | None = None
    total_bytes: int | None = None
    latency_ms: float | None = None
    note: str | None = None

    @property
    def address(self) -> str:
        return f"{self.login_user}@{self.host}:{self.port}" if self.host else ""

    @property
    def problem(self) -> Problem | None:
        return self.ssh if isinstance(self.ssh, Problem) else None

    @property
    def dumper_state(self) -> str | None:
        if self.dumper_running is False:
            return "not running, so crashes leave no core"
        return (self.dumper_args or "running") if self.dumper_running else None


@dataclass(frozen=True, kw_only=True)
class OpenedFile(TargetInfo):
    """A saved file, which the screen lists among the targets. `crash_id` is the crash that a core holds."""

    file_kind: FileKind
    crash_id: str | None


@dataclass(frozen=True, kw_only=True)
class TargetList:
    targets_dir: str
    allowlist: tuple[str, ...]
    targets: tuple[TargetInfo, ...]
    problems: tuple[Problem, ...] | None = None
    """Records that could not be read."""


@dataclass(frozen=True, kw_only=True)
class HostKey:
    address: str
    algorithm: str
    fingerprint: str
    known_hosts: Literal["matches", "differs", "absent"]
    trusted_by_ssh: bool
    """Whether ssh would go on without asking."""


@dataclass(frozen=True, kw_only=True)
class HostKeys(HostKey):
    jumps: tuple[HostKey, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    tag: str
    saved_at: float
    size: int
    """Bytes of memory and device state."""


@dataclass(frozen=True, slots=True, kw_only=True)
class SnapshotResult:
    name: str
    action: SnapshotAction
    snapshots: tuple[Snapshot, ...]
    """Oldest first, as they stand after the action."""
    tag: str | None = None
    note: str | None = None


@dataclass(frozen=True, kw_only=True)
class ActionResult:
    name: str
    action: str
    argv: tuple[str, ...]
    exit_code: int | None
    stdout: str
    stderr: str
    truncated: bool
    duration_s: float


@dataclass(frozen=True, slots=True)
class ShellCommand:
    """The command that gives a shell on a target, for a screen to run on its own terminal."""

    argv: tuple[str, ...]
    cwd: str | None


@dataclass(frozen=True, slots=True)
class StepWarning:
    """Something that went wrong on a target without failing the call, in the shape that qnx-mcp gives it."""

    call: str
    """The step, such as `kill` or `dumper`."""
    error: str


@dataclass(frozen=True, kw_only=True)
class ProcessIdentity:
    pid: int
    name: str
    args: str | None
    ppid: int | None
    uid: int | None
    start_ns: int | None
    executable: str | None
    real_path: str | None


@dataclass(frozen=True, kw_only=True)
class ProcessStopped(ProcessIdentity):
    target: str
    signal: str
    signal_sent: bool
    already_exiting: bool
    sigkill_sent: bool
    exited: bool
    still_running: bool
    waited_ms: int
    warnings: tuple[StepWarning, ...]
    next_step: str | None = None


NOT_ROOT: dict[Os, str] = {
    "linux": "The login is not root, so it sees little of other users' processes and cores.",
    "qnx": "The login is not root, so QNX may hide other users' processes, and who holds each mutex.",
}


def suggest_sudo(name: str) -> str:
    """Returns how to turn sudo on. The workbench must stay open, as only it holds the password."""
    return f"To see as root does, run `qnx-workbench target sudo {name}` while the workbench is open."
