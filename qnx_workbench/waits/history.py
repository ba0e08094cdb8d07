"""Compares successive samples. One listing is not one instant, and proves little."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from qnx_workbench.model.diagnosis import Finding, FindingKind, ThreadId
from qnx_workbench.model.threads import SystemSample, Thread
from qnx_workbench.waits.describe import Names, Place
from qnx_workbench.waits.graph import Key, WaitGraph, key_of

CONFIRMING_SAMPLES = 3
# A blocked thread may still run a signal handler now and then.
_HANDLER_CPU_S = 0.001


class SampleHistory:
    """Samples of threads, oldest first, each with its graph. `now` is the latest."""

    def __init__(self, samples: Sequence[SystemSample], places: Mapping[Key, Place] | None = None) -> None:
        self.samples = samples
        self.graphs = [WaitGraph(sample) for sample in samples]
        self.now = self.graphs[-1]
        self.names = Names(self.now.sample, places)

    def recent(self, count: int = CONFIRMING_SAMPLES) -> list[WaitGraph]:
        """Returns the graphs of the last `count` samples, or none if there are fewer."""
        return self.graphs[-count:] if len(self.graphs) >= count else []

    def has_stood_still(self, thread: Thread, count: int = CONFIRMING_SAMPLES) -> bool:
        """Whether the thread was in this same wait in the last `count` samples, and did not run between."""
        earlier = [graph.threads.get(key_of(thread)) for graph in self.recent(count)]
        return bool(earlier) and all(
            row is not None
            and (row.state, row.blocked_on) == (thread.state, thread.blocked_on)
            and (cpu_used(row, thread) or 0) < _HANDLER_CPU_S
            for row in earlier
        )

    def stays(self, thread: Thread) -> bool:
        """Whether the thread has stood still, or there are too few samples to show that it has not."""
        return not self.recent() or self.has_stood_still(thread)

    def has_not_run(self, thread: Thread) -> bool:
        """Whether the thread has stood still without so much as a signal handler."""
        return self.has_stood_still(thread) and not cpu_used(self.recent()[0].threads[key_of(thread)], thread)

    def count_wakings(self, thread: Thread) -> int:
        """Counts the times that it ran between two samples that both show it in its present state."""
        seen = (graph.threads.get(key_of(thread)) for graph in self.graphs)
        waiting = [row for row in seen if row and row.state == thread.state]
        return sum(bool(cpu_used(before, after)) for before, after in pairwise(waiting))


def cpu_used(before: Thread, after: Thread) -> float | None:
    if before.cpu_time_s is None or after.cpu_time_s is None:
        return None
    return after.cpu_time_s - before.cpu_time_s


def make_finding(
    kind: FindingKind, summary: str, threads: Iterable[Thread], waiting: Iterable[Thread], *, confirmed: bool
) -> Finding:
    return Finding(
        kind=kind,
        certainty="confirmed" if confirmed else "possible",
        summary=summary,
        threads=tuple(ThreadId(thread.pid, thread.tid) for thread in threads),
        waiting=tuple(ThreadId(thread.pid, thread.tid) for thread in waiting),
    )
