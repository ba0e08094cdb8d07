"""Finds what is new in slog2's ring buffers, which slog2info prints whole each time.

Times repeat and the clock can step, so entries are told apart by content: the position holds a digest of
every entry that each buffer had.
"""

import zlib
from collections import Counter
from dataclasses import dataclass, replace

from qnx_workbench.model.logs import LogEntry, LogMark
from qnx_workbench.platforms.protocol import LogPosition, LogReading
from qnx_workbench.platforms.slog2.parsing import Layout, split_gently, to_entry

MAX_ABSENT_BUFFERS = 256
_CLOCK_SLACK_S = 5

RESTARTED = LogMark(mark="restart", text="The target restarted, or its log was cleared.")


@dataclass(frozen=True)
class LogDump:
    """One run of slog2info."""

    output: bytes
    layout: Layout
    link: str
    """Names the connection. No reboot can lie between two dumps on one connection."""
    target_time: float
    clock_offset: float
    """The target's clock less the host's."""


async def find_news(dump: LogDump, after: LogPosition) -> LogReading:
    """Returns the entries of `dump` that the position `after` lacks, with marks for gaps and restarts."""
    whole = zlib.crc32(dump.output)
    same_link = after.get("link") == dump.link
    if same_link and whole == after.get("whole"):
        return LogReading(entries=(), target_time=dump.target_time, position=after)
    known: dict[str, list[int]] = after.get("buffers", {})
    unmatched = {buffer: Counter(digests) for buffer, digests in known.items()}
    held: dict[str, list[int]] = {}
    overlapping: set[str] = set()
    entries: list[LogEntry] = []
    newest = None
    async for records in split_gently(dump.output, dump.layout):
        for record in records:
            buffer, newest = f"{record[1]} {record[2]}", zlib.crc32(" ".join(record).rstrip("\r\n").encode())
            held.setdefault(buffer, []).append(newest)
            if buffer in unmatched and unmatched[buffer][newest] > 0:
                unmatched[buffer][newest] -= 1
                overlapping.add(buffer)
            else:
                entries.append(to_entry(record))

    if known and not same_link and _has_restarted(dump, after, held, bool(overlapping)):
        return replace(await find_news(dump, {}), marks=(RESTARTED,))
    marks = tuple(overwritten(buffer) for buffer in held if buffer in known and buffer not in overlapping)
    # A buffer may be left out of one dump, as when sudo is turned off, and must not be new when it returns.
    absent = [(buffer, digests) for buffer, digests in known.items() if buffer not in held]
    buffers = dict(absent[-MAX_ABSENT_BUFFERS:]) | held
    position = {"link": dump.link, "whole": whole, "clock": dump.clock_offset, "newest": newest}
    position["buffers"] = buffers
    return LogReading(entries=tuple(entries), target_time=dump.target_time, marks=marks, position=position)


def overwritten(buffer: str) -> LogMark:
    return LogMark(mark="gap", text=f"Entries of {buffer} may be missing: its buffer was overwritten.")


def _has_restarted(dump: LogDump, after: LogPosition, held: dict[str, list[int]], overlaps: bool) -> bool:
    """Whether the target has restarted. With no clock, a board can log the very same lines at each boot."""
    if any(after.get("newest") in digests for digests in held.values()):
        return False
    return not overlaps or dump.clock_offset < after.get("clock", 0) - _CLOCK_SLACK_S
