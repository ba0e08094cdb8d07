"""Which faults a sweep tries, and how it reads data and output."""

import base64
import random
import zlib
from pathlib import Path

import pytest

from qnx_workbench.faults.scenario import check_scenario
from qnx_workbench.faults.sweeps.accepted import read_accepted, with_lines
from qnx_workbench.faults.sweeps.checksums import find_checked_frames
from qnx_workbench.faults.sweeps.losses import find_loss
from qnx_workbench.faults.sweeps.recordings import Recording
from qnx_workbench.faults.sweeps.trials import Planning, plan_trials
from qnx_workbench.faults.sweeps.usual_output import UsualOutput
from qnx_workbench.model.errors import WorkbenchError


def read(data=b"data", **more):
    return {"op": "read", "size": 64, "out": base64.b64encode(data).decode(), "result": len(data)} | more


def write(data, **more):
    answer = {} if "errno" in more else {"result": len(data)}
    return {"op": "write", "in": base64.b64encode(data).decode()} | answer | more


def recording(*requests, is_file=False):
    numbered = [
        {"n": n, "handle": 1} | each
        for n, each in enumerate([{"op": "open", "seekable": is_file}, *requests], 1)
    ]
    return Recording(Path(), {"mode": 0o100644 if is_file else 0o20666}, numbered)


def faults_at(where, clean, **planning):
    planned = plan_trials(clean, Planning(**planning))
    assert not any(check_scenario(each).problems for each in planned)
    return {each.partition(" do ")[2] for each in planned if each.startswith(f"on {where} do")}


def test_a_loop_is_tried_at_its_ends_and_each_devctl_by_its_command():
    clean = recording(
        *[read()] * 100, {"op": "devctl", "cmd": 1}, {"op": "devctl", "cmd": 2, "name": "TCGETS"}
    )
    points = dict.fromkeys(each.partition(" do ")[0][3:] for each in plan_trials(clean, Planning()))
    devctls = ["devctl cmd=0x00000001 nth=1", "devctl cmd=TCGETS nth=1"]
    assert list(points) == ["open nth=1", "read nth=1", "read nth=2", *devctls, "read nth=100"]


def test_a_sweep_plans_for_each_of_many_kinds_of_request():
    clean = recording(*({"op": "devctl", "cmd": command} for command in range(300)))
    assert "errno EIO" in faults_at("devctl cmd=0x0000012b nth=1", clean)


@pytest.mark.parametrize(
    ("requests", "stalls"),
    [
        ([read()], True),
        ([read(nonblocking=True)], False),
        ([read(timed=True)], False),
        ([{"op": "poll", "ready": "yes"}, read()], False),
        ([{"op": "devctl", "cmd": 1, "name": "FIONREAD"}, read()], False),
        ([read(size=4, waiting=4)], False),
        ([read(size=4, waiting=400)], True),
    ],
)
def test_only_a_read_that_could_block_is_stalled(requests, stalls):
    assert ("delay 60000" in faults_at("read nth=1", recording(*requests))) == stalls


def test_only_what_a_real_device_or_file_could_do_is_tried():
    settings, closing = {"op": "devctl", "cmd": 1, "name": "TCGETS", "out": "AAAA"}, {"op": "close"}
    port = recording(settings, read(nonblocking=True), write(b"ab"), closing)
    assert faults_at("open nth=1", port) == {"errno EBUSY", "errno EIO"}
    assert faults_at("devctl cmd=TCGETS nth=1", port) == {"errno EIO"}
    assert "errno EINTR" not in faults_at("read nth=1", port) and not faults_at("close nth=1", port)
    assert faults_at("write nth=1", port) == {"errno EAGAIN", "errno EINTR", "errno EIO", "short 1", "hangup"}
    assert "corrupt" in faults_at("write nth=1", port, real_writes=True)
    file = recording(write(b"ab"), closing, is_file=True)
    assert faults_at("write nth=1", file) == {"errno EIO", "errno ENOSPC", "short 1"}
    assert faults_at("close nth=1", file) == {"errno EIO"}


@pytest.mark.parametrize(
    ("frame", "per_read", "framing"),
    [
        (lambda data: data + zlib.crc32(data).to_bytes(4, "little"), 1, "reads"),
        (lambda data: b"\x7e" + data + bytes([sum(data) & 255]), 3, 8),
        (lambda data: b"$%s*%02X\r\n" % (data.hex().encode(), sum(data.hex().encode()) & 255), 2, "lines"),
        (lambda data: data, 1, None),
        (lambda data: data[:1] + bytes(7), 1, None),
        (lambda data: b"temp=%d\n" % data[0], 1, None),
    ],
)
def test_a_checksum_is_recognised_and_none_is_imagined(frame, per_read, framing):
    for seed in range(20):
        source = random.Random(seed)
        reads = [read(b"".join(frame(source.randbytes(6)) for _ in range(per_read))) for _ in range(4)]
        assert find_checked_frames([recording(*reads)]) == framing


FAILED, CUT = {"errno": "EIO", "line": 1}, {"result": 2, "line": 1}
FLUSH, FAILED_FLUSH, FAILED_CLOSE = {"op": "fsync"}, {"op": "fsync"} | FAILED, {"op": "close"} | FAILED


@pytest.mark.parametrize(
    ("requests", "lost_by"),
    [
        ([write(b"ping\n", **FAILED), write(b"ping\n")], "write"),
        ([write(b"ping\n", **FAILED), write(b"ping\n"), write(b"ping\n")], None),
        ([write(b"ping\n", **CUT), write(b"ping\n")], "write"),
        ([write(b"ping\n", **CUT), write(b"ng\n"), write(b"ping\n")], None),
        ([write(b"ping\n"), FAILED_FLUSH, write(b"ping\n"), FLUSH], "fsync"),
        ([write(b"ping\n"), FAILED_FLUSH, FLUSH, write(b"ping\n")], None),
        ([write(b"ping\n"), write(b"ping\n"), FAILED_CLOSE], "close"),
        ([write(b"ping\n"), write(b"ping\n"), FLUSH, FAILED_CLOSE], None),
    ],
)
def test_a_loss_is_found_even_among_equal_records(requests, lost_by):
    loss = find_loss([recording(write(b"ping\n"), write(b"ping\n"))], recording(*requests))
    assert (loss and loss.op) == lost_by


@pytest.mark.parametrize(
    ("clean", "same", "changed"),
    [
        (["pid 10 got 5", "pid 11 got 5"], "pid 99 got 5", "pid 10 got 6"),
        (["a\nb", "b\na"], "a\nb", "a"),
        (["a\nb", "a\nb"], "a\nb", "b\na"),
        (["ok\nusing /tmp/xKqPz", "ok\nusing /tmp/WmmRt"], "ok\nusing /tmp/abcde", "ok\nALARM"),
        (["12:00:01 t=5 in 2 ms"] * 2, "12:00:09 t=5 in 31 ms", "12:00:01 t=-5 in 2 ms"),
        (["pulse 25 ms, 0 dropped"] * 2, "pulse 25 ms, 1 dropped", "pulse 2 ms, 0 dropped"),
    ],
)
def test_what_differs_between_clean_runs_is_no_change(clean, same, changed):
    usual = UsualOutput(clean)
    differs = [
        bool(usual.extra(each) or usual.missing(each) or usual.is_reordered(each)) for each in (same, changed)
    ]
    assert differs == [False, True]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_accepted_lines_as_people_write_them(tmp_path, encoding):
    lines = ["# known", "version 1", " hung in poll_gps at /dev/gps: on poll nth=1 do delay 60000 # fine", ""]
    lines.append("EXIT STATUS CHANGED  on read nth=1 do errno EAGAIN")
    (file := tmp_path / "accepted").write_bytes("\r\n".join(lines).encode(encoding))
    file.write_bytes(with_lines(file, ["data_lost: on fsync nth=1 do errno EIO"]))
    hung, changed, lost = read_accepted(file)
    (longer,), (other,) = (check_scenario(f"on poll nth={n} do delay 90000").rules for n in (1, 2))
    assert (changed.verdict, lost.verdict, hung.covers("hung", "poll_gps", "/dev/gps", longer)) == (
        "exit_changed",
        "data_lost",
        True,
    )
    assert not any(
        hung.covers(*each)
        for each in (
            ("hung", "poll_gps", "/dev/other", longer),
            ("hung", "main", "/dev/gps", longer),
            ("crashed", "poll_gps", "/dev/gps", longer),
            ("hung", "poll_gps", "/dev/gps", other),
        )
    )


@pytest.mark.parametrize(
    ("line", "complaint"),
    [("version 2", "its version"), ("on read do eof", "expected one of"), ("hung: on raed do eof", "'raed'")],
)
def test_a_bad_accepted_line_is_named(tmp_path, line, complaint):
    (tmp_path / "accepted").write_text(f"\n{line}\n")
    with pytest.raises(WorkbenchError, match=f"line 2: .*{complaint}"):
        read_accepted(tmp_path / "accepted")
