"""Reads from a diagnostic which header, library or name a build lacked."""

import re
from pathlib import Path
from typing import Literal, NamedTuple

from qnx_workbench.builds.project.files import read_start
from qnx_workbench.model.builds import Diagnostic

MISSING_HEADER = re.compile(r"([^\s\"]+): No such file or directory|'(\S+)' file not found")
MISSING_LIBRARY = re.compile(r"(?:cannot find|unable to find library) -l(:?[\w+.-]+)")
UNKNOWN_NAME = re.compile(
    r"'(?:::)?(\w+)' (?:undeclared|was not declared|has not been declared|does not name a type)"
    r"|(?:implicit declaration of function|call to undeclared (?:library )?function|unknown type name"
    r"|undeclared identifier|(?:undefined|incomplete) type) '(?:struct )?(\w+)'"
    r"|'struct dirent' has no member named '(d_type)'|no member named '(d_type)' in '(?:struct )?dirent'"
)
_UNDEFINED = re.compile(
    r"undefined (?:reference to (?:symbol )?[`'](?P<quoted>[^'@]+)|symbol: (?P<plain>[^'@]+))"
)
# QNX adds members to standard structures, and C++ words it differently when a name is in a template.
_OTHER_NAME = re.compile(r"no member named '(\w+)'|there are no arguments to '(\w+)' that depend")
_NOT_FOUND_BY_CMAKE = re.compile(r"Could not find \S+ using the following (names|files): ([^\s,]+)")


class Missing(NamedTuple):
    kind: Literal["header", "library", "name"]
    word: str


def undefined_symbol(message: str) -> str | None:
    found = _UNDEFINED.search(message)
    return found and (found["quoted"] or found["plain"])


def find_missing(diagnostic: Diagnostic) -> Missing | None:
    """Returns what was lacking, unless that is most likely a slip in the program. It blocks."""
    message = diagnostic.message
    if diagnostic.source.startswith("gcc") and (found := MISSING_HEADER.search(message)):
        return Missing("header", found[1] or found[2])
    if found := MISSING_LIBRARY.search(message):
        return Missing("library", found[1])
    if found := _NOT_FOUND_BY_CMAKE.search(message):
        return Missing("header" if found[1] == "files" else "library", found[2])
    if found := UNKNOWN_NAME.search(message) or _OTHER_NAME.search(message):
        name = found[found.lastindex or 0]
        return None if _is_an_everyday_word(name, diagnostic) else Missing("name", name)
    symbol = undefined_symbol(message)
    return Missing("name", symbol) if symbol else None


def _is_an_everyday_word(name: str, diagnostic: Diagnostic) -> bool:
    """Whether a name such as `delay` stands for a variable, or for std::min or std::max."""
    if not re.fullmatch("[a-z]+", name) or re.search("implicit declaration|call to", diagnostic.message):
        return False
    lines = read_start(Path(diagnostic.file or "")).split("\n")[(diagnostic.line or 1) - 1 :]
    return name in ("min", "max") or not (lines and re.search(rf"\b{name}\s*\(", lines[0]))
