"""Source files as they were when a binary was built, kept by its build ID. Everything here blocks."""

import contextlib
import hashlib
import os
import threading
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path

from qnx_workbench.debugger.line_tables import Unit, read_units, split_lines
from qnx_workbench.debugger.source_evidence import SourceJudge, SourceMatch
from qnx_workbench.debugger.symbols import identify
from qnx_workbench.host.digests import stamp_at
from qnx_workbench.host.files import write_atomically
from qnx_workbench.host.stored import StoredFormat
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.builds import Compilation
from qnx_workbench.model.crashes import SourceLine
from qnx_workbench.model.wire import from_wire

SOURCES_VERSION = 2
CONTEXT_LINES = 3
MAX_FILES = 5000
MAX_FILE_BYTES = 4 * 1024 * 1024
MAX_TOTAL_BYTES = 64 * 1024 * 1024
MAX_LINE_CHARACTERS = 240
_INDEX = "index.json"
_SUFFIXES = frozenset(
    (".c", ".h", ".cc", ".cp", ".cpp", ".cxx", ".c++", ".hh", ".hpp", ".hxx", ".h++", ".inl", ".ipp", ".tcc")
)

_keeping = threading.Lock()


@dataclass
class _Index:
    version: int = SOURCES_VERSION
    left_out: list[str] = field(default_factory=list)
    proven: list[str] = field(default_factory=list)
    """The copies that are known to be what was compiled. Version 1 went by dates, and so has none."""
    checksums: dict[str, str | None] = field(default_factory=dict)
    """The MD5 of each copy, and of what each file that was left out held then."""


_FORMAT = StoredFormat(SOURCES_VERSION, lambda fields: from_wire(_Index, fields))


class Sources:
    """Keeps and reads the sources of each binary, so that a crash shows the lines that were compiled."""

    def __init__(self, workspace: Workspace, session: Path) -> None:
        self._workspace = workspace
        self._session = session

    def keep(self, binary: Path, compilation: Compilation | None = None) -> None:
        """Copies the sources that `binary` was compiled from. Only a proven copy replaces an earlier one.

        `compilation` is the build that has just ended, if that was the workbench's own.
        """
        with contextlib.suppress(OSError):  # A report can do without them.
            if (file := identify(binary)) and file.build_id and file.has_debug_info:
                self._keep(binary, self._folder(file.build_id), SourceJudge(binary, compilation))

    def _keep(self, binary: Path, folder: Path, evidence: SourceJudge) -> None:
        with _keeping:
            index = _FORMAT.load(folder / _INDEX)
            if index is None and _FORMAT.is_newer(folder / _INDEX):
                return
            if index and not _may_learn_more(index, evidence):
                os.utime(folder)  # The quota evicts the oldest first.
                return
            index = index or _Index()
            with binary.open("rb") as file:
                self._copy_sources(list(read_units(file)), evidence, index, folder)
            index.version = SOURCES_VERSION
            _FORMAT.save(folder / _INDEX, asdict(index))

    def around(
        self, build_id: str, path: str, line: int, context: int = CONTEXT_LINES
    ) -> tuple[SourceLine, ...] | None:
        try:
            lines = split_lines((self._folder(build_id) / _copy_name(os.path.realpath(path))).read_bytes())
        except (OSError, ValueError):
            return None
        numbers = range(max(1, line - context), min(len(lines), line + context) + 1)
        texts = {
            number: lines[number - 1].decode(errors="replace")[:MAX_LINE_CHARACTERS] for number in numbers
        }
        found = tuple(
            SourceLine(line=number, text=text, current=number == line) for number, text in texts.items()
        )
        return found if line in texts else None

    def copies_for(self, binary: Path) -> dict[str, str]:
        """Returns the kept copy of each file that `binary` was compiled from, by the file's own path."""
        self.keep(binary)
        with contextlib.suppress(OSError):
            if (file := identify(binary)) and file.build_id:
                index, folder = self._index(file.build_id), self._folder(file.build_id)
                return {
                    path: str(folder / _copy_name(path)) for path in index.checksums.keys() - index.left_out
                }
        return {}

    def files_of(self, build_id: str) -> list[str]:
        """Returns the workspace's files that a binary was compiled from."""
        return list(self._index(build_id).checksums)

    def was_left_out(self, build_id: str, path: str) -> bool:
        return os.path.realpath(path) in self._index(build_id).left_out

    def is_proven(self, build_id: str, path: str) -> bool:
        """Whether the lines of `around` are certainly those that were compiled. If not, a report says so."""
        return os.path.realpath(path) in self._index(build_id).proven

    def _copy_sources(self, units: list[Unit], evidence: SourceJudge, index: _Index, folder: Path) -> None:
        readers, recorded = defaultdict(list), defaultdict(set)
        for unit in units:
            for path, checksum in dict.fromkeys(unit.files):
                readers[path].append(unit)
                recorded[path].add(checksum)
        named = (path for path in sorted(readers) if Path(path).suffix.lower() in _SUFFIXES)
        room, left_out, proven = MAX_TOTAL_BYTES, set(index.left_out), set(index.proven)
        for path in [path for path in named if self._workspace.allows(Path(path))][:MAX_FILES]:
            if (stamp := stamp_at(path)) and stamp[1] > min(room, MAX_FILE_BYTES):
                continue
            text, status = _read(path)
            checksum, copy = _md5(text) if status else None, folder / _copy_name(path)
            room -= len(text)
            if status is None or recorded[path] - {None, checksum}:
                verdict = SourceMatch.CHANGED
            elif None not in recorded[path]:
                verdict = SourceMatch.COMPILED
            else:
                verdict = evidence.judge(path, text, status, readers[path])
            # A fresh copy of the binary does not undo what an earlier date showed.
            was_refused = path in left_out and index.checksums.get(path) == checksum
            if verdict == SourceMatch.COMPILED or (verdict and not was_refused and not copy.exists()):
                write_atomically(copy, text)
                left_out.discard(path)
                proven |= {path} if verdict == SourceMatch.COMPILED else set()
            elif copy.exists():
                continue
            else:
                left_out.add(path)
            index.checksums[path] = checksum
        index.left_out, index.proven = sorted(left_out), sorted(proven)

    def _index(self, build_id: str) -> _Index:
        return _FORMAT.load(self._folder(build_id) / _INDEX) or _Index()

    def _folder(self, build_id: str) -> Path:
        return self._session / "crashes" / f"sources-{build_id}"


def _may_learn_more(index: _Index, evidence: SourceJudge) -> bool:
    """Whether the line tables are worth reading again. An edited comment can leave the build ID as it was."""
    if evidence.is_built_now and (index.version == 1 or index.checksums.keys() != set(index.proven)):
        return True
    for path in index.checksums if evidence.is_built_now else index.left_out:
        text, status = _read(path)
        if status and _md5(text) != index.checksums.get(path):
            return True
    return False


def _copy_name(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:24]


def _md5(text: bytes) -> str:
    return hashlib.md5(text, usedforsecurity=False).hexdigest()


def _read(path: str) -> tuple[bytes, os.stat_result | None]:
    """The status is taken after the reading, in case the file is being saved right now."""
    with contextlib.suppress(OSError):
        if (stamp := stamp_at(path)) and stamp[1] <= MAX_FILE_BYTES:
            return Path(path).read_bytes(), os.stat(path)
    return b"", None
