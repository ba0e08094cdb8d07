"""The Output panel's first tab: what a run prints, and how it ended."""

import shlex
import time
from collections.abc import Sequence
from functools import partial

from qnx_workbench.model.runs import OutputChunk, RunSummary
from qnx_workbench.model.streams import OUTPUT
from qnx_workbench.tui.kit.lines import Line, Span, at_most, joined, paragraph
from qnx_workbench.tui.kit.view import Handler, neighbour
from qnx_workbench.tui.kit.words import duration, program_name, stopwatch
from qnx_workbench.tui.panels.output.text_tail import TextTail
from qnx_workbench.tui.views.findings import diagnosis_lines
from qnx_workbench.tui.views.view import Document


def ending(run: RunSummary) -> Span:
    if run.state == "running":
        return Span(f"running {stopwatch(time.time() - run.started_at)}", "ok")
    if run.state == "lost":
        return Span("lost: its outcome is unknown", "error bold")
    if run.disconnected:
        return Span("link lost", "error bold")
    if run.trouble and run.trouble.label:
        return Span(f"{run.trouble.label}, {_outcome(run).text}", "error bold")
    return _outcome(run)


def _outcome(run: RunSummary) -> Span:
    if run.outcome == "exited":
        return Span(f"exited {run.exit_code}", "ok" if run.exit_code == 0 else "error bold")
    if run.outcome == "timeout":
        return Span("timed out", "error bold")
    signal = f" {run.signal_name}" if run.signal_name and run.outcome in ("crashed", "killed") else ""
    return Span(f"{run.outcome or 'ended'}{signal}", "warning" if run.outcome == "stopped" else "error bold")


class OutputView(TextTail[OutputChunk]):
    """Shows what the selected run prints, and how it ended."""

    title = "Run"
    kind = OUTPUT

    def stream_key(self) -> str | None:
        return self.ui.run_id

    def keep(self, items: Sequence[OutputChunk]) -> None:
        for chunk in items:
            self.keep_text(chunk.text, chunk.stream)

    def selection_target(self) -> str | None:
        return self.ui.run.target if self.ui.run else None

    def ticks(self) -> bool:
        return self.ui.live and self.ui.run is not None and self.ui.run.state == "running"

    def above(self, width: int, height: int) -> list[Line]:
        if not (run := self.ui.run):
            return []
        command = shlex.join([program_name(run.program), *run.args])
        service = [Span("  (service)", "muted")] if run.service_of else []
        return [[Span(f"{run.target} $ ", "muted"), Span(command, "bold"), *service]]

    def below(self, width: int, height: int) -> list[Line]:
        run = self.ui.run
        if run is None or run.state == "running":
            return []
        took = "" if run.duration_ms is None else f" after {duration(run.duration_ms / 1000)}"
        lines = [[ending(run), Span(took, "muted")]]
        texts = (run.trouble.text if run.trouble else "", run.diagnosis.summary if run.diagnosis else "")
        if said := " ".join(texts).strip():
            lines += at_most(paragraph(said, width, "warning"), max(1, height // 3), width)
        if run.diagnosis or self._crash_of(run):
            what = "diagnosis" if run.diagnosis else "crash"
            lines.append([Span(f"{self.ui.key('explain')} shows the {what}", "muted", "explain")])
        return lines[: max(1, height - 2)]

    def status(self) -> Line:
        return super().status() if not self.following or self.ticks() else []

    def note(self) -> Line:
        if not (run := self.ui.run):
            return []
        runs = list(self.ui.state.runs)
        place = f"run {runs.index(run.run_id) + 1} of {len(runs)}" if len(runs) > 1 else "run"
        who = [Span(f"{place} by {run.started_by}", "muted")]
        return super().note() or joined([[ending(run)] if self.ticks() else [], who])

    def _step(self, by: int) -> None:
        self.ui.run_id = neighbour(list(self.ui.state.runs), self.ui.run_id, by)

    def _crash_of(self, run: RunSummary) -> str | None:
        """Returns the id of a run's first crash, which may be a child's or a fault that its handler took."""
        ids = [crash.id for crash in self.ui.state.crashes.values() if crash.run_id == run.run_id]
        return next((crash for crash in ids if crash.endswith("caught")), ids[0] if ids else None)

    def _explain(self, run: RunSummary) -> None:
        if diagnosis := run.diagnosis:
            page = Document(self.ui, "Diagnosis", partial(diagnosis_lines, diagnosis))
            page.is_about_one_run = True
            self.ui.enter("output", page)
        else:
            self.ui.crash_id = self._crash_of(run)
            self.ui.show("crashes")

    def actions(self) -> dict[str, Handler]:
        actions: dict[str, Handler] = {}
        if (run := self.ui.run) and (run.diagnosis or self._crash_of(run)):
            actions["explain"] = lambda: self._explain(run)
        if len(self.ui.state.runs) > 1:
            actions |= {"previous_run": lambda: self._step(-1), "next_run": lambda: self._step(1)}
        return actions | super().actions()

    def before_any_line(self, width: int) -> list[Line]:
        if run := self.ui.run:
            return [[Span("No output yet." if run.state == "running" else "No output.", "muted")]]
        step = f"Press {self.ui.key('run')} to build and run a program."
        return self.say_empty(width, "Nothing has run yet.", self.if_in_control(step))
