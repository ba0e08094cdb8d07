"""The state that events build. The workbench and every screen keep one each."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from qnx_workbench.model import events
from qnx_workbench.model.attempts import Attempt
from qnx_workbench.model.calls import (
    OPEN_STATES,
    Actor,
    Attention,
    CallRecord,
    Note,
    Policy,
    Question,
    Step,
    Visit,
)
from qnx_workbench.model.changes import Save
from qnx_workbench.model.debugging import DebugSession
from qnx_workbench.model.faults import ShimStatus
from qnx_workbench.model.results.suites import SuiteState
from qnx_workbench.model.results.sweeps import SweepState
from qnx_workbench.model.runs import RunSummary
from qnx_workbench.model.targets import TargetInfo

MAX_CALLS = 500
MAX_ATTEMPTS = 200
MAX_DEBUG_SESSIONS = 20
MAX_SUITES = 10
MAX_SWEEPS = 10
MAX_OF_EACH_OTHER_KIND = 100

K = TypeVar("K")
V = TypeVar("V")
E = TypeVar("E", RunSummary, events.CrashDetected, Attempt)


@dataclass
class SessionState:
    """The latest state of each thing, in order of first appearance. What does not fit is in the journal.

    Earlier runs, crashes and attempts stand first, the oldest leading, however late they arrive.
    """

    targets: dict[str, TargetInfo] = field(default_factory=dict)
    calls: dict[int, CallRecord] = field(default_factory=dict)
    runs: dict[str, RunSummary] = field(default_factory=dict)
    crashes: dict[str, events.CrashDetected] = field(default_factory=dict)
    debugged: dict[str, DebugSession] = field(default_factory=dict)
    suites: dict[int, SuiteState] = field(default_factory=dict)
    shims: dict[str, ShimStatus] = field(default_factory=dict)
    sweeps: dict[int, SweepState] = field(default_factory=dict)
    notes: dict[int, Note] = field(default_factory=dict)
    questions: dict[int, Question] = field(default_factory=dict)
    visits: dict[str, Visit] = field(default_factory=dict)
    attempts: dict[int, Attempt] = field(default_factory=dict)
    saves: dict[int, Save] = field(default_factory=dict)
    steps: dict[int, Step] = field(default_factory=dict)
    attention: Attention = field(default_factory=Attention)
    build: events.BuildChanged | None = None
    policy: Policy = field(default_factory=Policy)
    clients: tuple[Actor, ...] = ()

    @property
    def waiting(self) -> list[CallRecord]:
        """The calls that wait for the person, oldest first, and those that are kept for a retry."""
        kept, reading = self.attention.kept, self.attention.reading
        return [
            call
            for call in self.calls.values()
            # One that its client cancels while the person reads it is about to be kept.
            if call.state == "waiting"
            or (
                call.tool != "ask_human"
                and (call.id in kept or (call.state == "cancelling" and call.request_id in reading))
            )
        ]

    def runs_of(self, call: CallRecord) -> list[RunSummary]:
        """Returns the runs that a call started, without their services."""
        return [run for run in self.runs.values() if run.call_id == call.id and not run.service_of]

    def attempt_of(self, run_id: str | None) -> Attempt | None:
        """Returns the attempt that a run belongs to, also as a service or as a trial of a sweep."""
        if (run := self.runs.get(run_id or "")) and run.call_id in self.attempts:
            return self.attempts[run.call_id or 0]
        return next(
            (attempt for attempt in self.attempts.values() if run_id and attempt.run_id == run_id), None
        )

    def failed_services(self, run: RunSummary) -> list[RunSummary]:
        """Returns the services of a run that ended badly, and not because they were stopped."""
        services = (other for other in self.runs.values() if other.service_of == run.run_id)
        return [
            other for other in services if other.outcome not in (None, "stopped") and other.exit_code != 0
        ]

    def apply(self, event: events.Event) -> None:  # noqa: C901 - one arm for each event
        match event:
            case events.CallChanged(call):
                _keep(self.calls, call.id, call, MAX_CALLS, self._may_forget)
            case events.AttemptChanged(attempt) if attempt.earlier:
                _keep_first(self.attempts, attempt.id, attempt, lambda kept: kept.at, MAX_ATTEMPTS)
            case events.AttemptChanged(attempt):
                self._keep_attempt(attempt)
            case events.Saved(save):
                _keep(self.saves, save.id, save)
            case events.SteppedIn(step):
                _keep(self.steps, step.id, step)
            case events.AttentionChanged(attention):
                self.attention = attention
            case events.RunChanged(run) if run.earlier:
                _keep_first(self.runs, run.run_id, run, lambda kept: kept.started_at)
            case events.RunChanged(run):
                _keep(self.runs, run.run_id, run, may_go=lambda kept: kept.state != "running")
            case events.TargetChanged(target):
                self.targets[target.name] = target
            case events.TargetRemoved(name):
                self.targets.pop(name, None)
            case events.BuildChanged():
                self.build = event
            case events.CrashDetected(earlier=True):
                _keep_first(self.crashes, event.id, event, lambda kept: kept.at)
            case events.CrashDetected():
                _keep(self.crashes, event.id, event)
            case events.DebugChanged(session):
                _keep(self.debugged, session.id, session, MAX_DEBUG_SESSIONS, lambda kept: kept.is_over)
            case events.SuiteChanged(suite):
                _keep(self.suites, suite.id, suite, MAX_SUITES, lambda kept: kept.ended_at is not None)
            case events.ShimChanged(shim):
                _keep(self.shims, shim.id, shim)
            case events.SweepChanged(sweep):
                _keep(self.sweeps, sweep.id, sweep, MAX_SWEEPS, lambda kept: kept.ended_at is not None)
            case events.NoteChanged(note):
                _keep(self.notes, note.id, note)
            case events.QuestionChanged(question):
                _keep(self.questions, question.id, question)
            case events.VisitChanged(visit):
                _keep(self.visits, visit.actor.id, visit)
            case events.PolicyChanged(policy):
                self.policy = policy
            case events.ClientsChanged(clients):
                self.clients = clients

    def _may_forget(self, call: CallRecord) -> bool:
        return call.state not in OPEN_STATES and call.id not in (*self.attention.kept, *self.attention.missed)

    def _keep_attempt(self, attempt: Attempt) -> None:
        """Keeps an attempt. Those that never ran go first, since an agent that is refused makes many."""
        has_unrun = any(kept.state == "not_run" for kept in self.attempts.values())
        _keep(
            self.attempts,
            attempt.id,
            attempt,
            MAX_ATTEMPTS,
            lambda kept: kept.state == "not_run" or not has_unrun,
        )

    def as_events(self) -> tuple[events.Event, ...]:
        """Returns the events that build an equal state from an empty one."""
        return (
            events.PolicyChanged(self.policy),
            events.ClientsChanged(self.clients),
            events.AttentionChanged(self.attention),
            *map(events.TargetChanged, self.targets.values()),
            *map(events.CallChanged, self.calls.values()),
            *map(events.RunChanged, self.runs.values()),
            *self.crashes.values(),
            *map(events.DebugChanged, self.debugged.values()),
            *map(events.SuiteChanged, self.suites.values()),
            *map(events.ShimChanged, self.shims.values()),
            *map(events.SweepChanged, self.sweeps.values()),
            *map(events.NoteChanged, self.notes.values()),
            *map(events.QuestionChanged, self.questions.values()),
            *map(events.VisitChanged, self.visits.values()),
            *map(events.AttemptChanged, self.attempts.values()),
            *map(events.Saved, self.saves.values()),
            *map(events.SteppedIn, self.steps.values()),
            *([self.build] if self.build else []),
        )


def _keep(
    kept: dict[K, V], key: K, value: V, most: int = MAX_OF_EACH_OTHER_KIND, may_go: Callable[[V], bool] = bool
) -> None:
    kept[key] = value
    if len(kept) > most and (oldest := next((old for old in kept if may_go(kept[old])), None)) is not None:
        del kept[oldest]


def _keep_first(
    kept: dict[K, E], key: K, earlier: E, time_of: Callable[[E], float], most: int = MAX_OF_EACH_OTHER_KIND
) -> None:
    """Puts an earlier thing before those of this session. It never takes the place of one of them."""
    if kept.get(key, earlier).earlier:
        kept[key] = earlier
        ordered = sorted(kept.items(), key=lambda item: time_of(item[1]) if item[1].earlier else math.inf)
        kept.clear()
        for index, (name, value) in enumerate(ordered):
            if not value.earlier or len(ordered) - index <= most:
                kept[name] = value
