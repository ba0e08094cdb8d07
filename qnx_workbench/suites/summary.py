"""Sums up a run of tests, and says what to do next."""

import re
from collections import Counter
from collections.abc import Sequence

from qnx_workbench.model.results.suites import CaseResult, Counts, NoVerdict
from qnx_workbench.model.text import counted, sanitise

MAX_NAMED = 3
MAX_CAUSE_CHARACTERS = 240
_VERBS = {"failed": "failed", "crashed": "crashed", "timeout": "timed out", "not_run": "has no verdict"}
_BECAUSE: dict[NoVerdict | None, str] = {
    "link_lost": "The link was lost before {} had a verdict.",
    "fixture_failed": "A fixture failed, so {} did not run.",
    "stopped": "It was stopped before {} had a verdict.",
}
_MISSING_FILE = re.compile(
    r"no such file|(can ?not|could ?n.t|could not|failed to|unable to) (open|read)", re.I
)


def worst_first(cases: Sequence[CaseResult]) -> list[CaseResult]:
    """Sorts by outcome. A case with a cause of its own comes before those that only did not get to run."""
    return sorted(
        cases,
        key=lambda case: (not case.is_bad, case.outcome == "not_run", case.reason not in (None, "exited")),
    )


def summarise(bad: Sequence[CaseResult], counts: Counts, targets: Sequence[str], repeat: int) -> str:
    times = f", {repeat} times each" if repeat > 1 else ""
    parts = [f"{counts.text} on {', '.join(targets)}{times}."]
    if counts.skipped == counts.total:
        parts.append("No test ran.")
    shared = Counter(case.reason for case in bad if case.reason in _BECAUSE)
    parts += [_BECAUSE[reason].format(counted(count, "case")) for reason, count in shared.items()]
    own = [case for case in bad if case.reason not in _BECAUSE]
    parts += [_describe(case, with_cause=case is own[0]) for case in own[:MAX_NAMED]]
    return " ".join(parts)


def _describe(case: CaseResult, *, with_cause: bool) -> str:
    said = f"{case.name} {_VERBS[case.outcome]}"
    if case.runs and case.failed_runs and case.failed_runs < case.runs:
        said = f"{case.name} is flaky: in {case.failed_runs} of {case.runs} runs it {_VERBS[case.outcome]}"
    said += f" at {case.place}" if case.place else ""
    lines = re.sub(r"(?<=[^\s.:])[ \t]*\n", "; ", case.message or "")
    cause = sanitise(" ".join(lines.split()), limit=MAX_CAUSE_CHARACTERS)
    return f"{said}: {cause}{'.' * (cause[-1] not in '.…')}" if with_cause and cause else f"{said}."


def next_step(bad: Sequence[CaseResult], counts: Counts, *, left_data_out: bool) -> str | None:
    if not bad:
        return None if counts.passed else "Check why the tests are skipped or disabled on this target."
    if any(case.reason == "link_lost" for case in bad):
        return "Check the target with target_status, then run the rest with failed_only=true."
    step = "Mend the first failure, then run again with failed_only=true."
    ran = [case for case in bad if case.outcome != "not_run"]
    if ran and (left_data_out or any(_MISSING_FILE.search(f"{case.message} {case.output}") for case in ran)):
        return f"If a test lacks a data file on the target, name it in `files`. {step}"
    if any(case.outcome == "timeout" and case.diagnosis and not case.diagnosis.findings for case in bad[:1]):
        return f"If {bad[0].name} is only slow, raise timeout_s, or the limit that the project sets. {step}"
    return step
