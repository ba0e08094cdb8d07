"""What became of a call: in one word for the timeline's column, and in a line under it."""

from collections.abc import Mapping
from typing import Any

from textual.content import Content

from qnx_workbench.model.calls import OPEN_STATES, CallRecord
from qnx_workbench.model.folding import is_refusal
from qnx_workbench.model.results.suites import Counts
from qnx_workbench.model.results.sweeps import SweepState
from qnx_workbench.model.runs import RunSummary
from qnx_workbench.model.state import SessionState
from qnx_workbench.model.text import counted
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import BLANK, joined, styled
from qnx_workbench.tui.text.endings import ending, outcome_word
from qnx_workbench.tui.text.findings import finding_name
from qnx_workbench.tui.text.suites import SUITE_STYLES, counts_line
from qnx_workbench.tui.text.sweeps import verdict_label
from qnx_workbench.tui.text.words import on_one_line, program_name

_BAD = "$error bold"
_STATE_STYLES = {
    "waiting": "$warning bold reverse", "running": "$info bold", "cancelling": "$warning", "ok": "$success",
    "failed": _BAD, "denied": "$error", "expired": "$warning", "cancelled": "$muted",
    "interrupted": "$warning",
}  # fmt: skip
_FINDING_WORDS = {
    "all_blocked": "stuck", "priority_inversion": "inversion", "unanswered_request": "unanswered",
    "busy_loop": "spinning", "descriptor_leak": "leaking", "memory_leak": "growing",
}  # fmt: skip
_SWEEPING_TOOLS = ("fault_sweep", "rerun_trial")


def _run_of(state: SessionState, call: CallRecord) -> RunSummary | None:
    """Returns the one run that a call started, or that it saw end."""
    if runs := state.runs_of(call):
        return runs[0] if len(runs) == 1 else None
    result = call.result or {}
    return state.runs.get(str(result.get("run_id"))) if result.get("outcome") else None


def _sweep_word(result: Mapping[str, Any], sweep: SweepState | None) -> tuple[str, str]:
    if sweep and sweep.failures:
        return counted(len(sweep.failures), "bug"), _BAD
    if failures := result.get("failures"):
        # The timeline ends a long list with a mark in words.
        kept = sum(isinstance(failure, Mapping) for failure in failures)
        return counted(kept, "bug") if kept == len(failures) else f"{kept}+ bugs", _BAD
    return ("partial", "$warning") if result.get("untried") else ("ok", _STATE_STYLES["ok"])


def _sweep_line(state: SessionState, call: CallRecord) -> Content:
    """Returns a sweep's worst bug, or else its summary."""
    if not ((sweep := state.sweeps.get(call.id)) and sweep.failures):
        return styled(on_one_line(str((call.result or {}).get("summary", ""))), "$muted")
    worst = sweep.failures[0]
    return joined([verdict_label(worst), styled(on_one_line(worst.summary))], " ")


def _counts_of(call: CallRecord) -> Counts | None:
    counts = (call.result or {}).get("counts") if call.tool == "run_tests" else None
    return Counts(**{name: counts.get(name, 0) for name in Counts.__dataclass_fields__}) if counts else None


def state_word(state: SessionState, call: CallRecord) -> tuple[str, str]:
    """Returns what happened, and its style. A call that is `ok` may still tell of a crash or a failure."""
    if call.error and call.state != "expired" and is_refusal(call):
        return "refused", "$warning"
    if call.state != "ok":
        return "WAITING" if call.state == "waiting" else call.state, _STATE_STYLES[call.state]
    result = call.result or {}
    if call.tool in _SWEEPING_TOOLS:
        return _sweep_word(result, state.sweeps.get(call.id))
    if counts := _counts_of(call):
        return f"{counts.failures} failed" if counts.failures else counts.outcome, SUITE_STYLES[
            counts.outcome
        ]
    if run := _run_of(state, call):
        if any(service.outcome == "crashed" for service in state.failed_services(run)):
            return "crashed", _BAD
        is_troubled = run.trouble is not None and run.trouble.label is not None
        looks_well = run.exit_code == 0 or run.outcome == "stopped"
        return (
            ("failed", _BAD)
            if looks_well and (is_troubled or state.failed_services(run))
            else outcome_word(run)
        )
    if findings := result.get("findings"):
        kind, is_sure = findings[0]["kind"], findings[0]["certainty"] == "confirmed"
        return _FINDING_WORDS.get(kind, kind) + ("" if is_sure else "?"), _BAD if is_sure else "$warning"
    if code := result.get("exit_code"):
        return f"exited {code}", _BAD
    if result.get("outcome") not in (None, "exited"):
        return str(result["outcome"]), _BAD
    return (
        ("failed", _BAD)
        if result.get("ok") is False or result.get("still_running")
        else ("ok", _STATE_STYLES["ok"])
    )


def outcome_line(ui: ScreenState, call: CallRecord) -> Content:
    """Returns what the word leaves out, if anything."""
    state = ui.state
    if counts := _counts_of(call):
        return counts_line(counts)
    if call.state in OPEN_STATES:
        return (
            BLANK
            if state.runs_of(call) and call.tool not in (*_SWEEPING_TOOLS, "run_tests")
            else styled(call.progress or "", "$info")
        )
    if call.error:
        is_said = call.error.code == "cancelled" or (call.decision and call.state == "denied")
        style = "$muted" if is_refusal(call) else "$error"
        return BLANK if is_said else styled(on_one_line(call.error.message), style)
    if call.tool in _SWEEPING_TOOLS:
        return _sweep_line(state, call)
    if call.tool == "ask_human":
        return styled(f"{ui.person}: {on_one_line(str((call.result or {}).get('answer', '')))}", "$special")
    if (call.result or {}).get("stop") or (call.tool == "debug" and not _run_of(state, call)):
        return styled(on_one_line(str((call.result or {}).get("summary", ""))).partition(". ")[0], "$muted")
    if not (run := _run_of(state, call)) or run.state == "running":
        return BLANK
    parts = [
        styled(f"{program_name(other.program)} ", "$error") + ending(other)
        for other in state.failed_services(run)
    ]
    parts += [ending(run)] if ending(run).plain != state_word(state, call)[0] else []
    findings = run.diagnosis.findings[:1] if run.diagnosis else ()
    parts += [styled(finding_name(found), "$warning") for found in findings]
    attempt = state.attempts.get(call.id)
    parts += [styled(on_one_line(attempt.line))] if attempt and run.outcome in ("exited", "crashed") else []
    return joined(parts, ", ")
