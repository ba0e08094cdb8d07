"""The rows of a sweep's table: its bugs, then those that are accepted, then the other trials."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from textual.content import Content

from qnx_workbench.model.results.sweeps import FAILURES, SweepState, Trial
from qnx_workbench.tui.text.content import BLANK, Lines, cell, concat, fit, styled
from qnx_workbench.tui.text.sweeps import trial_block, trial_lines, verdict_label, verdict_word
from qnx_workbench.tui.text.words import on_one_line

_TITLES = ("VERDICT", "SCENARIO", "TRIALS", "SUMMARY")
_LEAST_SUMMARY_WIDTH = 12


@dataclass(frozen=True)
class Row:
    trial: Trial
    is_accepted: bool
    rerun: Trial | None
    """Its latest verdict since the sweep."""
    is_running: bool

    @cached_property
    def label(self) -> Content:
        first = verdict_label(self.trial, is_accepted=self.is_accepted)
        if self.is_running:
            return first + styled(", running", "$info")
        if not self.rerun:
            return first
        if self.rerun.verdict == self.trial.verdict:
            return first + styled(" again", verdict_word(self.rerun.verdict)[1])
        return concat(first, styled(", now "), verdict_label(self.rerun))

    @cached_property
    def scenario(self) -> Content:
        """Its scenario, after the name of its device if the sweep has several."""
        device = f"{self.trial.path.rpartition('/')[2]} " if self.trial.path else ""
        return styled(device, "$muted") + styled(on_one_line(self.trial.scenario), "$info")

    @property
    def text(self) -> str:
        """What a filter searches."""
        trial = self.trial
        places = (trial.path or "", *(trial.stack or ()), *(trial.also or ()))
        return " ".join((self.label.plain, trial.scenario, trial.summary, *places))


def key_of(trial: Trial) -> tuple[str | None, str]:
    return trial.path, trial.scenario


def rows_of(sweep: SweepState, rerun_path: object) -> list[Row]:
    """Returns the rows. `rerun_path` tells which of several devices has the trial that is being run again."""
    reruns = {key_of(trial): trial for trial in sweep.reruns}
    running = (rerun_path, sweep.doing) if sweep.ended_at else None
    return [
        Row(trial, is_accepted, reruns.get(key_of(trial)), key_of(trial) == running)
        for trials, is_accepted in ((sweep.failures, False), (sweep.accepted, True), (sweep.others, False))
        for trial in trials
    ]


class Columns:
    """Lines up rows. A verdict is never cut, so one that is longer than its column moves its row's others."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._verdict = max([len(_TITLES[0]), *(row.label.cell_length for row in rows)])
        self._scenario = max([len(_TITLES[1]), *(row.scenario.cell_length for row in rows)])

    def _line(
        self, verdict: Content, scenario: Content, trials: Content, summary: Content, width: int
    ) -> Content:
        column = min(self._verdict, width // 3)
        verdict = fit(verdict, max(column, verdict.cell_length)).pad_right(2)
        most = min(self._scenario, width // 2)
        if width - column - most - trials.cell_length - 4 < _LEAST_SUMMARY_WIDTH:
            most, summary = self._scenario, BLANK
        room = min(most, width - verdict.cell_length - trials.cell_length - 1)
        return fit(concat(verdict, fit(scenario, room).pad_right(1), trials, summary.pad_left(1)), width)

    def titles(self, width: int) -> Content:
        verdict, scenario, trials, summary = map(styled, _TITLES)
        return self._line(verdict, scenario, trials.pad_right(1), summary, width).stylize("$muted bold")

    def line(self, row: Row, width: int) -> Content:
        trial, latest = row.trial, row.rerun or row.trial
        trials = cell((trial.trials or 1) if trial.verdict in FAILURES else None, len(_TITLES[2]), right=True)
        style = "" if latest.verdict in FAILURES else "$muted"
        summary = styled(on_one_line(latest.summary or trial.summary), style)
        return self._line(row.label, row.scenario, trials, summary, width)


def detail_lines(row: Row, width: int) -> Lines:
    """Returns what a row's trial met. What it met when it was run again comes first, if that differs."""
    first, again = row.trial, row.rerun
    if not again or (again.verdict, again.summary, again.stack) == (
        first.verdict,
        first.summary,
        first.stack,
    ):
        return trial_lines(first, width)
    return [
        styled("Run again: ", "$muted") + verdict_label(again),
        *trial_lines(again, width),
        styled("In the sweep: ", "$muted") + verdict_label(first, is_accepted=row.is_accepted),
        *trial_lines(first, width),
    ]


def row_page(row: Row, width: int) -> Lines:
    lines = trial_block(row.trial, verdict_label(row.trial, is_accepted=row.is_accepted), width)
    if again := row.rerun:
        lines += [BLANK, *trial_block(again, styled("Run again: ", "$muted") + verdict_label(again), width)]
    return lines
