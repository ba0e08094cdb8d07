"""Tells the kinds of a project's files apart, reads them, and notices when they change. It blocks."""

import os
import re
import time
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from qnx_workbench.host.dates import true_date
from qnx_workbench.host.files import sha256_of

C_SUFFIXES = (".c", ".s", ".S")
CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".C")
SOURCE_SUFFIXES = (*C_SUFFIXES, *CXX_SUFFIXES)
OBJECT_SUFFIXES = (".o", ".obj")
MAX_SCANNED_BYTES = 2 * 1024 * 1024
MAX_HASHED_BYTES = 16 * 1024 * 1024

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include(?:_next)?[ \t]*["<]([^">\n\0]+)[">]', re.MULTILINE)
_LIBRARY = re.compile(r".*\.(a|so(\.\d+)*)")


class Stamp(NamedTuple):
    """Tells one version of a file from another without reading it."""

    written_ns: int
    size: int
    changed_ns: int = 0
    inode: int = 0


def stamp_of(path: Path, *, is_product: bool = False) -> Stamp:
    """The file's stamp. A build's product has only its date and size, which dating it back leaves alone."""
    status = path.stat()
    stamp = Stamp(true_date(status), status.st_size)
    return stamp if is_product else stamp._replace(changed_ns=status.st_ctime_ns, inode=status.st_ino)


def fingerprint(path: Path) -> str:
    """A text that changes when the file's content does."""
    try:
        stamp = stamp_of(path)
        if stamp.size > MAX_HASHED_BYTES:
            return f"{stamp.size}-{stamp.written_ns}"
        # Time stamps move in ticks, so one this fresh may hide a second write.
        is_fresh = time.time_ns() - stamp.changed_ns < 10**9
        return sha256_of(path) if is_fresh else _remembered_hash(path, stamp)
    except OSError:
        return "unreadable"


@lru_cache(maxsize=20_000)
def _remembered_hash(path: Path, _stamp: Stamp) -> str:
    return sha256_of(path)


def read_start(path: Path) -> str:
    """The start of a text file, or nothing if it cannot be read. A FIFO is never opened."""
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            text = os.fsdecode(file.read(MAX_SCANNED_BYTES)).removeprefix("\ufeff")
        return text.replace("\r\n", "\n").replace("\r", "\n")
    except OSError:
        return ""


def included_names(path: Path) -> list[str]:
    """The name in every #include of a source or a header, whichever way an #if goes."""
    return _INCLUDE.findall(read_start(path))


def is_or_holds(path: Path, names: Collection[str]) -> bool:
    """Whether `path` is a file with one of these names, or a folder that holds one."""
    return path.name in names if path.is_file() else any((path / name).is_file() for name in names)


def is_library(path: Path) -> bool:
    return bool(_LIBRARY.fullmatch(path.name))


def library_name(library: Path | str) -> str:
    """`libz` for each of libz.so, libz.so.1 and libz.so.1.3."""
    return Path(library).name.partition(".so")[0]
