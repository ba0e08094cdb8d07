"""Learns from clean runs what a program usually does, and how its trials can be given the same input."""

import asyncio
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.faults.sweeps.checksums import Framing, find_checked_frames
from qnx_workbench.faults.sweeps.recordings import Recording, sent_by
from qnx_workbench.faults.sweeps.usual_output import UsualOutput, shape_of
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.faults import FaultRequest
from qnx_workbench.model.text import sanitise
from qnx_workbench.workflows.faults.trial_runs import CLEAN_TRACE_MB, WRITTEN, Observed, TrialRuns
from qnx_workbench.workflows.runs.faults import REFUSED

CLEAN_RUNS = 3
REPLAYS = 2
MAX_HANG_S = 3000
LEAST_TRACE_MB = 4
MAX_NAMED_LINES = 3
_RELATIVE = "A relative path is in the run's own folder. Give the whole path, or send it in `files`."
_NO_REQUEST = (
    "Name the path that the program opens. On Linux, a shim cannot stand in for a file that is opened with "
    "O_EXCL, renamed or removed."
)


@dataclass(frozen=True, kw_only=True)
class Baseline:
    clean: Sequence[Observed]
    live: UsualOutput
    """What the program prints whatever its device gives."""
    exact: UsualOutput | None
    """What it prints for the first clean run's input. None if a replay does not bring that about."""
    stderr: UsualOutput
    checked: Mapping[str, Framing | None]
    """For each path, the frames in which its data carries a checksum."""
    guards: Mapping[str, Path]
    copied: Collection[str]
    """The ordinary files that the program writes. Each trial gets a copy, which needs no guard."""
    hang_after_s: float

    @property
    def first(self) -> Observed:
        return self.clean[0]

    def recordings(self, path: str) -> list[Recording]:
        return [observed.recordings[path] for observed in self.clean]

    def is_replayed(self, path: str) -> bool:
        """Whether trials get the recorded input. A device that answers writes must be asked each time."""
        recording = self.first.recordings[path]
        return bool(
            self.exact and recording.has_input and not recording.is_file and not recording.of("write")
        )

    def faults_for(self, path: str, scenario: str, *, is_live: bool) -> Iterator[FaultRequest]:
        for each, recording in self.first.recordings.items():
            replays = self.is_replayed(each) and not is_live
            yield FaultRequest(
                path=each,
                scenario=scenario if each == path else "",
                replay=recording.path if replays else None,
                past_trace="driver" if replays else "fail",
                guard=self.guards.get(each),
                is_copied=each in self.copied,
                guards_at_once=each != path,
            )

    def notes(self) -> Iterator[str]:
        faults = self.first.run.explanation.faults
        yield from (faults and faults.notes) or ()
        if self.first.run.ending.exit_code:
            yield f"Even without a fault, the program exits with {self.first.ending}."
        for path, recording in self.first.recordings.items():
            if recording.written and path not in self.first.text_paths and not recording.has_input:
                yield f"What the program writes to {path} is not text, so only its amount was compared."
        if lines := (self.exact or self.live).not_compared:
            why = "even for the same input" if self.exact else "and no replay gives the trials the same input"
            named = "; ".join(
                f'"{sanitise(line.removeprefix(WRITTEN), limit=80)}"' for line in lines[:MAX_NAMED_LINES]
            )
            more = f" and {len(lines) - MAX_NAMED_LINES} more" if lines[MAX_NAMED_LINES:] else ""
            yield f"Clean runs differ, {why}. What differs here was not compared: {named}{more}."
        if self.first.run.ending.stdout_truncated:
            yield "Only the first 4 MiB and the last lines of the output were compared."


async def learn_baseline(runs: TrialRuns, on_run: Callable[[str], None]) -> Baseline:
    options, clean = runs.options, list[Observed]()
    for index in range(1, CLEAN_RUNS + 1):
        on_run(f"Clean run {index} of {CLEAN_RUNS}")
        # The first has to upload, which is worth telling.
        clean.append(
            await runs.run((FaultRequest(path=path) for path in options.paths), is_quiet=bool(clean))
        )
        if refusal := _why_unfit(clean[-1], clean[0], options.stop_after):
            runs.keep(clean[-1])
            raise refusal
    first = clean[0]
    runs.keep_traces(first)
    longest_s = max(observed.run.ending.duration_ms for observed in clean) / 1000
    if options.hang_after_s and options.hang_after_s * 1000 < min(
        each.run.ending.duration_ms for each in clean
    ):
        hint = "Raise it, or leave it out."
        raise invalid_argument("hang_after_s", f"is less than a clean run takes: {longest_s:g} s", hint)
    hang_after_s = options.hang_after_s or min(round(3 * longest_s + 2, 1), MAX_HANG_S)
    # A program that spins on a fault would otherwise fill the whole of a trace's limit.
    largest = max(recording.path.stat().st_size for recording in first.recordings.values())
    runs.trace_mb = LEAST_TRACE_MB + (3 * largest >> 20)
    on_run("Replaying the first clean run")
    by_path = {path: [observed.recordings[path] for observed in clean] for path in options.paths}
    protected = {} if options.real_writes else by_path
    # A file in the run's own folder is new in each run, and any other is copied for each.
    files = [path for path, each in protected.items() if _is_stored_data(each[0])]
    copied = [path for path in files if path.startswith("/") or runs.prepared.request.options.cwd]
    guarded = {path: each for path, each in protected.items() if path not in files}
    return Baseline(
        clean=clean,
        live=await asyncio.to_thread(UsualOutput, [observed.output for observed in clean]),
        exact=await _learn_from_replays(runs, first, hang_after_s),
        stderr=await asyncio.to_thread(UsualOutput, [observed.stderr for observed in clean]),
        checked={path: await asyncio.to_thread(find_checked_frames, each) for path, each in by_path.items()},
        guards={path: await runs.write(each[0].header, sent_by(each)) for path, each in guarded.items()},
        copied=copied,
        hang_after_s=hang_after_s,
    )


def _is_stored_data(recording: Recording) -> bool:
    """Whether the program opens an ordinary file to write it. What a kernel or a driver serves is none."""
    is_served = re.match(r"/(sys|proc|pps|dev(?!/shm(em)?/))/", recording.header["path"])
    return (
        recording.is_file
        and not is_served
        and any(each.get("access") != "r" for each in recording.of("open"))
    )


def _why_unfit(observed: Observed, first: Observed, stop_after: int | None) -> WorkbenchError | None:
    run = observed.run
    if not (run.outcome == "exited" or observed.was_cut_off) or observed.ending != first.ending:
        hint = "A sweep needs a program that ends in the same way each time. Try deploy_and_run."
        if run.outcome == "timeout":
            hint = "For a program that never ends, give stop_after (--stop-after): a number of requests."
            hint = f"It did not make {stop_after} requests in time. Lower stop_after." if stop_after else hint
        return invalid_argument("source", f"does not run cleanly without faults: {run.summary}", hint)
    notes = (run.explanation.faults and run.explanation.faults.notes) or ()
    if run.ending.exit_code and (refused := next((note for note in notes if REFUSED in note), None)):
        hint = "Sweep a path that the program only opens, reads and writes."
        return invalid_argument("path", f"cannot be swept. {refused}", hint)
    for path, recording in observed.recordings.items():
        if not recording.requests:
            return invalid_argument(
                "path", f"{path} got no request from the program: {run.summary}", _NO_REQUEST
            )
        if not any("errno" not in record for record in recording.of("open")) and recording.of("open"):
            message = f"The program could not open {path} ({recording.of('open')[0]['errno']}): {run.summary}"
            hint = "Start its driver first, or give it as a service." if path.startswith("/") else _RELATIVE
            return WorkbenchError("file_not_found", message, hint)
        if not recording.is_whole:
            hint = "Give the program less to do, or end it early with stop_after."
            return invalid_argument("path", f"got over {CLEAN_TRACE_MB} MiB of traffic in a clean run", hint)
    return None


async def _learn_from_replays(runs: TrialRuns, first: Observed, timeout_s: float) -> UsualOutput | None:
    if not any(recording.has_input and not recording.is_file for recording in first.recordings.values()):
        return None
    outputs = [first.output]
    shapes = Counter(map(shape_of, first.output.splitlines()))
    for _ in range(REPLAYS):
        again = await runs.replay({path: each.path for path, each in first.recordings.items()}, timeout_s)
        if again.ending != first.ending or Counter(map(shape_of, again.output.splitlines())) != shapes:
            return None
        outputs.append(again.output)
    return await asyncio.to_thread(UsualOutput, outputs)
