"""Builds with CMake, in a folder of the workbench's own or in one that the project brings."""

import asyncio
import contextlib
import glob
import json
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qnx_workbench.builds.flags import for_language, rendered
from qnx_workbench.builds.host_libraries.slog2 import Slog2, provide_slog2
from qnx_workbench.builds.job import Job
from qnx_workbench.builds.outputs.linking import LinkCommand, record_links
from qnx_workbench.builds.outputs.outdated import Edits, find_outdated, product_stamps
from qnx_workbench.builds.project.files import OBJECT_SUFFIXES, SOURCE_SUFFIXES, is_library
from qnx_workbench.builds.project.tree import STAGE_FOLDER, find_objects, walk_files
from qnx_workbench.builds.sites.site import Site
from qnx_workbench.builds.systems.cmake import ctest, neutrino, variant
from qnx_workbench.builds.systems.cmake.discovery import discovery_arguments
from qnx_workbench.builds.systems.cmake.file_api import (
    BINARY_TYPES,
    FILE_API,
    CMakeTarget,
    binaries_of,
    read_targets,
)
from qnx_workbench.builds.systems.cmake.presets import Preset, choose_preset, read_preset_files
from qnx_workbench.builds.systems.cmake.recipe import CMAKE_CACHE, CMakeRecipe
from qnx_workbench.builds.systems.configuring import ignore_in_git, jobs_option, own_folder
from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.dates import date_back, restore_date
from qnx_workbench.host.tasks import in_thread_to_the_end
from qnx_workbench.model.errors import invalid_argument

TOOLCHAIN_FILE = "qnx-workbench-toolchain.cmake"
# Present in a folder that the workbench configured first; it holds the last configuration that worked.
_RECORD = "qnx-workbench-configuration.json"
_RECORD_VERSION = 1
_EXPORT = "CMAKE_EXPORT_COMPILE_COMMANDS"
_LINKED_TYPES = (*BINARY_TYPES, "STATIC_LIBRARY")


async def choose_build_dir(job: Job, recipe: CMakeRecipe) -> Path:
    """The folder that the call names, or else the preset's if that suits, or else one of the workbench's.

    A variant never takes a preset's folder, or one that is configured as anything else.
    """
    toolchain, preset = job.site.toolchain, await _load_preset(job, recipe)
    if recipe.build_dir:
        if job.site.target_name and (recipe.build_dir / CMAKE_CACHE).exists():
            problem = f"{recipe.build_dir} was configured on this host, but {job.site.target_name} must build"
            raise invalid_argument("path", problem, "Name the project's folder, with no `build_dir`.")
        cache = await job.site.read(recipe.build_dir, CMAKE_CACHE) if recipe.variant else ""
        if not cache or variant.is_configured_as(cache, job.variant):
            return recipe.build_dir
    # A preset that is silent on compilers is the host's. Its folder must not be set to cross-compile.
    suits = preset and not job.site.target_name and (preset.chooses_compiler or not toolchain.is_cross)
    if (
        preset
        and suits
        and not recipe.variant
        and preset.binary_dir
        and job.host.workspace.allows(preset.binary_dir)
    ):
        return preset.binary_dir
    origin = (
        os.path.relpath(recipe.build_dir, recipe.directory) if recipe.build_dir else preset and preset.name
    )
    suffix = "-" + re.sub(r"[^\w.-]", "_", origin.lstrip("./") or "in-source") if origin else ""
    return own_folder(job, recipe, suffix + job.variant.suffix)


async def build_with_cmake(job: Job, recipe: CMakeRecipe) -> list[Path]:
    site, build_dir = job.site, job.folder
    assert build_dir
    slog2, preset = await provide_slog2(job), await _load_preset(job, recipe)
    goals = recipe.arguments.goals or (preset.targets if preset else ())
    configuration = await configuration_of(job, recipe)
    await _configure(job, recipe, preset, build_dir, slog2)
    if recipe.with_tests and (goals or await asyncio.to_thread(ctest.excludes_some, job)):
        names = [target["name"] for target in await read_targets(site, build_dir, configuration)]
        goals = (*(goals or ["all"]), *await ctest.run_by_tests(job, build_dir, names))
        recipe = replace(recipe, arguments=replace(recipe.arguments, goals=goals))
    argv, environment = _build_command(job, recipe, preset, build_dir)
    linked = [] if site.target_name else await read_targets(site, build_dir, configuration, _LINKED_TYPES)
    known = [target for target in linked if target["type"] in BINARY_TYPES]
    edits = await asyncio.to_thread(Edits, job.inputs)
    before = await asyncio.to_thread(product_stamps, binaries_of(known, build_dir))
    cwd, other = (recipe.directory, build_dir) if "--preset" in argv else (build_dir, recipe.directory)

    def date_old_files_back() -> None:
        """Has CMake compile what it would overlook. An old binary that it leaves is none of its goals."""
        objects = (path for path in find_objects([build_dir]) if path.suffix in OBJECT_SUFFIXES)
        old = [*filter(edits.is_overlooked, objects), *filter(edits.may_be_older, before)]
        for path in filter(date_back, old):
            undo.callback(restore_date, path)

    def date_shared_files_back() -> None:
        """Has every folder link again what the project puts in one place for all of them."""
        for path in binaries_of(linked, build_dir) if recipe.variant else ():
            if not path.resolve().is_relative_to(build_dir):
                date_back(path)

    with contextlib.ExitStack() as undo:
        if not site.target_name:
            await in_thread_to_the_end(date_shared_files_back)
            undo.callback(date_shared_files_back)
            await in_thread_to_the_end(date_old_files_back)
        await job.run(argv, cwd=cwd, env=slog2.environment | environment, also_in=[other])
    targets = await read_targets(site, build_dir, configuration)
    binaries = binaries_of(targets, build_dir, goals)
    await site.fetch(binaries, folders=[build_dir])
    # A library's link comes back from a target as a copy, beside the versioned files.
    for copy in [path for path in binaries if path.suffix == ".so" and not path.is_symlink()]:
        binaries += sorted(copy.parent.glob(f"{glob.escape(copy.name)}.*"))
    now = await asyncio.to_thread(product_stamps, binaries)
    if site.target_name:
        # Nothing was dated back there, and only CMake knows which headers an #if lets in.
        old = await find_outdated(job, edits, now, written=())
        job.outdated = [binary for binary in old if binary.source.endswith(SOURCE_SUFFIXES)]
    else:
        written = [path for path in now if now[path] != before.get(path)]
        job.outdated = await find_outdated(job, edits, now, written)
        await job.note_objects([build_dir])
    await asyncio.to_thread(_record_links, job, recipe, build_dir, binaries, targets)
    return binaries


async def configuration_of(job: Job, recipe: CMakeRecipe) -> str | None:
    return recipe.configuration or (
        preset.configuration if (preset := await _load_preset(job, recipe)) else None
    )


async def _load_preset(job: Job, recipe: CMakeRecipe) -> Preset | None:
    """Reads the call's preset with the environment that CMake will have, which the SDP has added to."""
    site = job.site
    if recipe.preset is None:
        return None
    environment, system = dict(site.toolchain.environment), "Linux"
    if site.target_name:
        system, *lines = (await job.ask("sh", "-c", "uname -s; env")).split("\n")
        environment |= {name: value for name, _, value in (line.partition("=") for line in lines)}
    environment |= (await provide_slog2(job)).environment
    # The build has been approved, and CMake is about to read these files wherever they are.
    files = await asyncio.to_thread(read_preset_files, recipe.directory, environment, lambda _: True)
    if files.unread:
        hint = "Create the file, set the variable that its name uses, or correct `include`."
        raise invalid_argument("preset", f"the presets include {files.unread[0]}, which does not exist", hint)
    return choose_preset(files, recipe.preset, environment, site.path, system)


def _build_command(
    job: Job, recipe: CMakeRecipe, preset: Preset | None, build_dir: Path
) -> tuple[list[str], dict[str, str]]:
    """The `cmake --build` command, and what it adds to the environment."""
    site, goals, options = job.site, recipe.arguments.goals, list(recipe.arguments.options)
    argv, environment, native = ["cmake", "--build", site.path(build_dir)], {}, []
    has_jobs = any(option.startswith("-j") for option in options)
    if not (has_jobs or (preset and preset.jobs)):
        options.append(jobs_option(job))
    if preset and preset.build_name and preset.binary_dir == build_dir:
        argv[2:] = ["--preset", preset.build_name]
    elif preset:
        goals, environment = goals or preset.targets, dict(preset.environment)
        options += preset.switches
        if preset.configuration and not recipe.configuration:
            options += ["--config", preset.configuration]
        options += [f"-j{preset.jobs}"] if preset.jobs and not has_jobs else []
        native = ["--", *preset.native_options] if preset.native_options else []
        if "PATH" in environment and not site.target_name:
            argv[0] = shutil.which("cmake", path=site.variable("PATH")) or "cmake"
    # `install` goes to the stage folder, to keep it from writing into the SDP or the system.
    is_confined = preset and preset.install_dir and job.host.workspace.allows(preset.install_dir)
    unconfined = recipe.arguments.goals or (preset.targets if preset and not is_confined else ())
    if any("install" in goal for goal in unconfined) and not recipe.arguments.sets("CMAKE_INSTALL_PREFIX"):
        environment["DESTDIR"] = site.path(build_dir / STAGE_FOLDER)
    return [*argv, *options, *(word for goal in goals for word in ("--target", goal)), *native], environment


def _record_links(
    job: Job, recipe: CMakeRecipe, build_dir: Path, binaries: list[Path], targets: list[CMakeTarget]
) -> None:
    commands: dict[Path, LinkCommand] = {}
    uses_ninja = (build_dir / "build.ninja").exists()
    for target in targets:
        fragments = (part["fragment"] for part in target.get("link", {}).get("commandFragments", ()))
        # Ninja links from the top of the build, and make from each target's own folder.
        folder = build_dir if uses_ninja else build_dir / target["paths"]["build"]
        with contextlib.suppress(ValueError):
            command = LinkCommand(shlex.split(" ".join(fragments)), folder)
            commands |= {path.resolve(): command for path in binaries_of([target], build_dir)}
    # A project often copies its plugins to where its program looks, and the file API does not tell of that.
    is_searched = job.inputs.libraries or any(target["type"] != "EXECUTABLE" for target in targets)
    files = walk_files(job.host.workspace, build_dir) if is_searched else ()
    copies = [path for path in files if is_library(path) and path.suffix != ".a"]
    record_links(job, dict.fromkeys((*binaries, *copies)), commands, [build_dir, recipe.directory])


async def _configure(
    job: Job, recipe: CMakeRecipe, preset: Preset | None, build_dir: Path, slog2: Slog2
) -> None:
    """Configures `build_dir`, unless its last configuration was the same."""
    site, toolchain = job.site, job.site.toolchain
    record = await site.read(build_dir, _RECORD)
    cache = await site.read(build_dir, CMAKE_CACHE)
    has_cache = bool(cache)
    is_named = build_dir in (recipe.build_dir, preset and preset.binary_dir)
    # What somebody has configured is theirs: it gains the call's variables and loses nothing.
    is_kept = has_cache and (is_named or not record)
    argv = ["cmake", "-S", site.path(recipe.directory), "-B", site.path(build_dir)]
    argv += [f"--preset={preset.name}"] if preset else []
    environment, copied = dict(slog2.environment), ""
    original: dict[str, str] = {}
    if recipe.build_dir and recipe.build_dir != build_dir:
        original = variant.cached_values(text := await site.read(recipe.build_dir, CMAKE_CACHE))
        copying, copied = await variant.copy_settings(job, text, recipe.build_dir, build_dir)
        argv += copying
    if recipe.toolchain_file:
        argv.append(f"-DCMAKE_TOOLCHAIN_FILE={site.path(recipe.toolchain_file)}")
    settings = toolchain.cmake_settings.items()
    toolchain_text = "".join(f"set({name} {neutrino.quoted(value)})\n" for name, value in settings)
    if not is_kept:
        if build_dir != recipe.directory:
            await ignore_in_git(job, build_dir)
        if toolchain.is_cross and not (
            original or recipe.toolchain_file or (preset and preset.chooses_compiler)
        ):
            await site.write(build_dir / TOOLCHAIN_FILE, toolchain_text)
            argv.append(f"-DCMAKE_TOOLCHAIN_FILE={site.path(build_dir / TOOLCHAIN_FILE)}")
        has_type = original.get("CMAKE_BUILD_TYPE") or (preset and preset.sets_build_type)
        if not recipe.arguments.sets("CMAKE_BUILD_TYPE") and (
            recipe.variant in variant.BUILD_TYPES or not has_type
        ):
            argv.append(f"-DCMAKE_BUILD_TYPE={recipe.configuration or 'Debug'}")
        environment |= _first_environment(site, slog2)
        argv += await discovery_arguments(job)
    # In the project's own folder the file would be one more for git to show.
    if build_dir != recipe.directory and not (is_kept and variant.cached_values(cache).get(_EXPORT)):
        argv.append(f"-D{_EXPORT}=ON")
    argv += _flag_arguments(site, recipe, slog2)
    argv += [f"-D{variable.render(site.path)}" for variable in recipe.arguments.variables]
    argv += await neutrino.prepare_arguments(job, build_dir, cache if is_kept else "")
    includes = (preset and preset.project_include) or original.get(variant.INCLUDE, "")
    argv += await variant.prepare_arguments(job, build_dir, "" if variant.is_script(includes) else includes)
    wanted = {"version": _RECORD_VERSION, "argv": argv, "environment": environment}
    wanted |= {"preset": preset.digest} if preset else {}
    wanted |= {"copied": copied} if copied else {}
    wanted_record = json.dumps(wanted | {"toolchain": toolchain_text}, indent=1)
    if has_cache and record == wanted_record and neutrino.is_set_in(cache) == bool(job.neutrino):
        return
    if not is_kept:
        # The cache would keep the old compiler, and variables that the call no longer sets.
        await site.remove(build_dir / CMAKE_CACHE)
        await site.write(build_dir / _RECORD, "{}")
    await site.write(build_dir / FILE_API / "query/client-qnx-workbench/codemodel-v2", "")
    report_progress(f"Configuring {job.host.workspace.shorten(build_dir)}")
    await job.run(argv, cwd=recipe.directory, env=environment)
    if not is_kept:
        await site.write(build_dir / _RECORD, wanted_record)


def _first_environment(site: Site, slog2: Slog2) -> dict[str, str]:
    """The variables that CMake reads only in a new folder. A toolchain file or a preset wins over them."""
    added = {"CFLAGS": site.path_flags, "CXXFLAGS": site.path_flags, "LDFLAGS": slog2.library_flags}
    flags = {name: f"{site.variable(name)} {_cache_value(own)}".strip() for name, own in added.items() if own}
    drivers = {} if site.toolchain.is_cross else {"CC": site.toolchain.cc, "CXX": site.toolchain.cxx}
    return flags | {name: " ".join(driver) for name, driver in drivers.items() if driver}


def _cache_value(flags: Sequence[str]) -> str:
    """Joins flags for a shell, with no quote in first place: CMake drops a pair that encloses a value."""
    return re.sub(r"^'([-/])", r"\1'", shlex.join(flags))


def _flag_arguments(site: Site, recipe: CMakeRecipe, slog2: Slog2) -> list[str]:
    cflags, ldflags = rendered(recipe.cflags, site.path), rendered(recipe.ldflags, site.path)
    # Linker flags come before the objects, where a library would be dropped as not needed.
    libraries = [flag for flag in ldflags if flag.startswith("-l") or flag.endswith((".a", ".so"))]
    options = [flag for flag in ldflags if flag not in libraries]
    values = {}
    for language in ("C", "CXX"):
        own = for_language(cflags, cxx=language == "CXX")
        values[f"CMAKE_{language}_FLAGS"] = own and [*site.path_flags, *own]
        values[f"CMAKE_{language}_STANDARD_LIBRARIES"] = libraries
    for kind in ("EXE", "SHARED"):
        values[f"CMAKE_{kind}_LINKER_FLAGS"] = options and [*options, *slog2.library_flags]
    given = [f"-D{name}={_cache_value(words)}" for name, words in values.items() if words]
    return ["--no-warn-unused-cli", *given] if given else []
