"""Picks entries out of a kept log."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from qnx_workbench.model.logs import LogEntry, LogMark

_SLICE_ITEMS = 5000


@dataclass(frozen=True, kw_only=True)
class LogFilter:
    buffer: str | None = None
    process: str | None = None
    contains: str | None = None
    least_severe: int | None = None
    between: tuple[float, float] | None = None
    """Times by the target's clock. The upper bound keeps out what was logged before it stepped back."""

    @property
    def is_empty(self) -> bool:
        return self == LogFilter()

    def matches(self, entry: LogEntry) -> bool:
        # An entry of unknown severity might be an error.
        if self.least_severe is not None and (entry.severity or 0) > self.least_severe:
            return False
        if self.between and not self.between[0] <= entry.time <= self.between[1]:
            return False
        if self.buffer and self.buffer not in (entry.buffer, entry.buffer_set, entry.process):
            return False
        if self.process:
            # QNX's own programs log with _ in place of the - in their names.
            wanted, name = (text.casefold().replace("-", "_") for text in (self.process, entry.process))
            if not (wanted == str(entry.pid) if wanted.isdecimal() else wanted in name):
                return False
        return not self.contains or self.contains.casefold() in entry.message.casefold()


@dataclass
class Matches:
    """Entries and marks, each with its cursor."""

    entries: list[tuple[int, LogEntry]] = field(default_factory=list)
    marks: list[tuple[int, LogMark]] = field(default_factory=list)
    total_entries: int = 0

    async def add(self, items: Sequence[LogEntry | LogMark], first: int, wanted: LogFilter) -> None:
        for cursor, item in enumerate(items, first):
            if isinstance(item, LogMark):
                self.marks.append((cursor, item))
                continue
            self.total_entries += 1
            if wanted.matches(item):
                self.entries.append((cursor, item))
            if self.total_entries % _SLICE_ITEMS == 0:
                await asyncio.sleep(0.001)
