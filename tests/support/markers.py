"""Marks the tests that need sshd, QEMU, FUSE, a browser or Node, and fails any that uses one unmarked.

A test gets a marker from the fixtures that it uses. Only one that reaches such a program in another way
needs `@pytest.mark.NAME`. pyproject.toml registers the markers.
"""

from pathlib import Path

import pytest

MARKER_OF_FIXTURE = {"sshd_factory": "sshd", "guest_base": "qemu", "fuse": "fuse"}
# By the start of a program's name, up to its first hyphen.
MARKER_OF_PROGRAM = {"sshd": "sshd", "qemu": "qemu", "chromium": "browser", "node": "node"}

_running_test = None


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture, marker in MARKER_OF_FIXTURE.items():
            if fixture in item.fixturenames:
                item.add_marker(marker)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    global _running_test
    _running_test = item


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    # The workbench starts FUSE with no help from a test, but first puts the shim in `local`'s scratch folder.
    temporary = item.funcargs.get("environment", {}).get("TMPDIR")
    if temporary and any(Path(temporary).glob("*/bin/qnx-workbench-shim-*")):
        require_marker("fuse", "the shim on this machine")
    return result


def require_marker_for(program):
    if marker := MARKER_OF_PROGRAM.get(program.partition("-")[0]):
        require_marker(marker, program)


def require_marker(marker, used):
    if _running_test and not _running_test.get_closest_marker(marker):
        pytest.fail(f"This test uses {used}. Add @pytest.mark.{marker} to it.", pytrace=False)
