"""Finds descriptor counts that keep growing."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from qnx_workbench.model.diagnosis import Finding, ThreadId
from qnx_workbench.model.threads import Descriptor, Process
from qnx_workbench.waits.describe import Names
from qnx_workbench.waits.history import CONFIRMING_SAMPLES, SampleHistory

MIN_GROWTH = 5
# A program that has run out of descriptors grows no further.
_GROWTH_THAT_STAYS_SUSPECT = 200
_SERIAL_NUMBER = re.compile(r"\d+")


def find_leaks(history: SampleHistory) -> Iterator[Finding]:
    """Yields a finding for each process that leaks, even one that has ended since."""
    seen: dict[tuple[int, str], list[tuple[int, Process]]] = defaultdict(list)
    for index, sample in enumerate(history.samples):
        for process in sample.processes:
            if process.descriptors:
                seen[process.pid, process.name].append((index, process))
    for (pid, _), series in seen.items():
        held = [process.descriptors or () for _, process in series]
        if len(held) < CONFIRMING_SAMPLES or len(held[-1]) - len(held[0]) < MIN_GROWTH:
            continue
        last = history.graphs[series[-1][0]]
        names = Names(last.sample)
        counts = [Counter(_kind_of(descriptor, names) for descriptor in descriptors) for descriptors in held]
        kind, growth = (counts[-1] - counts[0]).most_common(1)[0]
        steps = [after[kind] - before[kind] for before, after in pairwise(counts)]
        rises = sum(step > 0 for step in steps)
        # A program opens files as it starts and then holds them, and a busy one closes what it opens.
        still_growing = sum(steps[-max(2, len(steps) // 3) :]) > 0
        if growth < MIN_GROWTH or min(steps) < -1:
            continue
        if (rises >= 2 and still_growing) or growth >= _GROWTH_THAT_STAYS_SUSPECT:
            paths = {descriptor.path for descriptor in held[-1] if _kind_of(descriptor, names) == kind}
            what = (next(iter(paths)) or kind) if len(paths) == 1 else kind
            # Many files or sockets, each open once, may all be in use.
            is_beyond_use = len(paths) == 1 or growth >= _GROWTH_THAT_STAYS_SUSPECT
            yield Finding(
                kind="descriptor_leak",
                certainty="confirmed" if rises >= CONFIRMING_SAMPLES and is_beyond_use else "possible",
                summary=(
                    f"Descriptor leak in {names.process(pid)}: those open on {what} "
                    f"grew from {counts[0][kind]} to {counts[-1][kind]}."
                ),
                threads=tuple(ThreadId(pid, thread.tid) for thread in last.processes.get(pid, [])[:1]),
            )


def _kind_of(descriptor: Descriptor, names: Names) -> str:
    """Names what a descriptor is open on, without numbers, so that many pipes or files count as one leak."""
    if descriptor.path and not descriptor.side_channel:
        folder, slash, name = descriptor.path.rpartition("/")
        return folder + slash + _SERIAL_NUMBER.sub("*", name)
    return names.process(descriptor.server_pid) if descriptor.server_pid else "an unknown server"
