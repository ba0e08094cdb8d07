"""Attempts: each run of a program, with what had changed in its sources and what came of it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from qnx_workbench.model.calls import Actor
from qnx_workbench.model.changes import Diff

AttemptKind = Literal["run", "build", "sweep", "overwritten"]
"""An `overwritten` one holds the sources that a restore replaced."""
AttemptState = Literal[
    "waiting", "running", "passed", "failed", "crashed", "not_built", "stopped", "denied", "not_run",
    "unknown", "kept",
]  # fmt: skip
FAILURES: frozenset[AttemptState] = frozenset({"failed", "crashed", "not_built"})
REPEATS_TO_MARK = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    """A call that builds or runs a program. `id` is the call's, and is the number that people see."""

    id: int
    at: float
    actor: Actor
    kind: AttemptKind
    program: str
    state: AttemptState
    args: tuple[str, ...] = ()
    purpose: str | None = None
    since: str | None = None
    """What `diff` starts from, such as "run 9"."""
    since_id: int | None = None
    diff: Diff | None = None
    """None if there is nothing to compare with."""
    meanwhile: Diff | None = None
    """For a card that asks again: what has changed since the one before."""
    other_arguments: tuple[str, ...] = ()
    """The names of the arguments that differ from those of the attempt that it is compared with."""
    run_id: str | None = None
    ending: str = ""
    line: str = ""
    """The line of its output, its crash report or its build that matters most."""
    signature: str | None = None
    """Equal for two attempts that failed in the same way."""
    snapshots: Mapping[str, int] = field(default_factory=dict)
    """Where its sources are kept, for each project or file that it is built from."""
    fingerprint: str | None = None
    """Equal for two attempts with the same sources."""
    argument_digests: Mapping[str, str] = field(default_factory=dict)
    earlier: bool | None = None
    """True if it is from before this session. Only screens with control get it."""

    @property
    def name(self) -> str:
        return f"backup {self.id}" if self.kind == "overwritten" else f"{self.kind} {self.id}"

    @property
    def outcome(self) -> str:
        return self.ending or self.state

    @property
    def was_tried(self) -> bool:
        """Whether its sources were built or run, and so are what a later change is measured from."""
        return self.state not in ("waiting", "denied", "not_run", "kept")

    @property
    def is_listed(self) -> bool:
        """Whether it belongs in a list of attempts. The others only tell a card or a call its diff."""
        return self.kind in ("run", "overwritten") and self.state != "not_run"

    def as_left(self) -> "Attempt":
        """Returns it as it stands once its workbench has ended."""
        if self.state == "running":
            return replace(self, state="unknown", ending="end not seen")
        return replace(self, state="not_run", ending="not answered") if self.state == "waiting" else self

    def describe_change(self, most: int = 3) -> str:
        """Returns "ring.c +1 -1 since run 9", "unchanged since run 9", or why there is neither."""
        if self.diff is None:
            return (
                f"first {self.kind}, nothing to compare with"
                if self.snapshots and self.state != "kept"
                else ""
            )
        if self.diff.problem:
            return f"not compared: {self.diff.problem}"
        others = f", with other {', '.join(self.other_arguments)}" if self.other_arguments else ""
        return f"{self.diff.describe(most)} since {self.since}{others}"


@dataclass(frozen=True, slots=True)
class Mark:
    """What an attempt's neighbours show about it, in a word or two, in a few, and in a sentence."""

    kind: Literal["repeated", "undone", "crash_gone"]
    word: str
    label: str
    text: str


def find_marks(attempts: Iterable[Attempt]) -> dict[int, list[Mark]]:
    """Returns the marks of each attempt that has any. `attempts` are in order, and of any programs."""
    programs: dict[str, list[Attempt]] = {}
    for attempt in attempts:
        if attempt.kind == "run" and attempt.was_tried:
            programs.setdefault(attempt.program, []).append(attempt)
    marks: dict[int, list[Mark]] = {}
    for series in programs.values():
        for attempt, mark in (*_repeated(series), *_undone(series), *crashes_gone(series)):
            marks.setdefault(attempt.id, []).append(mark)
    return marks


def _repeated(series: list[Attempt]) -> Iterable[tuple[Attempt, Mark]]:
    """Counts each failure since the program last passed, even with other failures in between."""
    counts = Counter[str]()
    for attempt in series:
        if attempt.state == "passed":
            counts.clear()
        elif attempt.state in FAILURES and attempt.signature:
            counts[attempt.signature] += 1
            if (count := counts[attempt.signature]) >= REPEATS_TO_MARK:
                text = f"It has failed in this way {count} times, with no pass in between."
                yield attempt, Mark("repeated", f"x{count}", f"same failure x{count}", text)


def _undone(series: list[Attempt]) -> Iterable[tuple[Attempt, Mark]]:
    """A change is undone when the sources are again as before it, or one later change reverses its lines."""
    lines = [_net_lines(attempt.diff) for attempt in series]
    for index, attempt in enumerate(series):
        before = series[index - 1].fingerprint if index else None
        if not before or attempt.fingerprint in (None, before):
            continue
        for later, reversal in zip(series[index + 1 :], lines[index + 1 :], strict=True):
            is_reversed = all(
                reversal[line] * count <= -count * count for line, count in lines[index].items()
            )
            if later.fingerprint == before or (lines[index] and is_reversed):
                yield (
                    attempt,
                    Mark("undone", "undone", f"undone in {later.id}", f"Run {later.id} undid this change."),
                )
                yield (
                    later,
                    Mark(
                        "undone", "undo", f"undoes {attempt.id}", f"It undid the change of run {attempt.id}."
                    ),
                )
                break


def _net_lines(diff: Diff | None) -> Counter[tuple[str, str]]:
    """Returns how many copies of each line a whole diff adds to each file, or as a negative, removes."""
    net = Counter[tuple[str, str]]()
    for file in diff.files if diff and not diff.is_cut else ():
        for line in file.hunks.split("\n"):
            if line[:1] in ("+", "-") and line[1:].strip():
                net[file.path, line[1:].strip()] += 1 if line[0] == "+" else -1
    return Counter({line: count for line, count in net.items() if count})


def crashes_gone(series: list[Attempt]) -> Iterable[tuple[Attempt, Mark]]:
    """Yields the attempts of one program whose crash its later runs no longer have."""
    for index, attempt in enumerate(series):
        later = series[index + 1 :] if attempt.state == "crashed" else []
        if any(other.signature == attempt.signature for other in later):
            continue
        # A run that was stopped, or had other arguments, may never have come to the place.
        alike = (
            one for one in later if (one.kind, one.argument_digests) == ("run", attempt.argument_digests)
        )
        if ended := next((other for other in alike if other.state in ("passed", "failed")), None):
            text = f"Run {ended.id} did not have this crash, and no run has had it since."
            if attempt.fingerprint and ended.fingerprint == attempt.fingerprint:
                text += " Its sources were the same, so the crash may come back."
                yield attempt, Mark("crash_gone", "gone?", "gone with no change", text)
            else:
                yield attempt, Mark("crash_gone", "gone", f"gone since run {ended.id}", text)
