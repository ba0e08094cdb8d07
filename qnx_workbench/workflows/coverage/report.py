"""Adds up the counts of any number of processes and targets, into one report and one LCOV file."""

import asyncio
import contextlib
import itertools
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import write_atomically
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.runs import Coverage, FileCoverage
from qnx_workbench.model.targets import Arch, Os
from qnx_workbench.model.text import counted
from qnx_workbench.workflows.coverage.gcov import SourceCounts, find_gcov, version_of
from qnx_workbench.workflows.coverage.notes import (
    Notes,
    as_on_host,
    notes_named_by,
    pair_counts,
)

MAX_FILES = 50
MAX_RANGES = 40
MAX_REASONS = 5

Lost = Mapping[str, Sequence[Path]]
"""A sentence for each program that wrote no counts, with that program's binaries on the host."""


@dataclass(frozen=True)
class Reporter:
    """Reports on the objects of these `notes`, which were compiled for one system."""

    host: Host
    notes: Notes
    os: Os
    arch: Arch
    release: str | None

    async def report(self, folders: Sequence[Path], lcov: Path, lost: Lost) -> Coverage:
        """Returns the report, and writes `lcov`. A failure is the report's `error`, and is never raised."""
        try:
            return await self._report(folders, lcov, lost)
        except WorkbenchError as error:
            return Coverage(error=error.problem)
        except OSError as error:
            message = f"Cannot use {error.filename or lcov}: {error.strerror}."
            return Coverage(error=Problem("copy_failed", message, "Check the path and the free space."))

    async def _report(self, folders: Sequence[Path], lcov: Path, lost: Lost) -> Coverage:
        report_progress("Adding up the coverage counts")
        pairs = await asyncio.to_thread(list, pair_counts(self.notes, folders))
        missing = list(lost)[:MAX_REASONS]
        if more := len(lost) - len(missing):
            missing.append(f"{counted(more, 'more program')} wrote no counts.")
        if strangers := sorted({counts.stem for note, counts in pairs if note is None}):
            which = f"{counted(len(strangers), 'object')}, such as {strangers[0]},"
            missing.append(f"The counts of {which} have no .gcno file of the same compilation.")
        objects: list[tuple[Path, Path | None]] = [(note, counts) for note, counts in pairs if note]
        if not objects:
            return Coverage(missing=tuple(missing) or ("No program wrote counts.",))
        # What is only in a program that lost its counts may well have run.
        unknown = await asyncio.to_thread(notes_named_by, itertools.chain(*lost.values()))
        unused = sorted(self.notes.keys() - dict(objects).keys())
        objects += [(note, None) for note in unused if self.notes[note] not in unknown]
        if not (sources := await self._add_up(objects)):
            return Coverage(missing=(*missing, "None of the code that was counted is in the workspace."))
        await asyncio.to_thread(lambda: write_atomically(lcov, os.fsencode("".join(_as_lcov(sources)))))
        return _summarise(self.host.workspace, sources, lcov, missing)

    async def _add_up(self, objects: Sequence[tuple[Path, Path | None]]) -> dict[Path, SourceCounts]:
        totals = defaultdict[Path, SourceCounts](SourceCounts)

        def add(note: Path, has_counts: bool, sources: list[tuple[str, SourceCounts]]) -> None:
            for name, counts in sources:
                path = _find_source(self.host.workspace, self.notes[note], name) if counts.lines else None
                # An object that is older than its source, and never ran, is left from an earlier build.
                if path and (has_counts or path.stat().st_mtime <= note.stat().st_mtime):
                    totals[path].lines.update(counts.lines)
                    totals[path].functions.update(counts.functions)

        versions = await asyncio.to_thread(lambda: {note: version_of(note) for note, _ in objects})
        for version in sorted(set(versions.values())):
            gcov = await find_gcov(self.host, version, self.os, self.arch, self.release)
            own = [(note, counts) for note, counts in objects if versions[note] == version]
            async with contextlib.aclosing(gcov.read(own)) as reading:
                for note, counts in own:
                    await asyncio.to_thread(add, note, counts is not None, await anext(reading))
        return dict(sorted(totals.items()))


def _find_source(workspace: Workspace, note: Path, name: str) -> Path | None:
    """Returns the workspace's file of this name. A relative one is from a folder at or above the object's."""
    folders = (workspace.root,) if os.path.isabs(name) else (*note.parents, workspace.root)
    path = next(filter(Path.is_file, (as_on_host(folder / name) for folder in folders)), None)
    return path.resolve() if path and workspace.allows(path) else None


def _as_lcov(sources: Mapping[Path, SourceCounts]) -> Iterator[str]:
    for path, counts in sources.items():
        functions, lines = sorted(counts.functions.items()), sorted(counts.lines.items())
        yield f"TN:\nSF:{path}\n"
        yield from (f"FN:{line},{name}\n" for (name, line), _ in functions)
        yield from (f"FNDA:{count},{name}\n" for (name, _), count in functions)
        yield f"FNF:{len(functions)}\nFNH:{len(+counts.functions)}\n"
        # Threads that race on a counter can make a count that is derived from it negative.
        yield from (f"DA:{line},{max(count, 0)}\n" for line, count in lines)
        yield f"LF:{len(lines)}\nLH:{len(+counts.lines)}\nend_of_record\n"


def _summarise(
    workspace: Workspace, sources: Mapping[Path, SourceCounts], lcov: Path, missing: Sequence[str]
) -> Coverage:
    files = [
        FileCoverage(
            path=workspace.shorten(path),
            lines=len(counts.lines),
            lines_run=len(+counts.lines),
            not_run=ranges_not_run(counts.lines),
        )
        for path, counts in sources.items()
    ]
    lines, lines_run = sum(file.lines for file in files), sum(file.lines_run for file in files)
    percent = round(100 * lines_run / lines, 1)
    wanting = sorted((file for file in files if file.not_run), key=lambda file: file.lines_run - file.lines)
    return Coverage(
        lines=lines,
        lines_run=lines_run,
        percent=min(max(percent, 0.1), 99.9) if 0 < lines_run < lines else percent,
        files=tuple(wanting[:MAX_FILES]),
        files_omitted=len(wanting[MAX_FILES:]) or None,
        lcov=str(lcov),
        missing=tuple(missing) or None,
    )


def ranges_not_run(lines: Mapping[int, int]) -> str:
    """Returns the lines with no count, as `7, 12-19`. Only a line that ran ends a range."""
    stretches = itertools.groupby(sorted(lines), key=lambda line: lines[line] > 0)
    gaps = (list(stretch) for has_run, stretch in stretches if not has_run)
    ranges = [f"{gap[0]}-{gap[-1]}" if gap[1:] else str(gap[0]) for gap in gaps]
    return ", ".join([*ranges[:MAX_RANGES], *(["…"] if ranges[MAX_RANGES:] else [])])
