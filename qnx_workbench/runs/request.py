"""What to run. Host paths are absolute, and everything is built already."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from qnx_workbench.model.builds import BuildResult
from qnx_workbench.model.faults import FaultRequest

DEFAULT_READY_TIMEOUT_S = 10.0


@dataclass(frozen=True, kw_only=True)
class ProgramRequest:
    """It has a `binary` on the host or a `remote_binary` on the target."""

    binary: str | None = None
    remote_binary: str | None = None
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Service(ProgramRequest):
    ready_path: str | None = None
    ready_output: str | None = None
    ready_timeout_s: float = DEFAULT_READY_TIMEOUT_S


@dataclass(frozen=True, kw_only=True)
class RunRequest(ProgramRequest):
    target: str
    timeout_s: float = 30
    cwd: str | None = None
    max_output_kb: int = 64
    core_wait_s: float = 15
    services: tuple[Service, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    """A path in the working directory, to the host's file that goes there."""
    fetch: tuple[str, ...] = ()
    stdin: str | None = None
    faults: FaultRequest | None = None
    stop_on_deadlock: bool = False
    tty: bool = False
    wait_for_children: bool = False
    build: BuildResult | None = None
    """Its shared libraries go with the program, and its warnings into the result."""
    confined: bool = False
    """For an agent on `local`: paths on the target must lie in the workspace or the scratch directory."""
