"""What the tools for virtual targets return."""

from dataclasses import dataclass
from typing import Literal

from qnx_workbench.model.targets import TargetInfo

SnapshotAction = Literal["save", "restore", "list", "delete"]
TAG_PATTERN = r"^[A-Za-z][A-Za-z0-9_.-]{0,63}$"


@dataclass(frozen=True, kw_only=True)
class StoppedTarget(TargetInfo):
    was_running: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Destruction:
    name: str
    destroyed: bool
    was_running: bool
    detail: str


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


@dataclass(frozen=True, slots=True, kw_only=True)
class ConsoleText:
    """A part of a console. `cursor` is where to read next, and `skipped` counts bytes before `text`."""

    name: str
    text: str
    cursor: int
    more: bool
    skipped: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Typed:
    name: str
    bytes: int


@dataclass(frozen=True, slots=True, kw_only=True)
class BootTimings:
    preparation_ms: int
    build_ms: int
    guest_ms: int
    cleanup_ms: int
    total_ms: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ThrowawayBoot:
    exit_code: int | None
    """The program's status, as its shell saw it. None only beside an error."""
    output: str
    """What the console showed while the program ran."""
    output_truncated: bool
    console: str
    """The end of the whole console."""
    console_truncated: bool
    console_bytes_observed: int
    stdout: str
    """With `stderr`, what the host's tools printed."""
    stderr: str
    build_exit_code: int | None
    qemu_exit_code: int | None
    program_sha256: str
    timings: BootTimings
