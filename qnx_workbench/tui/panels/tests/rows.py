"""The rows of a suite's tree: its programs, the cases that went wrong, and folds for the rest."""

from collections.abc import Hashable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property

from textual.content import Content

from qnx_workbench.model.results.suites import FAILURES, CaseResult, Counts, SuiteState
from qnx_workbench.tui.text.content import cell, concat, joined, spread, styled
from qnx_workbench.tui.text.query import Query
from qnx_workbench.tui.text.suites import counts_line, verdict
from qnx_workbench.tui.text.words import duration

_VERDICT_WIDTH = len("timed out")


@dataclass(frozen=True)
class Fold:
    """A program's row or, with `is_rest`, the row under its failures that stands for its other cases."""

    program: str | None
    cases: Sequence[CaseResult]
    is_open: bool
    is_rest: bool = False

    @cached_property
    def counts(self) -> Counts:
        return Counts.of(case.outcome for case in self.cases)


Row = Fold | CaseResult


def identity_of(row: Row) -> Hashable:
    return (row.program, row.is_rest) if isinstance(row, Fold) else row.full_name


def _rank(case: CaseResult) -> int:
    return 0 if case.outcome in FAILURES else 1 if case.is_bad else 2


def _matches(query: Query, case: CaseResult) -> bool:
    return query.matches(f"{case.full_name} {verdict(case)[0]} {case.place} {case.message or ''}")


def rows_of(suite: SuiteState, toggled: Set[Hashable], query: Query | None) -> Iterator[Row]:
    """Yields the tree, failures first. A fold starts open only over failures, or over what a filter found."""
    programs: dict[str | None, list[CaseResult]] = {}
    for case in sorted(suite.cases, key=_rank):
        if not query or _matches(query, case):
            programs.setdefault(case.program, []).append(case)
    for program, cases in programs.items():
        first = cases if query else [case for case in cases if case.is_bad]
        yield (head := Fold(program, cases, bool(first) != ((program, False) in toggled)))
        if not head.is_open:
            continue
        yield from first or cases
        if first and (rest := cases[len(first) :]):
            yield (fold := Fold(program, rest, (program, True) in toggled, is_rest=True))
            yield from rest if fold.is_open else ()


def line_of(row: Row, suite: SuiteState, width: int) -> Content:
    if isinstance(row, CaseResult):
        word, style = verdict(row)
        repeats = f"{row.failed_runs} of {row.runs}" if row.failed_runs and row.runs else ""
        took = "" if row.duration_ms is None else duration(row.duration_ms / 1000)
        parts = [
            styled(row.name, "bold" if row.is_bad else ""),
            styled(repeats, "$error"),
            styled(row.place.rpartition("/")[2] if row.is_bad else "", "$info"),
        ]
        line = concat(styled("  "), cell(word, _VERDICT_WIDTH, style), joined(parts))
        return spread(line, styled(f" {took}", "$muted"), width)
    arrow = styled("▼ " if row.is_open else "▶ ", "$muted")
    if row.is_rest:
        return concat(styled("  "), arrow, counts_line(row.counts))
    # While it runs, only the failures are known.
    counts = counts_line(row.counts) if suite.ended_at else styled("")
    name = styled(row.program or suite.name, "bold").truncate(max(width // 2, 8), ellipsis=True)
    return arrow + joined([name, counts])
