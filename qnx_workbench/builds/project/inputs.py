"""Finds the files that a build depends on: for approvals, for watching, and for a target that compiles.

Each build system's `inputs` method is made of these functions. They block.
"""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from qnx_workbench.builds.flags import Flag
from qnx_workbench.builds.project.files import (
    CODE_SUFFIXES,
    OBJECT_SUFFIXES,
    SOURCE_SUFFIXES,
    included_names,
    is_library,
    read_start,
)
from qnx_workbench.builds.project.tree import is_binary, scan_files
from qnx_workbench.host.digests import Stamp, stamp_of
from qnx_workbench.host.workspace import Workspace

MAX_INCLUDED_FILES = 10_000
MAX_FOLDERS = 64
PATH_UPWARDS = re.compile(r"(?:\.\./)+[\w+][\w+./-]*")
FOLDER_ABOVE = re.compile(r"(?:(?<![.\w])|(?<=-[IL]))(\.\.(?:/\.\.)*)/?(?![\w./+-])")
_AFTER_A_VARIABLE = re.compile(r"[)}]/([\w+][\w+./-]*)")
_BY_PRODUCT = re.compile(r"(\.(d|dwo|gch|gcda|gcno|map|pinfo|sym|core|log|swp|tmp|pyc)|~|/core(\.\d+)?)\Z")

FileTest = Callable[[str], bool]


@dataclass(frozen=True)
class Inputs:
    """The files that one build may read. Paths are text where there may be very many."""

    stamps: dict[str, Stamp] = field(default_factory=dict)
    library_stamps: dict[str, Stamp] = field(default_factory=dict)
    """The libraries in a project's folders, which the build may have made itself."""
    products: dict[str, Stamp] = field(default_factory=dict)
    """The objects and programs in those folders."""
    folders: tuple[Path, ...] = ()
    """The folders in which every file counts."""
    included_names: frozenset[str] = frozenset()
    search: tuple[Path, ...] = ()
    """The other folders in which an included name was looked for."""

    @cached_property
    def files(self) -> tuple[Path, ...]:
        return tuple(map(Path, self.stamps))

    @cached_property
    def libraries(self) -> tuple[Path, ...]:
        return tuple(map(Path, self.library_stamps))


def paths_read_by(flags: Iterable[Flag]) -> list[Path]:
    """Returns the files and folders that the flags name, but for a link map, which is written."""
    return [flag.path for flag in flags if flag.path and "Map" not in flag.text]


def source_inputs(workspace: Workspace, sources: Iterable[Path], flags: Sequence[Flag]) -> Inputs:
    """Returns the sources, with whatever they might include or be linked with from the workspace."""
    named, stamps = paths_read_by(flags), dict[str, Stamp]()
    search = tuple(filter(Path.is_dir, named))
    added = [str(path) for path in (*sources, *named) if _add(workspace, stamps, str(path))]
    names = _follow_includes(workspace, stamps, added, search, beside=True)
    stems = {f"lib{flag.text[2:]}" for flag in flags if flag.text.startswith("-l")}
    for folder in (flag.path for flag in flags if flag.text == "-L" and flag.path):
        for path in filter(is_library, sorted(folder.glob("lib*"))):
            if re.split(r"\.(a|so)\b", path.name)[0] in stems:
                _add(workspace, stamps, str(path))
    return Inputs(stamps, included_names=names, search=search)


def project_inputs(workspace: Workspace, roots: list[Path], is_build_file: FileTest) -> Inputs:
    """Returns every file in `roots`, and what their build files and #includes name outside them."""
    inputs, folders, above = Inputs(), list[Path](), dict[Path, None]()
    while roots and len(folders) < MAX_FOLDERS:
        root = roots.pop(0)
        if any(map(root.is_relative_to, folders)) or str(root) in inputs.stamps or not workspace.allows(root):
            continue
        if os.path.isdir(root):
            folders.append(root)
            added = _add_folder(workspace, inputs, root)
        else:
            added = [str(root)] if _add(workspace, inputs.stamps, str(root)) else []
        for build_file in map(Path, filter(is_build_file, added)):
            text = read_start(build_file)
            above |= dict.fromkeys(_existing(build_file.parent, FOLDER_ABOVE.findall(text)))
            # A source brings the headers beside it.
            named = _existing(build_file.parent, PATH_UPWARDS.findall(text))
            roots += [path.parent if path.suffix in SOURCE_SUFFIXES else path for path in named]
            # With TOP = .., $(TOP)/rules.mk is most likely that folder's.
            tails = _AFTER_A_VARIABLE.findall(text) if above else []
            roots += [path for folder in above for path in _existing(folder, tails) if path.is_file()]
    code = [path for path in inputs.stamps if path.endswith(CODE_SUFFIXES)]
    names = _follow_includes(workspace, inputs.stamps, code, tuple(above), beside=False)
    return replace(inputs, folders=tuple(folders), included_names=names, search=tuple(above))


def _add_folder(workspace: Workspace, inputs: Inputs, folder: Path) -> list[str]:
    """Sorts the folder's files into `inputs`, and returns those that no build has made."""
    added = []
    for path, status in scan_files(workspace, folder):
        if path.endswith(CODE_SUFFIXES):
            kind = inputs.stamps
        elif is_library(path):
            kind = inputs.library_stamps
        elif path.endswith(OBJECT_SUFFIXES) or is_binary(path, status):
            kind = inputs.products
        elif _BY_PRODUCT.search(path[-20:]):
            continue
        else:
            kind = inputs.stamps
        kind[path] = stamp_of(status)
        added += [path] if kind is inputs.stamps else []
    return added


def _follow_includes(
    workspace: Workspace,
    stamps: dict[str, Stamp],
    waiting: list[str],
    search: Sequence[Path],
    *,
    beside: bool,
) -> frozenset[str]:
    """Adds what the `waiting` files include, and returns every included name.

    Unless `beside`, the folders of the first files are in `stamps` already, so only ../ leads to more.
    """
    names: set[str] = set()
    first, most = set(() if beside else waiting), len(stamps) + MAX_INCLUDED_FILES
    while waiting and len(stamps) < most:
        including = waiting.pop()
        for name in included_names(including, stamps[including]):
            folders: list[Path | str] = [] if name in names else list(search)
            if ".." in name or name.startswith("/") or including not in first:
                folders.append(os.path.dirname(including))
            names.add(name)
            for folder in folders:
                if _add(workspace, stamps, path := os.path.normpath(os.path.join(folder, name))):
                    waiting.append(path)
    return frozenset(names)


def _add(workspace: Workspace, stamps: dict[str, Stamp], path: str) -> bool:
    """Adds a regular file of the workspace, and returns whether it is a new one."""
    with contextlib.suppress(OSError):
        if path not in stamps and os.path.isfile(path) and workspace.allows(Path(path)):
            stamps[path] = stamp_of(os.stat(path))
            return True
    return False


def _existing(folder: Path, names: Iterable[str]) -> list[Path]:
    return [
        Path(os.path.normpath(folder / name))
        for name in dict.fromkeys(names)
        if os.path.exists(folder / name)
    ]
