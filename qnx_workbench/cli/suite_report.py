"""A run of tests as text for a terminal."""

import os
from collections.abc import Iterator
from pathlib import Path

from qnx_workbench.cli.run_report import render_coverage, render_crash, render_diagnosis
from qnx_workbench.model.results.suites import CaseResult, SuiteResult
from qnx_workbench.model.text import without_colours

MAX_OUTPUT_LINES = 20
_OUTCOMES = {"passed": "ok", "failed": "FAILED", "incomplete": "INCOMPLETE"}
_VERDICTS = {"timeout": "timed out", "not_run": "has no verdict"}


def render_suite(suite: SuiteResult, root: Path, *, is_shared: bool) -> str:
    """Returns each failure with its cause. The counts come last, where the eye is."""
    lines = [line for case in suite.failures for line in (*_case(case, root), "")]
    if suite.failures_omitted:
        lines.append(f"… and {suite.failures_omitted:,} more, which a JUnit report lists.")
    lines += render_coverage(suite.coverage) if suite.coverage else ()
    # Only the summary tells how several targets fared. It has the coverage's figures too.
    lines += [suite.summary] if is_shared else [suite.coverage.summary] if suite.coverage else []
    lines += [f"warning: {warning}" for warning in suite.warnings or ()]
    lines += [f"JUnit report: {_from_here(root / suite.junit)}"] if suite.junit else []
    return "\n".join([*lines, f"{_OUTCOMES[suite.outcome]}: {suite.counts.text} in {suite.duration_s:.1f} s"])


def _from_here(path: Path) -> str:
    """Returns a path that opens from the current folder, which need not be the workspace."""
    return str(path.relative_to(here) if path.is_relative_to(here := os.getcwd()) else path)


def _case(case: CaseResult, root: Path) -> Iterator[str]:
    """Yields a line in the compiler's layout, which editors can follow, and under it the cause."""
    place = f"{_from_here(root / case.place)}: " if case.place else ""
    repeats = f" in {case.failed_runs:,} of {case.runs:,} runs" if case.runs and case.failed_runs else ""
    where = f" on {case.target}" if case.target else ""
    yield f"{place}error: {case.full_name} {_VERDICTS.get(case.outcome, case.outcome)}{repeats}{where}"
    yield from (f"  {line}".rstrip() for line in _cause(case))


def _cause(case: CaseResult) -> Iterator[str]:
    yield from _lines(case.message)
    yield from render_crash(case.crash)
    yield from render_diagnosis(case.diagnosis) if case.diagnosis else ()
    untold = (report for report in case.sanitizer or () if report.summary not in (case.message or ""))
    yield from (f"{report.tool}: {report.summary}" for report in untold)
    printed = _lines(case.output)
    yield from ["| …"] if len(printed) > MAX_OUTPUT_LINES else []
    yield from (f"| {line}" for line in printed[-MAX_OUTPUT_LINES:])


def _lines(text: str | None) -> list[str]:
    return without_colours(text or "").strip("\r\n").splitlines()
