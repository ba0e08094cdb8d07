"""Writes the verdicts of a suite as JUnit XML, for CI."""

from collections.abc import Sequence
from itertools import groupby

from qnx_workbench.model.results.junit import JUnitCase, junit_document
from qnx_workbench.model.results.suites import CaseResult


def as_junit(cases: Sequence[CaseResult], name: str) -> bytes:
    """A case with no verdict is an `error`, since CI would show a skipped one as fine."""
    by_program = sorted(cases, key=lambda case: case.program or "")
    groups = groupby(by_program, key=lambda case: case.program or name)
    suites: dict[str, list[JUnitCase]] = {}
    for program, its in groups:
        suites.setdefault(program, []).extend(map(_as_case, its))
    return junit_document(suites)


def _as_case(case: CaseResult) -> JUnitCase:
    frames = case.crash.frames if case.crash else ()
    stack = [f"{frame.label} {frame.file or ''}:{frame.line or ''}".removesuffix(" :") for frame in frames]
    return JUnitCase(
        name=case.name,
        element={"passed": None, "skipped": "skipped", "not_run": "error"}.get(case.outcome, "failure"),
        kind=case.reason or case.outcome,
        message=(case.message or "").partition("\n")[0],
        text="\n".join(filter(None, [case.place, case.message, *stack])),
        output=case.output,
        duration_ms=case.duration_ms,
        file=case.file,
        line=case.line,
    )
