"""Walks a project without wandering into what builds have made. It blocks."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from qnx_workbench.builds.systems.table import CMAKE_CACHE, CMAKE_LISTS
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.errors import WorkbenchError

OUTPUT_FOLDER = "build-workbench"
STAGE_FOLDER = "stage"
MAX_PROJECT_FILES = 100_000

_SKIPPED_FOLDER = re.compile(
    rf"\..*|{OUTPUT_FOLDER}|build-(qnx|linux)-(x86_64|aarch64le).*|CMakeFiles|node_modules|__pycache__"
)


def is_skipped_folder(folder: Path) -> bool:
    """Hidden folders, CMake's build folders, ours, and other languages' packages."""
    if _SKIPPED_FOLDER.fullmatch(folder.name) or os.path.exists(folder / "pyvenv.cfg"):
        return True
    return os.path.exists(folder / CMAKE_CACHE) and not os.path.exists(folder / CMAKE_LISTS)


def walk_files(workspace: Workspace, root: Path) -> Iterator[Path]:
    """The regular files under `root` that a tool may touch. Links are followed inside the workspace."""
    waiting, count = [(root, frozenset({root}))], 0
    while waiting:
        folder, ancestors = waiting.pop(0)
        for entry in _entries(folder):
            count += 1
            if count > MAX_PROJECT_FILES:
                message = f"{root} has over {MAX_PROJECT_FILES:,} files."
                raise WorkbenchError("file_too_large", message, "Name the folder of one project inside it.")
            path = folder / entry.name
            if entry.name.startswith(".") or (entry.is_symlink() and not workspace.allows(path)):
                continue
            if os.path.isfile(entry):
                yield path
            elif os.path.isdir(entry) and not is_skipped_folder(path):
                real = path.resolve()
                if real not in ancestors and real not in workspace.protected:
                    waiting.append((path, ancestors | {real}))


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError:
        return []
