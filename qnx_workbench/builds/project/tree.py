"""Lists a project's files, leaving out the folders that builds have made. It blocks.

Any project may hold the build folder of another system, so their marks are known here and not to one system.
"""

import itertools
import os
import re
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from operator import attrgetter
from pathlib import Path

from qnx_workbench.builds.project.files import OBJECT_SUFFIXES
from qnx_workbench.elf.binaries import is_loadable
from qnx_workbench.host.digests import once_per_version, stamp_of
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.errors import WorkbenchError

OUTPUT_FOLDER = "build-workbench"
STAGE_FOLDER = "stage"
MAX_PROJECT_FILES = 100_000
MAX_SEARCHED_FOLDERS = 20_000

_SKIPPED_FOLDER = re.compile(r"\..*|build-(qnx|linux)-(x86_64|aarch64le).*")
_SKIPPED_NAMES = (OUTPUT_FOLDER, "CMakeFiles", "node_modules", "__pycache__", "autom4te.cache")
# What each system leaves in its build folder, and the file that the project's own folder has.
_MARKS_OF_CONFIGURING = {
    "CMakeCache.txt": "CMakeLists.txt",
    "meson-private": "meson.build",
    "config.status": "configure",
}


def is_configured_folder(folder: Path) -> bool:
    """Whether a build system has configured `folder` for a project that lies elsewhere."""
    marks = _MARKS_OF_CONFIGURING.items()
    return any(os.path.exists(folder / mark) and not os.path.exists(folder / rules) for mark, rules in marks)


def is_skipped(folder: Path) -> bool:
    """Whether the folder is hidden, is a build folder, or holds another language's packages."""
    is_named = folder.name in _SKIPPED_NAMES or _SKIPPED_FOLDER.fullmatch(folder.name)
    return bool(is_named) or os.path.exists(folder / "pyvenv.cfg") or is_configured_folder(folder)


def walk_files(workspace: Workspace, root: Path) -> Iterator[Path]:
    return (Path(path) for path, _, _ in scan_files(workspace, root))


def scan_files(workspace: Workspace, root: Path) -> Iterator[tuple[str, os.stat_result, bool]]:
    """Yields each regular file under `root` that a tool may touch, its status, and whether a link led to it.

    It follows links inside the workspace. Paths are text, since pathlib is too slow for a large tree.
    """
    waiting, count = deque([(root, [root.resolve()])]), 0
    while waiting:
        folder, real_folders = waiting.popleft()
        entries, is_linked = _entries(folder), folder != real_folders[-1]
        if (count := count + len(entries)) > MAX_PROJECT_FILES:
            message = f"{root} has over {MAX_PROJECT_FILES:,} files."
            raise WorkbenchError("file_too_large", message, "Name the folder of one project inside it.")
        for entry in entries:
            if entry.name[0] == "." or (entry.is_symlink() and not workspace.allows(Path(entry))):
                continue
            try:
                status = entry.stat()
            except OSError:
                continue
            if stat.S_ISREG(status.st_mode):
                yield entry.path, status, is_linked or entry.is_symlink()
            elif stat.S_ISDIR(status.st_mode) and not is_skipped(path := Path(entry)):
                real = path.resolve()
                if real not in real_folders and real not in workspace.protected:
                    waiting.append((path, [*real_folders, real]))


def binaries_under(workspace: Workspace, folders: Iterable[Path]) -> list[Path]:
    files = (file for folder in folders for file in scan_files(workspace, folder))
    return [Path(path) for path, status, _ in files if is_binary(path, status)]


def is_binary(path: str, status: os.stat_result) -> bool:
    """Returns whether a file is a program or a shared library. It opens only those that may be one."""
    return bool(status.st_mode & 0o111 or ".so" in path) and _is_loadable(path, stamp_of(status))


_is_loadable = once_per_version(lambda path: is_loadable(Path(path)))


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=attrgetter("name"))
    except OSError:
        return []


def find_objects(folders: Iterable[Path]) -> Iterator[Path]:
    """The object files and archives below `folders`, even in those that a scan skips."""
    walks = itertools.chain.from_iterable(map(os.walk, folders))
    for folder, below, files in itertools.islice(walks, MAX_SEARCHED_FOLDERS):
        below[:] = [name for name in below if name != ".git"]
        paths = (Path(folder, name) for name in files if name.endswith((*OBJECT_SUFFIXES, ".a")))
        yield from filter(os.path.isfile, paths)
