"""Turns samples of threads into findings and a diagnosis."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from qnx_workbench.model.diagnosis import Diagnosis, Finding, ThreadId
from qnx_workbench.model.threads import OWNER_HIDDEN, SystemSample
from qnx_workbench.waits.advice import Hang, advise
from qnx_workbench.waits.all_blocked import find_all_blocked, find_standstill
from qnx_workbench.waits.chains import find_chains
from qnx_workbench.waits.deadlocks import find_deadlocks
from qnx_workbench.waits.describe import Place
from qnx_workbench.waits.graph import PROCNTO, Key, key_of
from qnx_workbench.waits.history import SampleHistory
from qnx_workbench.waits.inversions import find_inversions
from qnx_workbench.waits.leaks import find_leaks
from qnx_workbench.waits.loops import find_busy_loops
from qnx_workbench.waits.memory import LEAK_STEP, find_memory_leaks
from qnx_workbench.waits.requests import find_unanswered
from qnx_workbench.waits.summary import in_telling_order, summarise
from qnx_workbench.waits.unseen import list_unseen_waits
from qnx_workbench.waits.whereabouts import pick_examples

MAX_SUSPECTS = 32
# A saved listing of no more than this, as from `pidin -p`, is told thread by thread.
_MAX_UNASKED_PROCESSES = 2

ProgramPids = Sequence[Collection[int]]


@dataclass(frozen=True, kw_only=True)
class Overrun:
    """What is known of a run that had to be ended."""

    printing: bool = False
    """It was still printing new lines."""


def find(
    samples: Sequence[SystemSample], *, pids: Collection[int] | None = None, programs: ProgramPids = ()
) -> tuple[Finding, ...]:
    """Returns the findings, gravest first. `samples` are oldest first; `pids` keeps what involves them.

    `programs` are tried for `all_blocked`. Each is a process with its descendants.
    """
    return _find(SampleHistory(samples), pids, programs) if samples else ()


def diagnose(
    samples: Sequence[SystemSample],
    *,
    pids: Collection[int] | None = None,
    programs: ProgramPids = (),
    places: Mapping[Key, Place] | None = None,
    overrun: Overrun | None = None,
) -> Diagnosis:
    """Returns the findings of `find` with a summary and a next step. `places` come from stacks."""
    if not samples:
        return Diagnosis(summary="No threads were seen.", findings=(), unseen=("All threads.",))
    history = SampleHistory(samples, places)
    graph, program = history.now, programs[0] if len(programs) == 1 else ()
    findings = _find(history, pids, programs)
    asked = [thread for thread in graph.sample.threads if pids is None or thread.pid in pids]
    unseen = (*graph.sample.unseen, *list_unseen_waits(asked, history))
    threads = in_telling_order([thread for thread in asked if thread.state != "DEAD"], program, history)
    if not threads:
        summary = findings[0].summary if findings else "No threads were seen."
        return Diagnosis(summary=summary, findings=findings, unseen=unseen)
    is_small = PROCNTO not in graph.processes and len(graph.processes) <= _MAX_UNASKED_PROCESSES
    hang = Hang(
        history=history,
        threads=threads,
        is_one_program=pids is not None or is_small,
        findings=findings,
        chains=find_chains(history, pids),
        standstill=find_standstill(history, program, pids),
        timed_out=overrun is not None,
        printing=bool(overrun and overrun.printing),
    )
    advice = advise(hang)
    summary = summarise(hang, advice.fact, partly_unseen=bool(unseen))
    leaks = any(finding.kind == "memory_leak" for finding in findings)
    step = " ".join(filter(None, [advice.step, LEAK_STEP])) if leaks else advice.step
    if graph.sample.to_see_more and any(thread.state == OWNER_HIDDEN for thread in threads):
        # Only a run's result shows its next step.
        if overrun:
            step = " ".join(filter(None, [step, graph.sample.to_see_more]))
        else:
            summary += f" {graph.sample.to_see_more}"
    return Diagnosis(summary=summary, findings=findings, unseen=unseen, next_step=step)


def pick_suspects(samples: Sequence[SystemSample], pids: Collection[int]) -> set[ThreadId]:
    """Picks the threads whose stacks tell the most: causes, ends of chains, and one of each other wait."""
    if not samples:
        return set()
    history = SampleHistory(samples)
    causes = [thread for finding in _find(history, pids, ()) for thread in finding.threads]
    threads = [chain.end for chain in find_chains(history, pids)]
    threads += pick_examples((thread for thread in samples[-1].threads if thread.pid in pids), history.names)
    return {*causes[:MAX_SUSPECTS], *(ThreadId(thread.pid, thread.tid) for thread in threads[:MAX_SUSPECTS])}


def _find(history: SampleHistory, pids: Collection[int] | None, programs: ProgramPids) -> tuple[Finding, ...]:
    deadlocks = list(find_deadlocks(history, pids))
    deadlocked = {key_of(thread) for finding in deadlocks for thread in finding.threads + finding.waiting}
    blocked = list(find_all_blocked(history, programs, pids, deadlocks))
    sure = [finding for finding in deadlocks + blocked if finding.certainty == "confirmed"]
    findings = (
        *sure,
        *(finding for finding in deadlocks if finding.certainty == "probable"),
        *(finding for finding in deadlocks if finding.certainty == "possible"),
        *find_inversions(history),
        *find_unanswered(history, pids, deadlocked),
        *(finding for finding in blocked if finding.certainty == "possible"),
        *find_leaks(history),
        *find_busy_loops(history),
        *find_memory_leaks(history),
    )
    if pids is None:
        return findings
    return tuple(found for found in findings if any(row.pid in pids for row in found.threads + found.waiting))
