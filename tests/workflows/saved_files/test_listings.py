"""Listings that were wrapped, filtered or mixed on their way to `open`."""

import re
import textwrap

import pytest

from qnx_workbench.model.errors import WorkbenchError
from tests.support.fixtures.userland import log_line
from tests.support.listings import CROSSED_LOCKS, SYSTEM, ids, listing

WHOLE = listing(*SYSTEM, *CROSSED_LOCKS)
DEADLOCK = [("deadlock", [(41007, 2), (41007, 3)])]
THREADS_HEADER = "     pid tid name                         thread name          STATE          Blocked\n"
MEMORY_HEADER = (
    "     pid tid name                         prio STATE                      code  data        stack\n"
)
VISION = "  655390   1 opt/bin/vision                10r RUNNING                   2210K  311M     96K/512K\n"


def rows(*wanted):
    return listing(*wanted).partition("\n")[2]


def grep(pattern, text=WHOLE):
    return "".join(line for line in text.splitlines(keepends=True) if re.search(pattern, line))


def found(capture):
    return [(finding.kind, ids(finding.threads)) for finding in capture.diagnosis.findings]


def in_a_terminal(text, width):
    return "".join(
        line[at : at + width] + "\n" for line in text.splitlines() for at in range(0, len(line), width)
    )


def trimmed(text):
    return re.sub(" +\n", "\n", text)


def in_a_mail(text, width):
    pieces = (textwrap.wrap(line, width, break_on_hyphens=False) for line in text.splitlines())
    return "".join(f"{piece}\n" for line in pieces for piece in line)


WRAPS = {
    "terminal": in_a_terminal,
    "terminal, trimmed": lambda text, width: trimmed(in_a_terminal(text, width)),
    "terminal, quoted": lambda text, width: textwrap.indent(in_a_terminal(text, width), "> "),
    "terminal, squeezed": lambda text, width: re.sub(" +", " ", trimmed(in_a_terminal(text, width))),
    "terminal, padded": lambda text, width: in_a_terminal(text, width).replace("\n", "  \n"),
    "mail": in_a_mail,
}


@pytest.mark.parametrize("wrap", WRAPS)
@pytest.mark.parametrize("header", [True, False], ids=["header", "no header"])
def test_rows_that_were_wrapped_at_any_width(opened, wrap, header):
    text = WHOLE if header else WHOLE.partition("\n")[2]
    expected = opened(text).sample.threads
    for width in range(40, 92):
        capture = opened(WRAPS[wrap](text, width))
        assert (capture.sample.threads, capture.diagnosis.unseen) == (expected, ()), width


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", " "),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: textwrap.indent(text, "Mar  3 10:00:01 rig watchdog[12]: "),
        lambda text: textwrap.indent(text, "> [10:00:01.120] "),
        lambda text: textwrap.indent(text, "// "),
        lambda text: text.replace("   41007   2", "eth0: link up   41007   2"),
        lambda text: text.replace("   41007   2", "--More--\r        \r   41007   2") + "(END)\n",
    ],
    ids=["one line", "double spaced", "syslog", "two prefixes", "comment", "console message", "pager"],
)
def test_rows_are_found_whatever_stands_before_them(opened, change):
    capture = opened(change(WHOLE))
    assert (capture.sample.threads, found(capture)) == (opened(WHOLE).sample.threads, DEADLOCK)


def test_a_number_after_a_short_row_is_no_part_of_it(opened):
    text = trimmed(listing(*CROSSED_LOCKS, "41008 1 axle 10r REPLY 41007"))
    assert opened(text + "4\n").sample.threads[-1].blocked_on == "41007"


def test_rows_that_were_cut_name_no_wrong_blocker(opened):
    capture = opened(listing(*SYSTEM, "7 1 axle 10r MUTEX (0x51c0) 7-1", "7 2 axle 10r REPLY"))
    assert [thread.waits_for for thread in capture.sample.threads if thread.pid == 7] == [None, None]
    assert any("cut short" in note and "7/2" in note for note in capture.diagnosis.unseen)


@pytest.mark.parametrize(
    "later",
    [
        "# pidin | grep JOIN\n" + grep("JOIN"),
        "# pidin | grep REPLY\n" + grep("REPLY"),
        "# pidin | head -4\n" + grep("pid|procnto"),
        "# pidin | tail -1\n" + rows(CROSSED_LOCKS[2]),
        "# pidin | grep -v MUTEX\n" + grep("^(?!.*MUTEX)"),
        "# pidin -p mixer | grep -E 'pid|JOIN'\n" + grep("pid|JOIN"),
        "# pidin | grep mixer\n" + grep("mixer") + "# pidin | grep JOIN\n" + grep("JOIN"),
        grep("JOIN"),
        grep("pid|JOIN"),
        grep("pid|procnto") + "...\n",
    ],
    ids=lambda text: text.partition("\n")[0].strip()[:30],
)
def test_a_later_filtered_listing_hides_nothing(opened, later):
    capture = opened(f"# pidin\n{WHOLE}{later}" if later.startswith("#") else WHOLE + later)
    assert (found(capture), len(capture.sample.threads)) == (DEADLOCK, 8)


def test_a_last_listing_that_lost_its_end_hides_nothing(opened):
    whole = listing(*SYSTEM, *CROSSED_LOCKS, "50000 1 proc/boot/pidin 10r REPLY 1")
    assert found(opened(whole + listing(*SYSTEM))) == DEADLOCK
    # With no sign of a cut, the deadlock may as well be over.
    assert "41007/2, 41007/3" in opened(WHOLE + listing(*SYSTEM)).diagnosis.unseen[0].replace(" and", ",")


@pytest.mark.parametrize(("wholes", "certainty"), [(2, "possible"), (3, "confirmed")])
def test_only_its_own_rows_confirm_a_deadlock(opened, wholes, certainty):
    capture = opened(f"# pidin\n{WHOLE}" * wholes + f"# pidin | grep JOIN\n{grep('JOIN')}" * 2)
    assert [finding.certainty for finding in capture.diagnosis.findings] == [certainty]


def test_a_filter_that_drops_a_servers_idle_thread_invents_no_deadlock(opened):
    busy = ("7 1 axle 10r REPLY 8", "8 1 hub 10r SEND 7")
    whole = listing(*SYSTEM, *busy, "7 2 axle 10r RECEIVE 1")
    assert found(opened(f"# pidin\n{whole}# pidin | grep -E 'SEND|REPLY'\n{grep('SEND|REPLY', whole)}")) == []


def test_waits_of_different_moments_make_no_cycle(opened):
    whole = listing(*SYSTEM, CROSSED_LOCKS[1], "41007 3 opt/plant/mixer 10r RUNNING")
    capture = opened(f"# pidin\n{whole}# pidin | grep MUTEX\n{rows(CROSSED_LOCKS[2])}")
    assert found(capture) == [] and "41007/2" in capture.diagnosis.unseen[0]


@pytest.mark.parametrize(
    "text",
    [
        f"# pidin\n{WHOLE}# pidin | grep RUNNING\n{rows('41007 2 opt/plant/mixer 10r RUNNING')}",
        f"# pidin\n{WHOLE}# pidin -p mixer\n{listing()}",
        f"# pidin | grep MUTEX\n{grep('MUTEX')}# pidin | grep MUTEX\n{rows(CROSSED_LOCKS[1])}",
    ],
    ids=["it runs", "it has ended", "the same filter"],
)
def test_a_later_listing_may_prove_that_a_deadlock_is_over(opened, text):
    assert found(opened(text)) == []


INVERSION = ("7 2 axle 8f READY", "7 3 axle 17f RUNNING", "7 4 axle 41f MUTEX (0x40) 7-02 #0")
NAMES = (
    THREADS_HEADER + "7 2 axle journal READY\n7 3 axle 3 RUNNING\n7 4 axle valve loop MUTEX (0x40) 7-02 #0\n"
)


@pytest.mark.parametrize("order", [1, -1])
def test_priorities_and_thread_names_come_from_two_commands(opened, order):
    commands = [f"# pidin\n{listing(*SYSTEM, *INVERSION)}", f"# pidin -p axle threads\n{NAMES}"]
    capture = opened("".join(commands[::order]))
    named = [(thread.priority, thread.thread_name) for thread in capture.sample.threads if thread.pid == 7]
    assert named == [(8, "journal"), (17, None), (41, "valve loop")]
    assert found(capture) == [("priority_inversion", [(7, 4), (7, 2), (7, 3)])]


def test_priorities_from_before_a_wait_prove_no_inversion(opened):
    earlier = listing(*SYSTEM, *INVERSION[:2], "7 4 axle 41f NANOSLEEP")
    assert found(opened(f"# pidin\n{earlier}# pidin -p axle threads\n{NAMES}")) == []


def test_kernel_rows_without_sizes_do_not_end_a_memory_listing(opened):
    capture = opened(MEMORY_HEADER + trimmed(rows(SYSTEM[0])) + VISION)
    assert [(process.name, process.data_bytes) for process in capture.sample.processes] == [
        ("procnto-smp-instr", None),
        ("vision", 311 << 20),
    ]
    assert "Blocked" in capture.diagnosis.unseen[0]
    assert opened(VISION).sample.processes[0].data_bytes == 311 << 20


def test_thread_names_with_no_header_are_no_priorities(opened):
    capture = opened("7 1 axle 1 JOIN 2\n7 2 axle 2 MUTEX (0x40) 7-03 #0\n7 3 axle valve loop NANOSLEEP\n")
    assert [(thread.priority, thread.thread_name) for thread in capture.sample.threads] == [
        (None, None),
        (None, None),
        (None, "valve loop"),
    ]


@pytest.mark.parametrize(
    "text",
    ["# pidin sched | grep axle\n7 1 axle 10r JOIN 2\n7 2 axle 10r JOIN 1\n", "7 1 axle 10r REPLY 0\n"],
)
def test_a_cpus_number_with_no_header_is_no_blocker(opened, text):
    with pytest.raises(WorkbenchError, match="not Blocked"):
        opened(text)


@pytest.mark.parametrize("owner", [["7 2 axle 10r DEAD"], []], ids=["dead", "gone"])
def test_a_whole_listing_shows_that_an_owner_has_ended(opened, owner):
    whole = listing(*SYSTEM, "7 1 axle 10r MUTEX (0x40) 7-02 #0", *owner)
    assert found(opened(whole * 3)) == [("deadlock", [(7, 1)])]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: f"# pidin | grep -v NANOSLEEP\n{text}",
        lambda text: text + "[...]\n",
        lambda text: text + "       7   2 ax~~\n",
        lambda text: grep("pid|axle", text),
    ],
    ids=["filtered", "shortened", "garbled", "no procnto"],
)
def test_an_owner_that_an_excerpt_lacks_has_not_ended(opened, change):
    capture = opened(change(listing(*SYSTEM, "7 1 axle 10r MUTEX (0x40) 7-02 #0")) * 3)
    assert capture.sample.excerpt and found(capture) == [] and capture.diagnosis.unseen


@pytest.mark.parametrize("prefix", ["", "> ", "[10:00:01] "])
@pytest.mark.parametrize("header", ["", "Time                 Sev Major Minor Args\n"])
def test_sloginfo_with_milliseconds_is_named(opened, header, prefix):
    with pytest.raises(WorkbenchError, match="it is sloginfo output"):
        opened(textwrap.indent(header + "Feb 11 09:20:03.412    5    14     0 network up\n", prefix))


def test_a_listing_and_a_crash_deep_in_a_long_log_are_found(opened):
    log = log_line(9, "stroke " + "x" * 400) * 3000
    capture = opened(f"{log}# pidin\n{WHOLE}# \n{log}Process 7 (axle) terminated SIGSEGV code=1 fltno=11\n")
    assert (found(capture), [crash.pid for crash in capture.crashes]) == (DEADLOCK, [7])


def test_a_log_after_a_long_listing_is_found(opened):
    capture = opened(WHOLE * 400 + "# slog2info\n" + log_line(9, "stroke " + "x" * 400) * 6000)
    assert sum(1 for _ in capture.log) == 6000
