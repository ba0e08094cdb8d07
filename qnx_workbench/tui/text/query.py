"""What a person types to filter or to search."""

import contextlib
import re
import warnings
from dataclasses import dataclass

# A repeated group can take exponential time, on the loop that also serves the agents.
_REPEATED_GROUP = re.compile(r"\)[*+{]")
_MOST_REPEATS = 2
_MOST_CHARACTERS = 1000


@dataclass(frozen=True)
class Query:
    text: str
    pattern: re.Pattern[str]
    inverted: bool

    def matches(self, text: str) -> bool:
        return (self.pattern.search(text, 0, _MOST_CHARACTERS) is None) == self.inverted


def parse_query(text: str) -> Query | None:
    """Reads a cheap regular expression, or else plain text. Case counts only when there is a capital."""
    body = text.removeprefix("!")
    if not body:
        return None
    flags = re.IGNORECASE if body == body.lower() else re.NOFLAG
    pattern = re.compile(re.escape(body), flags)
    if not _REPEATED_GROUP.search(body) and sum(map(body.count, "*+{")) <= _MOST_REPEATS:
        with contextlib.suppress(re.error, OverflowError), warnings.catch_warnings(action="ignore"):
            pattern = re.compile(f"{pattern.pattern}|{body.removeprefix('.*')}", flags)
    return Query(text, pattern, body != text)
