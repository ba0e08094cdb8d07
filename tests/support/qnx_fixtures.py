"""The whole QNX path behind a real sshd: the stand-ins for the SDP, the userland and dumper together."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import PROJECT, need

RUNNER = PROJECT / "native/runner"
STANDIN = PROJECT / "tests/standins/dumper"
TRACER = (
    "trace_linux",
    "core_linux",
    "small_core_linux",
    "notes_linux",
    "procfs_linux",
    "registers_linux",
    "release_linux",
    "room_linux",
    "signals",
    "frames",
    "portable",
)
REWRITE = """#!/bin/sh
PATH=/usr/bin:/bin
{python} -IS qnx_cores.py "$1" "$1.qnx" || exit
case $2 in *.gz) gzip -1 < "$1.qnx" > "$1.gz"; mv "$1.gz" "$1.qnx";; esac
chmod 640 "$1.qnx"; mv "$1.qnx" "$2"
"""


class Dumper:
    """`cores` is its -d directory. tests/standins/dumper/dumper.c lists the ways that `set` takes."""

    def __init__(self, folder):
        self.folder = folder
        self.cores = folder / "cores"

    def set(self, way, on=True):
        if on:
            (self.folder / way).touch(0o644)
        else:
            (self.folder / way).unlink(missing_ok=True)


@pytest.fixture(scope="session")
def dumper_programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dumper")
    gcc = [need("gcc"), "-Wall", "-Wextra", "-Werror"]
    tracer = [RUNNER / f"{name}.c" for name in TRACER]
    subprocess.run([*gcc, f"-I{RUNNER}", STANDIN / "dumper.c", *tracer, "-o", folder / "dumper"], check=True)
    subprocess.run([*gcc, "-shared", "-fPIC", STANDIN / "preload.c", "-o", folder / "preload.so"], check=True)
    return folder


@pytest.fixture
def qnx_dumper(qnx_userland, dumper_programs):
    dumper = Dumper(qnx_userland.directory / "dumper-state")
    shutil.copytree(dumper_programs, dumper.folder)
    shutil.copy(PROJECT / "tests/support/qnx_cores.py", dumper.folder)
    python = "/usr/bin/python3" if Path("/usr/bin/python3").exists() else os.path.realpath(sys.executable)
    (dumper.folder / "rewrite").write_text(REWRITE.format(python=python))
    for path in (dumper.folder, *dumper.folder.iterdir()):
        path.chmod(0o755)
    for name in ("cores", "events", "paths", "requests"):
        (dumper.folder / name).mkdir()
        (dumper.folder / name).chmod(0o777)
    (qnx_userland.directory / "dumper").symlink_to(dumper.folder / "dumper")
    qnx_userland.serve("dumper", f"dumper -d {dumper.cores}")
    dumper.set("running")
    yield dumper
    dumper.set("holds", on=False)


@pytest.fixture
def qnx_target_sshd(sshd_factory, qnx_userland, qnx_dumper):
    dumping = {"STANDIN_DUMPER": str(qnx_dumper.folder), "LD_PRELOAD": str(qnx_dumper.folder / "preload.so")}
    return sshd_factory(path=[qnx_userland.directory], env=qnx_userland.environment | dumping)


@pytest.fixture
def qnx_target(sdp, qnx_target_sshd, register_sshd):
    """The name of a QNX target, on a host that has the SDP."""
    return register_sshd(qnx_target_sshd, "qnx", os="qnx")
