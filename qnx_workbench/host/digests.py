"""Stamps and digests of files, and the check that those which a call uses are still what was approved."""

import os
import shutil
import stat
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from qnx_workbench.host.files import make_private_directory, sha256_of

MAX_REMEMBERED = 200_000
CLOCK_TICK_NS = 20_000_000
"""File times come from a coarse clock, so two writes that are this close may get the same time."""

T = TypeVar("T")

Stamp = tuple[int, int, int, int]
"""A file's inode, size, date and time of last change. It differs once the file is written or replaced."""


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def stamp_at(path: Path | str) -> Stamp | None:
    """Returns the stamp of a regular file, or None for anything else, since reading that might block."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return stamp_of(status) if stat.S_ISREG(status.st_mode) else None


def is_settled(stamp: Stamp) -> bool:
    """Returns False for a file written just now, since another write could leave its stamp as it is."""
    return abs(time.time_ns() - stamp[3]) > CLOCK_TICK_NS


def once_per_version(read: Callable[[str], T]) -> Callable[[str, Stamp], T]:
    """Wraps a function that reads a file, so that it reads each version of each file only once."""
    remembered: dict[str, tuple[Stamp, T]] = {}

    def read_once(path: str, stamp: Stamp) -> T:
        if (known := remembered.get(path)) and known[0] == stamp:
            return known[1]
        may_keep, value = is_settled(stamp), read(path)
        if len(remembered) >= MAX_REMEMBERED:
            remembered.clear()
        if may_keep:
            remembered[path] = stamp, value
        return value

    return read_once


digest_at = once_per_version(lambda path: sha256_of(Path(path)))


def digest_of(path: Path) -> str:
    """Returns a file's SHA-256, and reads the file only if it has changed. This blocks."""
    return digest_at(str(path), stamp_of(path.stat()))


class InputsChanged(Exception):
    """What a call was about to use is not what the person approved. The call is planned and gated again."""


@dataclass(frozen=True)
class ApprovedFiles:
    """The files behind a request card, as they were when the card was made at `at_ns`."""

    at_ns: int
    digests: Mapping[Path, str]

    def check(self, path: Path, sha256: str) -> None:
        """Raises InputsChanged unless `sha256`, just read from `path`, is what was approved.

        Only a link shows all the libraries of a program. One that the card could not know of passes if it
        has not been touched since the card was made.
        """
        if path in self.digests:
            is_approved = self.digests[path] == sha256
        else:
            is_approved = path.exists() and path.stat().st_ctime_ns < self.at_ns
        if not is_approved:
            raise InputsChanged(f"{path.name} changed after your approval")


def copy_approved(original: Path, copy: Path, approved: ApprovedFiles | None) -> str:
    """Copies a file, checks the copy against the approval if there is one, and returns its SHA-256."""
    make_private_directory(copy.parent)
    sha256 = sha256_of(Path(shutil.copy(original, copy)))
    if approved:
        approved.check(original, sha256)
    return sha256
