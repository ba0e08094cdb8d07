"""Has CMake build a variant, whatever flags a preset, a toolchain file or the project sets."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from qnx_workbench.builds.job import Job
from qnx_workbench.builds.systems.cmake import neutrino
from qnx_workbench.builds.systems.cmake.neutrino import quoted
from qnx_workbench.builds.variants import VariantFlags
from qnx_workbench.model.builds import Variant

INCLUDE = "CMAKE_PROJECT_INCLUDE"
BUILD_TYPES: dict[Variant | None, str] = {"debug": "Debug", "release": "Release"}

_SCRIPT = "qnx-workbench-variant"
_SETTINGS_FILE = "qnx-workbench-settings.cmake"
_ENTRY = re.compile(r'^"?([^#/"\n:][^"\n:]*)"?:([A-Z]+)=(?:\'(.*)\'|(.*?))\r?$', re.MULTILINE)
_SEARCH_PATHS = ("CMAKE_PREFIX_PATH", "CMAKE_MODULE_PATH", "CMAKE_FIND_ROOT_PATH")
_GENERATOR = {"CMAKE_GENERATOR": "-G", "CMAKE_GENERATOR_PLATFORM": "-A", "CMAKE_GENERATOR_TOOLSET": "-T"}
# A project's own -O comes after every option that is given beforehand. CMake 3.19 can add one at the end.
_LEVEL_LAST = """\
  function(qnx_workbench_set_level folder)
    get_property(targets DIRECTORY "${folder}" PROPERTY BUILDSYSTEM_TARGETS)
    foreach(target IN LISTS targets)
      set_property(TARGET ${target} APPEND PROPERTY COMPILE_OPTIONS
                   "$<$<COMPILE_LANGUAGE:C,CXX>:SHELL:-g %s>")
    endforeach()
    get_property(folders DIRECTORY "${folder}" PROPERTY SUBDIRECTORIES)
    foreach(below IN LISTS folders)
      qnx_workbench_set_level("${below}")
    endforeach()
  endfunction()
  if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.19)
    cmake_language(DEFER CALL qnx_workbench_set_level "${CMAKE_CURRENT_SOURCE_DIR}")
  endif()
"""


def cached_values(cache: str) -> dict[str, str]:
    """Returns the variables in the text of a CMakeCache.txt."""
    return {name: enclosed or value for name, _, enclosed, value in _ENTRY.findall(cache)}


def script_name(flags: VariantFlags) -> str:
    return f"{_SCRIPT}{flags.suffix}.cmake"


def is_script(path: str) -> bool:
    return Path(path).name.startswith(_SCRIPT)


def is_configured_as(cache: str, flags: VariantFlags) -> bool:
    return Path(cached_values(cache).get(INCLUDE, "")).name == script_name(flags)


def script(flags: VariantFlags, includes: str = "") -> str:
    """Returns the file for CMAKE_PROJECT_INCLUDE. It first reads `includes`, that variable's own value."""
    options = (f"$<$<COMPILE_LANGUAGE:C,CXX>:{flag}>" for flag in flags.compile_flags)
    level = [flag for flag in flags.compile_flags if flag.startswith("-O")]
    libraries = quoted(" " + shlex.join(flags.libraries))
    earlier = "".join(f"include({quoted(path)})\n" for path in includes.split(";") if path)
    return f"""\
{earlier}if(NOT QNX_WORKBENCH_VARIANT)
  set(QNX_WORKBENCH_VARIANT ON)
  add_compile_options({" ".join(map(quoted, options))})
  add_link_options({" ".join(map(quoted, flags.link_flags))})
  string(APPEND CMAKE_C_STANDARD_LIBRARIES {libraries})
  string(APPEND CMAKE_CXX_STANDARD_LIBRARIES {libraries})
{_LEVEL_LAST % level[-1] if level else ""}endif()
"""


async def prepare_arguments(job: Job, build_dir: Path, includes: str) -> list[str]:
    """Returns what configuring needs for the job's variant, and writes the file that it names."""
    if not job.variant.suffix:
        return []
    path = build_dir / script_name(job.variant)
    # A new time stamp would have the project configured again.
    if await job.site.read(build_dir, path.name) != (text := script(job.variant, includes)):
        await job.site.write(path, text)
    return [f"-D{INCLUDE}={job.site.path(path)}"]


async def copy_settings(job: Job, cache: str, original: Path, build_dir: Path) -> tuple[list[str], str]:
    """Returns the arguments that configure `build_dir` as `original` is, and the text of their file.

    `cache` is the original's CMakeCache.txt.
    """
    text, values = "".join(_settings(cache, original)), cached_values(cache)
    await job.site.write(build_dir / _SETTINGS_FILE, text)
    generator = [option + values[name] for name, option in _GENERATOR.items() if values.get(name)]
    return [*generator, "-C", str(build_dir / _SETTINGS_FILE)], text


def _settings(cache: str, original: Path) -> Iterator[str]:
    for name, kind, enclosed, plain in _ENTRY.findall(cache):
        value = enclosed or plain
        # Such a place is most likely written to, unless it is a file, as Conan's toolchain is.
        is_output = Path(value).is_relative_to(original) and not (
            name in _SEARCH_PATHS or Path(value).is_file()
        )
        is_ours = neutrino.is_set_in(f"{name}:{kind}={value}") or is_script(value)
        if kind not in ("INTERNAL", "STATIC") and not (is_output or is_ours):
            yield f'set({quoted(name)} {quoted(value)} CACHE {kind.replace("UNINITIALIZED", "STRING")} "")\n'
