"""make as a build system: runs it, again if it left something old, and finds out how it linked."""

import asyncio
import contextlib
import os
import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cache
from itertools import chain, filterfalse, islice, pairwise
from pathlib import Path

from qnx_workbench.builds.diagnostics.hint_facts import LinkAdvice
from qnx_workbench.builds.flags import FlagChecker
from qnx_workbench.builds.job import Job, StepFailed
from qnx_workbench.builds.outputs.linking import LinkCommand, record_links
from qnx_workbench.builds.outputs.outdated import find_outdated
from qnx_workbench.builds.project.files import OBJECT_SUFFIXES, library_name
from qnx_workbench.builds.project.inputs import FileTest, Inputs, paths_read_by, project_inputs
from qnx_workbench.builds.systems.make import makefiles
from qnx_workbench.builds.systems.make.compile_commands import find_compile_commands
from qnx_workbench.builds.systems.make.echoed import echoed_commands, list_commands
from qnx_workbench.builds.systems.make.invocation import Invocation, plan_invocation
from qnx_workbench.builds.systems.make.program_goals import with_test_goals
from qnx_workbench.builds.systems.make.rebuilding import Products, Rebuilding
from qnx_workbench.builds.systems.make.recipe import MakeRecipe, check_arguments
from qnx_workbench.builds.systems.make.tests import list_tests
from qnx_workbench.builds.systems.make.variant import in_cmake_folders
from qnx_workbench.builds.systems.protocol import BuildSystem
from qnx_workbench.host.tasks import in_thread_to_the_end
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.builds import BuildRequest, DeclaredTest
from qnx_workbench.model.errors import invalid_argument

_OUTPUT_OPTION = re.compile(r" -o ?(\.\./[^\s'\"]+|/[^\s'\"]+)")
# An error of a compiler, a linker or an inner make, that make passed over. A failed mkdir or rm is none.
_PASSED_ERROR = re.compile(
    r"^g?make(\[\d+\])?: \*\*\* |(:\d+|collect2|clang): (fatal )?error: |^cc: \S+ error \d", re.M
)
_LINK_EXISTS = re.compile(r"^ln: .*['/ ]([^'/ ]+)'?: File exists$", re.M)
_LINKER = re.compile(r"(.*[/-])?(\w*cc|\w+\+\+|clang|ld(\.\w+)?)(-[\d.]+)?", re.IGNORECASE)


class Make(BuildSystem[MakeRecipe]):
    """Builds a project with a plain Makefile, or with QNX's recursive make."""

    title = name = "make"
    request_fields = ("make_args",)
    instead_of: Mapping[str, str] = {
        "cflags": 'Write make_args=["CFLAGS=..."], or --make-args CFLAGS=... for `run`.',
        "ldflags": 'Write make_args=["LDFLAGS=..."] or ["LDLIBS=..."].',
    }
    project_files = makefiles.NAMES
    build_files = (*makefiles.NAMES, ".mk")
    link_advice = LinkAdvice(
        add_library="Add -l{0} to the Makefile's link line, after the objects.",
        use_cxx_driver="Link with the C++ driver, $(CXX).",
    )

    def check(
        self, request: BuildRequest, path: Path, workspace: Workspace, env: Mapping[str, str]
    ) -> MakeRecipe:
        directory = path if path.is_dir() else path.parent
        if not (makefile := makefiles.find_makefile(directory)):
            raise invalid_argument("system", f"{directory} has no Makefile", "Leave `system` out.")
        is_recursive = makefiles.is_qnx_recursive(makefile)
        checker = FlagChecker(workspace, directory, "make_args", through_shell=True)

        @cache
        def read_rules() -> str:
            inputs = project_inputs(
                workspace, _roots(directory, is_recursive), lambda name: name.endswith(self.build_files)
            )
            return makefiles.read_rules(makefile, inputs)[1]

        return MakeRecipe(
            system=self,
            directory=directory,
            makefile=makefile,
            arguments=check_arguments(
                request.make_args or (), makefiles.usual_goals(makefile), checker, read_rules
            ),
            is_recursive=is_recursive,
        )

    def inputs(self, recipe: MakeRecipe, workspace: Workspace, is_build_file: FileTest) -> Inputs:
        roots = [*_roots(recipe.directory, recipe.is_recursive), *paths_read_by(recipe.arguments.flags)]
        return project_inputs(workspace, roots, is_build_file)

    def outputs(self, rules: str, files: Collection[str]) -> Iterable[str]:
        return makefiles.outputs(rules, files)

    def describe(self, recipe: MakeRecipe, workspace: Workspace) -> dict[str, str]:
        arguments = recipe.arguments
        words = ["make", "-C", workspace.shorten(recipe.directory), *arguments.options]
        words += [variable.render(workspace.shorten) for variable in arguments.variables]
        return {"Build": shlex.join([*words, *arguments.goals])}

    async def tests(self, job: Job, recipe: MakeRecipe) -> list[DeclaredTest]:
        return await list_tests(job, recipe)

    async def build(self, job: Job, recipe: MakeRecipe) -> list[Path]:
        make = await plan_invocation(job, recipe)
        if recipe.with_tests and not recipe.is_recursive:
            make = await with_test_goals(job, make)
        async with in_cmake_folders(job, recipe, make.rules, make.wrappers):
            return await self._build(job, make.recipe, make)

    async def _build(self, job: Job, recipe: MakeRecipe, make: Invocation) -> list[Path]:
        is_real = {"-n", "--dry-run"}.isdisjoint(recipe.arguments.options)
        products = await asyncio.to_thread(Products, job, make)
        rebuilding = Rebuilding(job, make, products)

        async def run_make(*, is_afresh: bool) -> str:
            """Runs make, brings back what it made, and notes in `job` what it left too old."""
            output = ""
            try:
                for options in await asyncio.to_thread(_afresh_options, job, recipe) if is_afresh else [[]]:
                    output += await _run_past_links(job, make, options) + "\n"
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
            echoed = output if is_real else ""
            unexplained = await asyncio.to_thread(_record_links, job, recipe, binaries, echoed)
            own = {*map(library_name, job.inputs.libraries), *map(library_name, binaries)}
            asked = [path for path, needed in unexplained.items() if own & set(map(library_name, needed))]
            if asked and is_real and not job.site.target_name:
                listing = await list_commands(job, make, asked)
                await asyncio.to_thread(_record_links, job, recipe, binaries, listing, asked)
            job.compile_commands = await find_compile_commands(job, make, products)
        except StepFailed:
            job.compile_commands = await find_compile_commands(job, make, products)
            raise
        finally:
            await in_thread_to_the_end(rebuilding.finish)
        if job.site.target_name:
            job.compilation = replace(job.compilation, may_have_stale_headers=True)
        else:
            await job.note_objects(job.inputs.folders)
        return binaries


async def _run_past_links(job: Job, make: Invocation, options: list[str]) -> str:
    """Runs make. If `ln -s` failed on an earlier build's link, such as libz.so.1, it runs without those."""
    options = [*make.recipe.arguments.options, *options]
    try:
        return await make.run(job, *options)
    except StepFailed:
        names = [] if job.site.target_name else _LINK_EXISTS.findall(job.commands[-1].output)
        own = (path for path in map(Path, job.inputs.libraries) if path.is_relative_to(make.recipe.directory))
        found = [path for path in own if names and path.is_symlink()]
        folders = {path.parent for path in found if path.name in names}
        if not (links := {path: path.readlink() for path in found if path.parent in folders}):
            raise
    job.commands.pop()
    job.outputs.update(path.name for path in links)
    try:
        for path in links:
            path.unlink()
        return await make.run(job, *options)
    finally:
        for path in filterfalse(os.path.lexists, links):
            with contextlib.suppress(OSError):
                path.symlink_to(links[path])


def _roots(directory: Path, is_recursive: bool) -> list[Path]:
    """The project's folders. In recursive make, the sources lie beside the nearest common.mk."""
    folders = (directory, *directory.parents) if is_recursive else ()
    return [*[folder for folder in folders if os.path.isfile(folder / "common.mk")][:1], directory]


def _afresh_options(job: Job, recipe: MakeRecipe) -> list[list[str]]:
    """The options for each run of make that it takes to build everything afresh.

    -B alone would also write over the user's settings, where a rule copies those from a template.
    """
    rules = job.inputs.build_files
    found = chain(makefiles.files_to_keep(rules), makefiles.folders_to_keep(rules))
    kept = list(islice(found, makefiles.MAX_KEPT_FILES))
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


def _outputs_outside(job: Job, recipe: MakeRecipe) -> list[Path]:
    """What make wrote outside the project's folder, such as ../bin/server, where no search finds it."""
    names = (name for command in job.commands for name in _OUTPUT_OPTION.findall(command.output))
    paths = {Path(os.path.normpath(recipe.directory / name)) for name in names}
    outside = (path for path in paths if not path.is_relative_to(recipe.directory))
    return list(filter(job.host.workspace.allows, outside))


def find_link_commands(output: str, directory: Path, binaries: Iterable[Path]) -> dict[Path, LinkCommand]:
    """The commands that made any of `binaries`, among those that make echoed when run in `directory`."""
    real = {path.resolve() for path in binaries}
    found: dict[Path, LinkCommand | None] = {}
    for words, likely in echoed_commands(output, directory):
        option, after = next((pair for pair in pairwise([*words, ""]) if pair[0].startswith("-o")), ("", ""))
        name = option[2:] or after
        if not name or "-c" in words or not any(map(_LINKER.fullmatch, words[: words.index(option)])):
            continue
        # A make that does not name its folder is placed by where its output is.
        suffix = "/" + os.path.normpath(name)
        holders = [Path(str(path).removesuffix(suffix)) for path in real if str(path).endswith(suffix)]
        for folder in (*likely, *(holders if len(holders) == 1 else ())):
            if (made := Path(os.path.realpath(folder / name))) in real:
                # Two commands for one file mean that one of them ran in a folder that make did not name.
                command = LinkCommand(words, folder)
                found[made] = command if found.get(made, command) == command else None
                break
    return {path: command for path, command in found.items() if command}
