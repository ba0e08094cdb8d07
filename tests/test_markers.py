"""The markers that say what a test needs, and the guard that keeps them true."""

import subprocess
import sys

from tests.support.needs import PROJECT

SAMPLE = """
import pytest
from tests.support.needs import need

@pytest.fixture
def sshd_factory(): pass

@pytest.fixture
def board(sshd_factory): pass

def test_through_a_fixture(board): assert False

@pytest.mark.browser
def test_marked_by_hand(): assert False

def test_unmarked(): need("qemu-system-x86_64")

@pytest.fixture
def environment(tmp_path): return {"TMPDIR": tmp_path}

def test_unmarked_with_a_shim(environment, tmp_path):
    (tmp_path / "scratch/bin").mkdir(parents=True)
    (tmp_path / "scratch/bin/qnx-workbench-shim-0").touch()
"""


def test_fixtures_give_markers_and_an_unmarked_test_is_told_which_to_add(tmp_path):
    (tmp_path / "test_sample.py").write_text(SAMPLE)
    options = ["--disable-plugin-autoload", "-p", "tests.support.markers", "-m", "not sshd and not browser"]
    argv = [sys.executable, "-m", "pytest", *options, tmp_path]
    said = subprocess.run(argv, cwd=PROJECT, capture_output=True, text=True).stdout
    assert "2 failed, 2 deselected" in said
    assert "This test uses qemu-system-x86_64. Add @pytest.mark.qemu to it." in said
    assert "Add @pytest.mark.fuse to it." in said
