"""Finds the files that a build depends on: for approvals, for watching, and for a target that compiles.

Each build system's `inputs` method is made of these functions. They block.
"""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from qnx_workbench.builds.flags import Flag
from qnx_workbench.builds.project.files import (
    CODE_SUFFIXES,
    OBJECT_SUFFIXES,
    SOURCE_SUFFIXES,
    is_library,
    read_start,
    scan_code,
)
from qnx_workbench.builds.project.tree import is_binary, scan_files
from qnx_workbench.host.digests import Stamp, stamp_of
from qnx_workbench.host.workspace import Workspace

MAX_INCLUDED_FILES = 10_000
MAX_FOLDERS = 64
PATH_UPWARDS = re.compile(r"(?:\.\./)+[\w+][\w+./-]*")
FOLDER_ABOVE = re.compile(r"(?:(?<![.\w])|(?<=-[IL]))(\.\.(?:/\.\.)*)/?(?![\w./+-])")
_AFTER_A_VARIABLE = re.compile(r"[)}]/([\w+][\w+./-]*)")
_LITTER = re.compile(r"(\.(gcda|core|log|swp|tmp|pyc)|~|/core(\.\d+)?)\Z")
# The last three lines are what CMake writes when it builds in its source folder.
_PRODUCTS = (
    *OBJECT_SUFFIXES, ".d", ".dep", ".dwo", ".gch", ".gcno", ".map", ".pinfo", ".su", ".sym", ".lo", ".trs",
    "/CMakeCache.txt", "/cmake_install.cmake", "/CTestTestfile.cmake", "/CPackConfig.cmake", "/build.ninja",
    "/CPackSourceConfig.cmake", "/compile_commands.json", "/install_manifest.txt",
    "/qnx-workbench-toolchain.cmake", "/qnx-workbench-configuration.json", "/qnx-workbench-neutrino.cmake",
)  # fmt: skip
_WITH_NEIGHBOURS = (*SOURCE_SUFFIXES, *OBJECT_SUFFIXES, ".a", ".so")

FileTest = Callable[[str], bool]


@dataclass
class Inputs:
    """The files that one build may read, from one scan. Paths are text where there may be very many."""

    stamps: dict[str, Stamp] = field(default_factory=dict)
    libraries: dict[str, Stamp] = field(default_factory=dict)
    """The libraries in a project's folders, which the build may have made itself."""
    products: dict[str, Stamp] = field(default_factory=dict)
    """The objects, programs and other files of the kinds that builds leave in those folders."""
    real_paths: dict[str, str] = field(default_factory=dict)
    """For the files that a link may have led to."""
    build_files: list[Path] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)
    """The folders in which every file counts."""
    included_names: set[str] = field(default_factory=set)
    null_threads: dict[str, frozenset[int]] = field(default_factory=dict)
    """The files and lines that call pthread_create(NULL, ...)."""
    search: list[Path] = field(default_factory=list)
    """The other folders in which an included name was looked for."""

    @cached_property
    def files(self) -> tuple[Path, ...]:
        return tuple(map(Path, self.stamps))

    @cached_property
    def real_stamps(self) -> dict[str, Stamp]:
        return {self.real_paths.get(path, path): stamp for path, stamp in self.stamps.items()}


def paths_read_by(flags: Iterable[Flag]) -> list[Path]:
    """Returns the files and folders that the flags name, but for a link map, which is written."""
    return [flag.path for flag in flags if flag.path and "Map" not in flag.text]


def source_inputs(workspace: Workspace, sources: Iterable[Path], flags: Sequence[Flag]) -> Inputs:
    """Returns the sources, with whatever they might include or be linked with from the workspace."""
    named = paths_read_by(flags)
    inputs = Inputs(search=list(filter(Path.is_dir, named)))
    _follow_includes(workspace, inputs, _add_files(workspace, inputs, map(str, (*sources, *named))))
    stems = {f"lib{flag.text[2:]}" for flag in flags if flag.text.startswith("-l")}
    for folder in (flag.path for flag in flags if flag.text == "-L" and flag.path):
        for path in filter(is_library, sorted(folder.glob("lib*"))):
            if re.split(r"\.(a|so)\b", path.name)[0] in stems:
                _add_files(workspace, inputs, [str(path)])
    return inputs


def project_inputs(workspace: Workspace, roots: list[Path], is_build_file: FileTest) -> Inputs:
    """Returns every file in `roots`, and what their build files and #includes name outside them."""
    inputs = Inputs()
    while roots and len(inputs.folders) < MAX_FOLDERS:
        root = roots.pop(0)
        if any(map(root.is_relative_to, inputs.folders)) or not workspace.allows(root):
            continue
        added = _add_files(workspace, inputs, [str(root)])
        added += _add_folder(workspace, inputs, root) if os.path.isdir(root) else []
        for build_file in map(Path, filter(is_build_file, added)):
            inputs.build_files.append(build_file)
            text = read_start(build_file)
            above = _existing(build_file.parent, FOLDER_ABOVE.findall(text))
            inputs.search += [folder for folder in above if folder not in inputs.search]
            # A source brings the headers beside it, and an object or a library the sources.
            named = _existing(build_file.parent, PATH_UPWARDS.findall(text))
            roots += [path.parent if path.name.endswith(_WITH_NEIGHBOURS) else path for path in named]
            # With TOP = .., $(TOP)/rules.mk is most likely that folder's.
            tails = _AFTER_A_VARIABLE.findall(text) if inputs.search else []
            roots += [path for folder in inputs.search for path in _existing(folder, tails) if path.is_file()]
    _follow_includes(workspace, inputs, [path for path in inputs.stamps if path.endswith(CODE_SUFFIXES)])
    return inputs


def _add_folder(workspace: Workspace, inputs: Inputs, folder: Path) -> list[str]:
    """Sorts the folder's files into `inputs`, and returns the new ones that no build has made."""
    inputs.folders.append(folder)
    known = len(inputs.stamps)
    for path, status, is_linked in scan_files(workspace, folder):
        if is_linked:
            inputs.real_paths[path] = os.path.realpath(path)
        if path.endswith(CODE_SUFFIXES):
            inputs.stamps[path] = stamp_of(status)
        elif is_library(path):
            inputs.libraries[path] = stamp_of(status)
        elif path.endswith(_PRODUCTS) or is_binary(path, status) or _is_generated_makefile(path):
            inputs.products[path] = stamp_of(status)
        elif not _LITTER.search(path[-20:]):
            inputs.stamps[path] = stamp_of(status)
    return list(inputs.stamps)[known:]


def is_source(path: str) -> bool:
    """Returns whether a file is one that people edit, and not a build's product or an editor's litter."""
    if path.endswith(CODE_SUFFIXES):
        return True
    is_product = is_library(path) or path.endswith(_PRODUCTS) or _is_generated_makefile(path)
    return not (is_product or _LITTER.search(path[-20:]) or "\0" in read_start(Path(path)))


def _is_generated_makefile(path: str) -> bool:
    return path.endswith("/Makefile") and read_start(Path(path)).startswith("# CMAKE generated file")


def _add_files(workspace: Workspace, inputs: Inputs, paths: Iterable[str]) -> list[str]:
    """Adds those that are regular files of the workspace, and returns the new ones."""
    added = []
    for path in paths:
        with contextlib.suppress(OSError):
            if path not in inputs.stamps and os.path.isfile(path) and workspace.allows(Path(path)):
                inputs.stamps[path], inputs.real_paths[path] = stamp_of(os.stat(path)), os.path.realpath(path)
                added.append(path)
    return added


def _follow_includes(workspace: Workspace, inputs: Inputs, waiting: list[str]) -> None:
    """Adds what the `waiting` files include."""
    most, seen = len(inputs.stamps) + MAX_INCLUDED_FILES, inputs.included_names
    scanned = tuple(f"{folder}/" for folder in inputs.folders)
    # From a file in a folder that was scanned, such a name leads to nothing new after the first time.
    downwards: set[str] = set()
    while waiting and len(inputs.stamps) < most:
        including = waiting.pop()
        names, null_thread_lines = scan_code(including, inputs.stamps[including])
        if null_thread_lines:
            inputs.null_threads[including] = null_thread_lines
        for name in names - downwards if including.startswith(scanned) else names:
            beside = map(os.path.dirname, (including, inputs.real_paths.get(including, including)))
            folders = (*(() if name in seen else inputs.search), *beside)
            paths = (os.path.normpath(os.path.join(folder, name)) for folder in folders)
            waiting += _add_files(workspace, inputs, dict.fromkeys(paths))
            seen.add(name)
            if ".." not in name:
                downwards.add(name)


def _existing(folder: Path, names: list[str]) -> list[Path]:
    """Returns the files that the names lead to. From a linked folder, ../ may lead to two places."""
    paths = (os.path.normpath(base / name) for base in (folder, folder.resolve()) for name in names)
    return [Path(path) for path in dict.fromkeys(paths) if os.path.exists(path)]
