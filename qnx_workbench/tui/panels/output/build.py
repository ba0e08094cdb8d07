"""The Output panel's Build tab: progress, then diagnostics."""

import shlex
import time
from collections.abc import Hashable
from pathlib import Path

from qnx_workbench.model.builds import BuildResult, Diagnostic
from qnx_workbench.model.calls import OPEN_STATES
from qnx_workbench.model.events import BuildChanged
from qnx_workbench.model.text import counted
from qnx_workbench.tui.flows.host import edit
from qnx_workbench.tui.kit.lines import Line, Span, heading, labelled, paragraph, wrap
from qnx_workbench.tui.kit.view import Handler
from qnx_workbench.tui.kit.words import duration, explained, size, stopwatch
from qnx_workbench.tui.views.view import KeyedView

_STYLES = {"error": "error bold", "warning": "warning bold", "note": "muted"}
_OUTPUT_LINES = 30


def in_progress(build: BuildChanged) -> bool:
    return build.result is None and build.problem is None


def build_state(build: BuildChanged) -> Span:
    if in_progress(build):
        return Span("building", "warning")
    if build.problem:
        cancelled = build.problem.code == "cancelled"
        return Span("build cancelled", "muted") if cancelled else Span("build failed", "error bold")
    return Span("build ok", "ok")


class BuildView(KeyedView[Diagnostic]):
    """Shows a build's progress, and then its diagnostics."""

    title = "Build"
    highlights_whole_row = False
    _build: BuildChanged | None = None

    def key_of(self, row: Diagnostic) -> Hashable:
        return row

    def update(self) -> None:
        if self.ui.state.build is not self._build:
            self._build = build = self.ui.state.build
            found = build.result.diagnostics if build and build.result else ()
            self.rows, self.cursor = sorted(found, key=lambda row: row.severity != "error"), 0

    def ticks(self) -> bool:
        return self.ui.live and self._build is not None and in_progress(self._build)

    def selection_target(self) -> str | None:
        return None

    def _short(self, path: str) -> str:
        return path.removeprefix(f"{self.ui.welcome.workspace}/") if self.ui.welcome else path

    def _place(self, file: str | None, line: int | None, column: int | None) -> str:
        return ":".join(str(part) for part in (file and self._short(file), line, column) if part)

    def above(self, width: int, height: int) -> list[Line]:
        if not (build := self._build):
            return []
        line = [build_state(build), Span(f"  {self._short(build.path)}", "bold")]
        if result := build.result:
            counts = f"{counted(result.error_count, 'error')}, {counted(result.warning_count, 'warning')}"
            line.append(Span(f"  {counts}, {duration(result.duration_s)}", "muted"))
        elif self.ticks():
            line.append(Span(f"  {stopwatch(time.time() - build.at)}", "muted"))
        return wrap(line, width, 2)[:2]

    def row(self, index: int, width: int) -> list[Line]:
        found = self.rows[index]
        head = [
            Span(f"{found.severity} ", _STYLES[found.severity]),
            Span(self._place(found.file, found.line, found.column) or found.source, "info"),
            Span(f"  {found.option}" if found.option else "", "muted"),
        ]
        rest = [Span(found.message)]
        for note in found.notes or ():
            rest.append(Span(f"{self._place(note.file, note.line, note.column)} {note.message}", "muted"))
        for fix in found.fixits or ():
            rest.append(Span(f"fix at {fix.line}:{fix.column}: {fix.replace_with}", "ok"))
        rest += [Span(found.hint, "ok")] if found.hint else []
        return [head, *(line for span in rest for line in wrap([Span("  "), span], width, 2))]

    def empty(self, width: int) -> list[Line]:
        build = self._build
        if build is None:
            step = self.if_in_control(f"Press {self.ui.key('build')} to build a program.")
            return self.say_empty(width, "Nothing has been built yet.", step)
        if in_progress(build):
            calls = (call for call in self.ui.state.calls.values() if call.plan and call.plan.builds)
            doing = (call.progress for call in calls if call.state in OPEN_STATES)
            return [line for text in doing if text for line in paragraph(text, width, "muted")]
        lines = explained(build.problem, width) if build.problem else []
        return lines + (self._outcome(build.result, width, bool(build.problem)) if build.result else [])

    def _outcome(self, result: BuildResult, width: int, failed: bool) -> list[Line]:
        lines = paragraph(result.warning, width, "warning") if result.warning else []
        if failed and result.steps:
            return lines + paragraph("\n".join(result.steps[-1].output.splitlines()[-_OUTPUT_LINES:]), width)
        for made in result.artifacts:
            facts = [("size", size(made.size)), ("for", made.arch), ("build ID", made.build_id)]
            lines += [*heading(self._short(made.path)), *labelled(facts, width)]
        for step in result.steps:
            lines += [[], *paragraph(f"$ {shlex.join(step.argv)}", width, "muted")]
        return lines

    def actions(self) -> dict[str, Handler]:
        found, result = self.current, self._build and self._build.result
        if not (found and found.file and result):
            return super().actions()
        path = Path(result.directory, found.file)
        return {"edit": lambda: edit(self.ui, path, found.line)} | super().actions()

    def badge(self) -> Line:
        return [Span("!", "error bold")] if self._build and self._build.problem else []
