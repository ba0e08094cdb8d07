"""Has make build again what it would wrongly take for up to date. It blocks.

make goes by dates alone. It overlooks a header that its rules omit, so a file that may be older than its
sources is dated back. It also accepts a file from another compiler or other flags, so where there may be
one, everything is built afresh.
"""

import contextlib
import os
import re
from collections.abc import Iterable
from itertools import filterfalse
from pathlib import Path

from qnx_workbench.builds.job import Job
from qnx_workbench.builds.outputs.artifacts import of_another_release, suitable_binary
from qnx_workbench.builds.outputs.outdated import Edits, product_stamps
from qnx_workbench.builds.project.files import OBJECT_SUFFIXES, is_library
from qnx_workbench.builds.project.tree import STAGE_FOLDER, binaries_under, find_objects, is_configured_folder
from qnx_workbench.builds.systems.make import makefiles
from qnx_workbench.builds.systems.make.history import History, Maker
from qnx_workbench.builds.systems.make.invocation import Invocation
from qnx_workbench.builds.systems.make.makefiles import PLATFORM_NAME
from qnx_workbench.elf.binaries import is_loadable
from qnx_workbench.host.dates import date_back, is_dated_back, is_written_here, restore_date, true_date

_ELF_MACHINES = {"x86_64": b"\x3e\0", "aarch64le": b"\xb7\0"}

# The variables that leave a file as the user's own make would have written it, or give it another folder.
_WITHOUT_EFFECT = ("V", "VERBOSE", "DESTDIR", "PLATFORM", "BUILD_PROFILE")


class Products:
    """What builds have left in a project, as one build sees it. It changes no file, and paths are real."""

    def __init__(self, job: Job, make: Invocation) -> None:
        self._job, self._rules, self._directory = job, make.rules, make.recipe.directory
        self._own_folder = make.platforms and make.platforms.folder_name
        library, goals = job.neutrino.key if job.neutrino else "", make.recipe.arguments.goals
        self.maker = Maker.of(
            job.site.toolchain.release, make.settings(job), goals, library + job.variant.suffix
        )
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


class Rebuilding:
    """Sets the dates of a project's products before one build, and puts them right after it."""

    def __init__(self, job: Job, make: Invocation, products: Products) -> None:
        self._site, self._recipe, self._platforms = job.site, make.recipe, make.platforms
        self._products, self._history, self._edits = products, products.history, products.edits
        self._untouched = self._history.untouched_by(products.maker)
        """The files that this kind of build does not make, so that building afresh cannot help them."""
        self._outputs, self._variant = job.outputs, make.recipe.variant
        self._maybe_old: list[Path] = []
        self._to_restore: list[Path] = []

    def prepare(self) -> bool:
        """Dates back what make must make again, or returns True if everything must be built afresh."""
        products, edits = self._products, self._edits
        if self._site.target_name:
            # The objects there are out of sight, but only the workbench writes them.
            maker = products.maker
            # Where the project chooses its own compiler, only the additions are the workbench's choice.
            return self._history.switch_target_to(
                maker if self._platforms else maker._replace(settings=maker.additions)
            )
        paths = products.relevant()
        foreign = self._maybe_foreign(paths) if self._platforms else self._of_another_release(paths)
        old = [path for path in paths if edits.may_be_older(path, is_ours=bool(products.maker_of(path)))]
        self._maybe_old = old
        # Should make leave these, a restored date would hide that they are older than their sources.
        overlooked = {path for path in old if is_written_here(path.stat()) and edits.is_overlooked(path)}
        ours = list(filter(self._has_these_settings, paths))
        self._outputs.update(path.name for path in (*old, *ours))
        self._history.is_unfinished = True
        self._history.save()
        for path in ours:
            restore_date(path)
        if foreign - self._untouched:
            return True
        # The Makefile may have come to use an object that it left alone before.
        objects = [path for path in foreign if path.suffix in OBJECT_SUFFIXES]
        dated_back = filter(date_back, (*old, *objects, *self._with_other_additions(paths)))
        self._to_restore = [path for path in dated_back if path not in overlooked]
        return False

    def has_passed_over(self, outdated: list[Path]) -> bool:
        """Whether make left an old file that it could have made, as a rule with no prerequisites does."""
        products = self._products
        return any(
            self._edits.newer_source(path, by_date=False)
            for path in {*self._maybe_old, *outdated} - products.written - self._untouched
            if products.maker_of(path) in (None, products.maker) and not products.is_vendors(path)
        )

    def note_built_afresh(self) -> None:
        self._untouched = self._products.stamps.keys() - self._products.written
        self._history.note_afresh_on_target(self._products.maker)

    def finish(self) -> None:
        """Records the build, and dates back what the user's own make would mistake for its platform's."""
        products, history = self._products, self._history
        for path in set(self._to_restore) - products.written:
            restore_date(path)
        history.note_written(products.maker, products.written, products.stamps)
        stage = self._recipe.directory / STAGE_FOLDER
        for path in (
            filter(self._has_these_settings, products.stamps) if self._platforms or self._variant else ()
        ):
            if not (self._is_in_its_place(path) or path.is_relative_to(stage)):
                date_back(path)
        history.note_untouched(products.maker, self._untouched - products.written)
        history.is_unfinished = False
        history.save()

    def _has_these_settings(self, path: Path) -> bool:
        maker = self._products.maker_of(path)
        return maker is not None and maker.settings == self._products.maker.settings

    def _is_in_its_place(self, path: Path) -> bool:
        """Whether the user's own make, if it makes this file at all, makes it for this platform."""
        # The user's own make has the usual release of the SDP, and neither native/neutrino nor a variant.
        if not self._platforms or self._site.toolchain.folder_tag or self._products.maker.additions:
            return False
        name = self._products.platform_in(path)
        return name == self._platforms.folder_name if name else self._platforms.is_own

    def _maybe_foreign(self, paths: list[Path]) -> set[Path]:
        """The files that may come from another compiler or other flags."""
        has_flags = any(given.name not in _WITHOUT_EFFECT for given in self._recipe.arguments.variables)
        program_names = [path.name for path in paths if not path.suffix]

        def is_trusted(path: Path) -> bool:
            if self._products.maker_of(path):
                return self._has_these_settings(path)
            # An object does not say which system it is for, so only its place can vouch for it.
            if has_flags or self._history.is_unfinished or not self._is_in_its_place(path):
                return False
            # Of a debug and a release program, only building shows which is this build's.
            is_alone = program_names.count(path.name) < 2
            return is_alone and self._suits(path) and not of_another_release([path], self._site.toolchain)

        return {path for path in paths if not is_trusted(path)}

    def _of_another_release(self, paths: list[Path]) -> set[Path]:
        """The files made for another QNX release, which recursive make gives no folder of its own."""
        if not (self._recipe.is_recursive and (release := self._site.toolchain.release)):
            return set()
        makers = {path: self._products.maker_of(path) for path in filter(self._suits, paths)}
        recorded = {path for path, maker in makers.items() if maker and maker.is_for_another_release(release)}
        return recorded | of_another_release(makers, self._site.toolchain).keys()

    def _with_other_additions(self, paths: list[Path]) -> list[Path]:
        """The files made as another variant, or that differ from this build in native/neutrino."""
        products = self._products
        others = (
            path
            for path in paths
            if (maker.additions if (maker := products.maker_of(path)) else "") != products.maker.additions
        )
        return [path for path in others if not products.is_vendors(path)]

    def _suits(self, path: Path) -> bool:
        """Whether neither the file's date nor its header shows it to be another platform's."""
        with contextlib.suppress(OSError), path.open("rb") as file:
            if is_dated_back(path.stat()) and not self._products.is_vendors(path):
                return False
            if is_loadable(path):
                return suitable_binary(path, self._site.toolchain) is not None
            start = file.read(20)
            return not start.startswith(b"\x7fELF") or start[18:] == _ELF_MACHINES[self._site.toolchain.arch]
        return False
