"""Turns the paths, folders and globs of a call's `files` into the host's files and their places."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.runs.kept_binaries import check_readable
from qnx_workbench.runs.request import check_relative_path

MAX_FILES = 500
_WILDCARD = re.compile(r"[*?[]")
_GLOB_HINT = "Globs start at the workspace's root. They take *, ?, [abc] and **, and leave out hidden files."


def expand_files(
    workspace: Workspace, given: Sequence[str] | Mapping[str, str], limit: int = MAX_FILES
) -> dict[str, Path]:
    """Returns the host's file for each place that the paths, folders and globs fill. This blocks."""
    return list_input_files(workspace, name_files(workspace, given), limit)


def name_files(workspace: Workspace, given: Sequence[str] | Mapping[str, str]) -> Iterator[tuple[str, Path]]:
    """Yields each place in the working directory, with the file or folder that goes there. This blocks.

    What a list names keeps its path from the workspace, as the program expects. In a mapping, the key of
    a glob is a folder, which takes the place of the glob's part before its first wildcard.
    """
    pairs = given.items() if isinstance(given, Mapping) else ((None, text) for text in given)
    for place, text in pairs:
        start, pattern = _split_glob(workspace, text)
        path = workspace.resolve(start, "files")
        if place is None:
            place = workspace.shorten(os.path.normpath(workspace.root / start))
            place = path.name if os.path.isabs(place) else place
        if not pattern:
            yield place, path
            continue
        if not (matches := [match for match in _match(path, pattern) if workspace.allows(match)]):
            raise invalid_argument("files", f"the glob {text} matches nothing.", _GLOB_HINT, "file_not_found")
        yield from ((os.path.normpath(place / match.relative_to(path)), match) for match in matches)


def list_input_files(
    workspace: Workspace, named: Iterable[tuple[str, Path]], limit: int = MAX_FILES
) -> dict[str, Path]:
    """Returns the host's file for each path in the working directory, with folders expanded. This blocks."""
    found: dict[str, Path] = {}
    for name, path in _walk(workspace, named):
        check_relative_path(name, "files")
        check_readable(path)
        if found.setdefault(name, path) != path:
            problem = f"{workspace.shorten(found[name])} and {workspace.shorten(path)} would both be {name}."
            raise invalid_argument("files", problem, 'Give each its own place: {"name there": "path here"}.')
        if len(found) > limit:
            raise invalid_argument("files", f"names over {limit} files", "Upload one archive with file_put.")
    return found


def _split_glob(workspace: Workspace, text: str) -> tuple[str, tuple[str, ...]]:
    """Returns a path, and the parts of a glob below it. A name that exists is never read as a glob."""
    parts = PurePath(text).parts
    for index, part in enumerate(parts):
        if _WILDCARD.search(part) and not os.path.lexists(workspace.root.joinpath(*parts[: index + 1])):
            return str(PurePath(*parts[:index])), parts[index:]
    return text, ()


def _match(folder: Path, pattern: tuple[str, ...]) -> Iterator[Path]:
    """Yields the files and folders that match. Path.glob would search hidden folders, such as .git."""
    part, rest = pattern[0], pattern[1:]
    if part == "**" and rest:
        yield from _match(folder, rest)
    _, folders, files = next(os.walk(folder), ("", [], []))
    for name in sorted(name for name in (*folders, *files) if not name.startswith(".")):
        path = folder / name
        if part == "**" and rest:
            yield from _match(path, pattern) if path.is_dir() and not path.is_symlink() else ()
        elif name == part or fnmatchcase(name, part):
            yield from _match(path, rest) if rest else [path] if path.is_file() or path.is_dir() else ()


def _walk(workspace: Workspace, named: Iterable[tuple[str, Path]]) -> Iterator[tuple[str, Path]]:
    for name, path in named:
        if path.is_file():
            yield name, workspace.resolve(str(path), "files")
        elif not path.is_dir():
            problem = f"there is no file {workspace.shorten(path)}."
            raise invalid_argument("files", problem, "Check the path.", "file_not_found")
        for folder, folders, names in os.walk(path):
            folders[:] = sorted(inner for inner in folders if not inner.startswith("."))
            for file in (Path(folder, file_name) for file_name in sorted(names)):
                if workspace.allows(file) and file.is_file():
                    yield os.path.normpath(f"{name}/{file.relative_to(path)}"), file.resolve()
