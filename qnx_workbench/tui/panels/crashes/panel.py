"""The Crashes panel: one crash at a time, in the viewer of stacks."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from textual.content import Content

from qnx_workbench.model.attempts import Attempt, Mark, crashes_gone
from qnx_workbench.model.events import CrashDetected
from qnx_workbench.model.runs import RunSummary
from qnx_workbench.model.state import SessionState
from qnx_workbench.model.text import counted
from qnx_workbench.tui.dialogs.picker import Option, Picker
from qnx_workbench.tui.flows.debugging import open_gdb, run_again_to
from qnx_workbench.tui.keys import STOP_HERE
from qnx_workbench.tui.panels.panel import Panel
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import BLANK, Lines, badge, concat, joined, paragraph, styled
from qnx_workbench.tui.text.endings import fault_lines
from qnx_workbench.tui.text.findings import next_step_lines
from qnx_workbench.tui.text.words import day_and_clock, explained, program_name
from qnx_workbench.tui.views.rows import empty_state
from qnx_workbench.tui.views.sampling import Sampling
from qnx_workbench.tui.views.stacks import STACKS, Stacks, StackView, of_crash
from qnx_workbench.tui.views.view import View

_MOST_FAULT_LINES = 2


def grouped(state: SessionState) -> list[list[CrashDetected]]:
    """Returns the crashes with their repeats, the group with the latest crash first."""
    groups: dict[object, list[CrashDetected]] = {}
    for crash in reversed(state.crashes.values()):
        signature = crash.report.signature if crash.report else None
        groups.setdefault((crash.target, signature) if signature else crash.id, []).append(crash)
    return list(groups.values())


def gone_mark(state: SessionState, crash: CrashDetected) -> Mark | None:
    """Returns the mark of a crash that later runs of its program no longer have."""
    attempt = state.attempt_of(crash.run_id)
    series = [other for other in state.attempts.values() if attempt and other.program == attempt.program]
    return next((mark for crashed, mark in crashes_gone(series) if crashed is attempt), None)


class CrashView(StackView):
    BINDINGS: ClassVar = [
        STACKS.key("choose_crash", "l", "List", "Choose among the crashes"),
        STOP_HERE,
        STACKS.key(
            "core_gdb", "V", "gdb", "Leave the screen for a real gdb on this core", "control", gives_way=True
        ),
    ]
    saved_as = "crash.md"

    def __init__(self, ui: ScreenState) -> None:
        super().__init__(ui, stacks=Stacks(head=self._heading))
        self._crash: CrashDetected | None = None
        self._seen: set[str] = set()

    def catch_up(self) -> None:
        if (crash := self.ui.state.crashes.get(self.ui.crash_id or "")) != self._crash:
            self._crash, self.stacks = (
                crash,
                Stacks(head=self._heading, target=crash.target if crash else None),
            )
            if crash and crash.report:
                self.stacks = of_crash(crash.report, crash.target, self._heading)
        super().catch_up()

    def redraw(self) -> None:
        self._seen = (self._seen | {self.ui.crash_id or ""}) & self.ui.state.crashes.keys()
        super().redraw()

    def _heading(self, width: int) -> Lines:
        if not (crash := self._crash):
            return empty_state(width, "No crashes.", "A crash opens here, on the line that faulted.")
        report = crash.report
        repeats = next((len(group) for group in grouped(self.ui.state) if crash in group), 1)
        head = concat(
            badge((report.signal_name or "CORE") if report else "NO REPORT", "$error"),
            styled(f" {program_name(crash.program)}", "bold"),
            styled(f" x{repeats}" if repeats > 1 else "", "$warning bold"),
            styled(
                (f" on {crash.target}" if crash.target else "") + f"  {day_and_clock(crash.at)}", "$muted"
            ),
            styled("  before this session" if crash.earlier else "", "$muted"),
        )
        if gone := gone_mark(self.ui.state, crash):
            head += styled(f"  {gone.label}", "$success bold")
        if report:
            return [
                head,
                *self._fault_lines(width),
                *paragraph(report.summary, width),
                *([] if report.threads else [styled("The core holds no threads.")]),
                *next_step_lines(report.next_step, width),
                *(line for said in report.gdb_warnings for line in paragraph(said, width, "$warning")),
            ]
        return [head, *self._fault_lines(width), *(explained(crash.problem, width) if crash.problem else [])]

    def _fault_lines(self, width: int) -> Lines:
        run = self.ui.state.runs.get(self._crash.run_id if self._crash else "")
        return fault_lines(run, width) if run else []

    def head_room(self, width: int, height: int) -> int:
        return super().head_room(width, height) + len(self._fault_lines(width)[:_MOST_FAULT_LINES])

    def _unseen(self) -> int:
        return sum(
            not crash.earlier and crash.id not in self._seen for crash in self.ui.state.crashes.values()
        )

    def status(self) -> Content:
        groups, unseen = len(grouped(self.ui.state)), self._unseen()
        new = styled(f"{unseen} new" if unseen else "", "$error bold", "choose_crash")
        return joined([new, styled(f"{groups} kinds" if groups > 1 else "", "$muted", "choose_crash")])

    def badge(self) -> Content:
        return styled(f"!{self._unseen()}", "$error bold") if self._unseen() else BLANK

    def note(self) -> Content:
        if not (report := self.stacks.report):
            return BLANK
        if not report.provenance.verified:
            return styled("UNVERIFIED: the binary was not matched", "$warning bold")
        return styled("build ID matches" if report.provenance.build_id_match else "verified", "$success")

    def has_contents(self) -> bool:
        return self._crash is not None

    def change(self) -> Attempt | None:
        return self.ui.state.attempt_of(self._crash.run_id) if self._crash else None

    def attachment(self) -> str | None:
        return f"Crash {self._crash.id}, {super().attachment()}" if self._crash else None

    def conditions(self) -> Mapping[str, object]:
        return {
            **super().conditions(),
            "choose_crash": len(self.ui.state.crashes) > 1,
            "stop_here": self._run() is not None and self.own_frame() is not None,
            "core_gdb": self.stacks.report is not None,
        }

    def _run(self) -> RunSummary | None:
        """Returns the run that crashed, unless it is a service, which cannot be run by itself."""
        run = self.ui.state.runs.get(self._crash.run_id if self._crash else "")
        return run if run and not run.service_of else None

    def action_stop_here(self) -> None:
        if (run := self._run()) and (frame := self.own_frame()) and frame.line:
            self.ui.start(run_again_to(self.ui, run, frame.fullname or frame.file or "", frame.line))

    def action_core_gdb(self) -> None:
        if report := self.stacks.report:
            self.ui.start(open_gdb(self.ui, {"core_path": report.core_path_local}))

    def action_choose_crash(self) -> None:
        self.ui.start(self._choose())

    async def _choose(self) -> None:
        options = []
        for latest, *earlier in grouped(self.ui.state):
            why = latest.report.summary if latest.report else latest.problem.message if latest.problem else ""
            times = f" x{len(earlier) + 1}" if earlier else ""
            options.append(
                Option(latest.id, f"{day_and_clock(latest.at)} {program_name(latest.program)}{times}", why)
            )
        if chosen := await self.ui.ask(Picker("Crashes", options)):
            self.ui.crash_id = chosen
            self._seen |= self.ui.state.crashes.keys()


class CrashesPanel(Panel):
    NAME = "crashes"
    HELP = "A crash's threads, frames and variables, beside the source of the frame under the cursor."
    VIEWS = (CrashView,)

    def make_views(self, sampling: Sampling) -> Sequence[View]:
        return [CrashView(self.ui)]

    def why_empty(self) -> str | None:
        crashes, run = self.ui.state.crashes.values(), self.ui.run
        if (shown := self.ui.state.crashes.get(self.ui.crash_id or "")) and not shown.earlier:
            # A crash gives up its room once a later run is in Output.
            is_past = run and run.started_at > shown.at and run.run_id != shown.run_id
            # The crash of a test or a trial leaves the room to its table.
            is_listed = self.ui.is_of_a_suite(shown.run_id) or self.ui.is_of_a_sweep(shown.run_id)
            is_past = is_past or (is_listed and self.ui.in_use != self.NAME)
            said = shown.report.summary if shown.report else f"{program_name(shown.program)} left no report"
            gone = f" ({mark.label})" if is_past and (mark := gone_mark(self.ui.state, shown)) else ""
            return f"{day_and_clock(shown.at)}{gone} {said}" if is_past else None
        return f"{counted(len(crashes), 'crash', 'crashes')} kept" if crashes else "none"
