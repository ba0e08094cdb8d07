"""Gives a variant's flags to every compiler that make runs, whatever the Makefile does with CFLAGS."""

import asyncio
import contextlib
import hashlib
import os
import re
import shlex
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from qnx_workbench.builds.job import Job
from qnx_workbench.builds.project.files import read_start
from qnx_workbench.builds.project.tree import MAX_SEARCHED_FOLDERS
from qnx_workbench.builds.systems.cmake import variant as cmake
from qnx_workbench.builds.systems.cmake.recipe import CMAKE_CACHE
from qnx_workbench.builds.systems.make import makefiles
from qnx_workbench.builds.systems.make.recipe import MakeRecipe
from qnx_workbench.builds.variants import VariantFlags
from qnx_workbench.host.files import provide_script
from qnx_workbench.model.errors import invalid_argument

_HOST_COMPILERS = ("gcc", "cc", "g++", "c++", "clang", "clang++")
_RUNS_CMAKE = re.compile(r"\bcmake(?![\w/.-])")
_HERE = Path(__file__).parent


@dataclass(frozen=True)
class VariantWrappers:
    """The scripts that add one variant's flags. Paths are those of the site."""

    folder: str
    cmake_script: str

    @property
    def search_path(self) -> str:
        """The start of a PATH on which the platform's compilers, and cmake, are wrapped."""
        return f"{self.folder}/bin"

    def wrap(self, driver: Sequence[str]) -> tuple[str, ...]:
        return f"{self.folder}/with-variant", *driver


async def provide_wrappers(job: Job) -> VariantWrappers | None:
    """Puts the wrappers of the job's variant at the site, if it has a variant."""
    site, toolchain, flags = job.site, job.site.toolchain, job.variant
    if not flags.suffix:
        return None
    names = {Path(driver[0]).name for driver in (toolchain.cc, toolchain.cxx) if driver}
    if site.target_name:
        names |= {"cc", "gcc"}
    elif not toolchain.is_cross:  # In a cross build, these make tools for the host.
        names |= set(filter(job.host.which, _HOST_COMPILERS))
    files = await asyncio.to_thread(_scripts, flags, names, has_cmake=bool(job.host.which("cmake")))
    key = hashlib.sha256(ascii([sorted(files.items()), site.path(Path("/"))]).encode()).hexdigest()[:12]
    folder = job.host.locations.cache / "make" / f"variant-{key}"
    wrappers = VariantWrappers(site.path(folder), site.path(folder / cmake.script_name(flags)))
    start = f"#!/bin/sh\nfolder={shlex.quote(wrappers.folder)}\nscript={shlex.quote(wrappers.cmake_script)}\n"
    for name, text in files.items():
        content = text if name.endswith(".cmake") else start + text
        await asyncio.to_thread(provide_script, folder / name, content)
    await site.send([folder / name for name in files])
    return wrappers


def _scripts(flags: VariantFlags, compilers: set[str], *, has_cmake: bool) -> dict[str, str]:
    linking = dict.fromkeys((*flags.compile_flags, *flags.link_flags, *flags.libraries))
    wrapper = (
        f'compile() {{ exec "$@" {shlex.join(flags.compile_flags)}; }}\n'
        f'link() {{ exec "$@" {shlex.join(linking)}; }}\n{(_HERE / "with_variant.sh").read_text()}'
    )
    files = dict.fromkeys(("with-variant", *(f"bin/{name}" for name in compilers)), wrapper)
    files[cmake.script_name(flags)] = cmake.script(flags)
    return files | ({"bin/cmake": (_HERE / "with_variant_cmake.sh").read_text()} if has_cmake else {})


def recursive_options(flags: VariantFlags, rules: str) -> tuple[dict[str, str], list[str]]:
    """Returns the environment and the variables that give `flags` to QNX's rules, which end with them.

    Those rules run qcc by its full path. A variable on the command line would lose what the project adds to
    it, and one in the environment is lost if the project assigns it.
    """
    environment, variables = {}, []
    linking = tuple(dict.fromkeys((*flags.link_flags, *flags.libraries)))
    for name, words in (("CCOPTS", flags.compile_flags), ("LDOPTS", linking)):
        if words and makefiles.assignments(rules, name):
            variables.append(f"{name}={' '.join([*makefiles.assigned_words(rules, name), *words])}")
        elif words:
            environment[name] = " ".join(words)
    return environment, variables


@contextlib.asynccontextmanager
async def in_cmake_folders(
    job: Job, recipe: MakeRecipe, rules: str, wrappers: VariantWrappers | None
) -> AsyncIterator[None]:
    """Gives the variant to the CMake folders that the Makefile builds in, for as long as make runs.

    The folders are the Makefile's, and so the user's. CMake compiles again whatever had other flags.
    """
    runs_cmake = _RUNS_CMAKE.search(rules)
    if runs_cmake and wrappers and job.site.target_name:
        problem = (
            f"the Makefile runs CMake on {job.site.target_name}, where its folders would keep the variant"
        )
        raise invalid_argument("variant", problem, "Name the folder that has the CMakeLists.txt.")
    if job.site.target_name or not runs_cmake:
        yield
        return

    async def set_script(script: str) -> None:
        for folder, now in await asyncio.to_thread(_cmake_folders, recipe.directory):
            if now != script:
                setting = f"-D{cmake.INCLUDE}={script}" if script else f"-U{cmake.INCLUDE}"
                await job.ask("cmake", setting, str(folder))

    await set_script(wrappers.cmake_script if wrappers else "")
    try:
        yield
    finally:
        await set_script("")


def _cmake_folders(directory: Path) -> list[tuple[Path, str]]:
    """Returns each configured folder that has a variant's script of ours, or none, with that. It blocks."""
    found = []
    for folder, below, files in islice(os.walk(directory), MAX_SEARCHED_FOLDERS):
        below[:] = [name for name in below if name not in (".git", "CMakeFiles")]
        if CMAKE_CACHE in files:
            script = cmake.cached_values(read_start(Path(folder, CMAKE_CACHE))).get(cmake.INCLUDE, "")
            # A script inside the folder belongs to a build with CMake itself.
            if not script or (cmake.is_script(script) and not Path(script).is_relative_to(folder)):
                found.append((Path(folder), script))
    return found
