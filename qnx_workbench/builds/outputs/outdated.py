"""Finds the objects and binaries that are older than their sources, so that none is run as new.

A project's rules often omit headers, and build tools miss a file that was put back with an old date.
Only `find_outdated` does not block.
"""

import asyncio
import contextlib
import mmap
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from qnx_workbench.builds.job import Job
from qnx_workbench.builds.outputs.artifacts import suitable_binary
from qnx_workbench.builds.project.files import (
    OBJECT_SUFFIXES,
    SOURCE_SUFFIXES,
    included_names,
    is_library,
    library_name,
)
from qnx_workbench.builds.project.inputs import Inputs
from qnx_workbench.elf.binaries import describe_dynamic, is_loadable, read_source_paths
from qnx_workbench.host.dates import true_date
from qnx_workbench.model.builds import Outdated
from qnx_workbench.model.errors import WorkbenchError

_END_OF_A_SOURCE_NAME = re.compile(rb"\.(?:c|cc|cpp|cxx|c\+\+|C|s|S)\0")
_MAX_NAME_BYTES = 255

ProductStamp = tuple[int, int]
"""The date and size of a file that a build made. Dating the file back leaves both as they are."""
_IS_NEWER = '[ "$1" -nt "$2" ] && echo yes'


def product_stamp(path: Path) -> ProductStamp:
    status = path.stat()
    return true_date(status), status.st_size


class Edit(NamedTuple):
    """The last change that bears on `source`: one to `file`, which is the source or a header of it."""

    time_ns: int
    file: str
    source: str


class Edits:
    """Compares the dates of objects and binaries with those of a project's sources and their headers."""

    def __init__(self, inputs: Inputs) -> None:
        self._stamps = inputs.real_stamps
        self._sources = [path for path in self._stamps if path.endswith(SOURCE_SUFFIXES)]
        self._by_name, self._by_stem = defaultdict(list), defaultdict(list)
        for path in self._stamps:
            self._by_name[path.rpartition("/")[2]].append(path)
        for path in self._sources:
            self._by_stem[path.rpartition("/")[2].rpartition(".")[0]].append(path)

    def may_be_older(self, product: Path, *, is_ours: bool = False) -> bool:
        """Whether a source may have changed since. It errs towards yes, so never refuse a file for it."""
        return bool(_edit_after(product, self._possible_sources(product, is_ours), self._changed))

    def is_overlooked(self, product: Path) -> bool:
        """Whether a source changed in a way that its date does not show."""
        sources = self._possible_sources(product)
        has_changed = bool(_edit_after(product, sources, self._changed))
        return has_changed and not _edit_after(product, sources, self._dated)

    def newer_source(self, product: Path, *, by_date: bool = True) -> Edit | None:
        """The last edit to a source of `product` or to its headers, if that is newer than the product.

        Unless `by_date`, a file that was only moved or had its mode changed counts too.
        """
        latest = self._dated if by_date else self._changed
        # Debug information is slow to read, so it is read only if it may matter.
        if not _edit_after(product, self._possible_sources(product), latest):
            return None
        return _edit_after(product, self.sources_of(product), latest)

    def sources_of(self, product: Path) -> Collection[str]:
        """The sources that its debug information names, or else the nearest file for each name in it."""
        with contextlib.suppress(WorkbenchError):
            recorded = read_source_paths(product) if is_loadable(product) else ()
            if sources := [path for path in map(str, recorded) if path in self._stamps]:
                return sources
        possible = self._possible_sources(product)
        if len(possible) == len(self._sources) and not _source_names_in(product):
            possible = self._by_stem.get(product.stem) or possible
        nearness = {path: (len(os.path.commonpath([path, product])), -path.count("/")) for path in possible}
        return {os.path.basename(path): path for path in sorted(possible, key=nearness.__getitem__)}.values()

    def _possible_sources(self, product: Path, is_ours: bool = False) -> Collection[str]:
        # main.c may have become main.o or main.c.o.
        named = self._by_stem.get(product.stem) or self._by_name.get(product.stem)
        if named and product.suffix in OBJECT_SUFFIXES:
            return [path for path in named if os.path.dirname(path) == str(product.parent)] or named
        if names := _source_names_in(product):
            return [path for name in names for path in self._by_name.get(name, ())]
        # It is stripped. Such a library or object is most often a vendor's.
        is_program = not (is_library(product) or product.suffix in OBJECT_SUFFIXES)
        return self._sources if is_ours or is_program else ()

    @cached_property
    def _includers(self) -> dict[str, list[str]]:
        """For each source, and each file that one might include: the files that include it."""
        found: dict[str, list[str]] = {path: [] for path in self._sources}
        waiting, find = list(found), cache(self._find_included)
        for path in waiting:
            for name in included_names(path, self._stamps[path]):
                for header in find(path.rpartition("/")[0], name):
                    if header not in found:
                        waiting.append(header)
                    found.setdefault(header, []).append(path)
        return found

    def _find_included(self, folder: str, name: str) -> list[str]:
        if (beside := os.path.normpath(os.path.join(folder, name))) in self._stamps:
            return [beside]
        ending = "/" + os.path.normpath(name).rpartition("../")[2].lstrip("/")
        return [path for path in self._by_name.get(os.path.basename(name), ()) if path.endswith(ending)]

    @cached_property
    def _changed(self) -> dict[str, Edit]:
        """The last edit of each source, by when the files really changed."""
        return self._spread({path: self._stamps[path][3] for path in self._includers})

    @cached_property
    def _dated(self) -> dict[str, Edit]:
        """The last edit of each source, by the files' dates. A date in the future says nothing."""
        return self._spread({path: min(self._stamps[path][2:]) for path in self._includers})

    def _spread(self, times: dict[str, int]) -> dict[str, Edit]:
        """Gives each file the newest of the times of all that it includes, and its own."""
        latest: dict[str, Edit] = {}
        for edited in sorted(times, key=times.__getitem__, reverse=True):
            waiting = [edited]
            while waiting:
                if (path := waiting.pop()) not in latest:
                    latest[path] = Edit(times[edited], edited, path)
                    waiting += self._includers[path]
        return latest


def _edit_after(product: Path, sources: Iterable[str], latest: dict[str, Edit]) -> Edit | None:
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


def product_stamps(paths: Iterable[Path]) -> dict[Path, ProductStamp]:
    """The stamp of each product that exists, by its real path. It blocks."""
    stamps = {}
    for path in paths:
        with contextlib.suppress(OSError):
            stamps[path.resolve()] = product_stamp(path)
    return stamps


async def find_outdated(
    job: Job, edits: Edits, binaries: Iterable[Path], written: Collection[Path], parts: Iterable[Path] = ()
) -> list[Outdated]:
    """The `binaries` that are too old, or that use a library or one of the `parts` that is.

    `parts` are objects and archives that the build links, and `written` is what it wrote. Paths are real.
    """

    def too_old(paths: Iterable[Path]) -> dict[Path, Edit]:
        return {path: edit for path in paths if path not in written and (edit := edits.newer_source(path))}

    site = job.site
    suitable = await asyncio.to_thread(
        list, (new for new in binaries if suitable_binary(new, site.toolchain))
    )
    old = await asyncio.to_thread(too_old, suitable)
    # A target's own dates count, as the host's copy keeps its date if the bytes are the same.
    for path, edit in list(old.items()) if site.target_name else ():
        if await job.ask("sh", "-c", _IS_NEWER, "sh", site.path(Path(edit.file)), site.path(path)) != "yes":
            del old[path]
    old_parts = await asyncio.to_thread(too_old, parts)
    users = await asyncio.to_thread(_users, edits, suitable, old, old_parts)
    return [*(Outdated(path=str(path), source=edit.file) for path, edit in old.items()), *users]


def _users(
    edits: Edits, binaries: list[Path], old: dict[Path, Edit], parts: dict[Path, Edit]
) -> list[Outdated]:
    """The binaries that are new themselves, but load an `old` library or hold one of the old `parts`."""
    fresh = [path for path in binaries if path not in old]
    fresh_libraries = {library_name(path) for path in fresh if is_library(path)}
    libraries = {library_name(path): path for path in old if is_library(path)}
    users = []
    for binary in fresh if libraries or parts else ():
        needed = set(map(library_name, describe_dynamic(binary).needed)) - fresh_libraries
        sources = edits.sources_of(binary) if parts else ()
        used = [libraries[name] for name in sorted(needed & libraries.keys())]
        used += [part for part, edit in parts.items() if edit.source in sources]
        if used:
            edited = (old | parts)[used[0]].file
            users.append(Outdated(path=str(binary), source=edited, through=str(used[0])))
    return users
