"""Lets a cross build get past gtest_discover_tests() and its like, which run each program to list its cases.

The build needs no target. A script answers for each program, and the cases are listed when they are run.
"""

import asyncio
import hashlib
import os
import re
import shlex
from pathlib import Path

from qnx_workbench.builds.job import Job
from qnx_workbench.builds.project.files import read_start
from qnx_workbench.host.files import write_atomically

EMULATOR = "CMAKE_CROSSCOMPILING_EMULATOR"
LISTER = "list_cases.sh"
LISTED_CASE = re.compile(r"QnxWorkbench\.Cases((?:[0-9a-f]{2})*)_")
"""The one case that the script lists. Its digits are the words that choose cases, each ended by a NUL."""

_DISCOVERS = re.compile(r"^[^#\n]*\b(gtest|catch|doctest)_discover_tests\s*\(", re.MULTILINE | re.IGNORECASE)
_WRAPPER = """#!/bin/sh
for word do
    case $word in -E|-P|--build|--install|--workflow|--version|--help*) exec {cmake} "$@" ;; esac
done
exec {cmake} {setting} "$@"
"""


async def discovery_arguments(job: Job) -> list[str]:
    """Returns what configuring needs if the project discovers tests. A toolchain file's own emulator wins."""
    if not job.site.toolchain.is_cross or job.site.target_name:
        return []

    def provide() -> list[str]:
        if not any(_DISCOVERS.search(read_start(path)) for path in job.inputs.build_files):
            return []
        return [f"-D{EMULATOR}={_provide(job, LISTER, Path(__file__).with_name(LISTER).read_text())}"]

    return await asyncio.to_thread(provide)


async def wrap_cmake(job: Job) -> Path | None:
    """Returns a folder for the PATH of a Makefile that runs CMake, if that needs `discovery_arguments`."""
    if not ((cmake := job.host.which("cmake")) and (arguments := await discovery_arguments(job))):
        return None
    text = _WRAPPER.format(cmake=shlex.quote(str(cmake)), setting=shlex.join(arguments))
    return (await asyncio.to_thread(_provide, job, "cmake", text)).parent


def _provide(job: Job, name: str, text: str) -> Path:
    key = hashlib.sha256(os.fsencode(text)).hexdigest()[:12]
    path = job.host.locations.cache / "make" / f"discovery-{key}" / name
    if not os.access(path, os.X_OK):
        write_atomically(path, os.fsencode(text))
        path.chmod(0o700)
    return path
