"""The host's copies of what was deployed, so that a later build cannot change a crash report. This blocks."""

import hashlib
import os
import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from qnx_workbench.host.files import make_private_directory, write_atomically
from qnx_workbench.model.builds import Artifact
from qnx_workbench.model.errors import WorkbenchError

if TYPE_CHECKING:
    from qnx_workbench.elf.binaries import Dynamic

MAX_BINARY_BYTES = 256 * 1024 * 1024
MAX_REMEMBERED = 256
_LOGGING_SYMBOLS = (b"slog2", b"slogf", b"syslog")
_LOADING_SYMBOLS = (b"dlopen", b"dlmopen", b"g_module_open", b"QPluginLoader", b"QLibrary", b"SDL_LoadObject")

T = TypeVar("T")
Stamp = tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class KeptBinary:
    original: Path
    copy: Path
    sha256: str
    artifact: Artifact
    dynamic: "Dynamic"
    can_log: bool
    can_load: bool
    """It has the means to load a plugin."""


def stamp_of(path: Path) -> Stamp:
    """Differs once the file has been written or replaced."""
    try:
        status = path.stat()
    except OSError as error:
        hint = "Check the path, or pass the program's source as `source` to build it first."
        raise WorkbenchError("file_not_found", f"Cannot read {path}: {error.strerror}.", hint) from error
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def read_bounded(path: Path) -> bytes:
    size = stamp_of(path)[1]
    if not path.is_file() or not os.access(path, os.R_OK):
        raise WorkbenchError("file_not_found", f"{path} is not a readable file.", "Name a regular file.")
    if size > MAX_BINARY_BYTES:
        message = f"{path} has {size} bytes; a run takes files of up to {MAX_BINARY_BYTES}."
        raise WorkbenchError("file_too_large", message, "Copy it with file_put instead.")
    return path.read_bytes()


class KeptBinaries:
    """Running an unchanged program again costs a stat and a hard link."""

    def __init__(self) -> None:
        self._digests: dict[Path, tuple[Stamp, str]] = {}
        self._taken: dict[Path, tuple[Stamp, Stamp, KeptBinary]] = {}
        self._lock = threading.Lock()

    def known_digest(self, path: Path) -> str | None:
        """Quick enough for the loop."""
        stamp, digest = self._digests.get(path, ((), None))
        return digest if stamp == stamp_of(path) else None

    def digest(self, path: Path) -> str:
        if not (digest := self.known_digest(path)):
            stamp, digest = stamp_of(path), hashlib.sha256(read_bounded(path)).hexdigest()
            with self._lock:
                _remember(self._digests, path, (stamp, digest))
        return digest

    def take(self, original: Path, copy: Path) -> KeptBinary:
        stamp = stamp_of(original)
        make_private_directory(copy.parent)
        snapshot = self._link(original, stamp, copy) or _copy(original, copy)
        with self._lock:
            # A new link changes the ctime.
            _remember(self._taken, original, (stamp, stamp_of(copy)[:3], snapshot))
        return snapshot

    def _link(self, original: Path, stamp: Stamp, copy: Path) -> KeptBinary | None:
        if original not in self._taken:
            return None
        original_stamp, copy_stamp, earlier = self._taken[original]
        try:
            if original_stamp != stamp or stamp_of(earlier.copy)[:3] != copy_stamp:
                return None
            os.link(earlier.copy, copy)
        except (OSError, WorkbenchError):
            return None
        return replace(earlier, copy=copy)


def _remember(memory: dict[Path, T], path: Path, value: T) -> None:
    memory[path] = value
    if len(memory) > MAX_REMEMBERED:
        del memory[next(iter(memory))]


def _copy(original: Path, copy: Path) -> KeptBinary:
    from qnx_workbench.elf.binaries import describe_binary, describe_dynamic

    data = read_bounded(original)
    write_atomically(copy, data)
    try:
        artifact, dynamic = describe_binary(copy), describe_dynamic(copy)
    except WorkbenchError as error:
        raise WorkbenchError(
            error.code, error.message.replace(str(copy), str(original)), error.hint
        ) from None
    return KeptBinary(
        original=original,
        copy=copy,
        sha256=hashlib.sha256(data).hexdigest(),
        artifact=artifact,
        dynamic=dynamic,
        can_load=any(symbol in data for symbol in _LOADING_SYMBOLS),
        can_log=any(symbol in data for symbol in _LOGGING_SYMBOLS),
    )
