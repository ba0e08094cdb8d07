"""Takes the stacks of each confirmed deadlock in our runs once, and keeps them while it lasts."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from qnx_workbench.host.tasks import BackgroundTasks
from qnx_workbench.model.crashes import ThreadStack
from qnx_workbench.model.diagnosis import Finding, ThreadId
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.threads import SystemSample
from qnx_workbench.runs.live import Run
from qnx_workbench.targets.target import Target
from qnx_workbench.workflows.inspection.stacks import LiveStacks

MAX_STACKS = 32
MAX_PAUSES_OF_A_PROCESS = 4
"""A process that gets one deadlock after another is then left alone."""

log = logging.getLogger(__name__)
_Wait = tuple[str, str | None]


@dataclass
class _Deadlock:
    """A deadlock whose stacks have been asked for. They stay empty if that fails."""

    waits: dict[ThreadId, _Wait | None]
    stacks: dict[ThreadId, ThreadStack] = field(default_factory=dict)


class DeadlockStacks:
    """Follows one target's findings. `on_taken` is called when stacks have arrived."""

    def __init__(self, stacks: LiveStacks, tasks: BackgroundTasks, on_taken: Callable[[], None]) -> None:
        self._stacks = stacks
        self._tasks = tasks
        self._on_taken = on_taken
        self._known: dict[frozenset[ThreadId], _Deadlock] = {}
        self._pauses = Counter[int]()
        self._taking: asyncio.Task[None] | None = None

    def stacks_of(self, findings: Sequence[Finding]) -> tuple[ThreadStack, ...]:
        """Returns the stacks of the findings' threads, the causes first."""
        stuck = [found for found in findings if found.is_stuck_for_good]
        known = filter(None, (self._known.get(frozenset(found.threads)) for found in stuck))
        stacks = {thread: stack for deadlock in known for thread, stack in deadlock.stacks.items()}
        return tuple(stacks[thread] for thread in _threads_of(stuck) if thread in stacks)[:MAX_STACKS]

    def update(
        self, target: Target, sample: SystemSample, findings: Sequence[Finding], paused: Collection[int]
    ) -> None:
        """Forgets the deadlocks that are over, and starts to take the stacks of new ones."""
        stuck = [found for found in findings if found.is_stuck_for_good]
        if not (stuck or self._known or self._pauses):
            return
        waits = {ThreadId(row.pid, row.tid): (row.state, row.blocked_on) for row in sample.threads}
        living = {process.pid for process in sample.processes}
        self._pauses = Counter({pid: count for pid, count in self._pauses.items() if pid in living})
        self._known = {
            threads: deadlock
            for threads, deadlock in self._known.items()
            if all(row.pid in paused or waits.get(row) == wait for row, wait in deadlock.waits.items())
        }
        new = [found for found in stuck if frozenset(found.threads) not in self._known]
        if not new or (self._taking and not self._taking.done()):
            return
        runs = self._stacks.find_runs(target, sample)
        wanted = [
            thread
            for thread in _threads_of(new)
            if _may_pause(runs.get(thread.pid)) and self._pauses[thread.pid] < MAX_PAUSES_OF_A_PROCESS
        ][:MAX_STACKS]
        # Under somebody else's pause, the waits that would be remembered are not the deadlock's.
        if not wanted or any(waits.get(thread, ("",))[0] == "STOPPED" for thread in wanted):
            return
        deadlocks = [(found, _Deadlock({row: waits.get(row) for row in found.threads})) for found in new]
        self._known |= {frozenset(found.threads): deadlock for found, deadlock in deadlocks}
        self._pauses.update({thread.pid for thread in wanted})
        self._taking = self._tasks.start(self._take(target, sample, wanted, deadlocks))

    async def _take(
        self,
        target: Target,
        sample: SystemSample,
        wanted: Sequence[ThreadId],
        deadlocks: Sequence[tuple[Finding, _Deadlock]],
    ) -> None:
        pids = list(dict.fromkeys(thread.pid for thread in wanted))
        try:
            taken, _ = await self._stacks.take(target, sample, pids, wanted, "source")
        except WorkbenchError as error:
            log.info("No stacks for a deadlock on %s: %s", target.name, error.message)
            return
        stacks = {ThreadId(stack.pid or 0, stack.tid or 0): stack for stack in taken}
        for finding, deadlock in deadlocks:
            deadlock.stacks = {
                thread: stacks[thread] for thread in _threads_of([finding]) if thread in stacks
            }
        self._on_taken()


def _threads_of(findings: Sequence[Finding]) -> list[ThreadId]:
    causes = (thread for finding in findings for thread in finding.threads)
    return list(dict.fromkeys((*causes, *(thread for finding in findings for thread in finding.waiting))))


def _may_pause(run: Run | None) -> bool:
    """Whether it is ours, and not about to be ended for its hang. A pause would put off the proof of that."""
    return bool(run and not (run.at_deadline or run.record.stop_on_deadlock))
