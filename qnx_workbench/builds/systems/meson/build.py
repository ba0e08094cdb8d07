"""Builds a Meson folder with Ninja, and finds out what the goals made and how it was linked."""

import asyncio
import contextlib
import os
import shlex
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from qnx_workbench.builds.job import Job
from qnx_workbench.builds.outputs.linking import LinkCommand, record_links
from qnx_workbench.builds.outputs.outdated import Edits
from qnx_workbench.builds.project.tree import STAGE_FOLDER
from qnx_workbench.builds.systems import configuring
from qnx_workbench.builds.systems.meson.recipe import MesonRecipe
from qnx_workbench.builds.systems.meson.setup import introspect, set_up, update_kept
from qnx_workbench.builds.systems.meson_tests import MAKE_TESTS

_BINARY_TYPES = ("executable", "shared library", "shared module", "custom")
_LIST_LINKS = 'cd "$1" && shift && ninja -t commands "$@" | grep -v " -MD -MQ "'

MesonTarget = dict[str, Any]


async def build_with_meson(job: Job, recipe: MesonRecipe) -> list[Path]:
    site, folder, arguments = job.site, job.folder, recipe.arguments
    assert folder
    environment = await configuring.build_environment(job, recipe)
    await (update_kept if recipe.is_kept else set_up)(job, recipe, environment)
    goals = list(_ninja_goals(arguments.goals, await introspect(job, "targets"), folder))
    if recipe.with_tests:
        goals = [*(goals or ["all"]), MAKE_TESTS]
    # `install` goes to the stage folder, to keep it from writing into the SDP or the system.
    if "install" in goals and not arguments.sets("prefix"):
        environment["DESTDIR"] = site.path(folder / STAGE_FOLDER)
    async with configuring.compiling_old_objects(job, await asyncio.to_thread(Edits, job.inputs)):
        argv = ["ninja", configuring.jobs_option(job), *arguments.options, *goals]
        await job.run(argv, cwd=folder, env=environment, also_in=[recipe.directory])
    listing = site.with_host_paths(await job.ask("sh", "-c", _LIST_LINKS, "sh", site.path(folder), *goals))
    commands = await asyncio.to_thread(dict, _link_commands(listing, folder))
    # What the goals do not lead to is left from an earlier build, perhaps one with other options.
    binaries = [
        path
        for target in await introspect(job, "targets")
        for path in map(Path, target["filename"] if target["type"] in _BINARY_TYPES else ())
        if path in commands or (target["type"] == "custom" and _is_goal(target, path, folder, goals))
    ]
    await site.fetch(binaries)
    if recipe.is_kept:
        hint = "Name the project's folder, and the workbench configures one of its own."
        await configuring.check_platform_of_kept(job, binaries, hint)
    if not site.target_name:
        await job.note_objects([folder])
    await asyncio.to_thread(record_links, job, binaries, commands, [folder, recipe.directory])
    return binaries


def _ninja_goals(goals: Sequence[str], targets: list[MesonTarget], folder: Path) -> Iterator[str]:
    """Yields the files of each goal that is a target's name. Ninja knows the others, such as `install`."""
    for goal in goals:
        named = (target for target in targets if target["name"] == goal and target["type"] != "run")
        files = [name for target in named if target["type"] != "alias" for name in target["filename"]]
        yield from [os.path.relpath(name, folder) for name in files] or [goal]


def _is_goal(target: MesonTarget, path: Path, folder: Path, goals: Sequence[str]) -> bool:
    is_default = target["build_by_default"] and (not goals or "all" in goals)
    return is_default or os.path.relpath(path, folder) in goals


def _link_commands(listing: str, folder: Path) -> Iterator[tuple[Path, LinkCommand]]:
    """Yields each command by its output. A long one has all its words in a file, OUTPUT.rsp."""
    for line in listing.split("\n"):
        with contextlib.suppress(ValueError):
            words = shlex.split(line)
            for word, after in pairwise([*words, ""]):
                if word == "-o" or (word.startswith("@") and word.endswith(".rsp")):
                    name = after if word == "-o" else word[1:].removesuffix(".rsp")
                    yield folder / name, LinkCommand(words, folder)
