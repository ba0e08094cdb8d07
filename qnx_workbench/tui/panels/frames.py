"""The six panels: which view each shows, in its frame."""

from qnx_workbench.tui.kit.border import MARGIN, Border
from qnx_workbench.tui.kit.layout import PANELS, Panel, Tab
from qnx_workbench.tui.kit.lines import Line, Span, joined, width_of
from qnx_workbench.tui.kit.view import View
from qnx_workbench.tui.panels.agent.view import AgentView
from qnx_workbench.tui.panels.crashes.view import CrashesView
from qnx_workbench.tui.panels.log.view import LogView
from qnx_workbench.tui.panels.output.build import BuildView
from qnx_workbench.tui.panels.output.console import ConsoleView
from qnx_workbench.tui.panels.output.faults import FaultsView
from qnx_workbench.tui.panels.output.run import OutputView
from qnx_workbench.tui.panels.targets.view import TargetsView
from qnx_workbench.tui.panels.threads.view import ThreadsView
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.views.sampling import Sampling


class Panels:
    """Creates each panel's view, and draws the one that is open in its border."""

    def __init__(self, ui: ScreenState) -> None:
        self._ui = ui
        self.sampling = Sampling(ui)
        self.log = LogView(ui)
        self._roots: dict[Panel, View] = {
            "threads": ThreadsView(ui, self.sampling),
            "targets": TargetsView(ui, self.sampling),
            "log": self.log,
            "crashes": CrashesView(ui),
            "agent": AgentView(ui),
        }
        self._tabs: dict[Tab, View] = {
            "run": OutputView(ui),
            "build": BuildView(ui),
            "faults": FaultsView(ui),
            "console": ConsoleView(ui),
        }

    def root(self, panel: Panel) -> View:
        return self._tabs[self._ui.output_tab] if panel == "output" else self._roots[panel]

    def view(self, panel: Panel) -> View:
        return (self._ui.opened.get(panel) or [self.root(panel)])[-1]

    def update(self, panel: Panel) -> None:
        roots = self._tabs.values() if panel == "output" else [self._roots[panel]]
        for view in (*roots, *self._ui.opened.get(panel, ())):
            view.update()

    def draw(self, panel: Panel, width: int, height: int) -> list[Line]:
        view = self.view(panel)
        covered = any(not dialog.inline for dialog in self._ui.dialogs)
        focused = self._ui.focus == panel and not self._ui.reviewing and not covered
        body = view.draw(width - MARGIN, height - 2, focused)
        status = view.status()
        title = self._title(panel, focused, width - width_of(status) - 7)
        return Border(title, status, view.note(), focused, scrolled=view.scrolled).around(body, width, height)

    def _title(self, panel: Panel, focused: bool, room: int) -> Line:
        name = f"{PANELS.index(panel) + 1} {panel.title()}"
        title = [Span(name, "accent bold" if focused else "bold")]
        if opened := self._ui.opened.get(panel):
            return title + [span for view in opened for span in (Span(" ▸ ", "muted"), Span(view.title))]
        if panel != "output":
            return title
        shown = Span(f"[{self.root(panel).title}]", "accent")
        tabs = (
            [shown if tab == self._ui.output_tab else Span(view.title, "muted", f"show_{tab}")]
            for tab, view in self._tabs.items()
        )
        whole = joined([title, *tabs], " ")
        return whole if width_of(whole) <= room else [*title, Span(f" {shown.text}", "accent")]
