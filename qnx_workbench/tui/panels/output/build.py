"""The Output panel's Build tab: progress, then diagnostics."""

import shlex
import time
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import ClassVar

from textual.content import Content

from qnx_workbench.model.builds import BuildResult, Diagnostic
from qnx_workbench.model.calls import OPEN_STATES
from qnx_workbench.model.events import BuildChanged
from qnx_workbench.tui.keys import EDIT
from qnx_workbench.tui.outside import edit
from qnx_workbench.tui.text.content import BLANK, Lines, heading, joined, labelled, paragraph, styled, wrap
from qnx_workbench.tui.text.diagnostics import diagnostic_counts, diagnostic_lines, own_place
from qnx_workbench.tui.text.endings import build_state, in_progress
from qnx_workbench.tui.text.words import duration, explained, size, stopwatch
from qnx_workbench.tui.views.rows import KeyedView, empty_state

_OUTPUT_LINES = 30


class BuildView(KeyedView[Diagnostic]):
    BINDINGS: ClassVar = [EDIT]
    title = "Build"
    highlights_whole_row = False
    _build: BuildChanged | None = None

    def identity(self, row: Diagnostic) -> Hashable:
        return row

    def catch_up(self) -> None:
        if self.ui.state.build is not self._build:
            self._build = build = self.ui.state.build
            found = build.result.diagnostics if build and build.result else ()
            self.rows, self.cursor = sorted(found, key=lambda row: row.severity != "error"), 0

    def ticks(self) -> bool:
        return self.ui.live and self._build is not None and in_progress(self._build)

    def selection_target(self) -> str | None:
        return None

    def _short(self, path: str) -> str:
        return path.removeprefix(f"{self.ui.workspace}/")

    def above(self, width: int, height: int) -> Lines:
        if not (build := self._build):
            return []
        figures = stopwatch(time.time() - build.at) if self.ticks() else ""
        if result := build.result:
            figures = f"{diagnostic_counts(result)}, {duration(result.duration_s)}"
        return wrap(
            joined([build_state(build), styled(self._short(build.path), "bold"), styled(figures, "$muted")]),
            width,
            2,
            most=2,
        )

    def row(self, index: int, width: int) -> Lines:
        return diagnostic_lines(self.rows[index], self.ui.workspace, width)

    def empty(self, width: int) -> Lines:
        build = self._build
        if build is None:
            step = self.if_in_control(f"Press {self.ui.key('build')} to build a program.")
            return empty_state(width, "Nothing has been built yet.", step)
        if in_progress(build):
            calls = (call for call in self.ui.state.calls.values() if call.plan and call.plan.builds)
            doing = (call.progress for call in calls if call.state in OPEN_STATES)
            return [line for text in doing if text for line in paragraph(text, width, "$muted")]
        lines = explained(build.problem, width) if build.problem else []
        return lines + (self._outcome(build.result, width, bool(build.problem)) if build.result else [])

    def _outcome(self, result: BuildResult, width: int, failed: bool) -> Lines:
        lines = paragraph(result.warning, width, "$warning") if result.warning else []
        if failed and result.steps:
            return lines + paragraph("\n".join(result.steps[-1].output.splitlines()[-_OUTPUT_LINES:]), width)
        for made in result.artifacts:
            facts = [("size", size(made.size)), ("for", made.arch), ("build ID", made.build_id)]
            lines += [*heading(self._short(made.path)), *labelled(facts, width)]
        for step in result.steps:
            lines += [BLANK, *paragraph(f"$ {shlex.join(step.argv)}", width, "$muted")]
        return lines

    def _place(self) -> tuple[Path, int | None] | None:
        found, result = self.current, self._build and self._build.result
        return own_place(found, result.directory, self.ui.workspace) if found and result else None

    def conditions(self) -> Mapping[str, object]:
        return {"edit": self._place() is not None}

    def action_edit(self) -> None:
        if place := self._place():
            self.ui.start(edit(self.ui, *place))

    def badge(self) -> Content:
        return styled("!", "$error bold") if self._build and self._build.problem else BLANK
