"""Finds the faults that a program does not handle, by trying them one at a time."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from qnx_workbench.faults.traces import read_records
from qnx_workbench.faults.trials import STALL_MS, plan_trials
from qnx_workbench.faults.usual_output import UsualOutput
from qnx_workbench.host.activity import current_activity, report_progress
from qnx_workbench.model.crashes import Frame
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.model.faults import FaultRequest
from qnx_workbench.model.results.runs import Explanation, RunResult, ServiceResult
from qnx_workbench.model.results.sweeps import SweepResult, Trial, Verdict
from qnx_workbench.model.runs import Outcome
from qnx_workbench.model.text import counted
from qnx_workbench.runs.prepared import PreparedRun
from qnx_workbench.workflows.runs.host_neutrino import LOGIC_ONLY
from qnx_workbench.workflows.runs.quotes import quote_failure
from qnx_workbench.workflows.runs.run import RunWorkflow

CLEAN_RUNS = 3
MAX_FRAMES = 8
MAX_HANG_S = 3000
COMPARED_KB = 4096
LAST_LINES = 100
_FAILURES: dict[Verdict, str] = {
    "crashed": "crashed",
    "hung": "hung",
    "exit_changed": "changed the exit status",
    "output_changed": "changed the output",
}


@dataclass(frozen=True)
class _Baseline:
    run: RunResult
    output: UsualOutput
    hang_after_s: float


async def sweep(
    runs: RunWorkflow, prepared: PreparedRun, path: str, *, budget_s: float, hang_after_s: float | None = None
) -> SweepResult:
    """Runs the program cleanly, and then under each fault. No trial starts after `budget_s` in all."""
    deadline = time.monotonic() + budget_s
    options = prepared.request.options.model_copy(update={"max_output_kb": COMPARED_KB})
    prepared = prepared.changed(None, options)
    baseline = await _run_clean(runs, prepared, path, hang_after_s)
    assert baseline.run.explanation.faults
    trace = baseline.run.explanation.faults.trace
    stall_ms = max(STALL_MS, int(baseline.hang_after_s + 30) * 1000)
    scenarios = await asyncio.to_thread(lambda: plan_trials(read_records(Path(trace)), stall_ms))
    trials: list[Trial] = []
    options = options.model_copy(update={"timeout_s": baseline.hang_after_s})
    for index, scenario in enumerate(scenarios, 1):
        if time.monotonic() > deadline:
            break
        found = sum(trial.verdict in _FAILURES for trial in trials)
        report_progress(f"Trial {index} of {len(scenarios)}, {counted(found, 'failure')} so far: {scenario}")
        faults = FaultRequest(path=path, scenario=scenario)
        run = await _run_quietly(runs, prepared.changed(faults, options))
        trials.append(await asyncio.to_thread(_judge, scenario, run, baseline))
    return _conclude(trials, len(scenarios) - len(trials), trace, baseline)


async def _run_quietly(runs: RunWorkflow, prepared: PreparedRun) -> RunResult:
    """Runs the program without its own progress, which would hide the sweep's."""
    activity = current_activity.get()
    token = current_activity.set(activity and replace(activity, on_progress=lambda _: None))
    try:
        return await runs.run_and_explain(prepared)
    finally:
        current_activity.reset(token)


async def _run_clean(
    runs: RunWorkflow, prepared: PreparedRun, path: str, hang_after_s: float | None
) -> _Baseline:
    clean: list[RunResult] = []
    for index in range(1, CLEAN_RUNS + 1):
        report_progress(f"Clean run {index} of {CLEAN_RUNS}")
        # The first has to upload, which is worth telling.
        run_once = _run_quietly if clean else RunWorkflow.run_and_explain
        clean.append(run := await run_once(runs, prepared.changed(FaultRequest(path=path))))
        if run.outcome != "exited" or run.ending.exit_code != clean[0].ending.exit_code:
            hint = (
                "A sweep needs a program that ends by itself, in the same way each time. Try deploy_and_run."
            )
            raise invalid_argument("source", f"does not run cleanly without faults: {run.summary}", hint)
        if not (run.explanation.faults and run.explanation.faults.requests):
            hint = "Name the path that the program opens."
            raise invalid_argument("path", f"got no request from the program: {run.summary}", hint)
    longest_s = max(run.ending.duration_ms for run in clean) / 1000
    hang_after_s = hang_after_s or min(round(3 * longest_s + 2, 1), MAX_HANG_S)
    output = await asyncio.to_thread(UsualOutput, list(map(_stdout_of, clean)))
    return _Baseline(clean[0], output, hang_after_s)


def _judge(scenario: str, run: RunResult, baseline: _Baseline) -> Trial:
    verdict, summary, frames = _examine(run, baseline)
    return Trial(
        scenario=scenario,
        verdict=verdict,
        summary=summary,
        run_id=run.run_id,
        stack=tuple(map(_describe_frame, frames[:MAX_FRAMES])) or None,
        duration_ms=run.ending.duration_ms,
    )


def _examine(run: RunResult, baseline: _Baseline) -> tuple[Verdict, str, Sequence[Frame]]:
    found, status, usual_status = run.explanation, run.ending.exit_code, baseline.run.ending.exit_code
    if not (found.faults and found.faults.injected_count):
        return "not_reached", run.summary, ()
    if run.outcome == "crashed" and not (found.caught_signal or found.sanitizer):
        crash = found.crash
        return ("crashed", crash.summary, crash.frames) if crash else ("crashed", run.summary, ())
    # What the clean run had too is not the fault's doing.
    usual = set(map(_own_places, _crashes_in(baseline.run)))
    for frames in (frames for frames in _crashes_in(run) if _own_places(frames) not in usual):
        return "crashed", run.summary, frames
    if run.outcome in ("timeout", "deadlock"):
        diagnosis, summary = found.diagnosis, f"Still running after {baseline.hang_after_s:g} s."
        stacks = [stack for stack in (diagnosis and diagnosis.stacks) or () if stack.pid == run.ending.pid]
        if diagnosis and (diagnosis.findings or not stacks):
            summary += f" {diagnosis.summary}"
        return "hung", summary, stacks[0].frames if stacks else ()
    if run.outcome != "exited" or status != usual_status:
        ending = run.ending.signal_name or f"status {status}"
        said = quote_failure(run.stderr + (run.stderr_tail or ""), _stdout_of(run))
        return "exit_changed", f"Ended with {ending}, not {usual_status}. {said}".strip(), ()
    if difference := baseline.output.difference(_stdout_of(run)):
        return "output_changed", f"Unlike a clean run, {difference}", ()
    return "survived", "", ()


def _crashes_in(run: RunResult) -> list[Sequence[Frame]]:
    """Lists the stack of each sanitizer finding, fatal handled fault and crash, in any of its processes."""
    stacks: list[Sequence[Frame]] = []
    services = run.explanation.services or ()
    processes: list[tuple[Outcome | None, Explanation | ServiceResult]] = [(run.outcome, run.explanation)]
    for outcome, process in [*processes, *((service.outcome, service) for service in services)]:
        caught = process.caught_signal
        stacks += [report.frames for report in process.sanitizer or () if report.is_finding]
        crashes = [caught.crash] if caught and caught.in_handler else []
        crashes += [process.crash] if outcome == "crashed" else []
        crashes += [child.crash for child in process.children or () if not child.exit_code]
        stacks += [crash.frames if crash else () for crash in crashes]
    return stacks


def _own_places(frames: Sequence[Frame]) -> tuple[tuple[str | None, int | None], ...]:
    return tuple((frame.function, frame.line) for frame in frames if frame.user_code)


def _stdout_of(run: RunResult) -> str:
    """Returns the start and the true end of the output, without the lines that a cut broke."""
    if run.stdout_tail is None:
        return run.stdout
    if len(run.stdout.encode()) + len(run.stdout_tail.encode()) == run.ending.stdout_bytes:
        return run.stdout + run.stdout_tail
    return "\n".join([*run.stdout.split("\n")[:-1], *run.stdout_tail.split("\n")[1:][-LAST_LINES:]])


def _describe_frame(frame: Frame) -> str:
    place = f"{frame.file}:{frame.line}" if frame.file else frame.library
    return f"{frame.label} at {place}" if place and not frame.library_offset else frame.label


def _conclude(trials: list[Trial], untried: int, trace: str, baseline: _Baseline) -> SweepResult:
    failures = [trial for verdict in _FAILURES for trial in trials if trial.verdict == verdict]
    counts = Counter(trial.verdict for trial in trials)
    wording: dict[Verdict, str] = _FAILURES | {"survived": "survived", "not_reached": "never acted"}
    outcomes = ", ".join(f"{counts[kind]} {words}" for kind, words in wording.items() if counts[kind])
    summary = f"{counted(len(trials), 'fault')} tried{': ' if trials else ''}{outcomes}."
    if untried:
        summary += f" The budget ran out with {untried} untried."
    if baseline.run.host_neutrino:
        summary += f" {LOGIC_ONLY}"
    notes = [*((baseline.run.explanation.faults and baseline.run.explanation.faults.notes) or ())]
    if baseline.output.varies:
        notes.append("The output differs between clean runs. What differs there was not compared.")
    if baseline.run.ending.stdout_truncated:
        notes.append("Only the first 4 MiB and the last lines of the output were compared.")
    return SweepResult(
        summary=summary,
        failures=tuple(failures),
        survived=tuple(trial.scenario for trial in trials if trial.verdict == "survived"),
        not_reached=tuple(trial.scenario for trial in trials if trial.verdict == "not_reached"),
        untried=untried,
        trace=trace,
        notes=tuple(notes) or None,
        host_neutrino=baseline.run.host_neutrino,
    )
