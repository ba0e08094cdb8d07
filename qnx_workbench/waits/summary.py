"""Tells a diagnosis in a few sentences: what is proved, where threads wait, and who ends a chain."""

from collections.abc import Collection

from qnx_workbench.model.diagnosis import LEAKS, NOT_CONFIRMED, Finding
from qnx_workbench.model.threads import Thread
from qnx_workbench.waits.advice import Hang
from qnx_workbench.waits.chains import tell_chain
from qnx_workbench.waits.describe import count_of
from qnx_workbench.waits.graph import BYSTANDING, RUNNABLE, key_of
from qnx_workbench.waits.history import SampleHistory
from qnx_workbench.waits.unseen import awaiting_unknown_owners
from qnx_workbench.waits.whereabouts import MAX_CHARACTERS, name_threads, only_process, tell_threads

MAX_CHAINS = 2
_LEAST_ROOM = 100


def summarise(hang: Hang, remark: str | None, *, partly_unseen: bool) -> str:
    findings = hang.findings
    first = findings[0] if findings else None
    found = (NOT_CONFIRMED if first.certainty == "possible" else "") + first.summary if first else None
    if first and first.kind not in LEAKS:
        sentences = [found, remark, _tell_others(hang, first)]
    elif hang.is_one_program:
        sentences = [*_tell_program(hang), remark, found]
    else:
        sentences = [found, *_tell_system(hang)]
    if len(findings) > 1:
        sentences.append(f"{count_of(len(findings) - 1, 'more finding')}.")
    ownerless = [] if findings else awaiting_unknown_owners(hang.threads, hang.history.names)
    if ownerless:
        within = only_process(hang.threads) if hang.is_one_program else None
        who = name_threads(ownerless, hang.history.names, within)
        sentences.append(f"A deadlock cannot be ruled out: nothing shows who holds up {who}.")
    elif not findings and not hang.timed_out and not hang.chains:
        sought = "deadlock or priority inversion"
        if hang.history.recent():
            sought = "deadlock, priority inversion, unanswered request or busy loop"
        sentences.append(f"Found no {sought} in {count_of(len(hang.history.samples), 'sample')}.")
    if not findings and partly_unseen:
        sentences.append("Not everything could be seen.")
    return " ".join(filter(None, sentences))


def in_telling_order(threads: list[Thread], program: Collection[int], history: SampleHistory) -> list[Thread]:
    """Sorts threads: the program's first, then those that hold others up or act, and idle ones last."""
    graph = history.now
    awaited = {(thread.waits_for.pid, thread.waits_for.tid) for thread in graph.blocked if thread.waits_for}
    parents = {process.pid: process.ppid for process in graph.sample.processes}
    own = [thread for thread in threads if thread.pid in program] or threads
    first = min(own, key=lambda row: (parents.get(row.pid) in program, row.tid != row.pid), default=None)

    def rank(thread: Thread) -> tuple[bool, ...]:
        place = history.names.place(thread)
        ends_a_chain = key_of(thread) in awaited and not thread.waits_for
        telling = ends_a_chain or thread.state in (*RUNNABLE, "STOPPED") or (place and place.phase)
        idle = thread.pid not in program, thread.state in BYSTANDING
        return thread is not first, not telling, not thread.waits_for, *idle

    return sorted(threads, key=rank)


def _tell_others(hang: Hang, finding: Finding) -> str | None:
    """Tells the longest chain that the finding leaves out, or else where the other threads are."""
    causes = set(map(key_of, finding.threads))
    if chain := next((found for found in hang.chains if key_of(found.end) not in causes), None):
        return tell_chain(chain, hang.history, end_is_told=False) if finding.kind != "all_blocked" else None
    others = [thread for thread in hang.threads if key_of(thread) not in causes]
    room = MAX_CHARACTERS - len(finding.summary)
    if not (hang.is_one_program and others and room >= _LEAST_ROOM):
        return None
    within = only_process(hang.threads)
    return f"Meanwhile {tell_threads(others, hang.history.names, within=within, room=room, at_least=1)}."


def _tell_program(hang: Hang) -> list[str]:
    names, within = hang.history.names, only_process(hang.threads)
    clauses = tell_threads(hang.threads, names, within=within, capital=not within)
    told = [f"In {names.process(within)}, {clauses}." if within else f"{clauses}."]
    for chain in hang.chains[:1]:
        end_is_told = chain.end in hang.threads[:2] and within is not None
        told.append(tell_chain(chain, hang.history, end_is_told=end_is_told))
    return told


def _tell_system(hang: Hang) -> list[str]:
    told = [tell_chain(chain, hang.history, end_is_told=False) for chain in hang.chains[:MAX_CHAINS]]
    if len(hang.chains) > MAX_CHAINS:
        told.append(f"{count_of(len(hang.chains) - MAX_CHAINS, 'more chain')} of waits.")
    if told or hang.findings:
        return told
    processes = count_of(len({thread.pid for thread in hang.threads}), "process", "processes")
    return [f"Saw {count_of(len(hang.threads), 'thread')} of {processes}."]
