"""Ways into the debugger from other panels: attaching, running again to a line, and a real gdb."""

from collections.abc import Mapping
from typing import Any

from qnx_workbench.model.builds import LastRun
from qnx_workbench.model.results.debugging import OwnGdb
from qnx_workbench.model.runs import RunSummary
from qnx_workbench.model.wire import Json
from qnx_workbench.tui.dialogs.simple import Confirmation
from qnx_workbench.tui.flows.operations import show_outcome
from qnx_workbench.tui.following import turn_to_session
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.words import program_name

_DEADLINE_S = 3600


def place_at(ui: ScreenState, path: str, line: int) -> str:
    return f"{path.removeprefix(f'{ui.workspace}/')}:{line}"


async def start_debugging(ui: ScreenState, arguments: Mapping[str, Any], place: str) -> None:
    """Builds and runs a program until it reaches `place`."""
    given = {**arguments, "breakpoints": [place], "probes": [], "timeout_s": _DEADLINE_S}
    if "stdin" in given:
        given.pop("interactive", None)
    ui.show("output", "build" if "source" in given else "run")

    async def start() -> Json:
        started = await ui.call("run_start", given)
        ui.run_id = started["run_id"]
        ui.turn_output("run")
        ui.changed(None)
        return started

    await show_outcome(ui, "The run", "deploy_and_run", start())


async def run_again_to(ui: ScreenState, run: RunSummary, path: str, line: int) -> None:
    """Runs a program again, as it ran, and stops it at a line."""
    before = await ui.client.call_for(LastRun, "last_run", {"run_id": run.run_id})
    if before.withheld:
        lacks = f"Only the program and the arguments of {program_name(run.program)} are still known."
        ui.say(lacks, "warning", "It runs without its services, files, faults and environment.")
    await start_debugging(ui, before.arguments or {}, place_at(ui, path, line))


async def attach(ui: ScreenState, pid: int, name: str) -> None:
    target = ui.target or ""
    for session in ui.state.debugged.values():
        if (session.target, session.pid) == (target, pid) and not session.is_over:
            turn_to_session(ui, session)
            return
    about = "It is held while you look, and its clients wait. It goes on when you detach."
    facts = [("process", f"{name}, pid {pid}"), ("on", target)]
    if await ui.ask(Confirmation("Attach the debugger?", about, facts, yes="Attach")):
        await ui.call("debug", {"target": target, "pid": pid, "action": "attach"})


async def open_gdb(ui: ScreenState, subject: Mapping[str, str]) -> None:
    """Gives the terminal to a real gdb until it ends. Agents go on meanwhile."""
    own = await ui.client.call_for(OwnGdb, "debug_gdb", subject)
    try:
        await ui.terminal.lend_to(list(own.argv), own.cwd)
    finally:
        await ui.call("debug_gdb", {"close": own.id})
