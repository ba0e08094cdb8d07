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
class Target:
    """A new one is made after each reconnection, so what is cached for it cannot outlast a reboot."""

    name: str
    kind: TargetKind
    os: Os
    arch: Arch
    release: str | None = None
    """Of QNX, such as 8.0.0."""
    uid: int
    scratch: str
    """A private directory on the target, for what the workbench uploads and spools."""
    transport: Transport
    platform: Platform
    native: Callable[[NativeProgram], Awaitable[str]]
    """The path on the target of one of our own programs, built and uploaded on first use."""
    elevated: Transport | None = None
    """The same link through sudo, where the person has enabled it."""

    @property
    def system(self) -> OperatingSystem:
        return SYSTEMS[self.os]
