"""What a test run leaves on the machine, and what it may do to it."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.needs import PROJECT, need
from tests.support.waiting import is_alive, until

# A daemon, as QEMU and sshd make themselves, with a child of its own.
LEAVES_A_DAEMON = """
import os, subprocess, sys

def test_it():
    script = 'sleep 600 & echo $$ $!; exec sleep 600'
    daemon = subprocess.Popen(['setsid', '--fork', 'sh', '-c', script], stdout=subprocess.PIPE)
    print(os.getpid(), daemon.stdout.readline().decode(), flush=True)
    assert sys.stdin.readline() == 'pass\\n'
"""


@pytest.mark.parametrize(
    ("ending", "status"),
    [("pass", 0), ("fail", 1), ("first process", -9), ("process group", -9), ("process of the tests", 137)],
)
async def test_a_run_leaves_no_process_however_it_ends(tmp_path, ending, status):
    (tmp_path / "test_it.py").write_text(LEAVES_A_DAEMON)
    plain = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    variables = os.environ | plain | {"PYTHONPATH": str(PROJECT)}
    argv = [sys.executable, "-m", "pytest", "-qs", "-p", "tests.support.supervision"]
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, cwd=tmp_path, env=variables, stdin=pipe, stdout=pipe, process_group=0) as run:
        started = tests, _daemon, _child = [int(each) for each in run.stdout.readline().split()]
        assert all(map(is_alive, started))
        if victim := {"first process": run.pid, "process group": -run.pid, "process of the tests": tests}.get(
            ending
        ):
            os.kill(victim, signal.SIGKILL)
        else:
            os.write(run.stdin.fileno(), f"{ending}\n".encode())
        await until(lambda: not any(map(is_alive, started)))
        assert run.wait() == status


def test_no_program_can_take_a_real_time_priority():
    refused = subprocess.run([need("chrt"), "--fifo", "1", "true"], capture_output=True, env={"LC_ALL": "C"})
    assert b"Operation not permitted" in refused.stderr


def test_system_packages_are_not_installed_unasked(tmp_path):
    (tmp_path / "apt-get").write_text(f"#!/bin/sh\n: > {tmp_path}/called\n")
    (tmp_path / "apt-get").chmod(0o755)
    argv = [need("bash"), PROJECT / ".ci/system-packages", "demo"]
    said = subprocess.check_output(argv, env={"PATH": str(tmp_path)}, stdin=subprocess.DEVNULL, text=True)
    assert "demo --yes" in said and not (tmp_path / "called").exists()
