"""Finds the objects and binaries that are older than their sources. It blocks.

A Makefile often omits headers, and make and CMake miss a file that was put back with an old date.
"""

import contextlib
import mmap
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property, lru_cache
from pathlib import Path

from qnx_workbench.builds.project.inputs import INCLUDE, is_library
from qnx_workbench.builds.systems.table import SOURCE_SUFFIXES, read_start
from qnx_workbench.elf.binaries import is_loadable, read_source_paths
from qnx_workbench.host.dates import true_date
from qnx_workbench.model.errors import WorkbenchError

OBJECT_SUFFIXES = (".o", ".obj")
_END_OF_A_SOURCE_NAME = re.compile(rb"\.(?:c|cc|cpp|cxx|c\+\+|C|s|S)\0")
_MAX_NAME_BYTES = 255

_Latest = dict[Path, tuple[int, Path]]
"""For each source, when it or a file that it includes last changed, and which file that was."""


class Edits:
    def __init__(self, files: Iterable[Path]) -> None:
        self._files = dict.fromkeys(Path(os.path.realpath(path)) for path in files)
        self._sources = [path for path in self._files if path.suffix in SOURCE_SUFFIXES]
        self._by_name, self._by_stem = defaultdict(list), defaultdict(list)
        for path in self._files:
            self._by_name[path.name].append(path)
        for path in self._sources:
            self._by_stem[path.stem].append(path)

    def may_be_older(self, product: Path, *, is_ours: bool = False) -> bool:
        """Errs towards yes, so it serves to have a file made again, and never to refuse one."""
        return bool(_edit_after(product, self._possible_sources(product, is_ours), self._changed))

    def is_overlooked(self, product: Path) -> bool:
        """Whether a source changed in a way that its date does not show."""
        sources = self._possible_sources(product, is_ours=False)
        return bool(_edit_after(product, sources, self._changed)) and not _edit_after(
            product, sources, self._dated
        )

    def newer_source(self, product: Path, *, by_date: bool = True) -> tuple[Path, Path] | None:
        """A source of `product`, and the file, itself or a header, that is newer than the product.

        Unless `by_date`, a file that was only moved or had its mode changed counts too.
        """
        latest = self._dated if by_date else self._changed
        # Debug information is slow to read, so it is read only if it may matter.
        if not _edit_after(product, self._possible_sources(product, is_ours=False), latest):
            return None
        return _edit_after(product, self.sources_of(product), latest)

    def sources_of(self, product: Path) -> Collection[Path]:
        """By its debug information, or else by the names in it, taking the nearest file of each name."""
        with contextlib.suppress(WorkbenchError):
            recorded = read_source_paths(product) if is_loadable(product) else ()
            if sources := [path for path in recorded if path in self._files]:
                return sources
        possible = self._possible_sources(product, is_ours=False)
        if len(possible) == len(self._sources) and not _source_names_in(product):
            possible = self._by_stem.get(product.stem) or possible
        nearest_last = sorted(possible, key=lambda p: (len(os.path.commonpath([p, product])), -len(p.parts)))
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
                    found[path] = (status := path.stat(), [])
                    names = _included_names(path, status.st_ino, status.st_size, status.st_ctime_ns)
                    waiting += [(header, path) for name in names for header in self._included(path, name)]
                found[path][1].extend([includer] if includer else [])
        return found

    def _included(self, includer: Path, name: str) -> list[Path]:
        if not (namesakes := self._by_name.get(os.path.basename(name))):
            return []
        beside = Path(os.path.normpath(includer.parent / name))
        ending = "/" + os.path.normpath(name).rpartition("../")[2].lstrip("/")
        return [beside] if beside in self._files else [p for p in namesakes if str(p).endswith(ending)]

    @cached_property
    def _changed(self) -> _Latest:
        return self._spread({path: status.st_ctime_ns for path, (status, _) in self._statuses.items()})

    @cached_property
    def _dated(self) -> _Latest:
        """A date in the future says nothing."""
        return self._spread({p: min(s.st_mtime_ns, s.st_ctime_ns) for p, (s, _) in self._statuses.items()})

    def _spread(self, times: dict[Path, int]) -> _Latest:
        latest: _Latest = {}
        for edited in sorted(times, key=times.__getitem__, reverse=True):
            waiting = [edited]
            while waiting:
                if (path := waiting.pop()) not in latest:
                    latest[path] = (times[edited], edited)
                    waiting += self._statuses[path][1]
        return latest


def _edit_after(product: Path, sources: Iterable[Path], latest: _Latest) -> tuple[Path, Path] | None:
    with contextlib.suppress(OSError, ValueError):
        (changed_at, edited), source = max((latest[path], path) for path in sources if path in latest)
        if changed_at > true_date(product.stat()):
            return source, edited
    return None


@lru_cache(maxsize=20_000)
def _included_names(path: Path, *_identity: int) -> frozenset[str]:
    return frozenset(INCLUDE.findall(read_start(path)))


def _source_names_in(product: Path) -> frozenset[str]:
    """The symbol table names each source, with or without -g."""
    with contextlib.suppress(OSError, ValueError):
        status = product.stat()
        return _scan_for_names(product, status.st_ino, status.st_size, true_date(status))
    return frozenset()


@lru_cache(maxsize=1000)
def _scan_for_names(product: Path, *_identity: int) -> frozenset[str]:
    with product.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        ends = [found.end() - 1 for found in _END_OF_A_SOURCE_NAME.finditer(content)]
        texts = (content[max(0, end - _MAX_NAME_BYTES) : end] for end in ends)
        names = {os.fsdecode(text.rpartition(b"\0")[2].rpartition(b"/")[2]) for text in texts}
        # Without a symbol table, the few names are those of assert(), or chance.
        return frozenset(names if content.rfind(b".symtab\0") >= 0 else ())
