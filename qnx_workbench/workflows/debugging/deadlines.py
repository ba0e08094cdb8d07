"""Holds the deadlines of a program and its services while a debugger has one of them stopped."""

import asyncio
import time

from qnx_workbench.host.tasks import BackgroundTasks
from qnx_workbench.runs.live import Run
from qnx_workbench.runs.loans import HOLD_LEASE_S
from qnx_workbench.runs.supervisor import Supervisor


class DeadlineHold:
    """One debugger's hold. For a process of no run, it only counts the time."""

    def __init__(self, runs: Supervisor, run: Run | None, tasks: BackgroundTasks) -> None:
        self.held_s = 0.0
        """Of the holds that have ended."""
        self._runs = runs
        self._run = run
        self._since: float | None = None
        self._renewing = tasks.start(self._renew())

    async def set(self, is_held: bool) -> None:
        now = time.monotonic()
        self.held_s += now - (self._since or now)
        self._since = now if is_held else None
        for run in self._group():
            await run.loans.hold(self, self._since is not None)

    async def aclose(self) -> None:
        self._renewing.cancel()
        await self.set(False)

    def _group(self) -> list[Run]:
        if not self._run:
            return []
        main = self._run.record.service_of or self._run.id
        running = self._runs.running_on(self._run.record.target)
        return list({self._run, *(run for run in running if main in (run.id, run.record.service_of))})

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(HOLD_LEASE_S / 3)
            if self._since:
                await self.set(True)
