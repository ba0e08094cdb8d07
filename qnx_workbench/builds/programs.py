"""Lists what a workspace has that can be built and run, and remembers what each project's build made.

Only a build system knows a project's programs, and listing must run none of the project's code. It blocks.
"""

import contextlib
import os
import re
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from qnx_workbench.builds.project.files import read_start, short_digest
from qnx_workbench.builds.project.tree import is_configured_folder, is_skipped, walk_files
from qnx_workbench.builds.systems.autotools.recipe import CONFIGURE
from qnx_workbench.builds.systems.other_projects import find_owner, find_unknown_project
from qnx_workbench.builds.systems.protocol import Recipe
from qnx_workbench.builds.systems.sources import SOURCES
from qnx_workbench.builds.systems.table import detect_system, is_build_file
from qnx_workbench.host.context import Host
from qnx_workbench.host.stored import StoredFormat
from qnx_workbench.model.builds import BuildRequest, BuildResult, Program

MAX_PROGRAMS = 200
MAX_FILES_LOOKED_AT = 10_000
MAX_FOLDERS_LOOKED_AT = 500
CONFIGURED_FOLDER_DEPTH = 3

_MAIN = re.compile(r'^[ \t]*(?:(?!return\b|else\b)[\w"]+[ \t]+){0,3}main[ \t]*\(', re.MULTILINE)
_OWN_FOLDER = re.compile(r"build-(qnx[\d.]*|linux)-(x86_64|aarch64le).*")


@dataclass(frozen=True)
class _Built:
    paths: tuple[Path, ...]
    time_ns: int


_FORMAT = StoredFormat(1, lambda fields: _Built(tuple(map(Path, fields["paths"])), int(fields["time_ns"])))


def remember_programs(
    host: Host, request: BuildRequest, recipe: Recipe, result: BuildResult | None, folder: Path | None
) -> None:
    """Notes the programs of a build. One that failed, with no `result`, may have configured its `folder`."""
    path = host.workspace.resolve(request.path, "path")
    project = path if path.is_dir() else path.parent
    # A listed program is run with no options, and these may well choose other programs.
    has_options = request.cache or request.preset or request.toolchain_file or request.build_dir
    if has_options or recipe.system is not detect_system(project):
        return
    earlier = _FORMAT.load(_record(host, project))
    if result:
        paths = [Path(artifact.path) for artifact in result.artifacts if artifact.is_program]
    else:
        paths = recipe.system.programs(folder) if folder and not earlier else []
    if request.make_args and earlier:  # A goal makes only some of them.
        paths += [
            old for old in earlier.paths if old.name not in {new.name for new in paths} and old.exists()
        ]
    if paths or (result and result.artifacts and not request.make_args):
        with contextlib.suppress(OSError):
            _FORMAT.save(_record(host, project), {"paths": list(map(str, paths)), "time_ns": time.time_ns()})


def find_programs(host: Host) -> list[Program]:
    """The programs of each project, and then each other source with a main(), nearest to the root first."""
    workspace = host.workspace
    files = list(islice(walk_files(workspace, workspace.root), MAX_FILES_LOOKED_AT))
    rules = [path for path in files if is_build_file(path) or path.name == CONFIGURE]
    found: list[Program] = []
    projects: list[Path] = []
    with_programs: list[Path] = []
    for folder in dict.fromkeys(path.parent for path in rules):
        if not any(map(folder.is_relative_to, projects)) and detect_system(folder):
            projects.append(folder)
            own_rules = [path for path in rules if path.is_relative_to(folder)]
            offered = list(_offer(host, folder, own_rules))
            with_programs += [folder] if offered else []
            found += offered
            for configured in filter(workspace.allows, _configured_folders(folder)):
                found += _offer(host, configured, [*own_rules, configured / "CMakeCache.txt"])
    # Compiled alone, a project's source would be another program, if any.
    for path in filter(SOURCES.detect, files):
        is_loose = not any(map(path.is_relative_to, with_programs))
        if is_loose and len(found) < MAX_PROGRAMS and _MAIN.search(read_start(path)):
            found += [offer for offer in _offer_source(host, path) if offer not in found]
    return found[:MAX_PROGRAMS]


def program_names(paths: Collection[Path]) -> list[str]:
    """Returns what `program` must be for each: its name, or as much of its path as tells it apart."""
    ends = Counter(path.parts[-count:] for path in set(paths) for count in range(1, len(path.parts) + 1))

    def name_of(path: Path) -> str:
        tails = (path.parts[-count:] for count in range(1, len(path.parts) + 1))
        return str(Path(*next(tail for tail in tails if ends[tail] == 1)))

    return sorted(map(name_of, set(paths)))


def _offer(host: Host, folder: Path, rules: Iterable[Path]) -> Iterator[Program]:
    """Yields a project's programs, and the project itself if only a build can tell them all."""
    built, system = _FORMAT.load(_record(host, folder)), detect_system(folder)
    is_known = bool(built and all(_changed_at(path) <= built.time_ns for path in rules))
    reported = system.programs(folder) if system and not is_known else []
    names = program_names(reported or (built.paths if built else ()))
    source = host.workspace.shorten(folder)
    label = f"{source.strip('.') or folder.name}/"
    if len(names) > 1:
        for name in names:
            yield Program(
                label=f"{label} {name}", kind="project", arguments={"source": source, "program": name}
            )
    if not (is_known or reported):
        yield Program(label=label, kind="project", arguments={"source": source}, needs_build=True)
    elif len(names) == 1:
        yield Program(label=label, kind="project", arguments={"source": source})


def _offer_source(host: Host, path: Path) -> Iterator[Program]:
    """Yields a loose source, or else its project of an unknown system, whose refusal says what to do."""
    owner = find_owner(path.parent, [path.name], host.workspace)
    name = host.workspace.shorten(owner.path if owner else path)
    if not owner:
        yield Program(label=name, kind="source", arguments={"source": name})
    elif find_unknown_project(owner.path):
        yield Program(label=f"{name} (cannot be built here)", kind="project", arguments={"source": name})


def _configured_folders(project: Path) -> Iterator[Path]:
    """Yields the build folders that the user has configured in a project, such as out/build/debug."""
    waiting = [project]
    for folder in islice(waiting, MAX_FOLDERS_LOOKED_AT):
        for below in (folder / name for name in sorted(next(os.walk(folder), ("", [], []))[1])):
            if is_configured_folder(below):
                yield from [below] if detect_system(below) and not _OWN_FOLDER.fullmatch(below.name) else []
            elif len(below.parts) - len(project.parts) < CONFIGURED_FOLDER_DEPTH and not is_skipped(below):
                waiting.append(below)


def _changed_at(path: Path) -> int:
    with contextlib.suppress(OSError):
        return path.stat().st_ctime_ns
    return 0


def _record(host: Host, project: Path) -> Path:
    return host.locations.cache / "programs" / f"{short_digest(str(project.resolve()))}.json"
