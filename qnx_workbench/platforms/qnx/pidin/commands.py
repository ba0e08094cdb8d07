"""Reads what the command line above a listing says about it."""

import re
from dataclasses import dataclass

PROMPT = re.compile(
    r"\s*(?:(?:\[[^\]]{1,80}\]|[\w.@:~/()-]{0,120}) ?[#$]|PS [^>]{1,200}>)(?: +([a-z./].*)| *)$"
)
_PIDIN = re.compile(r"\bpidin\b(?![.\w-])([^|;>&]*)")
_FILTER = re.compile(r"\b(?:[efz]?grep|head|tail|awk|sed)\b")
_PAGER = re.compile(r"\b(?:more|less)\b")
_ONE_PROCESS = re.compile(r"-p\s*([^\s'\"]+)")
_OTHER_LAST_COLUMN = re.compile(r"\bsch|-[Ff]")


@dataclass(frozen=True)
class PidinCommand:
    text: str
    is_filtered: bool
    """Rows may have been dropped from its output."""
    process: str | None = None
    """The pid or name after -p."""
    may_lack_blocked: bool = False
    """A number after the state may be a CPU's."""


def read_command(typed: str) -> PidinCommand | None:
    """Returns what `typed` says about how the rows below it were chosen, or None if it does not say."""
    text = " ".join(typed.split())
    calls = _PIDIN.findall(text)
    is_filtered = bool(_FILTER.search(text))
    if len(calls) != 1 or _PAGER.search(text):
        return PidinCommand(text, is_filtered) if is_filtered and len(calls) < 2 else None
    process = _ONE_PROCESS.search(calls[0])
    return PidinCommand(text, is_filtered, process and process[1], bool(_OTHER_LAST_COLUMN.search(calls[0])))
