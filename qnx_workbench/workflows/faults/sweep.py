"""Finds the faults that a program does not handle, by trying them one at a time."""

import asyncio
import time
from dataclasses import replace
from itertools import chain, zip_longest

from qnx_workbench.faults.sweeps.trials import STALL_MS, Planning, plan_trials
from qnx_workbench.model.results.sweeps import SweepResult
from qnx_workbench.runs.prepared import PreparedRun
from qnx_workbench.workflows.faults.baseline import Baseline, learn_baseline
from qnx_workbench.workflows.faults.judging import PATIENCE_S, Judge
from qnx_workbench.workflows.faults.progress import SweepProgress
from qnx_workbench.workflows.faults.tally import SweepTally
from qnx_workbench.workflows.faults.trial_runs import SweepOptions, TrialRuns
from qnx_workbench.workflows.runs.group import name_services
from qnx_workbench.workflows.runs.host_neutrino import LOGIC_ONLY
from qnx_workbench.workflows.runs.run import RunWorkflow


async def sweep(
    running: RunWorkflow, prepared: PreparedRun, options: SweepOptions, progress: SweepProgress
) -> SweepResult:
    """Runs the program cleanly, and then under each fault. No trial starts after the budget is spent."""
    deadline = time.monotonic() + options.budget_s
    runs, tally = TrialRuns(running, prepared, options), SweepTally(options)
    try:
        baseline = await learn_baseline(runs, progress.preparing)
        planned = [options.only] if options.only else await asyncio.to_thread(_plan, baseline, runs)
        judge = Judge(runs, baseline, baseline.hang_after_s)
        for path, scenario in planned:
            if time.monotonic() > deadline and not options.only:
                break
            progress.trying(scenario, len(planned), tally)
            tried = await judge.try_fault(path, scenario)
            if tally.add(tried):
                runs.keep(tried.observed)
            await runs.tidy()
    finally:
        await runs.tidy()
    trace = str(baseline.first.recordings[options.paths[0]].path)
    result = tally.conclude(len(planned) - tally.count, trace, list(baseline.notes()))
    if baseline.first.run.host_neutrino:
        result = replace(result, summary=f"{result.summary} {LOGIC_ONLY}", host_neutrino=True)
    progress.conclude(result, tally)
    return result


def _plan(baseline: Baseline, runs: TrialRuns) -> list[tuple[str, str]]:
    """Returns each trial's path and scenario. The paths take turns, so that a budget leaves none out."""
    first, options = baseline.first, runs.options
    services = zip(name_services(runs.prepared), first.run.explanation.services or (), strict=False)
    # One that only sets things up has ended by itself, and a rule cannot name one with a space in its name.
    names = [
        name for name, service in services if service.outcome == "stopped" and not set(name) & set(" \t#")
    ]
    planning = Planning(
        stall_ms=min(max(STALL_MS, round(baseline.hang_after_s + PATIENCE_S + 20) * 1000), 3_600_000),
        real_writes=options.real_writes,
        stop_after=options.stop_after if first.was_cut_off else None,
        printed=first.stdout,
    )
    of_paths = (
        [
            (path, scenario)
            for scenario in plan_trials(recording, replace(planning, services=names * (not index)))
        ]
        for index, (path, recording) in enumerate(first.recordings.items())
    )
    return list(filter(None, chain.from_iterable(zip_longest(*of_paths))))
