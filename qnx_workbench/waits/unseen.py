"""Finds the waits whose other side the samples do not show."""

import re
from collections.abc import Iterable
from itertools import filterfalse, islice

from qnx_workbench.model.text import list_some
from qnx_workbench.model.threads import OWNER_HIDDEN, Thread
from qnx_workbench.waits.deadlocks import find_knots_past
from qnx_workbench.waits.describe import MAX_NAMED, Names
from qnx_workbench.waits.graph import BYSTANDING, PROCNTO, key_of
from qnx_workbench.waits.history import SampleHistory
from qnx_workbench.waits.whereabouts import tell_threads

_LOCKS = ("MUTEX", OWNER_HIDDEN, "RWLOCK_READ", "RWLOCK_WRITE", "MUON_MUTEX")
_OWNERLESS = ("CONDVAR", "SEM")


def list_unseen_waits(threads: list[Thread], history: SampleHistory) -> list[str]:
    """Returns a note on each kind of such wait, since any could be part of a deadlock."""
    graph, names = history.now, history.names

    def some(those: list[Thread]) -> str:
        return list_some([names.thread(*key_of(thread)) for thread in those], 3)

    notes = []
    if ownerless := awaiting_unknown_owners(threads, names):
        notes.append(f"Who holds the locks awaited by {some(ownerless)}.")
    futexes = [thread for thread in threads if thread.state == "FUTEX" and not thread.timed]
    if unread := list(filterfalse(names.place, futexes)):
        notes.append(f"What kind of wait, perhaps for a lock that records no owner, holds {some(unread)}.")
    if hidden := [thread for thread in threads if thread.state == "BLOCKED"]:
        notes.append(f"The waits of {some(hidden)}, which the kernel does not show to this user.")
    nameless = [thread for thread in threads if thread.state in ("SEND", "JOIN") and not thread.waits_for]
    if nameless:
        notes.append(f"Whom these wait for: {some(nameless)}.")
    awaited = {thread.waits_for.pid for thread in threads if thread.waits_for}
    if unlisted := sorted(awaited - graph.processes.keys() - {PROCNTO}):
        listed = list_some([str(pid) for pid in unlisted], MAX_NAMED)
        notes.append(f"Processes that threads wait for but that are not listed: {listed}.")
    asked = set(map(key_of, threads))
    for knot, others in islice(find_knots_past(history, (*BYSTANDING, *_OWNERLESS)), MAX_NAMED):
        waiting = [thread for thread in others if thread.state in _OWNERLESS]
        if waiting and not asked.isdisjoint(map(key_of, knot.threads)):
            cycle = tell_threads(knot.threads, names)
            notes.append(
                f"Whether {some(waiting)} will wake and answer. If not, this is a deadlock: {cycle}."
            )
    return notes


def awaiting_unknown_owners(threads: Iterable[Thread], names: Names) -> list[Thread]:
    return [thread for thread in threads if not thread.waits_for and _awaits_a_lock(thread, names)]


def _awaits_a_lock(thread: Thread, names: Names) -> bool:
    if thread.state != "FUTEX" or not (place := names.place(thread)):
        return thread.state in _LOCKS
    return not any(re.search("future|cond_|sem_|barrier|latch|join", call) for call in place.calls)
