"""Keeps a gdb started in advance, since starting one takes several times as long as reading a core."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path

from qnx_workbench.debugger.gdb import Gdb, pid_namespace
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import discard_tree
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.platforms.toolchain import Debugger

MAX_AT_ONCE = 4


class GdbPool:
    """Lends out fresh gdb processes, a few at a time, and keeps one spare of each gdb program ready."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self.folder = host.locations.state / "gdb"
        self._waiting: dict[tuple[str, ...], asyncio.Task[Gdb | None]] = {}
        self._used: set[Gdb] = set()
        self._room = asyncio.Semaphore(MAX_AT_ONCE)
        self._tidied = False

    def prepare(self, debugger: Debugger) -> None:
        if _key(debugger) not in self._waiting:
            self._waiting[_key(debugger)] = self._host.tasks.start(self._start_spare(debugger))

    async def take(self, debugger: Debugger) -> Gdb:
        """Returns a gdb that has read nothing yet. The caller ends it."""
        if spare := await self._take_spare(debugger):
            if not spare.failure:
                return spare
            await spare.aclose()
        return await Gdb.start(debugger, self.folder)

    @contextlib.asynccontextmanager
    async def borrow(self, debugger: Debugger) -> AsyncIterator[Gdb]:
        """Lends a gdb that has read nothing yet. It is ended on leaving, and a new spare is started."""
        async with self._room:
            gdb = await self.take(debugger)
            try:
                yield gdb
            except BaseException:
                await gdb.aclose()
                raise
            # The answer need not wait for gdb to end.
            self._used.add(gdb)
            self._host.tasks.start(self._replace(gdb, debugger))

    async def aclose(self) -> None:
        waiting, self._waiting = list(self._waiting.values()), {}
        for starting in waiting:
            starting.cancel()
        for gdb in (*self._used, *await asyncio.gather(*waiting, return_exceptions=True)):
            if isinstance(gdb, Gdb):
                await gdb.aclose()

    async def _take_spare(self, debugger: Debugger) -> Gdb | None:
        """Takes the spare once it is ready. Listed till then, it is not lost if the caller is cancelled."""
        if not (spare := self._waiting.get(_key(debugger))):
            return None
        await asyncio.wait([spare])
        if self._waiting.get(_key(debugger)) is not spare:
            return None
        del self._waiting[_key(debugger)]
        return None if spare.cancelled() else spare.result()

    async def _replace(self, gdb: Gdb, debugger: Debugger) -> None:
        await gdb.aclose()
        self._used.discard(gdb)
        self.prepare(debugger)

    async def _start_spare(self, debugger: Debugger) -> Gdb | None:
        if not self._tidied:
            self._tidied = True
            await asyncio.to_thread(_remove_folders_of_dead_workbenches, self.folder)
        # Whoever needs this gdb starts it again, and gets the error.
        with contextlib.suppress(WorkbenchError, OSError):
            return await Gdb.start(debugger, self.folder)
        return None


def _key(debugger: Debugger) -> tuple[str, ...]:
    return *debugger.launcher, debugger.program


def _remove_folders_of_dead_workbenches(parent: Path) -> None:
    for folder in parent.glob("*-*"):
        pid, *namespace, _ = folder.name.split("-")
        if namespace in ([], [pid_namespace()]) and not os.path.exists(f"/proc/{pid}"):
            discard_tree(folder)
