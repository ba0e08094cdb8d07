from dataclasses import replace

import pytest

from qnx_workbench.model.threads import Descriptor
from qnx_workbench.waits.describe import Names, Place, describe_wait
from qnx_workbench.waits.drawing import draw_findings
from qnx_workbench.waits.findings import Overrun, diagnose, find
from tests.support.listings import CROSSED_LOCKS, SYSTEM, ids, sample


def steady(*rows, count=3, cpu=None):
    return [sample(*SYSTEM, *rows, at=1.0 + second, cpu=cpu) for second in range(count)]


def verdicts(samples, **scope):
    return [(each.kind, each.certainty) for each in find(samples, **scope)]


def test_a_deadlock_is_confirmed_by_the_third_sample():
    certainties = [find(steady(*CROSSED_LOCKS, count=count))[0].certainty for count in (1, 2, 3)]
    assert certainties == ["possible", "possible", "confirmed"]


def test_threads_that_ran_between_samples_are_not_confirmed():
    samples = [sample(*CROSSED_LOCKS, at=second, cpu={(41007, 2): second / 10}) for second in (1, 2, 3)]
    assert verdicts(samples) == [("deadlock", "possible")]


def test_a_deadlock_inside_one_process_through_its_own_channel():
    (finding,) = find(
        steady(
            "70 1 a 10r JOIN 2",
            "70 2 a 10r REPLY 70",
            "70 3 a 10r MUTEX (0x8) 70-02 #0",
            "80 1 b 10r SEND 70",
        )
    )
    assert (ids(finding.threads), ids(finding.waiting)) == ([(70, 2), (70, 3)], [(70, 1), (80, 1)])


@pytest.mark.parametrize("spare", ["RECEIVE 1", "READY", "RUNNING", "CONDVAR (0x40)"])
def test_a_server_with_a_free_thread_is_not_deadlocked(spare):
    samples = steady("70 1 a 10r REPLY 80", "80 1 b 10r REPLY 70", f"80 2 b 10r {spare}")
    assert "deadlock" not in [each.kind for each in find(samples)]


def test_a_dead_thread_frees_nobody():
    assert verdicts(steady("70 1 a 10r SEND 80", "80 1 b 10r SEND 70", "80 2 b 10r DEAD")) == [
        ("deadlock", "confirmed")
    ]


def test_a_cycle_beside_a_thread_that_only_takes_signals_is_not_passed_over():
    samples = steady("70 1 a 10r SEND 80", "80 1 b 10r SIGWAITINFO", "80 2 b 10r REPLY 70", count=1)
    assert verdicts(samples) == [("deadlock", "possible")]


@pytest.mark.parametrize("bystanders", [["SIGWAITINFO"], ["NANOSLEEP"], ["SIGSUSPEND", "JOIN 3"]])
def test_a_bystander_lowers_the_certainty_of_a_cycle_but_does_not_clear_it(bystanders):
    cycle = ("70 1 tickets 10r REPLY 80", "70 2 tickets 10r MUTEX (0x8) 70-01 #0", "80 1 fares 10r REPLY 70")
    others = (f"70 {tid} tickets 10r {wait}" for tid, wait in enumerate(bystanders, 3))
    (finding,) = find(steady(*cycle, *others, "90 1 kiosk 10r REPLY 70", cpu={}))
    assert (finding.kind, finding.certainty) == ("deadlock", "possible")
    assert (sorted(ids(finding.threads)), ids(finding.waiting)) == ([(70, 1), (70, 2), (80, 1)], [(90, 1)])
    assert "Only thread 3 of tickets (70)" in finding.summary


def test_a_cycle_that_only_an_idle_worker_could_break_is_no_all_clear():
    diagnosis = diagnose(steady("70 1 a 10r REPLY 80", "80 1 b 10r REPLY 70", "80 2 b 10r CONDVAR (0x40)"))
    assert diagnosis.findings == () and "Whether thread 2 of b (80) will wake" in diagnosis.unseen[0]


CHAIN = (
    "70 1 maps 10r JOIN 2",
    "70 2 maps 10r REPLY 80",
    "70 3 maps 10r MUTEX (0x8) 70-02 #1",
    "70 4 maps 10r MUTEX (0x10) 70-03 #1",
    "80 1 hmi 10r SIGWAITINFO",
    "80 2 hmi 10r MUTEX (0x18) 80-03 #1",
    "80 3 hmi 10r CONDVAR (0x20)",
)


@pytest.mark.parametrize("count", [1, 3])
def test_the_summary_leads_with_the_end_of_a_chain(count):
    diagnosis = diagnose(steady(*CHAIN, count=count))
    assert diagnosis.findings == ()
    assert diagnosis.summary == (
        "5 threads of 2 processes are held up behind thread 3 of hmi (80), "
        "which holds a mutex while it waits on a condition variable (CONDVAR)."
    )


def test_a_finding_elsewhere_does_not_hide_a_chain():
    summary = diagnose(steady(*CHAIN, *CROSSED_LOCKS)).summary
    assert summary.startswith("Deadlock in mixer") and "behind thread 3 of hmi (80)" in summary


def test_a_client_is_not_put_behind_one_worker_while_another_is_free():
    summary = diagnose(steady(*CHAIN, "80 4 hmi 10r RECEIVE 1")).summary
    assert "Thread 2 of hmi (80) is held up behind thread 3" in summary
    assert "behind thread 2 of maps (70), which holds a mutex while it waits for a reply from hmi" in summary


def test_a_busy_pool_is_explained_by_its_workers_and_not_by_its_idle_main_thread():
    pool = [f"70 {tid} can 10r REPLY 12290" for tid in (2, 3, 4)]
    (finding,) = find(steady("70 1 can 10r SIGWAITINFO", *pool, "80 1 lights 10r SEND 70"))
    assert finding.summary.endswith("threads 2, 3 and 4 wait for a reply from devc-pty (12290).")
    assert ids(finding.threads) == [(70, 2), (70, 3), (70, 4)]


def test_an_owner_that_is_listed_as_dead_has_ended_even_in_an_excerpt():
    rows = ("70 1 spooler 10r MUTEX (0x8) 70-02 #0", "70 2 spooler 10r DEAD")
    diagnosis = diagnose([replace(each, excerpt=True) for each in steady(*rows)])
    (finding,) = diagnosis.findings
    assert diagnosis.summary == finding.summary
    assert (finding.kind, finding.certainty) == ("deadlock", "confirmed") and "owner ended" in finding.summary


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ("70 2 a 10r CONDVAR (0x40)", [("all_blocked", "possible")]),
        ("70 2 a 10r SEM 291a6941d8", [("all_blocked", "possible")]),
        ("70 2 a 10r REPLY 12290", []),
        ("70 2 a 10r REPLY 1", []),
        ("70 2 a 10r RECEIVE 1", []),
        ("70 2 a 10r NANOSLEEP", []),
        ("70 2 a 10r SIGWAITINFO", []),
        ("70 2 a 10r INTR", []),
    ],
)
def test_pidin_shows_no_time_limits_so_all_blocked_is_at_most_possible(other, expected):
    samples = steady("70 1 a 10r JOIN 2", other, "80 1 service 10r RECEIVE 1", cpu={})
    assert verdicts(samples, pids={70, 80}, programs=[{70}]) == expected
    assert verdicts(samples) == []


def test_a_thread_that_runs_between_samples_is_not_blocked():
    samples = [sample("70 1 a 10r CONDVAR (0x40)", at=at, cpu={(70, 1): at / 10000}) for at in (1, 2, 3)]
    assert verdicts(samples, pids={70}, programs=[{70}]) == []


@pytest.mark.parametrize(
    "wait", ["CONDVAR (0x{tid:x}0)", "MUTEX (0x{tid:x}0) 70-{next:02} #0", "REPLY 5{tid}"]
)
def test_the_summary_of_two_thousand_threads_is_short(wait):
    rows = [f"70 {tid} a 10r {wait.format(tid=tid, next=tid + 1)}" for tid in range(1, 2000)]
    summary = diagnose(steady(*rows, "70 2000 a 10r NANOSLEEP"), pids={70}, overrun=Overrun()).summary
    assert summary.startswith("In a (70), ") and len(summary) < 600


@pytest.mark.parametrize(
    ("name", "start"),
    [(None, "Thread 1 of a (70) "), ("pump", "pump (thread 1) "), ("thread pool", "thread pool (thread 1) ")],
)
def test_a_sentence_begins_with_a_capital_unless_with_a_name(name, start):
    both = sample("70 1 a 10r NANOSLEEP", "80 1 b 10r RECEIVE 1")
    first, second = both.threads
    both = replace(both, threads=(replace(first, thread_name=name), second))
    assert diagnose([both], pids={70, 80}).summary.startswith(start)


def test_long_replies_and_procnto_waiting_on_itself_are_healthy():
    assert find(steady("90 1 login 10r REPLY 1", count=6, cpu={})) == ()


def test_a_mutex_whose_owner_has_ended():
    samples = steady("70 1 a 10r MUTEX (0x8) 70-05 #0")
    assert "owner ended" in find(samples)[0].summary
    assert find(samples[:1]) == find([replace(each, excerpt=True) for each in samples]) == ()


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (
            ["7 1 a 40f MUTEX (0x8) 7-02 #0", "7 2 a 9f READY", "8 1 hog 22f RUNNING"],
            [(7, 1), (7, 2), (8, 1)],
        ),
        (
            ["7 1 a 40f REPLY 9", "9 1 srv 9f MUTEX (0x8) 6-01 #0", "6 1 low 8f READY", "8 1 hog 22f READY"],
            [(7, 1), (6, 1), (8, 1)],
        ),
        (["7 1 a 40f MUTEX (0x8) 7-02 #0", "7 2 a 40f READY", "8 1 hog 22f RUNNING"], None),
        (["7 1 a 40f MUTEX (0x8) 7-02 #0", "7 2 a 9f RUNNING", "8 1 hog 22f RUNNING"], None),
        (["7 1 a 40f MUTEX (0x8) 7-02 #0", "7 2 a 9f READY"], None),
        (["7 1 a 40f JOIN 2", "7 2 a 9f READY", "8 1 hog 22f RUNNING"], None),
        (["7 1 a 40f REPLY 9", "9 1 srv 9f READY", "9 2 srv 9f RECEIVE 1", "8 1 hog 22f RUNNING"], None),
    ],
    ids=["mutex", "server then mutex", "inherited", "owner runs", "no rival", "join", "idle server"],
)
def test_priority_inversions(rows, expected):
    found = [ids(each.threads) for each in find(steady(*rows)) if each.kind == "priority_inversion"]
    assert found == ([expected] if expected else [])


@pytest.mark.parametrize(
    ("server", "client", "cpu", "expected"),
    [
        ("STOPPED", "REPLY", None, "confirmed"),
        ("CONDVAR (0x40)", "SEND", {}, "confirmed"),
        ("CONDVAR (0x40)", "SEND", None, "possible"),
        ("NANOSLEEP", "SEND", {}, "possible"),
        ("READY", "SEND", None, None),
        ("RECEIVE 1", "REPLY", {}, None),
    ],
)
def test_unanswered_requests(server, client, cpu, expected):
    samples = steady(f"70 1 valve 10r {server}", f"80 1 panel 10r {client} 70", cpu=cpu)
    assert verdicts(samples) == ([("unanswered_request", expected)] if expected else [])


def test_a_withheld_reply_is_named_between_processes_that_were_asked_about():
    (finding,) = find(steady("70 1 valve 10r RECEIVE 1", "80 1 panel 10r REPLY 70"), pids={70, 80})
    assert (finding.certainty, ids(finding.threads), ids(finding.waiting)) == (
        "possible",
        [(70, 1)],
        [(80, 1)],
    )


@pytest.mark.parametrize(("share", "expected"), [(0.98, [("busy_loop", "confirmed")]), (0.3, [])])
def test_a_busy_loop_uses_a_whole_cpu(share, expected):
    rows = (*SYSTEM, "70 1 a 10r RUNNING")
    samples = [sample(*rows, at=at, cpu={(70, 1): at * share, (1, 1): at}) for at in (1, 2, 3)]
    assert verdicts(samples) == expected


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([3, 6, 9, 12], "confirmed"),
        ([3, 8, 13], "possible"),
        ([3, 1000, 1000, 1000], "possible"),
        ([3, 10, 20, 20, 20, 20], None),
        ([3, 30, 4, 28, 40], None),
        ([3, 4, 5], None),
    ],
    ids=["steady", "short", "exhausted", "start-up", "churn", "slight"],
)
def test_descriptor_leaks(counts, expected):
    def holding(count):
        each = sample("70 1 logger 10r NANOSLEEP")
        held = tuple(Descriptor(fd=fd, path="/dev/ser1") for fd in range(count))
        return replace(each, processes=(replace(each.processes[0], descriptors=held),))

    findings = find([*map(holding, counts), sample(*SYSTEM)])
    assert [each.certainty for each in findings] == ([expected] if expected else [])
    assert all("/dev/ser1" in each.summary for each in findings)


@pytest.mark.parametrize(
    "row", ["70 1 a 10r MUTEX? 5b069a1008", "70 1 a 10r REPLY 999", "70 1 a 10r SEND 12@node"]
)
def test_a_wait_that_leads_out_of_sight_is_no_all_clear(row):
    diagnosis = diagnose(steady(row))
    assert diagnosis.unseen
    assert "Not everything could be seen" in diagnosis.summary
    assert not diagnose(steady()).unseen


def test_stacks_add_the_users_source_line():
    summary = diagnose(steady(*CROSSED_LOCKS), places={(41007, 2): Place(line="pour at mixer.c:31")}).summary
    assert "thread 2 waits for a mutex held by thread 3, in pour at mixer.c:31;" in summary


def test_waits_are_told_and_drawn_with_names():
    system = sample(*SYSTEM, *CROSSED_LOCKS)
    told = [describe_wait(each, Names(system)) for each in system.threads[3:7]]
    assert told == ["channel 1", "devc-pty (12290)", "thread 2", "held by thread 3"]
    assert draw_findings(find([system]), system) == [
        "DEADLOCK (possible)",
        "  ┌─▶ thread 2 of mixer (41007) waits for a mutex held by thread 3",
        "  └── thread 3 of mixer (41007) waits for a mutex held by thread 2",
        "      ▲ thread 1 of mixer (41007) joins thread 2",
    ]
