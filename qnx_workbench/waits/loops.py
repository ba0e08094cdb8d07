"""Finds threads that never block."""

from collections.abc import Iterator

from qnx_workbench.model.diagnosis import Finding
from qnx_workbench.model.threads import Thread
from qnx_workbench.waits.graph import PROCNTO, Key, key_of
from qnx_workbench.waits.history import CONFIRMING_SAMPLES, SampleHistory, cpu_used, make_finding

MIN_LOOP_S = 1.0
_WHOLE_CPU = 0.9


def find_busy_loops(history: SampleHistory) -> Iterator[Finding]:
    if not history.recent():
        return
    # Threads that take turns at a mutex are at work, however little one of them blocks.
    contending = {
        thread.pid
        for thread in history.now.blocked
        if thread.state == "MUTEX" and not history.has_stood_still(thread)
    }
    claimed: set[Key] = set()
    for thread in history.now.runnable.values():
        # procnto has the idle threads, and a serial driver runs whenever it prints a listing.
        if thread.pid == PROCNTO or thread.pid in contending or thread.name.startswith("devc-"):
            continue
        streak = _streak(thread, history)
        seconds = history.now.sample.taken_at - streak[-1][0]
        if len(streak) < CONFIRMING_SAMPLES or (history.now.sample.taken_at and seconds < MIN_LOOP_S):
            continue
        used = cpu_used(streak[-1][1], thread) if seconds else None
        share = None if used is None else min(1.0, used / seconds)
        if thread.times_blocked is not None:
            busy = confirmed = bool(share)
        elif share is not None:
            busy = confirmed = share >= _WHOLE_CPU
        else:
            busy, confirmed = all(row.state == "RUNNING" for _, row in streak), False
        if busy:
            span = f"for {seconds:.1f} s" if seconds else f"in {len(streak)} listings"
            cost = "" if share is None else f", using {share:.0%} of a CPU"
            name = history.names.thread(*key_of(thread))
            where = history.names.where(thread)
            summary = f"Busy loop or long computation: {name} has not blocked {span}{cost}{where}."
            yield make_finding(
                "busy_loop", summary, [thread], history.now.behind([thread], claimed), confirmed=confirmed
            )


def _streak(thread: Thread, history: SampleHistory) -> list[tuple[float, Thread]]:
    """Returns the time and the thread's row in each sample since it last blocked, newest first."""
    streak: list[tuple[float, Thread]] = []
    for graph in reversed(history.graphs):
        earlier = graph.runnable.get(key_of(thread))
        if earlier is None or earlier.times_blocked != thread.times_blocked:
            break
        streak.append((graph.sample.taken_at, earlier))
    return streak
