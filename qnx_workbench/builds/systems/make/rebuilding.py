"""Has make build again what it would wrongly take for up to date. It blocks.

make goes by dates alone. It overlooks a header that its rules omit, so a file that may be older than its
sources is dated back. It also accepts a file from another compiler or other flags, so where there may be
one, everything is built afresh.
"""

import contextlib
from pathlib import Path

from qnx_workbench.builds.job import Job
from qnx_workbench.builds.outputs.artifacts import of_another_release, suitable_binary
from qnx_workbench.builds.project.files import OBJECT_SUFFIXES
from qnx_workbench.builds.project.tree import STAGE_FOLDER
from qnx_workbench.builds.systems.make.invocation import Invocation
from qnx_workbench.builds.systems.make.products import Products
from qnx_workbench.elf.binaries import is_loadable
from qnx_workbench.host.dates import date_back, is_dated_back, is_written_here, restore_date

_ELF_MACHINES = {"x86_64": b"\x3e\0", "aarch64le": b"\xb7\0"}


class Rebuilding:
    """Sets the dates of a project's products before one build, and puts them right after it."""

    def __init__(self, job: Job, make: Invocation, products: Products) -> None:
        self._site, self._recipe, self._platforms = job.site, make.recipe, make.platforms
        self._products, self._history, self._edits = products, products.history, products.edits
        self._untouched = self._history.untouched_by(products.maker)
        """The files that this kind of build does not make, so that building afresh cannot help them."""
        self._outputs = job.outputs
        self._maybe_old: list[Path] = []
        self._to_restore: list[Path] = []

    def prepare(self) -> bool:
        """Dates back what make must make again, or returns True if everything must be built afresh."""
        products, edits = self._products, self._edits
        if self._site.target_name:
            # The objects there are out of sight, but only the workbench writes them.
            return bool(self._platforms) and self._history.switch_target_to(products.maker)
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
        dated_back = filter(date_back, (*old, *objects))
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
        for path in filter(self._has_these_settings, products.stamps) if self._platforms else ():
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
        assert self._platforms
        if self._site.toolchain.folder_tag:  # The SDP is another release than the usual one.
            return False
        name = self._products.platform_in(path)
        return name == self._platforms.folder_name if name else self._platforms.is_own

    def _maybe_foreign(self, paths: list[Path]) -> set[Path]:
        """The files that may come from another compiler or other flags."""
        has_flags = any(given.name.endswith(("FLAGS", "LIBS")) for given in self._recipe.arguments.variables)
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
