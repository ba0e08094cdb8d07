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
from qnx_workbench.host.files import provide_script

EMULATOR = "CMAKE_CROSSCOMPILING_EMULATOR"
LISTER = "list_cases.sh"
LISTED_CASE = re.compile(r"QnxWorkbench\.Cases((?:[0-9a-f]{2})*)_")
"""The one case that the script lists. Its digits are the words that choose cases, each ended by a NUL."""

_DISCOVERS = r"^[^#]*(gtest|catch|doctest)_discover_tests *\("
# A port often keeps its Makefile apart from the project, so only the command shows where that is.
_WRAPPER = """#!/bin/sh
for word do
    case $word in -E|-P|--build|--install|--workflow) break ;; esac
    if [ -f "${{word#-S}}/CMakeLists.txt" ] &&
        grep -rqiE --include=CMakeLists.txt --include='*.cmake' -e {discovers} -- "${{word#-S}}"
    then
        exec {cmake} {setting} "$@"
    fi
done
exec {cmake} "$@"
"""


async def discovery_arguments(job: Job) -> list[str]:
    """Returns what configuring needs if the project discovers tests. A toolchain file's own emulator wins."""

    def provide() -> list[str]:
        lines = (line for path in job.inputs.build_files for line in read_start(path).lower().split("\n"))
        is_needed = any("_discover_tests" in line and re.match(_DISCOVERS, line) for line in lines)
        return [_setting(job)] if is_needed else []

    return await asyncio.to_thread(provide) if _builds_for_another_system(job) else []


async def wrap_cmake(job: Job) -> Path | None:
    """Returns a folder for the PATH of make, with a cmake that adds `discovery_arguments` where needed."""
    if not (_builds_for_another_system(job) and (cmake := job.host.which("cmake"))):
        return None

    def provide() -> Path:
        words = {"cmake": str(cmake), "setting": _setting(job), "discovers": _DISCOVERS}
        return _provide(job, "cmake", _WRAPPER.format_map({name: shlex.quote(words[name]) for name in words}))

    return (await asyncio.to_thread(provide)).parent


def _builds_for_another_system(job: Job) -> bool:
    return job.site.toolchain.is_cross and not job.site.target_name


def _setting(job: Job) -> str:
    return f"-D{EMULATOR}={_provide(job, LISTER, Path(__file__).with_name(LISTER).read_text())}"


def _provide(job: Job, name: str, text: str) -> Path:
    key = hashlib.sha256(os.fsencode(text)).hexdigest()[:12]
    path = job.host.locations.cache / "make" / f"discovery-{key}" / name
    provide_script(path, text)
    return path
