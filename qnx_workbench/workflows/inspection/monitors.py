"""Polls the targets in use: quickly while somebody looks, slowly otherwise."""

import asyncio
import contextlib
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import replace

from qnx_workbench.host.context import Host
from qnx_workbench.host.streams import Stream
from qnx_workbench.host.tasks import BackgroundTasks
from qnx_workbench.logs.keeper import LogKeeper
from qnx_workbench.model.diagnosis import Finding
from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.logs import LogEntry, LogMark
from qnx_workbench.model.streams import THREADS
from qnx_workbench.model.threads import LiveView, SystemSample
from qnx_workbench.platforms.protocol import Pids
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.targets.registry import Registry
from qnx_workbench.targets.target import Target
from qnx_workbench.waits.findings import find
from qnx_workbench.waits.history import CONFIRMING_SAMPLES
from qnx_workbench.waits.releasers import Releasers
from qnx_workbench.workflows.crashes.foreign import ForeignCores
from qnx_workbench.workflows.inspection.deadlock_stacks import DeadlockStacks
from qnx_workbench.workflows.inspection.processes import apart_from, held_by_debugger, with_descendants
from qnx_workbench.workflows.inspection.stacks import LiveStacks

PERIOD_S = 1.0
IDLE_THREADS_PERIOD_S = 30.0
IDLE_LOG_PERIOD_S = 5.0
BUSY_LOG_PERIOD_S = 0.1
BUSY_LOG_ENTRIES = 100
CORES_PERIOD_S = 15.0
FOLLOWED_FOR_S = 3.0

_LOG_FAULTS = ("tool_missing", "remote_failed", "config_error")

log = logging.getLogger(__name__)
FACTS_PERIOD_S = 15
ALL_DESCRIPTORS_PERIOD_S = 20
STALE_AFTER_S = 3.0
_RECENT_SAMPLES = 6
_SPARSE_SAMPLES = 8
_IN_THREAD_FROM_WAITS = 500
_SILENT = Problem("timeout", "The target is not answering.", "Check the link; a busy thread can starve sshd.")


class ThreadMonitor:
    """Turns one target's successive samples into the live view, with its findings."""

    def __init__(
        self, stream: Stream[LiveView], runs: Supervisor, stacks: LiveStacks, tasks: BackgroundTasks
    ) -> None:
        self._stream = stream
        self._runs = runs
        self._stacks = stacks
        self._deadlocks = DeadlockStacks(stacks, tasks, self._show_stacks)
        self._view = LiveView(sample=None)
        self._target: Target | None = None
        self._recent: deque[SystemSample] = deque(maxlen=_RECENT_SAMPLES)
        self._sparse: deque[SystemSample] = deque(maxlen=_SPARSE_SAMPLES)
        self._facts_due = self._sparse_due = 0.0

    def history(self, target: Target) -> list[SystemSample]:
        """Returns the samples, oldest first. The older ones are sparse, and show a slow leak."""
        if target is not self._target or not self._recent:
            return []
        older = [old for old in self._sparse if old.taken_at < self._recent[0].taken_at]
        return [*older, *self._recent]

    async def poll(self, target: Target, period_s: float) -> None:
        """Takes a sample and shows it. Meanwhile a target that is slow to answer is shown as silent."""
        silence = asyncio.get_running_loop().call_later(STALE_AFTER_S, self.fail, _SILENT)
        if not self.history(target):
            silence.cancel()  # The first sample may have to wait for the scanner to be built.
        try:
            await self._poll(target, period_s)
        finally:
            silence.cancel()

    async def _poll(self, target: Target, period_s: float) -> None:
        if target is not self._target:
            # After a reboot the same pids are other processes.
            self._target, self._facts_due = target, 0.0
            self._sparse_due = time.monotonic() + ALL_DESCRIPTORS_PERIOD_S / 4
            self._recent.clear()
            self._sparse.clear()
        started = self._runs.started_pids(target.name)
        pids: Pids = with_descendants(started, self._recent[-1]) if started and self._recent else started
        if is_kept := time.monotonic() >= self._sparse_due:
            self._sparse_due = time.monotonic() + ALL_DESCRIPTORS_PERIOD_S
            pids = pids if target.kind == "local" else "all"
        sample = await target.platform.sample(descriptors_of=pids)
        self._recent.append(sample)
        if is_kept:
            firsts = {thread.pid: thread for thread in reversed(sample.threads)}
            self._sparse.append(replace(sample, threads=tuple(firsts.values())))
        history = self.history(target)
        releasers = Releasers(sample)
        programs = [releasers.with_descendants(pid) for pid in started]
        if sum(1 for thread in sample.threads if thread.waits_for) >= _IN_THREAD_FROM_WAITS:
            findings = await asyncio.to_thread(find, history, programs=programs)
        else:
            findings = find(history, programs=programs)
        living = {process.pid for process in sample.processes}
        # A compiler or a browser at work on the host is no alarm.
        ours = with_descendants(started, sample) if target.kind == "local" else living
        findings = tuple(finding for finding in findings if _is_alarm(finding, living, ours))
        findings = apart_from(findings, held_by_debugger(sample, self._stacks.debugged_on(target.name)))
        # A pause for stacks shows in the samples, as if the threads had moved.
        paused = self._stacks.paused_since(target, history[-CONFIRMING_SAMPLES:][0].taken_at - PERIOD_S)
        findings = _keep_through_pause(self._view.findings, findings, paused, living)
        self._deadlocks.update(target, sample, findings, paused)
        if time.monotonic() >= self._facts_due:
            await self._describe(target)
        view = replace(
            self._view,
            sample=sample,
            findings=findings,
            stacks=self._deadlocks.stacks_of(findings),
            cpu_percent=target.platform.cpu_load(self._recent),
            free_bytes=sample.free_bytes,
            period_s=period_s,
            problem=None,
        )
        self._show(view)

    def fail(self, problem: Problem) -> None:
        """Shows a problem beside the last good sample, which keeps its time."""
        if problem != self._view.problem:
            self._show(
                replace(self._view, problem=problem, latency_ms=None, cpu_percent=None, free_bytes=None)
            )
        self._facts_due = 0.0

    async def _describe(self, target: Target) -> None:
        facts = await target.platform.describe()
        started, latency_ms = time.monotonic(), None
        if target.kind != "local":
            await target.transport.run(["sh", "-c", ":"])
            latency_ms = round((time.monotonic() - started) * 1000, 1)
        self._view = replace(self._view, facts=facts, latency_ms=latency_ms)
        self._facts_due = time.monotonic() + FACTS_PERIOD_S

    def _show_stacks(self) -> None:
        if (stacks := self._deadlocks.stacks_of(self._view.findings)) != self._view.stacks:
            self._show(replace(self._view, stacks=stacks))

    def _show(self, view: LiveView) -> None:
        self._view = view
        self._stream.append([view])


def _keep_through_pause(
    before: tuple[Finding, ...], now: tuple[Finding, ...], paused: set[int], living: set[int]
) -> tuple[Finding, ...]:
    """Returns the findings of `now`, but with the paused processes' deadlocks as they were before."""
    stuck = ((old, {thread.pid for thread in old.threads}) for old in before if old.is_stuck_for_good)
    kept = [old for old, pids in stuck if pids & paused and pids <= living]
    held = {thread for finding in kept for thread in finding.threads}
    return (*kept, *(finding for finding in now if held.isdisjoint(finding.threads)))


def _is_alarm(finding: Finding, living: set[int], ours: set[int]) -> bool:
    # Where time limits cannot be seen, an idle program looks blocked.
    if finding.kind == "all_blocked" and finding.certainty != "confirmed":
        return False
    pids = [thread.pid for thread in finding.threads]
    return living.issuperset(pids) and (
        finding.kind not in ("busy_loop", "memory_leak") or ours.issuperset(pids)
    )


class Monitors:
    """Keeps each target's threads, log and cores current, for the screens and for runs."""

    def __init__(
        self, host: Host, targets: Registry, runs: Supervisor, cores: ForeignCores, stacks: LiveStacks
    ) -> None:
        self._host = host
        self._targets = targets
        self._runs = runs
        self._cores = cores
        self._stacks = stacks
        self._keepers: dict[str, LogKeeper] = {}
        self._threads: dict[str, ThreadMonitor] = {}
        self._pollers: dict[tuple[str, object], asyncio.Task[None]] = {}

    def start_polling(self, name: str) -> None:
        self._start(name, self._poll_threads)
        self._start(name, self._poll_cores)
        self.keep_log(name)

    def keep_log(self, name: str) -> LogKeeper:
        """Returns a target's log, and keeps it current until the workbench ends or the target is removed."""
        if name not in self._keepers:
            self._keepers[name] = LogKeeper(self._host, name)
        self._start(name, self._poll_log)
        return self._keepers[name]

    async def logs_since(self, name: str, cursor: int) -> list[LogEntry]:
        """Returns what was logged during a run. If the target cannot be read now, that may lack the end."""
        keeper = self.keep_log(name)
        with contextlib.suppress(WorkbenchError):
            await keeper.read((await self._targets.connect(name)).platform)
        items = keeper.stream.read(max(cursor, keeper.restored_end)).items
        # What the target held before the run may have been read only since.
        began = (isinstance(item, LogMark) and item.mark == "run_began" for item in items)
        start = next((at for at, is_mark in enumerate(began) if is_mark), 0)
        return [item for item in items[start:] if isinstance(item, LogEntry)]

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
        """Connects to a target, unless a snapshot or a stop has it, since those need the link closed.

        The lock is not kept for the poll: polls that hang on a frozen target must not delay its stop.
        """
        async with self._targets.lock(name, holder="polling", wait_s=0):
            return await self._targets.connect(name)

    async def _poll_threads(self, name: str) -> None:
        """Samples the threads until the target is removed."""
        stream = self._host.streams.get(THREADS, name)
        monitor = self._threads.setdefault(
            name, ThreadMonitor(stream, self._runs, self._stacks, self._host.tasks)
        )
        period_s = PERIOD_S
        while True:
            started = time.monotonic()
            try:
                await monitor.poll(await self._reach(name), period_s)
            except WorkbenchError as error:
                monitor.fail(error.problem)
                if error.code == "target_not_found":
                    return
            # A slow target spends at most half of its time on us.
            took = time.monotonic() - started
            pause = max(PERIOD_S - took, min(took, STALE_AFTER_S))
            wanted = await _rest(pause, IDLE_THREADS_PERIOD_S, lambda: stream.followed_within(FOLLOWED_FOR_S))
            period_s = PERIOD_S if wanted else IDLE_THREADS_PERIOD_S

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
