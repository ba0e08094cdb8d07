"""Live debugging on QNX: the SDP's gdb with pdebug, or else the board's own gdb.

pdebug is started as inetd starts it, on a socket that is its standard streams. `pdebug PORT` is never used,
since it would let anybody on the network run programs.
"""

import re
from collections.abc import AsyncIterator

from qnx_workbench.host.context import Host
from qnx_workbench.model.targets import Arch
from qnx_workbench.platforms.debugging import DebugServer, LiveDebugging
from qnx_workbench.platforms.protocol import Platform
from qnx_workbench.platforms.qnx.sdp import find_sdp

QCONN_PORT = "8000"
_PDEBUG = ("pdebug", "-")


async def _list_servers(
    host: Host, system: Platform, arch: Arch, release: str | None
) -> AsyncIterator[DebugServer]:
    yield DebugServer("pdebug", _PDEBUG)
    sdp = await find_sdp(host, release)
    if sdp and (copy := sdp.target_dir / arch / "usr/bin/pdebug").is_file():
        yield DebugServer("pdebug", _PDEBUG, upload=copy)
    # Only a qconn that runs already, and only from the target's own loopback.
    for qconn in [process for process in (await system.sample()).processes if process.name == "qconn"][:1]:
        port = re.search(r"\bport=(\d{1,5})\b", qconn.args or "")
        yield DebugServer("qconn", (port[1] if port else QCONN_PORT,))


DEBUGGING = LiveDebugging(
    protocol="qnx",
    settings=("nto-timeout 30",),
    pause_signal="SIGINT",
    traces_with_runner=False,
    executable_of=lambda pid: None,
    list_servers=_list_servers,
    own_gdb=DebugServer("gdb", ("gdb",)),
    advice="With an SDP on the host, the target needs pdebug and a running devc-pty. With none, it needs "
    "its own gdb: apk add gdb.",
)
