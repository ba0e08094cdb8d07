"""Says what to run, with every argument read and every path checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from qnx_workbench.model.debugging import Probe, Trigger
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.model.faults import FaultRequest
from qnx_workbench.runs.options import RunOptions

DEFAULT_READY_TIMEOUT_S = 10.0


@dataclass(frozen=True, kw_only=True, eq=False)
class ProgramRequest:
    """A program or a service: a `source` to build, a `binary` on the host, or one on the target."""

    source: str | None = None
    program: str | None = None
    """Which of the executables that `source` builds."""
    build_number: int = 0
    """Tells apart the builds of one source that have different options."""
    binary: Path | None = None
    remote_binary: str | None = None
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    ready_path: str | None = None
    ready_name: str | None = None
    ready_port: int | None = None
    ready_output: str | None = None
    ready_timeout_s: float = DEFAULT_READY_TIMEOUT_S

    @property
    def build_key(self) -> str | None:
        """Names its build among those of its run."""
        return f"{self.source} ({self.build_number + 1})" if self.build_number else self.source


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    target: str
    main: ProgramRequest
    options: RunOptions
    services: tuple[ProgramRequest, ...] = ()
    files: tuple[tuple[str, Path], ...] = ()
    """Each path in the working directory, with the host's file or folder that goes there."""
    faults: tuple[FaultRequest, ...] = ()
    in_sweep: bool = False
    """Its runs are neither shown nor kept until the sweep says so."""
    probes: tuple[Probe, ...] = ()
    breakpoints: tuple[Trigger, ...] = ()
    """With any, the program starts under the debugger."""
    confined: bool = False
    """For an agent on `local`: paths on the target must lie in the workspace or the scratch directory."""

    @property
    def programs(self) -> tuple[ProgramRequest, ...]:
        return self.main, *self.services


def check_relative_path(path: str, field: str) -> None:
    if len(encoded(path, field)) > 255 or "\0" in path or {"", ".", ".."} & set(path.split("/")):
        hint = "Name a file below the run's working directory, such as out/result.csv."
        raise invalid_argument(field, f"{path!r} is not a relative path", hint)


def encoded(text: str, field: str) -> bytes:
    try:
        return text.encode()
    except UnicodeError as error:
        raise invalid_argument(field, "is not valid Unicode", "Pass binary data with `files`.") from error
