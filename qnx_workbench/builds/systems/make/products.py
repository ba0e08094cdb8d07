"""Finds the objects, archives and binaries in a make project, and says whose each one is. It blocks."""

import os
import re
from collections.abc import Iterable
from itertools import filterfalse
from pathlib import Path

from qnx_workbench.builds.job import Job
from qnx_workbench.builds.outputs.edits import Edits
from qnx_workbench.builds.outputs.outdated import product_stamps
from qnx_workbench.builds.project.compilations import find_objects
from qnx_workbench.builds.project.files import OBJECT_SUFFIXES, is_library
from qnx_workbench.builds.project.tree import STAGE_FOLDER, binaries_under, is_configured_folder
from qnx_workbench.builds.systems.make import makefiles
from qnx_workbench.builds.systems.make.history import History, Maker
from qnx_workbench.builds.systems.make.invocation import Invocation
from qnx_workbench.builds.systems.make.platforms import PLATFORM_NAME
from qnx_workbench.elf.binaries import is_loadable
from qnx_workbench.host.dates import true_date


class Products:
    """What builds have left in a project, as one build sees it. It changes no file, and paths are real."""

    def __init__(self, job: Job, make: Invocation) -> None:
        self._job, self._rules, self._directory = job, make.rules, make.recipe.directory
        self._own_folder = make.platforms and make.platforms.folder_name
        self.maker = Maker.of(job.site.toolchain.release, make.settings(job), make.recipe.arguments.goals)
        self.history = History(job.host.locations.cache, job.site.target_name, self._directory)
        self.edits = Edits(job.inputs)
        self._take_in(filter(is_loadable, map(Path, job.inputs.products | job.inputs.libraries)))
        self._before = self.stamps
        self.written: set[Path] = set()
        """The files that this build has written so far."""

    def look_again(self, outside_outputs: Iterable[Path]) -> None:
        """Takes in what make has just done. `outside_outputs` are what it wrote outside the folder."""
        self.history.outside_outputs.update(outside_outputs)
        self._take_in(binaries_under(self._job.host.workspace, self._job.inputs.folders))
        self.written = {path for path, stamp in self.stamps.items() if stamp != self._before.get(path)}

    def maker_of(self, path: Path) -> Maker | None:
        """The earlier build that wrote the file as it is now, or None if somebody else did."""
        return self.history.maker_of(path, self.stamps[path]) if path in self.stamps else None

    def is_current(self, path: Path) -> bool:
        """Whether this build wrote the file, or an earlier one with the same settings and goals."""
        return path in self.written or self.maker_of(path) == self.maker

    def is_vendors(self, path: Path) -> bool:
        """Whether this is a library that no rule makes. Unpacked beside its sources, it may well be older."""
        if not is_library(path) or self.maker_of(path) or path in self.written:
            return False
        has_rule = re.search(rf"^(?!\t)[^:=\n]*{re.escape(path.name)}[^:=\n]*:(?!=)", self._rules, re.M)
        projects = {file.parent for file in self._job.inputs.build_files if file.name in makefiles.NAMES}
        other_projects = projects - {self._directory, *self._directory.parents}
        return not has_rule and other_projects.isdisjoint(path.parents)

    def platform_in(self, path: Path) -> str | None:
        """The platform that the file's folder is named for, if the Makefile keeps platforms apart."""
        found = PLATFORM_NAME.search(os.path.relpath(path, self._directory)) if self._own_folder else None
        return found and found[0]

    def relevant(self) -> list[Path]:
        """Every product, but for those in the folders of other platforms once this one has its own."""
        names = {path: self.platform_in(path) for path in self.stamps}
        if self._own_folder not in names.values():
            return list(names)
        return [path for path in names if names[path] in (None, self._own_folder) or self.is_current(path)]

    def binaries(self) -> list[Path]:
        """The binaries to report. Of programs with one name, such as debug and release, the current wins."""
        outside, relevant = filter(is_loadable, self.history.outside_outputs), set(self.relevant())
        own = (path for path in self._binaries if path.is_relative_to(self._directory))
        stage = self._directory / STAGE_FOLDER
        # The newest come first, but staged copies after their originals.
        found = sorted(own, key=lambda path: (path.is_relative_to(stage), -true_date(path.stat())))
        found = [path for path in (*found, *sorted(outside)) if path.resolve() in relevant]
        current = {path for path in found if self.is_current(path.resolve())}
        names = {path.name for path in current}
        return [path for path in found if path.name not in names or path in current or is_library(path)]

    def must_be_fresh(self, *, has_failed: bool) -> tuple[list[Path], list[Path]]:
        """The binaries that must not be older than their sources, and the objects and archives likewise."""
        products = [path for path in self.relevant() if not self.is_vendors(path)]

        def is_linked(part: Path) -> bool:
            if part.suffix != ".a":
                # An old object may be one that nothing uses any more, unless an error kept it old.
                return has_failed and part.suffix in OBJECT_SUFFIXES and self.is_current(part)
            # An archive counts if the rules name it, unless a fresh one of that name may be the one linked.
            is_named = re.search(rf"(-l|\blib){re.escape(part.stem.removeprefix('lib'))}\b", self._rules)
            namesakes = (path for path in products if path.name == part.name and path != part)
            return bool(is_named) and all(map(self.edits.newer_source, namesakes))

        parts = [] if self._job.site.target_name else list(filter(is_linked, products))
        # A program of a project beside this one is not among those that the call may run.
        own = (path for path in products if path.is_relative_to(self._directory) or is_library(path))
        binaries = dict.fromkeys((*own, *self.history.outside_outputs.intersection(products)))
        return list(filter(is_loadable, binaries)), parts

    def _take_in(self, binaries: Iterable[Path]) -> None:
        """Sets `stamps` to those of `binaries`, and of the products in folders that a scan skips."""
        folders, roots = self._job.inputs.folders, self._job.host.workspace.roots
        # A Makefile's build-$(PLATFORM) is named like the workbench's own build folders.
        named = [path for folder in folders if self._own_folder for path in folder.glob("build-linux-*")]
        skipped = binaries_under(self._job.host.workspace, filterfalse(is_configured_folder, named))
        self._binaries = [*binaries, *skipped]
        objects = (path for path in find_objects(folders) if "CMakeFiles" not in path.parts)
        stamps = product_stamps([*objects, *self._binaries, *sorted(self.history.outside_outputs)])
        # A Makefile may keep its objects in a hidden folder, but a link must not lead out of the workspace.
        self.stamps = {path: stamp for path, stamp in stamps.items() if any(map(path.is_relative_to, roots))}
