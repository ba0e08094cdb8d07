"""The CPU load, from threads' times as pidin prints them."""

from dataclasses import replace

import pytest

from qnx_workbench.platforms.qnx.pidin.load import cpu_load
from qnx_workbench.platforms.qnx.pidin.rows import read_duration
from tests.support.listings import sample
from tests.support.needs import recorded

IDLE = ("1 1 /proc/boot/procnto-smp-instr 0f READY", "1 2 /proc/boot/procnto-smp-instr 0f RUNNING")
PUMP, FAN = "4107 1 opt/pump 10r RUNNING", "4108 1 opt/fan 10r READY"


def timed(at, *times, rows=(*IDLE, PUMP, FAN)):
    listed = sample(*rows[: len(times)], at=at)
    pairs = zip(listed.threads, map(read_duration, times), strict=True)
    return replace(listed, threads=tuple(replace(thread, cpu_time_s=used) for thread, used in pairs))


@pytest.mark.parametrize(
    ("listings", "load"),
    [
        ({0: ("5.000", "5.000", "1.000"), 1: ("5.500", "6.000", "1.500")}, 25),
        ({0: ("9m10s", "9m10s", "1.000"), 1: ("9m10s", "9m11s", "1.020")}, 1),
        ({0: ("2h10m", "2h10m", "1.000"), 1: ("2h10m", "2h10m", "2.000")}, 50),
        ({0: ("5.000", "5.000", "1.000"), 1: ("5.800", "6.000", "1.000", "0.200")}, 10),
        ({0: ("5.000", "5.000", "9.000"), 1: ("5.900", "6.000", "0.100")}, 5),
        ({0: ("5.000", "5.000", "1.000", "0.500"), 1: ("5.900", "6.000", "1.100", "")}, 5),
        ({0: ("2h", "2h", "2m00s"), 4: ("2h", "2h", "2m01s"), 5: ("2h", "2h", "2m02s")}, 20),
        ({0: ("9m10s", "9m10s", "1.000"), 5: ("9m10s", "9m10s", "1.000")}, 80),
        ({0: ("2h", "2h", "1h02m"), 1: ("2h", "2h", "1h02m")}, None),
        ({0: ("", "", ""), 1: ("", "", "")}, None),
        ({0: ("5.000", "5.000", "1.000")}, None),
    ],
    ids=[
        "just booted",
        "idle in whole seconds",
        "idle for hours",
        "a new thread",
        "an id used again",
        "a thread that has just ended",
        "busy in whole seconds",
        "threads that came and went",
        "busy for hours",
        "no times",
        "one sample",
    ],
)
def test_the_load(listings, load):
    assert cpu_load([timed(at, *times) for at, times in listings.items()]) == load


def test_a_login_that_sees_no_idle_thread_gets_no_load():
    assert cpu_load([timed(0, "1.000", rows=[PUMP]), timed(1, "1.500", rows=[PUMP])]) is None


@pytest.mark.parametrize(
    ("name", "cpus"), [("qnx8-qemu-send-reply-cycle", 2), ("qnx8-quickstart-head", 8), ("qnx71-sa8295", 8)]
)
def test_recorded_systems_have_an_idle_thread_for_each_cpu(name, cpus):
    lines = recorded(f"pidin/{name}.txt").read_text().splitlines()
    rows = [line for line in lines if line.split() and line.split()[0].isdigit()]
    idle = {(1, tid): 1.0 for tid in range(1, cpus + 1)}
    last = sample(*rows).threads[-1]
    samples = [sample(*rows, cpu={}), sample(*rows, at=1, cpu=idle | {(last.pid, last.tid): 1.0})]
    assert cpu_load(samples) == 100 / cpus
