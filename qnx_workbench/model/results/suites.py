"""Test cases and their verdicts: what `run_tests` answers, and what screens show meanwhile."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from qnx_workbench.model.changes import Changes
from qnx_workbench.model.crashes import CrashReport
from qnx_workbench.model.diagnosis import Diagnosis
from qnx_workbench.model.errors import Problem
from qnx_workbench.model.runs import Coverage
from qnx_workbench.model.sanitizers import SanitizerReport
from qnx_workbench.model.wire import internal

CaseOutcome = Literal["passed", "failed", "crashed", "timeout", "skipped", "not_run"]
FAILURES: tuple[CaseOutcome, ...] = ("crashed", "timeout", "failed")
NoVerdict = Literal[
    "exited", "link_lost", "no_cases", "fixture_failed", "not_started", "output_cut", "stopped"
]
"""Why a case is `not_run`. `exited` means that it ended its program with status 0 before it had a verdict."""
SuiteOutcome = Literal["passed", "failed", "incomplete"]
"""`incomplete`: nothing failed, but some case has no verdict, or all were skipped."""

MAX_SHOWN_CASES = 5000


@dataclass(frozen=True, slots=True, kw_only=True)
class Counts:
    passed: int
    failed: int
    crashed: int
    timeout: int
    skipped: int
    not_run: int

    @classmethod
    def of(cls, outcomes: Iterable[CaseOutcome]) -> "Counts":
        counted = Counter[str](outcomes)
        return cls(**{name: counted[name] for name in cls.__dataclass_fields__})

    @property
    def failures(self) -> int:
        return self.failed + self.crashed + self.timeout

    @property
    def total(self) -> int:
        return self.passed + self.failures + self.skipped + self.not_run

    @property
    def outcome(self) -> SuiteOutcome:
        return "failed" if self.failures else "passed" if self.passed and not self.not_run else "incomplete"

    @property
    def text(self) -> str:
        """The counts that are not zero, as in `1 failed, 2 timed out, 40 passed`."""
        named = {
            "failed": self.failed,
            "crashed": self.crashed,
            "timed out": self.timeout,
            "not run": self.not_run,
            "passed": self.passed,
            "skipped": self.skipped,
        }
        return ", ".join(f"{count} {word}" for word, count in named.items() if count) or "no tests"


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseCommand:
    """How to run one case alone, as arguments of `run_start`. Only `binary` is a path of the host's."""

    binary: str
    args: tuple[str, ...]
    cwd: str
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseResult:
    """One case's verdict. `file` and `line` are those of its failure, or else of the case itself."""

    name: str
    outcome: CaseOutcome
    program: str | None = None
    """The test or the program that it is a case of. None for a test that is judged as a whole."""
    file: str | None = None
    """Relative to the workspace, if it lies there."""
    line: int | None = None
    message: str | None = None
    reason: NoVerdict | None = None
    runs: int | None = None
    """With `repeat`: how often it ran, and in `failed_runs` how often it failed."""
    failed_runs: int | None = None
    target: str | None = None
    run_id: str | None = None
    """The run that has its output, its core and its diagnosis. Only a failure keeps one."""
    output: str | None = None
    """The end of what it printed, besides `message`."""
    crash: CrashReport | None = None
    diagnosis: Diagnosis | None = None
    sanitizer: tuple[SanitizerReport, ...] | None = None
    duration_ms: int | None = internal(None)
    crash_id: str | None = internal(None)
    """The `id` of its CrashDetected event."""
    command: CaseCommand | None = internal(None)

    @property
    def full_name(self) -> str:
        """A name that no other case of the suite has, and that `filter` takes."""
        return f"{self.program}/{self.name}" if self.program else self.name

    @property
    def place(self) -> str:
        """`file:line`, as far as it is known."""
        return f"{self.file}:{self.line}" if self.file and self.line else self.file or ""

    @property
    def is_bad(self) -> bool:
        return self.outcome not in ("passed", "skipped")


@dataclass(frozen=True, slots=True, kw_only=True)
class RunningCase:
    name: str
    target: str
    since: float


@dataclass(frozen=True, kw_only=True)
class SuiteState:
    """One call of `run_tests`, as screens show it. `id` is that of the call, which has its arguments."""

    id: int
    name: str
    targets: tuple[str, ...]
    started_at: float
    started_by: str
    phase: Literal["preparing", "running", "finished", "stopped"]
    """`stopped`: the call was cancelled, or failed with `problem`."""
    counts: Counts
    """Of the cases that have ended. With `repeat`, a case counts once."""
    done: int = 0
    total: int = 0
    """How many runs of cases it has to make, of which it has made `done`. 0 until the cases are known."""
    running: tuple[RunningCase, ...] = ()
    cases: tuple[CaseResult, ...] = ()
    """While it runs, the first of those that went wrong. At the end all, or the worst MAX_SHOWN_CASES.

    They have no `crash`, `diagnosis` or `sanitizer`: the crash's event and the run have those.
    """
    summary: str | None = None
    problem: Problem | None = None
    ended_at: float | None = None


@dataclass(frozen=True, kw_only=True)
class SuiteResult:
    summary: str
    outcome: SuiteOutcome
    counts: Counts
    failures: tuple[CaseResult, ...]
    """The cases that failed or have no verdict, failures first."""
    failures_omitted: int | None = None
    duration_s: float
    uploaded_files: int
    """How many files the targets lacked, or had in another version."""
    coverage: Coverage | None = None
    junit: str | None = None
    warnings: tuple[str, ...] | None = None
    host_neutrino: bool | None = None
    changes: Changes | None = None
    next_step: str | None = None
