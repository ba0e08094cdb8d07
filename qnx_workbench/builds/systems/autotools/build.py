"""Runs make in a configured folder, and finds the real binaries behind libtool's wrappers."""

import asyncio
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from qnx_workbench.builds.job import Job, StepFailed
from qnx_workbench.builds.outputs.linking import record_links
from qnx_workbench.builds.outputs.outdated import Edits, find_outdated, product_stamps
from qnx_workbench.builds.project.files import is_library, read_start
from qnx_workbench.builds.project.tree import MAX_SEARCHED_FOLDERS, STAGE_FOLDER, is_binary, is_skipped
from qnx_workbench.builds.systems import configuring
from qnx_workbench.builds.systems.autotools.checks import MAKE_TESTS, RULE_TO_MAKE_TESTS, list_tests
from qnx_workbench.builds.systems.autotools.compile_commands import note_compile_commands
from qnx_workbench.builds.systems.autotools.configure import configure, record_of
from qnx_workbench.builds.systems.autotools.generating import NO_REGENERATION
from qnx_workbench.builds.systems.autotools.recipe import CONFIGURE, AutotoolsRecipe
from qnx_workbench.builds.systems.make.makefiles import find_makefile
from qnx_workbench.builds.systems.make.recipe import MakeRecipe
from qnx_workbench.builds.systems.make.system import Make, find_link_commands

_LIBTOOL_FOLDER = ".libs"
# libtool links these again, for running in place and for installing.
_SECOND_COPY = re.compile(r"lt-.*|.*\.so[.\d]*[TU]")


async def build_with_autotools(job: Job, recipe: AutotoolsRecipe) -> list[Path]:
    site, folder = job.site, job.folder
    assert folder
    environment = await configuring.build_environment(job, recipe)
    if recipe.is_in_place:
        return await _build_in_place(job, recipe, environment)
    if not recipe.is_kept:
        await configure(job, recipe, environment)
    elif await configuring.has_other_objects(job):
        await job.run(["make", "clean"], cwd=folder, env=environment)
    edits = await asyncio.to_thread(Edits, job.inputs)
    before = await asyncio.to_thread(product_stamps, _find_binaries(folder))
    output = ""
    async with configuring.compiling_old_objects(job, edits):
        try:
            for argv in _make_commands(job, recipe, folder):
                output += await job.run(argv, cwd=folder, env=environment, also_in=[recipe.directory]) + "\n"
        except StepFailed:
            await note_compile_commands(job, folder, is_kept=recipe.is_kept)
            raise
    await note_compile_commands(job, folder, is_kept=recipe.is_kept)
    await site.fetch([], folders=[folder])
    binaries = await _of_the_goals(job, recipe, await asyncio.to_thread(list, _find_binaries(folder)))
    if recipe.is_kept:
        hint = "Name a project that is not configured in place, as after `make distclean`."
        await configuring.check_platform_of_kept(job, binaries, hint)
    now = await asyncio.to_thread(product_stamps, binaries)
    written = [] if site.target_name else [path for path in now if now[path] != before.get(path)]
    job.outdated = await find_outdated(job, edits, now, written)
    if not site.target_name:
        await job.note_objects([folder])
    commands = await asyncio.to_thread(find_link_commands, output, folder, binaries)
    await asyncio.to_thread(record_links, job, binaries, commands, [folder, recipe.directory])
    return binaries


def _make_commands(job: Job, recipe: AutotoolsRecipe, folder: Path) -> Iterator[list[str]]:
    arguments, argv = recipe.arguments, ["make"]
    # Only Automake's rules are known to bear several jobs.
    if recipe.is_automake:
        argv += [configuring.jobs_option(job)]
    # V=1 shows the link commands.
    argv += [*arguments.options, "V=1", *(() if recipe.is_kept else NO_REGENERATION)]
    argv += [variable.render(job.site.path) for variable in arguments.variables]
    # `install` goes to the stage folder, to keep it from writing into the SDP or the system.
    is_placed = recipe.sets("--prefix") or arguments.sets("DESTDIR")
    if any("install" in goal for goal in arguments.goals) and not is_placed:
        argv.append(f"DESTDIR={job.site.path(folder / STAGE_FOLDER)}")
    yield [*argv, *arguments.goals]
    if recipe.with_tests and recipe.is_automake:
        yield [*argv, RULE_TO_MAKE_TESTS, MAKE_TESTS]


def _find_binaries(folder: Path) -> Iterator[Path]:
    """Yields the programs and shared libraries that have been made, but none that is installed. It blocks."""
    for name, below, files in islice(os.walk(folder), MAX_SEARCHED_FOLDERS):
        here = Path(name)
        below[:] = sorted(
            entry
            for entry in below
            if entry == _LIBTOOL_FOLDER
            or not (is_skipped(here / entry) or here / entry == folder / STAGE_FOLDER)
        )
        for path in filter(Path.is_file, (here / file for file in sorted(files))):
            is_copy = here.name == _LIBTOOL_FOLDER and _SECOND_COPY.fullmatch(path.name)
            if not is_copy and is_binary(str(path), path.stat()):
                yield path


async def _of_the_goals(job: Job, recipe: AutotoolsRecipe, binaries: list[Path]) -> list[Path]:
    """Leaves out the programs of other goals: all others if the goals are programs, or else the tests'."""
    assert job.folder
    goals = {job.folder / goal for goal in recipe.arguments.goals}
    by_goal = {path: Path(str(path).replace(f"/{_LIBTOOL_FOLDER}/", "/")) for path in binaries}
    if recipe.with_tests:
        return binaries
    if goals and goals <= set(by_goal.values()):
        return [path for path in binaries if is_library(path) or by_goal[path] in goals]
    if "check" in recipe.arguments.goals:
        return binaries
    of_tests = {path for folder in await list_tests(job, recipe) for path in folder.programs}
    return [path for path in binaries if path not in of_tests or by_goal[path] in goals]


async def _build_in_place(job: Job, recipe: AutotoolsRecipe, environment: dict[str, str]) -> list[Path]:
    """Configures the project's own folder, and builds it as any other with a Makefile."""
    record = record_of(job, recipe)
    written = set((await record.load()).get("written", ()))
    job.outputs.update(written)
    try:
        await configure(job, recipe, environment)
    finally:
        written |= await asyncio.to_thread(_made_by_configure, job, recipe)
        job.outputs.update(written)
        await record.save(state := await record.load() | {"written": sorted(written)})
    # The objects are those of the settings before, until a whole build has ended well.
    options = (*recipe.arguments.options, *(() if state.get("is_built") else ("-B",)))
    make = MakeRecipe(
        system=Make(),
        directory=recipe.directory,
        variant=recipe.variant,
        makefile=find_makefile(recipe.directory) or recipe.directory / "Makefile",
        arguments=replace(recipe.arguments, options=options),
        is_recursive=False,
    )
    binaries = await Make().build(job, make)
    await record.save(state | {"is_built": not recipe.arguments.goals or bool(state.get("is_built"))})
    return binaries


def _made_by_configure(job: Job, recipe: AutotoolsRecipe) -> set[str]:
    """Returns the names of the new files that the script speaks of. It blocks."""
    now = recipe.system.inputs(recipe, job.host.workspace, lambda _: False)
    new = {os.path.basename(path) for path in now.stamps.keys() - job.inputs.stamps.keys()}
    return {"Makefile"} | new.intersection(re.findall(r"[\w.+-]+", read_start(recipe.directory / CONFIGURE)))
