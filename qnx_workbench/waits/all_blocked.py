"""Finds programs whose threads all wait, with no time limit, for what only those threads can do."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from qnx_workbench.model.diagnosis import Finding
from qnx_workbench.model.threads import OWNER_HIDDEN, Process, Thread
from qnx_workbench.waits.history import SampleHistory, make_finding
from qnx_workbench.waits.whereabouts import only_process, tell_threads

# pidin shows neither the time limit of these waits nor whether another process shares their objects.
_OWNERLESS = ("CONDVAR", "SEM", "BARRIER", "RWLOCK_READ", "RWLOCK_WRITE", "MUTEX", OWNER_HIDDEN)


@dataclass(frozen=True)
class Standstill:
    threads: list[Thread]
    way_out: str | None
    """What a healthy program could be waiting for in this way. With one, there is no finding."""
    doubt: str | None


def find_all_blocked(
    history: SampleHistory,
    programs: Iterable[Collection[int]],
    pids: Collection[int] | None,
    deadlocks: list[Finding],
) -> Iterator[Finding]:
    """Yields a finding for each blocked program, unless a deadlock that is as certain explains it.

    Each of `programs` is a process with its descendants.
    """
    reported: set[int] = set()
    for program in sorted(programs, key=len, reverse=True):
        standstill = find_standstill(history, program, pids) if reported.isdisjoint(program) else None
        if not standstill or standstill.way_out or not all(map(history.has_not_run, standstill.threads)):
            continue
        blocked = {thread.pid for thread in standstill.threads}
        reported |= blocked
        if not any(
            finding.threads[0].pid in blocked and (finding.certainty == "confirmed" or standstill.doubt)
            for finding in deadlocks
        ):
            summary = _summarise(standstill, history)
            yield make_finding("all_blocked", summary, standstill.threads, (), confirmed=not standstill.doubt)


def find_standstill(
    history: SampleHistory, program: Collection[int], pids: Collection[int] | None
) -> Standstill | None:
    """Returns the program's threads, and those of `pids` that they wait for, if all are blocked just now."""
    graph = history.now
    pending = sorted(pid for pid in program if pid in graph.processes)
    known = set(pending)
    threads: list[Thread] = []
    for pid in pending:
        for thread in graph.processes[pid]:
            releasers = history.names.releasers.of(thread)
            if releasers is None and thread.timed is None and thread.state in _OWNERLESS:
                releasers = {pid}
            if thread.timed or not releasers:
                return None
            for other in sorted(releasers - known):
                if other not in graph.processes or other not in (pids or ()):
                    return None
                known.add(other)
                pending.append(other)
            threads.append(thread)
    if not threads or graph.sample.excerpt:
        return None
    processes = [process for process in graph.sample.processes if process.pid in known]
    return Standstill(threads, _find_way_out(threads, processes), _find_doubt(threads, processes))


def _find_way_out(threads: list[Thread], processes: list[Process]) -> str | None:
    if any(process.may_have_timer for process in processes):
        return "an alarm or a timer, if one is set"
    # A handler may safely post a semaphore or write to a pipe, and that is how many programs await their end.
    wakeable = [row for row in threads if row.state == "SEM" or (row.awaited and row.awaited.ends)]
    return _name_handler(wakeable, processes)


def _find_doubt(threads: list[Thread], processes: list[Process]) -> str | None:
    if None in [thread.timed for thread in threads] + [process.may_have_timer for process in processes]:
        return "The listing does not show whether they have time limits, or others could wake them."
    # It is not safe for a handler to notify a condition variable, but it is common.
    handler = _name_handler([thread for thread in threads if thread.state in ("CONDVAR", "FUTEX")], processes)
    return handler and f"Only {handler} could still end a wait."


def _name_handler(threads: list[Thread], processes: list[Process]) -> str | None:
    pids = {thread.pid for thread in threads}
    signals = sorted({name for row in processes if row.pid in pids for name in row.handled_signals or ()})
    return f"its handler of {' or '.join(signals[:3])}" if signals else None


def _summarise(standstill: Standstill, history: SampleHistory) -> str:
    threads, names = standstill.threads, history.names
    within = only_process(threads)
    whose = names.process(within) if within else f"{len({thread.pid for thread in threads})} processes"
    if len(threads) == 1:
        heading, proof = f"The only thread of {whose} is blocked", ", and nothing can wake it"
    else:
        every = "Both" if len(threads) == 2 else f"All {len(threads)}"
        heading, proof = f"{every} threads of {whose} are blocked", ", and none can wake another"
    told = tell_threads(threads, names, within=within)
    return f"{heading}: {told}. {standstill.doubt}" if standstill.doubt else f"{heading}{proof}: {told}."
