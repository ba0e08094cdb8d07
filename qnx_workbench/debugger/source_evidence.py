"""Judges whether a source file still says what was compiled into a binary. Everything here blocks."""

import contextlib
import mmap
import os
from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path

from qnx_workbench.debugger.line_tables import Position, Unit, fits
from qnx_workbench.host.dates import MOMENT_NS, is_written_here, true_date
from qnx_workbench.model.builds import Compilation

MAX_DECODED_TABLE_BYTES = 128 * 1024
_ARCHIVES = ""


class SourceMatch(IntEnum):
    CHANGED = 0
    UNPROVEN = 1
    COMPILED = 2


class SourceJudge:
    """Judges the sources of one binary by its build's record, its objects' dates and its line tables."""

    def __init__(self, binary: Path, compilation: Compilation | None) -> None:
        self._binary = binary.stat()
        self._compilation = compilation or Compilation()
        self.is_built_now = compilation is not None and (
            bool(compilation.sources) or true_date(self._binary) >= compilation.started_ns - MOMENT_NS
        )
        self._objects = defaultdict(list)
        for path in map(Path, self._compilation.objects):
            # main.c may have become main.o, main.c.o or app-main.o.
            self._objects[_ARCHIVES if path.suffix == ".a" else _stem(path.name)].append(path)
        self._places: dict[int, dict[str, set[Position]]] = {}
        self._table_room = MAX_DECODED_TABLE_BYTES

    def judge(self, path: str, text: bytes, status: os.stat_result, units: Sequence[Unit]) -> SourceMatch:
        """Judges a file that `units` read. `status` must have been taken after `text` was read."""
        return min(self._judge_for(unit, path, text, status) for unit in units)

    def _judge_for(self, unit: Unit, path: str, text: bytes, status: os.stat_result) -> SourceMatch:
        compilation = self._compilation
        if unit.source in compilation.sources:
            before = compilation.changed_at.get(path, min(status.st_ctime_ns, compilation.started_ns))
            return SourceMatch.COMPILED if before == status.st_ctime_ns else SourceMatch.CHANGED
        verdict = self._by_objects(unit, path, status)
        if verdict == SourceMatch.COMPILED and self.is_built_now:
            return verdict
        if verdict is None:
            verdict = self._by_date(path, status, self._binary)
        # The date of a binary that was made elsewhere may be that of a copy.
        if not self.is_built_now or (compilation.may_have_stale_headers and path != unit.source):
            verdict = min(verdict, SourceMatch.UNPROVEN)
        return verdict if verdict and fits(self._places_in(unit, path), text) else SourceMatch.CHANGED

    def _by_objects(self, unit: Unit, path: str, status: os.stat_result) -> SourceMatch | None:
        """Judges by when the unit was compiled, which may be long before the link, if that is known."""
        for candidates in (self._objects[_stem(os.path.basename(unit.source))], self._objects[_ARCHIVES]):
            verdicts = {}
            for candidate in candidates:
                with contextlib.suppress(OSError):
                    if true_date(made := candidate.stat()) <= true_date(self._binary):
                        verdicts[candidate] = self._by_date(path, status, made)
            # Reading them tells which are this unit's, and matters only if one of them is too old.
            if set(verdicts.values()) != {SourceMatch.COMPILED}:
                verdicts = {file: verdict for file, verdict in verdicts.items() if _holds(file, unit)}
            if distinct := set(verdicts.values()):
                return distinct.pop() if len(distinct) == 1 else SourceMatch.UNPROVEN
        return None

    def _by_date(self, path: str, source: os.stat_result, made: os.stat_result) -> SourceMatch:
        """Judges by the source's ctime, which no tool can set, wherever that can be compared."""
        if source.st_ctime_ns <= true_date(made) and is_written_here(made):
            is_unsettled = true_date(made) <= self._compilation.unsettled_until.get(path, 0)
            if not is_unsettled:
                return SourceMatch.COMPILED
            return SourceMatch.UNPROVEN if source.st_ctime_ns < true_date(made) else SourceMatch.CHANGED
        if is_written_here(made) or (is_written_here(source) and source.st_ctime_ns > made.st_ctime_ns):
            return SourceMatch.CHANGED
        # Both may have been unpacked or copied with their dates, in any order.
        is_older = min(source.st_mtime_ns, source.st_ctime_ns) <= true_date(made)
        return SourceMatch.UNPROVEN if is_older else SourceMatch.CHANGED

    def _places_in(self, unit: Unit, path: str) -> set[Position]:
        if id(unit) not in self._places and unit.table_bytes <= self._table_room:
            self._table_room -= unit.table_bytes
            self._places[id(unit)] = unit.places()
        return self._places.get(id(unit), {}).get(path, set())


def _stem(name: str) -> str:
    return name.partition(".")[0].rpartition("-")[2] or name


def _holds(object_or_archive: Path, unit: Unit) -> bool:
    with (
        contextlib.suppress(OSError, ValueError),
        object_or_archive.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return all(content.find(text + b"\0") >= 0 for text in (unit.name, unit.folder))
    return False
