"""Finds who is at the end of each chain of waits that is no cycle."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, partial

from qnx_workbench.model.threads import Thread
from qnx_workbench.waits.graph import PROCNTO, Key, key_of
from qnx_workbench.waits.history import SampleHistory
from qnx_workbench.waits.phrases import tell_wait
from qnx_workbench.waits.whereabouts import name_threads, only_process

_LOCKS = {"MUTEX": "a mutex", "RWLOCK_READ": "a read-write lock", "RWLOCK_WRITE": "a read-write lock"}


@dataclass(frozen=True)
class Chain:
    end: Thread
    behind: list[Thread]
    held: str | None
    """The kind of lock that `end` holds and another waits for."""


def find_chains(history: SampleHistory, pids: Collection[int] | None) -> list[Chain]:
    """Returns the chains, longest first. Joins and replies alone are healthy, and make no chain."""
    graph = history.now
    waiters: dict[Key, list[Thread]] = defaultdict(list)
    clients: dict[int, list[Thread]] = defaultdict(list)
    links = [thread for thread in graph.blocked if history.stays(thread)]
    for thread in links:
        assert thread.waits_for
        pid, tid = thread.waits_for.pid, thread.waits_for.tid
        (clients[pid] if tid is None else waiters[pid, tid]).append(thread)
    # A client is behind a thread only if every worker of its server is.
    workers = {pid: set(map(key_of, graph.workers(pid))) for pid in clients if pid != PROCNTO}
    is_open_ended = cache(partial(_is_open_ended, history=history))
    chains = []
    for end in graph.sample.threads:
        if key_of(end) not in waiters and end.pid not in workers:
            continue
        if end.state == "DEAD" or (end.state == "RECEIVE" and key_of(end) not in waiters):
            continue
        if end.waits_for and (end.waits_for.tid is not None or not is_open_ended(end.waits_for.pid)):
            continue
        found, reached = [end], dict[int, int]()
        for thread in found:
            found += waiters.get(key_of(thread), ())
            if key_of(thread) in workers.get(thread.pid, ()):
                reached[thread.pid] = reached.get(thread.pid, 0) + 1
                if reached[thread.pid] == len(workers[thread.pid]):
                    found += [client for client in clients[thread.pid] if client is not end]
        behind = found[1:]
        asked = pids is None or any(thread.pid in pids for thread in found)
        if asked and any(thread.state in (*_LOCKS, "SEND") for thread in behind):
            held = (_LOCKS[waiter.state] for waiter in waiters.get(key_of(end), ()) if waiter.state in _LOCKS)
            chains.append(Chain(end, behind, next(held, None)))
    return sorted(chains, key=lambda chain: -len(chain.behind))


def tell_chain(chain: Chain, history: SampleHistory, *, end_is_told: bool) -> str:
    names, end = history.names, chain.end
    within = only_process([end, *chain.behind]) if end_is_told else None
    who, verb = name_threads(chain.behind, names, within, capital=True), "are" if chain.behind[1:] else "is"
    clause = f"{who} {verb} held up behind {names.thread(*key_of(end), within=within)}"
    if end_is_told:
        return f"{clause}."
    holding = f"holds {chain.held} while it " if chain.held else ""
    return f"{clause}, which {holding}{tell_wait(end, names)}{names.where(end)}."


def _is_open_ended(pid: int, history: SampleHistory) -> bool:
    """Whether a chain ends at the client of this server, as no one thread of it is known to be at work."""
    workers = history.now.workers(pid)
    is_idle = any(worker.state == "RECEIVE" for worker in workers)
    return pid == PROCNTO or not workers or is_idle or sum(not worker.waits_for for worker in workers) > 1
