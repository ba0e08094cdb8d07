"""Feeds a target's `threads` stream."""

import asyncio
import time
from collections import deque
from dataclasses import replace

from qnx_workbench.host.streams import Stream
from qnx_workbench.model.errors import Problem
from qnx_workbench.model.threads import LiveView, SystemSample
from qnx_workbench.platforms.protocol import Pids
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.targets.target import Target
from qnx_workbench.waits.findings import find
from qnx_workbench.waits.releasers import Releasers
from qnx_workbench.workflows.inspection.processes import with_descendants

FACTS_PERIOD_S = 15
ALL_DESCRIPTORS_PERIOD_S = 20
STALE_AFTER_S = 3.0
_RECENT_SAMPLES = 6
_DESCRIPTOR_SAMPLES = 8
_IN_THREAD_FROM_WAITS = 500
_SILENT = Problem("timeout", "The target is not answering.", "Check the link; a busy thread can starve sshd.")


class ThreadMonitor:
    """Turns one target's successive samples into the live view, with its findings."""

    def __init__(self, stream: Stream[LiveView], runs: Supervisor) -> None:
        self.stream = stream
        self._runs = runs
        self._view = LiveView(sample=None)
        self._target: Target | None = None
        self._recent: deque[SystemSample] = deque(maxlen=_RECENT_SAMPLES)
        self._with_descriptors: deque[SystemSample] = deque(maxlen=_DESCRIPTOR_SAMPLES)
        self._facts_due = self._descriptors_due = 0.0

    def history(self, target: Target) -> list[SystemSample]:
        """Oldest first. The older ones are sparse, and show a slow leak."""
        if target is not self._target or not self._recent:
            return []
        older = [old for old in self._with_descriptors if old.taken_at < self._recent[0].taken_at]
        return [*older, *self._recent]

    async def poll(self, target: Target, period_s: float) -> None:
        silence = asyncio.get_running_loop().call_later(STALE_AFTER_S, self.fail, _SILENT)
        if not self.history(target):
            # The first sample may have to wait for the scanner to be built.
            silence.cancel()
        try:
            await self._poll(target, period_s)
        finally:
            silence.cancel()

    async def _poll(self, target: Target, period_s: float) -> None:
        if target is not self._target:
            # After a reboot the same pids are other processes.
            self._target, self._facts_due = target, 0.0
            self._descriptors_due = time.monotonic() + ALL_DESCRIPTORS_PERIOD_S / 4
            self._recent.clear()
            self._with_descriptors.clear()
        started = self._runs.started_pids(target.name)
        pids: Pids = with_descendants(started, self._recent[-1]) if started and self._recent else started
        if target.kind != "local" and time.monotonic() >= self._descriptors_due:
            pids, self._descriptors_due = "all", time.monotonic() + ALL_DESCRIPTORS_PERIOD_S
        sample = await target.platform.sample(descriptors_of=pids)
        self._recent.append(sample)
        if pids == "all":
            firsts = {thread.pid: thread for thread in reversed(sample.threads)}
            self._with_descriptors.append(replace(sample, threads=tuple(firsts.values())))
        history = self.history(target)
        releasers = Releasers(sample)
        programs = [releasers.with_descendants(pid) for pid in started]
        if sum(1 for thread in sample.threads if thread.waits_for) >= _IN_THREAD_FROM_WAITS:
            findings = await asyncio.to_thread(find, history, programs=programs)
        else:
            findings = find(history, programs=programs)
        # Where time limits cannot be seen, an idle program looks blocked, and is no alarm.
        findings = tuple(
            found for found in findings if found.kind != "all_blocked" or found.certainty == "confirmed"
        )
        living = {process.pid for process in sample.processes}
        findings = tuple(found for found in findings if all(one.pid in living for one in found.threads))
        if findings and target.kind == "local":
            # A compiler or a browser at work on the host is no alarm.
            ours = with_descendants(started, sample)
            findings = tuple(
                found for found in findings if found.kind != "busy_loop" or found.threads[0].pid in ours
            )
        if time.monotonic() >= self._facts_due:
            await self._describe(target)
        self._show(replace(self._view, sample=sample, findings=findings, period_s=period_s, problem=None))

    def fail(self, problem: Problem) -> None:
        """The last good sample stays, with its time."""
        if problem != self._view.problem:
            self._show(replace(self._view, problem=problem, latency_ms=None))
        self._facts_due = 0.0

    async def _describe(self, target: Target) -> None:
        facts = await target.platform.describe()
        started = time.monotonic()
        if target.kind != "local":
            await target.transport.run(["sh", "-c", ":"])
        latency_ms = None if target.kind == "local" else round((time.monotonic() - started) * 1000, 1)
        self._view = replace(self._view, facts=facts, latency_ms=latency_ms)
        self._facts_due = time.monotonic() + FACTS_PERIOD_S

    def _show(self, view: LiveView) -> None:
        self._view = view
        self.stream.append([view])
