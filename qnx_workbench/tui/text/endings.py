"""How runs and builds ended, in a few words."""

import time

from textual.content import Content

from qnx_workbench.model.events import BuildChanged
from qnx_workbench.model.runs import RunSummary
from qnx_workbench.tui.text.content import Lines, paragraph, styled
from qnx_workbench.tui.text.words import stopwatch

_OUTCOMES = {"timeout": "timed out", "exec_failed": "no start"}


def outcome_word(run: RunSummary) -> tuple[str, str]:
    """Returns what became of a run in a word or two, and the style for that."""
    style = {"running": "$success", "stopped": "$warning"}.get(run.outcome or run.state, "$error bold")
    if run.disconnected or run.outcome is None:
        return run.ending, "$error bold" if run.disconnected else style
    if run.outcome == "exited":
        return f"exited {run.exit_code}", "$success" if run.exit_code == 0 else style
    return _OUTCOMES.get(run.outcome, run.outcome), style


def ending(run: RunSummary) -> Content:
    style = "$error bold" if run.trouble and run.trouble.label else outcome_word(run)[1]
    if run.state == "running":
        return styled(f"running {stopwatch(time.time() - run.started_at)}", style)
    return styled("lost: its outcome is unknown" if run.state == "lost" else run.ending, style)


def fault_lines(run: RunSummary, width: int) -> Lines:
    """Returns the fault that was injected before a run crashed or hung, if one was."""
    return paragraph(run.after_fault, width, "$special") if run.after_fault else []


def in_progress(build: BuildChanged) -> bool:
    return build.result is None and build.problem is None


def build_state(build: BuildChanged, action: str | None = None) -> Content:
    if in_progress(build):
        return styled("building", "$warning", action)
    if build.problem and build.problem.code == "cancelled":
        return styled("build cancelled", "$muted", action)
    return (
        styled("build failed", "$error bold", action)
        if build.problem
        else styled("build ok", "$success", action)
    )
