"""Stops what the person is looking at, and asks first whenever that may be something else."""

import time

from qnx_workbench.model.calls import OPEN_STATES, YOU, CallRecord
from qnx_workbench.model.controls import Cancel
from qnx_workbench.model.runs import RunSummary
from qnx_workbench.tui.dialogs.simple import Confirmation
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.words import program_name

SETTLE_S = 1.5
"""For this long after one thing has taken another's place, a key may still be meant for the other."""


def what_stops(ui: ScreenState) -> RunSummary | CallRecord | None:
    """Returns the suite or sweep in view, or Output's run, if it is running; or the person's latest call."""
    if not ui.live:
        return None
    testing = ui.state.calls.get(ui.suite_id or 0)
    if ui.focus == "tests" and testing and testing.state in OPEN_STATES:
        return testing
    sweeping = ui.call_at_work_on(ui.sweep) if ui.sweep else None
    if ui.focus == "output" and ui.output_tab == "sweep" and sweeping:
        return sweeping
    if (run := ui.run) and run.state == "running":
        return run
    own = (call for call in reversed(ui.state.calls.values()) if call.actor.role == "person")
    return next((call for call in own if call.state in OPEN_STATES), None)


async def stop(ui: ScreenState, what: RunSummary | CallRecord) -> None:
    if isinstance(what, CallRecord):
        await cancel(ui, what, is_sure=ui.focus != "agent" and what.actor.role == "person")
        return
    is_in_view = ui.focus == "output" and not ui.opened.get("output")
    is_own = what.started_by == YOU and ui.focus != "agent"
    is_settled = time.time() - ui.run_replaced_at > SETTLE_S
    facts = [("program", program_name(what.program)), ("on", what.target), ("started by", what.started_by)]
    question = Confirmation("Stop this run?", "It is the run that Output has now.", facts, yes="Stop it")
    if ((is_in_view or is_own) and is_settled) or await ui.ask(question):
        await ui.call("run_stop", {"target": what.target, "run_id": what.run_id})


async def cancel(ui: ScreenState, call: CallRecord, *, is_sure: bool) -> None:
    facts = [("call", f"#{call.id} {call.tool}"), ("by", call.actor.name)]
    about = call.plan.summary if call.plan else ""
    if is_sure or await ui.ask(Confirmation("Cancel this call?", about, facts, yes="Cancel it")):
        await ui.client.control(Cancel(call.id))
