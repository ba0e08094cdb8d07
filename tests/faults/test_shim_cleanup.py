"""What is at a replay's path once the shim has ended."""

import os
import subprocess

import pytest

from tests.support.fixtures.shim import STRICT
from tests.support.needs import PROJECT, need


def rename_onto(path):
    path.with_name("new").write_text("a driver's")
    path.with_name("new").rename(path)


def make_fifo(path):
    path.unlink()
    os.mkfifo(path)


def write_into(path):
    path.chmod(0o600)
    path.write_text("a driver's")


@pytest.mark.parametrize("arrive", [None, rename_onto, make_fifo, write_into])
def test_the_end_of_a_replay_removes_only_its_own_placeholder(by_hand, tmp_path, arrive):
    path, trace = tmp_path / "device", tmp_path / "trace"
    path.write_text("recorded")
    assert by_hand.around(path, "cat", path, options=("-T", trace)).stdout == b"recorded"
    path.unlink()
    shim = by_hand.serve(path, "-R", trace)
    if arrive:
        arrive(path)
    shim.terminate()
    assert shim.wait() == 0
    assert path.exists() == bool(arrive)


def test_the_example_sensor_removes_only_its_own_link(compiled, tmp_path):
    sensor = compiled("lone-sensor", need("gcc"), *STRICT, PROJECT / "native/examples/thermostat/sensor.c")
    path = tmp_path / "sensor"
    with subprocess.Popen([sensor, path], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        rename_onto(path)
        process.terminate()
    assert path.read_text() == "a driver's"
