"""Ends the person's last run of a program, so that the next one is not a second copy."""

import asyncio
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from qnx_workbench.model.calls import OPEN_STATES, CallRecord
from qnx_workbench.model.controls import Cancel
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.runs import RunSummary
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.words import program_name

NAMING = ("launch", "source", "program", "binary", "remote_binary")
_MOST_ENDING_S = 120


def program_of(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Returns those of a run's arguments that say which program it is."""
    return {name: arguments[name] for name in NAMING if arguments.get(name)}


def is_same_program(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    return (program_of(first), first.get("target")) == (program_of(second), second.get("target"))


def last_call_of(ui: ScreenState, arguments: Mapping[str, Any]) -> CallRecord | None:
    own = (call for call in reversed(ui.state.calls.values()) if call.actor.role == "person")
    runs = (call for call in own if call.tool in ("deploy_and_run", "run_start"))
    return next((call for call in runs if is_same_program(call.arguments, arguments)), None)


async def end_last_run(ui: ScreenState, arguments: Mapping[str, Any]) -> None:
    """Stops the program, or cancels its build, and waits until its services and its shim have gone too."""
    call = last_call_of(ui, arguments)
    runs = ui.state.runs_of(call) if call else _left_from_before(ui, arguments)
    for run in runs:
        if run.state == "running":
            await ui.call("run_stop", {"target": run.target, "run_id": run.run_id})
    if call is None:
        return
    if call.state in OPEN_STATES and not runs:
        await ui.client.control(Cancel(call.id))
    try:
        async with asyncio.timeout(_MOST_ENDING_S):
            await ui.until(
                lambda: call.id not in ui.state.calls or ui.state.calls[call.id].state not in OPEN_STATES
            )
    except TimeoutError as error:
        message = f"The last run, call #{call.id}, has not ended, so no other was started."
        raise WorkbenchError("timeout", message, "Look at it in the Agent panel.") from error


def _left_from_before(ui: ScreenState, arguments: Mapping[str, Any]) -> list[RunSummary]:
    """Returns the person's background run of this program that an earlier workbench started, if any."""
    names = {PurePath(name).stem for name in program_of(arguments).values()}
    people = {client.name for client in ui.state.clients if client.role == "person"}
    own = (run for run in ui.state.runs.values() if run.started_by in people and not run.service_of)
    return [run for run in own if run.target == arguments["target"] and program_name(run.program) in names][
        -1:
    ]
