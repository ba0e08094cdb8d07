"""Works out a QNX system's CPU load from the times of its threads.

Past a minute pidin prints whole seconds, and the idle threads are there soon after the boot. So the load is
what the other threads used. That lacks threads that came and went between two samples, which is why it is
raised to what the idle threads' times prove.
"""

from collections.abc import Sequence

from qnx_workbench.model.threads import SystemSample, Thread

_PROCNTO = 1
_WHOLE_SECONDS_FROM = 60


def cpu_load(samples: Sequence[SystemSample]) -> float | None:
    """Returns the percentage of all CPUs' time that was used, or None if the listings do not show it."""
    if len(samples) < 2:
        return None
    oldest, previous, now = samples[0], samples[-2], samples[-1]
    short_s, long_s = now.taken_at - previous.taken_at, now.taken_at - oldest.taken_at
    # There is one for each CPU. A login that is not root is shown none, nor most of the load.
    idle = [thread for thread in now.threads if _is_idle(thread)]
    if not idle or min(short_s, long_s) <= 0:
        return None
    long_ago, lately = _times(oldest), _times(previous)
    busy = 0.0
    for thread in (thread for thread in now.threads if not _is_idle(thread)):
        key, used = (thread.pid, thread.tid), thread.cpu_time_s
        is_coarse = (used or 0) >= _WHOLE_SECONDS_FROM and key in long_ago
        before, span_s = (long_ago[key], long_s) if is_coarse else (lately.get(key, 0.0), short_s)
        if used is not None and before is not None:
            # A smaller time is that of a new thread with the same id.
            busy += min(1.0, (used - before if used >= before else used) / span_s)
        elif used is None and key in lately and lately[key] is None and thread.state != "DEAD":
            # A time that is missing once is that of a thread that ended between two of pidin's listings.
            return None
    proven = 0.0
    for thread in idle:
        before = long_ago.get((thread.pid, thread.tid))
        if thread.cpu_time_s is not None and before is not None:
            proven += max(0.0, 1 - (thread.cpu_time_s - before + 1) / long_s)
    return round(min(100.0, 100 * max(busy, proven) / len(idle)), 1)


def _is_idle(thread: Thread) -> bool:
    return thread.pid == _PROCNTO and thread.priority == 0


def _times(sample: SystemSample) -> dict[tuple[int, int], float | None]:
    return {(thread.pid, thread.tid): thread.cpu_time_s for thread in sample.threads}
