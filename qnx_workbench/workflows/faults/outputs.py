"""Judges what a trial printed, beside what the program prints for the same input without the fault."""

import asyncio
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from qnx_workbench.faults.rules import Rule
from qnx_workbench.faults.sweeps.references import as_clean_run, input_without_victim, restored_input
from qnx_workbench.faults.sweeps.usual_output import UsualOutput, has_only_known_numbers, is_report, shape_of
from qnx_workbench.model.logs import SEVERITY_NAMES
from qnx_workbench.model.text import sanitise
from qnx_workbench.workflows.faults.baseline import Baseline
from qnx_workbench.workflows.faults.findings import Finding, ends_the_data, is_passing, is_silence
from qnx_workbench.workflows.faults.trial_runs import WRITTEN, Observed, TrialRuns

MAX_QUOTED = 2
NO_CHECKSUM = (
    "The data carries no checksum of a kind that the sweep knows, so a program cannot notice a flipped bit. "
    "Output that one changed was not counted."
)
NO_REFERENCE = "The program recovered with new readings, and no replay of those showed what it should print."
_WARNING = SEVERITY_NAMES.index("warning")


class _Difference(NamedTuple):
    shape: str
    """The first line that is wrong or missing, without its numbers."""
    text: str


def find_report(baseline: Baseline, trial: Observed) -> str | None:
    """Returns a line in which the program tells of trouble, on either stream or in its log."""

    def logged(observed: Observed) -> list[str]:
        entries = (
            entry for entry in observed.run.explanation.logs or () if entry.pid == observed.run.ending.pid
        )
        return [
            entry.message for entry in entries if entry.severity is not None and entry.severity <= _WARNING
        ]

    usual_log = set(map(shape_of, logged(baseline.first)))
    # Lines of the usual kind, such as readings, say nothing unless they count errors.
    said = list(filter(baseline.stderr.is_new, baseline.stderr.extra(trial.stderr)))
    is_usual = trial.output == baseline.first.output
    new = () if is_usual else filter(baseline.live.is_new, baseline.live.extra(trial.output))
    said += (line.removeprefix(WRITTEN) for line in new if is_report(line))
    said += (*baseline.stderr.changed_counts(trial.stderr), *baseline.live.changed_counts(trial.output))
    said += (line for line in logged(trial) if shape_of(line) not in usual_log)
    return next(filter(str.strip, said), None)


@dataclass(frozen=True)
class OutputJudge:
    """Compares one trial's output. It makes reference runs only where the clean runs do not explain it."""

    runs: TrialRuns
    baseline: Baseline
    path: str
    rule: Rule
    trial: Observed
    has_reported: bool
    compares_written: bool
    """False where a write has failed for good, after which the program may rightly write otherwise."""

    async def judge(self) -> Finding | None:
        """Returns None if the output is what it should be."""
        if self.trial.output == self.baseline.first.output:
            return None
        references: list[Observed] = []
        difference = await asyncio.to_thread(self._compare, references)
        if difference and self.rule.action in ("corrupt", "replace") and not self.baseline.checked[self.path]:
            return Finding("not_judged", difference.text, remark=NO_CHECKSUM)
        # A program that reads until there is no more cannot know that the end came early.
        if ends_the_data(self.rule) and self.baseline.first.recordings[self.path].reads_to_the_end:
            return None
        if self.rule.action == "short" and self._tells_of_each_read:
            return None
        for dropped in range(self._most_dropped + 1):
            if difference and self.baseline.exact:
                references.append(await self._run_reference(dropped))
                difference = await asyncio.to_thread(self._compare, references)
        if not difference:
            return None
        if references and not any(map(self._is_complete, references)) and self._has_started_afresh:
            return Finding("not_judged", difference.text, remark=NO_REFERENCE)
        sign = self.rule.action == "corrupt"
        return Finding("output_changed", difference.text, sign, is_certain=False, text=difference.shape)

    @property
    def _most_dropped(self) -> int:
        """How many readings a correct program may lose. A damaged end of a frame takes the next with it."""
        return 2 if self.rule.action == "corrupt" else int(self.has_reported or not is_passing(self.rule))

    @property
    def _has_started_afresh(self) -> bool:
        """Whether the program opened the device again, flushed it, or wrote more than it usually does."""
        usual, own = (
            Counter(
                record["op"] for record in observed.recordings[self.path].requests if "errno" not in record
            )
            for observed in (self.baseline.first, self.trial)
        )
        return any(own[op] > usual[op] for op in ("open", "devctl", "write"))

    def _is_complete(self, reference: Observed) -> bool:
        return reference.ending == self.baseline.first.ending

    async def _run_reference(self, dropped: int) -> Observed:
        traces = {}
        for index, (path, recording) in enumerate(self.trial.recordings.items()):
            clean = self.baseline.recordings(path)
            if clean[0].is_file:
                traces[path] = clean[0].path
                continue
            framing = self.baseline.checked[path]
            chunks = (
                input_without_victim(recording, framing, dropped) if dropped else restored_input(recording)
            )
            requests = await asyncio.to_thread(as_clean_run, clean, recording, chunks)
            traces[path] = await self.runs.write(clean[0].header, requests, f"reference-{index}")
        return await self.runs.replay(traces, self.baseline.hang_after_s)

    def _compare(self, references: Sequence[Observed]) -> _Difference | None:
        usual, output = self.baseline.exact or self.baseline.live, self.trial.output
        printed = [reference.output for reference in references]
        unexcused = (
            line for line in usual.extra(output, printed) if not self._is_excused(line, usual, printed)
        )
        if wrong := list(islice(unexcused, MAX_QUOTED)):
            quoted = ", and: ".join(sanitise(line.removeprefix(WRITTEN), limit=200) for line in wrong)
            verb = "wrote" if wrong[0].startswith(WRITTEN) else "printed"
            return _Difference(shape_of(wrong[0]), f"Unlike a clean run, it {verb}: {quoted}")
        complete = [reference.output for reference in references if self._is_complete(reference)]
        for shape, count in self.baseline.live.missing(output, complete).items():
            if not self._may_lack(shape, count):
                verb = "write" if shape.startswith(WRITTEN) else "print"
                line = sanitise(shape.removeprefix(WRITTEN), limit=200)
                return _Difference(shape, f"Unlike a clean run, it did not {verb}: {line}")
        # After a lost reading, later ones may be the usual values in another order.
        if not self._most_dropped and usual.is_reordered(output):
            return _Difference("", "It printed its lines in another order than a clean run.")
        return None

    def _is_excused(self, line: str, usual: UsualOutput, printed: Sequence[str]) -> bool:
        times = usual.shapes[shape_of(line)]
        if not line.strip() or (usual.is_new(line) and is_report(line)) or self._is_left_out(line):
            return True
        # A line of progress for each read rightly shows other amounts after a short one.
        if self.rule.action == "short" and times > 1 and re.search(r"\d ?(bytes?|[kKM]i?B)\b", line):
            return True
        if not self.has_reported or is_passing(self.rule):
            return False
        # It said that it lost something, so a total may differ, and a reading may stand in another line.
        has_data = self.trial.recordings[self.path].has_input or not self.baseline.exact
        return (times == 1 and has_data) or has_only_known_numbers(
            line, [self.baseline.first.output, *printed]
        )

    def _is_left_out(self, line: str) -> bool:
        return line.startswith(WRITTEN) and not self.compares_written

    @property
    def _tells_of_each_read(self) -> bool:
        """Whether the program prints how many bytes each read gave, as a monitor does."""
        for observed in (self.baseline.first, self.trial):
            counts = Counter(str(read["result"]) for read in observed.recordings[self.path].data_reads)
            numbers = Counter(re.findall(r"(?<![\w.])\d+(?![\w]|\.\d)", observed.stdout))
            if not counts or (counts - numbers).total() > observed.was_cut_off:
                return False
        return True

    def _may_lack(self, shape: str, count: int) -> bool:
        if self._is_left_out(shape):
            return True
        if self.trial.was_cut_off:
            return self.has_reported or 2 * count <= self.baseline.live.shapes[shape] + 1
        recording = self.trial.recordings[self.path]
        has_gone_on = any(record.get("result") for record in recording.after_fault)
        if self.rule.action == "corrupt" or (is_silence(self.rule) and has_gone_on):
            return True
        return self.has_reported and (has_gone_on or not is_passing(self.rule))
