"""What the evidence adds to a hang's facts, and what to do next: a table of rules, the surest first."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from qnx_workbench.model.diagnosis import Finding
from qnx_workbench.model.threads import OWNER_HIDDEN, Thread
from qnx_workbench.waits.all_blocked import Standstill
from qnx_workbench.waits.chains import Chain
from qnx_workbench.waits.deadlocks import HELD_AT_FORK, OWNER_ENDED
from qnx_workbench.waits.describe import Place, tell_duration
from qnx_workbench.waits.graph import RUNNABLE, key_of
from qnx_workbench.waits.history import SampleHistory
from qnx_workbench.waits.phrases import tell_wait
from qnx_workbench.waits.whereabouts import as_sentence, name_threads, only_process

SOON_S = 60
FAR_S = 30 * 86400
_SERVING = frozenset(("accept", "accept4", "epoll_wait", "epoll_pwait"))
_MORE_TIME = "raise timeout_s, or use run_start"

_FOR_FINDING = {
    "deadlock": "Take locks in one order, release them on every path, and hold none while you wait.",
    "priority_inversion": "Let the mutex or the channel inherit priority, or raise the holder's.",
    "unanswered_request": "Find what keeps the server from receiving and replying.",
}
# Words that tell a wait, and the step once nothing can end it. The first that fits is given.
_FOR_STANDSTILL = (
    ("write to a full", "Read what is written {} before waiting for anything else."),
    ("call_once|static variable", "Check whether the initialiser leads back to the wait {}."),
    ("has locked", "Release the first lock on the file before the wait {}."),
    ("reader", "Find who still holds the lock for reading. A reader must unlock before it can write."),
    ("barrier", "Give the barrier the number of threads that reach it, and let none leave before it."),
    ("future", "Find the path that never sets the promise or runs the task."),
    ("semaphore", "Find the path that does not post the semaphore."),
    (
        "condition variable",
        "Find the notification that never came, or came too early. Wait in a loop on a condition that is set "
        "under the mutex, and notify all where several must wake.",
    ),
)


@dataclass(frozen=True)
class Advice:
    step: str | None
    fact: str | None = None
    """A sentence for the summary."""


@dataclass(frozen=True, kw_only=True)
class Hang:
    history: SampleHistory
    threads: Sequence[Thread]
    """Those that were asked about. The program's first thread leads."""
    is_one_program: bool
    """Otherwise they are a whole system's, and the first is nobody in particular."""
    findings: Sequence[Finding]
    chains: Sequence[Chain]
    standstill: Standstill | None
    timed_out: bool
    printing: bool
    """It was still printing new lines when its time ran out."""

    @cached_property
    def awaited(self) -> Thread:
        """The thread at the end of the first thread's chain: the one that the program waits for."""
        graph, thread, last, seen = self.history.now, self.threads[0], self.threads[0], set()
        while key_of(thread) not in seen:
            seen.add(key_of(last := thread))
            if (owner := thread.waits_for) and owner.tid:
                thread = graph.threads.get((owner.pid, owner.tid), thread)
            elif party := self.history.names.releasers.other_party(thread):
                thread = graph.threads.get((party, party), thread)
        return last

    @cached_property
    def stuck(self) -> list[Thread]:
        """Those that are the cause in a deadlock or standstill that is more than possible."""
        final = (finding for finding in self.findings if finding.kind in ("deadlock", "all_blocked"))
        causes = (
            thread for finding in final if finding.certainty != "possible" for thread in finding.threads
        )
        return [self.history.now.threads[cause.pid, cause.tid] for cause in causes]

    @cached_property
    def suspects(self) -> list[Thread]:
        waits = self.awaited.state not in RUNNABLE and self.history.has_stood_still(self.awaited)
        return [*self.stuck, *([self.awaited] if waits else [])]

    @property
    def seconds_left(self) -> float | None:
        ends_by = self.awaited.ends_by
        return None if ends_by is None else max(0, ends_by - self.history.now.sample.taken_at)

    def place(self, thread: Thread) -> Place:
        return self.history.names.place(thread) or Place()

    def locate(self, thread: Thread) -> str:
        """Words to follow "the wait"."""
        line = self.place(thread).line
        return f"in {line}" if line else f"of {self.history.names.thread(*key_of(thread))}"


def advise(hang: Hang) -> Advice:
    rules = _RULES if hang.is_one_program else _SYSTEM_RULES
    return next((advice for rule in rules if (advice := rule(hang))), Advice(None))


def _lock_in_handler(hang: Hang) -> Advice | None:
    """Evidence: a signal frame on the stack of a thread that waits for a lock."""
    locks = ("MUTEX", OWNER_HIDDEN, "FUTEX")
    if not any(hang.place(thread).in_handler and thread.state in locks for thread in hang.suspects):
        return None
    return Advice(
        "Take no lock in a signal handler, and call nothing there that does, such as printf or malloc. "
        "Then see to what raised the signal."
    )


def _destroyed_while_awaited(hang: Hang) -> Advice | None:
    """Evidence: one thread destroys the condition variable at an address, and others wait at that address."""
    for thread in hang.threads:
        address, _, doing = (thread.blocked_on or "").partition(" ")
        if doing != "destroying":
            continue
        waiters = [other for other in hang.history.now.processes[thread.pid] if other.blocked_on == address]
        if waiters:
            who = name_threads(waiters, hang.history.names, thread.pid)
            return Advice(
                "Stop and join the threads that wait on it before it is destroyed.",
                f"The condition variable cannot be destroyed while it is awaited by {who}.",
            )
    return None


def _locked_at_fork(hang: Hang) -> Advice | None:
    if not any(HELD_AT_FORK in finding.summary for finding in hang.findings):
        return None
    return Advice(
        "Fork before starting threads, exec at once, or take the lock around fork with pthread_atfork."
    )


def _locked_twice(hang: Hang) -> Advice | None:
    """Evidence: the lock names its own waiter as its owner."""
    for thread in hang.stuck:
        if thread.waits_for and (thread.waits_for.pid, thread.waits_for.tid) == key_of(thread):
            return Advice(
                f"Find where the lock was taken before the wait {hang.locate(thread)}, and not released."
            )
    return None


def _owner_ended(hang: Hang) -> Advice | None:
    if not (hang.findings and OWNER_ENDED in hang.findings[0].summary):
        return None
    return Advice("Unlock on every path by which the owner ends, or make the mutex robust.")


def _cycle_without_locks(hang: Hang) -> Advice | None:
    """Evidence: every wait in the cycle is for a message, or every one is a join."""
    if not hang.findings or hang.findings[0].kind != "deadlock":
        return None
    states = {hang.history.now.threads[cause.pid, cause.tid].state for cause in hang.findings[0].threads}
    if states == {"JOIN"}:
        return Advice("Let one thread own the others, and only that one join them.")
    step = "Send messages in one direction only, and notify the other way with a pulse or an event."
    return Advice(step) if states <= {"SEND", "REPLY"} else None


def _holds_both_ends(hang: Hang) -> Advice | None:
    """Evidence: a stuck reader's own process has a descriptor for the pipe's write end."""
    for thread in hang.stuck:
        if (thread.blocked_on or "").startswith("read pipe:") and hang.history.names.releasers.of(thread) == {
            thread.pid
        }:
            return Advice(
                f"If the read {hang.locate(thread)} awaits the end of input, close the write end before it.",
                f"Only {hang.history.names.process(thread.pid)} itself still has the pipe's write end open.",
            )
    return None


def _never_woken(hang: Hang) -> Advice | None:
    first = hang.findings[0] if hang.findings else None
    if not first or first.kind != "all_blocked" or (hang.printing and first.certainty != "confirmed"):
        return None
    wait = tell_wait(hang.awaited, hang.history.names)
    for words, step in _FOR_STANDSTILL:
        if re.search(words, wait):
            return Advice(step.format(hang.locate(hang.awaited)))
    return _waits_holding(hang) or _unexplained_wait(hang)


def _confirmed_finding(hang: Hang) -> Advice | None:
    sure = (
        finding
        for finding in hang.findings
        if finding.certainty != "possible" and finding.kind in _FOR_FINDING
    )
    return next((Advice(_FOR_FINDING[finding.kind]) for finding in sure), None)


def _stopped(hang: Hang) -> Advice | None:
    if hang.awaited.state != "STOPPED":
        return None
    return Advice("Find what stopped it: SIGSTOP, job control or a debugger. SIGCONT lets it go on.")


def _far_deadline(hang: Hang) -> Advice | None:
    if (left := hang.seconds_left) is None or left < FAR_S:
        return None
    return Advice(
        f"Check the time given to the wait {hang.locate(hang.awaited)}: its unit, and that a deadline is "
        "taken from the clock that the wait uses.",
        f"A deadline {tell_duration(left)} away suggests the wrong clock or unit, unless it means never.",
    )


def _possible_deadlock(hang: Hang) -> Advice | None:
    return (
        Advice(_FOR_FINDING["deadlock"])
        if any(finding.kind == "deadlock" for finding in hang.findings)
        else None
    )


def _still_printing(hang: Hang) -> Advice | None:
    """Evidence: new lines of output, and a thread that can still have printed them."""
    if not hang.printing or all(
        hang.history.has_not_run(thread) and thread.timed is False for thread in hang.threads
    ):
        return None
    return Advice(f"If that output shows it getting on, {_MORE_TIME}.", "It was still printing.")


def _possible_finding(hang: Hang) -> Advice | None:
    return next(
        (Advice(_FOR_FINDING[finding.kind]) for finding in hang.findings if finding.kind in _FOR_FINDING),
        None,
    )


def _only_a_way_out(hang: Hang) -> Advice | None:
    standstill = hang.standstill
    if not (standstill and standstill.way_out and all(map(hang.history.has_not_run, standstill.threads))):
        return None
    fact = f"No thread can wake another, which leaves only {standstill.way_out}."
    return Advice(_unexplained_wait(hang).step, fact)


def _polling(hang: Hang) -> Advice | None:
    """Evidence: the thread has run between samples that show it in a timed wait, twice or more."""
    thread = hang.awaited
    if not (hang.timed_out and thread.timed and hang.history.count_wakings(thread) >= 2):
        return None
    name = hang.history.names.thread(*key_of(thread), within=only_process(hang.threads))
    return Advice(
        f"Check what should end the loop around the wait {hang.locate(thread)}. If it is at work, have it "
        "print how far it has got.",
        as_sentence(f"{name} keeps waking and waiting again"),
    )


def _waits_for_input(hang: Hang) -> Advice | None:
    """Evidence: the thread is where an idle server is, and no finding says that it is stuck."""
    thread = hang.awaited
    calls = (call.lstrip("_").removeprefix("libc_") for call in hang.place(thread).calls)
    if not hang.timed_out or hang.findings or not (thread.state == "RECEIVE" or _SERVING.intersection(calls)):
        return None
    return Advice(
        f"It waits for input {hang.locate(thread)}. If it is a server, start it with run_start, or as a "
        "service of its client. Otherwise find what should have arrived."
    )


def _one_timed_wait(hang: Hang) -> Advice | None:
    if not hang.timed_out or (left := hang.seconds_left) is None:
        return None
    wait = f"wait {hang.locate(hang.awaited)}"
    if left > SOON_S:
        return Advice(f"Check the length and the unit of the {wait}.")
    if hang.history.count_wakings(hang.awaited):
        return None
    return Advice(
        f"The {wait} ends within {tell_duration(left)}. If it is meant to last so long, {_MORE_TIME}."
    )


def _waits_holding(hang: Hang) -> Advice | None:
    for chain in hang.chains:
        if chain.held and chain.end.state not in RUNNABLE:
            return Advice(f"Release the lock before the wait {hang.locate(chain.end)}, or end that wait.")
    return None


def _busy(hang: Hang) -> Advice | None:
    looping = [finding.threads[0] for finding in hang.findings if finding.kind == "busy_loop"]
    thread = hang.history.now.threads[looping[0].pid, looping[0].tid] if looping else hang.awaited
    if not hang.timed_out or thread.state not in RUNNABLE:
        return None
    if "pthread_spin_lock" in hang.place(thread).calls:
        return Advice(
            f"Find who holds the spin lock that is taken {hang.locate(thread)}.",
            "It is inside pthread_spin_lock.",
        )
    return Advice(
        f"Check what ends the work {hang.locate(thread)}. Nothing shows progress: if it is a long "
        "computation, have it print how far it has got."
    )


def _unexplained_wait(hang: Hang) -> Advice:
    asked = hang.timed_out or bool(hang.stuck)
    return Advice(f"Find what should end the wait {hang.locate(hang.awaited)}." if asked else None)


_RULES: tuple[Callable[[Hang], Advice | None], ...] = (
    _lock_in_handler,
    _destroyed_while_awaited,
    _locked_at_fork,
    _locked_twice,
    _owner_ended,
    _cycle_without_locks,
    _holds_both_ends,
    _never_woken,
    _confirmed_finding,
    _stopped,
    _far_deadline,
    _possible_deadlock,
    _still_printing,
    _possible_finding,
    _only_a_way_out,
    _polling,
    _waits_for_input,
    _one_timed_wait,
    _waits_holding,
    _busy,
    _unexplained_wait,
)
_SYSTEM_RULES = (_owner_ended, _cycle_without_locks, _confirmed_finding, _possible_finding, _waits_holding)
