"""The lines over a sweep's table: how far it has come, and what it has found."""

import time
from collections import Counter

from textual.content import Content

from qnx_workbench.model.results.sweeps import SweepState
from qnx_workbench.model.text import counted
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import (
    BLANK,
    Lines,
    at_most,
    badge,
    fit,
    joined,
    paragraph,
    progress_bar,
    spread,
    styled,
    wrap,
)
from qnx_workbench.tui.text.sweeps import is_decided, verdict_word
from qnx_workbench.tui.text.words import duration, explained, on_one_line, stopwatch


def state_of(sweep: SweepState) -> tuple[str, str]:
    """Returns how a sweep stands in a word, and its style. One that was cut short has never passed."""
    if not sweep.ended_at:
        return "running", "$info"
    if sweep.problem:
        return ("stopped", "$warning") if sweep.problem.code == "cancelled" else ("error", "$error bold")
    if sweep.failures:
        return "failed", "$error bold"
    has_judged = sweep.accepted or any(is_decided(trial.verdict) for trial in sweep.others)
    return (
        ("passed", "$success") if has_judged and sweep.done >= sweep.planned else ("incomplete", "$warning")
    )


def unlisted(sweep: SweepState) -> int:
    """Returns how many trials the table lacks, since only the latest of those that met no bug are kept."""
    with_bugs = sum(bug.trials or 1 for bug in (*sweep.failures, *sweep.accepted))
    return max(0, sweep.done - with_bugs - len(sweep.others))


def _counts(sweep: SweepState) -> Content:
    bugs, trials = len(sweep.failures), sum(bug.trials or 1 for bug in sweep.failures)
    found = counted(bugs, "bug") + (f" in {trials:,} trials" if trials > bugs else "")
    parts = [
        styled(found if bugs else "", "$error bold"),
        styled(f"{len(sweep.accepted):,} accepted" if sweep.accepted else "", "$warning"),
    ]
    if missing := unlisted(sweep):
        return joined([*parts, styled(f"{missing + len(sweep.others):,} met no bug", "$muted")], ", ")
    for verdict, count in Counter(trial.verdict for trial in sweep.others).most_common():
        word, style = verdict_word(verdict)
        parts.append(styled(f"{count:,} {word}", style))
    return joined(parts, ", ")


def progress_lines(ui: ScreenState, sweep: SweepState, width: int) -> Lines:
    word, style = state_of(sweep)
    parts = [badge(word.upper(), style)]
    if sweep.planned and not sweep.ended_at:
        parts.append(progress_bar(sweep.done, sweep.planned, width, is_bad=bool(sweep.failures)))
    parts.append(styled(f"{sweep.done:,} of {sweep.planned:,}" if sweep.planned else ""))
    took = stopwatch(time.time() - sweep.started_at) if ui.live else ""
    took = duration(sweep.ended_at - sweep.started_at) if sweep.ended_at else took
    counts = _counts(sweep)
    first, rest = joined([*parts, counts]), []
    if first.cell_length + len(took) >= width:
        first, rest = joined(parts), wrap(counts, width, most=2)
    return [spread(first, styled(took, "$muted"), width), *rest, *_going_on(ui, sweep, width)]


def _going_on(ui: ScreenState, sweep: SweepState, width: int) -> Lines:
    if not sweep.ended_at:
        doing = styled("▸ ", "$info") + styled(on_one_line(sweep.doing)) if sweep.doing else BLANK
        return [fit(doing, width)]
    # With no trials, the problem stands in the table's place.
    if state_of(sweep)[0] == "error" and sweep.problem and sweep.done:
        return at_most(explained(sweep.problem, width), 2, width)
    if not sweep.notes:
        return []
    hint = styled(f"  {ui.key('sweep_summary')} shows {'all' if sweep.notes[1:] else 'it'}", "$muted")
    note = styled(on_one_line(sweep.notes[0]), "$warning")
    return [spread(note, hint, width) if sweep.notes[1:] or note.cell_length > width else note]


def summary_page(sweep: SweepState, width: int) -> Lines:
    lines = paragraph(sweep.summary, width, "bold") if sweep.summary else []
    lines += explained(sweep.problem, width) if sweep.problem else []
    return lines + [line for note in sweep.notes for line in (BLANK, *paragraph(note, width, "$warning"))]
