"""What is known of one case: its message, its source, and what it printed."""

import asyncio
import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from textual.content import Content

from qnx_workbench.model.crashes import SourceLine
from qnx_workbench.model.diagnosis import Diagnosis
from qnx_workbench.model.events import CrashDetected
from qnx_workbench.model.results.suites import CaseResult, SuiteState
from qnx_workbench.tui.panels.tests.rows import Fold
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import (
    BLANK,
    Lines,
    at_most,
    cell,
    fit,
    heading,
    joined,
    rule,
    styled,
    wrap,
)
from qnx_workbench.tui.text.source import excerpt
from qnx_workbench.tui.text.suites import case_title, message_lines, printed_lines
from qnx_workbench.tui.text.values import MOST_LINES, bounded
from qnx_workbench.tui.text.words import duration

_MOST_SOURCE_CHARACTERS = 2 * 1024 * 1024
_LINES_AROUND = 7
_SOURCE_BESIDE_TEXT = 5
"""The lines of source that a long message or output may not push out."""


@dataclass(frozen=True)
class Source:
    lines: tuple[SourceLine, ...] = ()
    saved_at: float = 0


def read_source(workspace: str, file: str, line: int) -> Source:
    """Returns the lines around a place. A test may print any path, so only the workspace's. It blocks."""
    with contextlib.suppress(OSError, ValueError):
        path = Path(os.path.realpath(Path(workspace, file)))
        if path.is_relative_to(os.path.realpath(workspace)) and path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as opened:
                texts = opened.read(_MOST_SOURCE_CHARACTERS).removesuffix("\n").split("\n")
            numbers = range(max(1, line - _LINES_AROUND), min(len(texts), line + _LINES_AROUND) + 1)
            lines = (SourceLine(line=at, text=texts[at - 1], current=at == line) for at in numbers)
            return Source(tuple(lines) if line in numbers else (), path.stat().st_mtime)
    return Source()


def crash_of(ui: ScreenState, case: CaseResult) -> CrashDetected | None:
    return ui.state.crashes.get(case.crash_id or "")


def diagnosis_of(ui: ScreenState, case: CaseResult) -> Diagnosis | None:
    return run.diagnosis if (run := ui.state.runs.get(case.run_id or "")) else None


class CaseDetail:
    """Makes the lines for the selected case, and reads its source in a thread."""

    def __init__(self, ui: ScreenState) -> None:
        self._ui = ui
        self._read_for: object = None
        self._source = Source()

    def _source_of(self, suite: SuiteState, case: CaseResult) -> Source:
        crash = crash_of(self._ui, case)
        # A crash brings its source as it was built, which watchers and replays have too.
        frame = crash.report.user_frame if crash and crash.report else None
        if frame and frame.source and frame.line == case.line:
            return Source(frame.source)
        if not (case.file and case.line) or self._ui.why_not("host"):
            return Source()
        if (wanted := (suite.id, case.file, case.line)) != self._read_for:
            self._read_for, self._source = wanted, Source()
            self._ui.start(self._read(wanted))
        return self._source

    async def _read(self, wanted: tuple[int, str, int]) -> None:
        source = await asyncio.to_thread(read_source, self._ui.workspace, *wanted[1:])
        if wanted == self._read_for:
            self._source = source
            self._ui.changed("tests")

    def read_again(self) -> None:
        self._read_for = None

    def _code(self, suite: SuiteState, case: CaseResult, width: int, height: int) -> Lines:
        source = self._source_of(suite, case)
        if not source.lines or height < 1:
            return []
        if source.saved_at <= suite.started_at:
            return excerpt(source.lines, width, height)
        warning = styled("This file has been saved since, so the line may have moved.", "$warning")
        return [fit(warning, width), *excerpt(source.lines, width, height - 1)]

    def beside_the_tree(self, suite: SuiteState, case: CaseResult, width: int, height: int) -> Lines:
        """Returns at most `height` lines. The message comes first, then the source, then the output's end."""
        room = height - 1
        kept = len(self._code(suite, case, width, min(_SOURCE_BESIDE_TEXT, room // 3)))
        message = at_most(message_lines(case, width, height), room - kept, width)
        output = printed_lines("\n".join((case.output or "").split("\n")[-height:]), width, "$muted")
        room -= len(message)
        code = self._code(
            suite, case, width, max(kept, min(_SOURCE_BESIDE_TEXT, room), room - len(output) - 1)
        )
        room -= len(code) + 1
        ending = [rule(styled("output", "$muted"), width), *output[-room:]] if output and room > 0 else []
        label = joined([styled(case.place or case.name, "$info"), _facts(suite, case)])
        return [rule(label, width), *message, *code, *ending][:height]

    def page(self, suite: SuiteState, case: CaseResult, width: int) -> Lines:
        code, output = self._code(suite, case, width, MOST_LINES), printed_lines(case.output, width)
        return bounded(
            [
                *wrap(joined([case_title(case), _facts(suite, case)]), width, 2),
                *message_lines(case, width, MOST_LINES),
                *([BLANK, *code] if code else []),
                *([*heading("Output"), *output] if output else []),
            ]
        )


def _facts(suite: SuiteState, case: CaseResult) -> Content:
    facts = [f"on {case.target}"] if case.target and suite.targets[1:] else []
    if case.runs:
        facts.append(f"failed {case.failed_runs or 0:,} of {case.runs:,} runs")
    return styled(", ".join(facts), "$muted")


def slowest_lines(fold: Fold, width: int, height: int) -> Lines:
    """Returns the cases of a fold that took longest."""
    timed = sorted(
        (case for case in fold.cases if case.duration_ms), key=lambda case: -(case.duration_ms or 0)
    )
    lines = [
        fit(
            cell(duration((case.duration_ms or 0) / 1000), 8, "$muted", right=True) + styled(case.name), width
        )
        for case in timed[: height - 1]
    ]
    return [rule(styled("slowest", "$muted"), width), *lines] if lines else []


def as_text(case: CaseResult) -> str:
    """Returns a case as plain text, to copy, to save or to attach to a note."""
    return "\n".join(filter(None, (case_title(case).plain, case.message, case.output)))
