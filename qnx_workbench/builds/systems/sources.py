"""Builds source files by running the compiler on them."""

import asyncio
import contextlib
import fcntl
import hashlib
import os
import re
import secrets
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from qnx_workbench.builds.clangd.commands import entries_of
from qnx_workbench.builds.flags import Flag, FlagChecker, for_language, rendered
from qnx_workbench.builds.host_libraries.slog2 import Slog2, provide_slog2
from qnx_workbench.builds.job import Job
from qnx_workbench.builds.locks import exclusively
from qnx_workbench.builds.outputs.linking import LinkCommand, record_links
from qnx_workbench.builds.project.files import CXX_SUFFIXES, SOURCE_SUFFIXES, is_library, read_start
from qnx_workbench.builds.project.inputs import FileTest, Inputs, source_inputs
from qnx_workbench.builds.project.tree import OUTPUT_FOLDER
from qnx_workbench.builds.systems.protocol import BuildSystem, Recipe
from qnx_workbench.elf.binaries import describe_dynamic, is_loadable
from qnx_workbench.host.files import discard_tree, sha256_of
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.builds import BuildRequest
from qnx_workbench.model.errors import WorkbenchError, invalid_argument

MAX_SOURCES = 1000
KEPT_OUTPUTS = 40
DEFAULT_CFLAGS = ("-g", "-O0", "-Wall")

_GNU_DRIVER = re.compile(r"(.*[/-])?[gq](cc|\+\+)(-[\d.]+)?")


@dataclass(frozen=True, kw_only=True)
class SourceRecipe(Recipe):
    name: str
    sources: tuple[Path, ...]
    output: Path | None
    cflags: tuple[Flag, ...]
    ldflags: tuple[Flag, ...]

    @property
    def flags(self) -> tuple[Flag, ...]:
        return self.cflags + self.ldflags


class SourceFiles(BuildSystem[SourceRecipe]):
    """Builds C and C++ files that have no project, with one run of the compiler."""

    title = "source files"
    request_fields = ("sources", "output", "cflags", "ldflags")

    def detect(self, path: Path) -> bool:
        return path.suffix in SOURCE_SUFFIXES and path.is_file()

    def check(
        self, request: BuildRequest, path: Path, workspace: Workspace, env: Mapping[str, str]
    ) -> SourceRecipe:
        directory, names = path if path.is_dir() else path.parent, list(request.sources or ())
        if path.is_dir() and not names:
            found = (file.name for file in sorted(path.iterdir()) if file.suffix in SOURCE_SUFFIXES)
            names = [name for name in found if not name.startswith(".")]
        if not 0 < len(names) + (not path.is_dir()) <= MAX_SOURCES:
            lack = f"over {MAX_SOURCES} sources" if names else "no CMakeLists.txt, Makefile or C or C++ file"
            hint = "Name a source file, a project's folder, or the files in `sources`."
            raise invalid_argument("path", f"{request.path} has {lack}", hint)
        given = [] if path.is_dir() else [_checked_source(path, "path")]
        for name in names:
            given.append(_checked_source(workspace.resolve(name, "sources", base=directory), "sources"))
        sources = tuple(dict.fromkeys(given))
        output = workspace.resolve(request.output, "output", base=directory) if request.output else None
        if output and output.exists() and not read_start(output).startswith("\x7fELF"):
            hint = "Name a new file, or an earlier build's."
            raise WorkbenchError("file_exists", f"output: {output} exists and is not a binary.", hint)
        checker = FlagChecker(workspace, directory, "cflags", through_shell=False)
        return SourceRecipe(
            system=self,
            directory=directory,
            name=directory.name if path.is_dir() and len(sources) > 1 else sources[0].stem,
            sources=sources,
            output=output,
            cflags=checker.check(DEFAULT_CFLAGS if request.cflags is None else request.cflags),
            ldflags=replace(checker, field="ldflags").check(request.ldflags or ()),
        )

    def inputs(self, recipe: SourceRecipe, workspace: Workspace, is_build_file: FileTest) -> Inputs:
        return source_inputs(workspace, recipe.sources, recipe.flags)

    def describe(self, recipe: SourceRecipe, workspace: Workspace) -> dict[str, str]:
        return {
            "Build": shlex.join(map(workspace.shorten, recipe.sources)),
            "Flags": shlex.join(rendered(recipe.flags, workspace.shorten)),
            "Output": workspace.shorten(recipe.output) if recipe.output else "",
        }

    async def folder(self, job: Job, recipe: SourceRecipe) -> Path | None:
        """Locks only a named output. Any other program is kept by its content, so none replaces another."""
        return recipe.output

    async def build(self, job: Job, recipe: SourceRecipe) -> list[Path]:
        # Each run's counts are read with the notes beside the objects, so those stay, and are never replaced.
        is_counted = recipe.variant == "coverage"
        job.build_dir = _output_folder(job.host.workspace.root) / secrets.token_hex(6) if is_counted else None
        parent = recipe.output.parent if recipe.output else _output_folder(job.host.workspace.root)
        name = recipe.output.name if recipe.output else recipe.name
        program = parent / f".new-{secrets.token_hex(6)}" / name
        job.compilation = replace(job.compilation, sources=frozenset(map(str, recipe.sources)))
        await job.note_objects()
        for folder in filter(None, (program.parent, job.build_dir)):
            await job.site.make_folder(folder)
        try:
            await _compile_and_link(job, recipe, program)
            await job.site.fetch([program])
            # Without the lock, another build could prune a folder between its making and its use.
            async with exclusively(job.host, f"the programs in {parent}"):
                return [await asyncio.to_thread(_keep, job, recipe, program)] if program.is_file() else []
        finally:
            await job.site.remove(program.parent)


SOURCES = SourceFiles()


def _checked_source(path: Path, field: str) -> Path:
    if not path.is_file():
        raise invalid_argument(field, f"{path} is not a file", "Check its spelling.")
    if path.suffix not in SOURCE_SUFFIXES:
        hint = f"Sources end in {', '.join(SOURCE_SUFFIXES)}. A built program goes in `binary`."
        raise invalid_argument(field, f"{path.name} is not a C or C++ source", hint)
    return path


def _keep(job: Job, recipe: SourceRecipe, program: Path) -> Path:
    """Moves the linked program to where it stays, and records how it was linked."""
    if kept := recipe.output:
        os.replace(program, kept)
    else:
        libraries = (flag for flag in recipe.flags if flag.text.startswith(("-L", "-l")) or _is_shared(flag))
        kept = _keep_by_content(job, program, rendered(libraries))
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
        if (
            (path := flag.path)
            and path in paths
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
    cflags = [*rendered(recipe.cflags, site.path), *job.variant.compile_flags]
    ldflags = rendered(await asyncio.to_thread(_by_name, recipe.ldflags), site.path)
    names_slog2 = "sys/slog2.h" in job.inputs.included_names or "-lslog2" in (*cflags, *ldflags)
    uses_slog2 = names_slog2 and not job.neutrino  # That has slog2 in it.
    slog2 = await provide_slog2(job) if uses_slog2 else Slog2()
    if uses_slog2 and "-lslog2" not in ldflags:
        ldflags.append("-lslog2")
    # A library named before the code that needs it is dropped.
    ldflags += [flag for flag in cflags if flag.startswith("-l")]
    common = [*toolchain.conventions.thread_flags, *site.path_flags, *slog2.include_flags]
    old_c: Sequence[str] = ()
    if library := job.neutrino:
        cflags, ldflags, old_c = (
            [*cflags, *library.compile_flags],
            [*ldflags, *library.link_flags],
            library.c_flags,
        )
    has_cxx = any(source.suffix in CXX_SUFFIXES for source in recipe.sources)
    if not (driver := toolchain.cxx if has_cxx else toolchain.cc):
        message = f"There is no C++ compiler for {toolchain.title} beside {toolchain.cc[0]}."
        raise WorkbenchError("tool_missing", message, "Install it: g++ on Linux, q++ with the SDP.")
    own = for_language(cflags, cxx=True) if has_cxx else [*old_c, *cflags]
    c_flags = [*old_c, *for_language(cflags, cxx=False)] if has_cxx else own
    inputs = [site.path(source) for source in recipe.sources]
    for index, source in enumerate(recipe.sources):
        compiler, flags = (driver, own) if source.suffix in CXX_SUFFIXES else (toolchain.cc, c_flags)
        # The C++ driver would compile C as C++.
        if job.build_dir or compiler != driver:
            inputs[index] = site.path((job.build_dir or output.parent) / f"{index}-{source.stem}.o")
            await _run_compiler(
                job, recipe, compiler, [*common, *flags, "-c", "-o", inputs[index], site.path(source)]
            )
    flags = [*common, *toolchain.conventions.link_flags, *own]
    flags += [flag for flag in job.variant.link_flags if flag not in own]
    libraries = [*ldflags, *slog2.library_flags, *job.variant.libraries]
    await _run_compiler(job, recipe, driver, [*flags, "-o", site.path(output), *inputs, *libraries])


async def _run_compiler(job: Job, recipe: SourceRecipe, driver: Sequence[str], words: list[str]) -> None:
    # gcc prints fix-its when its environment asks. clang, which may be called cc, needs a flag.
    fixits = [] if _GNU_DRIVER.fullmatch(driver[0]) else ["-fdiagnostics-parseable-fixits"]
    command = [job.site.with_host_paths(word) for word in (*driver, *words)]
    entries = await asyncio.to_thread(list, entries_of(command, [recipe.directory], job.site.toolchain))
    job.compile_commands = [*(job.compile_commands or ()), *entries]
    await job.run([*driver, *fixits, *words], cwd=recipe.directory, is_compiler=True)


def _output_folder(root: Path) -> Path:
    folder = root / OUTPUT_FOLDER
    folder.mkdir(exist_ok=True)
    with contextlib.suppress(FileExistsError), (folder / ".gitignore").open("x") as ignore:
        ignore.write("*\n")
    return folder


def _keep_by_content(job: Job, program: Path, libraries: list[str]) -> Path:
    """Moves the program to a folder named for its content, so that its path never holds another program.

    The same bytes are another program if they were linked with other `libraries`.
    """
    digest, outputs = sha256_of(program), program.parent.parent
    address = hashlib.sha256(repr([digest, libraries]).encode()).hexdigest() if libraries else digest
    folder = outputs / address[:12]
    folder.mkdir(exist_ok=True)
    # The lock keeps other builds from pruning the folder before this call has copied the program.
    job.held.callback(os.close, held := os.open(folder, os.O_RDONLY))
    fcntl.flock(held, fcntl.LOCK_SH)
    kept = folder / program.name
    # Left in place, it keeps its record for a run that is just beginning.
    if kept.is_file() and sha256_of(kept) == digest:
        os.utime(folder)
    else:
        os.replace(program, kept)
    for old in sorted(outputs.glob("[0-9a-f]" * 12), key=os.path.getmtime)[:-KEPT_OUTPUTS]:
        with contextlib.suppress(OSError), contextlib.ExitStack() as closing:
            closing.callback(os.close, unused := os.open(old, os.O_RDONLY))
            fcntl.flock(unused, fcntl.LOCK_EX | fcntl.LOCK_NB)
            discard_tree(old)
    return kept
