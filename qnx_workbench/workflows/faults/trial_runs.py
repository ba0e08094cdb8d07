"""Makes a sweep's runs: the clean ones, the trials, and the reference runs that trials are compared with."""

import asyncio
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from qnx_workbench.faults.sweeps.accepted import Acceptance
from qnx_workbench.faults.sweeps.recordings import Recording, write_trace
from qnx_workbench.faults.traces import TraceRecord
from qnx_workbench.host.activity import current_activity
from qnx_workbench.host.tasks import in_thread_to_the_end
from qnx_workbench.model.faults import FaultRequest
from qnx_workbench.model.results.runs import RunResult
from qnx_workbench.runs.prepared import PreparedRun
from qnx_workbench.runs.records import delete_directories
from qnx_workbench.workflows.runs.run import RunWorkflow

COMPARED_KB = 4096
LAST_LINES = 100
CLEAN_TRACE_MB = 64
WRITTEN = "\x1f"
"""Begins a line that the program wrote to a swept path, among those that it printed."""


@dataclass(frozen=True, kw_only=True)
class SweepOptions:
    paths: tuple[str, ...]
    budget_s: float
    hang_after_s: float | None = None
    stop_after: int | None = None
    real_writes: bool = False
    accepted: tuple[Acceptance, ...] = ()
    only: tuple[str, str] | None = None
    """The path and the scenario of the one trial to make."""


@dataclass(frozen=True)
class Observed:
    """One run, with what passed through each path."""

    run: RunResult
    recordings: Mapping[str, Recording]
    timeout_s: float
    text_paths: tuple[str, ...]
    """The paths that only take text, which is compared as output is."""

    @property
    def was_cut_off(self) -> bool:
        """Whether it was ended for having made all its requests."""
        has_reached = any(recording.reached_limit for recording in self.recordings.values())
        return self.run.outcome == "stopped" and has_reached

    @property
    def has_hung(self) -> bool:
        return self.run.outcome in ("timeout", "deadlock")

    @property
    def ending(self) -> str:
        ending = self.run.ending
        return "its last request" if self.was_cut_off else ending.signal_name or f"status {ending.exit_code}"

    @property
    def stderr(self) -> str:
        return self.run.stderr + (self.run.stderr_tail or "")

    @cached_property
    def output(self) -> str:
        """What it printed, and then the text that it wrote."""
        written = (self.recordings[path].written[: COMPARED_KB << 10] for path in self.text_paths)
        whole = (data[: data.rfind(b"\n") + 1] if self.was_cut_off else data for data in written)
        lines = (WRITTEN + line for data in whole for line in data.decode(errors="replace").splitlines())
        return "\n".join([*self.stdout.splitlines(), *lines])

    @cached_property
    def stdout(self) -> str:
        """The start and the true end of the output, without the lines that a cut broke."""
        run = self.run
        if run.stdout_tail is None:
            return run.stdout[: run.stdout.rfind("\n") + 1] if self.was_cut_off else run.stdout
        if len(run.stdout.encode()) + len(run.stdout_tail.encode()) == run.ending.stdout_bytes:
            return run.stdout + run.stdout_tail
        return "\n".join([*run.stdout.split("\n")[:-1], *run.stdout_tail.split("\n")[1:][-LAST_LINES:]])


@dataclass
class TrialRuns:
    """Runs the program for a sweep. Only the runs that are kept are shown, and `tidy` deletes the others."""

    running: RunWorkflow
    prepared: PreparedRun
    options: SweepOptions
    trace_mb: int = CLEAN_TRACE_MB
    _text_paths: tuple[str, ...] | None = None
    _unkept_traces: set[Path] = field(default_factory=set)

    async def run(
        self,
        faults: Iterable[FaultRequest],
        timeout_s: float | None = None,
        *,
        is_quiet: bool = True,
        stops_on_deadlock: bool = False,
    ) -> Observed:
        """Runs the program once. `is_quiet` leaves out its own progress, which would hide the sweep's."""
        given = self.prepared.request.options
        timeout_s = timeout_s or given.timeout_s
        bounded = [replace(each, trace_mb=self.trace_mb) for each in faults]
        if not any(each.past_trace == "stop" for each in bounded):
            bounded = [replace(each, stop_after=self.options.stop_after) for each in bounded]
        changes = {
            "max_output_kb": COMPARED_KB,
            "timeout_s": timeout_s,
            "stop_on_deadlock": stops_on_deadlock,
        }
        options = given.model_copy(update=changes)
        activity = current_activity.get()
        quiet = activity and replace(activity, on_progress=lambda _: None)
        token = current_activity.set(quiet if is_quiet else activity)
        try:
            run = await self.running.run_and_explain(self.prepared.for_trial(bounded, options))
        finally:
            current_activity.reset(token)
        found = run.explanation.faults
        assert found
        traces = [Path(each.trace) for each in found.paths] if found.paths else [Path(found.trace)]
        self._unkept_traces.update(traces)
        recordings = await asyncio.to_thread(lambda: list(map(Recording.read, traces)))
        by_path = dict(zip((each.path for each in bounded), recordings, strict=True))
        if self._text_paths is None:
            self._text_paths = tuple(path for path, each in by_path.items() if each.only_takes_text)
        return Observed(run, by_path, timeout_s, self._text_paths)

    async def replay(self, traces: Mapping[str, Path], timeout_s: float) -> Observed:
        """Runs the program on traces alone, and ends it if it asks for more than they hold."""
        faults = (FaultRequest(path=path, replay=trace, past_trace="stop") for path, trace in traces.items())
        return await self.run(faults, timeout_s)

    async def write(self, header: TraceRecord, requests: Iterable[TraceRecord], name: str = "") -> Path:
        """Writes a trace that lasts as long as the sweep, or until another of its `name` is written."""
        path = self.prepared.folder / f"trace-{name or secrets.token_hex(4)}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        return await asyncio.to_thread(write_trace, path, header, requests)

    def keep(self, observed: Observed) -> None:
        self.running.groups.runs.keep_trial(observed.run.run_id)
        self.keep_traces(observed)

    def keep_traces(self, observed: Observed) -> None:
        self._unkept_traces -= {recording.path for recording in observed.recordings.values()}

    async def tidy(self) -> None:
        activity = current_activity.get()
        folders = self.running.groups.runs.forget_trials(activity.call_id if activity else None)
        folders += [str(trace.parent) for trace in self._unkept_traces]
        self._unkept_traces.clear()
        await in_thread_to_the_end(lambda: delete_directories(folders))
