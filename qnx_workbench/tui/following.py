"""How the panels keep up with the session: what an event selects, and what it brings into view."""

import time
from typing import Literal

from qnx_workbench.model import events
from qnx_workbench.model.calls import YOU, CallRecord
from qnx_workbench.model.debugging import DebugSession
from qnx_workbench.model.faults import ShimStatus
from qnx_workbench.model.results.suites import SuiteState
from qnx_workbench.model.results.sweeps import SweepState
from qnx_workbench.model.runs import RunSummary
from qnx_workbench.model.state import SessionState
from qnx_workbench.model.targets import FileKind, OpenedFile
from qnx_workbench.tui.screen_state import ScreenState, Tab
from qnx_workbench.tui.text.words import program_name

# A panel that the person is working in keeps its room and what it shows.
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
    if stepped or ui.debug_id not in state.debugged:
        going = (each.id for each in reversed(state.debugged.values()) if not each.is_over)
        ui.debug_id = next(going, next(reversed(state.debugged), None))
    if stepped or ui.suite_id not in state.suites:
        ui.suite_id = next(reversed(state.suites), None)
    if stepped or ui.sweep_id not in state.sweeps:
        ui.sweep_id = next(reversed(state.sweeps), None)
        if ui.live and ui.sweep and not ui.sweep.ended_at:
            _bring(ui, "output", "sweep", ui.sweep_id)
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
        case events.RunChanged(run):
            _run_changed(ui, run)
        case events.CrashDetected(earlier=True):
            if (shown := state.crashes.get(ui.crash_id or "")) is None or shown.at < event.at:
                ui.crash_id = event.id
        case events.CrashDetected():
            _crashed(ui, event)
        case events.DebugChanged(session):
            _debugged(ui, session)
        case events.SuiteChanged(suite) if suite.id not in state.suites:
            _suite_began(ui, suite)
        case events.SweepChanged(sweep) if sweep.id not in state.sweeps:
            _sweep_began(ui, sweep)
        case events.BuildChanged():
            _build_changed(ui, event)
        case events.ShimChanged(shim) if shim.id not in state.shims:
            _shim_appeared(ui, shim)
        case events.CallChanged(call) if call.actor.role == "agent" and call.state == "running":
            known = state.calls.get(call.id)
            if known is None or known.state != "running":
                _agent_began(ui, call)


def _latest_open_call(ui: ScreenState) -> int | None:
    changing = (call for call in reversed(ui.state.calls.values()) if call.plan and call.plan.risk != "read")
    return next((call.id for call in changing if call.state == "running"), None)


def _is_mine(ui: ScreenState, call_id: int | None) -> bool:
    call = ui.state.calls.get(call_id or 0)
    return bool(ui.launches) and call is not None and call.actor.role == "person"


def _may_follow(ui: ScreenState, who: str | None) -> bool:
    """Returns whether the panels may turn to the work of the client with that name."""
    is_followed = ui.follows_agent and ui.followed in (None, who)
    return is_followed and ui.bar is None and time.monotonic() - ui.touched_at > _QUIET_S


def _caller(ui: ScreenState, call_id: int | None) -> str | None:
    return call.actor.name if (call := ui.state.calls.get(call_id or 0)) else None


def _is_watching_a_run(ui: ScreenState) -> bool:
    """Returns whether Output has the keys and a run or a trial in flight, so nobody else may turn it."""
    is_running = ui.run is not None and ui.run.state == "running"
    is_sweeping = ui.output_tab == "sweep" and ui.sweep and (ui.sweep.doing or not ui.sweep.ended_at)
    return bool(is_running or is_sweeping) and ui.focus == "output"


def _bring(
    ui: ScreenState, panel: str, tab: Tab | None, call_id: int | None, *, takes_keys: bool = False
) -> None:
    """Turns to a call's work. Only what the person started on this screen may ever take the keys."""
    is_mine = _is_mine(ui, call_id)
    if ui.is_asking or not (is_mine or _may_follow(ui, _caller(ui, call_id))):
        return
    is_held = (
        ui.opened.get("output") or ui.output_tab == "console" or (_is_watching_a_run(ui) and not is_mine)
    )
    if tab and not is_held:
        ui.turn_output(tab)
    if is_mine and (takes_keys or not ui.in_grid) and not ui.reviewing:
        ui.focus = panel
    # What the person has entered keeps its room.
    if is_mine or not ui.opened.get(ui.focus):
        ui.in_use = panel


def _build_changed(ui: ScreenState, build: events.BuildChanged) -> None:
    has_failed = build.problem is not None and build.problem.code != "cancelled"
    # Tests shows the progress of a suite's build, and the Sweep tab stays for a sweep's.
    is_shown = build.call_id in ui.state.suites or ui.sweep_of(build.call_id)
    has_begun = not (build.result or build.problem or is_shown)
    if has_failed or has_begun:
        _bring(ui, "output", "build", build.call_id, takes_keys=has_failed)


def _suite_began(ui: ScreenState, suite: SuiteState) -> None:
    """Turns to a new suite, but not for somebody else's from one that the person is watching or reading."""
    shown = ui.suite
    is_held = ui.focus == "tests" and shown is not None and (not shown.ended_at or ui.opened.get("tests"))
    follows = _is_mine(ui, suite.id) or (
        _may_follow(ui, _caller(ui, suite.id)) and not (is_held or ui.is_asking)
    )
    if follows or shown is None:
        ui.suite_id = suite.id
    if follows:
        ui.opened.pop("tests", None)
        _bring(ui, "tests", None, suite.id, takes_keys=True)


def _sweep_began(ui: ScreenState, sweep: SweepState) -> None:
    """Turns to a new sweep, but not for somebody else's from what the person is watching or reading."""
    is_mine = _is_mine(ui, sweep.id)
    is_held = _is_watching_a_run(ui) or ui.opened.get("output") or ui.is_asking
    follows = is_mine or (_may_follow(ui, _caller(ui, sweep.id)) and not is_held)
    if follows or ui.sweep is None or ui.output_tab != "sweep":
        ui.sweep_id = sweep.id
    if is_mine:
        ui.turn_output("sweep")
    if follows:
        _bring(ui, "output", "sweep", sweep.id, takes_keys=True)


def _shim_appeared(ui: ScreenState, shim: ShimStatus) -> None:
    """Turns to a new shim. One that has already ended, as a trial's has, is no news."""
    shown, call_id = ui.state.shims.get(ui.shim_id or ""), _latest_open_call(ui)
    if not shim.running or ui.sweep_of(call_id):
        ui.shim_id = ui.shim_id if shown else shim.id
    # The keys of the Faults tab act on the shim that it shows.
    elif not (shown and shown.running and ui.focus == "output") or ui.launches:
        ui.shim_id = shim.id
        _bring(ui, "output", "faults", call_id)


def _crashed(ui: ScreenState, crash: events.CrashDetected) -> None:
    run, shown = ui.state.runs.get(crash.run_id), ui.state.crashes.get(ui.crash_id or "")
    is_free = shown is None or shown.earlier or crash.run_id == ui.run_id
    if ui.is_of_a_suite(crash.run_id) or ui.is_of_a_sweep(crash.run_id):
        ui.crash_id = crash.id if is_free or ui.in_use != "crashes" else ui.crash_id
    elif is_free or _may_follow(ui, run.started_by if run else None):
        ui.crash_id = crash.id
        _bring(ui, "crashes", None, run.call_id if run else None, takes_keys=True)


def turn_to_session(ui: ScreenState, session: DebugSession) -> None:
    """Selects a session that the person asked for, and gives it the keys unless a question has them."""
    ui.debug_id = session.id
    if not (ui.is_asking or ui.reviewing):
        ui.show("debugger")


def _debugged(ui: ScreenState, session: DebugSession) -> None:
    """Turns to a new session or a new stop, but never away from one that the person is working in."""
    known, shown = ui.state.debugged.get(session.id), ui.state.debugged.get(ui.debug_id or "")
    if known and known.stops == session.stops:
        return
    if not (known or session.is_over) and any(call.id == session.call_id for call in ui.open_calls):
        # The keys come with the session, as its first stop can be on the screen before the call is answered.
        turn_to_session(ui, session)
    if shown is None or shown.is_over or not (shown.is_held_by_person or ui.focus == "debugger"):
        ui.debug_id = session.id
    has_crashed = any(crash.run_id == session.run_id for crash in ui.state.crashes.values())
    if ui.debug_id == session.id and (session.stop or session.probes) and not has_crashed:
        _bring(ui, "debugger", None, session.call_id, takes_keys=True)
        ui.in_use = "debugger" if ui.focus == "debugger" else ui.in_use


def _run_changed(ui: ScreenState, run: RunSummary) -> None:
    known = ui.state.runs.get(run.run_id)
    if run.earlier or run.call_id in ui.state.suites or ui.sweep_of(run.call_id):
        ui.run_id = ui.run_id or (None if run.service_of else run.run_id)
    elif not (known or run.service_of):
        _run_began(ui, run)
    elif known and run.outcome and not known.outcome and run.stopped_by and run.started_by == YOU:
        ui.say(f"{run.stopped_by} stopped your run of {program_name(run.program)}.", "warning")


def _run_began(ui: ScreenState, run: RunSummary) -> None:
    is_mine, shown = _is_mine(ui, run.call_id), ui.run
    follows = is_mine or (_may_follow(ui, run.started_by) and not (_is_watching_a_run(ui) or ui.is_asking))
    if follows or shown is None or shown.earlier:
        ui.run_id = run.run_id
        ui.run_replaced_at = _running_until(shown) if shown and run.started_by != YOU else float("-inf")
    if follows:
        if pages := ui.opened.get("output"):
            pages[:] = [page for page in pages if page not in ui.run_pages]
        ui.run_pages.clear()
        shimmed = any(shim.running and shim.target == run.target for shim in ui.state.shims.values())
        tab: Tab = "faults" if shimmed and ui.output_tab == "faults" else "run"
        _bring(ui, "output", tab, run.call_id, takes_keys=not ui.watching)


def _running_until(run: RunSummary) -> float:
    return time.time() if run.state == "running" else run.started_at + (run.duration_ms or 0) / 1000


def _agent_began(ui: ScreenState, call: CallRecord) -> None:
    is_free = _may_follow(ui, call.actor.name) and not (ui.is_asking or ui.opened.get("threads"))
    if (target := _target_of(ui, call)) and is_free:
        ui.select_target(target)
        if (panel := _PANELS_OF_TOOLS.get(call.tool)) and not ui.opened.get(ui.focus):
            ui.in_use = panel


def _target_of(ui: ScreenState, call: CallRecord) -> str | None:
    return next((name for name in (call.plan.targets if call.plan else ()) if name in ui.state.targets), None)


def _run_of(ui: ScreenState, call: CallRecord) -> str | None:
    started = (run.run_id for run in ui.state.runs_of(call))
    named = (call.result or {}).get("run_id") or call.arguments.get("run_id")
    return next(started, named if isinstance(named, str) and named in ui.state.runs else None)


def _session_of(ui: ScreenState, call: CallRecord) -> str | None:
    """Returns the id of the debugging session that a call began or acted in."""
    pid = (call.result or {}).get("pid") if call.tool == "debug" else None
    sessions = reversed(ui.state.debugged.values())
    return next((each.id for each in sessions if call.id == each.call_id or pid == each.pid), None)


def related(
    ui: ScreenState, call: CallRecord
) -> Literal["tests", "sweep", "crash", "debugger", "run", "build"] | None:
    """Returns what a call led to, if the screen can show it."""
    is_built = not (call.error and call.error.code == "build_failed")
    if call.id in ui.state.suites and is_built:
        return "tests"
    if ui.sweep_of(call.id) and is_built:
        return "sweep"
    if (run_id := _run_of(ui, call)) in ui.state.crashes:
        return "crash"
    if _session_of(ui, call):
        return "debugger"
    if run_id:
        return "run"
    build = ui.state.build
    during = build is not None and call.started_at <= build.at <= (call.ended_at or build.at)
    return "build" if during and call.plan and call.plan.builds else None


def go_to_related(ui: ScreenState, call: CallRecord) -> None:
    if (place := related(ui, call)) == "tests":
        ui.suite_id = call.id
        ui.opened.pop("tests", None)
        ui.show("tests")
    elif place == "sweep" and (sweep := ui.sweep_of(call.id)):
        ui.sweep_id = sweep.id
        ui.show("output", "sweep")
    elif place == "debugger":
        ui.debug_id = _session_of(ui, call)
        ui.show("debugger")
    elif run_id := _run_of(ui, call):
        ui.show_run(run_id)
    else:
        ui.show("output", "build")
