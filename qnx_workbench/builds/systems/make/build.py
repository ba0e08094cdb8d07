"""Runs make, again if it left something old, and finds out how it linked the binaries."""

import asyncio
import contextlib
import itertools
import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from qnx_workbench.builds.job import Job, StepFailed
from qnx_workbench.builds.outputs.linking import LinkCommand, record_links
from qnx_workbench.builds.outputs.outdated import find_outdated
from qnx_workbench.builds.project.files import OBJECT_SUFFIXES, library_name
from qnx_workbench.builds.systems.make.echoes import find_link_commands
from qnx_workbench.builds.systems.make.invocation import Invocation, plan_invocation
from qnx_workbench.builds.systems.make.makefiles import MAX_KEPT_FILES, files_to_keep
from qnx_workbench.builds.systems.make.products import Products
from qnx_workbench.builds.systems.make.rebuilding import Rebuilding
from qnx_workbench.builds.systems.make.recipe import MakeRecipe
from qnx_workbench.host.dates import date_back, restore_date
from qnx_workbench.host.tasks import in_thread_to_the_end

_OUTPUT_OPTION = re.compile(r" -o ?(\.\./[^\s'\"]+|/[^\s'\"]+)")
# An error of a compiler, a linker or an inner make, that make passed over. A failed mkdir or rm is none.
_PASSED_ERROR = re.compile(
    r"^g?make(\[\d+\])?: \*\*\* |(:\d+|collect2|clang): (fatal )?error: |^cc: \S+ error \d", re.M
)


async def build_with_make(job: Job, recipe: MakeRecipe) -> list[Path]:
    make = await plan_invocation(job, recipe)
    is_real = {"-n", "--dry-run"}.isdisjoint(recipe.arguments.options)
    products = await asyncio.to_thread(Products, job, make)
    rebuilding = Rebuilding(job, make, products)

    async def run_make(*, is_afresh: bool) -> str:
        """Runs make, brings back what it made, and notes in `job` what it left too old."""
        output = ""
        try:
            for options in await asyncio.to_thread(_afresh_options, job, recipe) if is_afresh else [[]]:
                output += await make.run(job, *recipe.arguments.options, *options) + "\n"
            outside = sorted({*_outputs_outside(job, recipe), *products.history.outside_outputs})
            linked = [path for path in outside if path.suffix not in OBJECT_SUFFIXES]
            await job.site.fetch(linked, folders=[recipe.directory])
        finally:
            await in_thread_to_the_end(lambda: products.look_again(_outputs_outside(job, recipe)))
        has_failed = bool(_PASSED_ERROR.search(output))
        if is_afresh and not has_failed:
            rebuilding.note_built_afresh()
        binaries, parts = await asyncio.to_thread(products.must_be_fresh, has_failed=has_failed)
        job.outdated = await find_outdated(job, products.edits, binaries, products.written, parts)
        return output

    try:
        is_afresh = is_real and await in_thread_to_the_end(rebuilding.prepare)
        output = await run_make(is_afresh=is_afresh)
        if is_real and make.platforms and not is_afresh and not _PASSED_ERROR.search(output):
            old = [Path(binary.path) for binary in job.outdated if not binary.through]
            if await asyncio.to_thread(rebuilding.has_passed_over, old):
                output += await run_make(is_afresh=True)
        binaries = await asyncio.to_thread(products.binaries)
        # A dry run shows how they would be linked, and not how they were.
        unexplained = await asyncio.to_thread(_record_links, job, recipe, binaries, output if is_real else "")
        own = {*map(library_name, job.inputs.libraries), *map(library_name, binaries)}
        asked = [path for path, needed in unexplained.items() if own & set(map(library_name, needed))]
        if asked and is_real and not job.site.target_name:
            listing = await _list_links(job, make, asked)
            await asyncio.to_thread(_record_links, job, recipe, binaries, listing, asked)
    finally:
        await in_thread_to_the_end(rebuilding.finish)
    if job.site.target_name:
        job.compilation = replace(job.compilation, may_have_stale_headers=True)
    else:
        await job.note_objects(job.inputs.folders)
    return binaries


def _afresh_options(job: Job, recipe: MakeRecipe) -> list[list[str]]:
    """The options for each run of make that it takes to build everything afresh.

    -B alone would also write over the user's settings, where a rule copies those from a template.
    """
    kept = list(itertools.islice(files_to_keep(job.inputs.build_files), MAX_KEPT_FILES))
    if not kept:
        return [["-B"]]
    as_old = [word for name in dict.fromkeys(name for _, name in kept) for word in ("-o", name)]
    # make does not hand -o down by itself.
    is_nested = any(folder != recipe.directory for folder, _ in kept)
    nested = [f"MAKE={shlex.join(['make', *as_old])}"] if is_nested else []
    # The second run catches up on those of them that really are out of date.
    return [["-B", *as_old, *nested], []]


def _record_links(
    job: Job, recipe: MakeRecipe, binaries: list[Path], output: str, asked: Iterable[Path] = ()
) -> dict[Path, list[str]]:
    """Records the link commands in `output`. make is not `asked` about a binary twice, whatever it said."""
    commands = dict.fromkeys(asked, LinkCommand((), recipe.directory))
    commands |= find_link_commands(output, recipe.directory, binaries)
    return record_links(job, binaries, commands, [recipe.directory])


async def _list_links(job: Job, make: Invocation, binaries: list[Path]) -> str:
    """Asks how make would link `binaries`, which a quiet Makefile, or one with nothing to do, has not shown.

    They are dated back during a dry run. With -B, even a dry run would write included makefiles afresh.
    """
    with contextlib.ExitStack() as undo, contextlib.suppress(StepFailed):
        for binary in filter(date_back, binaries):
            undo.callback(restore_date, binary)
        await make.run(job, "-n", "-w")
    return job.commands.pop().output


def _outputs_outside(job: Job, recipe: MakeRecipe) -> list[Path]:
    """What make wrote outside the project's folder, such as ../bin/server, where no search finds it."""
    names = (name for command in job.commands for name in _OUTPUT_OPTION.findall(command.output))
    paths = {Path(os.path.normpath(recipe.directory / name)) for name in names}
    outside = (path for path in paths if not path.is_relative_to(recipe.directory))
    return list(filter(job.host.workspace.allows, outside))
