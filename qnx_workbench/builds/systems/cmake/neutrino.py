"""Has CMake use native/neutrino, whichever compiler a preset or a toolchain file chooses."""

import re
import shlex
from pathlib import Path

from qnx_workbench.builds.job import HostNeutrino, Job

_FILE = "qnx-workbench-neutrino.cmake"
_VARIABLE = "CMAKE_PROJECT_INCLUDE_BEFORE"


def is_set_in(cache: str) -> bool:
    """Whether the text of a CMakeCache.txt uses the library."""
    return bool(re.search(rf"^{_VARIABLE}:.*/{re.escape(_FILE)}$", cache, re.MULTILINE))


async def prepare_arguments(job: Job, build_dir: Path, cache: str) -> list[str]:
    """Returns what configuring needs so as to use the job's library or none, and writes the file it names."""
    if not job.neutrino:
        return [f"-U{_VARIABLE}"] if is_set_in(cache) else []
    # A new time stamp would have the project configured again.
    if await job.site.read(build_dir, _FILE) != (text := _script(job.neutrino)):
        await job.site.write(build_dir / _FILE, text)
    return [f"-D{_VARIABLE}={job.site.path(build_dir / _FILE)}"]


def quoted(value: str) -> str:
    """Returns `value` as one argument in CMake's language."""
    return '"' + re.sub(r'([\\"$])', r"\\\1", value) + '"'


def _script(library: HostNeutrino) -> str:
    options = [*library.compile_flags, *(f"$<$<COMPILE_LANGUAGE:C>:{flag}>" for flag in library.c_flags)]
    headers = [flag.removeprefix("-isystem") for flag in library.compile_flags if flag.startswith("-isystem")]
    last = quoted(" " + shlex.join(library.link_flags))
    return f"""\
if(NOT QNX_WORKBENCH_NEUTRINO)
  set(QNX_WORKBENCH_NEUTRINO ON)
  add_compile_options({" ".join(map(quoted, options))})
  string(APPEND CMAKE_C_STANDARD_LIBRARIES {last})
  string(APPEND CMAKE_CXX_STANDARD_LIBRARIES {last})
  list(APPEND CMAKE_INCLUDE_PATH {" ".join(map(quoted, headers))})
  list(APPEND CMAKE_LIBRARY_PATH {quoted(library.folder)})
endif()
"""
