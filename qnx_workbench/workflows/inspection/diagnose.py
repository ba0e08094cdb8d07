"""Finds out why a live system, or some of its processes, makes no progress."""

import asyncio
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from qnx_workbench.host.activity import report_progress
from qnx_workbench.logs.query import LogFilter
from qnx_workbench.model.crashes import ThreadStack
from qnx_workbench.model.diagnosis import Diagnosis, Finding, ThreadId
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.logs import SEVERITY_NAMES, LogEntry
from qnx_workbench.model.results.inspection import LiveDiagnosis, ProcessStacks
from qnx_workbench.model.threads import SystemSample
from qnx_workbench.platforms.protocol import Pids
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.targets.registry import Registry
from qnx_workbench.targets.target import Target
from qnx_workbench.waits.describe import count_of
from qnx_workbench.waits.findings import diagnose, find, pick_suspects
from qnx_workbench.waits.memory import may_be_leaking
from qnx_workbench.waits.releasers import Releasers
from qnx_workbench.workflows.inspection.log_search import search_log
from qnx_workbench.workflows.inspection.monitors import Monitors
from qnx_workbench.workflows.inspection.processes import (
    apart_from,
    confine,
    held_by_debugger,
    report_processes,
    select,
    with_descendants,
)
from qnx_workbench.workflows.inspection.stacks import LiveStacks, find_places

SAMPLES = 5
SAMPLE_PAUSE_S = 0.3
MEMORY_SAMPLES = 8
"""How many more are taken of a process whose memory is growing."""
MAX_FINDINGS = 20
MAX_PROCESSES = 16
MAX_THREADS = 64
MAX_ERRORS = 10
RECENT_S = 300
_HISTORY_FRESH_S = 60


@dataclass(frozen=True)
class LiveDiagnoser:
    """Samples a live target, and puts findings, stacks and recent errors together."""

    targets: Registry
    runs: Supervisor
    monitors: Monitors
    stacks: LiveStacks

    async def diagnose_live(
        self, target_name: str, *, pid: int | None, name: str | None, stacks: bool, by_agent: bool
    ) -> LiveDiagnosis:
        async with self.targets.using(target_name, "diagnose") as target:
            samples, pids = await self._take_samples(target, pid, name, by_agent)
            roots = pids or self.runs.started_pids(target_name)
            programs = list(map(Releasers(samples[-1]).with_descendants, roots))
            findings = await asyncio.to_thread(find, samples, pids=pids, programs=programs)
            held = held_by_debugger(samples[-1], self.stacks.debugged_on(target_name))
            findings = apart_from(findings, held)
            concerned = _concerned(findings, pids)
            suspects = await asyncio.to_thread(pick_suspects, samples, concerned) if stacks else set()
            taken, unseen = (
                await self._take_stacks(target, samples[-1], concerned, suspects) if stacks else (None, [])
            )
            facts = await target.platform.describe()
        diagnosis = await asyncio.to_thread(
            diagnose, samples, pids=pids, programs=programs, places=find_places(taken or ())
        )
        diagnosis = _without_held(diagnosis, held, pids)
        errors: tuple[LogEntry, ...] = ()
        try:
            errors = await self._recent_errors(target_name, concerned if pids else None)
        except WorkbenchError as error:
            unseen.append(f"The log: {error.message}")
        if len(findings) > MAX_FINDINGS:
            unseen.append(f"Findings after the first {MAX_FINDINGS}: ask by name or pid.")
        latest = {process.pid: process for process in samples[-1].processes}
        involved = {(thread.pid, thread.tid) for finding in findings for thread in finding.threads}
        return LiveDiagnosis(
            summary=diagnosis.summary,
            target=target_name,
            findings=diagnosis.findings[:MAX_FINDINGS],
            unseen=(*diagnosis.unseen, *unseen),
            processes=report_processes(
                [latest[pid] for pid in concerned if pid in latest], samples[-1], MAX_THREADS, involved
            ),
            recent_errors=errors,
            free_bytes=facts.free_bytes,
            total_bytes=facts.total_bytes,
            stacks=taken,
        )

    async def read_stacks(self, target_name: str, pid: int, tid: int | None) -> ProcessStacks:
        """Returns one process's stacks for a person to read, with that of `tid` among them."""
        async with self.targets.using(target_name, "thread_stacks") as target:
            sample = await target.platform.sample()
            tids = {thread.tid for thread in sample.threads if thread.pid == pid and thread.state != "DEAD"}
            if not tids:
                return ProcessStacks((), (f"Process {pid} has ended, or cannot be seen. Choose another.",))
            first = [ThreadId(pid, tid)] if tid else await asyncio.to_thread(pick_suspects, [sample], [pid])
            try:
                stacks, unseen = await self.stacks.take(target, sample, [pid], first, "locals")
            except WorkbenchError as error:
                return ProcessStacks((), (f"{error.message} {error.hint}".rstrip(),))
        frames = (frame for stack in stacks for frame in stack.frames if frame.user_code)
        if not unseen and (
            bare := next((frame for frame in frames if frame.file and not frame.source), None)
        ):
            unseen.append(f"The lines of {bare.file}: open the workspace in which the program was built.")
        unread = tids - {stack.tid for stack in stacks}
        if tid and all(stack.tid != tid for stack in stacks):
            unseen.append(f"The stack of thread {tid}: it has ended, or could not be paused. Try again.")
        if others := len(unread - {tid}):
            unseen.append(
                f"The stacks of {count_of(others, 'other thread')}. Choose a thread to get its own."
            )
        return ProcessStacks(stacks, tuple(unseen))

    async def _take_samples(
        self, target: Target, pid: int | None, name: str | None, by_agent: bool
    ) -> tuple[list[SystemSample], set[int] | None]:
        """Returns the monitor's samples and some new ones, oldest first, and the pids asked about."""

        async def take(descriptors_of: Pids) -> SystemSample:
            sample = await target.platform.sample(descriptors_of=descriptors_of)
            return confine(self.runs, target.name, sample, by_agent=by_agent)

        pids = None
        descriptors_of: Pids = "all"
        if pid is not None or name:
            first = await take(())
            pids = {process.pid for process in select(first, name=name, pid=pid)}
            # Any process may hold the other end of a pipe.
            waits = (thread.awaited for thread in first.threads if thread.pid in pids)
            on_pipes = any(awaited and awaited.kind != "memory" for awaited in waits)
            descriptors_of = "all" if on_pipes or len(pids) > MAX_PROCESSES else pids
            if not pids:
                named = f" named like {name!r}" if name else ""
                numbered = "" if pid is None else f" with pid {pid}"
                message = f"No process{named}{numbered} can be seen on {target.name}."
                raise WorkbenchError("process_not_found", message, "`processes` lists those that can.")
        earlier = self.monitors.history(target)
        if earlier and time.time() - earlier[-1].taken_at > _HISTORY_FRESH_S:
            earlier = []
        samples = [confine(self.runs, target.name, sample, by_agent=by_agent) for sample in earlier]
        for number in range(SAMPLES):
            report_progress(f"Sampling threads, {number + 1} of {SAMPLES}")
            await asyncio.sleep(SAMPLE_PAUSE_S if number else 0)
            samples.append(await take(descriptors_of))
        watched = pids
        if pids is None and target.kind == "local":
            watched = with_descendants(self.runs.started_pids(target.name), samples[-1])
        if may_be_leaking(samples[-SAMPLES:], watched):
            report_progress("Watching memory that grows")
            for _ in range(MEMORY_SAMPLES):
                await asyncio.sleep(SAMPLE_PAUSE_S)
                samples.append(await take(descriptors_of))
        return samples, pids

    async def _take_stacks(
        self, target: Target, sample: SystemSample, pids: list[int], suspects: Collection[ThreadId]
    ) -> tuple[tuple[ThreadStack, ...] | None, list[str]]:
        if not pids:
            return None, ["Stacks: there is no finding, so name a process with pid or name."]
        try:
            return await self.stacks.take(target, sample, pids, suspects)
        except WorkbenchError as error:
            return None, [f"Stacks: {error.message} {error.hint}".rstrip()]

    async def _recent_errors(self, name: str, pids: Collection[int] | None) -> tuple[LogEntry, ...]:
        wanted = LogFilter(least_severe=SEVERITY_NAMES.index("error"))
        page = await search_log(self.targets, self.monitors, name, wanted, limit=5000, since_s=RECENT_S)
        errors = [entry for entry in page.entries if entry.severity is not None]
        return tuple(entry for entry in errors if pids is None or entry.pid in pids)[-MAX_ERRORS:]


def _without_held(diagnosis: Diagnosis, held: Mapping[int, str], pids: Collection[int] | None) -> Diagnosis:
    """Says that the debugger has stopped a process, in place of all that would call that a hang."""
    findings = apart_from(diagnosis.findings, held)
    if not held or (findings == diagnosis.findings and pids is not None and not held.keys() & pids):
        return diagnosis
    named = ", ".join(f"{name} (pid {pid})" for pid, name in held.items())
    said = f"The debugger has stopped {named}, which is no hang: whatever needs it waits until it goes on."
    return replace(
        diagnosis, summary=f"{findings[0].summary} {said}" if findings else said, findings=findings
    )


def _concerned(findings: tuple[Finding, ...], pids: Collection[int] | None) -> list[int]:
    """Lists the pids to report on: causes first, then those asked about, then those held up."""
    causes = [thread.pid for finding in findings for thread in finding.threads]
    held_up = [thread.pid for finding in findings for thread in finding.waiting]
    return list(dict.fromkeys([*causes, *sorted(pids or ()), *held_up]))[:MAX_PROCESSES]
