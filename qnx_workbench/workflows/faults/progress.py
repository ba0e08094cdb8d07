"""Tells the screens and the caller how a sweep stands."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.events import SweepChanged
from qnx_workbench.model.results.sweeps import SweepResult, SweepState
from qnx_workbench.model.text import counted
from qnx_workbench.runs.prepared import PreparedRun
from qnx_workbench.workflows.faults.tally import SweepTally
from qnx_workbench.workflows.faults.trial_runs import SweepOptions

MAX_SHOWN_MEANWHILE = 50
"""Every state is journaled, so a sweep that goes on shows only its latest trials besides its bugs."""
MAX_SHOWN = 2000
_STOPPED = Problem("cancelled", "The sweep was stopped.", "Sweep again for the rest.")


@dataclass
class SweepProgress:
    """Keeps one sweep's state. While a trial is run again, only that trial's verdict goes into it."""

    host: Host
    state: SweepState

    @classmethod
    def begin(cls, host: Host, call_id: int, prepared: PreparedRun, options: SweepOptions) -> "SweepProgress":
        target, program = prepared.request.target, prepared.name_of(prepared.request.main)
        state = SweepState(
            id=call_id, target=target, program=program, paths=options.paths, started_at=time.time()
        )
        return cls(host, state)

    def _change(self, **changes: Any) -> None:
        self.state = replace(self.state, **changes)
        self.host.publish(SweepChanged(self.state))

    def preparing(self, text: str) -> None:
        report_progress(text)
        if not self.state.ended_at:
            self._change(doing=text)

    def trying(self, scenario: str, planned: int, tally: SweepTally) -> None:
        failures = tally.bugs(accepted=False)
        report_progress(
            f"Trial {tally.count + 1} of {planned}, {counted(len(failures), 'bug')} so far: {scenario}"
        )
        if not self.state.ended_at:
            self._change(
                doing=scenario,
                done=tally.count,
                planned=planned,
                failures=failures,
                accepted=tally.bugs(accepted=True),
                others=tuple(tally.others[-MAX_SHOWN_MEANWHILE:]),
            )

    def conclude(self, result: SweepResult, tally: SweepTally) -> None:
        if self.state.ended_at:
            trials = [
                replace(trial, scenario=self.state.doing or "") for trial in (*result.failures, *tally.others)
            ]
            latest = {(trial.path, trial.scenario): trial for trial in (*self.state.reruns, *trials)}
            self.state = replace(self.state, reruns=tuple(latest.values()))
            return
        self.state = replace(
            self.state,
            done=tally.count,
            failures=result.failures,
            accepted=result.accepted or (),
            others=tuple(tally.others[-MAX_SHOWN:]),
            summary=result.summary,
            notes=result.notes or (),
        )

    @contextlib.contextmanager
    def ending(self) -> Iterator[None]:
        """Publishes the sweep's end, however the block ends."""
        problem: Problem | None = _STOPPED
        try:
            yield
            problem = None
        except WorkbenchError as error:
            problem = error.problem
            raise
        finally:
            self._change(doing=None, ended_at=time.time(), problem=problem)

    @contextlib.contextmanager
    def rerunning(self, scenario: str) -> Iterator["SweepProgress"]:
        self._change(doing=scenario)
        try:
            yield self
        finally:
            self._change(doing=None)
