"""Live debugging on Linux: gdbserver, on the streams of a command."""

import platform
from collections.abc import AsyncIterator
from pathlib import Path

from qnx_workbench.host.context import Host
from qnx_workbench.model.targets import Arch
from qnx_workbench.platforms.debugging import DebugServer, LiveDebugging
from qnx_workbench.platforms.protocol import Platform
from qnx_workbench.platforms.toolchain import cpu_name

_COMMAND = ("gdbserver", "--once", "--multi", "-")


async def _list_servers(
    host: Host, system: Platform, arch: Arch, release: str | None
) -> AsyncIterator[DebugServer]:
    yield DebugServer("gdbserver", _COMMAND)
    if cpu_name(arch) == platform.machine() and (own := host.which("gdbserver")):
        yield DebugServer("gdbserver", _COMMAND, upload=Path(own))


DEBUGGING = LiveDebugging(
    protocol="extended-remote",
    settings=("remotetimeout 60",),
    # After an exec, gdb would put the old program's breakpoints into the new one.
    after_attaching=("set follow-exec-mode new", "catch exec"),
    pause_signal="SIGSTOP",
    traces_with_runner=True,
    executable_of=lambda pid: f"/proc/{pid}/exe",
    list_servers=_list_servers,
    advice="The host needs gdb (gdb-multiarch for another architecture), and the target gdbserver: "
    "apt install gdb gdb-multiarch gdbserver.",
)
