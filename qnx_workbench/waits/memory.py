"""Finds memory that grows steadily. Samples cannot tell that from work that needs it, so it is `possible`."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from qnx_workbench.model.diagnosis import Finding, ThreadId
from qnx_workbench.model.text import size_of
from qnx_workbench.model.threads import SystemSample
from qnx_workbench.waits.describe import Names, tell_duration
from qnx_workbench.waits.history import SampleHistory

MIN_GROWING_S = 2.0
MIN_GROWTH_BYTES = 256 << 10
LEAK_STEP = "To see where lost memory was allocated, build with the variant asan, and let the program exit."
_PARTS = 3
_LEAST_SHARE_OF_RATE = 1 / 3
_LONGEST_PAUSE_IN_STEPS = 2.5
_RATE_UNITS = (("second", 1), ("minute", 60), ("hour", 3600))


class _Reading(NamedTuple):
    at: float
    size: int
    sample: int
    """Its index among the samples."""


def find_memory_leaks(history: SampleHistory) -> Iterator[Finding]:
    """Yields a finding for each process that was growing when it was last seen."""
    for (pid, _), readings in _read_sizes(history.samples).items():
        if not (stretch := _find_steady_growth(readings)):
            continue
        first, last = stretch
        graph, seconds = history.graphs[last.sample], last.at - first.at
        yield Finding(
            kind="memory_leak",
            certainty="possible",
            summary=(
                f"The memory of {Names(graph.sample).process(pid)} grew steadily, as with a leak, "
                f"by {_tell_rate((last.size - first.size) / seconds)}: "
                f"from {size_of(first.size)} to {size_of(last.size)} in {tell_duration(seconds)}."
            ),
            threads=tuple(ThreadId(pid, thread.tid) for thread in graph.processes.get(pid, [])[:1]),
        )


def may_be_leaking(samples: Sequence[SystemSample], pids: Collection[int] | None) -> bool:
    """Returns whether one of the processes has grown more than once, so that a longer look would tell."""
    for (pid, _), readings in _read_sizes(samples).items():
        rises = sum(after.size > before.size for before, after in pairwise(readings))
        if (pids is None or pid in pids) and rises > 1 and readings[-1].size > readings[0].size:
            return True
    return False


def _read_sizes(samples: Sequence[SystemSample]) -> dict[tuple[int, str], list[_Reading]]:
    """Returns each process's sizes. A zombie has none, and a sanitizer holds on to freed memory."""
    sizes = defaultdict[tuple[int, str], list[_Reading]](list)
    for index, sample in enumerate(samples):
        for process in sample.processes:
            if process.data_bytes and not process.is_sanitized:
                sizes[process.pid, process.name].append(_Reading(sample.taken_at, process.data_bytes, index))
    return sizes


def _find_steady_growth(readings: list[_Reading]) -> tuple[_Reading, _Reading] | None:
    """Returns the ends of a steady growth that lasts until the last reading, after any warming up."""
    if readings[-1].size - min(reading.size for reading in readings) < MIN_GROWTH_BYTES:
        return None
    # Only what was never given back counts.
    lows = reversed([*accumulate((reading.size for reading in reversed(readings)), min)])
    kept = [reading._replace(size=low) for reading, low in zip(readings, lows, strict=True)]
    for quarter in (1, 2, 3):
        start = len(kept) * quarter // 4
        first, last = kept[start], kept[-1]
        # A program that fills and frees by turns is only back at an earlier size.
        peak = max(reading.size for reading in readings[: start + 1]) if quarter > 1 else first.size
        is_new = last.size - peak >= max(MIN_GROWTH_BYTES, (last.size - first.size) / 2)
        if is_new and _is_steady(kept[start:]):
            return first, last
    return None


def _is_steady(kept: list[_Reading]) -> bool:
    """Returns whether each third of the time has its share of the growth, and that has not stopped."""
    first, last = kept[0], kept[-1]
    if (seconds := last.at - first.at) < MIN_GROWING_S:
        return False
    times = (first.at + seconds * part / _PARTS for part in range(_PARTS + 1))
    marks = [min(kept, key=lambda reading: abs(reading.at - at)) for at in times]
    least_rate = _LEAST_SHARE_OF_RATE * (last.size - first.size) / seconds
    if any(end.size - start.size <= least_rate * (end.at - start.at) for start, end in pairwise(marks)):
        return False
    # A heap grows in steps, and pidin rounds, so a pause counts only if it is longer than the earlier ones.
    steps = [next(level).at for _, level in groupby(kept, key=lambda reading: reading.size)]
    return last.at - steps[-1] <= _LONGEST_PAUSE_IN_STEPS * max(end - start for start, end in pairwise(steps))


def _tell_rate(bytes_per_s: float) -> str:
    unit, seconds = next((pair for pair in _RATE_UNITS if bytes_per_s * pair[1] >= 10 << 10), _RATE_UNITS[-1])
    return f"{size_of(round(bytes_per_s * seconds))} per {unit}"
