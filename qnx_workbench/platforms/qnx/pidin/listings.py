"""Finds the listings in a text that holds the output of any number of pidin commands."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from qnx_workbench.model.threads import Descriptor, Process, Thread
from qnx_workbench.platforms.qnx.pidin.columns import Columns, Row, read_header
from qnx_workbench.platforms.qnx.pidin.commands import PROMPT, PidinCommand, read_command
from qnx_workbench.platforms.qnx.pidin.rows import identify, read_descriptor, read_process, read_thread

WITHOUT_HEADER = (
    Columns(("pid", "tid", "name", "prio", "STATE", "Blocked"), sure=False),
    Columns(("pid", "tid", "name", "STATE", "Blocked"), sure=False),
    Columns(("pid", "tid", "name", "prio", "STATE", "code", "data", "stack"), sure=False),
    Columns(("pid", "tid", "name", "thread name", "STATE", "Blocked"), sure=False),
)
"""Plain `pidin`, the same without priorities, `pidin mem` and `pidin threads`. Any other needs its header."""
_NEVER_ON_A_NUMBER = {"NANOSLEEP", "CONDVAR", "INTR", "SIGWAITINFO", "SIGSUSPEND"}
_NEVER_ON_ZERO = {"SEND", "REPLY", "JOIN", "MUTEX", "READY", "RUNNING"}
_ROW_START = re.compile(r"\s*\d+(?:\s+|\s*\|\s*)(?:\d+(?:\s+|\s*\|\s*)\S|\S+\s*\|)", re.A)
_ELLIPSIS = re.compile(r"(?i)\s*[\[<(]?\s*(?:\.{3,}|…|⋮|snip|cut\b|.{0,40}\b(?:omitted|truncated|snipped))")


@dataclass
class Listing:
    """The rows that one pidin command printed."""

    columns: Columns
    has_header: bool
    command: PidinCommand | None = None
    threads: dict[tuple[int, int], Thread] = field(default_factory=dict)
    processes: dict[int, Process] = field(default_factory=dict)
    descriptors: dict[int, list[Descriptor]] = field(default_factory=dict)
    misread: bool = False
    """It has no header, and its last column has turned out not to be Blocked."""
    has_gaps: bool = False
    """Some of its rows could not be read, or somebody marked that they left rows out."""

    def add(self, row: Row, pid: int, tid: int | None) -> None:
        if pid not in self.processes:
            self.processes[pid] = read_process(row, pid)
        if tid is not None:
            thread = self.threads[pid, tid] = read_thread(row, pid, tid, self.processes[pid].name)
            if self.columns in WITHOUT_HEADER and (thread.blocked_on or "").isdigit():
                self.misread |= self._cannot_be_blocked(thread)

    def add_descriptor(self, line: str) -> bool:
        descriptor = self.columns.names == ["pid", "name"] and self.processes and read_descriptor(line)
        if descriptor:
            self.descriptors.setdefault(next(reversed(self.processes)), []).append(descriptor)
        return bool(descriptor)

    def _cannot_be_blocked(self, thread: Thread) -> bool:
        """Whether the last column must be a CPU's number, as in `pidin sched`, and not Blocked."""
        if thread.state in _NEVER_ON_A_NUMBER or (
            thread.state in _NEVER_ON_ZERO and thread.blocked_on == "0"
        ):
            return True
        return bool(self.command and self.command.may_lack_blocked) and self.columns is WITHOUT_HEADER[0]


@dataclass
class Listings:
    found: list[Listing] = field(default_factory=list)
    unread_lines: list[int] = field(default_factory=list)
    """The numbers of lines that begin like rows but fit no columns."""


def read_listings(lines: Iterable[str]) -> Listings:
    listings = Listings()
    current: Listing | None = None
    command: PidinCommand | None = None
    for number, line in enumerate(lines, 1):
        if columns := read_header(line):
            listings.found.append(current := Listing(columns, has_header=True, command=command))
        elif current and current.add_descriptor(line):
            continue
        elif holder := _add_row(line, current, command):
            if holder is not current:
                listings.found.append(current := holder)
        elif prompt := PROMPT.match(line):
            current, command = None, read_command(prompt[1] or "")
        elif _ROW_START.match(line) and not (current and line.startswith("\t\t")):
            listings.unread_lines.append(number)
            if current:
                current.has_gaps = True
        elif current and _ELLIPSIS.match(line):
            current.has_gaps = True
    return listings


def _add_row(line: str, current: Listing | None, command: PidinCommand | None) -> Listing | None:
    """Adds `line` to `current` or to a new listing, and returns that one. Returns None if it is no row."""
    for columns in (current.columns, *WITHOUT_HEADER) if current else WITHOUT_HEADER:
        row = columns.split(line)
        if not row or not (identity := identify(row)):
            continue
        # A thread that comes again begins the next snapshot of a loop whose headers grep took out.
        if current is None or columns is not current.columns or identity in current.threads:
            current = Listing(columns, has_header=False, command=command)
        current.add(row, *identity)
        return current
    return None
