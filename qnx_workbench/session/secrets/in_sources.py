"""Masks the secrets that are written in source code, for a diff.

Only a value is ever masked, and never the code around it. A name such as `token` or `key` is common in
ordinary code, so its value is masked only if it looks like a secret.
"""

import os
import re

from qnx_workbench.builds.project.files import CODE_SUFFIXES
from qnx_workbench.session.secrets.masking import MASK, SECRET_NAME

_SURE_NAME = re.compile(
    r"secret|passw|passphrase|credential|(api|private|access)[_-]?key|(^|[_-])psk$"
    r"|(wi-?fi|wlan|db|ssh|ftp|mqtt|admin|root|user|login)[_-]?(pass|pwd)$",
    re.I,
)
# Letters and digits that alternate as in no name, such as sensor_01 or x86_64, or a long run of both.
_LOOKS_RANDOM = re.compile(
    r"[A-Za-z]\d+[A-Za-z]+\d|\d[A-Za-z]+\d+[A-Za-z]|(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16}"
)
_LITERAL = re.compile(r""""((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'""")
_NAME_BEFORE = re.compile(r"""([\w-]+)["']?(?:\[[^\]]*\])?\s*(?:[:?+=!]?=|[:,({]|\s)\s*(?:L|u8)?$""")
_NAMED = r"(?<![\w-])([\w-]{1,64})(?:\s*[:?+]?=|:\s)"
_IN_A_STRING = re.compile(rf"""{_NAMED}(?=\s*(?:\\["'])?([^\s"'\\;,&]+))""")
_SETTING = re.compile(rf"""{_NAMED}(?=\s*\\?["']?(?!\$[({{]|\$[A-Z_]+\b)([^\s"'\\(]+)(?![^\s"'\\]))""")
_CMAKE_SETTING = re.compile(r"""\bset\s*\(\s*(\w+)\s+([^\s"$)]+)""", re.I)
_BEARER = re.compile(r"\b(?:Bearer|Authorization: Basic) ([\w.~+/=-]{8,})")
_IN_A_URL = re.compile(r"://[^/\s:@]{0,256}:([^/\s@]{1,256})@")
_KNOWN_SHAPE = re.compile(
    r"\b(?:(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|sk_live_|AIza)[\w-]{16,}|AKIA[A-Z0-9]{16}"
    r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})"
)
_PIECE_OF_A_KEY = re.compile(
    r"(?<![\w+/\\])[A-Za-z0-9+/]{32,}={0,2}|(?<![\w+/\\])[A-Za-z0-9+/]{6,}={1,2}(?=\\n|\"|$)"
)
_SECRET_FILE = re.compile(
    r"secret|passw|credential|api[_-]?key|^id_(rsa|dsa|ec|ed)|(^|[_.-])token(\.txt)?$|\.(env|key|pem)$", re.I
)
_C_FAMILY = (".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx", ".inl", ".ipp")
_LONGEST_NAME = 100


class SourceMask:
    """Masks lines, and collects in `found` the values that are worth masking wherever else they turn up."""

    def __init__(self) -> None:
        self.found: set[str] = set()

    def mask(self, line: str, path: str, *, has_private_key: bool = False) -> str:
        spans = [found.span(1) for pattern in (_IN_A_URL, _BEARER) for found in pattern.finditer(line)]
        spans += [found.span() for found in _KNOWN_SHAPE.finditer(line)]
        spans += [found.span() for found in _PIECE_OF_A_KEY.finditer(line)] if has_private_key else []
        # In C, a value with no quotes is a variable. So settings count there only inside a string.
        settings = (
            [] if path.endswith(_C_FAMILY) else [*_SETTING.finditer(line), *_CMAKE_SETTING.finditer(line)]
        )
        for literal in _LITERAL.finditer(line):
            settings += _IN_A_STRING.finditer(line, *(span := literal.span(literal.lastindex or 0)))
            name = _NAME_BEFORE.search(line[max(0, literal.start() - _LONGEST_NAME) : literal.start()])
            if name and _is_secret(name[1], line[slice(*span)]):
                spans.append(span)
        spans += [found.span(2) for found in settings if _is_secret(found[1], found[2])]
        pieces, end = [], 0
        for start, stop in sorted(spans):
            if _looks_random(value := line[start:stop]):
                self.found.add(value)
            pieces += [line[end:start], MASK] if start >= end else []
            end = max(end, stop)
        return "".join(pieces) + line[end:]


def is_a_secret_file(path: str) -> bool:
    """Returns whether a file that is not code has the name of one that holds nothing but secrets."""
    return not path.endswith(CODE_SUFFIXES) and bool(_SECRET_FILE.search(os.path.basename(path)))


def _is_secret(name: str, value: str) -> bool:
    if _SURE_NAME.search(name):
        return len(value) >= 4 and not re.search(r"%[sd]|: ?$", value)
    return bool(SECRET_NAME.search(name) and _looks_random(value))


def _looks_random(value: str) -> bool:
    return len(value) >= 8 and not re.search(r"[\s%]", value) and bool(_LOOKS_RANDOM.search(value))
