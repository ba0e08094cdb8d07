"""The QNX back end, against the stand-ins for QNX's headers and message passing. Never on QNX itself."""

import json
import signal

import pytest

from tests.support.fixtures.shim import PATIENCE_S, PROGRAMS, STRICT, read_trace
from tests.support.needs import PROJECT, need

DEVICE = "/dev/echo"


@pytest.fixture
def qnx(qnx_shim, for_qnx):
    qnx_shim.driver = qnx_shim.spawn(for_qnx("driver", PROGRAMS / "echo_driver.c"), DEVICE)
    assert qnx_shim.driver.stdout.readline() == b"ready\n"
    qnx_shim.client = for_qnx("client", PROGRAMS / "client.c")
    return qnx_shim


def steps(qnx, *what, path=DEVICE):
    return qnx.spawn(qnx.client, path, *what).communicate(timeout=PATIENCE_S)[0].decode().splitlines()


def test_requests_pass_through_and_replay_with_the_driver_stopped(qnx, tmp_path):
    session = (":hello", "read", "devctl", "stat")
    direct = steps(qnx, *session)
    assert direct == ["5", "hello", "42 hgfedcba", "20640"]
    live = qnx.around(DEVICE, qnx.client, DEVICE, *session, options=["-T", tmp_path / "trace"])
    assert live.stdout.decode().splitlines() == direct
    ops = [each["op"] for each in read_trace(tmp_path / "trace") if "op" in each]
    assert ops == ["open", "write", "read", "devctl", "stat"]
    qnx.driver.kill()
    qnx.driver.wait()
    again = qnx.around(DEVICE, qnx.client, DEVICE, *session, options=["-R", tmp_path / "trace"])
    assert (again.stdout, again.stderr) == (live.stdout, b"")


def test_each_operation_can_fail(qnx):
    rules = [
        "on write nth=1 do short 2",
        "on devctl cmd=0xC0080501 nth=1 do errno EINVAL",
        'on devctl do replace "XY"',
        "on stat do errno EIO",
        "on open nth=2 do errno EBUSY",
    ]
    qnx.serve(DEVICE, *(word for rule in rules for word in ("-e", rule)))
    seen = steps(qnx, ":hello", "read", "devctl", "devctl", "stat")
    assert seen == ["2", "he", "Invalid argument", "42 XYfedcba", "Input/output error"]
    assert steps(qnx, "read") == ["Device or resource busy"]


def test_a_blocked_read_stalls_no_other_client(qnx):
    qnx.serve(DEVICE)
    reader = qnx.spawn(qnx.client, DEVICE, "read")
    assert qnx.driver.stdout.readline() == b"blocked\n"
    assert steps(qnx, ":wake", "stat") == ["4", "20640"]
    assert reader.stdout.readline() == b"wake\n"


def test_a_close_leaves_the_device_free_for_the_next_client(qnx):
    qnx.serve(DEVICE)
    for _ in range(10):
        assert steps(qnx, ":again", "read") == ["5", "again"]
        assert qnx.driver.stdout.readline() == b"closed\n"


def test_poll_is_woken_by_the_driver(qnx):
    qnx.serve(DEVICE)
    poller = qnx.spawn(qnx.client, DEVICE, "peek", "poll", "read")
    assert poller.stdout.readline() == b"0\n"
    steps(qnx, ":data")
    assert poller.communicate(timeout=PATIENCE_S)[0] == b"1\ndata\n"


def test_an_unblock_is_passed_on_and_a_disconnect_closes_the_driver(qnx):
    qnx.serve(DEVICE)
    reader = qnx.spawn(qnx.client, DEVICE, "read")
    assert qnx.driver.stdout.readline() == b"blocked\n"
    reader.send_signal(signal.SIGKILL)
    assert [qnx.driver.stdout.readline() for _ in range(2)] == [b"unblocked\n", b"closed\n"]


@pytest.mark.parametrize("op", ["open", "read"])
def test_an_interrupted_client_is_released_from_a_delay(qnx, for_qnx, op):
    example = PROJECT / "native/examples/thermostat"
    sensor = qnx.spawn(for_qnx("sensor", example / "sensor.c"), "/dev/sensor")
    assert b"ready" in sensor.stdout.readline()
    fixed = for_qnx("thermostat-fixed", example / "thermostat_fixed.c")
    run = qnx.around("/dev/sensor", fixed, "/dev/sensor", rules=[f"on {op} nth=1 do delay 600000"])
    assert (run.returncode, run.stdout.count(b"heating off")) == (0, 8)
    assert f"{op}, trying again: Interrupted".encode() in run.stderr


@pytest.mark.parametrize("killed", ["driver", "shim"])
def test_a_death_frees_the_client(qnx, killed):
    shim = qnx.serve(DEVICE)
    reader = qnx.spawn(qnx.client, DEVICE, "read")
    assert qnx.driver.stdout.readline() == b"blocked\n"
    (qnx.driver if killed == "driver" else shim).kill()
    assert reader.communicate(timeout=PATIENCE_S)[0] == b"No such process\n"


def test_the_control_device(qnx):
    qnx.serve(DEVICE)
    control = f"/dev/qshim/{qnx.name}"
    assert steps(qnx, ":add on write do errno EIO\n", ":nonsense", path=control) == ["26", "Invalid argument"]
    assert steps(qnx, ":x") == ["Input/output error"]
    assert json.loads(steps(qnx, "read", path=control)[0])["rules"][0]["hits"] == 1
    assert qnx.ask("pause")["paused"] and steps(qnx, ":x") == ["1"]
    assert "sends the client on" in qnx.ask("add", "on open do errno ENOENT")["error"]


@pytest.mark.parametrize(
    ("error", "cure"), [("EACCES", b"allow_attach shim_t"), ("EPERM", b"pathspace ability")]
)
def test_a_refusal_exits_with_2_and_names_the_cure(qnx, error, cure):
    (qnx.pathspace / error).touch()
    run = qnx.run(DEVICE)
    assert run.returncode == 2 and cure in run.stderr and error.encode() in run.stderr


def test_one_seed_gives_the_same_faults_on_both_back_ends(qnx, by_hand, compiled):
    def failures(shim, client, path, seed):
        rules = [f"seed {seed}", "on write chance=0.5 do errno EIO"]
        lines = shim.around(path, client, path, *[":x"] * 32, rules=rules).stdout.splitlines()
        return "".join("." if each == b"1" else "E" for each in lines)

    on_linux = compiled("linux-client", need("gcc"), *STRICT, PROGRAMS / "client.c")
    pattern = failures(qnx, qnx.client, DEVICE, 7)
    assert (
        pattern == failures(by_hand, on_linux, "/dev/null", 7) != failures(by_hand, on_linux, "/dev/null", 8)
    )
    assert pattern == "E..EE.E.E...EE..EEE.EE.EE...E.E.", "stored scenarios must keep their faults"


def test_fsync_and_close_can_fail_and_a_command_has_both_its_names(qnx, tmp_path):
    rules = [
        "on fsync do errno ENOSPC",
        "on devctl cmd=TCGETS nth=1 do errno EIO",
        "on devctl cmd=DCMD_CHR_TCGETATTR nth=2 do errno EPERM",
        "on close do errno EDQUOT",
    ]
    session = (":x", "fsync", "tcgetattr", "tcgetattr", "tcgetattr", "close")
    run = qnx.around(DEVICE, qnx.client, DEVICE, *session, rules=rules, options=["-T", tmp_path / "t"])
    assert run.stdout.decode().splitlines() == [
        "1", "No space left on device", "Input/output error", "Operation not permitted", "done",
        "Disk quota exceeded",
    ]  # fmt: skip
    assert [each.get("name") for each in read_trace(tmp_path / "t") if "cmd" in each] == ["TCGETS"] * 3
    assert qnx.driver.stdout.readline() == b"closed\n", "a close that fails still ends the driver's open"


def test_a_silent_device_has_no_input_until_the_silence_ends(qnx):
    qnx.serve(DEVICE, "-e", "on poll nth=1 do delay 600000")
    steps(qnx, ":data")
    poller = qnx.spawn(qnx.client, DEVICE, "peek", "poll", "read")
    assert poller.stdout.readline() == b"0\n"
    qnx.ask("pause")
    assert poller.communicate(timeout=PATIENCE_S)[0] == b"1\ndata\n"


def test_a_hangup_ends_every_open_and_frees_a_blocked_read(qnx):
    qnx.serve(DEVICE, "-e", "on write nth=1 do hangup")
    reader = qnx.spawn(qnx.client, DEVICE, "read", "peek")
    assert qnx.driver.stdout.readline() == b"blocked\n"
    assert steps(qnx, ":lost", ":too", "read") == ["Input/output error", "Input/output error", ""]
    assert reader.communicate(timeout=PATIENCE_S)[0] == b"\n1\n"
    assert steps(qnx, ":back", "read") == ["4", "back"]


def test_the_guard_sends_the_driver_a_short_write_only_once_it_is_whole(qnx, tmp_path):
    qnx.around(DEVICE, qnx.client, DEVICE, ":hello", "read", options=["-T", tmp_path / "clean"])
    session = (":hello", ":llo", "read", ":harm", "peek")
    rules, options = ["on write nth=1 do short 2"], ["-g", tmp_path / "clean"]
    run = qnx.around(DEVICE, qnx.client, DEVICE, *session, rules=rules, options=options)
    assert run.stdout.decode().splitlines() == ["2", "3", "hello", "4", "0"]


def test_a_copy_takes_the_writes_in_place_of_the_file(qnx, tmp_path):
    (file := tmp_path / "f").write_text("kept")
    path, copy = f"/proc/self/cwd/{file.name}", tmp_path / "copy"
    run = qnx.around(path, qnx.client, path, ":ab", "read", options=["-C", copy], cwd=tmp_path)
    assert (run.stdout, file.read_text(), copy.exists()) == (b"2\npt\n", "kept", False)
