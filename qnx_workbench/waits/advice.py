"""Chooses the next step for a hang from a table of rules, the surest first."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from qnx_workbench.model.diagnosis import Finding
from qnx_workbench.model.threads import OWNER_HIDDEN, Thread
from qnx_workbench.waits.all_blocked import Standstill
from qnx_workbench.waits.chains import Chain
from qnx_workbench.waits.deadlocks import Absence, find_abandoned_locks
from qnx_workbench.waits.describe import Place, tell_duration
from qnx_workbench.waits.graph import RUNNABLE, key_of
from qnx_workbench.waits.history import SampleHistory
from qnx_workbench.waits.phrases import WaitKind, phrase_wait, refine_phrase
from qnx_workbench.waits.whereabouts import name_threads, only_process

SOON_S = 60
FAR_S = 30 * 86400
_SERVING = frozenset(("accept", "accept4", "epoll_wait", "epoll_pwait"))
_MORE_TIME = "raise timeout_s, or use run_start"

_FOR_FINDING = {
    "deadlock": "Take locks in one order, release them on every path, and hold none while you wait.",
    "priority_inversion": "Let the mutex or the channel inherit priority, or raise the holder's.",
    "unanswered_request": "Find what keeps the server from receiving and replying.",
}
# The next step for each kind of wait, once nothing can end it.
_FOR_STANDSTILL: dict[WaitKind | None, str] = {
    "full_pipe": "Read what is written {} before waiting for anything else.",
    "initialiser": "Check whether the initialiser leads back to the wait {}.",
    "file_lock": "Release the first lock on the file before the wait {}.",
    "readers": "Find who still holds the lock for reading. A reader must unlock before it can write.",
    "barrier": "Give the barrier the number of threads that reach it, and let none leave before it.",
    "future": "Find the path that never sets the promise or runs the task.",
    "semaphore": "Find the path that does not post the semaphore.",
    "condition": "Find the notification that never came, or came too early. Wait in a loop on a condition "
    "that is set under the mutex, and notify all where several must wake.",
}


@dataclass(frozen=True)
class Advice:
    step: str | None
    fact: str | None = None
    """A sentence for the summary."""


@dataclass(frozen=True, kw_only=True)
class Hang:
    """All that is known about the threads that were asked about, from which advice and summary are made."""

    history: SampleHistory
    threads: Sequence[Thread]
    """The program's first thread comes first."""
    is_one_program: bool
    """False when the threads are a whole system's, so that the first is nobody in particular."""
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
        """The threads that cause a deadlock or a standstill that is more than possible."""
        return [
            self.history.now.threads[key_of(cause)]
            for finding in self.findings
            if finding.kind in ("deadlock", "all_blocked") and finding.certainty != "possible"
            for cause in finding.threads
        ]

    @cached_property
    def absences(self) -> list[Absence | None]:
        """For each finding in turn, why the owner of its lock is gone, if it is."""
        return list(map(dict(find_abandoned_locks(self.history)).get, self.findings))

    @property
    def seconds_left(self) -> float | None:
        ends_by = self.awaited.ends_by
        return None if ends_by is None else max(0, ends_by - self.history.now.sample.taken_at)

    def place(self, thread: Thread) -> Place:
        return self.history.names.place(thread) or Place()

    def locate(self, thread: Thread) -> str:
        """Returns words to follow "the wait": its source line, or else its thread."""
        line = self.place(thread).line
        return f"in {line}" if line else f"of {self.history.names.thread(*key_of(thread))}"


def advise(hang: Hang) -> Advice:
    rules = _RULES if hang.is_one_program else _SYSTEM_RULES
    return next((advice for rule in rules if (advice := rule(hang))), Advice(None))


def _lock_in_handler(hang: Hang) -> Advice | None:
    """Applies when a signal frame is on the stack of a thread that waits for a lock."""
    locks = ("MUTEX", OWNER_HIDDEN, "FUTEX")
    waiting = [*hang.stuck, *filter(hang.history.has_stood_still, [hang.awaited])]
    if not any(hang.place(thread).in_handler and thread.state in locks for thread in waiting):
        return None
    return Advice(
        "Take no lock in a signal handler, and call nothing there that does, such as printf or malloc. "
        "Then see to what raised the signal."
    )


def _destroyed_while_awaited(hang: Hang) -> Advice | None:
    """Applies when one thread destroys a condition variable at whose address others wait."""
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


def _never_released(hang: Hang) -> Advice | None:
    """Applies when a lock was held at a fork, or names its own waiter as its owner."""
    if "forked" in hang.absences:
        step = "Fork before starting threads, exec at once, or take the lock around fork with pthread_atfork."
        return Advice(step)
    for thread in hang.stuck:
        if thread.waits_for and (thread.waits_for.pid, thread.waits_for.tid) == key_of(thread):
            return Advice(
                f"Find where the lock was taken before the wait {hang.locate(thread)}, and not released."
            )
    return None


def _first_deadlock(hang: Hang) -> Advice | None:
    """Applies when the lock's owner has ended, or the cycle has only messages or only joins."""
    if not hang.findings or hang.findings[0].kind != "deadlock":
        return None
    if hang.absences[0] == "ended":
        return Advice("Unlock on every path by which the owner ends, or make the mutex robust.")
    states = {hang.history.now.threads[key_of(cause)].state for cause in hang.findings[0].threads}
    if states == {"JOIN"}:
        return Advice("Let one thread own the others, and only that one join them.")
    step = "Send messages in one direction only, and notify the other way with a pulse or an event."
    return Advice(step) if states <= {"SEND", "REPLY"} else None


def _holds_both_ends(hang: Hang) -> Advice | None:
    """Applies when only a stuck reader's own process has a descriptor for the pipe's write end."""
    names = hang.history.names
    for thread in hang.stuck:
        if (thread.blocked_on or "").startswith("read pipe:") and names.releasers.of(thread) == {thread.pid}:
            return Advice(
                f"If the read {hang.locate(thread)} awaits the end of input, close the write end before it.",
                f"Only {names.process(thread.pid)} itself still has the pipe's write end open.",
            )
    return None


def _never_woken(hang: Hang) -> Advice | None:
    first = hang.findings[0] if hang.findings else None
    if not first or first.kind != "all_blocked" or (hang.printing and first.certainty != "confirmed"):
        return None
    thread, names = hang.awaited, hang.history.names
    if step := _FOR_STANDSTILL.get(refine_phrase(phrase_wait(thread, names), thread, names).kind):
        return Advice(step.format(hang.locate(thread)))
    return _waits_holding(hang) or _unexplained_wait(hang)


def _for_first(findings: Iterable[Finding]) -> Advice | None:
    step = next((_FOR_FINDING[finding.kind] for finding in findings if finding.kind in _FOR_FINDING), None)
    return Advice(step) if step else None


def _confirmed_finding(hang: Hang) -> Advice | None:
    return _for_first(finding for finding in hang.findings if finding.certainty != "possible")


def _possible_deadlock(hang: Hang) -> Advice | None:
    return _for_first(finding for finding in hang.findings if finding.kind == "deadlock")


def _possible_finding(hang: Hang) -> Advice | None:
    return _for_first(hang.findings)


def _waits_indefinitely(hang: Hang) -> Advice | None:
    if hang.awaited.state == "STOPPED":
        return Advice("Find what stopped it: SIGSTOP, job control or a debugger. SIGCONT lets it go on.")
    if (left := hang.seconds_left) is None or left < FAR_S:
        return None
    return Advice(
        f"Check the time given to the wait {hang.locate(hang.awaited)}: its unit, and that a deadline is "
        "taken from the clock that the wait uses.",
        f"A deadline {tell_duration(left)} away suggests the wrong clock or unit, unless it means never.",
    )


def _still_printing(hang: Hang) -> Advice | None:
    """Applies when new lines of output appear, and some thread can still have printed them."""
    if not hang.printing or all(
        hang.history.has_not_run(thread) and thread.timed is False for thread in hang.threads
    ):
        return None
    return Advice(f"If that output shows it getting on, {_MORE_TIME}.", "It was still printing.")


def _only_a_way_out(hang: Hang) -> Advice | None:
    standstill = hang.standstill
    if not (standstill and standstill.way_out and all(map(hang.history.has_not_run, standstill.threads))):
        return None
    fact = f"No thread can wake another, which leaves only {standstill.way_out}."
    return Advice(_unexplained_wait(hang).step, fact)


def _polling(hang: Hang) -> Advice | None:
    """Applies when the thread has run between samples that show it in a timed wait, twice or more."""
    thread = hang.awaited
    if not (hang.timed_out and thread.timed and hang.history.count_wakings(thread) >= 2):
        return None
    name = hang.history.names.thread(*key_of(thread), within=only_process(hang.threads), capital=True)
    return Advice(
        f"Check what should end the loop around the wait {hang.locate(thread)}. If it is at work, have it "
        "print how far it has got.",
        f"{name} keeps waking and waiting again.",
    )


def _waits_for_input(hang: Hang) -> Advice | None:
    """Applies when the thread is where an idle server is, and no finding says that it is stuck."""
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
    thread = hang.history.now.threads[key_of(looping[0])] if looping else hang.awaited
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
    _never_released,
    _first_deadlock,
    _holds_both_ends,
    _never_woken,
    _confirmed_finding,
    _waits_indefinitely,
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
_SYSTEM_RULES = (_first_deadlock, _confirmed_finding, _possible_finding, _waits_holding)
