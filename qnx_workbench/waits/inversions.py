"""Finds threads that wait for a less important one, which a third keeps from running."""

from bisect import bisect_left
from collections.abc import Iterator

from qnx_workbench.model.diagnosis import Finding
from qnx_workbench.model.threads import Thread
from qnx_workbench.waits.graph import PROCNTO, RUNNABLE, Key, WaitGraph, key_of
from qnx_workbench.waits.history import SampleHistory, cpu_used, make_finding

# Linux calls every runnable thread running, and grants ordinary threads 5% however starved they are.
_STARVED_SHARE = 0.1


def find_inversions(history: SampleHistory) -> Iterator[Finding]:
    graph, names = history.now, history.names
    runnable = sorted((thread for thread in graph.runnable.values() if thread.priority), key=_priority)
    holders = _Holders(graph)
    reported: set[Key] = set()
    claimed: set[Key] = set()
    for waiter in sorted(graph.blocked, key=_priority, reverse=True):
        holder = holders.of(waiter) if waiter.state != "JOIN" else None
        if holder is None or holder.priority is None or key_of(holder) in reported:
            continue
        below = bisect_left(runnable, _priority(waiter), key=_priority)
        if not below or _priority(competitor := runnable[below - 1]) <= holder.priority:
            continue
        if not _is_starved(holder, history):
            continue
        reported.add(key_of(holder))
        threads = (waiter, holder, competitor)
        first, second, third = (
            f"{names.thread(*key_of(thread))} at priority {thread.priority}{names.where(thread)}"
            for thread in threads
        )
        through = "a server" if waiter.state in ("SEND", "REPLY") else "a mutex"
        summary = (
            f"Priority inversion through {through}: {first} waits for {second}, while {third} is runnable."
        )
        confirmed = history.has_stood_still(waiter) and all(
            (earlier := past.threads.get(key_of(thread))) and earlier.state in RUNNABLE
            for past in history.recent()
            for thread in (holder, competitor)
        )
        waiting = [thread for thread in graph.behind([holder, waiter], claimed) if thread is not competitor]
        yield make_finding("priority_inversion", summary, threads, waiting, confirmed=confirmed)


def _priority(thread: Thread) -> int:
    return thread.priority or 0


def _is_starved(thread: Thread, history: SampleHistory) -> bool:
    if thread.state == "READY" or len(history.graphs) < 2:
        return thread.state == "READY"
    before = history.graphs[-2]
    earlier = before.threads.get(key_of(thread))
    used = cpu_used(earlier, thread) if earlier and earlier.state in RUNNABLE else None
    return used is not None and used < _STARVED_SHARE * (history.now.sample.taken_at - before.sample.taken_at)


class _Holders:
    """Finds the runnable thread at the end of each chain of waits, walking each link once."""

    def __init__(self, graph: WaitGraph) -> None:
        self._graph = graph
        self._ends: dict[Key, Thread | None] = {}
        self._workers: dict[int, Thread | None] = {}

    def of(self, waiter: Thread) -> Thread | None:
        chain = []
        thread: Thread | None = waiter
        while thread and thread.waits_for and key_of(thread) not in self._ends:
            chain.append(key_of(thread))
            self._ends[chain[-1]] = None
            pid, tid = thread.waits_for.pid, thread.waits_for.tid
            thread = self._worker(pid) if tid is None else self._graph.threads.get((pid, tid))
        end = thread and (thread if thread.state in RUNNABLE else self._ends.get(key_of(thread)))
        self._ends.update(dict.fromkeys(chain, end))
        return end

    def _worker(self, pid: int) -> Thread | None:
        """Returns the server's thread that a client depends on, or None if one is free to receive."""
        if pid not in self._workers:
            threads = [thread for thread in self._graph.processes.get(pid, ()) if thread.state != "JOIN"]
            idle = pid == PROCNTO or any(thread.state == "RECEIVE" for thread in threads)
            busy = [thread for thread in threads if thread.state in RUNNABLE] or threads[: len(threads) == 1]
            best = max(busy, key=lambda thread: (thread.state == "RUNNING", _priority(thread)), default=None)
            self._workers[pid] = None if idle else best
        return self._workers[pid]
