"""What the inspecting tools answer."""

from collections.abc import Mapping
from dataclasses import dataclass

from qnx_workbench.model.crashes import ThreadStack
from qnx_workbench.model.diagnosis import Finding
from qnx_workbench.model.logs import LogEntry
from qnx_workbench.model.threads import Process, Thread


@dataclass(frozen=True, slots=True, kw_only=True)
class ProcessReport(Process):
    thread_count: int
    thread_states: Mapping[str, int]
    threads: tuple[Thread, ...] | None = None
    descriptor_count: int | None = None


@dataclass(frozen=True, kw_only=True)
class ProcessList:
    target: str
    total_processes: int
    returned: int
    processes: tuple[ProcessReport, ...]
    unseen: tuple[str, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class LiveDiagnosis:
    """A Diagnosis, with the processes that it concerns."""

    summary: str
    target: str
    findings: tuple[Finding, ...]
    unseen: tuple[str, ...]
    processes: tuple[ProcessReport, ...]
    recent_errors: tuple[LogEntry, ...]
    free_bytes: int | None = None
    total_bytes: int | None = None
    stacks: tuple[ThreadStack, ...] | None = None


@dataclass(frozen=True)
class ProcessStacks:
    """The stacks of one live process. `unseen` says what is missing, and what to do about it."""

    stacks: tuple[ThreadStack, ...]
    unseen: tuple[str, ...]
