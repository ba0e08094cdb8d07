"""Lists the build systems, and hands a request to the one that it is for. It blocks."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from qnx_workbench.builds.project.files import CODE_SUFFIXES, read_start
from qnx_workbench.builds.project.inputs import Inputs
from qnx_workbench.builds.systems.autotools.system import Autotools
from qnx_workbench.builds.systems.cmake.system import CMake
from qnx_workbench.builds.systems.make.system import Make
from qnx_workbench.builds.systems.meson.system import Meson
from qnx_workbench.builds.systems.other_projects import note_for_source, refuse_other_project
from qnx_workbench.builds.systems.protocol import BuildSystem, Recipe
from qnx_workbench.builds.systems.sources import SOURCES
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.builds import BuildRequest
from qnx_workbench.model.errors import invalid_argument

# A folder with the files of several is built by the first. So a system comes before those that it runs.
SYSTEMS: tuple[BuildSystem[Any], ...] = (CMake(), Meson(), Autotools(), Make(), SOURCES)

_BUILD_FILES = tuple(end if end[0] == "." else f"/{end}" for system in SYSTEMS for end in system.build_files)
_REQUEST_FIELDS = {name for system in SYSTEMS for name in system.request_fields}
# A copy under the same name is left out, or its original would count as written.
_SHELL_OUTPUT = re.compile(
    r"(?:[\s\"'][12]?>>?|\s-o|\b(?:touch|tee|ar -?[a-zA-Z]+|Linking \w+ (?:\w+ library|executable)) "
    r"|\b(?:cp|mv|ln)(?: -\w+)* (?:\S*/)?([^\s/]+) (?!\S*/\1(?!\S))(?=\S+ *(?:$|[;&|])))"
    r"[ \t]*\"?(?P<name>[^\s:;=()<>\"']+)",
    re.MULTILINE,
)


def make_recipe(
    workspace: Workspace, request: BuildRequest, environment: Mapping[str, str] | None = None
) -> Recipe:
    """Checks a request, and has no effects. `environment` is for build files that name others through it."""
    path = workspace.resolve(request.path, "path")
    try:
        if not path.exists():
            hint = f"Name a C or C++ file, or a project's folder, under {workspace.root}."
            raise invalid_argument("path", f"{request.path} does not exist", hint)
        system = _choose_system(request, path, workspace)
        for name in sorted(_REQUEST_FIELDS.difference(system.request_fields)):
            if vars(request)[name]:
                hint = system.instead_of.get(name, "Leave it out, or choose another `system`.")
                raise invalid_argument(name, f"does not apply to a build with {system.title}", hint)
        recipe: Recipe = system.check(request, path, workspace, environment or {})
        is_lone_source = system is SOURCES and request.system == "auto" and not request.sources
        note = note_for_source(path, workspace) if is_lone_source and path.is_file() else None
        return replace(recipe, variant=request.variant, note=note)
    except OSError as error:
        problem = f"cannot read {error.filename}: {error.strerror}"
        raise invalid_argument("path", problem, "Check the name and its permissions.") from error


def find_inputs(workspace: Workspace, recipe: Recipe) -> Inputs:
    return recipe.system.inputs(recipe, workspace, is_build_file)


def detect_system(path: Path) -> BuildSystem[Any] | None:
    return next((system for system in SYSTEMS if system.detect(path)), None)


def is_build_file(path: Path | str) -> bool:
    return str(path).endswith(_BUILD_FILES)


def is_code(path: str) -> bool:
    return path.endswith(CODE_SUFFIXES) or is_build_file(path)


def named_outputs(files: Iterable[Path | str]) -> frozenset[str]:
    """Returns the names of the files that the build files among `files` say they write. % is any text."""
    paths, names = list(map(str, files)), set[str]()
    for path in [path for path in paths if path.endswith(_BUILD_FILES)]:
        rules = read_start(Path(path))
        systems = (system for system in SYSTEMS if path.endswith(system.build_files))
        words = " ".join(text for system in systems for text in system.outputs(rules, paths))
        names.update(shell_outputs(rules), map(os.path.basename, words.replace('"', " ").split()))
    return frozenset(names)


def shell_outputs(commands: str) -> set[str]:
    return {os.path.basename(found["name"]) for found in _SHELL_OUTPUT.finditer(commands)}


def _choose_system(request: BuildRequest, path: Path, workspace: Workspace) -> BuildSystem[Any]:
    if request.system != "auto":
        return next((system for system in SYSTEMS if system.name == request.system), SOURCES)
    if request.sources and path.is_dir():
        return SOURCES
    if not ((detected := detect_system(path)) or request.sources):
        refuse_other_project(path, workspace, [system.title for system in SYSTEMS if system.name])
    return detected or SOURCES
