"""The results of target tools that the screen does not load."""

from dataclasses import dataclass, field
from typing import Literal, TypeVar

from qnx_workbench.model.targets import TargetInfo
from qnx_workbench.model.wire import inline

Wider = TypeVar("Wider", bound=TargetInfo)
TAG_PATTERN = r"^[A-Za-z][A-Za-z0-9_.-]{0,63}$"


@dataclass(frozen=True, kw_only=True)
class ProbedTarget(TargetInfo):
    """A target with all of a probe's findings, which qnx-mcp's clients read even if there is no dumper."""

    target_time: int | None = field()
    dumper_running: bool | None = field()
    dumper_args: str | None = field()
    core_naming: Literal["sequential", "fixed"] | None = field()


@dataclass(frozen=True, kw_only=True)
class RegisteredTarget(ProbedTarget):
    registered: bool = True


def widened(info: TargetInfo, kind: type[Wider]) -> Wider:
    """Returns the same target as one of its subclasses, which only send more of the same fields."""
    return kind(**vars(info))


@dataclass(frozen=True, kw_only=True)
class UnregisteredTarget:
    name: str
    unregistered: bool = True
    detail: str
    note: str


@dataclass(frozen=True, kw_only=True)
class StoppedTarget:
    info: TargetInfo = inline()
    was_running: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Destruction:
    name: str
    destroyed: bool
    was_running: bool
    detail: str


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
