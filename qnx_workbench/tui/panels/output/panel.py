"""The Output panel, with a tab for each of its views."""

from collections.abc import Sequence

from textual.widget import Widget

from qnx_workbench.tui.panels.output.build import BuildView
from qnx_workbench.tui.panels.output.console import ConsoleView
from qnx_workbench.tui.panels.output.faults import FaultsView
from qnx_workbench.tui.panels.output.run import RunView
from qnx_workbench.tui.panels.output.sweep.view import SweepView
from qnx_workbench.tui.panels.panel import Panel
from qnx_workbench.tui.screen_state import Tab
from qnx_workbench.tui.views.sampling import Sampling
from qnx_workbench.tui.views.view import View
from qnx_workbench.tui.widgets.tab_row import TabRow


class OutputPanel(Panel):
    NAME = "output"
    HELP = "What a run prints, with ! before stderr; the build; faults; a sweep; a virtual target's console."
    VIEWS = (RunView, BuildView, FaultsView, SweepView, ConsoleView)

    def make_views(self, sampling: Sampling) -> Sequence[View]:
        ui = self.ui
        self._tabs: dict[Tab, View] = {
            "run": RunView(ui),
            "build": BuildView(ui),
            "faults": FaultsView(ui),
            "sweep": SweepView(ui),
            "console": ConsoleView(ui),
        }
        self._tab_row = TabRow({tab: view.title for tab, view in self._tabs.items()}, self._turn_to)
        return list(self._tabs.values())

    def _turn_to(self, name: str) -> None:
        self.ui.show(self.NAME, next(tab for tab in self._tabs if tab == name))

    def parts(self) -> Sequence[Widget]:
        return [self._tab_row, *self.roots]

    @property
    def root(self) -> View:
        return self._tabs[self.ui.output_tab]

    def catch_up(self) -> None:
        super().catch_up()
        self._tab_row.present(self.ui.output_tab)

    def why_empty(self) -> str | None:
        ui = self.ui
        if ui.output_tab != "run":
            return None
        if ui.is_of_a_suite(ui.run_id) and ui.in_use != self.NAME:
            return "from a test that failed"
        return None if ui.run else "nothing has run yet"
