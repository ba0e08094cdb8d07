"""Meson as a build system."""

import contextlib
import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from qnx_workbench.builds.diagnostics.hint_facts import LinkAdvice
from qnx_workbench.builds.flags import Flag, FlagChecker, rendered
from qnx_workbench.builds.job import Job
from qnx_workbench.builds.project.files import read_start
from qnx_workbench.builds.project.inputs import FileTest, Inputs, paths_read_by, project_inputs
from qnx_workbench.builds.systems.configuring import choose_folder
from qnx_workbench.builds.systems.make.makefiles import find_makefile
from qnx_workbench.builds.systems.meson.build import build_with_meson
from qnx_workbench.builds.systems.meson.recipe import (
    MESON_BUILD,
    PRIVATE_FOLDER,
    RECORD,
    RULE_FILES,
    MesonRecipe,
    check_arguments,
)
from qnx_workbench.builds.systems.meson_tests import INFO_FOLDER, list_tests
from qnx_workbench.builds.systems.protocol import BuildSystem
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.builds import BuildRequest, DeclaredTest
from qnx_workbench.model.errors import invalid_argument

_PROJECT = re.compile(r"^[ \t]*project[ \t]*\(", re.MULTILINE)
_SOURCE_FOLDER = re.compile(r'"source": *("(?:\\.|[^"\\])*")')


class Meson(BuildSystem[MesonRecipe]):
    """Configures and builds a Meson project, in the workbench's own folder or in one that the call names."""

    title, name = "Meson", "meson"
    request_fields = ("cflags", "ldflags", "make_args", "toolchain_file", "cache", "build_dir")
    project_files = (MESON_BUILD,)
    build_files = RULE_FILES
    link_advice = LinkAdvice(
        add_library="Link with -l{0}: add meson.get_compiler('c').find_library('{0}') to the target's "
        "`dependencies`.",
        use_cxx_driver="Link with the C++ driver: add 'cpp' to project(), and give the target "
        "link_language: 'cpp'.",
    )

    def detect(self, path: Path) -> bool:
        # A Makefile beside meson.build is the way in that the project offers first.
        has_rules = super().detect(path) and not (path.is_dir() and find_makefile(path))
        return has_rules or _source_of(path) is not None

    def check(
        self, request: BuildRequest, path: Path, workspace: Workspace, env: Mapping[str, str]
    ) -> MesonRecipe:
        directory = path if path.is_dir() else path.parent
        build_dir = machine_file = None
        if request.build_dir:
            build_dir = workspace.resolve(request.build_dir, "build_dir", base=directory)
        elif source := _source_of(directory):
            build_dir, directory = directory, workspace.resolve(source, "path")
        _check_project(directory, workspace)
        is_kept = bool(build_dir) and _check_folder(request, build_dir or directory, directory)
        if request.toolchain_file:
            machine_file = workspace.resolve(request.toolchain_file, "toolchain_file", base=directory)
            if not machine_file.is_file():
                raise invalid_argument(
                    "toolchain_file", f"{machine_file} is not a file", "Check its spelling."
                )
        checker = FlagChecker(workspace, directory, "cache", through_shell=True)
        return MesonRecipe(
            system=self,
            directory=directory,
            build_dir=build_dir,
            is_kept=is_kept,
            arguments=check_arguments(request.make_args or (), request.cache, checker),
            cflags=replace(checker, field="cflags").check(request.cflags or ()),
            ldflags=replace(checker, field="ldflags").check(request.ldflags or ()),
            machine_file=machine_file,
        )

    def inputs(self, recipe: MesonRecipe, workspace: Workspace, is_build_file: FileTest) -> Inputs:
        flags = [*recipe.arguments.flags, *recipe.cflags, *recipe.ldflags, Flag("", recipe.machine_file)]
        roots = [recipe.directory, *paths_read_by(flags)]
        if recipe.is_kept and recipe.build_dir:
            given = read_start(recipe.build_dir / PRIVATE_FOLDER / "cmd_line.txt")
            machine_files = " ".join(re.findall(r"^(?:cross|native)_file = (.*)", given, re.MULTILINE))
            roots += map(Path, re.findall(r"'(/[^']+)'", machine_files))
        return project_inputs(workspace, roots, is_build_file)

    def describe(self, recipe: MesonRecipe, workspace: Workspace) -> dict[str, str]:
        short, arguments = workspace.shorten, recipe.arguments
        words = ["meson", "setup", *(f"-D{variable.render(short)}" for variable in arguments.variables)]
        words += [short(folder) for folder in (recipe.build_dir, recipe.directory) if folder]
        return {
            "Build": shlex.join(words),
            "Machine file": short(recipe.machine_file) if recipe.machine_file else "",
            "Goals": shlex.join((*arguments.goals, *arguments.options)),
            "Flags": shlex.join(rendered((*recipe.cflags, *recipe.ldflags), short)),
        }

    def programs(self, folder: Path) -> list[Path]:
        with contextlib.suppress(ValueError):
            targets = json.loads(read_start(folder / INFO_FOLDER / "intro-targets.json"))
            made = (
                target for target in targets if target["type"] == "executable" and target["build_by_default"]
            )
            return [Path(target["filename"][0]) for target in made]
        return []

    async def folder(self, job: Job, recipe: MesonRecipe) -> Path:
        return choose_folder(job, recipe, "meson")

    async def tests(self, job: Job, recipe: MesonRecipe) -> list[DeclaredTest]:
        assert job.folder
        return await list_tests(job, job.folder)

    async def build(self, job: Job, recipe: MesonRecipe) -> list[Path]:
        return await build_with_meson(job, recipe)


def _source_of(folder: Path) -> str | None:
    """Returns the project's folder, if Meson has configured `folder`."""
    found = _SOURCE_FOLDER.search(read_start(folder / INFO_FOLDER / "meson-info.json"))
    return str(json.loads(found[1])) if found else None


def _check_project(directory: Path, workspace: Workspace) -> None:
    """Raises unless `directory` is the top of a project. Meson reports a top file that lacks project()."""
    if not (directory / MESON_BUILD).is_file():
        hint = "Name the project's folder, or a build folder that Meson has configured."
        raise invalid_argument("path", f"{directory} has no {MESON_BUILD}", hint)
    folders = filter(workspace.allows, (directory, *directory.parents))
    top = next((folder for folder in folders if _PROJECT.search(read_start(folder / MESON_BUILD))), directory)
    if top != directory:
        problem = f"{workspace.shorten(directory)} is a part of the Meson project in {workspace.shorten(top)}"
        raise invalid_argument("path", problem, "Name that folder, and choose with `program` or `make_args`.")


def _check_folder(request: BuildRequest, folder: Path, directory: Path) -> bool:
    """Checks a build folder that the call names, and returns whether somebody else has configured it."""
    if directory.is_relative_to(folder):
        problem = "Meson cannot build in the project's own folder, or above it"
        raise invalid_argument("build_dir", problem, "Name a new folder, or leave it out.")
    source = _source_of(folder)
    if source and Path(source).resolve() != directory:
        raise invalid_argument("build_dir", f"{folder} is configured for {source}", "Name another folder.")
    if not source or (request.build_dir and (folder / RECORD).exists()):
        if not (folder / RECORD).exists() and folder.exists() and any(folder.iterdir()):
            problem = f"{folder} has other files in it"
            raise invalid_argument("build_dir", problem, "Name a new folder, or one that Meson configured.")
        return False
    for name in filter(vars(request).get, ("variant", "toolchain_file")):
        hint = "Name the project's folder, with no `build_dir`."
        raise invalid_argument(
            name, f"{folder} is already configured, and keeps its compiler and flags", hint
        )
    return True
