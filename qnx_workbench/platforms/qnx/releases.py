"""QNX's releases, and which of them can run each other's programs."""

import re
from collections.abc import Iterable

_RELEASES_BY_LIBC = {"libc.so.3": "6", "libc.so.4": "7.0", "libc.so.5": "7.1", "libc.so.6": "8"}
_RELEASE = re.compile(r"(\d{1,2})(\.\d{1,2})?(\.\d+)*")
_OLDEST_MAJOR = 6


def family_of(release: str | None) -> str | None:
    """Names the releases with one C library: `8` for 8.0.3, but `7.1` for 7.1.0, since 7.0 has another.

    None for a number that is not one of the system's releases, which is then taken to fit anything.
    """
    found = _RELEASE.fullmatch(release or "")
    if not found or int(found[1]) < _OLDEST_MAJOR:
        return None
    return found[1] + (found[2] or "") if found[1] == "7" else found[1]


def is_release_7(release: str | None) -> bool:
    return (family_of(release) or "").partition(".")[0] == "7"


def releases_differ(one: str | None, other: str | None) -> bool:
    """Returns whether both are known, and a program of one cannot run on the other."""
    families = {family_of(one), family_of(other)}
    return None not in families and len(families) > 1


def find_libc(libraries: Iterable[str]) -> str | None:
    """Returns the C library among the names that a program needs, or that a core has loaded."""
    return min(_RELEASES_BY_LIBC.keys() & libraries, default=None)


def release_by_libc(libraries: Iterable[str]) -> str | None:
    return _RELEASES_BY_LIBC.get(find_libc(libraries) or "")
