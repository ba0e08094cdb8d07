"""How a debugger reaches a live process on one operating system."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from qnx_workbench.host.context import Host
from qnx_workbench.model.targets import Arch
from qnx_workbench.platforms.protocol import Platform


@dataclass(frozen=True)
class DebugServer:
    """A program on the target that a gdb on the host talks to, or a gdb that runs there itself."""

    kind: Literal["gdbserver", "pdebug", "qconn", "gdb"]
    argv: tuple[str, ...]
    """Its command, or for qconn its port."""
    upload: Path | None = None
    """The host's copy of it, to send first and to run in place of `argv[0]`."""


@dataclass(frozen=True, kw_only=True)
class LiveDebugging:
    protocol: str
    """The word after gdb's `target`."""
    settings: tuple[str, ...]
    after_attaching: tuple[str, ...] = ()
    """Commands of gdb's console."""
    pause_signal: str
    """The signal that gdb reports after an interrupt."""
    traces_with_runner: bool
    """A crash is seen only by a tracer, so the runner must be handed each child and each fatal signal."""
    executable_of: Callable[[int], str | None]
    """Returns a path that leads to a pid's very executable, if the system has one."""
    list_servers: Callable[[Host, Platform, Arch, str | None], AsyncIterator[DebugServer]]
    """Yields the servers to try, best first. It takes the target's release."""
    own_gdb: DebugServer | None = None
    """For a host that has no gdb for this system."""
    advice: str
    """What to do when no way worked."""
