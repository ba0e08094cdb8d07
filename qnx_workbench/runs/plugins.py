"""Decides where the libraries go that a build made and its program does not link with. This blocks.

A program can ask dlopen() for a bare name, a path from its own folder, or a path from its working directory.
"""

import contextlib
import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from qnx_workbench.elf.binaries import describe_dynamic
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.runs.libraries import Binary, LibraryFinder, distinct_builds, identity

_SUBFOLDER = "project"


def unlinked_libraries(
    workspace: Workspace, program: Binary, needed_names: Collection[str], needed: Collection[Path]
) -> list[Path]:
    """Lists the build's libraries, except those that the program needs and others of the same names."""
    names, linked, libraries = set(map(os.path.basename, needed_names)), set(map(identity, needed)), []
    for path in map(Path, program.linking.built_libraries):
        with contextlib.suppress(WorkbenchError):  # It has been cleaned away since.
            if workspace.allows(path) and names.isdisjoint(_names(path)) and identity(path) not in linked:
                libraries.append(path)
    return libraries


def likely_plugins(program: Binary, libraries: Sequence[Path], said: bytes, *, can_load: bool) -> list[Path]:
    """Lists the libraries that `said` names and, if the program `can_load`, those that nothing links with.

    `said` is the program's bytes and its arguments, each of which ends in NUL.
    """
    return [
        path
        for path in libraries
        if os.fsencode(f"{path.name}\0") in said
        or (can_load and _names(path).isdisjoint(program.linking.linked_names))
    ]


def by_bare_name(finder: LibraryFinder, libraries: Sequence[Path], likely: Sequence[Path]) -> dict[str, Path]:
    """Chooses what dlopen("name") finds: what the run path leads to, or else the nearest to the program."""
    program, namesakes, chosen = finder.program, defaultdict(list), {}
    for path in libraries:
        if path in likely or not path.is_symlink():
            namesakes[path.name].append(path)
    for name, paths in namesakes.items():
        if (loaded := finder.loader_choice(name, program)) and loaded in paths:
            chosen[name] = loaded
        # The system's own libraries may need the system's copy.
        elif not finder.is_the_systems(name):
            nearest = max(_nearness(path, program) for path in paths)
            builds = distinct_builds(path for path in paths if _nearness(path, program) == nearest)
            if len(builds) == 1:
                chosen[name] = builds[0]
            elif builds[0] in likely:
                finder.warnings.append(
                    f"The build made {len(builds)} different {name}, so dlopen() finds each by its path only."
                )
    return chosen


def around_program(
    program: Binary, loaders: Sequence[Path], plugins: Sequence[Path], by_name: Mapping[str, Path]
) -> tuple[str, dict[str, Path]]:
    """Returns the program's folder and the plugins' paths in the package, laid out as on the host.

    `by_name` is what the top of the package holds. Among it are `loaders`, libraries that can load a plugin.
    """
    root = Path(os.path.commonpath([program.path.parent, *(path.parent for path in plugins)]))
    # The top is searched by name, so it takes no file that was not chosen for its name.
    is_in_the_way = any(path.parent == root and by_name.get(path.name) != path for path in plugins)
    top = Path(_SUBFOLDER if is_in_the_way else "")
    placed = {str(top / path.relative_to(root)): path for path in plugins}
    for folder in (loader.parent for loader in loaders):
        for path in plugins:
            if path.parent != folder and path.is_relative_to(folder):
                placed.setdefault(str(path.relative_to(folder)), path)
    return str(top / program.path.parent.relative_to(root)), placed


def in_working_directory(
    workspace: Workspace, program: Binary, plugins: Sequence[Path], said: bytes
) -> dict[str, Path]:
    """Returns the plugins by path from the working directory, taken to be the program's or build's folder.

    Any other folder counts only if `said` names the way from it.
    """
    usual = (program.path.parent, *map(Path, program.linking.build_folders[:1]))
    others = (*map(Path, program.linking.build_folders), *filter(workspace.allows, program.path.parents))
    placed: dict[str, Path] = {}
    for base in dict.fromkeys((*usual, *others)):
        for path in plugins:
            name = os.path.relpath(path, base)
            way = os.path.dirname(name)
            is_named = os.fsencode(way if way.strip("./") else name) in said
            if (base in usual and not name.startswith("../")) or (is_named and is_in_run_folder(name)):
                placed.setdefault(name, path)
    return placed


def is_in_run_folder(name: str) -> bool:
    """Returns whether a path from a run's working directory stays in that run's folder, one level up."""
    return not os.path.isabs(name) and not os.path.normpath(name).startswith("../../")


def _names(library: Path) -> set[str]:
    return {library.name, describe_dynamic(library).soname or library.name}


def _nearness(path: Path, program: Binary) -> tuple[int, bool]:
    return len(os.path.commonpath([path, program.path])), path.parent == program.path.parent
