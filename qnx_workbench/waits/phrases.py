"""Says what a waiting thread does, as the rest of a sentence."""

import re
from typing import Literal, NamedTuple

from qnx_workbench.model.threads import OWNER_HIDDEN, Thread
from qnx_workbench.waits.describe import Names, describe_wait
from qnx_workbench.waits.graph import RUNNABLE

WaitKind = Literal[
    "barrier", "condition", "file_lock", "full_pipe", "future", "initialiser", "readers", "semaphore"
]


class Phrase(NamedTuple):
    """Words for a wait, to follow a plural subject. A wait that has advice of its own has a `kind`."""

    text: str
    kind: WaitKind | None = None


# `{}` is whoever is waited for.
_FOR_ANOTHER = {
    "SEND": "wait for {} to receive",
    "REPLY": "wait for a reply from {}",
    "JOIN": "join {}",
    "MUTEX": "wait for a mutex {}",
    "RWLOCK_READ": "wait to read a read-write lock {}",
    "RWLOCK_WRITE": "wait to write a read-write lock {}",
}
_BY_STATE = {
    "RUNNING": Phrase("run"),
    "READY": Phrase("are ready to run"),
    "STOPPED": Phrase("are stopped"),
    "DEAD": Phrase("have ended"),
    "NANOSLEEP": Phrase("sleep"),
    "SIGSUSPEND": Phrase("wait for a signal"),
    "SIGWAITINFO": Phrase("wait for a signal"),
    "CONDVAR": Phrase("wait on a condition variable (CONDVAR)", "condition"),
    "SEM": Phrase("wait on a semaphore (SEM)", "semaphore"),
    "BARRIER": Phrase("wait at a barrier", "barrier"),
    "FUTEX": Phrase("wait on a futex of unknown kind"),
    "MUTEX": Phrase("wait for a mutex"),
    OWNER_HIDDEN: Phrase("wait for a mutex whose owner is hidden"),
    "RWLOCK_READ": Phrase("wait to read a read-write lock"),
    "RWLOCK_WRITE": Phrase("wait to write a read-write lock"),
}
# A pattern for the state and what follows it, and its phrase. These are the Linux scanner's words.
_BY_DETAIL = (
    (r"CONDVAR \S+ destroying", Phrase("wait to destroy a condition variable", "condition")),
    (r"BARRIER \S+ (\d+ of \d+)", Phrase(r"wait at a barrier that \1 threads have reached", "barrier")),
    (r"RWLOCK_WRITE \S+ 1 reading", Phrase("wait to write a read-write lock that has a reader", "readers")),
    (
        r"RWLOCK_WRITE \S+ (\d+) reading",
        Phrase(r"wait to write a read-write lock that has \1 readers", "readers"),
    ),
    (r"REPLY a child process", Phrase("wait for a child to end")),
    (r"REPLY (?:read|receive) (pipe|socket):.*", Phrase(r"wait to read a \1")),
    (r"REPLY (?:write|send) (pipe|socket):.*", Phrase(r"wait to write to a full \1", "full_pipe")),
    (r"REPLY connect .*", Phrase("wait to connect")),
    (r"REPLY (read|lock|open) /.{30,}(/[^/]+/[^/]+)", Phrase(r"wait to \1 …\2")),
    (r"REPLY (read|lock|open) (.+)", Phrase(r"wait to \1 \2")),
    (r"REPLY write (.+)", Phrase(r"wait to write to \1")),
    (r"REPLY ioctl (.+)", Phrase(r"wait in an ioctl on \1")),
    (r"REPLY (system call \d+)", Phrase(r"wait in \1")),
    (r"RECEIVE accept .*", Phrase("wait to accept a connection")),
    (r"RECEIVE (poll|select|epoll)", Phrase(r"wait in \1")),
)
# A function on the stack, and the phrase for a wait that the state alone does not name.
_BY_CALL = (
    (r"pthread_cond_destroy", Phrase("wait to destroy a condition variable", "condition")),
    (r"pthread_cond_\w*wait|std::condition_variable::", _BY_STATE["CONDVAR"]),
    (r"std::(__basic_|shared_)?future|std::__future_base", Phrase("wait for a future", "future")),
    (r"pthread_once|std::call_once", Phrase("wait for a call_once or pthread_once to finish", "initialiser")),
    (r"__cxa_guard_acquire", Phrase("wait for a static variable to be initialised", "initialiser")),
    (r"std::latch", Phrase("wait at a latch")),
    (r"pthread_barrier_wait|std::barrier", _BY_STATE["BARRIER"]),
    (r"sem_\w*wait|std::counting_semaphore", _BY_STATE["SEM"]),
    (r"pthread_rwlock_\w*rdlock", _BY_STATE["RWLOCK_READ"]),
    (r"pthread_rwlock_\w*wrlock", _BY_STATE["RWLOCK_WRITE"]),
    (r"pthread_mutex_\w*lock", _BY_STATE["MUTEX"]),
    (r"pthread_\w*join", Phrase("join a thread")),
)
_PARTIES = {"child": "wait for the child {1} to end", "file_lock": "{}, which {} has locked"}
_SINGULAR = {"are": "is", "have": "has"}


def tell_wait(thread: Thread, names: Names) -> str:
    """Returns the rest of a sentence that begins with the thread."""
    return in_singular(refine_phrase(phrase_wait(thread, names), thread, names).text)


def phrase_wait(thread: Thread, names: Names) -> Phrase:
    """Words a wait without its stack or any address, so that threads that wait alike can be grouped."""
    what = describe_wait(thread, names)
    if owner := thread.waits_for:
        own = (owner.pid, owner.tid) == (thread.pid, thread.tid) and thread.state != "JOIN"
        form = _FOR_ANOTHER.get(thread.state, "wait for a lock {}")
        if thread.message:
            return Phrase(f"{form.format(names.process(owner.pid))} ({thread.message})")
        return Phrase(form.format("held by the same thread" if own else what))
    for pattern, phrase in _BY_DETAIL if thread.blocked_on else ():
        if found := re.fullmatch(pattern, f"{thread.state} {thread.blocked_on}", re.S):
            text, party = found.expand(phrase.text), names.releasers.other_party(thread)
            if not (party and thread.awaited):
                return Phrase(text, phrase.kind)
            form = _PARTIES.get(thread.awaited.kind, "{} whose other end is in {}")
            kind = "file_lock" if thread.awaited.kind == "file_lock" else phrase.kind
            return Phrase(form.format(text, names.process(party)), kind)
    return _BY_STATE.get(thread.state) or Phrase(f"are in {thread.state}" + (f" on {what}" if what else ""))


def refine_phrase(phrase: Phrase, thread: Thread, names: Names) -> Phrase:
    """Returns a more exact phrase than that of `phrase_wait`, if the thread's stack gives one."""
    place = names.place(thread)
    if not (place and place.calls):
        return phrase
    if thread.state == "FUTEX":
        known = (
            form for call in place.calls for pattern, form in _BY_CALL if re.match(f"_*(?:{pattern})", call)
        )
        return next(known, Phrase(f"wait inside {place.calls[0]}"))
    if thread.state in RUNNABLE and "pthread_spin_lock" in place.calls:
        return Phrase("spin on a spin lock")
    return phrase


def in_singular(phrase: str) -> str:
    verb, space, rest = phrase.partition(" ")
    return _SINGULAR.get(verb, f"{verb}s") + space + rest
