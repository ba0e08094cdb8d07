"""Follows the files that native/slog2 writes: NAME.PID.log, which moves to NAME.PID.log.1 when full.

Inode numbers are reused at once, so a file is recognised by the start of its first line.
"""

import heapq
from dataclasses import dataclass
from operator import attrgetter
from typing import Protocol

from qnx_workbench.model.logs import LogEntry
from qnx_workbench.platforms.protocol import LogPosition, LogReading
from qnx_workbench.platforms.slog2.parsing import LIVE, split_gently, to_entry
from qnx_workbench.platforms.slog2.rings import RESTARTED, overwritten

MAX_FILE_BYTES = 16 << 20
MAX_READING_BYTES = 32 << 20


@dataclass(frozen=True)
class FileList:
    target_time: float
    stamps: dict[str, str]
    """For each name, its size and then more text that changes when the file does."""


@dataclass(frozen=True)
class FilePart:
    first_line: str
    """Its start; empty for a missing or empty file."""
    data: bytes


class Files(Protocol):
    async def list_files(self, directory: str) -> FileList: ...
    async def read_file(self, path: str, offset: int, limit: int) -> FilePart: ...


def split_file_part(answer: bytes) -> FilePart:
    first_line, _, data = answer.partition(b"\0")
    return FilePart(first_line.decode(errors="replace").rstrip("\n"), data)


@dataclass
class _Follower:
    """Reads on from where one program's log was left."""

    files: Files
    path: str
    first_line: str
    offset: int
    data: bytes = b""
    lost: bool = False
    behind: bool = False

    async def catch_up(self, size: int, *, has_older: bool) -> None:
        if self.first_line or not has_older:
            part = await self.files.read_file(self.path, self.offset, MAX_FILE_BYTES)
            if part.first_line == self.first_line or not self.first_line:
                self._take(part)
                if not part.data and 0 < size < self.offset:
                    # The machine was put back to a snapshot, and what follows must not be skipped.
                    self.offset, self.lost = size, True
                return
        older_path = f"{self.path}.1"
        older = await self.files.read_file(older_path, self.offset, MAX_FILE_BYTES)
        if older.first_line != self.first_line:
            # With no older file, a new program has been given the name and pid of an old one.
            self.lost = bool(older.first_line)
            if self.offset:
                older = await self.files.read_file(older_path, 0, MAX_FILE_BYTES)
            self.first_line, self.offset = "", 0
        self._take(older)
        if not self.behind:
            newer = await self.files.read_file(self.path, 0, MAX_FILE_BYTES)
            # If it has moved on again meanwhile, `newer` is not the file after `older`.
            self.behind = (await self.files.read_file(older_path, 0, 0)).first_line != older.first_line
            if newer.first_line and not self.behind:
                self.first_line, self.offset = "", 0
                self._take(newer)

    def _take(self, part: FilePart) -> None:
        end = part.data.rfind(b"\n") + 1
        if len(part.data) >= MAX_FILE_BYTES:
            self.behind = True
            end = _start_of_last_entry(part.data, end) or len(part.data)
        if end:
            self.data += part.data[:end]
            self.first_line, self.offset = part.first_line, self.offset + end


def _start_of_last_entry(data: bytes, end: int) -> int:
    while end:
        start = data.rfind(b"\n", 0, end - 1) + 1
        if LIVE.match(data[start : end - 1].decode(errors="replace")):
            return start
        end = start
    return 0


async def read_log_files(files: Files, directory: str, boot: str, after: LogPosition) -> LogReading:
    listed = await files.list_files(directory)
    known: dict[str, list[str | int]] = after.get("files", {})
    places = {}
    pieces: list[bytes] = []
    marks = [] if after.get("boot", boot) == boot else [RESTARTED]
    truncated = False
    names = {name.removesuffix(".1") for name in listed.stamps if name.endswith((".log", ".log.1"))}
    for name in sorted(names):
        stamp = f"{listed.stamps.get(name)} {listed.stamps.get(name + '.1')}"
        old_stamp, first_line, offset = places[name] = known.get(name, ["", "", 0])
        if stamp == old_stamp:
            continue
        if sum(map(len, pieces)) >= MAX_READING_BYTES:
            truncated = True
            continue
        follower = _Follower(files, f"{directory}/{name}", str(first_line), int(offset))
        size = int(listed.stamps.get(name, "0").split()[0])
        await follower.catch_up(size, has_older=f"{name}.1" in listed.stamps)
        places[name] = ["" if follower.behind else stamp, follower.first_line, follower.offset]
        pieces.append(follower.data)
        truncated |= follower.behind
        if follower.lost:
            marks.append(overwritten(name.removesuffix(".log")))
    return LogReading(
        entries=await _merge(pieces),
        target_time=listed.target_time,
        truncated=truncated,
        marks=tuple(marks),
        position={"boot": boot, "files": places},
    )


async def _merge(pieces: list[bytes]) -> tuple[LogEntry, ...]:
    """Merges the logs by time, but never reorders one program's entries, whatever its clock did."""
    logs: list[list[LogEntry]] = []
    for piece in filter(None, pieces):
        logs.append([])
        async for records in split_gently(piece):
            logs[-1] += map(to_entry, records)
    return tuple(logs[0] if len(logs) == 1 else heapq.merge(*logs, key=attrgetter("time")))
