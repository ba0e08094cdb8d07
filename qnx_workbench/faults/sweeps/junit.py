"""Writes a sweep as JUnit XML, for CI."""

from qnx_workbench.model.results.junit import JUnitCase, junit_document
from qnx_workbench.model.results.sweeps import SweepResult


def as_junit(result: SweepResult, name: str) -> bytes:
    skipped = [(trial.scenario, f"Accepted: {trial.summary}") for trial in result.accepted or ()]
    skipped += [(scenario, "It could not be judged. See the notes.") for scenario in result.not_judged or ()]
    skipped += [(scenario, "The program did not make this request.") for scenario in result.not_reached]
    if result.untried:
        skipped.append((f"{result.untried} more scenarios", "The budget ran out."))
    cases = [
        JUnitCase(
            name=trial.scenario,
            element="failure",
            kind=trial.verdict,
            message=trial.summary,
            text="\n".join([*(trial.stack or ()), *(f"Also {other}" for other in trial.also or ())]),
            duration_ms=trial.duration_ms,
        )
        for trial in result.failures
    ]
    cases += [JUnitCase(name=scenario) for scenario in (*(result.handled or ()), *result.survived)]
    cases += [JUnitCase(name=scenario, element="skipped", message=reason) for scenario, reason in skipped]
    return junit_document({name: cases})
