"""Gives threads names and places in place of numbers."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from qnx_workbench.model.text import counted
from qnx_workbench.model.threads import SystemSample, Thread
from qnx_workbench.waits.releasers import Releasers

MAX_NAMED = 6
count_of = partial(counted, grouped=False)
"""Findings write a count as they write the ids beside it, with no comma."""

_UNITS = (("years", 365.25 * 86400), ("days", 86400), ("h", 3600), ("min", 60), ("s", 1), ("ms", 0.001))


@dataclass(frozen=True, slots=True, kw_only=True)
class Place:
    """Where a thread's stack shows it to be."""

    line: str | None = None
    """In the user's code, as "pour at mixer.c:31"."""
    phase: str | None = None
    """As "during exit, after main returned"."""
    calls: tuple[str, ...] = ()
    """The library functions that it is in, outermost first."""
    in_handler: bool = False


class Names:
    """Names the threads and processes of one sample, and knows where their stacks show them to be."""

    def __init__(self, sample: SystemSample, places: Mapping[tuple[int, int], Place] | None = None) -> None:
        self.sample = sample
        self.releasers = Releasers(sample)
        self._places = places or {}

    @cached_property
    def _processes(self) -> dict[int, str]:
        return {row.pid: row.name for row in self.sample.processes or self.sample.threads}

    @cached_property
    def _threads(self) -> dict[tuple[int, int], str | None]:
        return {(thread.pid, thread.tid): thread.thread_name for thread in self.sample.threads}

    @cached_property
    def _thread_counts(self) -> Counter[int]:
        return Counter(thread.pid for thread in self.sample.threads)

    def process(self, pid: int) -> str:
        return f"{self._processes[pid]} ({pid})" if pid in self._processes else f"pid {pid}"

    def thread(self, pid: int, tid: int, *, within: int | None = None, capital: bool = False) -> str:
        """Names a thread, and its process unless that is `within`. `capital` leaves a name's own case."""
        # Linux gives the first thread its process's id.
        own = "the main thread" if tid == pid != 1 else f"thread {tid}"
        name = self._threads.get((pid, tid))
        own = f"{name} (thread {tid})" if name else own.capitalize() if capital else own
        return own if pid == within else f"{own} of {self.process(pid)}"

    def is_alone(self, thread: Thread) -> bool:
        """Whether it is a Linux process's first and only thread, which the process's name tells enough."""
        return thread.tid == thread.pid and self._thread_counts[thread.pid] == 1

    def place(self, thread: Thread) -> Place | None:
        return self._places.get((thread.pid, thread.tid))

    def where(self, thread: Thread) -> str:
        """Returns the thread's line and phase, to end a clause with. It is empty with no stack."""
        place = self.place(thread) or Place()
        return (f", in {place.line}" if place.line else "") + (f", {place.phase}" if place.phase else "")


def describe_wait(thread: Thread, names: Names) -> str:
    """Returns what follows the state in a table: nothing, for a thread that awaits nothing in particular."""
    awaited, text = thread.waits_for, thread.blocked_on or ""
    if awaited is None:
        if thread.state == "RECEIVE" and text.isdecimal():
            return f"channel {text}"
        # pidin leaves the last wait's text beside a thread that runs.
        return "" if thread.state in ("RUNNING", "READY") else text
    if awaited.tid is None:
        return names.process(awaited.pid) + (f": {thread.message}" if thread.message else "")
    other = names.thread(awaited.pid, awaited.tid, within=thread.pid)
    return other if thread.state == "JOIN" else f"held by {other}"


def tell_duration(seconds: float) -> str:
    unit, size = next(
        ((unit, size) for unit, size in _UNITS if seconds >= 2 * size or size == 1 <= seconds), _UNITS[-1]
    )
    return f"{seconds / size:,.0f} {unit}" if seconds >= 10 * size else f"{seconds / size:.2g} {unit}"
