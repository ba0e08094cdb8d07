"""The Debugger panel, which shows one session or one table of probes at a time."""

from collections.abc import Sequence
from typing import ClassVar

from textual.content import Content

from qnx_workbench.debugger.tables import tabulate
from qnx_workbench.model.debugging import DebugSession
from qnx_workbench.model.text import counted
from qnx_workbench.tui.dialogs.picker import Option, Picker
from qnx_workbench.tui.flows.launching import Launcher
from qnx_workbench.tui.panels.debugger.acting import SessionView, key
from qnx_workbench.tui.panels.panel import Panel
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import BLANK, Lines, labelled, paragraph, styled, table
from qnx_workbench.tui.text.words import day_and_clock, program_name
from qnx_workbench.tui.views.rows import empty_state
from qnx_workbench.tui.views.sampling import Sampling
from qnx_workbench.tui.views.view import Document, View


def _shown(ui: ScreenState) -> DebugSession | None:
    return ui.state.debugged.get(ui.debug_id or "")


class ProbesView(Document):
    """A probed run's tables or, before anything has been debugged, the ways to begin."""

    def __init__(self, ui: ScreenState) -> None:
        super().__init__(ui, "", self._page_of)
        self._made: tuple[object, Lines] = None, []

    def _page_of(self, width: int) -> Lines:
        if (made_for := (self.ui.debug_id, width, self.ui.welcome)) != self._made[0]:
            self._made = made_for, self._describe(width)
        return self._made[1]

    def _describe(self, width: int) -> Lines:
        ui, session = self.ui, _shown(self.ui)
        if not (session and session.probes):
            steps = (
                f"{ui.key('debug_program')} runs a program to main. In Threads, {ui.key('attach')} attaches "
                f"to a process. On a crash, {ui.key('stop_here')} runs it again and stops at that line."
            )
            return empty_state(width, "Nothing is being debugged.", self.if_in_control(steps))
        lines = paragraph(session.summary, width)
        for titles, rows in tabulate(session.probes.hits):
            if all(len(cell) <= width // 3 for row in (titles, *rows) for cell in row[:-1]):
                lines += [BLANK, *table(titles, rows, width)]
            else:
                # A column would cut its values.
                lines += [
                    line
                    for row in rows
                    for line in (BLANK, *labelled(list(zip(titles, row, strict=True)), width))
                ]
        return lines

    def status(self) -> Content:
        if not ((session := _shown(self.ui)) and session.probes):
            return BLANK
        hits = counted(len(session.probes.hits), "hit")
        return styled(
            f"probes of {program_name(session.program)} on {session.target}, {hits}", "$foreground bold"
        )

    def has_contents(self) -> bool:
        return _shown(self.ui) is not None


class DebuggerPanel(Panel):
    NAME = "debugger"
    HELP = "A live program's source, threads, locals and watches. Agents share the session with you."
    VIEWS = (SessionView, ProbesView)
    BINDINGS: ClassVar = [
        key("debug_program", "N", "Debug", "Pick a program, then build it and stop it at main"),
        key(
            "choose_session",
            "l",
            "List",
            "Choose among the sessions and the tables of probes",
            needs="nothing",
        ),
    ]

    def make_views(self, sampling: Sampling) -> Sequence[View]:
        return [SessionView(self.ui), ProbesView(self.ui)]

    @property
    def root(self) -> View:
        return self.roots[0 if (session := _shown(self.ui)) and not session.probes else 1]

    def why_empty(self) -> str | None:
        session, run = _shown(self.ui), self.ui.run
        if not session:
            return "nothing is being debugged"
        # One that is over gives up its room at once, and a table once a later run is in Output.
        is_past = not session.probes or (run is not None and run.run_id != session.run_id)
        return session.summary if session.is_over and is_past else None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "choose_session":
            return len(self.ui.state.debugged) > 1
        return self.ui.live if action == "debug_program" else super().check_action(action, parameters)

    def action_debug_program(self) -> None:
        self.ui.start(Launcher(self.ui).debug())

    def action_choose_session(self) -> None:
        async def choose() -> None:
            options = [
                Option(each.id, f"{day_and_clock(each.at)} {program_name(each.program)}", each.summary)
                for each in reversed(self.ui.state.debugged.values())
            ]
            self.ui.debug_id = await self.ui.ask(Picker("Sessions", options)) or self.ui.debug_id

        self.ui.start(choose())
