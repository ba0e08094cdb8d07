"""Finds the tests of a Makefile that runs CMake or Meson, as most ports to QNX do."""

import asyncio
import os
import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

from qnx_workbench.builds.job import Job
from qnx_workbench.builds.outputs.artifacts import suitable_binary
from qnx_workbench.builds.project.files import read_start
from qnx_workbench.builds.project.tree import MAX_SEARCHED_FOLDERS, OUTPUT_FOLDER
from qnx_workbench.builds.systems import meson_tests
from qnx_workbench.builds.systems.cmake import ctest
from qnx_workbench.builds.systems.cmake.recipe import CMAKE_CACHE
from qnx_workbench.builds.systems.make.recipe import MakeRecipe
from qnx_workbench.builds.systems.meson_tests import INFO_FOLDER
from qnx_workbench.elf.binaries import is_loadable
from qnx_workbench.model.builds import DeclaredTest

_MAKEFILE = re.compile(r"(GNU)?[Mm]akefile.*|.*\.ma?k")
_OTHERS_FOLDER = re.compile(rf"\..*|{OUTPUT_FOLDER}|build-(qnx|linux).*-(x86_64|aarch64le).*")


async def list_tests(job: Job, recipe: MakeRecipe) -> list[DeclaredTest]:
    """Returns the tests of each configured folder below the Makefile whose programs are for this platform."""
    if not await asyncio.to_thread(_runs_another_system, job):
        return []
    found: dict[Path, list[DeclaredTest]] = {}
    for folder in await asyncio.to_thread(_configured_folders, recipe.directory):
        is_meson = (folder / INFO_FOLDER).is_dir()
        tests = await (meson_tests.list_tests(job, folder) if is_meson else ctest.list_tests(job, folder))
        if await asyncio.to_thread(_are_for_the_target, job, tests):
            found[folder] = tests
    return [
        _with_prefix(test, f"{folder.relative_to(recipe.directory)}/" * (len(found) > 1))
        for folder, tests in found.items()
        for test in tests
    ]


def _runs_another_system(job: Job) -> bool:
    """Otherwise a configured folder is one that this build has not brought up to date."""
    rules = (read_start(path) for path in job.inputs.build_files if _MAKEFILE.fullmatch(path.name))
    return any(re.search(r"^[^#\n]*\b(cmake|meson)\b", text, re.IGNORECASE | re.MULTILINE) for text in rules)


def _configured_folders(directory: Path) -> list[Path]:
    found = []
    for folder, below, files in islice(os.walk(directory), MAX_SEARCHED_FOLDERS):
        is_configured = CMAKE_CACHE in files or INFO_FOLDER in below
        found += [Path(folder)] if is_configured else []
        below[:] = sorted(name for name in below if not (is_configured or _OTHERS_FOLDER.fullmatch(name)))
    return found


def _are_for_the_target(job: Job, tests: list[DeclaredTest]) -> bool:
    words = dict.fromkeys(Path(word) for test in tests for word in test.argv if word.startswith("/"))
    programs = (path for path in words if job.host.workspace.allows(path) and is_loadable(path))
    return any(suitable_binary(path, job.site.toolchain) for path in programs)


def _with_prefix(test: DeclaredTest, prefix: str) -> DeclaredTest:
    return replace(test, name=prefix + test.name, after=tuple(prefix + name for name in test.after))
