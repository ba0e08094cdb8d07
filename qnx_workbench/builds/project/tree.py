"""Lists a project's files, leaving out the folders that builds have made. It blocks.

Any project may hold the build folder of another system, so their marks are known here and not to one system.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.errors import WorkbenchError

OUTPUT_FOLDER = "build-workbench"
STAGE_FOLDER = "stage"
BOOKKEEPING_FOLDER = "CMakeFiles"
MAX_PROJECT_FILES = 100_000

_SKIPPED_FOLDER = re.compile(
    rf"\..*|{OUTPUT_FOLDER}|build-(qnx|linux)-(x86_64|aarch64le).*|{BOOKKEEPING_FOLDER}|node_modules|__pycache__"
)


def is_configured_folder(folder: Path) -> bool:
    """Whether a build system has configured `folder` for a project that lies elsewhere."""
    return os.path.exists(folder / "CMakeCache.txt") and not os.path.exists(folder / "CMakeLists.txt")


def _is_skipped(folder: Path) -> bool:
    """Whether the folder is hidden, is a build folder, or holds another language's packages."""
    is_python = os.path.exists(folder / "pyvenv.cfg")
    return is_python or bool(_SKIPPED_FOLDER.fullmatch(folder.name)) or is_configured_folder(folder)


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
            elif os.path.isdir(entry) and not _is_skipped(path):
                real = path.resolve()
                if real not in ancestors and real not in workspace.protected:
                    waiting.append((path, ancestors | {real}))


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError:
        return []
