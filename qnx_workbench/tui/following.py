"""How the panels keep up with the session: what an event selects, and what it brings into view."""

import time
from typing import Literal

from qnx_workbench.model import events
from qnx_workbench.model.calls import CallRecord
from qnx_workbench.model.runs import RunSummary
from qnx_workbench.model.state import SessionState
from qnx_workbench.model.targets import FileKind, OpenedFile
from qnx_workbench.tui.screen_state import ScreenState, Tab

# A panel that the person is working in is not taken from under their keys.
_QUIET_S = 3
_PANELS_OF_TOOLS: dict[str, str] = {"processes": "threads", "diagnose": "threads", "logs": "log"}
_PANELS_OF_FILES: dict[FileKind, str] = {
    "pidin": "threads",
    "slog2": "log",
    "core": "crashes",
    "trace": "output",
}


def take_update(ui: ScreenState, update: events.Update) -> None:
    ui.revision += 1
    if update.snapshot:
        _start_afresh(ui, update)
    else:
        for event in update.events:
            _react(ui, event)
            ui.state.apply(event)
    if ui.wanted_target:
        ui.want_target(ui.wanted_target)
    if ui.target not in ui.state.targets:
        ui.select_target(next(iter(ui.state.targets), None))
        show_saved_file(ui)
    ui.changed(None)


def show_saved_file(ui: ScreenState) -> None:
    """Gives the screen to the one panel that the selected saved file fills."""
    if isinstance(target := ui.target_info, OpenedFile) and (panel := _PANELS_OF_FILES.get(target.file_kind)):
        ui.crash_id = target.crash_id or ui.crash_id
        ui.shim_id = target.name if target.name in ui.state.shims else ui.shim_id
        ui.zoomed = len(ui.state.targets) == 1
        ui.show(panel, "faults" if panel == "output" else None)


def _start_afresh(ui: ScreenState, update: events.Update) -> None:
    state = ui.state = SessionState()
    for event in update.events:
        state.apply(event)
    stepped = not ui.live
    ui.epoch += stepped
    if stepped or ui.run_id not in state.runs:
        runs = (run for run in reversed(state.runs.values()) if not run.service_of)
        ui.run_id = next((run.run_id for run in sorted(runs, key=lambda run: bool(run.earlier))), None)
        if ui.run_id and state.runs[ui.run_id].target in state.targets:
            ui.select_target(state.runs[ui.run_id].target)
    if stepped or ui.crash_id not in state.crashes:
        ui.crash_id = max(reversed(state.crashes), key=lambda crash: state.crashes[crash].at, default=None)
    if stepped or ui.shim_id not in state.shims:
        ui.shim_id = next(reversed(state.shims), None)
    if ui.replay and ui.follows_agent:
        _show_latest_call(ui)


def _show_latest_call(ui: ScreenState) -> None:
    """Shows what the last call led to, after each step of a replay."""
    ended = (call for call in ui.state.calls.values() if call.ended_at)
    if not (call := max(ended, key=lambda call: call.ended_at or 0, default=None)):
        return
    ui.select_target(_target_of(ui, call) or ui.target)
    if related(ui, call):
        go_to_related(ui, call)
    else:
        ui.show(_PANELS_OF_TOOLS.get(call.tool, "agent"))


def _react(ui: ScreenState, event: events.Event) -> None:
    """Follows an event before the state takes it, while what is new can still be told."""
    state = ui.state
    match event:
        case events.RunChanged(run) if run.run_id not in state.runs and not (run.service_of or run.earlier):
            _run_began(ui, run)
        case events.RunChanged(run) if run.earlier and not run.service_of:
            ui.run_id = ui.run_id or run.run_id
        case events.CrashDetected(earlier=True):
            if (shown := state.crashes.get(ui.crash_id or "")) is None or shown.at < event.at:
                ui.crash_id = event.id
        case events.CrashDetected():
            if event.run_id == ui.run_id or _shows_no_new_crash(ui) or _may_move(ui):
                ui.crash_id = event.id
                _bring(ui, "crashes", wanted=_is_mine(ui, state.runs.get(event.run_id)))
        case events.BuildChanged(problem=problem) if problem and problem.code != "cancelled":
            _bring(ui, "output", "build", wanted=bool(ui.launches))
        case events.BuildChanged(result=None, problem=None):
            _bring(ui, "output", "build", wanted=bool(ui.launches), focus=False)
        case events.ShimChanged(shim) if shim.id not in state.shims:
            ui.shim_id = shim.id
            _bring(ui, "output", "faults", focus=False)
        case events.CallChanged(call) if call.actor.role == "agent" and call.state == "running":
            known = state.calls.get(call.id)
            if known is None or known.state != "running":
                _agent_began(ui, call)


def _shows_no_new_crash(ui: ScreenState) -> bool:
    shown = ui.state.crashes.get(ui.crash_id or "")
    return shown is None or bool(shown.earlier)


def _is_mine(ui: ScreenState, run: RunSummary | None) -> bool:
    call = ui.state.calls.get(run.call_id or 0) if run else None
    return bool(ui.launches) and call is not None and call.actor.role == "person"


def _may_move(ui: ScreenState) -> bool:
    return ui.follows_agent and ui.bar is None and time.monotonic() - ui.touched_at > _QUIET_S


def _bring(
    ui: ScreenState, panel: str, tab: Tab | None = None, *, wanted: bool = False, focus: bool = True
) -> None:
    """Brings a panel into view, which with tabs takes the focus. What the person started is `wanted`."""
    if ui.is_asking or not (wanted or _may_move(ui)):
        return
    if tab and not (ui.opened.get("output") or ui.output_tab == "console"):
        ui.turn_output(tab)
    if (focus or not ui.in_grid) and not ui.reviewing:
        ui.focus = panel
    ui.in_use = panel


def _run_began(ui: ScreenState, run: RunSummary) -> None:
    mine = _is_mine(ui, run)
    if mine or ui.run is None or ui.run.earlier or _may_move(ui):
        ui.run_id = run.run_id
    if mine or _may_move(ui):
        if pages := ui.opened.get("output"):
            pages[:] = [page for page in pages if page not in ui.run_pages]
        ui.run_pages.clear()
        shimmed = any(shim.running and shim.target == run.target for shim in ui.state.shims.values())
        tab: Tab = "faults" if shimmed and ui.output_tab == "faults" else "run"
        _bring(ui, "output", tab, wanted=mine, focus=mine and not ui.watching)


def _agent_began(ui: ScreenState, call: CallRecord) -> None:
    if (target := _target_of(ui, call)) and _may_move(ui) and not ui.is_asking:
        ui.select_target(target)
        if panel := _PANELS_OF_TOOLS.get(call.tool):
            _bring(ui, panel, focus=False)


def _target_of(ui: ScreenState, call: CallRecord) -> str | None:
    return next((name for name in (call.plan.targets if call.plan else ()) if name in ui.state.targets), None)


def _run_of(ui: ScreenState, call: CallRecord) -> str | None:
    started = (run.run_id for run in ui.state.runs_of(call))
    named = (call.result or {}).get("run_id") or call.arguments.get("run_id")
    return next(started, named if isinstance(named, str) and named in ui.state.runs else None)


def related(ui: ScreenState, call: CallRecord) -> Literal["crash", "run", "build"] | None:
    """Returns what a call led to, if the screen can show it."""
    if run_id := _run_of(ui, call):
        return "crash" if run_id in ui.state.crashes else "run"
    build = ui.state.build
    during = build is not None and call.started_at <= build.at <= (call.ended_at or build.at)
    return "build" if during and call.plan and call.plan.builds else None


def go_to_related(ui: ScreenState, call: CallRecord) -> None:
    what = related(ui, call)
    ui.run_id = _run_of(ui, call) or ui.run_id
    ui.turn_output("build" if what == "build" else "run")
    if what == "crash":
        ui.crash_id = ui.run_id
    ui.show("crashes" if what == "crash" else "output")
