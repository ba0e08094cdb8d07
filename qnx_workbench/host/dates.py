"""Dates a file back so that make takes it for out of date, without losing its true date. It blocks.

Every date moves by the same span. So files keep their order, and no record is needed to undo it.
"""

import contextlib
import os
from pathlib import Path

# File systems date files by a clock that lags, and a tool sets a file's mode just after writing it.
MOMENT_NS = 100_000_000
_SPAN_NS = 40 * 36525 * 864 * 10**9  # Forty years: FAT holds no date before 1980.
_COARSEST_TICK_NS = 2 * 10**9


def is_dated_back(status: os.stat_result) -> bool:
    return status.st_mtime_ns + _SPAN_NS <= status.st_ctime_ns + _COARSEST_TICK_NS


def true_date(status: os.stat_result) -> int:
    """Returns when the file was written, in nanoseconds since the epoch."""
    return status.st_mtime_ns + _SPAN_NS * is_dated_back(status)


def is_written_here(status: os.stat_result) -> bool:
    """Returns False for a file that was moved, or had its mode or date set since, except by a build."""
    return is_dated_back(status) or abs(status.st_ctime_ns - status.st_mtime_ns) < MOMENT_NS


def date_back(path: Path) -> bool:
    """Dates a file back. Returns False if it already was, or if it is gone or somebody else's."""
    with contextlib.suppress(OSError):
        if not is_dated_back(status := path.stat()):
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns - _SPAN_NS))
            return True
    return False


def restore_date(path: Path) -> None:
    with contextlib.suppress(OSError):
        if is_dated_back(status := path.stat()):
            os.utime(path, ns=(status.st_atime_ns, true_date(status)))
