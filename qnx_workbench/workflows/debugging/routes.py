"""The ways in which a gdb can reach a process on a target, best first, and how to open each."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from qnx_workbench.debugger.gdb import MI_ARGUMENTS
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import sha256_of
from qnx_workbench.model.targets import LOCAL
from qnx_workbench.platforms.debugging import DebugServer
from qnx_workbench.platforms.toolchain import Debugger
from qnx_workbench.runs.live import Run
from qnx_workbench.targets.debug_relay import Relay, open_relay
from qnx_workbench.targets.target import Target
from qnx_workbench.transport.protocol import Transport


@dataclass(frozen=True, kw_only=True)
class Subject:
    """A process to debug."""

    target: Target
    pid: int
    name: str
    path: str
    """Its executable, on the target."""
    run: Run | None = None
    """The run that it is a process of."""
    is_launched: bool = False
    """It was started for the debugger, and waits before its first instruction."""

    @property
    def transport(self) -> Transport:
        """The link with the rights that attaching may need. A run's own processes let their login do it."""
        needs_root = not self.run or self.target.system.hides_own_processes
        return (needs_root and self.target.elevated) or self.target.transport


def of_run(target: Target, run: Run, *, is_launched: bool = False) -> Subject:
    record = run.record
    return Subject(
        target=target,
        pid=record.pid or 0,
        name=record.program,
        path=record.remote_path,
        run=run,
        is_launched=is_launched,
    )


@dataclass(frozen=True)
class Route:
    """With no `server`, the host's gdb attaches by itself. With no `debugger`, the server is a gdb."""

    debugger: Debugger | None
    server: DebugServer | None

    @property
    def title(self) -> str:
        if not self.server:
            return "gdb"
        return f"{'the uploaded ' * bool(self.server.upload)}{self.server.kind}"


async def list_routes(host: Host, target: Target, *, is_launched: bool) -> AsyncIterator[Route]:
    """Yields the routes to try.

    On `local`, gdb attaches by itself only to a program that was started for it. A gdb that is killed cannot
    take its breakpoints out, so any other process is reached through the relay, which can.
    """
    debugging = target.system.debugging
    toolbox = await target.system.tools.find_toolbox(host, target.arch, target.release)
    debugger = next((each for each in toolbox.debuggers[:1] if each.reads == target.os), None)
    if debugger is None:
        if own := debugging.own_gdb:
            yield Route(None, replace(own, argv=(*own.argv, *MI_ARGUMENTS)))
    elif target.name == LOCAL and is_launched:
        yield Route(replace(debugger, launcher=(await target.native("relay"), "exec")), None)
    else:
        async for server in debugging.list_servers(host, target.platform, target.arch, target.release):
            yield Route(debugger, server)


@contextlib.asynccontextmanager
async def open_server(subject: Subject, server: DebugServer) -> AsyncIterator[Relay]:
    """Starts the relay with its server, which is uploaded first if it is the host's."""
    target = subject.target
    if server.upload:
        digest = await asyncio.to_thread(sha256_of, server.upload)
        path = f"{target.scratch}/bin/{server.kind}-{digest[:16]}"
        if not (await target.transport.run(["sh", "-c", '[ -x "$1" ]', "sh", path])).ok:
            await target.transport.put(server.upload, path, mode=0o755)
        server = replace(server, argv=(path, *server.argv[1:]))
    is_lent = subject.run is not None and target.system.debugging.traces_with_runner
    program = await target.native("relay")
    async with open_relay(subject.transport, program, server, subject.pid, is_lent=is_lent) as relay:
        yield relay
