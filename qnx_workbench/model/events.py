"""What happens in a session. An event carries the whole new state of one thing."""

from dataclasses import dataclass

from qnx_workbench.model.attempts import Attempt
from qnx_workbench.model.builds import BuildResult
from qnx_workbench.model.calls import Actor, Attention, CallRecord, Note, Policy, Question, Step, Visit
from qnx_workbench.model.changes import Save
from qnx_workbench.model.crashes import CrashReport
from qnx_workbench.model.debugging import DebugSession
from qnx_workbench.model.errors import Problem
from qnx_workbench.model.faults import ShimStatus
from qnx_workbench.model.results.suites import SuiteState
from qnx_workbench.model.results.sweeps import SweepState
from qnx_workbench.model.runs import RunSummary
from qnx_workbench.model.targets import TargetInfo


@dataclass(frozen=True, slots=True)
class CallChanged:
    call: CallRecord


@dataclass(frozen=True, slots=True)
class TargetChanged:
    target: TargetInfo


@dataclass(frozen=True, slots=True)
class TargetRemoved:
    name: str


@dataclass(frozen=True, slots=True)
class BuildChanged:
    """A build began (no `result` and no `problem`) or ended."""

    path: str
    at: float
    result: BuildResult | None = None
    problem: Problem | None = None
    call_id: int | None = None


@dataclass(frozen=True, slots=True)
class RunChanged:
    run: RunSummary


@dataclass(frozen=True, slots=True)
class CrashDetected:
    """A core, with its report or the reason why there is none. `id` is its run's id, or its path."""

    id: str
    at: float
    target: str | None
    program: str
    report: CrashReport | None = None
    problem: Problem | None = None
    earlier: bool | None = None
    """True if it happened before this session. Only screens get it, and it is no news."""

    @property
    def run_id(self) -> str:
        """Its run's id, if it has a run. The crash of a child has an id below that."""
        return self.id.partition("/")[0]


@dataclass(frozen=True, slots=True)
class DebugChanged:
    session: DebugSession


@dataclass(frozen=True, slots=True)
class SuiteChanged:
    suite: SuiteState


@dataclass(frozen=True, slots=True)
class ShimChanged:
    shim: ShimStatus


@dataclass(frozen=True, slots=True)
class SweepChanged:
    sweep: SweepState


@dataclass(frozen=True, slots=True)
class PolicyChanged:
    policy: Policy


@dataclass(frozen=True, slots=True)
class ClientsChanged:
    clients: tuple[Actor, ...]


@dataclass(frozen=True, slots=True)
class VisitChanged:
    visit: Visit


@dataclass(frozen=True, slots=True)
class NoteChanged:
    note: Note


@dataclass(frozen=True, slots=True)
class QuestionChanged:
    question: Question


@dataclass(frozen=True, slots=True)
class AttemptChanged:
    attempt: Attempt


@dataclass(frozen=True, slots=True)
class Saved:
    save: Save


@dataclass(frozen=True, slots=True)
class SteppedIn:
    step: Step


@dataclass(frozen=True, slots=True)
class AttentionChanged:
    attention: Attention


Event = (
    CallChanged
    | TargetChanged
    | TargetRemoved
    | BuildChanged
    | RunChanged
    | CrashDetected
    | DebugChanged
    | SuiteChanged
    | ShimChanged
    | SweepChanged
    | PolicyChanged
    | ClientsChanged
    | VisitChanged
    | NoteChanged
    | QuestionChanged
    | AttemptChanged
    | Saved
    | SteppedIn
    | AttentionChanged
)


def is_earlier(event: Event) -> bool:
    """Returns whether an event tells of a run, a crash or an attempt from before this session."""
    if isinstance(event, AttemptChanged):
        return bool(event.attempt.earlier)
    if isinstance(event, RunChanged):
        return bool(event.run.earlier)
    return isinstance(event, CrashDetected) and bool(event.earlier)


@dataclass(frozen=True, slots=True)
class Update:
    """Events for a screen, up to number `cursor`. A `snapshot` replaces all that it knew."""

    events: tuple[Event, ...]
    cursor: int
    snapshot: bool = False
