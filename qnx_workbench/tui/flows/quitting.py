"""Quitting, which first names what it would cancel and what it would leave running."""

from qnx_workbench.model.calls import OPEN_STATES
from qnx_workbench.model.runs import RunSummary
from qnx_workbench.model.text import counted
from qnx_workbench.tui.dialogs.simple import Confirmation
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.words import program_name


def _describe(run: RunSummary) -> str:
    return f"{program_name(run.program)} on {run.target}, pid {run.pid}, started by {run.started_by}"


async def quit_screen(ui: ScreenState) -> None:
    state, own = ui.state, ui.welcome is not None and ui.welcome.mode == "own"
    calls = [call for call in state.calls.values() if call.state in OPEN_STATES] if own else ui.launches
    runs = [run for run in state.runs.values() if run.state == "running"]
    cancelled: list[tuple[str, str]] = []
    for call in calls:
        stopped = [("stops", _describe(run)) for run in runs if run.call_id == call.id and not run.detached]
        summary = call.plan.summary if call.plan else call.tool
        cancelled += stopped or [("cancels", f"{summary} ({call.actor.name})")]
    left = [("goes on", _describe(run)) for run in runs if run.detached]
    machines = (
        target for target in state.targets.values() if target.kind == "qemu" and target.state != "stopped"
    )
    left += [("goes on", f"the virtual target {target.name}") for target in machines]
    if (cancelled or left) and not ui.lost and not ui.why_not("control"):
        text = f"Quitting cancels {counted(len(calls), 'call')} in flight. " if cancelled else ""
        text += "What goes on is there when you come back, and can be stopped then." if left else ""
        if not await ui.ask(Confirmation("Quit?", text, [*cancelled, *left], yes="Quit")):
            return
    ui.app.exit()
