"""Merges successive pidin listings, of which a later one may show only some threads."""

from collections.abc import Iterable
from dataclasses import replace

from qnx_workbench.model.threads import Process, SystemSample, Thread
from qnx_workbench.platforms.qnx.pidin.commands import PidinCommand
from qnx_workbench.platforms.qnx.pidin.listings import Listing
from qnx_workbench.waits.findings import find
from qnx_workbench.waits.graph import PROCNTO, Key, key_of

SAMPLES_KEPT = 12
_SHELLS = ("sh", "ksh", "bash")


class ThreadRows:
    """Keeps each thread's rows, oldest first, since only its own rows confirm what it waits for."""

    def __init__(self) -> None:
        self.saw_whole_system = False
        self.outdated: set[Key] = set()
        """Threads whose earlier rows were dropped, since with later rows they would make up a finding."""
        self.vanished: set[Key] = set()
        """Deadlocked threads that a later listing lacks, with no sign of whether it was cut."""
        self._rows: dict[Key, list[Thread]] = {}
        self._processes: dict[int, Process] = {}
        self._listed_whole: set[int] = set()
        self._by_command: dict[PidinCommand, Listing] = {}
        self._moment: dict[Key, Thread] = {}
        """The rows of the latest listings that have no thread in common, as they were printed."""

    def add(self, listing: Listing) -> None:
        # pidin lists itself, so where it did before, a listing without it has lost its end.
        is_cut = _lists_pidin(self._processes.values()) and not _lists_pidin(listing.processes.values())
        seems_whole = _is_whole_system(listing, has_seen_procnto=PROCNTO in self._processes)
        is_whole = seems_whole and not ((is_cut or listing.has_gaps) and self._rows)
        gone = self._gone(listing, is_whole)
        if not listing.command and any(self._rows[key][-1].waits_for for key in gone):
            deadlocks = (keys for kind, keys in _findings_in(self._latest()) if kind == "deadlock")
            self.vanished |= gone & set().union(*deadlocks)
        self.vanished -= listing.threads.keys()
        for key in gone:
            del self._rows[key]
        if is_whole or self._moment.keys() & listing.threads.keys():
            self._moment = {}
        self._moment |= listing.threads
        has_news = any(self._has_changed(thread) for thread in listing.threads.values())
        may_mislead = has_news and (
            self._rows.keys() != self._moment.keys() or "prio" not in listing.columns.names
        )
        before = _findings_in(self._latest()) if may_mislead else set()
        for key, thread in listing.threads.items():
            rows = self._rows.setdefault(key, [])
            rows[:] = [*rows[1 - SAMPLES_KEPT :], _completed(thread, rows[-1]) if rows else thread]
        if may_mislead:
            self._undo_findings_not_in(before | _findings_in(self._moment.values()))
        self._processes |= listing.processes
        self._note_coverage(listing, is_whole)

    def samples(self) -> list[SystemSample]:
        """Returns samples, oldest first. They line up so that the newest has every thread's newest row."""
        keys = sorted(self._rows)
        pids = sorted({pid for pid, _ in keys})
        depth = max(map(len, self._rows.values()), default=1)
        return [
            SystemSample(
                taken_at=0,
                threads=tuple(self._rows[key][-age] for key in keys if len(self._rows[key]) >= age),
                processes=tuple(self._processes[pid] for pid in pids),
                excerpt=not self._listed_whole.issuperset(pids),
            )
            for age in range(depth, 0, -1)
        ]

    def _gone(self, listing: Listing, is_whole: bool) -> set[Key]:
        """Returns the threads that `listing` would have shown, were they still as they had been."""
        command = listing.command
        covered: Iterable[Key] = ()
        if is_whole:
            covered = self._rows
        elif command and command.process and not command.is_filtered and not listing.has_gaps:
            named = {
                pid for pid, known in self._processes.items() if command.process in (str(pid), known.name)
            }
            covered = [key for key in self._rows if key[0] in named or key[0] in listing.processes]
        elif command and command.is_filtered and command in self._by_command and not listing.has_gaps:
            covered = self._by_command[command].threads
        return (self._rows.keys() & covered) - listing.threads.keys()

    def _note_coverage(self, listing: Listing, is_whole: bool) -> None:
        command = listing.command
        if command:
            self._by_command[command] = listing
        if is_whole:
            self.saw_whole_system, self.outdated = True, set()
            self._listed_whole.clear()
        # procnto always has threads in RECEIVE, which are the first that a filter would drop.
        procnto = _states_of_procnto(listing)
        seems_unfiltered = is_whole and listing.has_header and ("RECEIVE" in procnto or not procnto)
        is_unfiltered = (
            not command.is_filtered and (is_whole or command.process) if command else seems_unfiltered
        )
        if is_unfiltered and not listing.has_gaps:
            self._listed_whole |= listing.processes.keys()
        self.outdated -= listing.threads.keys()
        self._listed_whole -= {pid for pid, _ in self.outdated}

    def _has_changed(self, thread: Thread) -> bool:
        """Returns whether a thread differs from its previous row, or was not in an earlier full listing."""
        rows = self._rows.get(key_of(thread))
        if rows is None:
            return self.saw_whole_system or thread.pid in self._listed_whole
        return _completed(thread, rows[-1]) != rows[-1]

    def _latest(self) -> list[Thread]:
        return [rows[-1] for rows in self._rows.values()]

    def _undo_findings_not_in(self, real: set[tuple[str, frozenset[Key]]]) -> None:
        for _, keys in _findings_in(self._latest()) - real:
            for key in keys & self._rows.keys():
                if key in self._moment:
                    self._rows[key][-1] = self._moment[key]
                else:
                    del self._rows[key]
                    self.outdated.add(key)


def _is_whole_system(listing: Listing, *, has_seen_procnto: bool) -> bool:
    """Whether it shows all that its login sees. One that is not root sees pidin and a shell, no procnto."""
    command = listing.command
    if command and (command.is_filtered or command.process):
        return False
    if PROCNTO in listing.processes:
        return listing.has_header or (len(_states_of_procnto(listing)) > 1 and len(listing.processes) > 1)
    names = {process.name for process in listing.processes.values()}
    return not has_seen_procnto and listing.has_header and "pidin" in names and not names.isdisjoint(_SHELLS)


def _lists_pidin(processes: Iterable[Process]) -> bool:
    return any(process.name == "pidin" for process in processes)


def _states_of_procnto(listing: Listing) -> set[str]:
    return {thread.state for thread in listing.threads.values() if thread.pid == PROCNTO}


def _completed(thread: Thread, earlier: Thread) -> Thread:
    """Returns `thread` with the columns that only its earlier row has."""
    if thread.priority is None and earlier.priority is not None:
        thread = replace(thread, priority=earlier.priority, policy=earlier.policy)
    if thread.thread_name is None and earlier.thread_name:
        thread = replace(thread, thread_name=earlier.thread_name)
    return thread


def _findings_in(threads: Iterable[Thread]) -> set[tuple[str, frozenset[Key]]]:
    findings = find([SystemSample(taken_at=0, threads=tuple(threads), excerpt=True)])
    return {(finding.kind, frozenset(map(key_of, finding.threads))) for finding in findings}
