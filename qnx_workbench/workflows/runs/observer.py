"""Samples a run's threads, descriptors and output while it lasts, and notices when it has to be ended."""

import asyncio
import contextlib
import itertools
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from qnx_workbench.model.crashes import ThreadStack
from qnx_workbench.model.diagnosis import LEAKS, Diagnosis, Finding, ThreadId
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.runs import Holder
from qnx_workbench.model.runs import OutputName
from qnx_workbench.model.threads import SystemSample
from qnx_workbench.platforms.linux.scan import parse_scan
from qnx_workbench.platforms.systems import SYSTEMS
from qnx_workbench.runs.live import SAMPLE_TIMEOUT_S, Run
from qnx_workbench.runs.loans import recall_debuggers
from qnx_workbench.waits.all_blocked import find_standstill
from qnx_workbench.waits.describe import count_of
from qnx_workbench.waits.findings import Overrun, diagnose, find, pick_suspects
from qnx_workbench.waits.graph import RUNNABLE
from qnx_workbench.waits.history import CONFIRMING_SAMPLES, SampleHistory
from qnx_workbench.waits.loops import MIN_LOOP_S
from qnx_workbench.waits.memory import LEAK_STEP, may_be_leaking
from qnx_workbench.workflows.inspection.stacks import find_places
from qnx_workbench.workflows.runs.evidence import has_address_sanitizer

MAX_SAMPLES = 40
LONGEST_PERIOD_S = 5.0
# Keeps the sampling of a program with many threads to about a hundredth of a processor.
PERIOD_PER_THREAD_S = 0.01
LONGEST_CROWDED_PERIOD_S = 30.0
CONFIRMING_PERIOD_S = 0.1
MAX_OVERTIME_S = MIN_LOOP_S + 0.3
MANY_ON_ONE_PATH = 32
MAX_ADOPTED = 64
MAX_EQUAL_STACKS = 2
# The runner lists no more of one run.
MAX_SCANNED_PROCESSES = 256
_FINAL = ("deadlock", "all_blocked")

WaitOutcome = Literal["ended", "timeout", "deadlock", "stopping"]
"""`stopping`: a person is about to stop it, and it is deadlocked."""
_RECENT_LINES = 12
_RECENT_CHARACTERS = 4096


class OutputActivity:
    """Tells whether a program is still printing, the one sign of progress that can be seen from outside."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._sizes = dict.fromkeys(run.output, 0)
        self._grew_at: deque[float] = deque(maxlen=3)
        self._looked_at = 0.0
        self._growing: list[OutputName] = []

    def look(self) -> None:
        self._looked_at = time.monotonic()
        sizes = {name: copy.size for name, copy in self._run.output.items()}
        if growing := [name for name in sizes if sizes[name] > self._sizes[name]]:
            self._sizes, self._growing = sizes, growing
            self._grew_at.append(self._looked_at)

    def is_printing(self) -> bool:
        """Returns whether, at the last look, it had kept up its pace and was not repeating itself."""
        if len(self._grew_at) < 3:
            return False
        first, _, last = self._grew_at
        streams = (copy for name, copy in self._run.output.items() if name in self._growing)
        return self._looked_at - last < last - first and not all(_repeats(copy.end_text) for copy in streams)


def _repeats(text: str) -> bool:
    """Returns whether the last lines repeat earlier ones, as "waiting..." does in a loop that polls."""
    lines = text[-_RECENT_CHARACTERS:].splitlines()[-_RECENT_LINES:]
    return len(lines) > 2 and all(lines.count(line) > 1 for line in lines[-2:])


class Observer:
    """Samples a program and its services while they run, and afterwards says what the samples show."""

    def __init__(self, main: Run, services: Sequence[Run]) -> None:
        self._main = main
        self._runs = [*services, main]
        self._system = SYSTEMS[main.record.os]
        self._samples: list[SystemSample] = []
        self._families = {run.id: {run.record.pid} if run.record.pid else set() for run in self._runs}
        self._living: dict[str, dict[int, int]] = {run.id: {} for run in self._runs}
        """Each run's descendants in the last sample, with their parents. Parents come first."""
        self._problem: str | None = None
        self._progress = OutputActivity(main)
        self._crowded = False
        self._holds_seen = 0

    @property
    def pids(self) -> set[int]:
        """Returns the pids of the programs and of every child that was seen."""
        return set().union(*self._families.values())

    async def observe(self) -> WaitOutcome:
        main, began = self._main, time.monotonic()
        period_s = self._system.shortest_period_s
        while True:
            await main.wait_until(lambda: main.ended or main.at_deadline or main.awaits_last_look, period_s)
            if main.ended or main.at_deadline:
                break
            if main.awaits_last_look:
                if await self._confirms_deadlock():
                    return "stopping"
                main.awaits_last_look = False
                main.notify()
                continue
            self._progress.look()
            await self._sample_unless_ended()
            certainties = self._deadlock_certainties()
            if certainties - {"possible"}:
                return "deadlock"
            # Often at first, since most runs are short; a long one is not slowed by it.
            settled_s = max(5 * self._system.shortest_period_s, (time.monotonic() - began) / 20)
            awaits_proof = main.record.stop_on_deadlock and (certainties or self._stands_still())
            affordable_s = 0 if awaits_proof else self._affordable_period_s()
            period_s = min(2 * period_s, max(min(settled_s, LONGEST_PERIOD_S), affordable_s))
        if not main.at_deadline:
            return "ended"
        self._progress.look()
        await recall_debuggers((run.loans for run in self._runs), "deadline")
        await self._confirm()
        return "deadlock" if self._deadlock_certainties() - {"possible"} else "timeout"

    def suspects(self) -> set[ThreadId]:
        """Returns the threads whose stacks to read first."""
        self._keep_unasked()
        return pick_suspects(self._samples, self.pids)

    def explain(
        self, *, hung: bool, stacks: Sequence[ThreadStack], unseen: Sequence[str]
    ) -> Diagnosis | None:
        """Diagnoses a run that hung. Any other run gets a diagnosis only for a leak or a confirmed wait."""
        self._keep_unasked()
        if not hung and not self._samples:
            return None
        diagnosis = diagnose(
            self._marking_sanitizers(),
            pids=self.pids,
            programs=self._programs,
            places=find_places(stacks),
            overrun=Overrun(printing=self._progress.is_printing()) if hung else None,
        )
        if stacks:
            stacks, left_out = self._thin_out(stacks)
            unseen = [*unseen, *left_out]
        if self._crowded:
            unseen = [*unseen, f"The processes of a run after the first {MAX_SCANNED_PROCESSES}."]
        findings = [finding for finding in diagnosis.findings if hung or _matters_afterwards(finding)]
        if not any(finding.kind == "descriptor_leak" for finding in findings):
            findings += self._finished_leaks()
        if not hung and not findings:
            return None
        first = findings[0].summary if findings else ""
        if hung:
            summary = diagnosis.summary if diagnosis.findings else f"{diagnosis.summary} {first}".rstrip()
        else:
            # Where its threads last waited says nothing about a program that has ended.
            summary = first + (f" {count_of(len(findings) - 1, 'more finding')}." if findings[1:] else "")
        return Diagnosis(
            summary=summary,
            next_step=diagnosis.next_step if hung or findings[0].kind in _FINAL else _step_for_leak(findings),
            stacks=tuple(stacks) or None,
            findings=tuple(findings),
            unseen=(*diagnosis.unseen, *unseen, *filter(None, [self._problem])),
        )

    async def find_holder(self) -> Holder | None:
        """Finds the server that a program which outlived SIGKILL is REPLY-blocked on."""
        if not (sample := await self._take()):
            return None
        names = {thread.pid: thread.name for thread in sample.threads}
        for thread in sample.threads:
            if thread.pid in self.pids and thread.state == "REPLY" and thread.waits_for:
                return Holder(pid=thread.waits_for.pid, name=names.get(thread.waits_for.pid, "unknown"))
        return None

    def _marking_sanitizers(self) -> list[SystemSample]:
        """Returns the samples, with what pidin cannot tell: which processes hold on to freed memory."""
        if self._system.runner_samples or not may_be_leaking(self._samples, self.pids):
            return self._samples
        pids = {
            pid for run in self._runs if has_address_sanitizer(run.record) for pid in self._families[run.id]
        }
        return [
            replace(
                sample,
                processes=tuple(replace(one, is_sanitized=one.pid in pids) for one in sample.processes),
            )
            for sample in self._samples
        ]

    def _thin_out(self, stacks: Sequence[ThreadStack]) -> tuple[list[ThreadStack], list[str]]:
        """Drops repeated stacks, such as a pool's idle threads, and returns notes on what is missing."""
        suspects = {thread for found in find(self._samples, pids=self.pids) for thread in found.threads}
        copies, kept = Counter[object](), []
        for stack in stacks:
            copies[shape := (stack.pid, *(frame.address for frame in stack.frames))] += 1
            if copies[shape] <= MAX_EQUAL_STACKS or ThreadId(stack.pid or 0, stack.tid or 0) in suspects:
                kept.append(stack)
        dumped = {stack.pid for stack in stacks}
        threads = sum(thread.pid in dumped and thread.state != "DEAD" for thread in self._last.threads)
        notes = []
        if repeats := len(stacks) - len(kept):
            notes.append(f"The stacks of {count_of(repeats, 'thread')}, each the same as one that is shown.")
        if (unread := threads - len(stacks)) > 0:
            notes.append(f"The stacks of {count_of(unread, 'thread')}, ended or too many to read.")
        return kept, notes

    @property
    def _holds(self) -> int:
        return sum(run.loans.holds for run in self._runs)

    def _shows_debugger(self, sample: SystemSample) -> bool:
        """Returns whether it caught gdb at work, as when gdb tests a breakpoint's condition."""
        debugged = {pid for run in self._runs for pid in run.loans.borrowers}
        return any(thread.state == "STOPPED" and thread.pid in debugged for thread in sample.threads)

    def _affordable_period_s(self) -> float:
        pids = self.pids
        threads = sum(thread.pid in pids for thread in self._last.threads)
        return min(threads * PERIOD_PER_THREAD_S, LONGEST_CROWDED_PERIOD_S)

    @property
    def _last(self) -> SystemSample:
        return self._samples[-1] if self._samples else SystemSample(taken_at=0, threads=())

    @property
    def _programs(self) -> list[set[int]]:
        """Returns the pids to test for a hang: the program and its children, since a service may idle."""
        return [] if self._crowded else [self._families[self._main.id]]

    def _deadlock_certainties(self) -> set[str]:
        """Returns how certain the findings are for which stop_on_deadlock would end the run."""
        if not self._main.record.stop_on_deadlock:
            return set()
        findings = find(self._samples[-2 * CONFIRMING_SAMPLES :], pids=self.pids, programs=self._programs)
        return {finding.certainty for finding in findings if finding.kind in _FINAL}

    def _stands_still(self) -> bool:
        """Returns whether more samples like the last would show that all its threads are blocked."""
        if not self._samples or self._crowded:
            return False
        standstill = find_standstill(SampleHistory([self._last]), self._families[self._main.id], self.pids)
        return bool(standstill and not standstill.way_out)

    async def _confirm(self) -> None:
        """Samples a little past the deadline, to tell a wait from a deadlock, and work from a loop."""
        until = time.monotonic() + MAX_OVERTIME_S
        for taken in range(1, 100):
            await self._sample_unless_ended()
            findings = find(self._samples, pids=self.pids, programs=self._programs)
            threads = self._last.threads
            busy = not self.pids.isdisjoint(thread.pid for thread in threads if thread.state in RUNNABLE)
            young = bool(threads) and self._samples[-1].taken_at - self._samples[0].taken_at < MAX_OVERTIME_S
            suspicious = findings or self._stands_still() or len(self._samples) < CONFIRMING_SAMPLES
            doubtful = taken < CONFIRMING_SAMPLES and suspicious
            confirmed = any(finding.certainty == "confirmed" for finding in findings)
            if confirmed or not (doubtful or (busy and young)) or time.monotonic() > until:
                return
            if await self._main.wait_until(lambda: self._main.ended, CONFIRMING_PERIOD_S):
                return

    async def _confirms_deadlock(self) -> bool:
        """Takes one sample, and the few more that confirm a deadlock if that one suggests it."""
        async with self._main.dumping:  # A paused thread does not look stuck.
            for taken in range(CONFIRMING_SAMPLES):
                await asyncio.sleep(CONFIRMING_PERIOD_S if taken else 0)
                await self._sample_unless_ended()
                findings = find(self._samples, pids=self.pids, programs=self._programs)
                if any(finding.is_stuck_for_good for finding in findings):
                    return not self._main.ended
                if not (any(finding.kind == "deadlock" for finding in findings) or self._stands_still()):
                    break
        return False

    async def _sample_unless_ended(self) -> None:
        """Takes a sample, and drops it if the run ends first, so that the result waits for no pidin."""
        self._keep_unasked()
        if (holds := self._holds) != self._holds_seen:
            # A wait that spans a debugger's stop would look far longer than it was.
            self._holds_seen, self._samples = holds, []
        if self._main.ended or any(run.loans.is_held for run in self._runs):
            return
        taking = asyncio.ensure_future(self._take())
        taking.add_done_callback(lambda _: self._main.notify())
        try:
            await self._main.wait_until(lambda: taking.done() or self._main.ended, None)
        finally:
            taking.cancel()
        if taking.done() and not taking.cancelled() and (sample := taking.result()):
            if holds == self._holds and not self._shows_debugger(sample):
                self._keep(sample)
            if not self._system.runner_samples:  # Its runner cannot see children that left its session.
                for run in self._runs:
                    await run.adopt(dict(itertools.islice(self._living[run.id].items(), MAX_ADOPTED)))

    async def _take(self) -> SystemSample | None:
        try:
            if self._system.runner_samples:
                return await self._scan()
            target = self._main.target
            async with asyncio.timeout(SAMPLE_TIMEOUT_S):
                return await target.platform.sample(descriptors_of=self.pids) if target else None
        except WorkbenchError as error:
            self._problem = f"Some samples, which failed: {error.message}"
        except TimeoutError:
            self._problem = "Some samples: the target was too slow to answer. A busy thread can starve sshd."
        return None

    async def _scan(self) -> SystemSample | None:
        runs = [run for run in self._runs if not run.ended]
        scans = await asyncio.gather(*(run.scan() for run in runs))
        if not (scans and scans[-1]):
            return None
        parts = [self._read_scan(run, scan) for run, scan in zip(runs, scans, strict=True) if scan]
        return SystemSample(
            taken_at=parts[-1].taken_at,
            threads=tuple(thread for part in parts for thread in part.threads),
            processes=tuple(process for part in parts for process in part.processes),
        )

    def _read_scan(self, run: Run, scan: bytes) -> SystemSample:
        """Parses a runner's listing. All of it belongs to the run, even once the first process has gone."""
        sample = parse_scan(scan)
        self._families[run.id] |= {process.pid for process in sample.processes}
        self._crowded |= len(sample.processes) >= MAX_SCANNED_PROCESSES
        return sample

    def _keep_unasked(self) -> None:
        while self._main.unasked_scans:
            with contextlib.suppress(WorkbenchError):
                self._keep(self._read_scan(self._main, self._main.unasked_scans.popleft()))

    def _keep(self, sample: SystemSample) -> None:
        if not self._system.runner_samples:
            for run in self._runs:
                self._follow_descendants(run, sample)
        if not self.pids.isdisjoint(thread.pid for thread in sample.threads):
            self._samples.append(sample)
        if len(self._samples) > MAX_SAMPLES:
            # Thinning the older half keeps both the long trend and the last moments.
            del self._samples[1 : MAX_SAMPLES // 2 : 2]

    def _follow_descendants(self, run: Run, sample: SystemSample) -> None:
        """Updates a run's descendants. A pid that vanished and returns counts only through its parent."""
        parents = {process.pid: process.ppid or 0 for process in sample.processes}
        living = {pid: parents[pid] for pid in self._living[run.id] if pid in parents}
        program = {run.record.pid} if run.record.pid and not run.ended else set()
        while born := {
            pid: parent
            for pid, parent in parents.items()
            if pid not in living and (parent in living or parent in program)
        }:
            living |= born
        self._living[run.id] = living
        self._families[run.id] -= parents.keys() - {run.record.pid}
        self._families[run.id] |= living.keys()

    def _finished_leaks(self) -> Iterator[Finding]:
        """Finds descriptor leaks that were over before they could be seen growing."""
        for process in (process for process in self._last.processes if process.pid in self.pids):
            paths = Counter(opened.path for opened in process.descriptors or () if opened.path)
            path, count = next(iter(paths.most_common(1)), (None, 0))
            if count >= MANY_ON_ONE_PATH:
                tids = [thread.tid for thread in self._last.threads if thread.pid == process.pid]
                first = tuple(ThreadId(process.pid, tid) for tid in tids[:1])
                summary = f"Descriptor leak in {process.name}: it had {count} open on {path} at the end."
                yield Finding(kind="descriptor_leak", certainty="possible", summary=summary, threads=first)


def _step_for_leak(findings: Sequence[Finding]) -> str | None:
    return LEAK_STEP if any(finding.kind == "memory_leak" for finding in findings) else None


def _matters_afterwards(finding: Finding) -> bool:
    is_confirmed_wait = finding.kind != "busy_loop" and finding.certainty == "confirmed"
    return is_confirmed_wait or finding.kind in LEAKS
