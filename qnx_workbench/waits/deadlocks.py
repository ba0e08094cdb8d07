"""Finds waits that can never end, because their threads wait for each other or for one that is gone."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Literal

from qnx_workbench.model.diagnosis import Finding
from qnx_workbench.model.threads import Thread, WaitsFor
from qnx_workbench.waits.describe import Names, count_of
from qnx_workbench.waits.graph import BYSTANDING, Key, Knot, WaitGraph, key_of
from qnx_workbench.waits.history import SampleHistory, make_finding
from qnx_workbench.waits.whereabouts import name_threads, only_process, tell_threads

Absence = Literal["ended", "forked", "ended_or_forked"]
"""Why the owner of a lock is not among the threads of its process."""

_OWNED_LOCKS = ("MUTEX", "RWLOCK_READ", "RWLOCK_WRITE")


def find_deadlocks(history: SampleHistory) -> Iterator[Finding]:
    yield from _find_cycles(history)
    yield from _find_cycles_past_bystanders(history)
    yield from (finding for finding, _ in find_abandoned_locks(history))
    yield from _find_reader_cycles(history)


def _find_cycles(history: SampleHistory) -> Iterator[Finding]:
    for knot in history.now.knots():
        timed = any(thread.timed for thread in knot.threads)
        confirmed = not timed and all(
            history.has_stood_still(thread)
            and all(key_of(thread) in graph.stuck for graph in history.recent())
            for thread in knot.threads
        )
        summary = tell_deadlock(knot.threads, len(knot.waiting), history.names)
        if timed:
            summary += " One of these waits has a time limit."
        yield make_finding("deadlock", summary, knot.threads, knot.waiting, confirmed=confirmed)


def _find_cycles_past_bystanders(history: SampleHistory) -> Iterator[Finding]:
    for knot, others in find_knots_past(history, BYSTANDING):
        summary = tell_deadlock(knot.threads, len(knot.waiting), history.names)
        summary += f" Only {name_threads(others, history.names)}, asleep or awaiting a signal, could answer."
        yield make_finding("deadlock", summary, knot.threads, knot.waiting, confirmed=False)


def find_knots_past(history: SampleHistory, states: Collection[str]) -> Iterator[tuple[Knot, list[Thread]]]:
    """Yields each lasting cycle that only a server's threads in `states` could break, with those threads."""
    graph = history.now
    if all(thread.waits_for and thread.waits_for.tid for thread in graph.blocked):
        return
    for knot in WaitGraph(graph.sample, never_answering=states).knots():
        servers = {
            thread.waits_for.pid for thread in knot.threads if thread.waits_for and not thread.waits_for.tid
        }
        others = [
            thread for pid in sorted(servers) for thread in graph.processes[pid] if thread.state in states
        ]
        if others and all(map(history.stays, knot.threads)):
            yield knot, others


def find_abandoned_locks(history: SampleHistory) -> Iterator[tuple[Finding, Absence]]:
    """Yields a deadlock for each lock owner that is gone, with why it is gone."""
    graph = history.now
    waiters: dict[WaitsFor, list[Thread]] = defaultdict(list)
    for thread in graph.blocked:
        owner = thread.waits_for
        if thread.state in _OWNED_LOCKS and owner and owner.tid and owner.pid in graph.processes:
            listed = graph.threads.get((owner.pid, owner.tid))
            # An owner that began during the listing is missing from it too, but only once.
            missing = not listed and not graph.sample.excerpt and history.has_stood_still(thread, 2)
            if missing or (listed and listed.state == "DEAD"):
                waiters[owner].append(thread)
    claimed: set[Key] = set()
    for owner, threads in waiters.items():
        waiting = graph.behind(threads, claimed)
        reason, absence = _explain_absence(owner, threads[0], history)
        # A child's first thread goes on from the one that forked, under a new id, and may still unlock.
        settled = absence == "ended" or any(thread.tid == owner.pid for thread in (*threads, *waiting))
        summary = f"{tell_deadlock(threads, len(waiting), history.names)} {reason}"
        summary += "" if settled else " If the thread that forked held it, the child may yet unlock it."
        confirmed = settled and all(
            history.has_stood_still(thread) and not thread.timed for thread in threads
        )
        yield make_finding("deadlock", summary, threads, waiting, confirmed=confirmed), absence


def _explain_absence(owner: WaitsFor, waiter: Thread, history: SampleHistory) -> tuple[str, Absence]:
    assert owner.tid
    seen_here = any((owner.pid, owner.tid) in graph.threads for graph in history.graphs)
    # Linux gives no two threads one id, and mostly counts upwards. Fork does not copy shared memory.
    if not seen_here and waiter.awaited and waiter.awaited.kind == "memory":
        parent = next(
            (process.ppid for process in history.now.sample.processes if process.pid == owner.pid), None
        )
        if parent and any((parent, owner.tid) in graph.threads for graph in history.graphs):
            holder = history.names.thread(parent, owner.tid)
            held = f"The lock was held at fork() by {holder}, the parent"
            return f"{held}, and the child's copy is still locked.", "forked"
        if owner.tid < owner.pid or parent in history.names.releasers.relatives_of(owner.pid):
            reason = "The owner is not in this process: it held the lock at a fork(), or has ended."
            return reason, "ended_or_forked"
    return "The owner ended without unlocking it.", "ended"


def _find_reader_cycles(history: SampleHistory) -> Iterator[Finding]:
    """Yields possible cycles through a read-write lock, whose unrecorded reader may wait for the writer."""
    graph = history.now
    waiters: dict[Key, list[Thread]] = defaultdict(list)
    for thread in graph.blocked:
        if thread.state in _OWNED_LOCKS and thread.waits_for and thread.waits_for.tid:
            waiters[thread.waits_for.pid, thread.waits_for.tid].append(thread)
    claimed: set[Key] = set()
    for key, threads in waiters.items():
        writer = graph.threads.get(key)
        if not writer or writer.state != "RWLOCK_WRITE" or writer.waits_for:
            continue
        if all(history.stays(thread) and not thread.timed for thread in (writer, *threads)):
            cycle = [writer, *threads]
            waiting = graph.behind(cycle, claimed)
            summary = tell_deadlock(cycle, len(waiting), history.names)
            who = name_threads(threads, history.names, only_process(cycle))
            one = who if len(threads) == 1 else f"one of {who}"
            summary += f" Readers are not recorded; it is a deadlock if {one} holds that lock."
            yield make_finding("deadlock", summary, cycle, waiting, confirmed=False)


def tell_deadlock(threads: Sequence[Thread], waiting: int, names: Names, heading: str = "Deadlock") -> str:
    within, pids = only_process(threads), {thread.pid for thread in threads}
    where = f"in {names.process(within)}" if within else f"between {len(pids)} processes"
    behind = f" Stuck behind it: {count_of(waiting, 'thread')}." if waiting else ""
    return f"{heading} {where}: {tell_threads(threads, names, within=within)}.{behind}"
