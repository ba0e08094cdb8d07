"""Remembers what each binary was linked with, from its build to its runs. It blocks.

A binary names its libraries but not the files that the linker took, and a workspace may hold several of
one name. The records are a cache: without one, a binary counts as built elsewhere.
"""

import contextlib
import hashlib
import os
from dataclasses import asdict
from pathlib import Path

from qnx_workbench.host.dates import true_date
from qnx_workbench.host.stored import StoredFormat
from qnx_workbench.model.builds import Linking
from qnx_workbench.model.wire import from_wire

KEPT_RECORDS = 5000
_FORMAT = StoredFormat(1, lambda fields: (fields["stamp"], from_wire(Linking, fields["linking"])))


class LinkRecords:
    def __init__(self, cache: Path) -> None:
        self._folder = cache / "links"

    def load(self, binary: Path) -> Linking | None:
        """Returns None unless the workbench built the file that is at this real path now."""
        with contextlib.suppress(OSError):
            if (record := _FORMAT.load(self._path(binary))) and record[0] == _stamp(binary):
                return record[1]
        return None

    def save(self, binary: Path, linking: Linking) -> None:
        if self.load(binary) != linking:
            _FORMAT.save(self._path(binary), {"stamp": _stamp(binary), "linking": asdict(linking)})

    def prune(self) -> None:
        """Removes the older half of the records once there are too many."""
        with contextlib.suppress(FileNotFoundError):
            if len(names := os.listdir(self._folder)) > KEPT_RECORDS:
                records = sorted((self._folder / name for name in names), key=os.path.getmtime)
                for record in records[: KEPT_RECORDS // 2]:
                    record.unlink()

    def _path(self, binary: Path) -> Path:
        return self._folder / f"{hashlib.sha256(os.fsencode(binary)).hexdigest()[:24]}.json"


def _stamp(binary: Path) -> list[int]:
    """Tells two links apart, which a digest cannot: another copy of a library often gives the same bytes."""
    status = binary.stat()
    return [status.st_ino, status.st_size, true_date(status)]
