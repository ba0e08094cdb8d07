"""Thread listings for tests, in pidin's layout."""

from dataclasses import replace

from qnx_workbench.platforms.qnx.pidin.listings import read_listings
from qnx_workbench.workflows.saved_files.pidin import to_samples

HEADER = "     pid tid name                         prio STATE          Blocked"
SYSTEM = (
    "1 1 /proc/boot/procnto-smp-instr 0f RUNNING",
    "1 2 /proc/boot/procnto-smp-instr 10r REPLY 1",
    "1 3 /proc/boot/procnto-smp-instr 10r RECEIVE 1",
    "12290 1 proc/boot/devc-pty 10r RECEIVE 1",
    "20483 1 proc/boot/ksh 10r REPLY 12290",
)
CROSSED_LOCKS = (
    "41007 1 opt/plant/mixer 10r JOIN 2",
    "41007 2 opt/plant/mixer 10r MUTEX (0x51c0de2040) 41007-03 #0",
    "41007 3 opt/plant/mixer 10r MUTEX (0x51c0de2048) 41007-02 #0",
)


def listing(*rows):
    """Rows are written with single blanks, and come out padded."""
    lines = [HEADER]
    for row in rows:
        pid, tid, name, priority, state, *blocked = row.split(None, 5)
        lines.append(f"{pid:>8} {tid:>3} {name[-28:]:28} {priority:>4} {state:14} {''.join(blocked):28}")
    return "\n".join(lines) + "\n"


def sample(*rows, at=0.0, cpu=None):
    """`cpu` gives seconds by (pid, tid); with it, the other threads have used none."""
    read = to_samples(read_listings(listing(*rows).split("\n")))[-1]
    threads = read.threads
    if cpu is not None:
        threads = tuple(replace(each, cpu_time_s=cpu.get((each.pid, each.tid), 0)) for each in threads)
    return replace(read, taken_at=at, threads=threads, unseen=(), excerpt=None)


def ids(threads):
    return [(each.pid, each.tid) for each in threads]


def crowded_listing(thread_count):
    """Ten-thread processes: idle servers, chains of clients, and a deadlock in every hundredth."""
    rows = []
    for number in range(thread_count // 10):
        pid = 1000 + number
        for tid in range(1, 11):
            wait = f"REPLY {pid - 1}" if tid < 4 else "RECEIVE 1" if tid < 9 else "READY"
            if number % 100 == 50:
                wait = f"MUTEX (0x7f00{tid:02x}) {pid}-{tid % 10 + 1:02} #0"
            rows.append(f"{pid} {tid} system/bin/service{number} {10 + tid}r {wait}")
    return listing(*SYSTEM[:3], *rows)
