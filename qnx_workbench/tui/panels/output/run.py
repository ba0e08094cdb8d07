"""The Output panel's first tab: what a run prints, and how it ended."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar

from textual.content import Content

from qnx_workbench.model.attempts import Attempt
from qnx_workbench.model.runs import OutputChunk, RunSummary, with_services
from qnx_workbench.model.streams import OUTPUT as OUTPUT_STREAM
from qnx_workbench.model.text import counted
from qnx_workbench.tui.dialogs.picker import Option, Picker
from qnx_workbench.tui.flows.debugging import run_again_to
from qnx_workbench.tui.keys import EDIT, OUTPUT, STOP_HERE
from qnx_workbench.tui.outside import edit
from qnx_workbench.tui.panels.output.keyboard import TYPE, Keyboard
from qnx_workbench.tui.panels.output.places import PLACE, find_place
from qnx_workbench.tui.panels.output.text_tail import TextTail
from qnx_workbench.tui.text.content import BLANK, Lines, at_most, cell, joined, paragraph, styled
from qnx_workbench.tui.text.coverage import coverage_page
from qnx_workbench.tui.text.diffs import change_of, changed_lines, has_diff
from qnx_workbench.tui.text.endings import ending, fault_lines
from qnx_workbench.tui.text.names import shorten
from qnx_workbench.tui.text.program_output import TextLine
from qnx_workbench.tui.text.words import day_and_clock, duration, program_name
from qnx_workbench.tui.views.rows import empty_state
from qnx_workbench.tui.views.stacks import diagnosis_view
from qnx_workbench.tui.views.view import Document, neighbour

PREVIOUS_RUN = OUTPUT.key("previous_run", "[", "", "Show the run, or the shim, before")
NEXT_RUN = OUTPUT.key("next_run", "]", "", "Show the run, or the shim, after")
_PROGRAM_STYLES = ("$accent", "$special", "$info", "$success")
_MOST_PROGRAM_CHARACTERS = 16
_MOST_COMMAND_CHARACTERS = 48
_LINES_SEARCHED_FOR_A_PLACE = 500
_LEAST_HEIGHT_FOR_THE_CHANGE = 4
_MOST_CHANGED_LINES = 7


class RunView(TextTail[OutputChunk]):
    BINDINGS: ClassVar = [
        OUTPUT.key("explain", "enter", "Why", "Show the run's diagnosis, crash or coverage"),
        TYPE,
        EDIT,
        STOP_HERE,
        OUTPUT.key(
            "interleave",
            "m",
            "Services",
            "Read the program and its services together, or apart",
            gives_way=True,
        ),
        PREVIOUS_RUN,
        NEXT_RUN,
    ]
    title = "Run"
    kind = OUTPUT_STREAM
    _interleaves = False

    def _family(self) -> list[RunSummary]:
        """Returns the program of the selected run and its services, or nothing if it has none."""
        main = self.ui.run and (self.ui.run.service_of or self.ui.run.run_id)
        runs = [run for run in self.ui.state.runs.values() if main and main in (run.run_id, run.service_of)]
        return runs if len(runs) > 1 else []

    def stream_key(self) -> str | None:
        run = self.ui.run
        return (
            with_services(run.service_of or run.run_id)
            if run and self._interleaves and self._family()
            else self.ui.run_id
        )

    def reset(self) -> None:
        super().reset()
        self._programs: dict[str, str] = {}

    def catch_up(self) -> None:
        super().catch_up()
        if not self._takes_keys():
            self.stop_typing()

    def keep(self, items: Sequence[OutputChunk]) -> None:
        for chunk in items:
            if chunk.program and chunk.program not in self._programs:
                short = shorten([*self._programs, chunk.program], _MOST_PROGRAM_CHARACTERS)
                self._programs = {name: short[name] for name in (*self._programs, chunk.program)}
            self.keep_text(chunk.text, chunk.stream, chunk.program)

    def text_of(self, item: TextLine) -> str:
        return f"{item.program} | {super().text_of(item)}" if item.program else super().text_of(item)

    def line_of(self, item: TextLine, width: int) -> Content:
        line = super().line_of(item, width)
        if ":" in line.plain:
            line = line.highlight_regex(PLACE, style="underline")
        if not item.program:
            return line
        style = _PROGRAM_STYLES[list(self._programs).index(item.program) % len(_PROGRAM_STYLES)]
        name = cell(self._programs[item.program], max(map(len, self._programs.values())), style)
        return name + styled("│ ", "$rule") + line

    def selection_target(self) -> str | None:
        return self.ui.run.target if self.ui.run else None

    def ticks(self) -> bool:
        return self.ui.live and self.ui.run is not None and self.ui.run.state == "running"

    def _takes_keys(self) -> bool:
        return bool(self.ticks() and self.ui.run and self.ui.run.interactive)

    def below(self, width: int, height: int) -> Lines:
        if not (run := self.ui.run):
            return []
        took = "" if run.duration_ms is None else f" after {duration(run.duration_ms / 1000)}"
        failed = self.ui.state.failed_services(run)
        parts = [ending(run) + styled(took, "$muted")] if self.ui.live or run.state != "running" else []
        parts += [styled(f"{program_name(other.program)}: ") + ending(other) for other in failed]
        hints = (
            {"type": "types at it"}
            if self._takes_keys() and not (self.keyboard or self.ui.why_not("control"))
            else {}
        )
        if run.diagnosis or self._crash_of(run):
            hints = {"explain": f"shows the {'diagnosis' if run.diagnosis else 'crash'}"}
        elif run.coverage and run.coverage.lines:
            hints = {"explain": "shows the coverage"}
        parts += [styled(f"{self.ui.key(name)} {text}", "$muted", name) for name, text in hints.items()]
        texts = (run.trouble.text if run.trouble else "", run.diagnosis.summary if run.diagnosis else "")
        said = paragraph(" ".join(texts).strip(), width, "$warning") if any(texts) else []
        said += paragraph(run.coverage.summary, width) if run.coverage else []
        fault = at_most(fault_lines(run, width), 2, width)
        lines = [joined(parts), *fault, *at_most(said, max(1, height // 3), width)][: max(1, height - 2)]
        return [*lines, *self._change_lines(width, height - len(lines))]

    def _change_lines(self, width: int, height: int) -> Lines:
        """Returns what had changed for this run, with the changed lines if the output leaves room."""
        attempt = self.change()
        if not (attempt and attempt.diff) or height < _LEAST_HEIGHT_FOR_THE_CHANGE:
            return []
        hint = styled(f"{self.ui.key('diff')} shows the diff" if has_diff(attempt) else "", "$muted", "diff")
        spare = min(height - max(len(self.bounds()), 2) - 1, _MOST_CHANGED_LINES)
        return [
            joined([change_of(attempt), hint]),
            *changed_lines(attempt.diff, width, spare if spare > 1 else 0),
        ]

    def change(self) -> Attempt | None:
        return self.ui.state.attempt_of(self.ui.run_id)

    def origin(self) -> str | None:
        run = self.ui.run
        return f"Output of {program_name(run.program)} ({run.run_id}) on {run.target}:" if run else None

    def status(self) -> Content:
        if not (run := self.ui.run):
            return BLANK
        command = styled(shlex.join([program_name(run.program), *run.args]), "$foreground bold")
        command = styled(f"{run.target} $ ", "$muted") + command.truncate(
            _MOST_COMMAND_CHARACTERS, ellipsis=True
        )
        role = "with its services" if self.feed.key != run.run_id else "(service)" if run.service_of else ""
        return joined(
            [
                command,
                styled(role, "$muted"),
                super().status() if not self.following or self.ticks() else BLANK,
            ]
        )

    def note(self) -> Content:
        if not (run := self.ui.run):
            return BLANK
        runs, family = list(self.ui.state.runs), self._family()
        name = attempt.name if (attempt := self.change()) else "run"
        place = f" ({runs.index(run.run_id) + 1} of {len(runs)})" if len(runs) > 1 else ""
        when = f", {day_and_clock(run.started_at)}, before this session" if run.earlier else ""
        services = (
            f"{self.ui.key('interleave')} adds {counted(len(family) - 1, 'service')}"
            if family and not self._interleaves
            else ""
        )
        return super().note() or joined(
            [
                styled(services, "$accent", "interleave"),
                styled(f"{name} by {run.started_by}{when}{place}", "$muted"),
            ]
        )

    def _crash_of(self, run: RunSummary) -> str | None:
        """Returns the id of a run's first crash, which may be a child's, a handled fault or a service's."""
        crashes = self.ui.state.crashes.values()
        ids = [crash.id for crash in crashes if crash.run_id == run.run_id]
        services = {other.run_id for other in self._family() if other.service_of == run.run_id}
        ids += [crash.id for crash in crashes if crash.run_id in services]
        return next((crash for crash in ids if crash.endswith("caught")), ids[0] if ids else None)

    def conditions(self) -> Mapping[str, object]:
        run = self.ui.run
        return {
            **super().conditions(),
            **dict.fromkeys(("previous_run", "next_run"), len(self.ui.state.runs) > 1),
            "explain": run is not None and bool(run.diagnosis or self._crash_of(run) or run.coverage),
            "type": self._takes_keys(),
            "edit": self.has_contents(),
            "stop_here": run is not None
            and not run.service_of
            and run.state != "running"
            and run.exit_code != 0
            and self.has_contents(),
            "interleave": bool(self._family()),
        }

    def action_explain(self) -> None:
        if (run := self.ui.run) and run.diagnosis:
            self.ui.run_pages.append(page := diagnosis_view(self.ui, "Diagnosis", run.diagnosis, run.target))
            self.ui.enter("output", page)
        elif run and run.coverage and not self._crash_of(run):
            self.ui.run_pages.append(
                page := Document(self.ui, "Coverage", partial(coverage_page, run.coverage))
            )
            self.ui.enter("output", page)
        elif run:
            self.ui.crash_id = self._crash_of(run)
            self.ui.show("crashes")

    def action_type(self) -> None:
        if run := self.ui.run:
            where = {"target": run.target, "run_id": run.run_id}
            self.ui.start(self.type_with(Keyboard(self.ui, program_name(run.program), "run_type", where)))

    def action_interleave(self) -> None:
        self._interleaves = not self._interleaves

    def action_previous_run(self) -> None:
        self.ui.run_id = neighbour(list(self.ui.state.runs), self.ui.run_id, -1)

    def action_next_run(self) -> None:
        self.ui.run_id = neighbour(list(self.ui.state.runs), self.ui.run_id, 1)

    def action_edit(self) -> None:
        self._at_the_place(partial(edit, self.ui))

    def action_stop_here(self) -> None:
        if run := self.ui.run:
            self._at_the_place(lambda path, line: run_again_to(self.ui, run, str(path), line))

    def _at_the_place(self, act: Callable[[Path, int], Awaitable[None]]) -> None:
        """Acts on the source line that the cursor's line names, or else the nearest one above it."""
        above = (self.lines.get(self.at - back) for back in range(_LINES_SEARCHED_FOR_A_PLACE))
        self.ui.start(self._find_place([self.text_of(item) for item in above if item], act))

    async def _find_place(self, texts: list[str], act: Callable[[Path, int], Awaitable[None]]) -> None:
        workspace = Path(self.ui.workspace)
        if not (found := await asyncio.to_thread(find_place, texts, workspace)):
            self.ui.say("Neither this line nor one above it names a line of this workspace's files.")
            return
        files, line = found
        options = [Option(file, str(file.relative_to(workspace))) for file in files]
        chosen = files[0] if len(files) == 1 else None
        if chosen := chosen or await self.ui.ask_when_free(Picker[Path]("Which file?", options)):
            await act(chosen, line)

    def before_any_line(self, width: int) -> Lines:
        if run := self.ui.run:
            return [styled("No output yet." if run.state == "running" else "No output.", "$muted")]
        step = f"Press {self.ui.key('run')} to build and run a program."
        return empty_state(width, "Nothing has run yet.", self.if_in_control(step))
