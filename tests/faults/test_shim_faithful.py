"""With no rules, and in a replay of its own trace, a program sees what it sees without the shim."""

import platform
import random
import re
import signal

import pytest

from qnx_workbench.faults.report import report_trace
from tests.support.fixtures.shim import PATIENCE_S, python, read_trace
from tests.support.needs import lacking
from tests.support.programs import write_program
from tests.support.waiting import until

MIB = 1 << 20
KERNEL = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
WAITING = """import fcntl, struct, termios
def waiting(): return struct.unpack('i', fcntl.ioctl(fd, termios.FIONREAD, bytes(4)))[0]
"""


@pytest.mark.parametrize("flags", ["os.O_RDWR", "os.O_RDWR | os.O_TRUNC | os.O_APPEND"])
def test_fionread_counts_what_waits_in_the_driver(by_hand, serial_port, tmp_path, flags):
    driver, path = serial_port
    code = f"""{WAITING}fd = os.open(path, {flags}); print(waiting()); input()
while waiting() < 5: pass
os.read(fd, 2); os.write(fd, b'out'); print(waiting(), os.fstat(fd).st_size, waiting())
termios.tcflush(fd, termios.TCIFLUSH); print(waiting())"""
    by_hand.serve(path)
    client = by_hand.join(*python(code, path))
    assert client.stdout.readline() == b"0\n"
    driver.write(b"hello")
    assert client.communicate(b"\n", timeout=PATIENCE_S)[0] == b"3 0 3\n0\n"


def test_a_stat_of_a_device_is_noted_once_and_that_of_a_file_is_not(by_hand, serial_port, tmp_path):
    (file := tmp_path / "file").touch()
    for path, count in ((serial_port[1], 1), (file, 0)):
        code = "fd = os.open(path, 0); os.fstat(fd); os.stat(path)"
        by_hand.around(path, *python(code, path), options=["-T", tmp_path / "t"])
        notes = report_trace(tmp_path / "t").notes or ()
        assert ["regular file" in note for note in notes] == [True] * count


@pytest.mark.parametrize("flags", ["os.O_WRONLY", "os.O_WRONLY | os.O_TRUNC"])
def test_a_second_writer_does_not_wait_for_the_first(by_hand, serial_port, flags):
    if KERNEL < (6, 2):
        lacking("FUSE lets writes overlap from Linux 6.2 on")
    driver, path = serial_port
    by_hand.serve(path, "-e", "on write nth=1 do delay 600000")
    first = by_hand.join(*python(f"os.write(os.open(path, {flags}), b'1')", path))
    by_hand.await_count("write", 1)
    second = by_hand.join(*python("os.write(os.open(path, os.O_WRONLY), b'2')", path))
    assert (second.wait(PATIENCE_S), driver.read(1), first.poll()) == (0, b"2", None)


INTERRUPTED = """struct sigaction action = {.sa_handler = on_signal, .sa_flags = FLAGS};
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
    char byte; int fd = open(argv[1], O_RDONLY | O_NOCTTY);
    puts(read(fd, &byte, 1) == 1 ? "read" : strerror(errno));"""
HANDLER = """#include <errno.h>
#include <sys/time.h>
#include <string.h>
#include <signal.h>
#include <unistd.h>
static void on_signal(int number) { static int count; if (++count == 5 && write(2, "tick\\n", 5)) {} }
"""


@pytest.mark.parametrize(("flags", "seen"), [("SA_RESTART", "read"), ("0", "Interrupted system call")])
async def test_a_signal_restarts_a_read_only_under_sa_restart(
    agent, workspace, serial_port, fuse, flags, seen
):
    if platform.machine() != "x86_64":
        lacking("only x86_64 lets the runner restart a call")
    driver, path = serial_port
    source = workspace / write_program(workspace, INTERRUPTED.replace("FLAGS", flags))
    source.write_text(HANDLER + source.read_text())
    arguments = {"target": "local", "source": source.name, "args": [path], "faults": {"path": path}}
    run = {"target": "local", "run_id": (await agent("run_start", **arguments))["run_id"]}
    while (polled := await agent("run_poll", **run, wait_s=10))["alive"]:
        if polled["stderr"]:
            driver.write(b"x")
    assert (polled["stdout"], polled["faults"].get("notes")) == (f"{seen}\n", None)


def test_without_the_runner_an_interrupted_call_is_noted(by_hand, serial_port):
    code = (
        "import signal; signal.signal(signal.SIGUSR1, lambda *_: os._exit(0)); os.read(os.open(path, 0), 1)"
    )
    shim = by_hand.serve(path := serial_port[1])
    client = by_hand.join(*python(code, path))
    by_hand.await_count("read", 1)
    client.send_signal(signal.SIGUSR1)
    assert b"SA_RESTART" in shim.stderr.readline()


async def test_taking_stacks_does_not_end_a_read(agent, workspace, serial_port, fuse, events):
    driver, path = serial_port
    body = """char byte; int fd = open(argv[1], O_RDONLY | O_NOCTTY); puts("reading");
    return read(fd, &byte, 1) != 1;"""
    arguments = {"source": write_program(workspace, body), "args": [path], "faults": {"path": path}}
    started = await agent("run_start", target="local", **arguments)
    await until(lambda: any(getattr(each, "shim", None) and each.shim.requests == 2 for each in events))
    assert (await agent("diagnose", target="local", pid=started["pid"], stacks=True))["stacks"]
    driver.write(b"x")
    run = {"target": "local", "run_id": started["run_id"]}
    while (polled := await agent("run_poll", **run, wait_s=10, stdout_offset=8))["alive"]:
        pass
    assert (polled["result"]["exit_code"], polled["faults"].get("notes")) == (0, None)


@pytest.mark.parametrize("opening", ["shared", "os.open(path, 0)"])
def test_threads_replay_their_own_positioned_reads(by_hand, tmp_path, opening):
    (file := tmp_path / "file").write_bytes(data := random.Random(1).randbytes(8 * 300 * 16))
    code = f"""import threading
shared, got = os.open(path, 0), {{}}
def work(index):
    fd = {opening}
    got[index] = b''.join(os.pread(fd, 16, (index * 300 + at) * 16) for at in range(300))
threads = [threading.Thread(target=work, args=[index]) for index in ORDER]
[each.start() for each in threads]; [each.join() for each in threads]
sys.stdout.buffer.write(b''.join(got[index] for index in range(8)))"""
    by_hand.around(file, *python(code.replace("ORDER", "range(8)"), file), options=["-T", tmp_path / "t"])
    file.write_bytes(b"")
    again = python(code.replace("ORDER", "range(7, -1, -1)"), file)
    run = by_hand.around(file, *again, options=["-R", tmp_path / "t"])
    assert (run.stdout == data, run.stderr) == (True, b"")


def test_a_replay_has_the_timeouts_and_the_counts_of_the_recording(by_hand, serial_port, tmp_path):
    driver, path = serial_port
    code = f"""{WAITING}import select
fd = os.open(path, 0); ready = lambda seconds: bool(select.select([fd], [], [], seconds)[0])
print(ready(0.01), ready(0.01)); input(); print(ready(60), waiting(), os.read(fd, 9), ready(0.01))"""
    shim = by_hand.serve(path, "-T", tmp_path / "t")
    client = by_hand.join(*python(code, path))
    first = client.stdout.readline()
    driver.write(b"data")
    printed = first + client.communicate(b"\n", timeout=PATIENCE_S)[0]
    shim.terminate()
    shim.wait(PATIENCE_S)
    again = by_hand.around(path, *python(code, path), options=["-R", tmp_path / "t"], input=b"\n")
    assert printed == again.stdout == b"False False\nTrue 4 b'data' False\n"


def test_a_write_after_a_read_into_a_faulting_buffer_reaches_the_file(by_hand, tmp_path):
    (file := tmp_path / "file").write_bytes(bytes(4 * MIB))
    code = """import ctypes, mmap
libc, buffer, fd = ctypes.CDLL(None), mmap.mmap(-1, 4 << 20), os.open(path, os.O_RDWR)
start = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
libc.mprotect(ctypes.c_void_p(start + (1 << 20)), 3 << 20, 0)
print(libc.read(fd, ctypes.c_void_p(start), 4 << 20), os.pwrite(fd, b'hello', 0), os.pread(fd, 5, 0))
os._exit(0)"""
    run = by_hand.around(file, *python(code, file))
    assert (run.stdout, file.read_bytes()[:5]) == (f"{MIB} 5 b'hello'\n".encode(), b"hello")


def test_a_delay_that_was_ended_early_is_recorded_as_it_was(by_hand, tmp_path):
    shim = by_hand.serve("/dev/zero", "-e", "on read do delay 600000", "-T", tmp_path / "t")
    client = by_hand.join("dd", "if=/dev/zero", "count=1")
    by_hand.await_count("read", 1)
    by_hand.ask("clear")
    client.communicate(timeout=PATIENCE_S)
    shim.terminate()
    shim.wait(PATIENCE_S)
    (read,) = (each for each in read_trace(tmp_path / "t") if each.get("op") == "read")
    assert read.get("delay_ms", 0) <= read["took_us"] / 1000 < 600_000


def test_terminals_can_be_made_beside_a_missing_device_that_is_replayed(by_hand, tmp_path):
    by_hand.around("/dev/zero", "true", options=["-T", tmp_path / "t"])
    code = """ours, theirs = os.openpty(); os.write(ours, b'hi\\n')
print(os.read(os.open(os.ttyname(theirs), 0), 9))"""
    run = by_hand.around("/dev/no-such-sensor", *python(code, ""), options=["-R", tmp_path / "t"])
    assert run.stdout == b"b'hi\\n'\n"


def test_a_file_can_be_mapped_shared(by_hand, tmp_path):
    if KERNEL < (6, 6):
        lacking("FUSE maps such a file from Linux 6.6 on")
    (file := tmp_path / "file").write_bytes(b"abcd")
    code = """import mmap
data = mmap.mmap(os.open(path, os.O_RDWR), 4); print(data[:]); data[0] = 65; data.flush()"""
    assert (by_hand.around(file, *python(code, file)).stdout, file.read_bytes()) == (b"b'abcd'\n", b"Abcd")
