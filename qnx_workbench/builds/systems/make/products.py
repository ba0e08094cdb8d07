"""Keeps track of the objects and binaries in a make project. It blocks.

make goes by dates alone. It takes a file from another compiler, or with other flags, for up to date.
"""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from qnx_workbench.builds.job import Job
from qnx_workbench.builds.outputs.artifacts import binaries_under, of_another_release
from qnx_workbench.builds.outputs.edits import OBJECT_SUFFIXES, Edits
from qnx_workbench.builds.outputs.outdated import Stamp, stamps_of
from qnx_workbench.builds.project.compilations import find_objects
from qnx_workbench.builds.project.inputs import is_library
from qnx_workbench.builds.project.tree import STAGE_FOLDER
from qnx_workbench.builds.systems.make.platforms import PLATFORM_NAME, MakePlatforms
from qnx_workbench.builds.systems.table import CMAKE_CACHE, MAKEFILE_NAMES, MakeRecipe
from qnx_workbench.elf.binaries import describe_binary, is_loadable
from qnx_workbench.host.dates import date_back, is_dated_back, is_written_here, restore_date
from qnx_workbench.host.files import write_atomically
from qnx_workbench.model.errors import WorkbenchError

_MEMORY_VERSION = 2
_KEPT_SETTINGS = 32
_ELF_MACHINES = {"x86_64": b"\x3e\0", "aarch64le": b"\xb7\0"}


@dataclass
class _Memory:
    version: int = _MEMORY_VERSION
    made: dict[str, list[int | str]] = field(default_factory=dict)
    """For each file that a build wrote: its date and size, and that build's settings and goals."""
    untouched: dict[str, list[str]] = field(default_factory=dict)
    """For settings and goals, the files that building everything afresh did not write."""
    outside_outputs: list[str] = field(default_factory=list)
    is_unfinished: bool = False
    """The workbench was killed during a build, so any file may be that build's."""
    target_settings: str | None = None
    target_goals: list[str] | None = None
    """Those built afresh on the target since its settings changed; None if they never did."""


class Products:
    """For one build. `platforms` is None where the project chooses its own compiler."""

    def __init__(
        self,
        job: Job,
        recipe: MakeRecipe,
        rules: str,
        platforms: MakePlatforms | None,
        settings: Iterable[str],
    ) -> None:
        self._job, self._recipe, self._rules, self._platforms = job, recipe, rules, platforms
        self._release = f"{job.site.toolchain.release}:"
        self._settings, self._goals = self._release + _digest(*settings), " ".join(recipe.settings.goals)
        name = _digest(str(job.site.target_name), str(recipe.directory))
        self._path = job.host.locations.cache / "make" / f"{name}.json"
        self._memory = _recall(self._path)
        self._untouched = set(map(Path, self._memory.untouched.get(self._key, ())))
        self._before = self._now = self._scan()
        self._to_restore: list[Path] = []
        self._suspects: list[Path] = []
        self.edits = Edits(job.inputs.files)

    @property
    def _key(self) -> str:
        return f"{self._settings} {self._goals}"

    @property
    def written(self) -> set[Path]:
        return {path for path, stamp in self._now.items() if self._before.get(path) != stamp}

    @property
    def outside_outputs(self) -> list[Path]:
        return list(map(Path, self._memory.outside_outputs))

    def prepare(self) -> bool:
        """Dates back what make must make again. True if everything must be built afresh."""
        if self._job.site.target_name:
            return bool(self._platforms) and self._has_target_changed()
        products = self._relevant()
        doubtful = self._doubtful(products) if self._platforms else self._of_another_release(products)
        self._suspects = [p for p in products if self.edits.may_be_older(p, is_ours=bool(self._maker(p)))]
        # Should make leave these, a restored date would hide that they are older than their sources.
        overlooked = {p for p in self._suspects if is_written_here(p.stat()) and self.edits.is_overlooked(p)}
        self._memory.is_unfinished = True
        self._save()
        for path in (path for path in products if self._maker(path)[:1] == [self._settings]):
            restore_date(path)
        if not doubtful <= self._untouched:
            return True
        # The Makefile may have come to use an object that it left alone before.
        objects = [path for path in doubtful if path.suffix in OBJECT_SUFFIXES]
        self._to_restore = [
            path for path in (*self._suspects, *objects) if date_back(path) and path not in overlooked
        ]
        return False

    def look_again(self, outside_outputs: Iterable[Path]) -> None:
        names = {*self._memory.outside_outputs, *map(str, outside_outputs)}
        self._memory.outside_outputs = sorted(names)
        self._now = self._scan()

    def has_passed_over(self, outdated: Iterable[Path] = ()) -> bool:
        """Whether make left an old file that may yet be this build's, by a rule with no prerequisites."""
        left = {*self._suspects, *outdated} - self.written - self._untouched
        ours = (path for path in left if self._maker(path) in ([], [self._settings, self._goals]))
        return any(
            self.edits.newer_source(path, by_date=False) for path in ours if not self._is_vendors(path)
        )

    def note_built_afresh(self) -> None:
        self._untouched = self._now.keys() - self.written
        if self._memory.target_goals is not None:
            self._memory.target_goals.append(self._goals)

    def finish(self) -> None:
        """Leaves no file that the user's own make would take for its own, if it is another platform's."""
        written, memory = self.written, self._memory
        for path in set(self._to_restore) - written:
            restore_date(path)
        memory.made = {name: record for name, record in memory.made.items() if Path(name) in self._now}
        memory.made |= {str(path): [*self._now[path], self._settings, self._goals] for path in written}
        stage = self._recipe.directory / STAGE_FOLDER
        for path in self._now if self._platforms else ():
            is_ours = self._maker(path)[:1] == [self._settings]
            if is_ours and not self._is_in_its_place(path) and not path.is_relative_to(stage):
                date_back(path)
        memory.untouched.pop(self._key, None)
        memory.untouched[self._key] = sorted(map(str, self._untouched - written))
        memory.untouched = dict(list(memory.untouched.items())[-_KEPT_SETTINGS:])
        memory.outside_outputs = list(filter(os.path.exists, memory.outside_outputs))
        memory.is_unfinished = False
        self._save()

    def _relevant(self) -> list[Path]:
        """All but those in the output folders of other platforms, where the Makefile keeps them apart."""
        names = {path: self._platform_in(path) for path in self._now}
        own = self._platforms and self._platforms.folder_name
        if own not in names.values():
            return list(names)
        return [path for path, name in names.items() if name in (None, own) or self._is_current(path)]

    def binaries(self) -> list[Path]:
        """Those of the project, less any that has a namesake which these settings and goals made."""
        directory, relevant = self._recipe.directory, set(self._relevant())
        found = [*self._binaries_under(directory), *filter(is_loadable, self.outside_outputs)]
        found = [path for path in found if path.resolve() in relevant]
        current = {path.name for path in found if self._is_current(path.resolve())}
        return [
            path
            for path in found
            if path.name not in current or self._is_current(path.resolve()) or is_library(path)
        ]

    def judged(self, *, has_failed: bool) -> tuple[list[Path], list[Path]]:
        """The binaries that must not be older than their sources, and the objects and archives likewise."""
        products = [path for path in self._relevant() if not self._is_vendors(path)]

        def is_linked(part: Path) -> bool:
            # An old object may be one that nothing uses any more, unless an error kept it from being made.
            if part.suffix != ".a":
                return has_failed and part.suffix in OBJECT_SUFFIXES and self._is_current(part)
            is_named = re.search(rf"(-l|\blib){re.escape(part.stem.removeprefix('lib'))}\b", self._rules)
            namesakes = (path for path in products if path.name == part.name and path != part)
            return bool(is_named) and all(map(self.edits.newer_source, namesakes))

        parts = [] if self._job.site.target_name else list(filter(is_linked, products))
        return list(filter(is_loadable, products)), parts

    def _is_vendors(self, path: Path) -> bool:
        """A library that no rule makes. Unpacked beside its sources, it may be older than they by chance."""
        if not is_library(path) or self._maker(path) or self._is_current(path):
            return False
        has_rule = re.search(
            rf"^(?!\t)[^:=\n]*{re.escape(path.name)}[^:=\n]*:(?!=)", self._rules, re.MULTILINE
        )
        folders = {each.parent for each in self._job.inputs.files if each.name in MAKEFILE_NAMES}
        others = folders - {self._recipe.directory, *self._recipe.directory.parents}
        return not has_rule and others.isdisjoint(path.parents)

    def _is_current(self, path: Path) -> bool:
        is_written = path in self._now and self._before.get(path) != self._now[path]
        return is_written or self._maker(path) == [self._settings, self._goals]

    def _maker(self, path: Path) -> list[int | str]:
        """The settings and goals of the build that wrote the file. Empty if somebody else did."""
        record = self._memory.made.get(str(path), [])
        return record[2:] if tuple(record[:2]) == self._now.get(path) else []

    def _platform_in(self, path: Path) -> str | None:
        if not (self._platforms and self._platforms.folder_name):
            return None
        found = PLATFORM_NAME.search(os.path.relpath(path, self._recipe.directory))
        return found and found[0]

    def _is_in_its_place(self, path: Path) -> bool:
        """Whether the user's own make, if it makes this file at all, makes it for this platform."""
        assert self._platforms
        if self._job.site.toolchain.folder_tag:  # The SDP is another release than the usual one.
            return False
        name = self._platform_in(path)
        return name == self._platforms.folder_name if name else self._platforms.is_own

    def _doubtful(self, products: list[Path]) -> set[Path]:
        """Those that may come from another compiler or other flags."""
        has_flags = any(each.name.endswith(("FLAGS", "LIBS")) for each in self._recipe.settings.variables)
        program_names = [path.name for path in products if not path.suffix]

        def is_trusted(path: Path) -> bool:
            if maker := self._maker(path):
                return maker[0] == self._settings
            # An object does not say which system it is for, so only its place can vouch for it.
            if has_flags or self._memory.is_unfinished or not self._is_in_its_place(path):
                return False
            # Of a debug and a release program, only building shows which is this build's.
            is_alone = program_names.count(path.name) < 2
            return is_alone and self._suits(path) and not of_another_release([path], self._job.site.toolchain)

        return {path for path in products if not is_trusted(path)}

    def _of_another_release(self, products: list[Path]) -> set[Path]:
        """Recursive make has a folder for each system and architecture, but not for each release."""
        if not (self._recipe.is_recursive and self._job.site.toolchain.release):
            return set()
        ours = [path for path in products if self._suits(path)]
        makers = {path: str(maker[0]) for path in ours if (maker := self._maker(path))}
        others = {path for path, maker in makers.items() if not maker.startswith((self._release, "None:"))}
        return others | of_another_release(ours, self._job.site.toolchain).keys()

    def _suits(self, path: Path) -> bool:
        toolchain = self._job.site.toolchain
        with contextlib.suppress(OSError, WorkbenchError), path.open("rb") as file:
            if is_dated_back(path.stat()) and not self._is_vendors(path):
                return False
            if is_loadable(path):
                return describe_binary(path).suits(toolchain.os, toolchain.arch)
            start = file.read(20)
            return not start.startswith(b"\x7fELF") or start[18:] == _ELF_MACHINES[toolchain.arch]
        return False

    def _has_target_changed(self) -> bool:
        """The objects there are out of sight, but only the workbench writes them."""
        memory = self._memory
        if memory.target_settings not in (None, self._settings):
            memory.target_goals = []
        memory.target_settings = self._settings
        self._save()
        return memory.target_goals is not None and self._goals not in memory.target_goals

    def _scan(self) -> dict[Path, Stamp]:
        folders, workspace = self._job.inputs.folders, self._job.host.workspace
        objects = (Path(name) for name in find_objects(folders) if "/CMakeFiles/" not in name)
        binaries = [path for folder in folders for path in self._binaries_under(folder)]
        stamps = stamps_of([*objects, *binaries, *self.outside_outputs])
        # A Makefile may keep its objects in a hidden folder, but a link must not lead out of the workspace.
        return {
            path: stamp for path, stamp in stamps.items() if any(map(path.is_relative_to, workspace.roots))
        }

    def _binaries_under(self, folder: Path) -> list[Path]:
        """build-$(PLATFORM) has a name like those of the workbench's CMake folders, which a walk skips."""
        named = folder.glob("build-linux-*") if self._platforms and self._platforms.folder_name else ()
        folders = [folder, *(each for each in named if not (each / CMAKE_CACHE).exists())]
        return [path for each in folders for path in binaries_under(self._job.host.workspace, each)]

    def _save(self) -> None:
        write_atomically(self._path, json.dumps(asdict(self._memory)).encode())


def _digest(*words: str) -> str:
    return hashlib.sha256(os.fsencode("\0".join(words))).hexdigest()[:16]


def _recall(path: Path) -> _Memory:
    try:
        memory = _Memory(**json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return _Memory()
    return memory if memory.version == _MEMORY_VERSION else _Memory()
