"""What CMake, Meson and autotools share: their folders, their compilers, and their care for old files."""

import asyncio
import contextlib
import json
import os
import re
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from qnx_workbench.builds.flags import Flag, FlagChecker
from qnx_workbench.builds.host_libraries.slog2 import provide_slog2
from qnx_workbench.builds.job import Job
from qnx_workbench.builds.outputs.artifacts import suitable_binary
from qnx_workbench.builds.outputs.outdated import Edits
from qnx_workbench.builds.project.files import OBJECT_SUFFIXES, digest_together, fingerprint
from qnx_workbench.builds.project.tree import find_objects
from qnx_workbench.builds.systems.arguments import DEFAULT_JOBS
from qnx_workbench.builds.systems.protocol import Recipe
from qnx_workbench.builds.variants import VariantFlags, variant_flags
from qnx_workbench.elf.binaries import is_loadable
from qnx_workbench.host.dates import date_back, restore_date
from qnx_workbench.host.tasks import in_thread_to_the_end
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.platforms.toolchain import GnuTools, Toolchain

_TARGET_JOBS = 2
_RECORD_VERSION = 1
_WORDS = re.compile(r"[\w+=,.:@% /-]*", re.ASCII)
# Meson fetches a subproject that is a git submodule whatever its wrap mode says.
_ENVIRONMENT = {"GIT_ALLOW_PROTOCOL": "none"}


@dataclass(frozen=True, kw_only=True)
class ConfiguredRecipe(Recipe):
    """A recipe of a system that configures a folder, and then builds in it."""

    build_dir: Path | None
    """None leaves the choice to the workbench."""
    is_kept: bool
    """Somebody else configured `build_dir`, so its compiler and its settings stay."""
    cflags: tuple[Flag, ...]
    ldflags: tuple[Flag, ...]


@dataclass(frozen=True)
class Record:
    """A file that marks a folder as the workbench's, and holds the last configuration that worked there."""

    job: Job
    path: Path

    async def load(self) -> dict[str, Any]:
        with contextlib.suppress(ValueError):
            stored = json.loads(await self.job.site.read(self.path.parent, self.path.name))
            if isinstance(stored, dict) and stored.pop("version", None) == _RECORD_VERSION:
                return stored
        return {}

    async def save(self, fields: Mapping[str, object]) -> None:
        await self.job.site.write(self.path, json.dumps({"version": _RECORD_VERSION, **fields}, indent=1))


def check_value(name: str, text: str, checker: FlagChecker, *, is_path: bool = False) -> Flag:
    """Checks the value of an option: plain words, or else a path in the workspace."""
    if is_path or text.startswith(("/", "./")) or ".." in text.split("/"):
        return Flag("", checker.path(text))
    if not _WORDS.fullmatch(text):
        hint = "Use letters, digits, spaces and +=,.:@%-/ or set it in the project's own files."
        raise invalid_argument(checker.field, f"{name} cannot be {text[:200]!r}", hint)
    return Flag(text)


def choose_folder(job: Job, recipe: ConfiguredRecipe, tag: str) -> Path:
    """Returns the folder that the call names, or else the workbench's, whose name has the system's `tag`."""
    suffix = flags_of_variant(job, recipe).suffix
    if recipe.is_kept and job.site.target_name:
        problem = f"{recipe.build_dir} was configured on this host, but {job.site.target_name} must build"
        raise invalid_argument("path", problem, "Name a project's folder that has not been configured.")
    return recipe.build_dir or own_folder(job, recipe, f"-{tag}{suffix}")


def own_folder(job: Job, recipe: Recipe, suffix: str) -> Path:
    """Returns a build folder of the workbench's, which is named after the job's platform."""
    toolchain = job.site.toolchain
    name = f"build-{toolchain.os}{toolchain.folder_tag}-{toolchain.arch}{suffix}"
    return job.host.workspace.resolve(name, "build_dir", base=recipe.directory)


def jobs_option(job: Job) -> str:
    return f"-j{_TARGET_JOBS if job.site.target_name else DEFAULT_JOBS}"


def flags_of_variant(job: Job, recipe: Recipe) -> VariantFlags:
    return variant_flags(recipe.variant, with_gnu_drivers(job.site.toolchain))


def with_gnu_drivers(toolchain: Toolchain) -> Toolchain:
    """Returns the toolchain with the SDP's own gcc and g++ for qcc, which Meson and libtool do not know."""
    programs = toolchain.gnu.programs if toolchain.gnu and toolchain.os == "qnx" else {}
    if "gcc" not in programs:
        return toolchain
    return replace(toolchain, cc=(programs["gcc"],), cxx=(programs["g++"],) if "g++" in programs else None)


def compilers(job: Job) -> dict[str, tuple[str, ...]]:
    """Returns the commands for `c` and, if the site has one, for `cpp`, with the job's library."""
    toolchain = with_gnu_drivers(job.site.toolchain)
    drivers = {name: driver for name, driver in (("c", toolchain.cc), ("cpp", toolchain.cxx)) if driver}
    return {name: job.neutrino.wrap(driver) if job.neutrino else driver for name, driver in drivers.items()}


def package_search(gnu: GnuTools, *, has_own: bool) -> tuple[list[str], str]:
    """Returns pkg-config's folders for a cross build, and what it must put before the paths in them.

    It would put that before the paths of the call's own packages too. So those replace the SDP's.
    """
    if has_own and gnu.sysroot:
        return [os.devnull], ""
    return [str(folder) for folder in gnu.package_folders], str(gnu.sysroot or "")


async def build_environment(job: Job, recipe: ConfiguredRecipe) -> dict[str, str]:
    """Returns what every command of the build gets, so that it finds the workbench's libraries."""
    environment = _ENVIRONMENT | (await provide_slog2(job)).environment
    if job.neutrino and recipe.is_kept:
        wrappers = job.neutrino.search_path(replaces_host_compilers=False)
        environment["PATH"] = f"{wrappers}:{job.site.variable('PATH')}"
    return environment


async def has_other_objects(job: Job) -> bool:
    """Whether a kept folder's objects were compiled with another native/neutrino than the job's, or none."""
    assert job.folder
    record = Record(job, job.folder / ".qnx-workbench-neutrino.json")
    key = job.neutrino and job.neutrino.key
    if differs := (await record.load()).get("key") != key:
        await record.save({"key": key})
    return differs


async def ignore_in_git(job: Job, folder: Path) -> None:
    if not await job.site.read(folder, ".gitignore"):
        await job.site.write(folder / ".gitignore", "*\n")


def digest_of(job: Job, endings: tuple[str, ...]) -> str:
    """Returns one digest for the inputs whose paths have these endings. It blocks."""
    stamps = ((path, stamp) for path, stamp in job.inputs.stamps.items() if path.endswith(endings))
    return digest_together({path: fingerprint(path, stamp) for path, stamp in stamps})


@contextlib.asynccontextmanager
async def compiling_old_objects(job: Job, edits: Edits) -> AsyncIterator[None]:
    """Dates back the objects of changed sources while a build runs, as rules and dates may miss them."""
    assert job.folder
    folders = [] if job.site.target_name else [job.folder]

    def date_objects_back() -> None:
        objects = (path for path in find_objects(folders) if path.suffix in OBJECT_SUFFIXES)
        for path in filter(edits.may_be_older, objects):
            # libtool's rules go by the .lo file that stands for an object.
            beside = (folder / f"{path.stem}.lo" for folder in path.parents[:2])
            for dated in filter(date_back, [path, *filter(Path.is_file, beside)]):
                undo.callback(restore_date, dated)

    with contextlib.ExitStack() as undo:
        await in_thread_to_the_end(date_objects_back)
        yield


async def check_platform_of_kept(job: Job, binaries: Iterable[Path], hint: str) -> None:
    """Raises if a folder that somebody else configured has made programs for another platform only."""
    toolchain, made = job.site.toolchain, await asyncio.to_thread(list, filter(is_loadable, binaries))
    if made and not await asyncio.to_thread(any, (suitable_binary(path, toolchain) for path in made)):
        assert job.folder
        message = f"{job.host.workspace.shorten(job.folder)} is not configured for {toolchain.title}."
        raise WorkbenchError("arch_mismatch", message, hint)
