"""Tells the kinds of a project's files apart, reads them, and notices when they change. It blocks."""

import contextlib
import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from qnx_workbench.host.digests import Stamp, digest_at, once_per_version, stamp_of

C_SUFFIXES = (".c", ".s", ".S")
CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".C")
SOURCE_SUFFIXES = (*C_SUFFIXES, *CXX_SUFFIXES)
CODE_SUFFIXES = (
    *SOURCE_SUFFIXES, ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".tpp", ".def", ".in",
    ".l", ".y", ".proto", ".idl", ".ld", ".py", ".sh",
)  # fmt: skip
OBJECT_SUFFIXES = (".o", ".obj")
MAX_SCANNED_CHARACTERS = 2 * 1024 * 1024
MAX_HASHED_BYTES = 16 * 1024 * 1024

_INCLUDE = re.compile(
    r'(?:^[ \t]*#[ \t]*(?:include(?:_next)?|embed)|\.incbin)(?:[ \t]*\\?["<]([^">\\\n\0]+)|[ \t]+[A-Za-z_])',
    re.M,
)
BY_MACRO = ""
"""Stands among the included names for an #include whose file a macro names."""
_STRING_OR_COMMENT = re.compile(
    r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])')|//[^\n]*|/\*.*?(?:\*/|\Z)""", re.S
)
_NULL_THREAD = re.compile(r"pthread_create\s*\(\s*(?:\([\w *]+\)\s*)?(?:NULL|nullptr|0)\s*,")
_NO_LINES: frozenset[int] = frozenset()
_LIBRARY = re.compile(r"\.(a|so(\.\d+)*)\Z")


class CodeScan(NamedTuple):
    """What the text of a source or a header shows, whichever way an #if goes."""

    included_names: frozenset[str]
    null_thread_lines: frozenset[int]
    """The lines that call pthread_create() with no place for the thread's id."""


def fingerprint(path: str, stamp: Stamp | None = None) -> str:
    """Returns a text that changes when the file's content does."""
    try:
        stamp = stamp or stamp_of(os.stat(path))
        return str(stamp) if stamp[1] > MAX_HASHED_BYTES else digest_at(path, stamp)
    except OSError:
        return "unreadable"


def digest_together(fingerprints: Mapping[str, object]) -> str:
    """Returns one digest for many files, given by their paths."""
    text = "".join(f"{path}\0{mark}\0" for path, mark in fingerprints.items())
    return hashlib.sha256(os.fsencode(text)).hexdigest()


def short_digest(value: object) -> str:
    """Returns 16 digits that stand for a value, to name a record or to notice a change."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def read_start(path: Path) -> str:
    """The start of a text file, or nothing if it cannot be read. A FIFO is never opened."""
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
                return file.read(MAX_SCANNED_CHARACTERS)
    return ""


def without_comments(code: str) -> str:
    """Returns C or C++ with a space for each comment, and every line where it was."""
    return _STRING_OR_COMMENT.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), code)


def included_names(path: str, stamp: Stamp) -> frozenset[str]:
    """Returns the name in every #include of a source or a header, whichever way an #if goes."""
    return scan_code(path, stamp).included_names


@once_per_version
def scan_code(path: str) -> CodeScan:
    text, lines = read_start(Path(path)), _NO_LINES
    if "pthread_create" in text:
        code = _STRING_OR_COMMENT.sub(lambda found: " " + "\n" * found[0].count("\n"), text)
        lines = frozenset(code.count("\n", 0, call.start()) + 1 for call in _NULL_THREAD.finditer(code))
    return CodeScan(frozenset(_INCLUDE.findall(text)), lines)


def is_library(path: Path | str) -> bool:
    return bool(_LIBRARY.search(str(path)))


def library_name(library: Path | str) -> str:
    """`libz` for each of libz.so, libz.so.1 and libz.so.1.3."""
    return Path(library).name.partition(".so")[0]
