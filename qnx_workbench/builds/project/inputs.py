"""The files that a build depends on: for approvals, for watching, and for a target that compiles."""

import hashlib
import os
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from qnx_workbench.builds.flags import Flag
from qnx_workbench.builds.project.tree import walk_files
from qnx_workbench.builds.systems.cmake.preset_files import PRESET_FILES
from qnx_workbench.builds.systems.table import (
    CMAKE_LISTS,
    MAKEFILE_NAMES,
    SOURCE_SUFFIXES,
    CMakeRecipe,
    Recipe,
    SourceRecipe,
    read_start,
)
from qnx_workbench.elf.binaries import is_loadable
from qnx_workbench.host.files import sha256_of
from qnx_workbench.host.workspace import Workspace

MAX_HASHED_BYTES = 16 * 1024 * 1024
MAX_INCLUDED_FILES = 10_000
MAX_FOLDERS = 64

INCLUDE = re.compile(r'^[ \t]*#[ \t]*include(?:_next)?[ \t]*["<]([^">\n\0]+)[">]', re.MULTILINE)
_PATH_UPWARDS = re.compile(r"(?:\.\./)+[\w+][\w+./-]*")
_BY_PRODUCT = re.compile(
    r".*(\.(o|obj|d|dwo|gch|gcda|gcno|map|pinfo|sym|core|log|swp|tmp|pyc)|~)|core(\.\d+)?"
)
_LIBRARY = re.compile(r".*\.(a|so(\.\d+)*)")


@dataclass(frozen=True)
class Inputs:
    files: tuple[Path, ...]
    libraries: tuple[Path, ...] = ()
    """Found in a project's folders. The build may have made them, so they are not in the digest."""
    folders: tuple[Path, ...] = ()
    """Everything in these counts."""
    included_names: frozenset[str] = frozenset()

    def digest(self) -> str:
        digest = hashlib.sha256()
        for path in self.files:
            digest.update(os.fsencode(f"{path}\0{fingerprint(path)}\0"))
        return digest.hexdigest()


def find_inputs(workspace: Workspace, recipe: Recipe) -> Inputs:
    """It blocks."""
    if isinstance(recipe, SourceRecipe):
        return _source_inputs(workspace, recipe)
    named = [flag for variable in recipe.settings.variables for flag in variable.parts]
    if isinstance(recipe, CMakeRecipe):
        named += [*recipe.cflags, *recipe.ldflags, Flag("", recipe.toolchain_file)]
    inputs = _project_inputs(workspace, [recipe.directory, *_paths_read_by(named)])
    # Conan writes its presets in a build folder, which the walk leaves out.
    presets = recipe.preset_files if isinstance(recipe, CMakeRecipe) else ()
    return replace(inputs, files=tuple(dict.fromkeys((*inputs.files, *presets))))


def is_build_file(path: Path) -> bool:
    return path.name in (CMAKE_LISTS, *MAKEFILE_NAMES, *PRESET_FILES) or path.suffix in (".mk", ".cmake")


def is_library(path: Path) -> bool:
    return bool(_LIBRARY.fullmatch(path.name))


def fingerprint(path: Path) -> str:
    """Changes when the file's content does."""
    try:
        status = path.stat()
        if status.st_size > MAX_HASHED_BYTES:
            return f"{status.st_size}-{status.st_mtime_ns}"
        # Time stamps move in ticks, so one this fresh may hide a second write.
        if time.time() - status.st_ctime < 1:
            return sha256_of(path)
        return _remembered_hash(path, status.st_ino, status.st_size, status.st_ctime_ns)
    except OSError:
        return "unreadable"


@lru_cache(maxsize=20_000)
def _remembered_hash(path: Path, *_identity: int) -> str:
    return sha256_of(path)


def _paths_read_by(flags: Iterable[Flag]) -> list[Path]:
    return [flag.path for flag in flags if flag.path and "Map" not in flag.text]


def _source_inputs(workspace: Workspace, recipe: SourceRecipe) -> Inputs:
    """The sources and whatever they might include from the workspace, whichever way an #if goes."""
    flags = (*recipe.cflags, *recipe.ldflags)
    named = _paths_read_by(flags)
    search = [each for each in named if each.is_dir()]
    files = dict.fromkeys([*recipe.sources, *(each for each in named if each.is_file())])
    waiting, names = list(files), set()
    while waiting and len(files) < MAX_INCLUDED_FILES:
        including = waiting.pop()
        for name in INCLUDE.findall(read_start(including)):
            names.add(name)
            for folder in (including.parent, *search):
                path = Path(os.path.normpath(folder / name))
                if path not in files and os.path.isfile(path) and workspace.allows(path):
                    files[path] = None
                    waiting.append(path)
    stems = {f"lib{flag.text[2:]}" for flag in flags if flag.text.startswith("-l")}
    for folder in (flag.path for flag in flags if flag.text == "-L" and flag.path):
        linked = (each for each in sorted(folder.glob("lib*")) if is_library(each))
        files |= {each: None for each in linked if re.split(r"\.(a|so)\b", each.name)[0] in stems}
    return Inputs(tuple(filter(workspace.allows, files)), included_names=frozenset(names))


def _project_inputs(workspace: Workspace, roots: list[Path]) -> Inputs:
    """Everything in the project's folder, and in those beside it that its build files name."""
    files: dict[Path, None] = {}
    folders: list[Path] = []
    while roots and len(folders) < MAX_FOLDERS:
        root = roots.pop(0)
        if any(map(root.is_relative_to, folders)) or root in files or not workspace.allows(root):
            continue
        if os.path.isdir(root):
            folders.append(root)
        found = walk_files(workspace, root) if os.path.isdir(root) else filter(os.path.isfile, [root])
        for path in (each for each in found if not _is_product(each)):
            files[path] = None
            if is_build_file(path):
                roots += _named_upwards(path)
    libraries = tuple(each for each in files if is_library(each))
    sources = tuple(each for each in files if not is_library(each))
    return Inputs(sources, libraries, tuple(folders))


def _named_upwards(build_file: Path) -> list[Path]:
    paths = (build_file.parent / each for each in _PATH_UPWARDS.findall(read_start(build_file)))
    existing = (Path(os.path.normpath(each)) for each in paths if os.path.exists(each))
    # A source brings the headers beside it.
    return [each.parent if each.suffix in SOURCE_SUFFIXES else each for each in existing]


def _is_product(path: Path) -> bool:
    if _BY_PRODUCT.fullmatch(path.name):
        return True
    return path.suffix not in SOURCE_SUFFIXES and not is_library(path) and is_loadable(path)
