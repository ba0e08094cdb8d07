"""A target that has answered."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from qnx_workbench.model.targets import Arch, Os, TargetKind
from qnx_workbench.platforms.protocol import Platform
from qnx_workbench.platforms.systems import SYSTEMS, OperatingSystem
from qnx_workbench.transport.protocol import Transport

NativeProgram = Literal["runner", "preload", "shim", "birth", "locate"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Identity:
    """What a machine has said about itself."""

    os: Os
    arch: Arch
    release: str | None = None
    """Of QNX, such as 8.0.0. It decides the SDP."""
    uid: int
    scratch: str
    """A private directory on the target, for what the workbench uploads and spools."""
    notes: tuple[str, ...] = ()
    """How this machine differs from a stock one, and what the workbench does about it."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Target(Identity):
    """A connected target. Each reconnection makes a new one, so nothing cached for it outlasts a reboot."""

    name: str
    kind: TargetKind
    transport: Transport
    platform: Platform
    native: Callable[[NativeProgram], Awaitable[str]]
    """The path on the target of one of our own programs, built and uploaded on first use."""
    elevated: Transport | None = None
    """The same link through sudo, where the person has enabled it."""

    @property
    def system(self) -> OperatingSystem:
        return SYSTEMS[self.os]
