"""Starting a sweep from the keyboard, and running one of its trials again."""

from qnx_workbench.model.results.sweeps import SweepState, Trial
from qnx_workbench.model.wire import Json, without
from qnx_workbench.tui.flows.launching import RUN_HELP, Launcher
from qnx_workbench.tui.flows.operations import FormText, fill_and_call, show_outcome
from qnx_workbench.tui.flows.restarting import NAMING
from qnx_workbench.tui.screen_state import ScreenState

_UNFOLDED = ("path", "args", "stop_after", "budget_s", "accepted", "real_writes")
_HELP = {
    **RUN_HELP,
    "path": "The device to make fail, such as /dev/ser1.",
    "stdin": "Text for it to read.",
    "timeout_s": "The deadline of a run without faults, in seconds.",
    "budget_s": "No trial starts after so many seconds.",
    "hang_after_s": "A trial that takes longer has hung. Empty: judged from the runs without faults.",
    "stop_after": "For a program that keeps running: end each run after so many requests have succeeded.",
    "accepted": "A file of the workspace with the accept line of each bug that is not to count.",
    "real_writes": "After a fault, let writes that no clean run made reach the real device.",
    "scenario": "Try only this one, such as `on read nth=3 do errno EIO`.",
}


async def sweep_a_program(ui: ScreenState) -> None:
    if not (values := await Launcher(ui).pick("Sweep on", keeps_options=True, builds=False)):
        return
    faults = values.get("faults")
    path = {"path": faults["path"]} if isinstance(faults, dict) and "path" in faults else {}
    # A person's run has a deadline of an hour, for which nobody wants a sweep to wait.
    await sweep_with_options(ui, without(values, "timeout_s") | path)


async def sweep_with_options(ui: ScreenState, values: Json) -> None:
    naming = [name for name in NAMING if name in values or (name == "program" and "source" in values)]
    text = FormText(f"Sweep on {values.get('target')}", _HELP, "path", unfolded=(*naming, *_UNFOLDED))
    work = fill_and_call(ui, "fault_sweep", without(values, "background"), text)
    await show_outcome(ui, "The sweep", "fault_sweep", work)


async def rerun(ui: ScreenState, sweep: SweepState, trial: Trial) -> None:
    arguments = {
        "sweep": sweep.id,
        "scenario": trial.scenario,
        **({"path": trial.path} if trial.path else {}),
    }
    await show_outcome(ui, "The rerun", "rerun_trial", ui.call("rerun_trial", arguments))
