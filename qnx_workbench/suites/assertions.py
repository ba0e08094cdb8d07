"""Finds the failed checks in the output of a test that is judged as a whole."""

import re

from qnx_workbench.suites.frameworks import googletest
from qnx_workbench.suites.frameworks.protocol import Assertion

MAX_LINE_CHARACTERS = 1000

_FILE = r"(?P<file>[\w./+-]+\.(?:c|cc|cpp|cxx|h|hh|hpp|rs|sh|py))"
_MORE = r"(?:\n[ \t]+\S.*|\nwith \w+:)*"
_PATTERNS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        # Unity, and Check.
        rf"{_FILE}:(?P<line>\d+):(?P<message>\w+:FAIL\b.*|[FE]:\w+:\w+:\d+: .*)",
        # cmocka gives the values first.
        rf"(?:\[  ERROR   \] --- (?P<message>.*)\n)?\[   LINE   \] --- {_FILE}:(?P<line>\d+): error",
        # assert() on QNX and glibc.
        rf"^In function \S+ -- {_FILE}:(?P<line>\d+) (?P<message>.* -- assertion failed)",
        rf"{_FILE}:(?P<line>\d+): .*?(?P<message>Assertion .* failed\.)",
        # Most others, such as Boost.Test, GLib, CppUTest, and the usual reports of Catch2 and doctest.
        rf"{_FILE}[:(](?P<line>\d+)\)?[: ] *(?P<message>(?i:.*?(?:fail|error|assert|expected)).*{_MORE})",
        rf"^(?P<message>(?i:.*?(?:fail|error|assert)).*?{_FILE}(?:[:(]|,? line )(?P<line>\d+).*)",
    )
]
_PASSING = re.compile(r":(PASS|IGNORE)\b|:P:|\bpassed:?$|: (warning|note):", re.IGNORECASE)


def find_assertions(output: str) -> list[Assertion]:
    """Returns the failures in the first form of which the output has any."""
    if found := googletest.assertions_in(output):
        return found
    lines = (line[:MAX_LINE_CHARACTERS] for line in output.split("\n") if not _PASSING.search(line))
    text = "\n".join(lines)
    for pattern in _PATTERNS:
        if matches := list(pattern.finditer(text)):
            return [Assertion((it["message"] or "").strip(), it["file"], int(it["line"])) for it in matches]
    return []
