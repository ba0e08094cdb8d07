"""The cost of the shim, with a rule that never acts and the trace being written."""

import os
import re
import statistics
import subprocess
from pathlib import Path

import pytest

from tests.support.fixtures.shim import SHIM, STRICT, ByHand, python, shim_sources
from tests.support.needs import PROJECT, need

PROGRAMS = PROJECT / "tests/faults/programs"
RULE = "on read pid=1 do eof"


@pytest.fixture
def shim(compiled, fuse):
    by_hand = ByHand(compiled("fast-shim", need("gcc"), "-O2", *STRICT, *shim_sources()))
    by_hand.reads = compiled("timed-reads", need("gcc"), "-O2", *STRICT, PROGRAMS / "timed_reads.c")
    yield by_hand
    by_hand.close()


def test_a_pass_through_read(shim, compiled, tmp_path, report):
    bare = compiled("bare-fuse", need("gcc"), "-O2", *STRICT, f"-I{SHIM}", PROGRAMS / "bare_fuse.c")
    privileged = [need("unshare"), "-Ur"] if os.geteuid() else []
    client = (shim.reads, "/dev/zero", "20000")
    ours, theirs = [], []
    for _ in range(9):
        theirs.append(int(subprocess.check_output([*privileged, bare, "/dev/zero", *client])))
        ours.append(
            int(shim.around("/dev/zero", *client, rules=[RULE], options=["-T", tmp_path / "t"]).stdout)
        )
    ours_us, theirs_us = statistics.median(ours) / 1000, statistics.median(theirs) / 1000
    detail = (
        f"{ours_us:.1f} and {theirs_us:.1f} us; medians of 9 alternating runs of 20,000 reads of 16 bytes"
    )
    report("A pass-through read, recorded", "a bare FUSE loop", ours_us / theirs_us, 1.5, detail)


@pytest.mark.timeout(900)
def test_memory_over_a_million_requests(shim, report):
    process = shim.serve("/dev/zero", "-e", RULE, "-T", "/dev/null")

    def resident_kb_after(requests):
        assert shim.join(shim.reads, "/dev/zero", str(requests)).wait() == 0
        return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])

    early, late = resident_kb_after(100_000), resident_kb_after(900_000)
    report(
        "The shim's memory after a million requests",
        "after 100,000",
        late / early,
        1.2,
        f"{late} and {early} kB",
    )


@pytest.mark.timeout(900)
def test_memory_under_many_large_requests(shim, tmp_path, report):
    (file := tmp_path / "file").write_bytes(bytes(16 << 20))
    process = shim.serve(file, "-e", "on any do delay 200", "-T", "/dev/null", "-m", "100000")
    code = """import threading
fd, data = os.open(path, os.O_RDWR), bytes(16 << 20)
def work(index): os.pwrite(fd, data, 0) if index % 2 else os.pread(fd, 16 << 20, 0)
for index in range(100): threading.Thread(target=work, args=[index]).start()"""
    assert shim.join(*python(code, file)).wait() == 0
    peak_kb = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
    detail = f"{peak_kb >> 10} MiB; 100 threads, each with a delayed and recorded request of 16 MiB"
    report("The shim's peak memory", "its bound of 256 MiB", peak_kb / (256 << 10), 1, detail)
