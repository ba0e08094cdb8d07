"""Works out who waits for whom in one sample.

MUTEX and JOIN wait for one thread. SEND and REPLY wait for a process, any thread of which may answer, so
a process is a node too, and is stuck only when all of its threads are. A bystander, which only sleeps or
awaits signals, is unlikely to answer, so the graph can also be read without those.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from qnx_workbench.model.diagnosis import ThreadId
from qnx_workbench.model.threads import SystemSample, Thread

PROCNTO = 1
RUNNABLE = ("RUNNING", "READY")
BYSTANDING = ("NANOSLEEP", "SIGWAITINFO", "SIGSUSPEND")

Key = tuple[int, int]
_WHOLE_PROCESS = -1


def key_of(thread: Thread | ThreadId) -> Key:
    return thread.pid, thread.tid


def _awaited(thread: Thread) -> Key:
    assert thread.waits_for
    return thread.waits_for.pid, _WHOLE_PROCESS if thread.waits_for.tid is None else thread.waits_for.tid


@dataclass(frozen=True)
class Knot:
    """Threads that wait only for each other, in the order of their waits, and those stuck behind them."""

    threads: tuple[Thread, ...]
    waiting: tuple[Thread, ...]


class WaitGraph:
    """The waits of one sample. Each index is built on first use, since most samples need none."""

    def __init__(self, sample: SystemSample, *, never_answering: Collection[str] = ()) -> None:
        """A server's threads in the states `never_answering` are taken to release no client."""
        self.sample = sample
        self._never_answering = never_answering
        self._workers: dict[int, list[Thread]] = {}

    @cached_property
    def blocked(self) -> list[Thread]:
        """The threads whose wait names another thread or a process."""
        return [thread for thread in self.sample.threads if thread.waits_for]

    @cached_property
    def runnable(self) -> dict[Key, Thread]:
        return {key_of(thread): thread for thread in self.sample.threads if thread.state in RUNNABLE}

    @cached_property
    def threads(self) -> dict[Key, Thread]:
        return {key_of(thread): thread for thread in self.sample.threads}

    @cached_property
    def processes(self) -> dict[int, list[Thread]]:
        """The threads of each process, but for dead ones."""
        living = defaultdict(list)
        for thread in self.sample.threads:
            if thread.state != "DEAD":
                living[thread.pid].append(thread)
        return dict(living)

    def _may_answer(self, thread: Thread) -> bool:
        """Whether neither the thread nor one that it joins is in a state that never answers."""
        joined = self.threads.get(_awaited(thread)) if thread.state == "JOIN" and thread.waits_for else None
        return (joined or thread).state not in self._never_answering

    def workers(self, pid: int) -> list[Thread]:
        """Returns the threads of a server that its clients depend on."""
        if pid not in self._workers:
            threads = self.processes.get(pid, [])
            not_joining = [thread for thread in threads if thread.state != "JOIN"]
            at_work = [thread for thread in not_joining if thread.state not in BYSTANDING]
            self._workers[pid] = at_work or not_joining or threads
        return self._workers[pid]

    def _answerers(self, pid: int) -> list[Thread]:
        return list(filter(self._may_answer, self.processes.get(pid, ())))

    @cached_property
    def _waiters(self) -> dict[Key, list[Key]]:
        waiters = defaultdict(list)
        for thread in self.blocked:
            waiters[_awaited(thread)].append(key_of(thread))
        return dict(waiters)

    @cached_property
    def stuck(self) -> set[Key]:
        """The nodes that no thread can ever release. What is not listed is taken to be free."""
        stuck = set(map(key_of, self.blocked))
        # procnto waits on itself in a healthy system, and starts more threads when it needs them.
        servers = {pid for pid, tid in self._waiters if tid == _WHOLE_PROCESS and pid != PROCNTO}
        for pid in servers:
            if (answerers := self._answerers(pid)) and all(thread.waits_for for thread in answerers):
                stuck.add((pid, _WHOLE_PROCESS))
        freed = [node for node in self._waiters if node not in stuck]
        while freed:
            for waiter in self._waiters.get(freed.pop(), ()):
                answers = self._may_answer(self.threads[waiter])
                for node in (waiter, (waiter[0], _WHOLE_PROCESS)) if answers else (waiter,):
                    if node in stuck:
                        stuck.remove(node)
                        freed.append(node)
        return stuck

    def knots(self) -> list[Knot]:
        """Returns the knots. A thread that is behind several is listed with one of them."""
        forward = {node: self._stuck_on(node) for node in sorted(self.stuck)}
        backward = defaultdict(list)
        for node, targets in forward.items():
            for target in targets:
                backward[target].append(node)
        # Sweep backwards from each node not yet swept. Of those roots, taken last first, each one that no
        # later root has claimed lies in a group that nothing leads out of.
        swept: set[Key] = set()
        roots = [node for node in forward if _reach([node], backward.__getitem__, swept)]
        claimed: set[Key] = set()
        knots = []
        for root in reversed(roots):
            if behind := _reach([root], backward.__getitem__, claimed):
                members = set(_reach([root], forward.__getitem__, set()))
                first = min(node for node in members if node[1] != _WHOLE_PROCESS)
                ordered = _reach([first], forward.__getitem__, set())
                knots.append(Knot(self._threads_of(ordered), self._threads_of(sorted(set(behind) - members))))
        return sorted(knots, key=lambda knot: key_of(knot.threads[0]))

    def behind(self, causes: Iterable[Thread], claimed: set[Key] | None = None) -> tuple[Thread, ...]:
        """Returns the threads that wait for `causes`, directly or not. Skips and extends `claimed`."""

        def waiters(node: Key) -> list[Key]:
            alone = node[0] != PROCNTO and len(self.processes.get(node[0], ())) == 1
            clients = self._waiters.get((node[0], _WHOLE_PROCESS), []) if alone else []
            return self._waiters.get(node, []) + clients

        starts = set(map(key_of, causes))
        found = _reach(starts, waiters, set() if claimed is None else claimed)
        return self._threads_of(sorted(set(found) - starts))

    def _stuck_on(self, node: Key) -> list[Key]:
        if node[1] != _WHOLE_PROCESS:
            return [_awaited(self.threads[node])]
        # A main thread that joins its workers is held up by their deadlock, and is no part of it.
        threads = self._answerers(node[0])
        not_joining = [thread for thread in threads if thread.state != "JOIN"]
        return list(map(key_of, not_joining or threads))

    def _threads_of(self, nodes: Iterable[Key]) -> tuple[Thread, ...]:
        return tuple(self.threads[node] for node in nodes if node[1] != _WHOLE_PROCESS)


def _reach(starts: Iterable[Key], neighbours: Callable[[Key], list[Key]], seen: set[Key]) -> list[Key]:
    """Returns the nodes reached from `starts`, breadth first. Skips and extends `seen`."""
    found = [node for node in starts if node not in seen]
    seen.update(found)
    for node in found:
        for neighbour in neighbours(node):
            if neighbour not in seen:
                seen.add(neighbour)
                found.append(neighbour)
    return found
