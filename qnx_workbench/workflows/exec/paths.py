"""Decides which of the paths in a command are the host's, and which the target's own. This blocks."""

import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.workflows.exec.request import ExecRequest

_OF_THE_SYSTEM = re.compile(r"/(dev|proc|sys|run|boot|etc|s?bin|lib\w*|usr|system|var/(log|run))(/|$)")
_GTEST_OUTPUT = re.compile(r"(?:--gtest_output=)?(xml|json)(?::(.*))?", re.S)
_SEPARATOR = re.compile(r"[=:;,]|^-[A-Za-z](?=/)|^@")


@dataclass(frozen=True, kw_only=True)
class HostPaths:
    """The part of the host that one command concerns."""

    workspace: Workspace
    """What it may be sent: the workspace, its build, its folder and what it names."""
    for_libraries: Workspace
    """That, and the `library_folders`."""
    named: tuple[Path, ...]
    """The files and folders that it names. They need not exist, and what it writes there comes back."""
    rewritten: tuple[Path, ...]
    """The paths that, with all below them, stand for their mirrors."""
    library_folders: tuple[Path, ...]
    """Where its libraries may be, outside the system's own folders."""


def find_host_paths(workspace: Workspace, home: Path, request: ExecRequest) -> HostPaths:
    def is_ours(path: Path) -> bool:
        return workspace.allows(path) or not _OF_THE_SYSTEM.match(str(path))

    places = (request.build, request.cwd, request.program.parent)
    folders = [path for path in places if path and not _is_shared(path, home) and is_ours(path)]
    workspace = _widened(workspace, [*folders, request.program])
    for path in request.files:
        if not _widened(workspace, [path]).allows(path) or _is_shared(path, home):
            hint = "Name the files or the folders in it that the program needs."
            raise invalid_argument("--file", f"{path} is shared, or belongs to the workbench or SSH.", hint)
    mentioned = [path for path in _mentioned(request, workspace) if _is_the_hosts(path, workspace, home)]
    workspace = _widened(workspace, [*request.files, *mentioned])
    named = tuple(filter(workspace.allows, dict.fromkeys((*request.files, *mentioned))))
    beside = list(filter(is_ours, (*request.library_folders, request.program.resolve().parent)))
    return HostPaths(
        workspace=workspace,
        for_libraries=_widened(workspace, beside),
        named=named,
        rewritten=tuple(
            dict.fromkeys((*filter(workspace.allows, workspace.roots), *folders, request.program, *named))
        ),
        library_folders=tuple(beside),
    )


def _widened(workspace: Workspace, paths: list[Path]) -> Workspace:
    for path in paths:
        if not workspace.allows(path):
            workspace = replace(workspace, roots=(*workspace.roots, Path(os.path.realpath(path))))
    return workspace


def _mentioned(request: ExecRequest, workspace: Workspace) -> Iterator[Path]:
    """Yields what the arguments and the variables may name, whole or as in `--log=PATH`."""
    for word in (*request.args, request.env.get("GTEST_OUTPUT", "")):
        if (output := _GTEST_OUTPUT.fullmatch(word)) and (word[0] == "-" or word not in request.args):
            yield _absolute(request.cwd, output[2] or f"test_detail.{output[1]}")
        elif not word.startswith("--gtest_") or word.startswith("--gtest_flagfile="):
            yield from (_absolute(request.cwd, part) for part in _parts(word) if part[0] != "-")
    for value in request.env.values():
        for path in (_absolute(request.cwd, part) for part in _parts(value) if part[0] == "/"):
            # Tools' settings and keys are in hidden folders, and a variable names those unasked.
            if workspace.allows(path) or "/." not in str(path) or not os.path.isdir(path):
                yield path


def _parts(text: str) -> list[str]:
    """Returns a text and its parts. One that begins with two slashes is always the target's."""
    parts = dict.fromkeys((text, text.partition("=")[2], *_SEPARATOR.split(text)))
    return [part for part in parts if 0 < len(part) < 4096 and not part.startswith("//")]


def _absolute(base: Path, text: str) -> Path:
    return Path(os.path.normpath(base / text))


def _is_the_hosts(path: Path, workspace: Workspace, home: Path) -> bool:
    """Returns whether a path is one that the host has, or one at which it could get a new file."""
    if workspace.allows(path):
        return True
    if _OF_THE_SYSTEM.match(str(path)) or _is_shared(path, home):
        return False
    if os.path.exists(path):
        return path.is_file() or path.is_dir()
    nearest = next(folder for folder in path.parents if os.path.exists(folder))
    # Every host has a /home, and /home/qnxuser/log is not meant to be there.
    return len(nearest.parts) > 2 or nearest in (home, Path("/tmp"))


def _is_shared(path: Path, home: Path) -> bool:
    """Returns whether a folder holds all sorts of things, as the home and /tmp do."""
    if not os.path.isdir(path):
        return False
    return bool(path.stat().st_mode & stat.S_ISVTX) or home.resolve().is_relative_to(path.resolve())
