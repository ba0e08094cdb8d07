"""Cuts names to a width where they are alike, so that what tells them apart stays."""

from collections.abc import Iterable
from os.path import commonprefix

_LEAST_HEAD = 3


def shorten(names: Iterable[str], width: int) -> dict[str, str]:
    """Returns each name in at most `width` characters."""
    ordered = sorted(set(names))
    short = {}
    for at, name in enumerate(ordered):
        # In sorted order, the names that share most with this one stand beside it.
        neighbours = (other for other in ordered[max(0, at - 1) : at + 2] if other != name)
        alike = (len(commonprefix([name, other])) for other in neighbours)  # noqa: RUF071 - names, not paths
        short[name] = name if len(name) <= width else _cut(name, max(alike, default=0), width)
    return short


def _cut(name: str, alike: int, width: int) -> str:
    """Cuts a name whose first `alike` characters another has too."""
    if alike < width - 3 or width < _LEAST_HEAD + 3:
        return name[: width - 1] + "…"
    room = width - _LEAST_HEAD - 1
    if len(name) - alike > room:
        return f"{name[:_LEAST_HEAD]}…{name[alike : alike + room - 1]}…"
    tail = max(len(name) - alike, (width - 1) // 2)
    return f"{name[: width - 1 - tail]}…{name[-tail:]}"
