"""Splits pidin's rows into columns.

Widths differ between releases and pasting changes blanks, so a row is split by what each column can hold.
"""

import re
from collections.abc import Sequence
from typing import Literal

Row = dict[str, str]
Mode = Literal["guessed", "exact", "loose"]
MAX_ROW_CHARACTERS = 4096
_MAX_COLUMNS = 24

KNOWN_STATE = (
    r"DEAD|RUNNING|READY|STOPPED|SEND|RECEIVE|REPLY|MQ_SEND|MQ_RECEIVE|WAITPAGE|SIGSUSPEND|SIGWAITINFO|"
    r"NANOSLEEP|MUTEX\??|CONDVAR|JOIN|INTR|SEM|WAITCTX|RWLOCK_READ|RWLOCK_WRITE|BARRIER|PIPE|STACK|"
    r"WAITTHREAD|NET_SEND|NET_REPLY|INTR_ATTACH_EV|MUON_MUTEX|SEND_NOTIFY|\?\?\?"
)
_ANY_STATE = r"[A-Z?][A-Z0-9_?]*"
_NUMBER = r"\d{1,10}"
_SIZE = r"\d{1,12}(?:\.\d+)?[KMG]?"
_DURATION = r"\d[\d.dhms:]*"
_DATE = r"[A-Z][a-z]{2} +\d\d? +[\d:]+"
_WORDS = r"\S.{0,255}?"
_PRIORITY_WITH_POLICY = r"\d{1,3}[a-z?]"
_BLOCKED = (
    r"(?:\(?0?x?[0-9a-f]+\) +)?\d+-\d+ +#-?\d+|\(0x[0-9a-f]+\)|\S*\(\d+\) +\S+|\d+@\S+"
    r"|(?:0x)?[a-f]*\d[0-9a-f]*"
)
_PATTERNS = {
    **dict.fromkeys(("pid", "tid", "ppid", "sid", "pgrp", "cpu"), _NUMBER),
    **dict.fromkeys(("uid", "gid", "euid", "egid", "suid", "sgid"), r"-?\d{1,10}"),
    **dict.fromkeys(("utime", "stime", "cutime", "cstime", "sutime"), _DURATION),
    **dict.fromkeys(("start time", "thread start"), _DATE),
    "pid-tid": rf"{_NUMBER}-{_NUMBER}",
    "name": r"\S+",
    "thread name": _WORDS,
    "prio": r"\d{1,3}[^\s\d]?",
    "STATE": KNOWN_STATE,
    "Blocked": _BLOCKED,
    "code": _SIZE,
    "data": _SIZE,
    "stack": r"\d[\d.KMG]*[(/] *[\d.KMG]+\)?\*?",
    "ExtSched": r"\S+",
    "Arguments": r"\S.*",
}
_MAY_BE_EMPTY = {"Blocked", "ExtSched", "Arguments"}
# QNX 8 prints none of these for the kernel's threads.
_MEMORY = {"code", "data", "stack"}
_HEADING = re.compile(r"thread name|start time|thread start|[^\s|;,]+")


class Columns:
    """The columns of a listing. A repeated heading gets a 2, so `%N %n` is `name` and `name2`."""

    def __init__(self, headings: Sequence[str], separator: str | None = None, *, sure: bool = True) -> None:
        """Takes the headings. If they are not `sure`, as with no header, only rows that fit exactly count."""
        self.names = [name + "2" * (name in headings[:index]) for index, name in enumerate(headings)]
        self._separator = separator
        self._numbers = [name for name in ("pid", "tid") if name in self.names]
        modes: tuple[Mode, ...] = ("exact", "loose") if sure else ("guessed",)
        self._patterns = [] if separator else [_compile(headings, mode) for mode in modes]

    def split(self, line: str, *, exactly: bool = False) -> Row | None:
        line = line[:MAX_ROW_CHARACTERS].strip()
        if self._separator:
            # A fixed number of times, so that the last column may hold the separator.
            cells = line.split(self._separator, len(self.names) - 1)
            row = dict(zip(self.names, map(str.strip, cells), strict=False))
            fits = len(row) == len(self.names) and all(is_number(row[name]) for name in self._numbers)
            return row if fits else None
        for pattern in self._patterns[: 1 if exactly else None]:
            if found := pattern.fullmatch(line):
                return dict(zip(self.names, found.groups(""), strict=True))
        return None


def is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= 10


def is_known_heading(name: str) -> bool:
    return name.removesuffix("2") in _PATTERNS


def read_header(line: str) -> Columns | None:
    if "pid" not in line or len(line) > MAX_ROW_CHARACTERS:
        return None
    headings = _HEADING.findall(line)
    unknown = [heading for heading in headings if heading not in _PATTERNS]
    is_header = (
        ("pid" in headings or "pid-tid" in headings)
        and 2 <= len(headings) <= _MAX_COLUMNS
        and len(unknown) * 2 < len(headings)
        and len(unknown) <= 4
        and all(headings.count(heading) <= 1 + (heading == "name") for heading in headings)
    )
    return Columns(headings, next((mark for mark in "|;," if mark in line), None)) if is_header else None


def _compile(headings: Sequence[str], mode: Mode) -> re.Pattern[str]:
    parts = []
    for index, heading in enumerate(headings):
        pattern = _pattern(heading, headings[:index], headings[index + 1 :], mode)
        cell = rf"\s++({pattern})" if index else f"({pattern})"
        is_optional = heading in _MAY_BE_EMPTY or (heading in _MEMORY and mode == "loose")
        parts.append(f"(?:{cell})?" if is_optional or heading not in _PATTERNS else cell)
    return re.compile("".join(parts), re.A)


def _pattern(heading: str, before: Sequence[str], after: Sequence[str], mode: Mode) -> str:
    """Returns a column's pattern. A loose one also takes unknown states, any Blocked, and blanks in names."""
    loose = mode == "loose"
    # With no header, only its policy letter tells a priority from the tid that stands for a thread's name.
    if heading == "prio" and mode == "guessed":
        return _PRIORITY_WITH_POLICY
    if heading == "thread name" and mode == "guessed":
        word = rf"(?!{_PRIORITY_WITH_POLICY}\s)\S+"
        return rf"\{before.index('tid') + 1}|(?!\d+\s){word}(?: {word}){{0,4}}?"
    if heading == "name" and mode == "guessed":
        return r"(?!\d+\s)\S+"
    if heading == "STATE" and before and before[-1] == "prio":
        return r"\S+" if loose else _ANY_STATE
    if heading == "STATE" and loose:
        return _ANY_STATE
    if heading not in _PATTERNS or (heading == "Blocked" and loose):
        return r"\S+" if after else r"\S.*"
    if heading == "Arguments" and after:
        return _WORDS
    if heading == "name" and loose and "name" not in before and "thread name" not in (*before, *after):
        return _WORDS
    return _PATTERNS[heading]
