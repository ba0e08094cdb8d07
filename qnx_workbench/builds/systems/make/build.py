"""Builds with make: a plain Makefile, or QNX's recursive make."""

import asyncio
import contextlib
import itertools
import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.builds.job import BuildCommand, Job, StepFailed
from qnx_workbench.builds.locks import exclusively
from qnx_workbench.builds.outputs.edits import OBJECT_SUFFIXES
from qnx_workbench.builds.outputs.linking import LinkCommand, find_link_commands, record_links
from qnx_workbench.builds.outputs.outdated import find_outdated, library_name
from qnx_workbench.builds.project.inputs import Inputs
from qnx_workbench.builds.project.tree import STAGE_FOLDER
from qnx_workbench.builds.systems.make.makefiles import (
    MAX_KEPT_FILES,
    assigned_words,
    assignments,
    driver_of,
    files_to_keep,
    flags_of,
    read_rules,
)
from qnx_workbench.builds.systems.make.platforms import QCC_NAMES, MakePlatforms, read_platforms
from qnx_workbench.builds.systems.make.products import Products
from qnx_workbench.builds.systems.make.qcc_wrapper import provide_wrapper
from qnx_workbench.builds.systems.slog2 import provide_slog2
from qnx_workbench.builds.systems.table import MakeRecipe
from qnx_workbench.host.dates import date_back, restore_date
from qnx_workbench.host.tasks import in_thread_to_the_end
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.platforms.qnx.sdp import require_sdp
from qnx_workbench.platforms.toolchain import cpu_name

_OUTPUT_OPTION = re.compile(r" -o ?(\.\./[^\s'\"]+|/[^\s'\"]+)")
_DRY_RUN = {"-n", "--dry-run"}
# Of a compiler, a linker or an inner make. An ignored mkdir or rm is none.
_PASSED_ERROR = re.compile(
    r"^g?make(\[\d+\])?: \*\*\* |(:\d+|collect2|clang): (fatal )?error: |^cc: \S+ error \d", re.M
)
_HOLDS_PATH_OF_QCC = re.compile(r"^(?:export +)?(\w+)[ \t]*[:?]*=[ \t]*\S*/(?:qcc|q\+\+|QCC)(?!\S)", re.M)


@dataclass(frozen=True)
class _Make:
    """How make is run."""

    variables: list[str]
    environment: dict[str, str]
    rules: str
    platforms: MakePlatforms | None = None
    """None where the project chooses its own compiler."""


async def build_with_make(job: Job, recipe: MakeRecipe) -> list[Path]:
    make = await _choose_compiler(job, recipe)
    is_real = not _DRY_RUN.intersection(recipe.settings.options)
    async with exclusively(job.host, str(recipe.directory)):
        await job.begin()
        settings = await asyncio.to_thread(_settings, job, make)
        products = await asyncio.to_thread(Products, job, recipe, make.rules, make.platforms, settings)
        first_step = len(job.commands)
        try:
            is_afresh = is_real and await in_thread_to_the_end(products.prepare)
            output = await _run_make(job, recipe, make, products, is_afresh=is_afresh)
            if is_real and make.platforms and not is_afresh and not _PASSED_ERROR.search(output):
                old = [Path(binary.path) for binary in job.outdated if not binary.through]
                if await asyncio.to_thread(products.has_passed_over, old):
                    output += await _run_make(job, recipe, make, products, is_afresh=True)
            binaries = await asyncio.to_thread(products.binaries)
            # A dry run shows how they would be linked, and not how they were.
            unexplained = await asyncio.to_thread(_record_links, job, recipe, binaries, output * is_real)
            own = set(map(library_name, (*job.inputs.libraries, *binaries)))
            asked = [path for path, needed in unexplained.items() if own & set(map(library_name, needed))]
            if asked and is_real and not job.site.target_name:
                listing = await _list_links(job, recipe, make, asked)
                await asyncio.to_thread(_record_links, job, recipe, binaries, listing, asked)
            return binaries
        finally:

            def finish() -> None:
                products.look_again(_outputs_outside(job, recipe, job.commands[first_step:]))
                products.finish()

            await in_thread_to_the_end(finish)


async def _run_make(job: Job, recipe: MakeRecipe, make: _Make, products: Products, *, is_afresh: bool) -> str:
    """Runs make, brings back what it made, and notes in `job` what it left too old."""
    settings, first_step = recipe.settings, len(job.commands)
    for options in await asyncio.to_thread(_rebuilding_options, job, recipe) if is_afresh else [[]]:
        argv = ["make", *settings.options, *options, *make.variables, *_staging(job, recipe), *settings.goals]
        await job.run(argv, cwd=recipe.directory, env=make.environment)
    output = "".join(f"{command.output}\n" for command in job.commands[first_step:])
    outside = _outputs_outside(job, recipe, job.commands[first_step:])
    linked = [path for path in (*outside, *products.outside_outputs) if path.suffix not in OBJECT_SUFFIXES]
    await job.site.fetch(linked, folders=[recipe.directory])
    await in_thread_to_the_end(lambda: products.look_again(outside))
    has_failed = bool(_PASSED_ERROR.search(output))
    if is_afresh and not has_failed:
        products.note_built_afresh()
    binaries, parts = await asyncio.to_thread(products.judged, has_failed=has_failed)
    job.outdated = await find_outdated(job, products.edits, binaries, products.written, parts)
    return output


def _settings(job: Job, make: _Make) -> list[str]:
    """What the objects depend on, apart from what make can see."""
    variables = [word for word in make.variables if not word.startswith(("V=", "VERBOSE="))]
    settings = [job.site.toolchain.title, make.environment.get("CC", ""), *variables]
    # Objects on a target cannot be compared with their headers from here.
    if job.site.target_name and not re.search(r"-MM?D?\b", make.rules):
        headers = (path for path in job.inputs.files if path.suffix.startswith((".h", ".i")))
        settings.append(Inputs(tuple(headers)).digest())
    return settings


async def _choose_compiler(job: Job, recipe: MakeRecipe) -> _Make:
    site, toolchain, files = job.site, job.site.toolchain, job.inputs.files
    slog2 = await provide_slog2(job)
    own_rules, rules = await asyncio.to_thread(read_rules, recipe.makefile, files)
    given = [variable.render(site.path) for variable in recipe.settings.variables]
    if recipe.is_recursive:
        environment = slog2.environment | await _rules_environment(job)
        return _Make(given + _recursive_variables(job, recipe), environment, rules)
    # configure has chosen the compiler, and -B would run configure again.
    if (recipe.directory / "config.status").exists():
        return _Make(given, slog2.environment, rules)
    platforms = await asyncio.to_thread(read_platforms, recipe, rules, toolchain, files)
    flags = ["-g", *site.path_flags, *(slog2.library_flags if toolchain.is_cross else ())]
    environment = slog2.environment | {"AR": toolchain.ar}
    drivers = {"CC": [*toolchain.cc, *flags], "CXX": [*toolchain.cxx, *flags] if toolchain.cxx else []}
    names = ["CC", "CXX", "LD"]
    if platforms.uses_qcc:
        wrapper = await provide_wrapper(job, platforms, flags)
        drivers = {"CC": [wrapper.cc], "CXX": [wrapper.cxx]}
        environment |= {name: shlex.join(driver) for name, driver in drivers.items()}
        environment["PATH"] = wrapper.search_path
        names += sorted({*_HOLDS_PATH_OF_QCC.findall(own_rules)} - {*names})
        names = [name for name in names if not _finds_wrapper(rules, name)]
    chosen = [f"{name}={value}" for name, value in platforms.variables.items()]
    given = [word for word in given if word.partition("=")[0] not in platforms.variables]
    return _Make(
        [*_compiler_variables(own_rules, names, drivers), *chosen, *given], environment, rules, platforms
    )


def _finds_wrapper(rules: str, name: str) -> bool:
    """Whether the variable always calls qcc by its bare name. It can then stay, with all its conditions."""
    programs = {value.partition(" ")[0] for value in assignments(rules, name)}
    return bool(programs) and programs <= set(QCC_NAMES) and not assignments(rules, "PATH")


def _compiler_variables(rules: str, names: list[str], drivers: dict[str, list[str]]) -> list[str]:
    """On the command line, since most Makefiles assign CC and would win over the environment."""
    variables = []
    for name in names:
        own = assigned_words(rules, name)
        named = driver_of(own)
        driver = drivers["CXX" if name == "CXX" or re.search(r"\+\+|QCC$", named or "") else "CC"]
        if driver and (name != "LD" or named):
            ours = shlex.join(driver).replace("$", "$$")
            variables.append(" ".join([f"{name}={ours}", *flags_of(own, rules)]))
    return variables


def _rebuilding_options(job: Job, recipe: MakeRecipe) -> list[list[str]]:
    """The options for each run of make that it takes to build everything afresh.

    -B alone would also write over the user's settings, where a rule copies those from a template.
    """
    kept = list(itertools.islice(files_to_keep(job.inputs.files), MAX_KEPT_FILES))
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
    """A binary that make was `asked` about is not asked about again, whatever the answer."""
    commands = dict.fromkeys(asked, LinkCommand((), recipe.directory))
    commands |= find_link_commands(output, recipe.directory, binaries)
    return record_links(job, binaries, commands, [recipe.directory])


async def _list_links(job: Job, recipe: MakeRecipe, make: _Make, binaries: list[Path]) -> str:
    """How make would link `binaries`, which a quiet Makefile, or one with nothing to do, has not shown.

    They are dated back during a dry run. With -B, even a dry run would write included makefiles afresh.
    """
    with contextlib.ExitStack() as undo:
        for binary in filter(date_back, binaries):
            undo.callback(restore_date, binary)
        argv = ["make", "-n", "-w", *make.variables, *_staging(job, recipe), *recipe.settings.goals]
        with contextlib.suppress(StepFailed):
            await job.run(argv, cwd=recipe.directory, env=make.environment)
    return job.commands.pop().output


def _recursive_variables(job: Job, recipe: MakeRecipe) -> list[str]:
    toolchain = job.site.toolchain
    lists = {"OSLIST": toolchain.conventions.recursive_make_os, "CPULIST": cpu_name(toolchain.arch)}
    return [f"{name}={value}" for name, value in lists.items() if not recipe.settings.sets(name)]


async def _rules_environment(job: Job) -> dict[str, str]:
    """The rules come with the SDP, for Linux variants too. A target that compiles has its own."""
    if job.site.target_name:
        return {}
    try:
        sdp = await require_sdp(job.host, job.site.toolchain.release)
    except WorkbenchError as error:
        message = f"This project uses QNX recursive make, whose rules come with the SDP. {error.message}"
        raise WorkbenchError(
            error.code, message, "Install the SDP, or list the files in `sources`."
        ) from error
    flags = sdp.environment.get("MAKEFLAGS", "")
    rules = "-I" + str(sdp.target_dir / "usr/include").replace(" ", r"\ ")
    return {**sdp.environment, "LC_ALL": "C", "MAKEFLAGS": flags if rules in flags else f"{rules} {flags}"}


def _staging(job: Job, recipe: MakeRecipe) -> list[str]:
    """Left alone, `install` writes into the SDP or the system."""
    settings = recipe.settings
    if not any("install" in goal for goal in settings.goals):
        return []
    stage = job.site.path(recipe.directory / STAGE_FOLDER)
    if not recipe.is_recursive:
        return [] if settings.sets("DESTDIR") or settings.sets("PREFIX") else [f"DESTDIR={stage}"]
    root = f"INSTALL_ROOT_{job.site.toolchain.conventions.recursive_make_os}"
    return ["USE_INSTALL_ROOT=1", *([] if settings.sets(root) else [f"{root}={stage}"])]


def _outputs_outside(job: Job, recipe: MakeRecipe, commands: Iterable[BuildCommand]) -> list[Path]:
    """Such as ../bin/server, which no search of the project's folder finds."""
    names = (name for command in commands for name in _OUTPUT_OPTION.findall(command.output))
    paths = {Path(os.path.normpath(recipe.directory / name)) for name in names}
    outside = (path for path in paths if not path.is_relative_to(recipe.directory))
    return sorted(filter(job.host.workspace.allows, outside))
