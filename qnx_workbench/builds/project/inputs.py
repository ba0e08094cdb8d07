"""Finds the files that a build depends on: for approvals, for watching, and for a target that compiles.

Each build system's `inputs` method is made of these functions. They block.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.builds.flags import Flag
from qnx_workbench.builds.project.files import (
    SOURCE_SUFFIXES,
    fingerprint,
    included_names,
    is_library,
    read_start,
)
from qnx_workbench.builds.project.tree import walk_files
from qnx_workbench.elf.binaries import is_loadable
from qnx_workbench.host.workspace import Workspace

MAX_INCLUDED_FILES = 10_000
MAX_FOLDERS = 64

_PATH_UPWARDS = re.compile(r"(?:\.\./)+[\w+][\w+./-]*")
_BY_PRODUCT = re.compile(
    r".*(\.(o|obj|d|dwo|gch|gcda|gcno|map|pinfo|sym|core|log|swp|tmp|pyc)|~)|core(\.\d+)?"
)

FileTest = Callable[[Path], bool]


@dataclass(frozen=True)
class Inputs:
    """The files that one build may read."""

    files: tuple[Path, ...]
    libraries: tuple[Path, ...] = ()
    """The libraries in a project's folders. The build may have made them, so they are not in the digest."""
    folders: tuple[Path, ...] = ()
    """The folders in which every file counts."""
    included_names: frozenset[str] = frozenset()

    def digest(self) -> str:
        digest = hashlib.sha256()
        for path in self.files:
            digest.update(os.fsencode(f"{path}\0{fingerprint(path)}\0"))
        return digest.hexdigest()


def paths_read_by(flags: Iterable[Flag]) -> list[Path]:
    """The files and folders that the flags name, but for a link map, which is written."""
    return [flag.path for flag in flags if flag.path and "Map" not in flag.text]


def source_inputs(workspace: Workspace, sources: Iterable[Path], flags: Sequence[Flag]) -> Inputs:
    """The sources, with whatever they might include or be linked with from the workspace."""
    named = paths_read_by(flags)
    search = list(filter(Path.is_dir, named))
    files = dict.fromkeys([*sources, *filter(Path.is_file, named)])
    waiting, names = list(files), set()
    while waiting and len(files) < MAX_INCLUDED_FILES:
        including = waiting.pop()
        for name in included_names(including):
            names.add(name)
            for folder in (including.parent, *search):
                path = Path(os.path.normpath(folder / name))
                if path not in files and os.path.isfile(path) and workspace.allows(path):
                    files[path] = None
                    waiting.append(path)
    stems = {f"lib{flag.text[2:]}" for flag in flags if flag.text.startswith("-l")}
    for folder in (flag.path for flag in flags if flag.text == "-L" and flag.path):
        libraries = filter(is_library, sorted(folder.glob("lib*")))
        files |= {path: None for path in libraries if re.split(r"\.(a|so)\b", path.name)[0] in stems}
    return Inputs(tuple(filter(workspace.allows, files)), included_names=frozenset(names))


def project_inputs(workspace: Workspace, roots: list[Path], is_build_file: FileTest) -> Inputs:
    """Every file in `roots`, and in the ../ paths that their build files name, but for what builds make."""
    files: dict[Path, None] = {}
    folders: list[Path] = []
    while roots and len(folders) < MAX_FOLDERS:
        root = roots.pop(0)
        if any(map(root.is_relative_to, folders)) or root in files or not workspace.allows(root):
            continue
        if os.path.isdir(root):
            folders.append(root)
        for path in walk_files(workspace, root) if os.path.isdir(root) else filter(os.path.isfile, [root]):
            if not _is_product(path):
                files[path] = None
                roots += _named_upwards(path) if is_build_file(path) else ()
    sources = tuple(path for path in files if not is_library(path))
    return Inputs(sources, tuple(filter(is_library, files)), tuple(folders))


def _named_upwards(build_file: Path) -> list[Path]:
    paths = (build_file.parent / name for name in _PATH_UPWARDS.findall(read_start(build_file)))
    existing = (Path(os.path.normpath(path)) for path in paths if os.path.exists(path))
    # A source brings the headers beside it.
    return [path.parent if path.suffix in SOURCE_SUFFIXES else path for path in existing]


def _is_product(path: Path) -> bool:
    if _BY_PRODUCT.fullmatch(path.name):
        return True
    return path.suffix not in SOURCE_SUFFIXES and not is_library(path) and is_loadable(path)
