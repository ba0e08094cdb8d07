from dataclasses import replace

import pytest

from qnx_workbench.model.threads import Awaited, Descriptor
from qnx_workbench.waits.findings import diagnose, find
from tests.support.listings import CROSSED_LOCKS, ids, sample

OWN_MEMORY = Awaited("memory")


def steady(*rows, count=3):
    return [sample(*rows, at=second + 1, cpu={}) for second in range(count)]


def altered(samples, pid, tid=None, **fields):
    """The samples with other fields in one thread or, with no `tid`, in one process."""

    def alter(rows, is_chosen):
        return tuple(replace(row, **fields) if row.pid == pid and is_chosen(row) else row for row in rows)

    if tid is None:
        return [replace(seen, processes=alter(seen.processes, bool)) for seen in samples]
    return [replace(seen, threads=alter(seen.threads, lambda row: row.tid == tid)) for seen in samples]


def certainties(samples):
    return [finding.certainty for finding in find(samples) if finding.kind == "deadlock"]


def test_a_cycle_with_one_timed_wait_is_only_possible():
    (finding,) = find(altered(steady(*CROSSED_LOCKS), 41007, 2, timed=True))
    assert finding.certainty == "possible" and finding.summary.endswith("has a time limit.")


def test_a_cycle_is_not_confirmed_by_samples_in_which_a_worker_was_free():
    cycle = ("70 1 a 10r REPLY 80", "80 1 b 10r REPLY 70")
    assert certainties(steady(*cycle)) == ["confirmed"]
    assert certainties([*steady(*cycle, "80 2 b 10r RECEIVE 1", count=2), *steady(*cycle, count=1)]) == [
        "possible"
    ]


def test_a_cycle_past_a_sleeper_must_last_in_every_thread():
    samples = steady("70 1 a 10r REPLY 80", "80 1 b 10r REPLY 70", "80 2 b 10r NANOSLEEP")
    assert certainties(samples) == ["possible"]
    assert certainties(samples[:2] + altered(samples[2:], 70, 1, cpu_time_s=1)) == []


def test_a_sleeper_beside_a_cycle_of_locks_does_not_repeat_it():
    assert certainties(steady(*CROSSED_LOCKS, "41007 4 mixer 10r NANOSLEEP", "80 1 b 10r REPLY 90")) == [
        "confirmed"
    ]


def test_only_a_lock_whose_owners_process_is_listed_can_be_abandoned():
    assert certainties(steady("70 1 a 10r MUTEX (0x8) 90-05 #0")) == []
    assert certainties(steady("70 1 a 10r JOIN 5")) == []


def test_an_abandoned_lock_is_confirmed_by_the_third_sample_unless_a_wait_is_timed():
    samples = steady("70 1 a 10r MUTEX (0x8) 70-05 #0", "70 2 a 10r MUTEX (0x8) 70-05 #0")
    assert [certainties(samples[:count]) for count in (1, 2, 3)] == [[], ["possible"], ["confirmed"]]
    assert certainties(altered(samples, 70, 2, timed=True)) == ["possible"]


@pytest.mark.parametrize(
    ("parent", "owner", "reason", "step"),
    [
        ("sh", 61, "The lock was held at fork() by thread 61 of sh (60)", "Fork before"),
        ("sh", 65, "it held the lock at a fork(), or has ended", "Take locks"),
        ("a", 75, "it held the lock at a fork(), or has ended", "Take locks"),
        ("sh", 75, "The owner ended", "Unlock on every path"),
    ],
)
def test_why_the_owner_of_a_private_lock_is_gone(parent, owner, reason, step):
    samples = steady(f"60 61 {parent} 10r RECEIVE 1", f"70 70 a 10r MUTEX (0x8) 70-{owner} #0")
    samples = altered(altered(samples, 70, ppid=60), 70, 70, awaited=OWN_MEMORY)
    diagnosis = diagnose([replace(samples[0], threads=samples[0].threads[1:]), *samples], pids={70})
    assert reason in diagnosis.summary and diagnosis.next_step.startswith(step)
    assert certainties(samples) == ["confirmed"]
    shared = altered(samples, 70, 70, awaited=Awaited("inherited_memory"))
    assert "The owner ended" in find(shared)[0].summary


def test_a_childs_first_thread_may_yet_unlock_what_it_held_at_the_fork():
    samples = steady("70 70 a 10r NANOSLEEP", "70 71 a 10r MUTEX (0x8) 70-65 #0")
    (finding,) = find(altered(samples, 70, 71, awaited=OWN_MEMORY))
    assert finding.certainty == "possible" and finding.summary.endswith("may yet unlock it.")
    samples = steady("70 70 a 10r JOIN 71", "70 71 a 10r MUTEX (0x8) 70-65 #0")
    assert certainties(altered(samples, 70, 71, awaited=OWN_MEMORY)) == ["confirmed"]


@pytest.mark.parametrize(("owner", "earlier"), [(65, ["70 65 a 10r READY"]), (70, [])])
def test_an_owner_that_was_seen_in_the_process_or_has_its_id_has_ended(owner, earlier):
    waiter = f"70 71 a 10r MUTEX (0x8) 70-{owner} #0"
    samples = altered([sample(waiter, *earlier), *steady(waiter)], 70, 71, awaited=OWN_MEMORY)
    assert "The owner ended" in find(samples)[0].summary


def test_a_writer_may_wait_for_a_reader_that_waits_for_it():
    rows = ("70 1 a 10r RWLOCK_WRITE 0x10", "70 2 a 10r MUTEX (0x8) 70-01 #0")
    (finding,) = find(steady(*rows, "70 3 a 10r JOIN 1"))
    assert (finding.certainty, ids(finding.threads)) == ("possible", [(70, 1), (70, 2)])
    assert finding.summary.endswith("it is a deadlock if thread 2 holds that lock.")
    assert certainties(altered(steady(*rows), 70, 1, timed=True)) == []


@pytest.mark.parametrize("name", ["gate", "card-reader", "barrier", "futures"])
def test_the_next_step_does_not_depend_on_the_name_of_a_program(name):
    samples = steady(f"70 70 {name} 10r REPLY", f"80 80 {name} 10r REPLY")
    for pid, other in ((70, 80), (80, 70)):
        ends = Awaited("ends", ends=(f"pipe:[{pid}]w",))
        samples = altered(samples, pid, pid, blocked_on=f"read pipe:[{pid}]", awaited=ends, timed=False)
        write_end = Descriptor(fd=1, path=f"pipe:[{other}]", access="w")
        samples = altered(samples, pid, descriptors=(write_end,), may_have_timer=False)
    diagnosis = diagnose(samples, pids={70, 80}, programs=[{70, 80}])
    assert diagnosis.findings[0].kind == "all_blocked"
    assert diagnosis.next_step == f"Find what should end the wait of the main thread of {name} (80)."
