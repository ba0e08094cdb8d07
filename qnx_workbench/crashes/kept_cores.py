"""The cores that the host keeps, each with what is known of its origin. Everything here blocks."""

import glob
import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from qnx_workbench.host.files import write_atomically
from qnx_workbench.model.wire import from_wire

CASE_VERSION = 1
MAX_STDERR_CHARACTERS = 16_384
_NAME = "case.json"


@dataclass(frozen=True, kw_only=True)
class KeptCore:
    """A core on the host, and the claims that it must bear out."""

    version: int = CASE_VERSION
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
    """Named by the caller. It must match, and wins over the snapshot."""
    last_binary: str | None = None
    """One that was named earlier. It is used only while it still has the right build ID."""
    snapshot: str | None = None
    snapshot_of: str | None = None
    libraries: tuple[str, ...] = ()
    digests: tuple[tuple[str, str], ...] = ()
    """Each snapshot, with its SHA-256 when it was deployed."""
    stderr: str = ""
    handled: bool = False
    """The core shows a fault that the process's own handler went on to take."""
    program: str | None = None
    summary: str | None = None
    signature: str | None = None


class KeptCores:
    """A run's case lies in the run's folder and goes with it. Any other has a folder of its own."""

    def __init__(self, session: Path) -> None:
        self._session = session
        self._parsed: dict[Path, tuple[int, KeptCore | None]] = {}

    def folder_for(self, *identity: object) -> Path:
        return self._session / "crashes" / f"core-{hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]}"

    def load(self, folder: Path) -> KeptCore | None:
        """None for what is absent, damaged, or of a later version."""
        try:
            written_at = (folder / _NAME).stat().st_mtime_ns
            if self._parsed.get(folder, (None,))[0] != written_at:
                data = json.loads((folder / _NAME).read_bytes())
                case = from_wire(KeptCore, data) if data["version"] <= CASE_VERSION else None
                self._parsed[folder] = written_at, case
        except (OSError, ValueError, KeyError, TypeError):
            return None
        return self._parsed[folder][1]

    def save(self, case: KeptCore) -> None:
        path = Path(case.folder) / _NAME
        if path.exists() and self.load(path.parent) is None:
            return  # Perhaps a later release's. A report can be made again without it.
        write_atomically(path, json.dumps(asdict(case)).encode())
        self._parsed[path.parent] = path.stat().st_mtime_ns, case

    def all(self) -> list[KeptCore]:
        """Newest first."""
        # Unlike Path.glob, this passes over a run that is being removed.
        names = (
            glob.glob(pattern, root_dir=self._session) for pattern in ("runs/*/crash*", "crashes/core-*")
        )
        folders = [self._session / name for found in names for name in found]
        for gone in self._parsed.copy().keys() - set(folders):
            self._parsed.pop(gone, None)
        return sorted(filter(None, map(self.load, folders)), key=lambda case: -case.at)

    def of_core(self, core: str) -> KeptCore | None:
        return next((case for case in self.all() if case.core == core), None)
