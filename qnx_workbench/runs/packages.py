"""Copies a program with its libraries, checks them against a target, and decides where each goes there."""

import asyncio
import hashlib
import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from qnx_workbench.host.tasks import in_thread_to_the_end
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.runs import DeployedFile
from qnx_workbench.model.targets import Os
from qnx_workbench.platforms.qnx.releases import find_libc, release_by_libc, releases_differ
from qnx_workbench.platforms.systems import SYSTEMS
from qnx_workbench.runs import plugins
from qnx_workbench.runs.kept_binaries import KeptBinaries, KeptBinary
from qnx_workbench.runs.libraries import (
    SANITIZER_RUNTIME,
    AmbiguousLibrary,
    Binary,
    LibraryFinder,
    LibrarySearch,
    find_in_sdp,
    find_lacking,
)
from qnx_workbench.runs.worlds import NeutrinoUse
from qnx_workbench.targets.target import Target

MAX_LIBRARIES = 64
MAX_WARNINGS = 5
LINK_BY_NAME = "Link with -L and -l in place of the path, or give the library a soname with -Wl,-soname."


@dataclass(frozen=True, kw_only=True)
class Package:
    """A program and its libraries, each with its place on one target."""

    folder: str
    """The folder on the target, named by its contents. It is the program's LD_LIBRARY_PATH."""
    binary: DeployedFile
    libraries: tuple[DeployedFile, ...]
    """Each file once, however many places it has on the target."""
    uploads: dict[str, DeployedFile]
    """The libraries by their paths in `folder`."""
    working_files: dict[str, DeployedFile]
    """The libraries by their paths from the run's private working directory."""
    needed_by_path: dict[str, DeployedFile]
    """The libraries that the loader takes from these absolute paths and nowhere else."""
    searched_first: dict[str, DeployedFile]
    """The libraries by the paths on the target that the loader tries before `folder`."""
    can_log: bool
    neutrino: NeutrinoUse
    warnings: tuple[str, ...]


class ProgramFiles:
    """Copies of a program and of the workspace's libraries that it loads, taken together on the host.

    Every run of a call is deployed from these copies. Making this blocks, as do its plain methods.
    """

    def __init__(
        self, binaries: KeptBinaries, around: LibrarySearch, binary: Path, arguments: list[str], into: Path
    ) -> None:
        self.program = binaries.take(binary, into / binary.name)
        self.finder = LibraryFinder(binary, self.program.artifact, self.program.dynamic, around)
        self._binaries = binaries
        self._around = around
        self._into = into
        self._real = cache(Path.resolve)  # A later build may point a link elsewhere.
        self._taken: dict[Path, KeptBinary] = {}
        self._needed_names: set[str] = set()
        # Each of these leads from a place on the target to the workspace's file.
        self._in_folder: dict[str, Path] = {}
        self._in_working_directory: dict[str, Path] = {}
        self._needed_by_path: dict[str, Path] = {}
        self._searched_first: dict[str, Path] = {}
        self._program_folder = ""
        self._from_sdp: set[Path] = set()
        self._add_needs(self.finder.program)
        self._add_plugins(arguments)

    @property
    def libraries(self) -> list[KeptBinary]:
        return list(self._taken.values())

    @property
    def binaries(self) -> list[KeptBinary]:
        return [self.program, *self.libraries]

    def retake(self, made: Callable[[Path], bool]) -> None:
        """Copies again the libraries that a later build of the same call has `made`."""
        for real, old in list(self._taken.items()):
            if made(real):
                new = self._binaries.take(real, self._into / "lib" / secrets.token_hex(4) / old.copy.name)
                self._taken[real] = new
                self._add_needs(self.finder.binary(real, new.dynamic, self.finder.program))

    async def package(self, target: Target, name: str, into: Path, cwd: str | None) -> Package:
        """Fits the files to a target, and links them into `into`, the folder of one run."""
        _check_fit(self.program, target)
        names = sorted(self._needed_names)
        if not target.system.has_sdp:
            names = list(filter(SANITIZER_RUNTIME.fullmatch, names)) if target.kind != "local" else []
        if names and (in_sdp := await asyncio.to_thread(self._needs_in_sdp, names)):
            lacking = await find_lacking(target, in_sdp, self._run_path, self._around.library_path, cwd)
            await in_thread_to_the_end(lambda: self._add_from_sdp({name: in_sdp[name] for name in lacking}))
        return await in_thread_to_the_end(lambda: self._finish(target, name, into))

    def _add_needs(self, first: Binary) -> None:
        """Adds what `first` needs, breadth first like the loader, so a name's first file serves all."""
        users = [first]
        for user in users:
            for name in user.dynamic.needed:
                if name in self._needed_names:
                    continue
                self._needed_names.add(name)
                if (path := self.finder.find(name, user)) and self._place_needed(name, path, user):
                    dynamic = self._take(path, os.path.basename(name)).dynamic
                    users.append(self.finder.binary(path, dynamic, user))
            if len(users) - 1 > MAX_LIBRARIES:
                message = f"{first.path.name} has over {MAX_LIBRARIES} shared libraries in the workspace."
                raise WorkbenchError("deploy_failed", message, "Install some on the target with file_put.")

    def _add_plugins(self, arguments: list[str]) -> None:
        """Adds the build's other libraries, since the program may dlopen() them."""
        program, workspace = self.finder.program, self._around.workspace
        built = plugins.unlinked_libraries(workspace, program, self._needed_names, self._taken)
        if not built:
            return
        said = b"\0".join([self.program.copy.read_bytes(), *map(os.fsencode, arguments), b""])
        loaders = [path for path, kept in self._taken.items() if kept.can_load]
        likely = plugins.likely_plugins(program, built, said, can_load=self.program.can_load or bool(loaders))
        bare = plugins.by_bare_name(self.finder, built, likely)
        for path in (*bare.values(), *likely):
            try:
                self._add_needs(self.finder.binary(path, self._take(path).dynamic, program))
            except AmbiguousLibrary as error:  # The program may never load this one.
                self.finder.warnings.append(f"{error.message} None was deployed. {error.hint}")
        # Those that a plugin needs have been placed by now, or left to the system.
        self._in_folder |= {name: path for name, path in bare.items() if name not in self._needed_names}
        self._program_folder, placed = plugins.around_program(program, loaders, likely, self._in_folder)
        self._in_folder = placed | self._in_folder
        if self._around.has_own_directory:
            placed = plugins.in_working_directory(workspace, program, likely, said)
            self._in_working_directory = placed | self._in_working_directory

    @property
    def _run_path(self) -> list[str]:
        """Lists the folders on the target that the program and its libraries name."""
        tables = (kept.dynamic for kept in (self.program, *self._taken.values()))
        entries = (entry for table in tables for entry in (*table.rpath, *table.runpath))
        return list(dict.fromkeys(entry for entry in entries if "$" not in entry))

    def _needs_in_sdp(self, names: list[str]) -> dict[str, Path]:
        """Returns the SDP's or the host's files for libraries that have been left to the target."""
        entries = filter(None, self._around.library_path.split(":"))
        folders = {os.path.normpath(entry) for entry in entries}
        sent = map(os.path.split, self._around.files)
        provided = {*self._in_folder, *(name for folder, name in sent if (folder or ".") in folders)}
        return find_in_sdp(self.finder, names, provided)

    def _add_from_sdp(self, libraries: dict[str, Path]) -> None:
        for name, path in libraries.items():
            self._take(path, name)
            self._in_folder[name] = path
            self._from_sdp.add(self._real(path))

    def _finish(self, target: Target, name: str, into: Path) -> Package:
        def linked(kept: KeptBinary) -> KeptBinary:
            return self._binaries.link(kept, into / kept.copy.relative_to(self._into))

        program = linked(self.program)
        digests = sorted((place, self._take(path).sha256) for place, path in self._in_folder.items())
        contents = repr([program.sha256, self._program_folder, *digests])
        address = hashlib.sha256(contents.encode()).hexdigest() if digests else program.sha256
        folder = f"{target.scratch}/apps/{address[:16]}"
        places = {self._real(path): place for place, path in reversed(self._in_folder.items())}
        others = set(map(self._real, (*self._in_working_directory.values(), *self._needed_by_path.values())))
        deployed = {}
        for real, kept in self._taken.items():
            if place := places.get(real, real.name if real in others else None):
                file = _deployed(linked(kept), os.path.basename(place), f"{folder}/{place}")
                deployed[real] = replace(file, from_sdp=True) if real in self._from_sdp else file

        def as_deployed(paths: dict[str, Path]) -> dict[str, DeployedFile]:
            return {place: deployed[self._real(path)] for place, path in paths.items()}

        return Package(
            folder=folder,
            binary=_deployed(program, name, os.path.normpath(f"{folder}/{self._program_folder}/{name}")),
            libraries=tuple(deployed.values()),
            uploads=as_deployed({f"{folder}/{place}": path for place, path in self._in_folder.items()}),
            working_files=as_deployed(self._in_working_directory),
            needed_by_path=as_deployed(self._needed_by_path),
            searched_first=as_deployed(self._searched_first),
            can_log=any(kept.can_log for kept in (program, *self._taken.values())),
            neutrino=max(kept.neutrino for kept in (program, *self._taken.values())),
            warnings=tuple(dict.fromkeys(self.finder.warnings))[:MAX_WARNINGS],
        )

    def _place_needed(self, name: str, path: Path, user: Binary) -> bool:
        """Gives a library its place. Returns False if the call's `cwd` or `files` decide what is loaded."""
        if "/" not in name:
            self._in_folder[name] = path
            for folder in (entry for owner in user.rpath_owners for entry in owner.dynamic.rpath):
                if os.path.isabs(folder) and not self._around.workspace.allows(Path(folder)):
                    self._searched_first[f"{folder}/{name}"] = path
        elif os.path.isabs(name):
            self._needed_by_path[name] = path
        elif not self._around.has_own_directory or os.path.normpath(name) in self._around.files:
            return False
        elif plugins.is_in_run_folder(name):
            self._in_working_directory[os.path.normpath(name)] = path
        elif not user.needed_by:
            message = f"{user.path.name} needs {name}, a path that leads out of the run's own folder."
            raise WorkbenchError("deploy_failed", message, LINK_BY_NAME)
        else:
            return False
        return True

    def _take(self, path: Path, needed_as: str | None = None) -> KeptBinary:
        real = self._real(path)
        if real not in self._taken:
            # A crash report holds a loaded file to the kept copy of its name. A plugin may have namesakes.
            number = str(len(self._taken))
            copy = self._into / "lib" / number / (needed_as or f"{number}-{path.name}")
            self._taken[real] = self._binaries.take(real, copy)
        return self._taken[real]


def _deployed(kept: KeptBinary, name: str, remote_path: str) -> DeployedFile:
    return DeployedFile(
        name=name,
        original=str(kept.original),
        snapshot=str(kept.copy),
        sha256=kept.sha256,
        build_id=kept.artifact.build_id,
        remote_path=remote_path,
    )


def _check_fit(program: KeptBinary, target: Target) -> None:
    artifact, name = program.artifact, program.original.name
    hint = f"Pass its source as `source`, or build it with target={target.name}."
    built_for: Os = "qnx" if artifact.qnx else "linux"
    if artifact.qnx is not None and built_for != target.os:
        message = (
            f"{name} is a {SYSTEMS[built_for].title} program (its loader is {artifact.interpreter}), "
            f"and {target.name} runs {target.system.title}."
        )
        raise WorkbenchError("not_a_qnx_binary", message, hint)
    if artifact.arch != target.arch:
        message = f"{name} is for {artifact.arch or 'another processor'}, and {target.name} is {target.arch}."
        raise WorkbenchError("arch_mismatch", message, hint)
    needed = program.dynamic.needed
    if artifact.qnx and releases_differ(release := release_by_libc(needed), target.release):
        message = (
            f"{name} is for QNX {release} (it needs {find_libc(needed)}), "
            f"and {target.name} runs QNX {target.release}."
        )
        raise WorkbenchError("arch_mismatch", message, hint)
    if artifact.interpreter is None and (name.endswith(".so") or ".so." in name):
        hint = "Name a program that uses it."
        raise WorkbenchError("not_a_qnx_binary", f"{name} is a shared library.", hint)
