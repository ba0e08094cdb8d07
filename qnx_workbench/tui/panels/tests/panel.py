"""The Tests panel: one suite at a time, as its progress over a tree of cases and the selected one's cause."""

from collections.abc import AsyncIterator, Hashable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar

from textual.content import Content

from qnx_workbench.model.attempts import Attempt
from qnx_workbench.model.results.suites import CaseResult, SuiteState
from qnx_workbench.model.text import sanitise
from qnx_workbench.tui.flows import testing
from qnx_workbench.tui.keys import EDIT, STOP_HERE, Action, Need, Section
from qnx_workbench.tui.outside import edit
from qnx_workbench.tui.panels.panel import Panel
from qnx_workbench.tui.panels.tests.detail import CaseDetail, as_text, crash_of, diagnosis_of, slowest_lines
from qnx_workbench.tui.panels.tests.progress import progress_lines, result_of, state_of
from qnx_workbench.tui.panels.tests.rows import Fold, Row, identity_of, line_of, rows_of
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import BLANK, Lines, joined, paragraph, styled
from qnx_workbench.tui.text.words import day_and_clock, explained
from qnx_workbench.tui.views.results import result_view
from qnx_workbench.tui.views.rows import KeyedView, empty_state
from qnx_workbench.tui.views.sampling import Sampling
from qnx_workbench.tui.views.stacks import diagnosis_view
from qnx_workbench.tui.views.view import Document, View, neighbour

TESTS = Section("Tests", shares_with=("Output",))
_LEAST_TREE_HEIGHT = 3
_LEAST_DETAIL_HEIGHT = 3


def _key(name: str, keys: str, label: str, about: str, needs: Need = "nothing") -> Action:
    return TESTS.key(name, keys, label, about, needs, gives_way=True)


class SuiteView(KeyedView[Row]):
    BINDINGS: ClassVar = [
        _key("open_case", "enter", "Open", "Open a fold, or go to the case's crash, diagnosis or message"),
        _key("test_failures", "e", "Rerun failed", "Run the cases that went wrong again", "control"),
        _key("test_all", "t", "Rerun all", "Run all of the suite's tests again", "control"),
        EDIT,
        STOP_HERE,
        _key("test_case", "s", "Rerun this", "Run the selected case, or program, again", "control"),
        _key(
            "test_repeat",
            "n",
            "Repeat",
            "Run the selection many times, to see whether it is flaky",
            "control",
        ),
        _key("case_output", "v", "Output", "Show all that the case's process printed"),
        _key("read_case", "i", "", "Read the case's whole message, source and output"),
        _key("suite_result", "V", "", "Show the suite's summary, warnings and coverage"),
        _key("test_options", "N", "Options", "Run tests with a filter, a variant or more targets", "control"),
        _key("previous_suite", "[", "", "Show the suite before"),
        _key("next_suite", "]", "", "Show the suite after"),
    ]
    can_filter = True

    def __init__(self, ui: ScreenState) -> None:
        super().__init__(ui)
        self._suite: SuiteState | None = None
        self._toggled: set[Hashable] = set()
        self._built_for: object = None
        self._has_moved = False
        self._head_height = 0
        self._detail = CaseDetail(ui)

    def identity(self, row: Row) -> Hashable:
        return identity_of(row)

    @property
    def _case(self) -> CaseResult | None:
        return row if isinstance(row := self.current, CaseResult) else None

    def catch_up(self) -> None:
        suite, before = self.ui.suite, self._suite
        if suite is before and self._built_for == (self.filter, self._toggled):
            return
        if not (suite and before and suite.id == before.id):
            self._toggled, self._has_moved, self.rows = set(), False, ()
        self._suite, self._built_for = suite, (self.filter, set(self._toggled))
        self.set_rows(list(rows_of(suite, self._toggled, self.filter)) if suite else [])
        if not self._has_moved:
            self.cursor = int(isinstance(next(iter(self.rows[1:2]), None), CaseResult))

    def go_to(self, index: int) -> None:
        self._has_moved = True
        super().go_to(index)

    def filter_by(self, text: str) -> None:
        self._toggled, self._has_moved = set(), False
        super().filter_by(text)

    def ticks(self) -> bool:
        return self.ui.live and self._suite is not None and not self._suite.ended_at

    def above(self, width: int, height: int) -> Lines:
        lines = progress_lines(self.ui, self._suite, width, max(1, height // 6)) if self._suite else []
        self._head_height = len(lines)
        return lines

    def row(self, index: int, width: int) -> Lines:
        return [line_of(self.rows[index], self._suite, width)] if self._suite else []

    def below(self, width: int, height: int) -> Lines:
        """Returns the selection's detail, whose height does not depend on where the cursor is."""
        suite, row, height = self._suite, self.current, height - self._head_height
        room = height - min(len(self.rows), max(_LEAST_TREE_HEIGHT, height * 2 // 5))
        if not (suite and row) or room < _LEAST_DETAIL_HEIGHT:
            return []
        if isinstance(row, Fold):
            lines = slowest_lines(row, width, room)
        else:
            lines = self._detail.beside_the_tree(suite, row, width, room)
        return [*lines, *[BLANK] * (room - len(lines))]

    def empty(self, width: int) -> Lines:
        ui, suite = self.ui, self._suite
        if not suite:
            step = f"Press {ui.key('test')} to build the project and run its tests." if ui.live else ""
            return empty_state(width, "No tests have run.", self.if_in_control(step))
        if self.filter and suite.cases:
            return empty_state(width, "No case matches.", "Esc clears the filter.")
        call = ui.state.calls.get(suite.id)
        if problem := (call and call.error) or suite.problem:
            return explained(problem, width)
        if suite.phase == "preparing" and call:
            return paragraph(call.progress or "", width, "$muted")
        return [] if suite.ended_at else [styled("Nothing has failed so far.", "$muted")]

    def status(self) -> Content:
        if not (suite := self._suite):
            return BLANK
        return styled(suite.name, "$foreground bold") + styled(f" on {', '.join(suite.targets)}", "$muted")

    def note(self) -> Content:
        if not (suite := self._suite):
            return BLANK
        cause = self._cause()
        hint = styled(
            f"{self.ui.key('open_case')} shows the {cause}" if cause else "", "$accent", "open_case"
        )
        if self.filter:
            found = sum(len(row.cases) for row in self.rows if isinstance(row, Fold))
            return joined(
                [hint, styled(f"/{self.filter.text}  {found:,} of {len(suite.cases):,}", "$accent")]
            )
        suites, listed, total = list(self.ui.state.suites), len(suite.cases), suite.counts.total
        cut = f"lists {listed:,} of {total:,}" if suite.phase == "finished" and listed < total else ""
        place = f" ({suites.index(suite.id) + 1} of {len(suites)})" if suites[1:] else ""
        whose = f"#{suite.id} by {suite.started_by}, {day_and_clock(suite.started_at)}{place}"
        return joined([hint, styled(cut, "$warning"), styled(whose, "$muted")])

    def badge(self) -> Content:
        if not (suite := self._suite):
            return BLANK
        if suite.counts.failures:
            return styled(f"!{suite.counts.failures}", "$error bold")
        if not suite.ended_at:
            return styled(f"{100 * suite.done // max(suite.total, 1)}%", "$info")
        word, style = state_of(suite)
        return styled("!" if word in ("error", "incomplete") else "", style)

    def selection(self) -> str | None:
        return as_text(self._case) if self._case else super().selection()

    def origin(self) -> str | None:
        return f"From the tests of {self._suite.name}, call #{self._suite.id}:" if self._suite else None

    def selection_target(self) -> str | None:
        return (self._case and self._case.target) or (self._suite.targets[0] if self._suite else None)

    def change(self) -> Attempt | None:
        return self.ui.state.attempts.get(self._suite.id) if self._suite else None

    async def contents(self) -> AsyncIterator[str]:
        if suite := self._suite:
            folds = (row for row in self.rows if isinstance(row, Fold) and not row.is_rest)
            texts = [as_text(case) for fold in folds for case in fold.cases]
            text = "\n".join([*texts, f"{state_of(suite)[0]}: {suite.counts.text}\n"])
            yield sanitise(text, limit=None, multiline=True)

    def _cause(self) -> str | None:
        if not (case := self._case):
            return None
        return "crash" if crash_of(self.ui, case) else "diagnosis" if diagnosis_of(self.ui, case) else None

    def conditions(self) -> Mapping[str, object]:
        ui, suite, case = self.ui, self._suite, self._case
        may_rerun = ui.live and suite is not None and suite.ended_at
        return {
            "open_case": self.current,
            "read_case": case,
            "suite_result": suite and result_of(ui, suite),
            "case_output": case and case.run_id in ui.state.runs,
            "edit": case and case.file,
            "stop_here": ui.live and case and case.command,
            "test_all": may_rerun,
            "test_failures": may_rerun and suite and (suite.counts.failures or suite.counts.not_run),
            **dict.fromkeys(("test_case", "test_repeat"), may_rerun and self.current),
            "test_options": ui.live,
            **dict.fromkeys(("previous_suite", "next_suite"), len(ui.state.suites) > 1),
        }

    def action_open_case(self) -> None:
        ui, row = self.ui, self.current
        if isinstance(row, Fold):
            self._toggled, self._has_moved = self._toggled ^ {identity_of(row)}, True
        elif row and (crash := crash_of(ui, row)):
            ui.crash_id = crash.id
            ui.show("crashes")
        elif row and (diagnosis := diagnosis_of(ui, row)):
            ui.enter("tests", diagnosis_view(ui, "Diagnosis", diagnosis, row.target))
        else:
            self.action_read_case()

    def action_read_case(self) -> None:
        if self._suite and (case := self._case):
            # The tree's cursor may move on to a later failure meanwhile, so the page reads for itself.
            page = partial(CaseDetail(self.ui).page, self._suite, case)
            self.ui.enter("tests", Document(self.ui, case.name, page))

    def action_suite_result(self) -> None:
        async def show(result: Mapping[str, object]) -> None:
            self.ui.enter("tests", await result_view(self.ui, "Result", "run_tests", result))

        if self._suite and (result := result_of(self.ui, self._suite)):
            self.ui.start(show(result))

    def action_case_output(self) -> None:
        if case := self._case:
            self.ui.run_id = case.run_id
            self.ui.show("output", "run")

    def action_edit(self) -> None:
        if (case := self._case) and case.file:
            editing = self.ui.start(edit(self.ui, Path(self.ui.workspace, case.file), case.line))
            editing.add_done_callback(lambda _: self._detail.read_again())

    def action_stop_here(self) -> None:
        if self._suite and self._case:
            self.ui.start(testing.debug_case(self.ui, self._suite, self._case))

    def _selected(self, suite: SuiteState) -> list[str]:
        """Returns the names by which a filter chooses what the cursor is on."""
        row = self.current
        if not isinstance(row, Fold):
            return [row.full_name] if row else []
        is_whole = not (row.is_rest or self.filter or testing.is_narrowed(self.ui, suite))
        return [row.program] if row.program and is_whole else [case.full_name for case in row.cases]

    def action_test_all(self) -> None:
        if self._suite:
            self.ui.start(testing.run_all(self.ui, self._suite))

    def action_test_failures(self) -> None:
        if self._suite:
            self.ui.start(testing.run_failures(self.ui, self._suite))

    def action_test_case(self) -> None:
        if self._suite:
            self.ui.start(testing.run_cases(self.ui, self._suite, self._selected(self._suite)))

    def action_test_repeat(self) -> None:
        if self._suite:
            self.ui.start(testing.repeat_cases(self.ui, self._suite, self._selected(self._suite)))

    def action_test_options(self) -> None:
        self.ui.start(testing.run_with_options(self.ui, self._suite))

    def action_previous_suite(self) -> None:
        self.ui.suite_id = neighbour(list(self.ui.state.suites), self.ui.suite_id, -1)

    def action_next_suite(self) -> None:
        self.ui.suite_id = neighbour(list(self.ui.state.suites), self.ui.suite_id, 1)


class TestsPanel(Panel):
    NAME = "tests"
    HELP = "A suite's progress and its cases, failures first, over the cause of the one under the cursor."
    VIEWS = (SuiteView,)

    def make_views(self, sampling: Sampling) -> Sequence[View]:
        return [SuiteView(self.ui)]

    def why_empty(self) -> str | None:
        suite, run = self.ui.suite, self.ui.run
        if not suite:
            return "none have run"
        # A suite gives up its room once a later run is in Output.
        is_past = suite.ended_at and run and run.started_at > suite.ended_at and self.ui.in_use != self.NAME
        return f"{suite.name} {state_of(suite)[0]}: {suite.counts.text}" if is_past else None
