"""The list of attempts: one line for each run of a program, with its change and what came of it."""

import re
from collections.abc import Hashable, Mapping
from typing import ClassVar

from textual.content import Content

from qnx_workbench.model.attempts import Attempt, Mark, find_marks
from qnx_workbench.model.runs import RunSummary
from qnx_workbench.model.text import counted
from qnx_workbench.tui.flows import attempts as flows
from qnx_workbench.tui.keys import Section
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import (
    BLANK,
    Lines,
    at_most,
    cell,
    concat,
    fit,
    joined,
    paragraph,
    spread,
    styled,
    wrap,
)
from qnx_workbench.tui.text.diffs import change_of, changed_lines, has_diff, with_counts
from qnx_workbench.tui.text.words import day_and_clock, on_one_line, own_words
from qnx_workbench.tui.views.rows import KeyedView, empty_state

ATTEMPTS = Section("Attempts")
_MARK_STYLES = {"repeated": "$error bold", "undone": "$warning", "crash_gone": "$success"}
_STATE_STYLES = {
    "passed": "$success", "failed": "$error bold", "crashed": "$error bold", "not_built": "$error",
    "waiting": "$warning bold reverse", "running": "$info bold", "denied": "$special", "kept": "$special",
}  # fmt: skip
_FOLDERS = re.compile(r"(?<!\S)\S*/(?=[^\s/:]+:\d)")
_MOST_CHANGE, _MOST_OUTCOME = 22, 16
_LEAST_LINE = 20
_LEAST_HEIGHT_FOR_DETAILS = 12


def _short_change(attempt: Attempt) -> str:
    if (diff := attempt.diff) is None:
        return "first" if attempt.kind == "run" and attempt.snapshots else ""
    if len(diff.files) > 1 or diff.files_omitted:
        added, removed = sum(file.added for file in diff.files), sum(file.removed for file in diff.files)
        return f"{counted(len(diff.files) + diff.files_omitted, 'file')} +{added} -{removed}"
    if attempt.other_arguments and not (diff.files or diff.problem):
        return f"other {', '.join(attempt.other_arguments)}"
    return diff.describe(folders=False)


def _short_line(attempt: Attempt) -> str:
    """Returns the line that matters without the folders of a place in it, which would take all the room."""
    return _FOLDERS.sub("", on_one_line(attempt.line))


class AttemptsView(KeyedView[Attempt | str]):
    """Lists the attempts. If they are of several programs, each program's stand under its name."""

    BINDINGS: ClassVar = [
        ATTEMPTS.key("attempt_diff", "enter", "Diff", "Show what this attempt changed", gives_way=True),
        ATTEMPTS.key(
            "compare",
            "=",
            "Compare",
            "Compare sources and output with the picked attempt, or the one before",
            gives_way=True,
        ),
        ATTEMPTS.key("pick", "v", "Pick", "Pick this attempt to compare another with", gives_way=True),
        ATTEMPTS.key(
            "restore",
            "u",
            "Restore",
            "Restore this attempt's sources, after the diff",
            "control",
            gives_way=True,
        ),
        ATTEMPTS.key("attempt_run", "o", "Output", "Go to this attempt's crash or output", gives_way=True),
    ]
    title = "Attempts"
    can_filter = True
    saved_as = "attempts.txt"

    def __init__(self, ui: ScreenState) -> None:
        super().__init__(ui)
        self._built_for: object = None
        self._marks: dict[int, list[Mark]] = {}
        self._latest: dict[str, int] = {}
        self._picked: Attempt | None = None
        self._listed: list[Attempt] = []
        self._widths = (3, _MOST_CHANGE, _MOST_OUTCOME)

    def identity(self, row: Attempt | str) -> Hashable:
        return row if isinstance(row, str) else row.id

    @property
    def _attempt(self) -> Attempt | None:
        """The attempt under the cursor, unless that is on a program's name."""
        return row if isinstance(row := self.current, Attempt) else None

    def catch_up(self) -> None:
        listed = [attempt for attempt in self.ui.state.attempts.values() if attempt.is_listed]
        if (wanted := (listed, self.filter)) == self._built_for:
            return
        self._built_for, self._listed, self._marks = wanted, listed, find_marks(listed)
        shown = [one for one in listed if not self.filter or self.filter.matches(self._text_of(one))]
        programs: dict[str, list[Attempt]] = {}
        for attempt in shown:
            programs.setdefault(attempt.program, []).append(attempt)
        # The cursor keeps up with its program's latest attempt, if it is on that.
        current, is_new = self._attempt, not self.rows
        was_latest = current is not None and self._latest.get(current.program) == current.id
        self._latest = {program: attempts[-1].id for program, attempts in programs.items()}
        rows: list[Attempt | str] = []
        for program, attempts in programs.items():
            rows += [program, *attempts] if len(programs) > 1 else attempts
        self.set_rows(rows)
        if shown:
            self._widths = (
                max(3, *(len(str(attempt.id)) + 1 for attempt in shown)),
                min(_MOST_CHANGE, max(len("CHANGE"), *(len(_short_change(attempt)) for attempt in shown))),
                min(_MOST_OUTCOME, max(len("OUTCOME"), *(len(attempt.outcome) for attempt in shown))),
            )
            if is_new or was_latest:
                self.select(self._latest.get(current.program) if current else shown[-1].id)

    def _text_of(self, attempt: Attempt) -> str:
        marks = "".join(f" [{mark.label}]" for mark in self._marks.get(attempt.id, ()))
        what = f"{attempt.name} of {attempt.program} by {attempt.actor.name}"
        return f"{what}: {attempt.describe_change()}; {attempt.outcome}: {attempt.line}{marks}"

    def above(self, width: int, height: int) -> Lines:
        number, change, outcome = self._widths
        titles = (
            cell("RUN", number + 2, right=True),
            cell("CHANGE", change + 1),
            cell("OUTCOME", outcome + 1),
        )
        return [concat(*titles, styled("LINE")).stylize("$muted bold")] if self.rows else []

    def row(self, index: int, width: int) -> Lines:
        if isinstance(attempt := self.rows[index], str):
            return [styled(attempt, "$accent bold")]
        number, change, outcome = self._widths
        pick = "•" if self._picked and self._picked.id == attempt.id else ""
        changed = with_counts(_short_change(attempt), "" if has_diff(attempt) else "$muted")
        cells = concat(
            cell(f"{pick}{attempt.id}", number, "$accent bold" if pick else "$muted", right=True),
            fit(changed, change).pad_right(2),
            fit(styled(attempt.outcome, _STATE_STYLES.get(attempt.state, "$warning")), outcome).pad_right(2),
        )
        line = styled(_short_line(attempt), "$muted" if attempt.earlier else "")
        marks = self._marks.get(attempt.id, [])
        room = width - cells.cell_length - min(line.cell_length, _LEAST_LINE)
        is_tight = sum(len(mark.label) + 2 for mark in marks) > room
        words = (styled(mark.word if is_tight else mark.label, _MARK_STYLES[mark.kind]) for mark in marks)
        return [spread(cells + line, joined(words, ", ").pad_left(len(marks[:1])), width)]

    def below(self, width: int, height: int) -> Lines:
        room = height * 2 // 5 if height >= _LEAST_HEIGHT_FOR_DETAILS and self.rows else 0
        if not (room and (attempt := self._attempt)):
            return [BLANK] * room
        command = " ".join((attempt.program, *attempt.args))
        when = f"  by {attempt.actor.name}, {day_and_clock(attempt.at)}"
        when += ", before this session" if attempt.earlier else ""
        lines = [
            styled("─" * width, "$rule"),
            styled(f"{attempt.name}: {command}", "bold") + styled(when, "$muted"),
        ]
        lines += wrap(styled(own_words(attempt.purpose), "italic"), width, most=2) if attempt.purpose else []
        lines += (
            wrap(styled(on_one_line(attempt.line)), width, most=2) if len(attempt.line) > width // 4 else []
        )
        for mark in self._marks.get(attempt.id, ()):
            lines += paragraph(mark.text, width, _MARK_STYLES[mark.kind])
        lines += wrap(change_of(attempt), width, most=2) if attempt.kind == "run" else []
        lines = at_most(lines + changed_lines(attempt.diff, width, room - len(lines)), room, width)
        # The same height for every attempt, so that the list stands still under the cursor.
        return [*lines, *[BLANK] * (room - len(lines))]

    def empty(self, width: int) -> Lines:
        if self.filter:
            return empty_state(width, "No attempt matches.", "Esc clears the filter.")
        return empty_state(width, "Nothing has run yet.", "Each run gets a line here, with what had changed.")

    def note(self) -> Content:
        if self.filter:
            return styled(f"/{self.filter.text}  {len(self.rows)} shown", "$accent")
        picked = self._picked
        return styled(f"{self.ui.key('compare')} compares with {picked.name}" if picked else "", "$accent")

    def selection(self) -> str | None:
        return self._text_of(self._attempt) if self._attempt else None

    def selection_target(self) -> str | None:
        return run.target if (run := self._run()) else None

    def _run(self) -> RunSummary | None:
        """Returns the run of the attempt under the cursor, which an attempt in flight does not name yet."""
        if not (attempt := self._attempt):
            return None
        runs = (run for run in self.ui.state.runs.values() if not run.service_of)
        return next((run for run in runs if run.call_id == attempt.id or run.run_id == attempt.run_id), None)

    def change(self) -> Attempt | None:
        return self._attempt

    def _counterpart(self) -> Attempt | None:
        """Returns what the attempt under the cursor is compared with."""
        if not (current := self._attempt):
            return None
        if self._picked and self._picked.id != current.id:
            return self._picked
        before = (one for one in reversed(self._listed) if one.at < current.at and one.was_tried)
        return next((one for one in before if one.program == current.program), None)

    def can_undo(self) -> bool:
        return self._picked is not None or super().can_undo()

    def undo(self) -> None:
        if not self._picked:
            super().undo()
        self._picked = None

    def conditions(self) -> Mapping[str, object]:
        current = self._attempt
        return {
            "attempt_diff": current,
            "compare": self._counterpart(),
            "pick": current,
            "restore": current and current.snapshots,
            "attempt_run": self._run(),
        }

    def action_attempt_diff(self) -> None:
        if self._attempt:
            self.ui.start(flows.show_change(self.ui, self._attempt))

    def action_pick(self) -> None:
        is_picked = self._picked and self._attempt and self._picked.id == self._attempt.id
        self._picked = None if is_picked else self._attempt

    def action_compare(self) -> None:
        if (current := self._attempt) and (other := self._counterpart()):
            self.ui.start(flows.compare(self.ui, *sorted((other, current), key=lambda attempt: attempt.at)))

    def action_restore(self) -> None:
        if self._attempt:
            self.ui.start(flows.restore(self.ui, self._attempt))

    def action_attempt_run(self) -> None:
        if run := self._run():
            self.ui.show_run(run.run_id)
