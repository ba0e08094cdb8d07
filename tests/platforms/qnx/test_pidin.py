import pytest
from hypothesis import given
from hypothesis import strategies as st

from qnx_workbench.model.threads import Descriptor, WaitsFor
from qnx_workbench.platforms.qnx.pidin.listings import read_listings
from qnx_workbench.platforms.qnx.pidin.rows import read_duration, read_facts
from qnx_workbench.waits.findings import diagnose
from qnx_workbench.workflows.saved_files.pidin import find_listings, to_samples
from tests.support.listings import HEADER, sample


def only_listing(text):
    (found,) = read_listings(text.split("\n")).found
    return found


@pytest.mark.parametrize(
    ("wait", "expected"),
    [
        ("SEND 88", WaitsFor(88)),
        ("REPLY axle_svc(9100417) 3s-1-2s", WaitsFor(9100417)),
        ("MUTEX (0x41aa001010) 9100417-12 #1", WaitsFor(9100417, 12)),
        ("MUTEX 0x41aa001010) 91004170-12 #1", WaitsFor(91004170, 12)),
        ("MUTEX 88-02 #1", WaitsFor(88, 2)),
        ("JOIN 4", WaitsFor(7, 4)),
        ("REPLY 88@other", None),
        ("MUTEX? 41aa001010", None),
        ("RECEIVE 88", None),
        ("SEM 1234567", None),
        ("RUNNING 1", None),
    ],
)
def test_what_the_blocked_column_names(wait, expected):
    (thread,) = sample(f"7 1 axle 10r {wait}").threads
    assert (thread.waits_for, f"{thread.state} {thread.blocked_on}") == (expected, wait)


def test_unknown_states_and_policies_are_kept():
    threads = sample("7 1 a 12x HIBERNATE until spring", "7 2 a 254i ???", "7 3 a 9s odd_one").threads
    assert [(each.priority, each.policy, each.state, each.blocked_on) for each in threads] == [
        (12, "x", "HIBERNATE", "until spring"),
        (254, "i", "???", None),
        (9, "SPORADIC", "odd_one", None),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "pid tid name thread name STATE Blocked\n7 2 bin/axle ADC READER JOIN 3",
        "pid|tid|name|prio|STATE|Blocked|thread name\n  7|  2|bin/axle  | 10r|JOIN |3 |ADC READER",
        "STATE Blocked thread name pid-tid name\nJOIN 3 ADC READER 7-02 bin/axle",
        "tid,pid,name,name,thread name,STATE,Blocked\n2,7,axle,bin/axle,ADC READER,JOIN,3",
        "pid tid Novel name thread name STATE cpu Blocked\n7 2 0x40 bin/axle ADC READER JOIN 1 3",
    ],
)
def test_columns_are_found_from_the_header(text):
    (thread,) = only_listing(text).threads.values()
    assert (thread.pid, thread.tid, thread.name, thread.thread_name) == (7, 2, "axle", "ADC READER")
    assert thread.waits_for == WaitsFor(7, 3)


def test_a_number_after_the_state_is_a_blocker_only_under_that_heading():
    (thread,) = only_listing("pid tid name prio STATE cpu ExtSched\n7 1 a 10r REPLY 7").threads.values()
    assert thread.waits_for is None


def test_descriptors():
    found = only_listing(
        "  pid name\n  77 ./axle\n\t 3  4100 rw   12 /dev/my port\n\t 1s  900 <hub>:1\n\t 2s  1"
    )
    assert found.descriptors[77] == [
        Descriptor(fd=3, server_pid=4100, side_channel=False, path="/dev/my port"),
        Descriptor(fd=1, server_pid=900, side_channel=True, path="<hub>:1"),
        Descriptor(fd=2, server_pid=1, side_channel=True),
    ]


def test_facts_and_times():
    facts = read_facts(
        "QNX rig 8.0.2 2026/01/02-03:04:05EST Board_A aarch64le\nCPU:AARCH64 Release:8.0.2  FreeMem:300MB/2GB"
    )
    assert (facts.release, facts.board, facts.free_bytes, facts.total_bytes) == (
        "8.0.2",
        "Board_A",
        300 << 20,
        2 << 30,
    )
    assert [read_duration(each) for each in ("4.250", "3m07s", "2h05m", "")] == [4.25, 187, None, None]


WORDS = [
    *HEADER.split(),
    "pid-tid",
    "thread name",
    "Arguments",
    "sutime",
    "code",
    "|",
    ",",
    "\n",
    "\n",
    "\t",
    "# ",
]
WORDS += [
    "1",
    "7",
    "7-01",
    "10r",
    "MUTEX",
    "SEND",
    "JOIN",
    "(0x1)",
    "#0",
    "0s",
    "²",
    "٣",
    "9" * 5000,
    "-",
    HEADER,
]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=4), max_size=80).map(" ".join))
def test_no_text_makes_the_parsers_raise(text):
    read_facts(text)
    listings = find_listings(text)
    assert all(each < text.count("\n") + 2 for each in listings.unread_lines)
    assert diagnose(to_samples(listings)).summary
