"""CMake as a build system."""

import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from qnx_workbench.builds.diagnostics.hint_facts import LinkAdvice
from qnx_workbench.builds.flags import Flag, FlagChecker, rendered
from qnx_workbench.builds.job import Job
from qnx_workbench.builds.project.files import read_start
from qnx_workbench.builds.project.inputs import FileTest, Inputs, paths_read_by, project_inputs
from qnx_workbench.builds.systems.cmake.build import (
    TOOLCHAIN_FILE,
    build_with_cmake,
    choose_build_dir,
    configuration_of,
)
from qnx_workbench.builds.systems.cmake.ctest import list_tests
from qnx_workbench.builds.systems.cmake.file_api import reported_programs
from qnx_workbench.builds.systems.cmake.presets import PRESET_FILES, choose_preset, read_preset_files
from qnx_workbench.builds.systems.cmake.recipe import CMAKE_CACHE, CMAKE_LISTS, CMakeRecipe, check_arguments
from qnx_workbench.builds.systems.cmake.variant import BUILD_TYPES
from qnx_workbench.builds.systems.protocol import PLAIN_WORDS, BuildSystem, expand
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.builds import BuildRequest, DeclaredTest
from qnx_workbench.model.errors import invalid_argument

_OUTPUTS = re.compile(
    r"\b(?:OUTPUT|BYPRODUCTS)((?:\s+(?![A-Z_]+\s)[^\s()]+)+)"
    r"|(?i:configure_(?:package_config_)?file\s*\(\s*\S+|file\s*\(\s*WRITE|version_file\s*\()\s*([^\s()]+)"
)


class CMake(BuildSystem[CMakeRecipe]):
    """Configures and builds a CMake project, in the workbench's own folder or in one that the call names."""

    title, name = "CMake", "cmake"
    request_fields = ("cflags", "ldflags", "make_args", "preset", "toolchain_file", "cache", "build_dir")
    project_files = (CMAKE_LISTS, CMAKE_CACHE)
    build_files = (CMAKE_LISTS, *PRESET_FILES, ".cmake")
    link_advice = LinkAdvice(
        add_library="Link with -l{0}: add {0} to target_link_libraries().",
        use_cxx_driver="Link with the C++ driver: enable CXX in project(), and set the target's "
        "LINKER_LANGUAGE to CXX.",
    )

    def check(
        self, request: BuildRequest, path: Path, workspace: Workspace, env: Mapping[str, str]
    ) -> CMakeRecipe:
        directory = path if path.is_dir() else path.parent
        checker = FlagChecker(workspace, directory, "cache", through_shell=True)
        build_dir = toolchain_file = None
        if request.build_dir:
            build_dir = workspace.resolve(request.build_dir, "build_dir", base=directory)
        elif (directory / CMAKE_CACHE).is_file():
            home = re.search(r"^CMAKE_HOME_DIRECTORY:\w+=(.+)$", read_start(directory / CMAKE_CACHE), re.M)
            build_dir, directory = directory, workspace.resolve(home[1], "path") if home else directory
        if not (directory / CMAKE_LISTS).is_file():
            hint = "Name the project's folder, or a build folder that CMake has configured."
            raise invalid_argument("path", f"{directory} has no {CMAKE_LISTS}", hint)
        if request.toolchain_file:
            toolchain_file = workspace.resolve(request.toolchain_file, "toolchain_file", base=directory)
            if not toolchain_file.is_file():
                problem = f"{toolchain_file} is not a file"
                raise invalid_argument("toolchain_file", problem, "Check its spelling.")
        presets = read_preset_files(directory, env, workspace.allows) if request.preset else None
        # Only the build may read a file outside the workspace, or one that the SDP's variables lead to.
        if request.preset and presets and not presets.unread:
            choose_preset(presets, request.preset, env)
        words = request.make_args or ()
        if request.variant in BUILD_TYPES and not any(word.startswith("--config") for word in words):
            words = (*words, "--config", BUILD_TYPES[request.variant])
        return CMakeRecipe(
            system=self,
            directory=directory,
            build_dir=build_dir,
            arguments=check_arguments(words, request.cache, checker),
            cflags=replace(checker, field="cflags").check(request.cflags or ()),
            ldflags=replace(checker, field="ldflags").check(request.ldflags or ()),
            preset=request.preset or None,
            preset_files=tuple(presets.paths) if presets else (),
            toolchain_file=toolchain_file,
        )

    def inputs(self, recipe: CMakeRecipe, workspace: Workspace, is_build_file: FileTest) -> Inputs:
        flags = [*recipe.arguments.flags, *recipe.cflags, *recipe.ldflags, Flag("", recipe.toolchain_file)]
        cache = read_start(recipe.build_dir / CMAKE_CACHE) if recipe.build_dir else ""
        kept = re.findall(rf"^CMAKE_TOOLCHAIN_FILE:\w+=(/.+)(?<!{TOOLCHAIN_FILE})$", cache, re.MULTILINE)
        # Conan writes its presets in a build folder, which the walk leaves out.
        roots = [*recipe.preset_files, recipe.directory, *paths_read_by(flags), *map(Path, kept)]
        return project_inputs(workspace, roots, is_build_file)

    def outputs(self, rules: str, files: Collection[str]) -> Iterable[str]:
        variables = dict(re.findall(rf"\bset\s*\(\s*(\w+)\s+({PLAIN_WORDS})\)", rules, re.IGNORECASE))
        return (expand("".join(found), variables) for found in _OUTPUTS.findall(rules))

    def describe(self, recipe: CMakeRecipe, workspace: Workspace) -> dict[str, str]:
        short, arguments = workspace.shorten, recipe.arguments
        words = ["cmake", "-S", short(recipe.directory)]
        words += [f"-D{variable.render(short)}" for variable in arguments.variables]
        words += ["-B", short(recipe.build_dir)] if recipe.build_dir else []
        words += ["--preset", recipe.preset] if recipe.preset else []
        words += ["--toolchain", short(recipe.toolchain_file)] if recipe.toolchain_file else []
        return {
            "Build": shlex.join(words),
            "Goals": shlex.join((*arguments.goals, *arguments.options)),
            "Flags": shlex.join(rendered((*recipe.cflags, *recipe.ldflags), short)),
        }

    def programs(self, folder: Path) -> list[Path]:
        return reported_programs(folder)

    async def folder(self, job: Job, recipe: CMakeRecipe) -> Path:
        return await choose_build_dir(job, recipe)

    async def tests(self, job: Job, recipe: CMakeRecipe) -> list[DeclaredTest]:
        assert job.folder
        return await list_tests(job, job.folder, await configuration_of(job, recipe))

    async def build(self, job: Job, recipe: CMakeRecipe) -> list[Path]:
        return await build_with_cmake(job, recipe)
