"""The shim over real FUSE, in front of programs that know nothing of it."""

import base64
import os
import random
import signal
from pathlib import Path

import pytest

from tests.support.fixtures.shim import PATIENCE_S, STRICT, ByHand, python, read_trace, shim_sources, wait_for
from tests.support.needs import need

TEXT = b"0123456789abcdefghij"
MIB = 1 << 20


@pytest.fixture
def device(tmp_path):
    (tmp_path / "device").write_bytes(TEXT)
    return tmp_path / "device"


@pytest.mark.parametrize(
    ("action", "output"),
    [
        ("short 3", b"0123456789a"),
        ("eof", b"0123"),
        ('replace "\\x00!"', b"0123\0!6789"),
        ("delay 1", TEXT[:12]),
    ],
)
def test_dd_sees_each_action_on_a_read(by_hand, device, action, output):
    run = by_hand.around(
        device, "dd", f"if={device}", "bs=4", "count=3", rules=[f"on read nth=2 do {action}"]
    )
    assert (run.returncode, run.stdout) == (0, output)


@pytest.mark.parametrize("op", ["open", "read", "stat"])
def test_cat_sees_an_error(by_hand, device, op):
    run = by_hand.around(device, "cat", device, rules=[f"on {op} do errno ENXIO"])
    assert (run.returncode, run.stdout) == (1, b"")
    assert b"No such device or address" in run.stderr


def test_corrupt_flips_one_bit_and_the_trace_keeps_both_payloads(by_hand, device, tmp_path):
    run = by_hand.around(device, "cat", device, rules=["on read do corrupt"], options=["-T", tmp_path / "t"])
    assert (int.from_bytes(run.stdout) ^ int.from_bytes(TEXT)).bit_count() == 1
    first = next(each for each in read_trace(tmp_path / "t") if each.get("op") == "read")
    assert (base64.b64decode(first["out"]), base64.b64decode(first["driver"])) == (run.stdout, TEXT)


def test_python_sees_each_action_on_a_write(by_hand, serial_port):
    driver, path = serial_port
    code = """fd = os.open(path, os.O_WRONLY)
for text in (b'short', b'swap', b'lost', b'.'):
    try: print(os.write(fd, text))
    except OSError as error: print(error.strerror)"""
    rules = ["on write nth=1 do short 2", 'on write nth=2 do replace "X"', "on write nth=3 do errno ENOSPC"]
    run = by_hand.around(path, *python(code, path), rules=rules)
    assert run.stdout.splitlines() == [b"2", b"4", b"No space left on device", b"1"]
    assert b"".join(driver.read(1) for _ in range(4)) == b"shX."


def test_rules_count_what_they_select_whichever_rule_acted(by_hand):
    rules = [
        'on read nth=4 do replace "a"',
        'on read every=2 count=2 do replace "b"',
        'on read pid=1 do replace "!"',
        'on read after=6 do replace "c"',
    ]
    run = by_hand.around("/dev/zero", "dd", "if=/dev/zero", "bs=1", "count=8", rules=rules)
    assert run.stdout == b"\0b\0a\0bcc"


def test_pid_selects_a_process_with_all_its_threads(by_hand, device):
    by_hand.serve(device)
    code = """import threading; input()
threading.Thread(target=lambda: print(os.read(os.open(path, 0), 9))).start()"""
    chosen = by_hand.join(*python(code, device))
    by_hand.ask("add", f"on read pid={chosen.pid} do short 2")
    assert by_hand.join(*python(code, device)).communicate(b"\n")[0] == b"b'012345678'\n"
    assert chosen.communicate(b"\n")[0] == b"b'01'\n"


def test_poll_and_ioctl_are_forwarded_and_a_blocked_read_stalls_nobody(by_hand, serial_port):
    driver, path = serial_port
    by_hand.serve(path, "-e", "on ioctl cmd=0x5413 do errno EIO")
    code = """import select, termios, threading
fd = os.open(path, os.O_RDWR)
settings = termios.tcgetattr(fd); settings[4] = settings[5] = termios.B1200
termios.tcsetattr(fd, termios.TCSANOW, settings)
print(termios.tcgetattr(fd)[4] == termios.B1200, select.select([fd], [], [], 0)[0])
try: os.get_terminal_size(fd)
except OSError as error: print(error.strerror)
print(select.select([fd], [], [])[0] == [fd], os.read(fd, 9))
threading.Thread(target=lambda: print(os.read(fd, 9))).start()
input(); os.write(fd, b'w')"""
    client = by_hand.join(*python(code, path))
    assert [client.stdout.readline() for _ in range(2)] == [b"True []\n", b"Input/output error\n"]
    driver.write(b"1")
    assert client.stdout.readline() == b"True b'1'\n"
    by_hand.await_count("read", 2)
    client.stdin.write(b"\n")
    client.stdin.flush()
    assert driver.read(1) == b"w"
    driver.write(b"2")
    assert client.stdout.readline() == b"b'2'\n"


def test_an_ioctl_that_cannot_be_forwarded_is_refused_loudly(by_hand, device):
    run = by_hand.around(
        device, *python("import fcntl; fcntl.ioctl(os.open(path, 0), 0x707, b'data')", device)
    )
    assert b"ioctl 0x00000707" in run.stderr and b"pointer to data of unknown size" in run.stderr
    assert b"Inappropriate ioctl" in run.stderr


@pytest.mark.parametrize("where", ["gone", "dangling", "/dev/no-such/sensor"])
def test_a_replay_needs_no_driver_and_is_identical_with_large_reads(by_hand, tmp_path, where):
    data = random.Random(1).randbytes(3 * MIB + 5)
    (source := tmp_path / "source").write_bytes(data)
    # dd aligns its buffer and Python does not, so FUSE cuts their reads differently.
    reader = "fd = os.open(path, 0)\nwhile data := os.read(fd, 1 << 20): sys.stdout.buffer.write(data)"
    live = by_hand.around(source, *python(reader, source), options=["-T", tmp_path / "trace"])
    sizes = [each["result"] for each in read_trace(tmp_path / "trace") if each.get("op") == "read"]
    assert (live.stdout == data, sizes) == (True, [MIB, MIB, MIB, 5, 0])
    source.unlink()
    (tmp_path / "dangling").symlink_to("nowhere")
    path = tmp_path / where
    again = by_hand.around(
        path, "dd", f"if={path}", "bs=1M", "status=none", options=["-R", tmp_path / "trace"]
    )
    assert (again.stdout == data, again.stderr) == (True, b"")
    assert not path.exists()


def test_a_large_write_is_one_request(by_hand, device):
    code = "print(os.write(os.open(path, os.O_WRONLY), b'x' * (3 << 20)))"
    run = by_hand.around(device, *python(code, device), rules=[f"on write nth=1 do short {2 * MIB}"])
    assert (int(run.stdout), device.stat().st_size) == (2 * MIB, 2 * MIB)


def test_a_replay_says_where_the_client_departs(by_hand, device, tmp_path):
    code = "fd = os.open(path, os.O_RDWR); os.write(fd, b'%s'); os.read(fd, 4); os.%s"
    by_hand.around(device, *python(code % ("hello", "read(fd, 4)"), device), options=["-T", tmp_path / "t"])
    run = by_hand.around(
        device, *python(code % ("help", "write(fd, b'!')"), device), options=["-R", tmp_path / "t"]
    )
    assert b"request 2 (write) departs from the trace: its data differs" in run.stderr
    assert b"at byte 3" in run.stderr and b"no further write" in run.stderr
    assert b"1 of the trace's requests were never made; the first is request 4 (read)" in run.stderr


def test_control_while_running(by_hand, device, tmp_path):
    (scenario := tmp_path / "s").write_text("on read do eof\n")
    shim = by_hand.serve(device, "-f", scenario)

    def read_after(*command):
        assert by_hand.ask(*command)["ok"]
        return by_hand.join("dd", f"if={device}", "bs=4", "count=1").communicate()[0]

    assert [read_after(each) for each in ("status", "pause", "resume")] == [b"", b"0123", b""]
    assert by_hand.ask()["rules"] == [{"line": 1, "text": "on read do eof", "hits": 2}]
    assert read_after("clear") == b"0123"
    assert not by_hand.ask("add", "on read do nothing")["ok"]
    assert read_after("add", "on read do short 1") == b"0"
    assert read_after("reload") == b""
    assert device.read_bytes() == TEXT, "a process that has not joined sees the device itself"
    by_hand.run("ctl", by_hand.name, "stop")
    assert shim.wait(PATIENCE_S) == 0


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("rule", ["on read do delay 600000", "on open do delay 600000", ""])
def test_a_signal_ends_a_client_in_a_delay_or_in_the_driver(by_hand, serial_port, how, rule):
    by_hand.serve(serial_port[1], "-e", rule)
    client = by_hand.join("dd", f"if={serial_port[1]}")
    by_hand.await_count("open" if "open" in rule else "read", 1)
    client.send_signal(how)
    assert client.wait(PATIENCE_S) == -how


def test_killing_the_shim_frees_its_client_and_leaves_no_mount(by_hand, device):
    shim = by_hand.serve(device, "-e", "on read do delay 600000")
    client = by_hand.join("sh", "-c", 'cat "$0"; read go; cat "$0"', device)
    by_hand.await_count("read", 1)
    mounts = Path(f"/proc/{client.pid}/mountinfo")
    assert str(device) in mounts.read_text() and str(device) not in Path("/proc/self/mountinfo").read_text()
    shim.kill()
    assert b"cat:" in client.stderr.readline()
    wait_for(lambda: str(device) not in mounts.read_text())
    assert client.communicate(b"\n")[0] == TEXT


def test_killing_the_driver_frees_its_client(by_hand, serial_port):
    driver, path = serial_port
    by_hand.serve(path)
    client = by_hand.join("cat", path)
    by_hand.await_count("read", 1)
    driver.close()
    assert client.wait(PATIENCE_S) in (0, 1)
    assert by_hand.ask()["ok"]


def test_a_trace_stops_at_its_limit_and_says_so(by_hand, tmp_path):
    options = ["-m", "1", "-T", tmp_path / "t"]
    run = by_hand.around("/dev/zero", "dd", "if=/dev/zero", "bs=64k", "count=32", options=options)
    assert len(run.stdout) == 2 * MIB
    assert read_trace(tmp_path / "t")[-1] == {"truncated": "it reached its size limit"}


def test_a_bad_scenario_or_path_runs_nothing(by_hand, device, tmp_path):
    bad = by_hand.around(device, "echo", "ran", rules=["", "on read do errno 5"])
    assert (bad.returncode, bad.stdout, b"-e:2:18:" in bad.stderr) == (1, b"", True)
    missing = by_hand.around(tmp_path / "none", "echo", "ran")
    assert (missing.returncode, missing.stdout, b"Start its driver" in missing.stderr) == (2, b"", True)


def test_without_fuse_it_says_how_to_get_it(by_hand, device):
    hidden = 'mount -t tmpfs none /dev && exec "$@"'
    unshare = (need("unshare"), "-Urm" if os.geteuid() else "-m")
    shim = by_hand.spawn(*unshare, "sh", "-c", hidden, "sh", by_hand.program, "-n", by_hand.name, device)
    assert b"modprobe fuse" in shim.communicate()[1] and shim.returncode == 2


def test_past_the_limit_of_waiting_requests_one_is_refused_and_pause_frees_the_rest(by_hand, device):
    by_hand.serve(device, "-e", "on read do delay 600000")
    code = """import threading
def read(fd):
    try: os.read(fd, 1)
    except OSError as error: print(error.strerror)
for fd in [os.open(path, 0) for _ in range(129)]: threading.Thread(target=read, args=[fd]).start()"""
    client = by_hand.join(*python(code, device))
    assert client.stdout.readline() == b"Device or resource busy\n"
    by_hand.ask("pause")
    assert client.communicate(timeout=PATIENCE_S)[0] == b""


def test_the_musl_build_serves_too(compiled, device, fuse):
    shim = ByHand(compiled("musl-shim", need("musl-gcc"), "-static", "-O2", *STRICT, *shim_sources()))
    assert (
        shim.around(device, "cat", device, rules=['on read nth=1 do replace "A"']).stdout == b"A" + TEXT[1:]
    )
