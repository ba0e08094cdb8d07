"""The cost of QNX's message passing on Linux."""

import os
import statistics
from pathlib import Path

import pytest

from tests.support.needs import need


@pytest.mark.parametrize("neutrino", ["plain"], indirect=True)
@pytest.mark.parametrize("is_pinned", [False, True])
def test_a_round_trip(neutrino, is_pinned, report):
    program = neutrino.build("round-trips", Path(__file__).with_name("round_trips.c"))
    before = (need("taskset"), "-c", str(min(os.sched_getaffinity(0)))) if is_pinned else ()
    times = {"message": [], "pipe": []}
    for _ in range(9):
        for way, found in times.items():
            found.append(int(neutrino.run(program, way, "10000", before=before).stdout) / 1000)
    ours, theirs = map(statistics.median, times.values())
    work = f"A 64-byte MsgSend and its reply, on {'one core' if is_pinned else 'any core'}"
    report(work, "two pipes", ours / theirs, 7, f"{ours:.1f} and {theirs:.1f} us")
