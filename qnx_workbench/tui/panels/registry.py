"""The panels, in the order of their number keys."""

from qnx_workbench.tui.panels.agent.panel import AgentPanel
from qnx_workbench.tui.panels.crashes.panel import CrashesPanel
from qnx_workbench.tui.panels.debugger.panel import DebuggerPanel
from qnx_workbench.tui.panels.log.panel import LogPanel
from qnx_workbench.tui.panels.output.panel import OutputPanel
from qnx_workbench.tui.panels.panel import Panel
from qnx_workbench.tui.panels.targets.panel import TargetsPanel
from qnx_workbench.tui.panels.tests.panel import TestsPanel
from qnx_workbench.tui.panels.threads.panel import ThreadsPanel

PANELS: tuple[type[Panel], ...] = (
    TargetsPanel,
    ThreadsPanel,
    LogPanel,
    OutputPanel,
    CrashesPanel,
    AgentPanel,
    DebuggerPanel,
    TestsPanel,
)
