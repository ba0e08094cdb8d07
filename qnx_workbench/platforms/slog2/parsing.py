"""Parses slog2info's output. Linux builds write the same layout.

    TIME  SET.PID  BUFFER[*]  [TID]  CODE  [SEVERITY]  MESSAGE

Only the flags say which numbers are present, so a layout is either known or found from many lines.
"""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Iterable
from functools import lru_cache

from qnx_workbench.model.logs import SEVERITY_NAMES, LogEntry

MAX_MESSAGE_CHARACTERS = 65536
_SLICE_LINES = 400

EntryTexts = tuple[str, ...]
"""The texts of an entry's time, set, buffer, tid, code, severity and message."""

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_DAYS_BEFORE = (0, 31, 60, 91, 121, 152, 182, 213, 244, 274, 305, 335)
_TIME = rf"(\d{{1,10}}\.\d{{3,9}}|(?:{'|'.join(_MONTHS)}) {{1,2}}\d\d? \d\d:\d\d:\d\d\.\d{{3,9}})"
STAMPED = re.compile(rf"^[ \t]*(?:{_TIME[1:-1]})[ \t].*", re.A | re.M)
"""A line that begins with a time, as an entry does."""
_TID, _CODE = r"(\d{1,10}) +", r"(\d{1,5})"
NUMBERS = {
    "tid code name": rf"{_TID}{_CODE} +(SLOG2_[A-Z0-9]+)",
    "code name": rf"(){_CODE} +(SLOG2_[A-Z0-9]+)",
    "tid code severity": rf"{_TID}{_CODE} {{1,3}}([0-7])",
    "code severity": rf"(){_CODE} {{1,3}}([0-7])",
    "tid code": rf"(?!0){_TID}{_CODE}()",
    "code": rf"(){_CODE}()",
}
_USUAL_NAMES = r"(\S+) +(\d*[^\s\d*][^\s*]*)\*? +"
_ODD_NAMES = r"((?:\S+ ){0,3}\S+\.\d+)  +((?:[^\s*]+ ){0,3}[^\s*]+)\*? +"
# BlackBerry 10's ONLINE rows have no buffer.
_SET_ALONE = r"(\S+\.\d+) +()"
_SET = re.compile(r"(.+?)\.(\d{1,10})(?:\.\.\d+)?", re.A)
_SEVERITIES = {str(level): level for level in range(len(SEVERITY_NAMES))} | {
    f"SLOG2_{name.upper()}": level for level, name in enumerate(SEVERITY_NAMES)
}


class Layout:
    """Recognises the first line of an entry. `numbers` are keys of NUMBERS, tried in order."""

    def __init__(self, *numbers: str, squeezed: bool = False) -> None:
        message = r"(?: |$)(.*)" if squeezed else r"(?:  | ?$)(.*)"
        self._matchers = [
            re.compile(rf"[ \t]*{_TIME} +{names}{NUMBERS[key]}{message}", re.A).match
            for key in numbers
            for names in (_USUAL_NAMES, *([] if squeezed else [_ODD_NAMES]), _SET_ALONE)
        ]

    def match(self, line: str) -> re.Match[str] | None:
        for matcher in self._matchers:
            if found := matcher(line):
                return found
        return None

    def count(self, lines: Iterable[str]) -> int:
        return sum(map(bool, map(self.match, lines)))

    def split(self, lines: Iterable[str]) -> list[EntryTexts]:
        """A line with no heading continues the entry before it; before the first entry it is dropped."""
        records: list[EntryTexts] = []
        for line in lines:
            if found := self.match(line):
                records.append(found.groups())
            elif records and len(records[-1][-1]) < MAX_MESSAGE_CHARACTERS:
                records[-1] = (*records[-1][:-1], f"{records[-1][-1]}\n{line}")
        return records


LIVE = Layout("tid code severity")
"""The layout of `slog2info -f -s -t`."""


async def split_gently(data: bytes, layout: Layout = LIVE) -> AsyncIterator[list[EntryTexts]]:
    """Yields the records of `data` in slices, with a pause after each in which screens and calls get on."""
    lines = data.decode(errors="replace").split("\n")
    start = 0
    while start < len(lines):
        if start:
            # A key press takes many turns of the loop, and sleep(0) would give it one.
            await asyncio.sleep(0.001)
        end = start + _SLICE_LINES
        while end < len(lines) and not layout.match(lines[end]):
            end += 1
        yield layout.split(lines[start:end])
        start = end


def to_entry(record: EntryTexts) -> LogEntry:
    stamp, buffer_set, buffer, tid, code, severity_text, message = record
    whole, _, fraction = stamp.partition(".")
    second, second_iso = _read_second(whole)
    buffer_set, process, pid = _read_set(buffer_set)
    severity = _SEVERITIES.get(severity_text)
    dated = whole[0] <= "9"
    return LogEntry(
        time=float(stamp if dated else f"{second}.{fraction}"),
        time_iso=f"{second_iso}.{fraction[:3]}Z" if dated else f"{second_iso}.{fraction[:3]}",
        process=process,
        pid=pid,
        buffer_set=buffer_set,
        buffer=buffer,
        thread=int(tid) if tid else None,
        code=int(code),
        severity=severity,
        severity_name=None if severity is None else SEVERITY_NAMES[severity],
        message=message[:MAX_MESSAGE_CHARACTERS].rstrip("\r\n"),
    )


@lru_cache(maxsize=256)
def _read_second(text: str) -> tuple[int, str]:
    if text.isdigit():
        return int(text), time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(int(text)))
    # Without -f there is no year and no zone. ISO 8601-2 writes an unknown digit as X.
    name, day, clock = text.split()
    month = _MONTHS.index(name)
    hours, minutes, seconds = map(int, clock.split(":"))
    days = _DAYS_BEFORE[month] + int(day) - 1
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds, f"XXXX-{month + 1:02}-{day:0>2}T{clock}"


@lru_cache(maxsize=1024)
def _read_set(text: str) -> tuple[str, str, int | None]:
    """Returns a buffer set's text, process and pid. The text is cached, so that entries share a string."""
    found = _SET.fullmatch(text)
    return (text, found[1], int(found[2])) if found else (text, text, None)
