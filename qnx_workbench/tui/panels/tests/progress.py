"""The lines over a suite's tree: how far it has come, and what runs where."""

import time
from collections.abc import Mapping
from typing import Any

from qnx_workbench.model.results.suites import SuiteState
from qnx_workbench.model.text import counted
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import (
    BLANK,
    Lines,
    at_most,
    badge,
    cell,
    concat,
    joined,
    progress_bar,
    spread,
    styled,
    wrap,
)
from qnx_workbench.tui.text.suites import SUITE_STYLES, counts_line
from qnx_workbench.tui.text.words import duration, explained, stopwatch


def state_of(suite: SuiteState) -> tuple[str, str]:
    """Returns how a suite stands in a word, and its style. One that was cut short has never passed."""
    if suite.phase == "finished":
        return suite.counts.outcome, SUITE_STYLES[suite.counts.outcome]
    if suite.phase != "stopped":
        return suite.phase, "$info"
    return (
        ("error", "$error bold")
        if suite.problem and suite.problem.code != "cancelled"
        else ("stopped", "$warning")
    )


def progress_lines(ui: ScreenState, suite: SuiteState, width: int, room: int) -> Lines:
    """Returns the suite's state and counts, and under them at most `room` lines on what goes on."""
    word, style = state_of(suite)
    parts, now = [badge(word.upper(), style)], time.time()
    if suite.total and suite.phase != "finished":
        bar = progress_bar(suite.done, suite.total, width, is_bad=bool(suite.counts.failures))
        parts += [bar, styled(f"{suite.done:,} of {suite.total:,}")]
    took = stopwatch(now - suite.started_at) if ui.live else ""
    took = duration(suite.ended_at - suite.started_at) if suite.ended_at else took
    counts = counts_line(suite.counts) if suite.counts.total else BLANK
    first, rest = joined([*parts, counts]), []
    if first.cell_length + len(took) >= width:
        first, rest = joined(parts), wrap(counts, width, most=2)
    return [spread(first, styled(took, "$muted"), width), *rest, *_going_on(ui, suite, width, room)]


def result_of(ui: ScreenState, suite: SuiteState) -> Mapping[str, Any] | None:
    call = ui.state.calls.get(suite.id)
    return call.result if call and not call.error else None


def _besides(ui: ScreenState, suite: SuiteState, width: int) -> Lines:
    """Returns a line on what the result has besides its cases, if anything."""
    result = result_of(ui, suite) or {}
    parts = []
    if coverage := result.get("coverage"):
        figure = f"coverage {coverage['percent']:g}%" if coverage.get("lines") else "no coverage"
        parts.append(styled(figure + (", with counts missing" if coverage.get("missing") else "")))
    if warnings := result.get("warnings"):
        parts.append(styled(counted(len(warnings), "warning"), "$warning"))
    hint = styled(f"{ui.key('suite_result')} shows more", "$muted", "suite_result")
    return [joined([*parts, hint]).truncate(width, ellipsis=True)] if parts else []


def _going_on(ui: ScreenState, suite: SuiteState, width: int, room: int) -> Lines:
    if suite.ended_at:
        problem = suite.problem if state_of(suite)[0] == "error" and suite.cases else None
        return at_most(explained(problem, width), room, width) if problem else _besides(ui, suite, width)
    if suite.phase == "preparing":
        return []
    # Those that have run longest may hang. The number of lines is steady, so that the tree stands still.
    running = sorted(suite.running, key=lambda case: case.since)
    count, column = min(room, len(suite.targets)), min(max(map(len, suite.targets), default=0), width // 4)
    lines = []
    for target in sorted(suite.targets, key=lambda name: all(case.target != name for case in running))[
        :count
    ]:
        cases = [case for case in running if case.target == target]
        parts = (
            styled(case.name) + styled(f" {stopwatch(time.time() - case.since)}" if ui.live else "", "$muted")
            for case in cases
        )
        line = concat(cell(target, column, "$muted"), styled("▸ ", "$info"), joined(parts, ", "))
        lines.append(line.truncate(width, ellipsis=True))
    return lines
