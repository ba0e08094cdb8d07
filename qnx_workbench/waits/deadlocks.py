"""Finds waits that can never end, because their threads wait for each other or for one that is gone."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Literal

from qnx_workbench.model.diagnosis import Finding
from qnx_workbench.model.threads import OWNER_HIDDEN, Thread, WaitsFor
from qnx_workbench.waits.describe import Names, count_of
from qnx_workbench.waits.graph import BYSTANDING, Key, Knot, WaitGraph, key_of
from qnx_workbench.waits.history import CONFIRMING_SAMPLES, SampleHistory, make_finding
from qnx_workbench.waits.whereabouts import name_threads, only_process, tell_threads

Absence = Literal["ended", "forked", "ended_or_forked"]
"""Why the owner of a lock is not among the threads of its process."""

_OWNED_LOCKS = ("MUTEX", "RWLOCK_READ", "RWLOCK_WRITE")


def find_deadlocks(history: SampleHistory, pids: Collection[int] | None) -> Iterator[Finding]:
    """Yields each deadlock. `pids` are taken to work together, so that they might share a mutex."""
    yield from _find_cycles(history)
    yield from (finding for finding, _ in find_abandoned_locks(history))
    yield from _find_reader_cycles(history)
    yield from _find_hidden_cycles(history, pids)


def _find_cycles(history: SampleHistory) -> Iterator[Finding]:
    for knot in history.now.knots():
        timed = any(thread.timed for thread in knot.threads)
        confirmed = not timed and all(
            history.has_stood_still(thread)
            and all(key_of(thread) in graph.stuck for graph in history.recent())
            for thread in knot.threads
        )
        summary = _tell_deadlock(knot.threads, len(knot.waiting), history.names)
        if timed:
            summary += " One of these waits has a time limit."
        yield make_finding("deadlock", summary, knot.threads, knot.waiting, confirmed=confirmed)
    for knot, others in find_knots_past(history, BYSTANDING):
        summary = _tell_deadlock(knot.threads, len(knot.waiting), history.names)
        summary += f" Only {name_threads(others, history.names)}, asleep or awaiting a signal, could answer."
        yield make_finding("deadlock", summary, knot.threads, knot.waiting, confirmed=False)


def find_knots_past(history: SampleHistory, states: Collection[str]) -> Iterator[tuple[Knot, list[Thread]]]:
    """Yields each lasting cycle that only a server's threads in `states` could break, with those threads."""
    graph = history.now
    if all(thread.waits_for and thread.waits_for.tid for thread in graph.blocked):
        return
    for knot in WaitGraph(graph.sample, never_answering=states).knots():
        awaited = filter(None, (thread.waits_for for thread in knot.threads))
        servers = sorted({server.pid for server in awaited if not server.tid})
        others = [thread for pid in servers for thread in graph.processes[pid] if thread.state in states]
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
        summary = f"{_tell_deadlock(threads, len(waiting), history.names)} {reason}"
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
        parent = next((row.ppid for row in history.now.sample.processes if row.pid == owner.pid), None)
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
            summary = _tell_deadlock(cycle, len(waiting), history.names)
            who = name_threads(threads, history.names, only_process(cycle))
            one = who if len(threads) == 1 else f"one of {who}"
            summary += f" Readers are not recorded; it is a deadlock if {one} holds that lock."
            yield make_finding("deadlock", summary, cycle, waiting, confirmed=False)


def _tell_deadlock(threads: Sequence[Thread], waiting: int, names: Names, heading: str = "Deadlock") -> str:
    within, pids = only_process(threads), {thread.pid for thread in threads}
    where = f"in {names.process(within)}" if within else f"between {len(pids)} processes"
    behind = f" Stuck behind it: {count_of(waiting, 'thread')}." if waiting else ""
    return f"{heading} {where}: {tell_threads(threads, names, within=within)}.{behind}"


def _find_hidden_cycles(history: SampleHistory, pids: Collection[int] | None) -> Iterator[Finding]:
    """Yields deadlocks through mutexes whose owners QNX hides, as it does from a login that is not root.

    The owner of a private mutex is some thread of the waiter's process. So such a wait is taken as one for
    the whole process, and it is stuck only when none of that process's threads can ever run.
    """
    now = history.now
    if not any(thread.state == OWNER_HIDDEN for thread in now.sample.threads):
        return
    rows = tuple(
        replace(thread, waits_for=WaitsFor(thread.pid)) if thread.state == OWNER_HIDDEN else thread
        for thread in now.sample.threads
    )
    graph = WaitGraph(replace(now.sample, threads=rows))
    for knot in graph.knots():
        threads = [now.threads[key_of(thread)] for thread in knot.threads]
        hidden = [thread for thread in threads if thread.state == OWNER_HIDDEN]
        # A process with one thread has a mutex mostly in order to share it.
        if not hidden or (len(threads) == 1 and len(now.processes[threads[0].pid]) == 1):
            continue
        holders = [thread for pid in {waiter.pid for waiter in hidden} for thread in now.processes[pid]]
        if not all(_stays(thread, history) for thread in (*threads, *holders)):
            continue
        doubt = _find_doubt(hidden, graph, history, pids or ())
        heading = "Deadlock" if doubt else "Probable deadlock"
        told = _tell_deadlock(threads, len(knot.waiting), history.names, heading)
        summary = f"{told} {doubt or 'Each thread that could hold those mutexes is stuck too.'}"
        finding = make_finding("deadlock", summary, threads, knot.waiting, confirmed=False)
        yield finding if doubt else replace(finding, certainty="probable")


def _stays(thread: Thread, history: SampleHistory) -> bool:
    """Whether the thread has stood still. A saved file will give no more samples, so its rows must do."""
    if history.now.sample.taken_at:
        return history.has_stood_still(thread)
    rows = sum(key_of(thread) in graph.threads for graph in history.graphs[-CONFIRMING_SAMPLES:])
    return history.has_stood_still(thread, rows)


def _find_doubt(
    hidden: list[Thread], graph: WaitGraph, history: SampleHistory, pids: Collection[int]
) -> str | None:
    """Says what other than a deadlock would look like this, or returns None if nothing would."""
    own = {thread.pid for thread in hidden}
    if graph.sample.excerpt and not all(_looks_complete(pid, history.now) for pid in own):
        return "It is no deadlock if the holder is a thread that the listing leaves out."
    relatives = {other for pid in own for other in history.names.releasers.relatives_of(pid)}
    for pid in sorted({*relatives, *pids} & graph.processes.keys()):
        if not graph.stuck.issuperset(map(key_of, graph.processes[pid])):
            return f"It is no deadlock if {history.names.process(pid)} shares such a mutex, and holds it."
    if len({(thread.pid, thread.blocked_on) for thread in hidden}) < 2:
        return "It is no deadlock if another process shares that mutex, and holds it."
    return None


def _looks_complete(pid: int, graph: WaitGraph) -> bool:
    """Whether an excerpt shows no sign of lacking a thread of the process, as `grep MUTEX` would leave."""
    tids = sorted(thread.tid for thread in graph.sample.threads if thread.pid == pid)
    has_other_states = any(thread.state != OWNER_HIDDEN for thread in graph.sample.threads)
    return has_other_states and tids == list(range(1, len(tids) + 1))
