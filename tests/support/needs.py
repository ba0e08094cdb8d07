"""Skips tests that need what this machine lacks. With NO_SKIPS=1, as in CI, they fail instead."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.markers import require_marker_for

PROJECT = Path(__file__).resolve().parents[2]
RECORDED = Path(os.environ.get("QNX_RECORDED_DIR") or PROJECT.parent / "shared" / "recorded")


def lacking(reason):
    if os.environ.get("NO_SKIPS"):
        pytest.fail(f"{reason}, and skips are forbidden", pytrace=False)
    pytest.skip(reason)


def need(program):
    """Returns the program's path, and skips the test if it is not installed."""
    require_marker_for(program)
    path = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    return path or lacking(f"{program} is not installed")


def recorded(name=""):
    """Returns the path of output recorded on QNX. Other people own it, so it is not in the project."""
    if not RECORDED.is_dir():
        pytest.skip("QNX_RECORDED_DIR names no folder; see docs/development/recorded-output.md")
    return RECORDED / name
