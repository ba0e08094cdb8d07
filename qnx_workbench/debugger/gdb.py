"""Starts one confined gdb process on the host."""

import asyncio
import contextlib
import os
import resource
import signal
import tempfile
from pathlib import Path

from qnx_workbench.debugger.mi import Mi
from qnx_workbench.host.commands import BoundedOutput, end_command, start_command
from qnx_workbench.host.files import discard_tree, make_private_directory
from qnx_workbench.platforms.toolchain import Debugger

MAX_MEMORY_BYTES = 8 * 1024**3
# mi2 is the one version that the gdbs of QNX 7, QNX 8 and current Linux all speak.
MI_ARGUMENTS = ("-nx", "-q", "--interpreter=mi2")
FOLDER_SETTINGS = ("sysroot root", "solib-search-path search", "debug-file-directory debug")
_LIMITS = {resource.RLIMIT_FSIZE: 0, resource.RLIMIT_CORE: 0, resource.RLIMIT_DATA: MAX_MEMORY_BYTES}


def pid_namespace() -> str:
    """Returns the id of this process's pid namespace. A workbench in a container has pids of its own."""
    return str(os.stat("/proc/self/ns/pid").st_ino)


def make_gdb_folder(parent: Path) -> Path:
    """Makes a private folder for one gdb, named PID-NAMESPACE-RANDOM."""
    prefix = f"{os.getpid()}-{pid_namespace()}-"
    return Path(tempfile.mkdtemp(prefix=prefix, dir=make_private_directory(parent)))


class Gdb(Mi):
    """One gdb process with a private folder.

    Files reach gdb as links with fixed names in `folder`, so no path ever becomes part of a command.
    """

    def __init__(self, process: asyncio.subprocess.Process, folder: Path) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.folder = folder
        self._process = process
        self._stdin = process.stdin
        self._stderr = BoundedOutput(4096)
        self._draining = asyncio.create_task(self._stderr.drain(process.stderr))
        super().__init__(self._send, process.stdout, self._last_words)

    @classmethod
    async def start(cls, debugger: Debugger, parent: Path) -> "Gdb":
        folder = make_gdb_folder(parent)
        environment = {**debugger.environment, "LC_ALL": "C", "DEBUGINFOD_URLS": ""}
        argv = [*debugger.launcher, debugger.program, *MI_ARGUMENTS]
        async with contextlib.AsyncExitStack() as on_failure:
            on_failure.callback(discard_tree, folder)
            gdb = cls(await start_command(argv, cwd=folder, env=environment), folder)
            on_failure.push_async_callback(gdb.aclose)
            await gdb.set_up(*FOLDER_SETTINGS)
            # Only now, because a wrapper script may write files as it starts gdb.
            for kind, limit in _LIMITS.items():
                with contextlib.suppress(OSError, ValueError):
                    resource.prlimit(gdb.pid, kind, (limit, limit))
            on_failure.pop_all()
        return gdb

    @property
    def pid(self) -> int:
        return self._process.pid

    def interrupt(self) -> None:
        """Sends SIGINT, as a terminal would. It goes to the group, since `program` may be a script."""
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGINT)

    async def aclose(self) -> None:
        await super().aclose()
        self._draining.cancel()
        await end_command(self._process)
        await asyncio.to_thread(discard_tree, self.folder)

    def _send(self, data: bytes) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(data)

    async def _last_words(self) -> str:
        await asyncio.wait([self._draining], timeout=1)
        return self._stderr.data.decode(errors="replace").strip()[-300:]
