"""What a workspace has that can be built and run. It blocks."""

import re
from itertools import islice
from pathlib import Path

from qnx_workbench.builds.project.tree import walk_files
from qnx_workbench.builds.systems.table import CMAKE_LISTS, MAKEFILE_NAMES, SOURCE_SUFFIXES, read_start
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.builds import Program

MAX_PROGRAMS = 200
MAX_FILES_LOOKED_AT = 10_000

_MAIN = re.compile(r"^[ \t]*(?:(?:int|void|auto)[ \t]+)?main[ \t]*\(", re.MULTILINE)
_EXECUTABLE = re.compile(
    r"^\s*add_executable\s*\(\s*\"?([\w+.-]+|\$\{PROJECT_NAME\})\"?(?:\s+(?!ALIAS|IMPORTED)\S|\s*\))",
    re.MULTILINE | re.IGNORECASE,
)
_PROJECT_NAME = re.compile(r"^\s*project\s*\(\s*\"?([\w+.-]+)", re.MULTILINE | re.IGNORECASE)
_LINKED = re.compile(
    r"^([\w+./-]+)[ \t]*:[^=\n]*\n(?:\t.*\n)*?\t(?!.*\s-(?:c|shared)\b).*-o ?(?:\$@|\1(?!\S))", re.M
)


def find_programs(workspace: Workspace) -> list[Program]:
    """Projects first, then each source with a main(), nearest to the root first."""
    files = list(islice(walk_files(workspace, workspace.root), MAX_FILES_LOOKED_AT))
    lists = [each for each in files if each.name == CMAKE_LISTS]
    projects: dict[Path, list[str]] = {}
    for path in (each for each in files if each.name in (CMAKE_LISTS, *MAKEFILE_NAMES)):
        folder = path.parent
        if any(map(folder.is_relative_to, projects)):
            continue
        if folder / CMAKE_LISTS in lists:
            projects[folder] = _cmake_executables([each for each in lists if each.is_relative_to(folder)])
        else:
            projects[folder] = _make_executables(path)
    found = [each for folder, names in projects.items() for each in _of_project(workspace, folder, names)]
    for path in files:
        if len(found) < MAX_PROGRAMS and path.suffix in SOURCE_SUFFIXES and _MAIN.search(read_start(path)):
            name = workspace.shorten(path)
            found.append(Program(label=name, kind="source", arguments={"source": name}))
    return found[:MAX_PROGRAMS]


def _of_project(workspace: Workspace, folder: Path, names: list[str]) -> list[Program]:
    source, label = workspace.shorten(folder), f"{workspace.shorten(folder).strip('.') or folder.name}/"
    if len(names) < 2:
        return [Program(label=label, kind="project", arguments={"source": source})]
    return [
        Program(label=f"{label} {name}", kind="project", arguments={"source": source, "program": name})
        for name in dict.fromkeys(names)
    ]


def _cmake_executables(lists: list[Path]) -> list[str]:
    names, project = [], ""
    for text in map(read_start, lists):
        project = next(iter(_PROJECT_NAME.findall(text)), project)
        names += [name.replace("${PROJECT_NAME}", project) for name in _EXECUTABLE.findall(text)]
    return names


def _make_executables(makefile: Path) -> list[str]:
    """Those of rules that link under a plain name. For the rest, a build tells what there is."""
    names = _LINKED.findall(read_start(makefile) + "\n")
    return [Path(name).name for name in names if not Path(name).suffix]
