"""Finds deadlocks through mutexes whose owners QNX hides, as it does from a login that is not root.

The owner of a private mutex is some thread of the waiter's process. So such a wait is taken as one for the
whole process, and it is stuck only when none of that process's threads can ever run.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

from qnx_workbench.model.diagnosis import Finding
from qnx_workbench.model.threads import OWNER_HIDDEN, Thread, WaitsFor
from qnx_workbench.waits.deadlocks import tell_deadlock
from qnx_workbench.waits.graph import WaitGraph, key_of
from qnx_workbench.waits.history import CONFIRMING_SAMPLES, SampleHistory, make_finding


def find_hidden_deadlocks(history: SampleHistory, pids: Collection[int] | None) -> Iterator[Finding]:
    """Yields those deadlocks. `pids` are taken to work together, so that they might share a mutex."""
    now = history.now
    if not any(thread.state == OWNER_HIDDEN for thread in now.sample.threads):
        return
    graph = WaitGraph(replace(now.sample, threads=tuple(map(_as_waiting_for_process, now.sample.threads))))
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
        told = tell_deadlock(threads, len(knot.waiting), history.names, heading)
        summary = f"{told} {doubt or 'Each thread that could hold those mutexes is stuck too.'}"
        finding = make_finding("deadlock", summary, threads, knot.waiting, confirmed=False)
        yield finding if doubt else replace(finding, certainty="probable")


def _as_waiting_for_process(thread: Thread) -> Thread:
    return replace(thread, waits_for=WaitsFor(thread.pid)) if thread.state == OWNER_HIDDEN else thread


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
