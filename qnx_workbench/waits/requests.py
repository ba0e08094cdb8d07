"""Finds requests that a server leaves unanswered.

A long REPLY wait alone is normal: a shell waits so for a key, and a parent for its child.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from qnx_workbench.model.diagnosis import Finding
from qnx_workbench.model.text import list_some
from qnx_workbench.model.threads import Thread
from qnx_workbench.waits.describe import MAX_NAMED, count_of
from qnx_workbench.waits.graph import PROCNTO, RUNNABLE, Key, key_of
from qnx_workbench.waits.history import SampleHistory, make_finding
from qnx_workbench.waits.whereabouts import tell_threads


@dataclass(frozen=True)
class _Unanswered:
    reason: str
    causes: list[Thread]
    clients: list[Thread]
    confirmed: bool = False


def find_unanswered(
    history: SampleHistory, pids: Collection[int] | None, deadlocked: Collection[Key]
) -> Iterator[Finding]:
    """Yields a finding for each such server. Clients that are `deadlocked` are left out."""
    graph = history.now
    clients_of: dict[int, list[Thread]] = defaultdict(list)
    for thread in graph.blocked:
        awaited = thread.waits_for
        if awaited and awaited.tid is None and awaited.pid != PROCNTO and key_of(thread) not in deadlocked:
            clients_of[awaited.pid].append(thread)
    for pid, clients in clients_of.items():
        if not (server := graph.processes.get(pid)):
            continue
        # With too few samples to tell who stays, only the server's own state can be evidence.
        held = [client for client in clients if history.stays(client)]
        found = (
            _halted(server, clients, held, history)
            or _not_receiving(server, held, history)
            or _not_replying(server, held, history, pids or ())
        )
        if found:
            named = [history.names.thread(*key_of(client)) for client in found.clients]
            summary = (
                f"{history.names.process(pid)} has not answered {count_of(len(found.clients), 'request')}, "
                f"from {list_some(named, MAX_NAMED)}: {found.reason}."
            )
            yield make_finding(
                "unanswered_request", summary, found.causes, found.clients, confirmed=found.confirmed
            )


def _halted(
    server: list[Thread], clients: list[Thread], held: list[Thread], history: SampleHistory
) -> _Unanswered | None:
    if stopped := [thread for thread in server if thread.state == "STOPPED"]:
        confirmed = bool(held) and history.has_stood_still(stopped[0])
        return _Unanswered("it is stopped", stopped, clients, confirmed)
    stuck = [thread for thread in server if key_of(thread) in history.now.stuck]
    return _Unanswered("some of its threads are deadlocked", stuck, held) if stuck and held else None


def _not_receiving(server: list[Thread], held: list[Thread], history: SampleHistory) -> _Unanswered | None:
    at_work = any(thread.state in (*RUNNABLE, "RECEIVE") for thread in server)
    callers = {client.pid for client in held} - {server[0].pid}
    calling_back = [thread for thread in server if thread.waits_for and thread.waits_for.pid in callers]
    if not history.recent() and (at_work or not calling_back):
        return None
    # One long wait looks like many short ones at a server that is hard at work, unless CPU times tell.
    if at_work and not all(thread.state in RUNNABLE or history.has_stood_still(thread) for thread in server):
        return None
    sending = [
        client for client in held if client.state == "SEND" and (client.cpu_time_s is not None or not at_work)
    ]
    if not sending:
        return None
    workers = history.now.workers(server[0].pid)
    busy = calling_back or [worker for worker in workers if worker.state != "RECEIVE"] or workers
    confirmed = all(
        history.has_stood_still(thread)
        and thread.cpu_time_s is not None
        and thread.state not in (*RUNNABLE, "NANOSLEEP")
        for thread in (*sending, *server)
    )
    told = tell_threads(busy, history.names, within=busy[0].pid)
    return _Unanswered(f"no thread receives on that channel, and {told}", busy, sending, confirmed)


def _not_replying(
    server: list[Thread], held: list[Thread], history: SampleHistory, pids: Collection[int]
) -> _Unanswered | None:
    """Finds requests that a server received and did not answer, when `pids` has both server and client."""
    ours = [client for client in held if client.pid in pids and client.state == "REPLY"]
    receiving = [thread for thread in server if thread.state == "RECEIVE"]
    if ours and receiving and server[0].pid in pids and all(map(history.has_stood_still, server)):
        reason = "it went back to RECEIVE without a reply, which may be on purpose"
        return _Unanswered(reason, receiving, ours)
    return None
