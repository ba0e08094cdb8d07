"""Finds and describes the binaries that a build made. It blocks."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from qnx_workbench.builds.project.files import is_library, library_name
from qnx_workbench.elf.binaries import describe_binary, describe_dynamic, is_loadable
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.builds import Artifact, BuildResult, Outdated
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.platforms.qnx.releases import release_by_libc, releases_differ
from qnx_workbench.platforms.toolchain import Toolchain

MAX_ARTIFACTS = 200


def describe_artifacts(workspace: Workspace, paths: Iterable[Path]) -> list[Artifact]:
    """Describes each binary once, however many links and installed copies it has."""
    found: dict[object, Artifact] = {}
    for path in dict.fromkeys(given.resolve() for given in paths):
        if len(found) < MAX_ARTIFACTS and workspace.allows(path) and is_loadable(path):
            with contextlib.suppress(WorkbenchError):
                artifact = describe_binary(path)
                name = path.name if artifact.is_program else library_name(path)
                key = (name, artifact.build_id or path)
                # Links that come back from a target are copies. The longest name is the library's own.
                if key not in found or len(path.name) > len(Path(found[key].path).name):
                    found[key] = artifact
    return list(found.values())


def suitable_binary(path: Path, toolchain: Toolchain) -> Artifact | None:
    """Describes the file if it is a readable binary for the toolchain's platform."""
    with contextlib.suppress(WorkbenchError):
        describe_dynamic(path)
        if (artifact := describe_binary(path)).suits(toolchain.os, toolchain.arch):
            return artifact
    return None


def of_another_release(binaries: Iterable[Path], toolchain: Toolchain) -> dict[Path, str | None]:
    """The binaries that need the C library of another QNX release than the toolchain's, with that release."""
    found = {}
    for path in binaries if toolchain.release else ():
        with contextlib.suppress(WorkbenchError):
            if releases_differ(release := release_by_libc(describe_dynamic(path).needed), toolchain.release):
                found[path] = release
    return found


def pick_program(result: BuildResult, name: str | None) -> Artifact:
    """The executable called `name`, or the only one. `name` may be the end of its path."""

    def is_named(path: str) -> bool:
        return not name or f"/{path}".endswith(f"/{name}")

    programs = [artifact for artifact in result.artifacts if artifact.is_program]
    chosen = [program for program in programs if is_named(program.path)]
    fresh_names = {Path(program.path).name for program in chosen}
    old = [binary for binary in result.outdated or () if not is_library(binary.path)]
    old_chosen = [file for file in old if is_named(file.path) and Path(file.path).name not in fresh_names]
    if len(chosen) == 1 and not old_chosen:
        return chosen[0]
    if not chosen and len({Path(binary.path).name for binary in old_chosen}) == 1:
        message = f"{describe_outdated(old_chosen[0], result.directory)} It was not run."
        through = old_chosen[0].through
        first = f"Build {Path(through).name} first" if through else "Name its goal in `make_args`"
        hint = f"{first}, or name the folder that builds it. To run it as it is, pass it as `binary`."
        if result.error_count:
            hint = "The build carried on after an error. Correct the first error, and build again."
        raise WorkbenchError("build_failed", message, hint, partial=result)
    if not programs and not old:
        hint = "Build a goal that links an executable, or name one in `binary`."
        raise invalid_argument("program", "the build made no executable", hint)
    offered: list[Artifact | Outdated] = [*chosen, *old_chosen] or [*programs, *old]
    paths = [Path(binary.path) for binary in offered]
    are_distinct = len({path.name for path in paths}) == len(paths)
    names = ", ".join(sorted(path.name if are_distinct else str(path) for path in paths[:30]))
    problem = "the build made several executables" if chosen or old_chosen else f"the build made no {name}"
    why = f" {result.warning}" if result.variant and result.warning else ""
    raise invalid_argument("program", problem, f"Set `program` to one of: {names}.{why}")


def describe_outdated(old: Outdated, directory: str) -> str:
    path, source = (os.path.relpath(name, directory) for name in (old.path, old.source))
    if old.through:
        part = os.path.relpath(old.through, directory)
        return f"{path} uses {part}, which is older than {source}, and the build did not make that again."
    return f"{path} is older than {source}, and the build did not make it again."
