"""Polls the targets in use: quickly while somebody looks, slowly otherwise."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Collection

from qnx_workbench.host.context import Host
from qnx_workbench.logs.keeper import LogKeeper
from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.logs import LogEntry, LogMark
from qnx_workbench.model.streams import THREADS
from qnx_workbench.model.threads import SystemSample
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.targets.registry import Registry
from qnx_workbench.targets.target import Target
from qnx_workbench.workflows.crashes.foreign import ForeignCores
from qnx_workbench.workflows.inspection.thread_monitor import STALE_AFTER_S, ThreadMonitor

PERIOD_S = 1.0
IDLE_THREADS_PERIOD_S = 30.0
IDLE_LOG_PERIOD_S = 5.0
BUSY_LOG_PERIOD_S = 0.1
BUSY_LOG_ENTRIES = 100
CORES_PERIOD_S = 15.0
FOLLOWED_FOR_S = 3.0

_LOG_FAULTS = ("tool_missing", "remote_failed", "config_error")

log = logging.getLogger(__name__)


class Monitors:
    """Keeps each target's threads, log and cores current, for the screens and for runs."""

    def __init__(self, host: Host, targets: Registry, runs: Supervisor, cores: ForeignCores) -> None:
        self._host = host
        self._targets = targets
        self._runs = runs
        self._cores = cores
        self._keepers: dict[str, LogKeeper] = {}
        self._threads: dict[str, ThreadMonitor] = {}
        self._pollers: dict[tuple[str, object], asyncio.Task[None]] = {}

    def watch(self, name: str) -> None:
        self._start(name, self._poll_threads)
        self._start(name, self._poll_cores)
        self.keep_log(name)

    def keep_log(self, name: str) -> LogKeeper:
        """From now on, until the workbench ends or the target is removed."""
        if name not in self._keepers:
            self._keepers[name] = LogKeeper(self._host, name)
        self._start(name, self._poll_log)
        return self._keepers[name]

    def mark(self, name: str, mark: LogMark) -> None:
        self.keep_log(name).mark(mark)

    def log_cursor(self, name: str) -> int:
        return self.keep_log(name).stream.end

    async def logs_since(
        self, name: str, cursor: int, *, pids: Collection[int] | None = None
    ) -> tuple[LogEntry, ...]:
        """What a run logged. If the target cannot be read once more, what had been read already."""
        keeper = self.keep_log(name)
        with contextlib.suppress(WorkbenchError):
            await keeper.read((await self._targets.connect(name)).platform)
        items = keeper.stream.read(max(cursor, keeper.restored_end)).items
        # What the target held before the run may have been read only since.
        marks = (
            at for at, item in enumerate(items) if isinstance(item, LogMark) and item.mark == "run_began"
        )
        return tuple(
            item
            for item in items[next(marks, 0) :]
            if isinstance(item, LogEntry) and (pids is None or item.pid in pids)
        )

    def history(self, target: Target) -> list[SystemSample]:
        return self._threads[target.name].history(target) if target.name in self._threads else []

    async def aclose(self) -> None:
        for poller in self._pollers.values():
            poller.cancel()
        await asyncio.gather(*self._pollers.values(), return_exceptions=True)
        for keeper in self._keepers.values():
            await keeper.aclose()

    def _start(self, name: str, poll: Callable[[str], Awaitable[None]]) -> None:
        async def while_registered() -> None:
            while name in self._targets.names():
                try:
                    await poll(name)
                except Exception:
                    log.exception("Polling %s failed", name)
                await asyncio.sleep(IDLE_LOG_PERIOD_S)

        if (name, poll) not in self._pollers or self._pollers[name, poll].done():
            self._pollers[name, poll] = self._host.tasks.start(while_registered())

    async def _reach(self, name: str) -> Target:
        """Not while a snapshot or a stop has the target, since those need the link closed.

        The lock is not kept for the poll: polls that hang on a frozen target must not delay its stop.
        """
        async with self._targets.lock(name, holder="polling", wait_s=0):
            return await self._targets.connect(name)

    async def _poll_threads(self, name: str) -> None:
        """Returns when the target has been removed, as the other pollers do."""
        monitor = self._threads.setdefault(
            name, ThreadMonitor(self._host.streams.get(THREADS, name), self._runs)
        )
        is_followed = True
        while True:
            started = time.monotonic()
            try:
                await monitor.poll(
                    await self._reach(name), PERIOD_S if is_followed else IDLE_THREADS_PERIOD_S
                )
            except WorkbenchError as error:
                monitor.fail(error.problem)
                if error.code == "target_not_found":
                    return
            # A slow target spends at most half of its time on us.
            took = time.monotonic() - started
            pause = max(PERIOD_S - took, min(took, STALE_AFTER_S))
            is_followed = await _rest(
                pause, IDLE_THREADS_PERIOD_S, lambda: monitor.stream.followed_within(FOLLOWED_FOR_S)
            )

    async def _poll_log(self, name: str) -> None:
        keeper = self._keepers[name]
        told: Problem | None = None

        def is_wanted() -> bool:
            running = self._runs.started_pids(name)
            return keeper.stream.followed_within(FOLLOWED_FOR_S) or keeper.has_marks or bool(running)

        while True:
            count = 0
            try:
                await keeper.restore()
                count, told = await keeper.read((await self._reach(name)).platform), None
            except WorkbenchError as error:
                if error.code == "target_not_found":
                    return
                if error.code in _LOG_FAULTS and error.problem != told:
                    told = error.problem
                    keeper.mark(LogMark(mark="gap", text=f"{error.message} {error.hint}"))
                await keeper.flush_marks()
            if count >= BUSY_LOG_ENTRIES:
                await asyncio.sleep(BUSY_LOG_PERIOD_S)
            else:
                await _rest(PERIOD_S, IDLE_LOG_PERIOD_S, is_wanted)

    async def _poll_cores(self, name: str) -> None:
        while True:
            try:
                await self._reach(name)
                await self._cores.announce_new(name)
            except WorkbenchError as error:
                if error.code == "target_not_found":
                    return
            await asyncio.sleep(CORES_PERIOD_S)


async def _rest(least_s: float, most_s: float, is_wanted: Callable[[], bool]) -> bool:
    """Sleeps for `least_s`, and on towards `most_s` while nobody wants the next poll. Says if one does."""
    deadline = time.monotonic() + most_s
    await asyncio.sleep(least_s)
    while not is_wanted() and time.monotonic() < deadline:
        await asyncio.sleep(PERIOD_S / 2)
    return is_wanted()
