"""make as a build system: runs it, again if it left something old, and finds out how it linked."""

import asyncio
import contextlib
import os
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, islice, pairwise
from pathlib import Path

from qnx_workbench.builds.diagnostics.hint_facts import LinkAdvice
from qnx_workbench.builds.flags import FlagChecker
from qnx_workbench.builds.job import Job, StepFailed
from qnx_workbench.builds.outputs.linking import LinkCommand, record_links
from qnx_workbench.builds.outputs.outdated import find_outdated
from qnx_workbench.builds.project.files import OBJECT_SUFFIXES, library_name
from qnx_workbench.builds.project.inputs import FileTest, Inputs, paths_read_by, project_inputs
from qnx_workbench.builds.systems.make import makefiles
from qnx_workbench.builds.systems.make.invocation import Invocation, plan_invocation
from qnx_workbench.builds.systems.make.rebuilding import Products, Rebuilding
from qnx_workbench.builds.systems.make.recipe import MakeRecipe, check_arguments
from qnx_workbench.builds.systems.make.tests import list_tests
from qnx_workbench.builds.systems.make.variant import in_cmake_folders
from qnx_workbench.builds.systems.protocol import BuildSystem
from qnx_workbench.host.dates import date_back, restore_date
from qnx_workbench.host.tasks import in_thread_to_the_end
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.builds import BuildRequest, DeclaredTest
from qnx_workbench.model.errors import invalid_argument

MAX_COMMAND_CHARACTERS = 200_000

_OUTPUT_OPTION = re.compile(r" -o ?(\.\./[^\s'\"]+|/[^\s'\"]+)")
# An error of a compiler, a linker or an inner make, that make passed over. A failed mkdir or rm is none.
_PASSED_ERROR = re.compile(
    r"^g?make(\[\d+\])?: \*\*\* |(:\d+|collect2|clang): (fatal )?error: |^cc: \S+ error \d", re.M
)
_DIRECTORY_CHANGE = re.compile(r"g?make(?:\[\d+\])?: (Entering|Leaving) directory [`'](.*)'")
_LINKER = re.compile(r"(.*[/-])?(\w*cc|\w+\+\+|clang|ld(\.\w+)?)(-[\d.]+)?", re.IGNORECASE)
_SHELL_SEPARATORS = {"&&", "||", ";", "|", "(", ")", "&"}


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
        checker = FlagChecker(workspace, directory, "make_args", through_shell=True)
        return MakeRecipe(
            system=self,
            directory=directory,
            makefile=makefile,
            arguments=check_arguments(request.make_args or (), makefiles.usual_goals(makefile), checker),
            is_recursive=makefiles.is_qnx_recursive(makefile),
        )

    def inputs(self, recipe: MakeRecipe, workspace: Workspace, is_build_file: FileTest) -> Inputs:
        # In recursive make, the sources lie beside the nearest common.mk.
        folders = (recipe.directory, *recipe.directory.parents) if recipe.is_recursive else ()
        tops = [folder for folder in folders if os.path.isfile(folder / "common.mk")]
        roots = [*tops[:1], recipe.directory, *paths_read_by(recipe.arguments.flags)]
        return project_inputs(workspace, roots, is_build_file)

    def outputs(self, rules: str, files: Collection[str]) -> Iterable[str]:
        return makefiles.outputs(rules, files)

    def describe(self, recipe: MakeRecipe, workspace: Workspace) -> dict[str, str]:
        arguments = recipe.arguments
        words = ["make", "-C", workspace.shorten(recipe.directory), *arguments.options]
        words += [variable.render(workspace.shorten) for variable in arguments.variables]
        return {"Build": shlex.join([*words, *arguments.goals])}

    def programs(self, path: Path, files: Sequence[Path]) -> list[str]:
        makefile = makefiles.find_makefile(path)
        return makefiles.linked_programs(makefile) if makefile else []

    async def tests(self, job: Job, recipe: MakeRecipe) -> list[DeclaredTest]:
        return await list_tests(job, recipe)

    async def build(self, job: Job, recipe: MakeRecipe) -> list[Path]:
        make = await plan_invocation(job, recipe)
        async with in_cmake_folders(job, recipe, make.rules, make.wrappers):
            return await self._build(job, recipe, make)

    async def _build(self, job: Job, recipe: MakeRecipe, make: Invocation) -> list[Path]:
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
            echoed = output if is_real else ""
            unexplained = await asyncio.to_thread(_record_links, job, recipe, binaries, echoed)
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
    kept = list(islice(makefiles.files_to_keep(job.inputs.build_files), makefiles.MAX_KEPT_FILES))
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


def find_link_commands(output: str, directory: Path, binaries: Iterable[Path]) -> dict[Path, LinkCommand]:
    """The commands that made any of `binaries`, among those that make echoed when run in `directory`."""
    real = {path.resolve() for path in binaries}
    found: dict[Path, LinkCommand | None] = {}
    for words, likely in _echoed_commands(output, directory):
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


def _echoed_commands(output: str, directory: Path) -> Iterator[tuple[list[str], list[Path]]]:
    """Each command, with the folders that it may have run in, the likeliest first."""
    entered = [directory]
    for line in output.replace("\\\n", " ").replace("\0", "").split("\n"):
        if change := _DIRECTORY_CHANGE.fullmatch(line):
            if change[1] == "Entering":
                entered.insert(0, Path(change[2]))
            elif Path(change[2]) in entered[:-1]:
                entered.remove(Path(change[2]))
        elif " -o" in line and len(line) <= MAX_COMMAND_CHARACTERS:
            folders = list(entered)
            for words in _split_commands(line):
                if words[0] == "cd":
                    folders = [folder / words[-1] for folder in folders]
                else:
                    yield words, folders


def _split_commands(line: str) -> list[list[str]]:
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return [list(words) for is_gap, words in groupby(lexer, _SHELL_SEPARATORS.__contains__) if not is_gap]
    except ValueError:  # An open quote: this is some program's message.
        return []
