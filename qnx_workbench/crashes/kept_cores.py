"""The cores that the host keeps, each with what is known of its origin. Everything here blocks."""

import glob
import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from qnx_workbench.host.stored import StoredFormat
from qnx_workbench.model.wire import from_wire

VERSION = 1
MAX_STDERR_CHARACTERS = 16_384
_NAME = "case.json"


@dataclass(frozen=True, kw_only=True)
class KeptCore:
    """A core on the host, and the claims that it must bear out."""

    version: int = VERSION
    folder: str
    core: str
    at: float
    source: Literal["run_record", "remote_run", "manual"] = "manual"
    target: str | None = None
    run_id: str | None = None
    core_path_target: str | None = None
    core_sha256: str | None = None
    core_exposed: bool | None = None
    pid: int | None = None
    executable: str | None = None
    """The path on the target that was started."""
    binary: str | None = None
    """Named by the caller. It must match, and wins over `snapshot`, the kept copy of what was deployed."""
    last_binary: str | None = None
    """One that was named earlier. It is used only while it still has the right build ID."""
    snapshot: str | None = None
    snapshot_of: str | None = None
    libraries: tuple[str, ...] = ()
    digests: tuple[tuple[str, str], ...] = ()
    """Each kept copy, with its SHA-256 when it was deployed."""
    stderr: str = ""
    handled: bool = False
    """The core shows a fault that the process's own handler went on to take."""
    program: str | None = None
    summary: str | None = None
    signature: str | None = None


_FORMAT = StoredFormat(VERSION, lambda fields: from_wire(KeptCore, fields))


class KeptCores:
    """Stores what is known of each core. A run's core is in the run's folder, any other in one of its own."""

    def __init__(self, session: Path) -> None:
        self._session = session

    def folder_for(self, *identity: object) -> Path:
        return self._session / "crashes" / f"core-{hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]}"

    def load(self, folder: Path) -> KeptCore | None:
        return _FORMAT.load(folder / _NAME)

    def save(self, kept: KeptCore) -> None:
        _FORMAT.save(Path(kept.folder, _NAME), asdict(kept))

    def all(self) -> list[KeptCore]:
        """Lists the kept cores, newest first."""
        # Unlike Path.glob, this passes over a run that is being removed.
        patterns = ("runs/*/crash*", "crashes/core-*")
        names = (name for pattern in patterns for name in glob.glob(pattern, root_dir=self._session))
        folders = [self._session / name for name in names]
        return sorted(filter(None, map(self.load, folders)), key=lambda kept: -kept.at)

    def of_core(self, core: str) -> KeptCore | None:
        return next((kept for kept in self.all() if kept.core == core), None)
