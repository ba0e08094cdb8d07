"""One sweep at a time, as its progress over a table of verdicts and the detail of the selected one."""

import asyncio
from collections.abc import AsyncIterator, Hashable, Mapping
from functools import partial
from typing import ClassVar

from textual.content import Content

from qnx_workbench.model.attempts import Attempt
from qnx_workbench.model.results.sweeps import SweepState
from qnx_workbench.model.runs import RunSummary
from qnx_workbench.tui.flows import sweeping
from qnx_workbench.tui.keys import Section
from qnx_workbench.tui.panels.output.sweep.progress import progress_lines, summary_page, unlisted
from qnx_workbench.tui.panels.output.sweep.rows import Columns, Row, detail_lines, key_of, row_page, rows_of
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import BLANK, Lines, joined, rule, styled
from qnx_workbench.tui.text.sweeps import trial_title
from qnx_workbench.tui.text.words import day_and_clock, explained, program_name
from qnx_workbench.tui.views.rows import KeyedView, empty_state
from qnx_workbench.tui.views.view import TEXT_WIDTH, Document, neighbour

_key = partial(Section("Sweep").key, gives_way=True)
_LEAST_TABLE_HEIGHT = 3
_LEAST_DETAIL_HEIGHT = 3
_MOST_DETAIL_HEIGHT = 14


def _as_text(row: Row) -> str:
    return "\n".join(line.plain.rstrip() for line in row_page(row, 100 * TEXT_WIDTH))


class SweepView(KeyedView[Row]):
    BINDINGS: ClassVar = [
        _key("rerun_trial", "enter", "Rerun", "Build the sources again, and rerun this trial", "control"),
        _key("trial_run", "o", "Go to", "Go to the trial's crash, or to its output and diagnosis"),
        _key("read_trial", "i", "Details", "Read the trial's whole summary, stack and scenarios"),
        _key("sweep_again", "t", "Sweep again", "Sweep again, through a form with these options", "control"),
        _key("new_sweep", "s", "New sweep", "Pick a program, and try each fault of a device", "control"),
        _key("sweep_summary", "V", "", "Show the sweep's summary and notes"),
        _key("previous_sweep", "[", "", "Show the sweep before"),
        _key("next_sweep", "]", "", "Show the sweep after"),
    ]
    title = "Sweep"
    saved_as = "sweep.txt"
    can_filter = True

    def __init__(self, ui: ScreenState) -> None:
        super().__init__(ui)
        self._sweep: SweepState | None = None
        self._built_for: object = None
        self._columns = Columns(())
        self._has_moved = False
        self._head_height = 0
        self._rerunning: asyncio.Task[None] | None = None

    def identity(self, row: Row) -> Hashable:
        return key_of(row.trial)

    def catch_up(self) -> None:
        sweep, before = self.ui.sweep, self._sweep
        if sweep is before and self._built_for == self.filter:
            return
        if not (sweep and before and sweep.id == before.id and self._built_for == self.filter):
            self._has_moved = False
        self._sweep, self._built_for = sweep, self.filter
        call = self.ui.call_at_work_on(sweep) if sweep else None
        rows = rows_of(sweep, call and call.arguments.get("path")) if sweep else []
        self._columns = Columns(rows)
        self.set_rows([row for row in rows if not self.filter or self.filter.matches(row.text)])
        # Until the person moves it, the cursor is on the worst bug so far.
        if not self._has_moved:
            self.cursor = 0

    def go_to(self, index: int) -> None:
        self._has_moved = True
        super().go_to(index)

    def ticks(self) -> bool:
        return self.ui.live and self._sweep is not None and not self._sweep.ended_at

    def above(self, width: int, height: int) -> Lines:
        lines = progress_lines(self.ui, self._sweep, width) if self._sweep else []
        if self.rows and height - len(lines) > _LEAST_TABLE_HEIGHT:
            lines.append(self._columns.titles(width - 2).pad_left(2))
        self._head_height = len(lines)
        return lines

    def row(self, index: int, width: int) -> Lines:
        return [self._columns.line(self.rows[index], width)]

    def below(self, width: int, height: int) -> Lines:
        """Returns the selection's detail, whose height does not depend on where the cursor is."""
        row, height = self.current, height - self._head_height
        room = height - min(
            len(self.rows), max(_LEAST_TABLE_HEIGHT, height // 2, height - _MOST_DETAIL_HEIGHT)
        )
        if not row or room < _LEAST_DETAIL_HEIGHT:
            return []
        lines = [rule(trial_title(row.trial, BLANK), width), *detail_lines(row, width)]
        if len(lines) > room:
            hint = f"… {self.ui.key('read_trial')} shows {len(lines) - room + 1} more lines"
            lines[room - 1 :] = [styled(hint, "$muted", "read_trial")]
        return [*lines, *[BLANK] * (room - len(lines))]

    def empty(self, width: int) -> Lines:
        if not (sweep := self._sweep):
            step = f"Press {self.ui.key('new_sweep')} to run a program under each fault of a device in turn."
            return empty_state(width, "No sweep has run.", self.if_in_control(step))
        if self.filter and sweep.done:
            return empty_state(width, "No trial matches.", "Esc clears the filter.")
        if sweep.problem:
            return explained(sweep.problem, width)
        return summary_page(sweep, width) if sweep.ended_at else [styled("No verdict yet.", "$muted")]

    def status(self) -> Content:
        if not (sweep := self._sweep):
            return BLANK
        where = styled(f" on {sweep.target}, {', '.join(sweep.paths)}", "$muted")
        return styled(program_name(sweep.program), "$foreground bold") + where

    def note(self) -> Content:
        if not (sweep := self._sweep):
            return BLANK
        if self.filter:
            return styled(f"/{self.filter.text}  {len(self.rows):,} shown", "$accent")
        ui, run = self.ui, self._run()
        shows = "crash" if run and self._crash_of(run) else "run"
        hint = styled(f"{ui.key('trial_run')} shows the {shows}" if run else "", "$accent", "trial_run")
        cut = f"{missing:,} earlier trials not listed" if (missing := unlisted(sweep)) else ""
        sweeps, call = list(ui.state.sweeps), ui.state.calls.get(sweep.id)
        place = f" ({sweeps.index(sweep.id) + 1} of {len(sweeps)})" if sweeps[1:] else ""
        whose = f"#{sweep.id}{f' by {call.actor.name}' if call else ''}, {day_and_clock(sweep.started_at)}"
        return joined([hint, styled(cut, "$warning"), styled(whose + place, "$muted")])

    def badge(self) -> Content:
        if not (sweep := self._sweep):
            return BLANK
        if sweep.failures:
            return styled(f"!{len(sweep.failures)}", "$error bold")
        return styled("" if sweep.ended_at else f"{100 * sweep.done // max(sweep.planned, 1)}%", "$info")

    def selection(self) -> str | None:
        return _as_text(row) if (row := self.current) else None

    def origin(self) -> str | None:
        sweep = self._sweep
        return f"From the sweep of {program_name(sweep.program)}, call #{sweep.id}:" if sweep else None

    def selection_target(self) -> str | None:
        return self._sweep.target if self._sweep else None

    def change(self) -> Attempt | None:
        return self.ui.state.attempts.get(self._sweep.id) if self._sweep else None

    async def contents(self) -> AsyncIterator[str]:
        yield "".join(f"{_as_text(row)}\n" for row in self.rows)

    def _run(self) -> RunSummary | None:
        """Returns the selected trial's latest run that is kept."""
        trials = (row.rerun, row.trial) if (row := self.current) else ()
        runs = (self.ui.state.runs.get(trial.run_id or "") for trial in trials if trial)
        return next(filter(None, runs), None)

    def _crash_of(self, run: RunSummary) -> str | None:
        return next(
            (crash.id for crash in self.ui.state.crashes.values() if crash.run_id == run.run_id), None
        )

    def conditions(self) -> Mapping[str, object]:
        ui, sweep = self.ui, self._sweep
        return {
            **dict.fromkeys(("rerun_trial", "read_trial"), self.current),
            "trial_run": self._run(),
            "sweep_again": ui.live and sweep and sweep.ended_at and sweep.id in ui.state.calls,
            "new_sweep": ui.live,
            "sweep_summary": sweep and sweep.ended_at,
            **dict.fromkeys(("previous_sweep", "next_sweep"), len(ui.state.sweeps) > 1),
        }

    def action_rerun_trial(self) -> None:
        if not ((sweep := self._sweep) and (row := self.current)):
            return
        if not sweep.ended_at:
            self.ui.say("The sweep still goes on.", hint=f"Wait for its end, or press {self.ui.key('stop')}.")
        elif sweep.doing or (self._rerunning and not self._rerunning.done()):
            self.ui.say("A trial is being run again.", hint="Wait for its verdict.")
        else:
            self._rerunning = self.ui.start(sweeping.rerun(self.ui, sweep, row.trial))

    def action_trial_run(self) -> None:
        if not (run := self._run()):
            return
        self.ui.run_id = run.run_id
        if crash := self._crash_of(run):
            self.ui.crash_id = crash
            self.ui.show("crashes")
        else:
            self.ui.show("output", "run")

    def action_read_trial(self) -> None:
        if row := self.current:
            self.ui.enter("output", Document(self.ui, "Trial", partial(row_page, row)))

    def action_sweep_summary(self) -> None:
        if self._sweep:
            self.ui.enter("output", Document(self.ui, "Summary", partial(summary_page, self._sweep)))

    def action_sweep_again(self) -> None:
        if self._sweep and (call := self.ui.state.calls.get(self._sweep.id)):
            self.ui.start(sweeping.sweep_with_options(self.ui, dict(call.arguments)))

    def action_new_sweep(self) -> None:
        self.ui.start(sweeping.sweep_a_program(self.ui))

    def action_previous_sweep(self) -> None:
        self.ui.sweep_id = neighbour(list(self.ui.state.sweeps), self.ui.sweep_id, -1)

    def action_next_sweep(self) -> None:
        self.ui.sweep_id = neighbour(list(self.ui.state.sweeps), self.ui.sweep_id, 1)
