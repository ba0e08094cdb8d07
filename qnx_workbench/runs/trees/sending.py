"""Brings a tree of files on a target up to date, and sends only those that differ there."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.digests import digest_of
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.targets.runner.channel import CHUNK_BYTES, Pipe, RunnerChannel
from qnx_workbench.targets.runner.frames import FrameField, RunnerFrame

ROOT = "root"
"""The folder of a tree that stands for the host's `/`, as in native/runner/files/tree.c."""
_FIRST_DATE = 1_000_000_000


@dataclass(frozen=True, slots=True)
class TreeFile:
    """The host's file with the bytes for one place in a tree."""

    source: Path
    sha256: str
    size: int
    mode: int

    @classmethod
    def of(cls, path: Path) -> "TreeFile":
        """Reads a file's digest. This blocks."""
        status = path.stat()
        return cls(path, digest_of(path), status.st_size, 0o755 if status.st_mode & 0o100 else 0o644)

    @property
    def date(self) -> int:
        return date_of(self.sha256)


def date_of(sha256: str) -> int:
    """Returns the date that stands for a digest on the target. It is even, since FAT keeps no odd seconds."""
    return _FIRST_DATE + 2 * int(sha256[:7], 16)


@dataclass(frozen=True)
class Sent:
    files: int
    link_problem: str
    """Why the `link` that was asked for could not be made, or nothing."""


@contextlib.asynccontextmanager
async def held_tree(
    channel: RunnerChannel,
    folder: str,
    files: Mapping[Path, TreeFile],
    folders: Collection[Path],
    fields: Sequence[FrameField],
) -> AsyncIterator[Sent]:
    """Updates the tree in `folder`, and keeps it from being pruned meanwhile. `fields` are the order's."""
    listed = sorted(files.items(), key=lambda item: os.fsencode(item[0]))
    parents = {*folders, *(path.parent for path in files)}
    every = {os.fsencode(above) for path in parents for above in (path, *path.parents)} - {b"/"}
    order = RunnerFrame.of(
        "tree",
        (
            *fields,
            *(("folder", f".{os.fsdecode(path)}") for path in sorted(every)),
            *(("file", f"{file.date} {file.size} {file.mode:o} {file.sha256} .{at}") for at, file in listed),
        ),
    )
    for may_prune in (True, False):
        pipe = await channel.open("tree", folder, first=order.encode())
        try:
            answer = await pipe.answer()
            lacking = (
                [listed[int(number)] for number in answer.every("file")] if answer.name == "lacks" else []
            )
            await _send(pipe, lacking, channel.target.name)
            answer = await pipe.answer() if answer.name == "lacks" else answer
            if answer.name == "stored":
                yield Sent(len(lacking), answer.text)
                return
        finally:
            channel.close(pipe)
        if may_prune:
            async with channel.command("prune", channel.target.scratch, channel.owner) as pruning:
                await pruning.answer()
    size = sum(file.size for file in files.values()) / 1e6
    hint = f"The files take {size:.1f} MB in {channel.target.scratch}. Check the free space, then try again."
    raise WorkbenchError("deploy_failed", f"Cannot upload to {channel.target.name}: {answer.text}.", hint)


async def _send(pipe: Pipe, lacking: Sequence[tuple[Path, TreeFile]], target: str) -> None:
    pending = b""
    for number, (place, file) in enumerate(lacking, 1):
        try:
            with file.source.open("rb") as source:
                for offset in range(0, file.size, CHUNK_BYTES):
                    size = min(CHUNK_BYTES, file.size - offset)
                    # A file that has shrunk is padded, and then fails the check of its digest.
                    pending += (await asyncio.to_thread(source.read, size)).ljust(size, b"\0")
                    if len(pending) >= CHUNK_BYTES:
                        report_progress(f"Uploading {place.name} to {target} ({number} of {len(lacking)})")
                        await pipe.write(pending)
                        pending = b""
        except OSError as error:
            message = f"Cannot read {place}: {error.strerror}."
            raise WorkbenchError("file_not_found", message, "Call again once nothing changes it.") from error
    await pipe.write(pending)
