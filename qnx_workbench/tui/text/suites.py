"""Test cases and their counts, as lines."""

from textual.content import Content

from qnx_workbench.model.results.suites import CaseResult, Counts, SuiteOutcome
from qnx_workbench.model.text import without_colours
from qnx_workbench.tui.text.content import Lines, joined, styled, wrap

_BAD = "$error bold"
SUITE_STYLES: dict[SuiteOutcome, str] = {"passed": "$success", "failed": _BAD, "incomplete": "$warning"}
_VERDICTS = {
    "passed": ("passed", "$success"),
    "failed": ("failed", _BAD),
    "crashed": ("crashed", _BAD),
    "timeout": ("timed out", _BAD),
    "skipped": ("skipped", "$muted"),
    "not_run": ("not run", "$warning"),
}
_MOST_CHARACTERS = 1000


def verdict(case: CaseResult) -> tuple[str, str]:
    """Returns what became of a case in a word or two, and the style for that."""
    return ("flaky", _BAD) if 0 < (case.failed_runs or 0) < (case.runs or 0) else _VERDICTS[case.outcome]


def counts_line(counts: Counts) -> Content:
    """Returns the counts that are not zero, each in the style of its verdict."""
    styles = dict(_VERDICTS.values())
    parts = counts.text.split(", ")
    return joined((styled(part, styles.get(part.partition(" ")[2], "$muted")) for part in parts), ", ")


def case_title(case: CaseResult) -> Content:
    return joined([styled(*verdict(case)), styled(case.full_name, "bold"), styled(case.place, "$info")])


def message_lines(case: CaseResult, width: int, most: int) -> Lines:
    """Returns a case's message behind a bar, which tells it from the source that follows."""
    bar = styled("▎", verdict(case)[1])
    return [bar + line for line in printed_lines(case.message, width - 1, most=most)]


def printed_lines(text: str | None, width: int, style: str = "", most: int | None = None) -> Lines:
    """Wraps what a test printed, up to `most` of its lines."""
    said = without_colours(text or "").replace("\r\n", "\n").strip("\n")
    lines = said.split("\n")[:most] if said else []
    return [part for line in lines for part in wrap(styled(line[:_MOST_CHARACTERS], style), width, 2)]
