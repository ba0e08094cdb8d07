from dataclasses import replace

import pytest

from qnx_workbench.waits.findings import find
from tests.support.listings import sample

SPINNER = "70 1 a 10r RUNNING"


def spinning(*rows, times=(1, 2, 3), share=1.0):
    return [sample(SPINNER, *rows, at=at, cpu={(70, 1): at * share}) for at in times]


def loops(samples):
    return [finding.certainty for finding in find(samples) if finding.kind == "busy_loop"]


def test_the_summary_gives_the_time_and_the_share():
    assert find(spinning(share=0.95))[0].summary.endswith("has not blocked for 2.0 s, using 95% of a CPU.")


@pytest.mark.parametrize(
    ("times", "share", "expected"),
    [
        ((1, 1.5, 2), 1, ["confirmed"]),
        ((1, 1.4, 1.8), 1, []),
        ((1, 5), 1, []),
        ((0, 5, 10), 0.9, ["confirmed"]),
        ((0, 5, 10), 0.89, []),
    ],
)
def test_a_loop_needs_three_samples_a_second_and_nine_tenths_of_a_cpu(times, share, expected):
    assert loops(spinning(times=times, share=share)) == expected


def test_only_the_samples_since_it_last_blocked_count():
    assert loops([sample("70 1 a 10r NANOSLEEP", at=1, cpu={}), *spinning(times=(2, 3))]) == []


def test_threads_that_take_turns_at_a_mutex_are_at_work():
    waiter = "70 2 a 10r MUTEX (0x8) 70-01 #0"
    assert loops(spinning(waiter)) == ["confirmed"]
    assert loops([*spinning(times=(1, 2)), *spinning(waiter, times=[3])]) == []
    assert loops([*spinning(times=(1, 2)), *spinning("70 2 a 10r REPLY 80", times=[3])]) == ["confirmed"]


@pytest.mark.parametrize(
    ("row", "expected"),
    [(SPINNER, ["possible"]), ("70 1 devc-ser8250 10r RUNNING", []), ("1 1 procnto 0f RUNNING", [])],
)
def test_saved_listings_show_at_most_a_possible_loop(row, expected):
    assert loops([sample(row)] * 3) == expected
    assert loops([sample(row), sample(row.replace("RUNNING", "READY")), sample(row)]) == []


@pytest.mark.parametrize(
    ("counts", "share", "expected"), [((4, 4, 4), 0.2, ["confirmed"]), ((4, 4, 4), 0, []), ((4, 5, 5), 1, [])]
)
def test_a_count_of_blockings_decides_where_there_is_one(counts, share, expected):
    samples = [
        replace(seen, threads=(replace(seen.threads[0], times_blocked=count),))
        for seen, count in zip(spinning(share=share), counts, strict=True)
    ]
    assert loops(samples) == expected
