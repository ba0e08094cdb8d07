"""Runs, their output and their coverage, as screens see them."""

from dataclasses import dataclass
from typing import Literal

from qnx_workbench.model.diagnosis import Diagnosis
from qnx_workbench.model.errors import Problem
from qnx_workbench.model.text import counted

Outcome = Literal["exec_failed", "deadlock", "timeout", "stopped", "crashed", "killed", "exited"]
RunState = Literal["running", "finished", "lost"]
OutputName = Literal["stdout", "stderr"]

RUN_ID_PATTERN = r"^r-[0-9a-f]{12}$"
STREAM_NAMES: tuple[OutputName, ...] = ("stdout", "stderr")


@dataclass(frozen=True, slots=True, kw_only=True)
class OutputChunk:
    """An item of the `output` stream. A chunk may end in the middle of a line."""

    stream: OutputName
    text: str
    skipped: int | None = None
    """Set when `text` is not the program's, but the mark for this many bytes that were not kept."""
    end: int | None = None
    """For text past the start that a run keeps: the offset in its stream at which it ends."""
    program: str | None = None
    """Under a key from `with_services`: who printed it. A second program of one name is NAME-2."""


def with_services(run_id: str) -> str:
    """Returns the key of the `output` stream that interleaves a run and its services."""
    return f"{run_id}+services"


def gap_mark(skipped: int) -> str:
    """Returns the mark that stands in a stream's text where bytes were not kept."""
    return f"\n[... {skipped} bytes left out ...]\n"


@dataclass(frozen=True, slots=True)
class Trouble:
    """What went wrong in a run that its outcome does not show: in a few words, and in sentences."""

    label: str | None
    """None if the outcome shows that it failed, and lacks only the reason."""
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class FileCoverage:
    path: str
    """From the workspace's root."""
    lines: int
    lines_run: int
    not_run: str
    """Such as `7, 12-19`. A range may take in lines that hold no code."""


@dataclass(frozen=True, kw_only=True)
class Coverage:
    """The lines of code that ran. If nothing was counted, it has only `missing` or `error`."""

    lines: int | None = None
    lines_run: int | None = None
    percent: float | None = None
    """It is 0 or 100 only if that is exact."""
    files: tuple[FileCoverage, ...] | None = None
    """Those with lines that did not run, the one with the most first."""
    files_omitted: int | None = None
    lcov: str | None = None
    """The path of an LCOV file on the host, which has every file and line."""
    missing: tuple[str, ...] | None = None
    """A sentence for each program whose counts are not in these figures."""
    error: Problem | None = None

    @property
    def summary(self) -> str:
        if self.error:
            return f"There is no coverage. {self.error.message} {self.error.hint or ''}".rstrip()
        missing = " ".join(self.missing or ())
        if not self.lines:
            return f"There is no coverage. {missing}"
        figure = f"Coverage: {self.lines_run:,} of {counted(self.lines, 'line')} ran ({self.percent:g}%)"
        return f"{figure}, but some counts are missing. {missing}" if missing else f"{figure}."


@dataclass(frozen=True, slots=True, kw_only=True)
class RunSummary:
    """A run, as screens show it. Its output is the `output` stream with the key `run_id`."""

    run_id: str
    target: str
    program: str
    args: tuple[str, ...]
    started_at: float
    started_by: str
    state: RunState
    call_id: int | None = None
    detached: bool = False
    service_of: str | None = None
    pid: int | None = None
    outcome: Outcome | None = None
    exit_code: int | None = None
    signal_name: str | None = None
    duration_ms: int | None = None
    diagnosis: Diagnosis | None = None
    disconnected: bool | None = None
    """The link to its runner was lost, so nobody saw it end."""
    trouble: Trouble | None = None
    coverage: Coverage | None = None
    interactive: bool | None = None
    """Its standard input is a terminal, at which `run_type` types."""
    stopped_by: str | None = None
    """Who stopped or signalled it, if that was not whoever started it."""
    after_fault: str | None = None
    """Of a run that crashed or hung: the last fault that was injected before that, in words."""
    earlier: bool | None = None
    """True if it ended before this session. It then has no `call_id`, and only screens get it."""

    @property
    def ending(self) -> str:
        """How it stands or ended, in a few words, such as `exited 3` or `crashed SIGSEGV`."""
        label = self.trouble and self.trouble.label
        if self.disconnected or not self.outcome:
            return "link lost" if self.disconnected else self.state
        words = {
            "exited": f"exited {self.exit_code}",
            "crashed": f"crashed {self.signal_name}",
            "killed": f"killed {self.signal_name}",
            "timeout": "timed out",
            "exec_failed": "could not start",
        }.get(self.outcome, self.outcome)
        words += f" by {self.stopped_by}" if self.stopped_by and self.outcome in ("stopped", "killed") else ""
        return f"{label}, {words}" if label else words
