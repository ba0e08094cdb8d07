"""Processes and threads, in QNX's words on every platform."""

from dataclasses import dataclass
from typing import Literal

from qnx_workbench.model.crashes import ThreadStack
from qnx_workbench.model.diagnosis import Finding
from qnx_workbench.model.errors import Problem
from qnx_workbench.model.targets import SystemFacts
from qnx_workbench.model.wire import internal

OWNER_HIDDEN = "MUTEX?"
"""pidin's state for a wait on a mutex whose owner it may not read."""


@dataclass(frozen=True, slots=True)
class WaitsFor:
    """Whom a thread waits for. SEND and REPLY name a process only; MUTEX and JOIN name a thread."""

    pid: int
    tid: int | None = None


@dataclass(frozen=True, slots=True)
class Awaited:
    """What a wait is on, where that limits who can end it. Only Linux tells."""

    kind: Literal["memory", "inherited_memory", "child", "file_lock", "ends"]
    """`memory` is the process's own, and `inherited_memory` is shared through fork."""
    pid: int | None = None
    """The child, or the process that took the file lock."""
    ends: tuple[str, ...] = ()
    """The other ends of its pipes and local sockets: each a descriptor's path, then its `access`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Thread:
    pid: int
    tid: int
    name: str
    thread_name: str | None
    priority: int | None
    policy: str | None
    state: str
    blocked_on: str | None
    waits_for: WaitsFor | None = None
    message: str | None = None
    """What it has sent, in SEND or REPLY. Only the workbench's own library tells, on Linux."""
    cpu_percent: float | None = None
    cpu_time_s: float | None = internal(None)
    times_blocked: int | None = internal(None)
    """How often a running thread has given up the CPU of its own accord."""
    timed: bool | None = internal(None)
    """Whether the wait ends by itself; None where the listing does not tell."""
    ends_by: float | None = internal(None)
    """When a timed wait ends at the latest, on the clock of `taken_at`."""
    awaited: Awaited | None = internal(None)


@dataclass(frozen=True, slots=True, kw_only=True)
class Descriptor:
    fd: int
    path: str | None = None
    server_pid: int | None = None
    side_channel: bool | None = None
    access: str | None = internal(None)
    """Which end of a pipe it is: r, w or rw."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Process:
    pid: int
    ppid: int | None
    uid: int | None
    name: str
    path: str | None
    args: str | None
    code_bytes: int | None
    data_bytes: int | None
    """pidin's `data`. On Linux, what it has in memory or in swap, without the pages of files."""
    descriptors: tuple[Descriptor, ...] | None = None
    handled_signals: tuple[str, ...] | None = internal(None)
    """Those that an outsider might send. Like `may_have_timer`, it is read only once every thread waits."""
    may_have_timer: bool | None = internal(None)
    is_sanitized: bool | None = internal(None)
    """It has the vast address space of a sanitizer. Only Linux tells."""


@dataclass(frozen=True, slots=True, kw_only=True)
class SystemSample:
    """One listing. It is not one instant, and `unseen` says what it could not read."""

    taken_at: float
    """0 in a saved capture."""
    threads: tuple[Thread, ...]
    processes: tuple[Process, ...] = ()
    unseen: tuple[str, ...] = ()
    excerpt: bool | None = None
    """Rows may have been cut from it, as by grep, so a thread's absence proves nothing."""
    to_see_more: str | None = internal(None)
    """A sentence on how to get root's view, where this is another user's."""
    cpu_ticks: tuple[int, int] | None = internal(None)
    """How long all CPUs together have been busy, and how long idle, since the boot. Only Linux tells."""
    free_bytes: int | None = internal(None)


@dataclass(frozen=True, slots=True, kw_only=True)
class LiveView:
    """An item of the `threads` stream. With a `problem`, `sample` is the last good one."""

    sample: SystemSample | None
    findings: tuple[Finding, ...] = ()
    facts: SystemFacts | None = None
    latency_ms: float | None = None
    period_s: float | None = None
    problem: Problem | None = None
    stacks: tuple[ThreadStack, ...] = ()
    """Those of the threads in a confirmed deadlock of one of our runs. They have source, but no locals."""
    cpu_percent: float | None = None
    """The whole target's load since the sample before, from 0 to 100 over all of its CPUs."""
    free_bytes: int | None = None
