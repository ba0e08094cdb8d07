"""The file that holds a target's snapshots.

Only qcow2 can hold them. A guest with no disk gets an empty one. A guest with a raw disk writes straight to
it until the first snapshot; from then on an overlay takes its writes, until the last snapshot is deleted.
"""

import json
import time
from pathlib import Path

from qnx_workbench.host.commands import run_command
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import write_atomically
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import Snapshot
from qnx_workbench.targets.guests import MachineFolder
from qnx_workbench.targets.machines import qemu, qmp
from qnx_workbench.targets.records import TargetRecord

MAX_SNAPSHOTS = 16
SNAPSHOT_TIMEOUT_S = 300


class SnapshotFile:
    """Lists and checks the snapshots that QEMU keeps for one target."""

    def __init__(self, host: Host, record: TargetRecord) -> None:
        self._host = host
        self._folder = MachineFolder.of(record)
        self._path = self._folder.snapshots
        self._disk = qemu.hardware_of(record).disk
        self._disk_stamp = self._path.with_suffix(".disk")

    async def list(self) -> tuple[Snapshot, ...]:
        if not self._path.exists():
            return ()
        described = await self._qemu_img("info", "--force-share", "--output=json", str(self._path))
        return tuple(
            Snapshot(tag=row["name"], saved_at=row["date-sec"], size=row["vm-state-size"])
            for row in json.loads(described).get("snapshots", ())
        )

    async def prepare_for_boot(self) -> tuple[Path | None, tuple[str, ...]]:
        """Returns the file for QEMU to open, if any, and notes."""
        if self._disk is None:
            if not self._path.exists():
                await self._qemu_img("create", "-f", "qcow2", str(self._path), "1M")
            return self._path, ()
        if self.is_outdated():
            aside = self._path.rename(self._path.with_name(f"outdated-{time.time_ns()}.qcow2"))
            note = f"{self._disk} has changed, so its snapshots no longer apply. They were moved to {aside}."
            return None, (note,)
        await self.merge_if_empty()
        return (self._path if self._path.exists() else None), ()

    def is_outdated(self) -> bool:
        """Says whether the disk under the overlay was rebuilt, or written by another QEMU."""
        if self._disk is None or not self._path.exists():
            return False
        return not self._disk_stamp.exists() or self._disk_stamp.read_text() != self._stamp()

    async def merge_if_empty(self) -> None:
        """Writes a stopped guest's overlay back to its disk, once the overlay holds no snapshot."""
        if self._disk and self._path.exists() and not self.is_outdated() and not await self.list():
            try:
                await self._qemu_img("commit", "-d", str(self._path))
                self._path.unlink()
            finally:
                # An interrupted merge has changed the disk, and can simply be done again.
                write_atomically(self._disk_stamp, self._stamp().encode())

    async def save(self, tag: str) -> None:
        if self._disk and not self._path.exists():
            overlay = {"device": "drv0", "snapshot-file": str(self._path), "format": "qcow2"}
            await qmp.execute(self._folder, "blockdev-snapshot-sync", timeout_s=SNAPSHOT_TIMEOUT_S, **overlay)
            write_atomically(self._disk_stamp, self._stamp().encode())
        await qmp.execute_on_snapshot(self._folder, "savevm", tag, timeout_s=SNAPSHOT_TIMEOUT_S)

    async def delete(self, tag: str, *, running: bool) -> None:
        if running:
            await qmp.execute_on_snapshot(self._folder, "delvm", tag, timeout_s=SNAPSHOT_TIMEOUT_S)
        else:
            await self._qemu_img("snapshot", "-d", tag, str(self._path))
            await self.merge_if_empty()

    def _stamp(self) -> str:
        if self._disk is None or not self._disk.exists():
            return ""
        status = self._disk.stat()
        return f"{status.st_size} {status.st_mtime_ns}"

    async def _qemu_img(self, *arguments: str) -> str:
        argv = [qemu.find_tool(self._host, "qemu-img"), *arguments]
        result = await run_command(argv, timeout_s=SNAPSHOT_TIMEOUT_S, env=self._host.environment)
        if not result.ok:
            message = f"`qemu-img {arguments[0]}` failed on {self._path}: {result.complaint or 'no answer'}"
            raise WorkbenchError("remote_failed", message, "Check the free disk space, and try again.")
        return result.text
