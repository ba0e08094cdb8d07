"""Collects the verdicts of a suite as they come, and tells the screens."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import Problem
from qnx_workbench.model.events import SuiteChanged
from qnx_workbench.model.results.suites import (
    FAILURES,
    MAX_SHOWN_CASES,
    CaseResult,
    Counts,
    RunningCase,
    SuiteState,
)
from qnx_workbench.suites.plan import Entry, Group
from qnx_workbench.suites.summary import worst_first
from qnx_workbench.workflows.suites.causes import Places

SHORTEST_PERIOD_S = 0.25
LONGEST_PERIOD_S = 5
MAX_SHOWN_MEANWHILE = 20
MAX_EXPLAINED = 20
"""How many crashes and hangs of one call get their cores read."""


class Verdicts:
    """One verdict for each entry. Of several, it keeps the first failure, with its evidence."""

    def __init__(self, host: Host, state: SuiteState, repeat: int) -> None:
        self.state = state
        self.warnings: list[str] = []
        self.lost_during: dict[Entry, list[str]] = {}
        """The targets whose links were lost while an entry ran."""
        self._host = host
        self._repeat = repeat
        self._chosen: Sequence[Entry] = ()
        self._cases: dict[Entry | Group, CaseResult] = {}
        self._runs = Counter[Entry | Group]()
        self._failed_runs = Counter[Entry | Group]()
        self._running: dict[object, RunningCase] = {}
        self._explained = 0
        self._timer: asyncio.TimerHandle | None = None
        host.publish(SuiteChanged(state))

    def begin(self, chosen: Sequence[Entry]) -> None:
        self._chosen = chosen
        self.state = replace(self.state, phase="running", total=len(chosen) * self._repeat)
        self._publish()

    def note_running(self, worker: object, name: str | None, target: str) -> None:
        if name:
            self._running[worker] = RunningCase(name=name, target=target, since=time.time())
        else:
            self._running.pop(worker, None)
        self._publish_soon()

    def has_failed(self, subject: Entry | Group) -> bool:
        return self._failed_runs[subject] > 0

    def has_hung(self, entry: Entry) -> bool:
        return entry in self._cases and self._cases[entry].outcome == "timeout"

    def is_sure(self, entry: Entry) -> bool:
        """Returns whether an entry has all its verdicts."""
        return self._runs[entry] >= self._repeat or self.has_hung(entry)

    @property
    def has_turns_left(self) -> bool:
        return self._explained < MAX_EXPLAINED

    def duration_s(self, entries: Sequence[Entry]) -> float:
        return sum(self._cases[entry].duration_ms or 0 for entry in entries if entry in self._cases) / 1000

    def find_files(self, places: Places) -> None:
        """Gives each verdict the workspace's path of its file. This blocks."""
        for subject, case in self._cases.items():
            if (
                case.file
                and not case.command
                and (file := places.find(case.file, next(iter(subject.test.argv), ""))) != case.file
            ):
                self._cases[subject] = replace(case, file=file)

    def may_explain(self) -> bool:
        """Takes one of the MAX_EXPLAINED turns."""
        self._explained += 1
        if self._explained == MAX_EXPLAINED + 1:
            self.warnings.append(f"Only the first {MAX_EXPLAINED} crashes and hangs were explained.")
        return self._explained <= MAX_EXPLAINED

    def record(self, subject: Entry | Group, case: CaseResult) -> None:
        """Notes a verdict. That of a group is on what its program did outside its cases."""
        earlier = self._cases.get(subject)
        if earlier is None or _weight(case) > _weight(earlier):
            self._cases[subject] = case
        self._runs[subject] += 1
        self._failed_runs[subject] += case.outcome in FAILURES
        self._publish_soon()

    def take_back(self, entry: Entry) -> None:
        """Withdraws a pass that the end of its process has put in doubt."""
        self._runs[entry] -= 1
        if not self._runs[entry]:
            del self._cases[entry]

    def cases(self) -> list[CaseResult]:
        """Returns every verdict so far, in the order of the suite."""
        subjects = (*self._chosen, *(subject for subject in self._cases if isinstance(subject, Group)))
        return [self._with_runs(subject) for subject in subjects if subject in self._cases]

    def settle_rest(self, case_for: Callable[[Entry], CaseResult]) -> None:
        """Gives a result to each entry that still lacks a verdict. None may then pass for lack of running."""
        for entry in self._chosen:
            if not self.is_sure(entry) and not (entry in self._cases and self._cases[entry].is_bad):
                self._cases[entry] = case_for(entry)

    def end(self, summary: str | None, problem: Problem | None = None) -> None:
        phase: Literal["stopped", "finished"] = "stopped" if problem else "finished"
        self._running.clear()
        self.state = replace(self.state, phase=phase, summary=summary, problem=problem, ended_at=time.time())
        self._publish()

    def _with_runs(self, subject: Entry | Group) -> CaseResult:
        case = self._cases[subject]
        if self._repeat == 1 or not case.is_bad or isinstance(subject, Group):
            return case
        return replace(case, runs=self._runs[subject], failed_runs=self._failed_runs[subject])

    def _publish_soon(self) -> None:
        if not self._timer and not self.state.ended_at:
            # Each event is journaled, so a long suite sends them less often.
            period_s = min(
                max(SHORTEST_PERIOD_S, (time.time() - self.state.started_at) / 100), LONGEST_PERIOD_S
            )
            self._timer = asyncio.get_running_loop().call_later(period_s, self._publish)

    def _publish(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, cases = None, self.cases()
        shown = worst_first(cases)[:MAX_SHOWN_CASES]
        if not self.state.ended_at:
            shown = [case for case in shown[:MAX_SHOWN_MEANWHILE] if case.is_bad]
        self.state = replace(
            self.state,
            counts=Counts.of(case.outcome for case in cases),
            done=sum(min(self._runs[entry], self._repeat) for entry in self._chosen),
            running=tuple(self._running.values()),
            cases=tuple(
                replace(case, crash=None, diagnosis=None, sanitizer=None) if case.is_bad else case
                for case in shown
            ),
        )
        self._host.publish(SuiteChanged(self.state))
        if not self.state.ended_at:
            so_far = f": {self.state.counts.text}" if cases else ""
            report_progress(f"Tested {self.state.done} of {self.state.total}{so_far}")


def _weight(case: CaseResult) -> int:
    return {"skipped": 0, "passed": 1, "not_run": 2}.get(case.outcome, 3)
