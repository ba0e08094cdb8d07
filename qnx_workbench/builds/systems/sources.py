"""Builds source files by running the compiler on them."""

import asyncio
import contextlib
import hashlib
import os
import re
import secrets
from collections.abc import Sequence
from pathlib import Path

from qnx_workbench.builds.flags import Flag, for_language, rendered
from qnx_workbench.builds.job import Job
from qnx_workbench.builds.outputs.linking import LinkCommand, record_links
from qnx_workbench.builds.project.inputs import is_library
from qnx_workbench.builds.project.tree import OUTPUT_FOLDER
from qnx_workbench.builds.systems.slog2 import Slog2, provide_slog2
from qnx_workbench.builds.systems.table import CXX_SUFFIXES, SourceRecipe
from qnx_workbench.elf.binaries import describe_dynamic, is_loadable
from qnx_workbench.host.files import sha256_of
from qnx_workbench.host.removal import discard_tree
from qnx_workbench.model.errors import WorkbenchError

KEPT_OUTPUTS = 40

_GNU_DRIVER = re.compile(r"(.*[/-])?[gq](cc|\+\+)(-[\d.]+)?")


async def build_sources(job: Job, recipe: SourceRecipe) -> list[Path]:
    """Links in a folder of its own and renames, so that no other build sees or spoils half a program."""
    name = recipe.output.name if recipe.output else recipe.name
    parent = recipe.output.parent if recipe.output else _output_folder(job.host.workspace.root)
    staging = parent / f".new-{secrets.token_hex(6)}"
    await job.site.make_folder(staging)
    try:
        await job.begin()
        await _compile_and_link(job, recipe, staging / name)
        await job.site.fetch([staging / name])
        if not (staging / name).is_file():
            return []
        return [await asyncio.to_thread(_keep, job, recipe, staging / name)]
    finally:
        await job.site.remove(staging)


def _keep(job: Job, recipe: SourceRecipe, program: Path) -> Path:
    flags = (*recipe.cflags, *recipe.ldflags)
    if kept := recipe.output:
        os.replace(program, kept)
    else:
        libraries = [
            flag.render() for flag in flags if flag.text.startswith(("-L", "-l")) or _is_shared(flag)
        ]
        kept = _keep_by_content(program, libraries, program.parent.parent)
    words = rendered((*recipe.cflags, *_by_name(recipe.ldflags)))
    record_links(job, [kept], {kept: LinkCommand(words, recipe.directory)})
    return kept


def _is_shared(flag: Flag) -> bool:
    return bool(not flag.text and flag.path and is_library(flag.path) and is_loadable(flag.path))


def _by_name(flags: Sequence[Flag]) -> list[Flag]:
    """`flags`, with -l in place of the path of a library that has no soname. It blocks.

    The program would otherwise load it by the host's path, which a target lacks. The path stays
    where the added -L, or one of the call's own, could change which file a name stands for.
    """
    paths = [flag.path for flag in flags if flag.path and _is_shared(flag)]
    folders = [flag.path for flag in flags if flag.path and flag.text == "-L"]
    folders += [path.parent for path in paths]
    searched = [f"lib{flag.text[2:]}.*" for flag in flags if flag.text.startswith("-l")]
    result = []
    for flag in flags:
        path = flag.path
        if (
            path in paths
            and path
            and not describe_dynamic(path).soname
            and not re.search("[,:]", str(path))
            and {folder for folder in folders if (folder / path.name).exists()} == {path.parent}
            and not any(any(path.parent.glob(pattern)) for pattern in searched)
        ):
            result += [Flag("-L", path.parent), Flag("-Wl,-rpath,", path.parent), Flag(f"-l:{path.name}")]
        else:
            result.append(flag)
    return result


async def _compile_and_link(job: Job, recipe: SourceRecipe, output: Path) -> None:
    site, toolchain = job.site, job.site.toolchain
    cflags = rendered(recipe.cflags, site.path)
    ldflags = rendered(await asyncio.to_thread(_by_name, recipe.ldflags), site.path)
    uses_slog2 = "sys/slog2.h" in job.inputs.included_names or "-lslog2" in (*cflags, *ldflags)
    slog2 = await provide_slog2(job) if uses_slog2 else Slog2()
    if uses_slog2 and "-lslog2" not in ldflags:
        ldflags.append("-lslog2")
    # A library named before the code that needs it is dropped.
    ldflags += [flag for flag in cflags if flag.startswith("-l")]
    common = [*toolchain.conventions.thread_flags, *site.path_flags, *slog2.include_flags]
    driver, inputs = toolchain.cc, [site.path(source) for source in recipe.sources]
    if any(source.suffix in CXX_SUFFIXES for source in recipe.sources):
        if toolchain.cxx is None:
            message = f"There is no C++ compiler for {toolchain.title} beside {toolchain.cc[0]}."
            raise WorkbenchError("tool_missing", message, "Install it: g++ on Linux, q++ with the SDP.")
        driver = toolchain.cxx
        # The C++ driver would compile C as C++.
        for index, source in enumerate(recipe.sources):
            if source.suffix not in CXX_SUFFIXES:
                inputs[index] = site.path(output.parent / f"{index}-{source.stem}.o")
                flags = [*common, *for_language(cflags, cxx=False), "-c", "-o", inputs[index]]
                await _run_compiler(job, recipe, toolchain.cc, [*flags, site.path(source)])
        cflags = for_language(cflags, cxx=True)
    flags = [*common, *toolchain.conventions.link_flags, *cflags, "-o", site.path(output)]
    await _run_compiler(job, recipe, driver, [*flags, *inputs, *ldflags, *slog2.library_flags])


async def _run_compiler(job: Job, recipe: SourceRecipe, driver: Sequence[str], words: list[str]) -> None:
    # gcc prints fix-its when its environment asks. clang, which may be called cc, needs a flag.
    fixits = [] if _GNU_DRIVER.fullmatch(driver[0]) else ["-fdiagnostics-parseable-fixits"]
    await job.run([*driver, *fixits, *words], cwd=recipe.directory, is_compiler=True)


def _output_folder(root: Path) -> Path:
    folder = root / OUTPUT_FOLDER
    folder.mkdir(exist_ok=True)
    with contextlib.suppress(FileExistsError), (folder / ".gitignore").open("x") as ignore:
        ignore.write("*\n")
    return folder


def _keep_by_content(program: Path, libraries: list[str], outputs: Path) -> Path:
    """A path that a caller has been given never comes to hold another program.

    The same bytes are another program if they were linked with other `libraries`.
    """
    digest = sha256_of(program)
    address = hashlib.sha256(repr([digest, libraries]).encode()).hexdigest() if libraries else digest
    folder = outputs / address[:12]
    folder.mkdir(exist_ok=True)
    kept = folder / program.name
    # Left in place, it keeps its record for a run that is just beginning.
    if kept.is_file() and sha256_of(kept) == digest:
        os.utime(folder)
    else:
        os.replace(program, kept)
    ages = {}
    for earlier in outputs.glob("[0-9a-f]" * 12):
        with contextlib.suppress(FileNotFoundError):
            ages[earlier] = earlier.stat().st_mtime_ns
    for old in sorted(ages, key=ages.__getitem__)[:-KEPT_OUTPUTS]:
        discard_tree(old)
    return kept
