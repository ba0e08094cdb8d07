"""Which lines of a project ran."""

from dataclasses import dataclass

from qnx_workbench.model.errors import Problem
from qnx_workbench.model.text import counted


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
