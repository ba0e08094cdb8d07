"""The shim's faults that last, the flushes, files that a program creates, and the guard."""

import os
import select
import subprocess

import pytest

from tests.support.fixtures.shim import PATIENCE_S, python, read_trace

TRYING = """def attempt(call, *arguments):
    try: print(call(*arguments))
    except OSError as error: print(error.strerror)
"""


def received(driver):
    """Returns what the terminal's driver has got. A mark that follows it shows where that ends."""
    data = b""
    while not data.endswith(b"$"):
        assert select.select([driver], [], [], PATIENCE_S)[0]
        data += driver.read(4096)
    return data[:-1]


def test_fsync_and_close_fail_and_any_counts_neither(by_hand, tmp_path):
    (file := tmp_path / "file").touch()
    code = f"""{TRYING}fd = os.open(path, os.O_WRONLY)
for _ in range(2): attempt(os.fsync, fd)
attempt(os.close, os.dup(fd)); attempt(os.write, fd, b'x'); attempt(os.close, fd)"""
    rules = ["on fsync nth=2 do errno EIO", "on close nth=2 do errno EDQUOT", "on any nth=2 do errno ENOSPC"]
    run = by_hand.around(file, *python(code, file), rules=rules)
    assert run.stdout.decode().splitlines() == [
        "None", "Input/output error", "None", "No space left on device", "Disk quota exceeded"
    ]  # fmt: skip


def test_a_silent_open_has_no_input_until_its_time_is_up_and_another_has(by_hand, serial_port):
    driver, path = serial_port
    driver.write(b"ab")
    code = f"""{TRYING}import select
ready = lambda fd, seconds: bool(select.select([fd], [], [], seconds)[0])
fd = os.open(path, os.O_RDWR | os.O_NONBLOCK)
print(ready(fd, 0.01)); attempt(os.read, fd, 1); attempt(os.write, fd, b'w')
other = os.open(path, 0); print(ready(other, 60), os.read(other, 1), ready(other, 60), os.read(other, 1))"""
    rules = ["on poll nth=1 do delay 600000", "on poll nth=3 do delay 50"]
    run = by_hand.around(path, *python(code, path), rules=rules)
    assert run.stdout.decode().splitlines() == [
        "False", "Resource temporarily unavailable", "1", "True b'a' True b'b'"
    ]  # fmt: skip


def test_a_hangup_ends_every_open_and_a_new_one_works(by_hand, serial_port):
    driver, path = serial_port
    by_hand.serve(path, "-e", "on ioctl cmd=TCGETS do hangup")
    reader = by_hand.join(*python("print(os.read(os.open(path, 0), 1))", path))
    waits = "import select; p = select.poll(); p.register(os.open(path, 0), 1); print(p.poll()[0][1] & 16)"
    poller = by_hand.join(*python(waits, path))
    by_hand.await_count("read", 1)
    by_hand.await_count("poll", 1)
    code = f"""{TRYING}fd = os.open(path, os.O_RDWR); print(os.isatty(fd))
attempt(os.write, fd, b'lost'); attempt(os.write, os.open(path, os.O_RDWR), b'new$')"""
    told = by_hand.join(*python(code, path)).communicate(timeout=PATIENCE_S)[0]
    assert (told, received(driver)) == (b"False\nInput/output error\n4\n", b"new")
    assert [each.communicate(timeout=PATIENCE_S)[0] for each in (reader, poller)] == [b"b''\n", b"16\n"]


def test_a_missing_file_exists_once_the_program_creates_it(by_hand, tmp_path):
    file = tmp_path / "new"
    code = f"""{TRYING}os.umask(0o027); print(os.path.exists(path), os.access(path, os.F_OK))
attempt(os.open, path, os.O_RDONLY)
if sys.argv[2:]: os.open(path, os.O_WRONLY | os.O_CREAT, 0o664); print(os.path.exists(path))"""
    run = by_hand.around(file, *python(code, file), options=["-c"])
    assert (run.stdout, file.exists()) == (b"False False\nNo such file or directory\n", False)
    run = by_hand.around(file, *python(code, file), "create", options=["-c"])
    assert (run.stdout.splitlines()[-1], file.stat().st_mode & 0o777) == (b"True", 0o640)


def test_the_driver_takes_over_from_a_replay_with_its_settings(by_hand, serial_port, tmp_path):
    driver, path = serial_port
    code = """import termios
fd = os.open(path, os.O_RDWR); settings = termios.tcgetattr(fd); settings[4:6] = [termios.B1200] * 2
termios.tcsetattr(fd, termios.TCSANOW, settings)
data = [os.read(fd, 3) for _ in range(int(sys.argv[2]))]
print(*data, termios.tcgetattr(os.open(path, 0))[4] == termios.B1200)"""
    driver.write(b"old")
    by_hand.around(
        path, *python(code.replace("os.open(path, 0)", "fd"), path), "1", options=["-T", tmp_path / "t"]
    )
    subprocess.run(["stty", "-F", path, "9600"], check=True)
    driver.write(b"new")
    run = by_hand.around(path, *python(code, path), "2", options=["-R", tmp_path / "t", "-D"])
    assert run.stdout == b"b'old' b'new' True\n"


@pytest.mark.parametrize(
    ("rule", "writes", "got"),
    [
        ("nth=1 do short 2", ["first;", "rst;", "second;"], b"first;second;"),
        ("nth=1 do short 2", ["first;", "r", "st;second;"], b"first;second;"),
        ("nth=1 do short 2", ["first;", "second;"], b"second;"),
        ("nth=1 do short 2", ["first;", "first;"], b"first;"),
        ("nth=1 do short 2", ["unique;", "ique;"], b"unique;"),
        ("nth=1 do corrupt", ["first;", "second;"], b"second;"),
        ("nth=2 do errno EIO", ["early;", "first;", "harm;", "sec", "second;"], b"early;second;"),
    ],
)
def test_after_a_fault_the_guard_passes_only_whole_writes_of_a_clean_run(
    by_hand, serial_port, tmp_path, rule, writes, got
):
    driver, path = serial_port
    program = python("fd = os.open(path, os.O_WRONLY)\nfor text in sys.argv[2:]:\n"
                     "    try: os.write(fd, text.encode())\n    except OSError: pass", path)  # fmt: skip
    by_hand.around(path, *program, "first;", "second;", "$", options=["-T", tmp_path / "clean"])
    assert received(driver) == b"first;second;"
    by_hand.around(
        path, *program, *writes, "$", rules=[f"on write {rule}"], options=["-g", tmp_path / "clean"]
    )
    assert received(driver) == got


def test_the_guard_keeps_a_known_write_from_another_place_and_new_settings_from_a_terminal(
    by_hand, serial_port, tmp_path
):
    (file := tmp_path / "file").write_bytes(b"......")
    program = python("os.pwrite(os.open(path, os.O_WRONLY), b'ab', int(sys.argv[2]))", file)
    by_hand.around(file, *program, "4", options=["-T", tmp_path / "clean"])
    by_hand.around(file, *program, "0", options=["-G", tmp_path / "clean", "-T", tmp_path / "t"])
    assert file.read_bytes() == b"....ab" and any(each.get("withheld") for each in read_trace(tmp_path / "t"))
    code = """import termios
fd = os.open(path, os.O_RDWR); settings = termios.tcgetattr(fd); settings[4:6] = [termios.B50] * 2
try: termios.tcsetattr(fd, termios.TCSANOW, settings)
except termios.error: pass
print(termios.tcgetattr(fd)[4] == termios.B50)"""
    path = serial_port[1]
    assert by_hand.around(path, *python(code, path), options=["-G", tmp_path / "clean"]).stdout == b"False\n"


def test_a_silence_holds_back_the_drivers_own_end_too(by_hand, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    by_hand.serve(fifo, "-e", "on poll nth=1 do delay 600000")
    code = """import select
fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
print(); input(); print(select.select([fd], [], [], 0.01)[0])"""
    client = by_hand.join(*python(code, fifo))
    client.stdout.readline()
    fifo.write_bytes(b"last")
    assert client.communicate(b"\n", timeout=PATIENCE_S)[0] == b"[]\n"
