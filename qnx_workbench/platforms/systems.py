"""QNX and Linux, each as one value. Code that serves both asks the value, and never names a system."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.elf.core_facts import CoreFacts
from qnx_workbench.elf.core_memory import CoreMemory
from qnx_workbench.model.targets import Os
from qnx_workbench.platforms.debugging import LiveDebugging
from qnx_workbench.platforms.images import ImageKind
from qnx_workbench.platforms.linux import core as linux_core
from qnx_workbench.platforms.linux import debugging as linux_debugging
from qnx_workbench.platforms.linux import platform as linux
from qnx_workbench.platforms.linux import toolchain as linux_tools
from qnx_workbench.platforms.linux.guest.image import LinuxGuests
from qnx_workbench.platforms.protocol import Dumper, Platform, ProcessProbe
from qnx_workbench.platforms.qnx import core as qnx_core
from qnx_workbench.platforms.qnx import debugging as qnx_debugging
from qnx_workbench.platforms.qnx import dumper, survey
from qnx_workbench.platforms.qnx import platform as qnx
from qnx_workbench.platforms.qnx import toolchain as qnx_tools
from qnx_workbench.platforms.qnx.images.image import QnxImages
from qnx_workbench.platforms.toolchain import HostTools
from qnx_workbench.transport.protocol import Transport


@dataclass(frozen=True, kw_only=True)
class OperatingSystem:
    """All that the workbench does differently for one operating system."""

    tools: HostTools
    images: ImageKind
    create_platform: Callable[[Transport, str, int, str, Callable[[], Awaitable[str]]], Platform]
    """Takes a connection, and its target's name, uid and log directory, and a way to get the runner."""
    process_probe: ProcessProbe
    has_sdp: bool = False
    """Programs are built with the SDP of the target's release, which also has the system's libraries."""
    hides_own_processes: bool = False
    """Only root may look into a process, even one of the login's own."""

    runner_samples: bool = False
    """The runner lists its own program's threads. Otherwise the platform lists everybody's."""
    shortest_period_s: float
    """How often a run's threads may be sampled."""

    dumper: Dumper | None = None
    """What writes cores, each named for its program. With none, the runner writes those of runs."""
    find_core_folders: Callable[[Transport, Platform], Awaitable[tuple[str, ...]]]
    """Finds the folders in which a target's cores lie. A leading `~` is the login's home."""
    read_core: Callable[[CoreMemory], CoreFacts]
    translate_core: Callable[[Path, Path], None] | None = None
    """Rewrites a core for stock gdb."""

    debugging: LiveDebugging

    shim_is_private: bool = False
    """Only programs that join a shim see it. Otherwise every new open of the path does, and it needs root."""
    enoent_passes: bool = False
    """A client whose open gets ENOENT tries the next server of the path, which is the driver."""

    host_survey: tuple[str, ...]
    """Commands whose output a selftest's report carries. `$CC` is the host's compiler."""
    target_survey: tuple[str, ...]
    root_survey: tuple[str, ...] = ()
    """Those of `target_survey` that are run again through sudo. They need the selftest's programs in `$1`."""

    @property
    def title(self) -> str:
        return self.tools.CONVENTIONS.title


QNX = OperatingSystem(
    tools=qnx_tools,
    images=QnxImages(),
    create_platform=lambda transport, name, uid, _logs, _runner: qnx.QnxPlatform(transport, name, uid),
    process_probe=qnx.PROBE,
    has_sdp=True,
    hides_own_processes=True,
    shortest_period_s=0.25,
    dumper=dumper,
    find_core_folders=dumper.find_core_folders,
    read_core=qnx_core.read_facts,
    translate_core=qnx_core.translate_core,
    debugging=qnx_debugging.DEBUGGING,
    enoent_passes=True,
    host_survey=survey.HOST_COMMANDS,
    target_survey=survey.TARGET_COMMANDS,
    root_survey=survey.ROOT_COMMANDS,
)
LINUX = OperatingSystem(
    tools=linux_tools,
    images=LinuxGuests(),
    create_platform=lambda transport, _name, _uid, logs, runner: linux.LinuxPlatform(transport, logs, runner),
    process_probe=linux.PROBE,
    runner_samples=True,
    shortest_period_s=0.05,
    find_core_folders=linux.find_core_folders,
    read_core=linux_core.read_facts,
    debugging=linux_debugging.DEBUGGING,
    shim_is_private=True,
    host_survey=("$CC --version", "gdb --version"),
    target_survey=(
        "uname -a; id; echo $PATH",
        "cat /proc/sys/kernel/yama/ptrace_scope /proc/sys/user/max_user_namespaces",
        "ls -l /dev/fuse",
        "cc --version",
    ),
)
SYSTEMS: dict[Os, OperatingSystem] = {"qnx": QNX, "linux": LINUX}


def system_of_core(memory: CoreMemory) -> OperatingSystem:
    """Returns the system that wrote a core. Note numbers collide between them, so the owner decides."""
    return QNX if any(note.owner == qnx_core.OWNER for note in memory.notes) else LINUX
