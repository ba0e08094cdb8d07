"""Keeps copies of what a call deploys, so that no later build can change what runs. This blocks."""

import contextlib
import hashlib
import os
import shutil
import stat
import threading
from dataclasses import dataclass, replace
from pathlib import Path

from qnx_workbench.elf.binaries import Dynamic, describe_binary, describe_dynamic
from qnx_workbench.host.digests import Stamp, is_settled, stamp_of
from qnx_workbench.host.files import make_private_directory, write_atomically
from qnx_workbench.model.builds import Artifact
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.runs.worlds import NeutrinoUse, read_neutrino_use

MAX_BINARY_BYTES = 256 * 1024 * 1024
MAX_REMEMBERED = 256
_LOGGING_SYMBOLS = (b"slog2", b"slogf", b"syslog")
_LOADING_SYMBOLS = (b"dlopen", b"dlmopen", b"g_module_open", b"QPluginLoader", b"QLibrary", b"SDL_LoadObject")


@dataclass(frozen=True, kw_only=True)
class KeptBinary:
    """A copy of a program or a library, with what was read from it. `stamp` is the original's."""

    original: Path
    stamp: Stamp | None
    copy: Path
    sha256: str
    artifact: Artifact
    dynamic: Dynamic
    can_log: bool
    can_load: bool
    """Whether it has the means to load a plugin."""
    neutrino: NeutrinoUse


def check_readable(path: Path) -> os.stat_result:
    """Returns the status of a file that a run can take. Raises for any other."""
    try:
        status = path.stat()
    except OSError as error:
        hint = "Check the path, or pass the program's source as `source` to build it first."
        raise WorkbenchError("file_not_found", f"Cannot read {path}: {error.strerror}.", hint) from error
    if not stat.S_ISREG(status.st_mode) or not os.access(path, os.R_OK):
        raise WorkbenchError("file_not_found", f"{path} is not a readable file.", "Name a regular file.")
    if status.st_size > MAX_BINARY_BYTES:
        message = f"{path} has {status.st_size} bytes; a run takes files of up to {MAX_BINARY_BYTES}."
        raise WorkbenchError("file_too_large", message, "Copy it with file_put instead.")
    return status


class KeptBinaries:
    """Copies binaries. One that has not changed since its last copy costs only a hard link."""

    def __init__(self) -> None:
        self._latest: dict[Path, tuple[KeptBinary, tuple[int, ...]]] = {}
        self._lock = threading.Lock()

    def take(self, original: Path, copy: Path) -> KeptBinary:
        stamp = stamp_of(check_readable(original))
        earlier, as_left = self._latest.get(original, (None, None))
        with contextlib.suppress(OSError):
            if earlier and earlier.stamp == stamp and stamp_of(earlier.copy.stat())[:3] == as_left:
                return self.link(earlier, copy)
        return self._remember(_copy(original, stamp if is_settled(stamp) else None, copy))

    def link(self, kept: KeptBinary, copy: Path) -> KeptBinary:
        """Gives a copy another name, such as one in the folder of a run."""
        make_private_directory(copy.parent)
        try:
            os.link(kept.copy, copy)
        except OSError:  # The file system has no hard links.
            shutil.copyfile(kept.copy, copy)
        return self._remember(replace(kept, copy=copy))

    def _remember(self, kept: KeptBinary) -> KeptBinary:
        with self._lock:
            self._latest[kept.original] = kept, stamp_of(kept.copy.stat())[:3]  # Links change the ctime.
            if len(self._latest) > MAX_REMEMBERED:
                del self._latest[next(iter(self._latest))]
        return kept


def _copy(original: Path, stamp: Stamp | None, copy: Path) -> KeptBinary:
    data = original.read_bytes()
    write_atomically(copy, data)
    try:
        artifact, dynamic = describe_binary(copy), describe_dynamic(copy)
    except WorkbenchError as error:
        message = error.message.replace(str(copy), str(original))
        raise WorkbenchError(error.code, message, error.hint) from None
    return KeptBinary(
        original=original,
        stamp=stamp,
        copy=copy,
        sha256=hashlib.sha256(data).hexdigest(),
        artifact=artifact,
        dynamic=dynamic,
        can_load=any(symbol in data for symbol in _LOADING_SYMBOLS),
        can_log=any(symbol in data for symbol in _LOGGING_SYMBOLS),
        neutrino=read_neutrino_use(data),
    )
