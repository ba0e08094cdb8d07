"""What differs between the systems whose cores we read."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.host.context import Host
from qnx_workbench.model.targets import Arch, Os
from qnx_workbench.platforms.linux import toolchain as linux
from qnx_workbench.platforms.linux.platform import core_folders
from qnx_workbench.platforms.protocol import Platform
from qnx_workbench.platforms.qnx import dumper
from qnx_workbench.platforms.qnx import toolchain as qnx
from qnx_workbench.platforms.qnx.core import translate_core
from qnx_workbench.platforms.toolchain import Toolbox
from qnx_workbench.transport.protocol import Transport


@dataclass(frozen=True)
class System:
    find_toolbox: Callable[[Host, Arch, str | None], Awaitable[Toolbox]]
    """Finds the host's gdbs and libraries for an architecture, and for a release if that is known."""
    core_folders: Callable[[Transport, Platform], Awaitable[tuple[str, ...]]]
    """Finds the folders in which a target's cores lie. A leading `~` is the login's home."""
    translate: Callable[[Path, Path], None] | None = None
    """Rewrites a core for stock gdb."""


SYSTEMS: dict[Os, System] = {
    "linux": System(linux.find_toolbox, core_folders),
    "qnx": System(qnx.find_toolbox, dumper.core_folders, translate_core),
}
