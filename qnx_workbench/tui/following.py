"""How the panels keep up with the session: what an event selects, and what it brings into view."""

import time

from qnx_workbench.model import events
from qnx_workbench.model.calls import CallRecord
from qnx_workbench.model.runs import RunSummary
from qnx_workbench.tui.screen_state import ScreenState

# A panel that the person is working in is not taken from under their keys.
_QUIET_S = 3
DIAGNOSIS = "Diagnosis"
"""The title of a page that is about one run, and so closes when Output moves to another."""
_PANELS_OF_TOOLS = {"processes": "threads", "diagnose": "threads", "logs": "log"}
_PLACES_OF_FILES = {
    "saved pidin": ("threads", None),
    "saved slog2": ("log", None),
    "saved core": ("crashes", None),
    "saved trace": ("output", "faults"),
}


def take_update(desk: ScreenState, update: events.Update) -> None:
    desk.revision += 1
    if update.snapshot:
        _start_afresh(desk, update)
    else:
        for event in update.events:
            _react(desk, event)
            desk.state.apply(event)
    if desk.wanted_target:
        desk.want_target(desk.wanted_target)
    if desk.target not in desk.state.targets:
        desk.select_target(next(iter(desk.state.targets), None))
        show_saved_file(desk)
    desk.changed(None)


def show_saved_file(desk: ScreenState) -> None:
    """A saved file fills one panel, which then gets the screen."""
    target = desk.target_info
    if desk.live or not target or not (place := _PLACES_OF_FILES.get(target.note or "")):
        return
    desk.crash_id = next(
        (c.id for c in desk.state.crashes.values() if c.id.endswith(target.name)), desk.crash_id
    )
    desk.shim_id = target.name if target.name in desk.state.shims else desk.shim_id
    desk.zoomed = len(desk.state.targets) == 1
    desk.show(*place)


def _start_afresh(desk: ScreenState, update: events.Update) -> None:
    state = desk.state = type(desk.state)()
    for event in update.events:
        state.apply(event)
    stepped = not desk.live
    desk.epoch += stepped
    if stepped or desk.run_id not in state.runs:
        desk.run_id = next((run.run_id for run in reversed(state.runs.values()) if not run.service_of), None)
        if desk.run_id and state.runs[desk.run_id].target in state.targets:
            desk.select_target(state.runs[desk.run_id].target)
    if stepped or desk.crash_id not in state.crashes:
        desk.crash_id = next(reversed(state.crashes), None)
    if stepped or desk.shim_id not in state.shims:
        desk.shim_id = next(reversed(state.shims), None)
    if desk.replay_position and desk.follows_agent:
        _show_latest_call(desk)


def _show_latest_call(desk: ScreenState) -> None:
    """Each step of a replay shows what its call led to."""
    ended = (call for call in desk.state.calls.values() if call.ended_at)
    if not (call := max(ended, key=lambda each: each.ended_at or 0, default=None)):
        return
    if targets := [name for name in (call.plan.targets if call.plan else ()) if name in desk.state.targets]:
        desk.select_target(targets[0])
    if related(desk, call):
        go_to_related(desk, call)
    else:
        desk.show(_PANELS_OF_TOOLS.get(call.tool, "agent"))


def _react(desk: ScreenState, event: events.Event) -> None:
    """Called before the state takes the event, so that what is new can be told."""
    state = desk.state
    match event:
        case events.RunChanged(run) if run.run_id not in state.runs and not run.service_of:
            _run_began(desk, run)
        case events.CrashDetected():
            # The crash of a run's child has an id below the run's.
            run_id = event.id.partition("/")[0]
            if run_id == desk.run_id or desk.crash_id not in state.crashes or _may_move(desk):
                desk.crash_id = event.id
                _bring(desk, "crashes", wanted=_is_mine(desk, state.runs.get(run_id)))
        case events.BuildChanged(problem=problem) if problem and problem.code != "cancelled":
            _bring(desk, "output", "build", wanted=desk.launching > 0)
        case events.BuildChanged(result=None, problem=None):
            _bring(desk, "output", "build", wanted=desk.launching > 0, focus=False)
        case events.ShimChanged(shim) if shim.id not in state.shims:
            desk.shim_id = shim.id
            _bring(desk, "output", "faults", focus=False)
        case events.CallChanged(call) if call.actor.role == "agent" and call.state == "running":
            known = state.calls.get(call.id)
            if known is None or known.state != "running":
                _agent_began(desk, call)


def _is_mine(desk: ScreenState, run: RunSummary | None) -> bool:
    call = desk.state.calls.get(run.call_id or 0) if run else None
    return desk.launching > 0 and call is not None and call.actor.role == "person"


def _may_move(desk: ScreenState) -> bool:
    return desk.follows_agent and time.monotonic() - desk.touched_at > _QUIET_S


def _bring(
    desk: ScreenState, panel: str, tab: str | None = None, *, wanted: bool = False, focus: bool = True
) -> None:
    """`wanted` is for what the person started here. With tabs, only the focused panel can be seen."""
    if desk.dialogs or not (wanted or _may_move(desk)):
        return
    if tab and not (desk.opened.get("output") or desk.output_tab == "console"):
        desk.turn_output(tab)
    if (focus or not desk.in_grid) and not desk.reviewing:
        desk.focus = panel


def _run_began(desk: ScreenState, run: RunSummary) -> None:
    mine = _is_mine(desk, run)
    if mine or desk.run_id not in desk.state.runs or _may_move(desk):
        desk.run_id = run.run_id
    if mine or _may_move(desk):
        if pages := desk.opened.get("output"):
            pages[:] = [page for page in pages if page.title != DIAGNOSIS]
        shimmed = any(shim.running and shim.target == run.target for shim in desk.state.shims.values())
        _bring(
            desk,
            "output",
            "faults" if shimmed and desk.output_tab == "faults" else "run",
            wanted=mine,
            focus=False,
        )


def _agent_began(desk: ScreenState, call: CallRecord) -> None:
    targets = [name for name in (call.plan.targets if call.plan else ()) if name in desk.state.targets]
    if targets and _may_move(desk) and not desk.dialogs:
        desk.select_target(targets[0])
        if panel := _PANELS_OF_TOOLS.get(call.tool):
            _bring(desk, panel, focus=False)


def _run_of(desk: ScreenState, call: CallRecord) -> str | None:
    started = (
        run.run_id for run in desk.state.runs.values() if run.call_id == call.id and not run.service_of
    )
    named = (call.result or {}).get("run_id") or call.arguments.get("run_id")
    return next(started, named if isinstance(named, str) and named in desk.state.runs else None)


def related(desk: ScreenState, call: CallRecord) -> str | None:
    """What a call leads to: "crash", "run" or "build"."""
    if run_id := _run_of(desk, call):
        return "crash" if run_id in desk.state.crashes else "run"
    build = desk.state.build
    during = build is not None and call.started_at <= build.at <= (call.ended_at or build.at)
    return "build" if during and call.plan and call.plan.builds else None


def go_to_related(desk: ScreenState, call: CallRecord) -> None:
    what = related(desk, call)
    desk.run_id = _run_of(desk, call) or desk.run_id
    desk.turn_output("build" if what == "build" else "run")
    if what == "crash":
        desk.crash_id = desk.run_id
    desk.show("crashes" if what == "crash" else "output")
