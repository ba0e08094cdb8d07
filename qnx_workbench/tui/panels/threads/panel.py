"""The Threads panel."""

from collections.abc import Sequence

from qnx_workbench.tui.panels.panel import Panel
from qnx_workbench.tui.panels.threads.detail import ThreadDetail, ThreadStacks
from qnx_workbench.tui.panels.threads.view import ThreadsView
from qnx_workbench.tui.views.sampling import Sampling
from qnx_workbench.tui.views.view import View


class ThreadsPanel(Panel):
    NAME = "threads"
    PLACE = "top"
    HELP = (
        "Every thread of the selected target, and what it waits for. + is new, ~ has a new state, and - has "
        "ended. CYCLE, STUCK, INVERSION, UNANSWERED, SPIN and LEAK flag the cause of a finding, with ? until "
        "it is sure."
    )
    VIEWS = (ThreadsView, ThreadStacks, ThreadDetail)

    def make_views(self, sampling: Sampling) -> Sequence[View]:
        self._threads = ThreadsView(self.ui, sampling)
        return [self._threads]

    def why_empty(self) -> str | None:
        return None if self._threads.rows or self._threads.filter else "none"
