"""Finds the objects and binaries that are older than their sources. It blocks.

A project's rules often omit headers, and build tools miss a file that was put back with an old date.
"""

import contextlib
import mmap
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from qnx_workbench.builds.project.files import (
    OBJECT_SUFFIXES,
    SOURCE_SUFFIXES,
    ProductStamp,
    included_names,
    is_library,
    product_stamp,
)
from qnx_workbench.elf.binaries import is_loadable, read_source_paths
from qnx_workbench.host.dates import true_date
from qnx_workbench.host.digests import stamp_of
from qnx_workbench.model.errors import WorkbenchError

_END_OF_A_SOURCE_NAME = re.compile(rb"\.(?:c|cc|cpp|cxx|c\+\+|C|s|S)\0")
_MAX_NAME_BYTES = 255


class Edit(NamedTuple):
    """The last change that bears on `source`: one to `file`, which is the source or a header of it."""

    time_ns: int
    file: Path
    source: Path


class Edits:
    """Compares the dates of objects and binaries with those of a project's sources and their headers."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._files = dict.fromkeys(Path(os.path.realpath(path)) for path in files)
        self._sources = [path for path in self._files if path.suffix in SOURCE_SUFFIXES]
        self._by_name, self._by_stem = defaultdict(list), defaultdict(list)
        for path in self._files:
            self._by_name[path.name].append(path)
        for path in self._sources:
            self._by_stem[path.stem].append(path)

    def may_be_older(self, product: Path, *, is_ours: bool = False) -> bool:
        """Whether a source may have changed since. It errs towards yes, so never refuse a file for it."""
        return bool(_edit_after(product, self._possible_sources(product, is_ours), self._changed))

    def is_overlooked(self, product: Path) -> bool:
        """Whether a source changed in a way that its date does not show."""
        sources = self._possible_sources(product, is_ours=False)
        has_changed = bool(_edit_after(product, sources, self._changed))
        return has_changed and not _edit_after(product, sources, self._dated)

    def newer_source(self, product: Path, *, by_date: bool = True) -> Edit | None:
        """The last edit to a source of `product` or to its headers, if that is newer than the product.

        Unless `by_date`, a file that was only moved or had its mode changed counts too.
        """
        latest = self._dated if by_date else self._changed
        # Debug information is slow to read, so it is read only if it may matter.
        if not _edit_after(product, self._possible_sources(product, is_ours=False), latest):
            return None
        return _edit_after(product, self.sources_of(product), latest)

    def sources_of(self, product: Path) -> Collection[Path]:
        """The sources that its debug information names, or else the nearest file for each name in it."""
        with contextlib.suppress(WorkbenchError):
            recorded = read_source_paths(product) if is_loadable(product) else ()
            if sources := [path for path in recorded if path in self._files]:
                return sources
        possible = self._possible_sources(product, is_ours=False)
        if len(possible) == len(self._sources) and not _source_names_in(product):
            possible = self._by_stem.get(product.stem) or possible
        nearest_last = sorted(
            possible, key=lambda path: (len(os.path.commonpath([path, product])), -len(path.parts))
        )
        return {path.name: path for path in nearest_last}.values()

    def _possible_sources(self, product: Path, is_ours: bool) -> Collection[Path]:
        # main.c may have become main.o or main.c.o.
        if product.suffix in OBJECT_SUFFIXES and (
            named := self._by_stem.get(product.stem) or self._by_name.get(product.stem)
        ):
            return [path for path in named if path.parent == product.parent] or named
        if names := _source_names_in(product):
            return [path for name in names for path in self._by_name.get(name, ())]
        # It is stripped. Such a library or object is most often a vendor's.
        is_program = not (is_library(product) or product.suffix in OBJECT_SUFFIXES)
        return self._sources if is_ours or is_program else ()

    @cached_property
    def _statuses(self) -> dict[Path, tuple[os.stat_result, list[Path]]]:
        """For each source, and each file that one might include: its status, and what includes it."""
        found: dict[Path, tuple[os.stat_result, list[Path]]] = {}
        waiting: list[tuple[Path, Path | None]] = [(path, None) for path in self._sources]
        while waiting:
            path, includer = waiting.pop()
            with contextlib.suppress(OSError):
                if path not in found:
                    found[path] = (path.stat(), [])
                    names = included_names(str(path), stamp_of(found[path][0]))
                    waiting += [(header, path) for name in names for header in self._included(path, name)]
                found[path][1].extend([includer] if includer else [])
        return found

    def _included(self, includer: Path, name: str) -> list[Path]:
        if not (namesakes := self._by_name.get(os.path.basename(name))):
            return []
        beside = Path(os.path.normpath(includer.parent / name))
        ending = "/" + os.path.normpath(name).rpartition("../")[2].lstrip("/")
        return (
            [beside] if beside in self._files else [path for path in namesakes if str(path).endswith(ending)]
        )

    @cached_property
    def _changed(self) -> dict[Path, Edit]:
        """The last edit of each source, by when the files really changed."""
        return self._spread({path: status.st_ctime_ns for path, (status, _) in self._statuses.items()})

    @cached_property
    def _dated(self) -> dict[Path, Edit]:
        """The last edit of each source, by the files' dates. A date in the future says nothing."""
        statuses = self._statuses.items()
        return self._spread({path: min(stat.st_mtime_ns, stat.st_ctime_ns) for path, (stat, _) in statuses})

    def _spread(self, times: dict[Path, int]) -> dict[Path, Edit]:
        """Gives each file the newest of the times of all that it includes, and its own."""
        latest: dict[Path, Edit] = {}
        for edited in sorted(times, key=times.__getitem__, reverse=True):
            waiting = [edited]
            while waiting:
                if (path := waiting.pop()) not in latest:
                    latest[path] = Edit(times[edited], edited, path)
                    waiting += self._statuses[path][1]
        return latest


def _edit_after(product: Path, sources: Iterable[Path], latest: dict[Path, Edit]) -> Edit | None:
    with contextlib.suppress(OSError, ValueError):
        edit = max(latest[path] for path in sources if path in latest)
        if edit.time_ns > true_date(product.stat()):
            return edit
    return None


def _source_names_in(product: Path) -> frozenset[str]:
    """The names of the sources in the product's symbol table, which has them with or without -g."""
    with contextlib.suppress(OSError, ValueError):
        return _scan_for_names(product, product_stamp(product))
    return frozenset()


@lru_cache(maxsize=1000)
def _scan_for_names(product: Path, _stamp: ProductStamp) -> frozenset[str]:
    with product.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        ends = [found.end() - 1 for found in _END_OF_A_SOURCE_NAME.finditer(content)]
        texts = (content[max(0, end - _MAX_NAME_BYTES) : end] for end in ends)
        names = {os.fsdecode(text.rpartition(b"\0")[2].rpartition(b"/")[2]) for text in texts}
        # Without a symbol table, the few names are those of assert(), or chance.
        return frozenset(names if content.rfind(b".symtab\0") >= 0 else ())
