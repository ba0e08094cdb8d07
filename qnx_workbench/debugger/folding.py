"""Folds recursion out of a stack."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from qnx_workbench.model.crashes import Frame

MAX_CYCLE = 16
MIN_FOLDED = 8


def fold(frames: Sequence[Frame]) -> list[Frame]:
    """Keeps the first two turns and the last turn of each long cycle of calls. Levels stay true."""
    # By function, since one recursion may pass through several call sites.
    names = [frame.function or frame.address for frame in frames]
    kept: list[Frame] = []
    at = 0
    while at < len(frames):
        period, end = max(
            ((period, _end_of_cycle(names, at, period)) for period in range(1, MAX_CYCLE + 1)),
            key=lambda cycle: cycle[1] if cycle[1] - at >= 3 * cycle[0] + MIN_FOLDED else 0,
        )
        if end - at >= 3 * period + MIN_FOLDED:
            kept += [*frames[at : at + 2 * period], *frames[end - period : end]]
            at = end
        else:
            kept.append(frames[at])
            at += 1
    return mark_gaps(kept, kept[-1].level + 1) if kept else []


def mark_gaps(kept: Sequence[Frame], depth: int) -> list[Frame]:
    """Sets `folded` in each frame to how many were left out after it, from a stack `depth` frames deep."""
    gaps = [later - level - 1 for level, later in pairwise([*(frame.level for frame in kept), depth])]
    return [replace(frame, folded=gap or None) for frame, gap in zip(kept, gaps, strict=True)]


def recursion_of(frames: Sequence[Frame]) -> list[str]:
    """Returns the functions of the first cycle in folded frames, in a fixed order."""
    last = next((index for index, frame in enumerate(frames) if frame.folded), None)
    if last is None:
        return []
    names = [frame.function or frame.address or "?" for frame in frames[: last + 1]]
    for period in range(1, MAX_CYCLE + 1):
        if names[-period:] == names[-2 * period : -period]:
            return sorted(set(names[-period:]))
    return []


def _end_of_cycle(names: Sequence[str | None], start: int, period: int) -> int:
    end = start + period
    while end < len(names) and names[end] == names[end - period]:
        end += 1
    return min(end, len(names))
