"""Measures a workspace's state, and divides it into history and bulky data. All of this blocks."""

import contextlib
import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.session.journal.file import JOURNAL_NAME

_HISTORY_FOLDERS = ("runs", "crashes")
_BULK_FOLDERS = ("traces", "fetched", "logs")


@dataclass(frozen=True, order=True)
class Stored:
    """Something that is kept or removed as a whole."""

    changed_at: float
    size: int
    paths: tuple[Path, ...]
    """Several where they are links to one file, as the programs of several runs are."""


@dataclass(frozen=True)
class StoredData:
    """Each list has the oldest first."""

    history: list[Stored]
    """The folders of runs and crashes. Their sizes leave out their bulky files."""
    bulk: list[Stored]
    working: list[Stored]
    """The workbench's own files, which it removes itself."""


def take_inventory(folder: Path, *, bulky_from: int) -> StoredData:
    """A core always counts as bulky, and any other file of a run from `bulky_from` bytes on."""
    history = []
    names_of_bulky: dict[int, list[tuple[Path, os.stat_result]]] = defaultdict(list)
    counted: set[int] = set()
    entries = [_files_of(path) for kind in _HISTORY_FOLDERS for path in (folder / kind).glob("*")]
    # A file that several runs share is freed with the newest of them.
    for files in sorted(filter(None, entries), key=_changed_at, reverse=True):
        size = 0
        for path, status in files.items():
            if path.name == "core" or (_size_of(status) >= bulky_from and not _is_record(path)):
                names_of_bulky[status.st_ino].append((path, status))
            elif status.st_ino not in counted:
                counted.add(status.st_ino)
                size += _size_of(status)
        history.append(Stored(_changed_at(files), size, (next(iter(files)),)))
    bulk = [_shared_file(names) for names in names_of_bulky.values()]
    bulk += [_measure(path) for kind in _BULK_FOLDERS for path in (folder / kind).glob("*")]
    working = [
        _measure(path)
        for path in folder.glob("*")
        if path.name not in _HISTORY_FOLDERS + _BULK_FOLDERS and not path.name.startswith(JOURNAL_NAME)
    ]
    return StoredData(sorted(history), sorted(bulk), sorted(working))


def journal_size(folder: Path) -> int:
    return sum(_measure(path).size for path in folder.glob(f"{JOURNAL_NAME}*"))


def _is_record(path: Path) -> bool:
    return path.suffix == ".json" or path.name.startswith(("stdout", "stderr"))


def _shared_file(names: list[tuple[Path, os.stat_result]]) -> Stored:
    _, status = names[0]
    return Stored(status.st_mtime, _size_of(status), tuple(path for path, _ in names))


def _measure(path: Path) -> Stored:
    files = _files_of(path)
    return Stored(_changed_at(files), sum(map(_size_of, files.values())), (path,))


def _files_of(path: Path) -> dict[Path, os.stat_result]:
    """`path` itself, and then the files below it."""
    files = {}
    for file in (path, *(Path(root, name) for root, _, names in os.walk(path) for name in names)):
        with contextlib.suppress(FileNotFoundError):
            files[file] = file.lstat()
    return files


def _changed_at(files: dict[Path, os.stat_result]) -> float:
    return max((status.st_mtime for status in files.values()), default=0)


def _size_of(status: os.stat_result) -> int:
    """The blocks in use, since cores are sparse."""
    return status.st_blocks * 512
