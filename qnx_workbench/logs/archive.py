"""Keeps a target's log on the host's disk, so that it outlasts the workbench. Every method blocks.

NAME.SEGMENT.jsonl holds a line for each batch of entries. NAME.position.json is written after each batch:
it says how far the target has been read, and how much of the last segment that reading accounts for.
"""

import errno
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

from qnx_workbench.host.files import make_private_directory, write_atomically
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.logs import LogEntry, LogMark
from qnx_workbench.platforms.protocol import LogPosition

ARCHIVE_VERSION = 1
SEGMENT_BYTES = 8 << 20
MAX_SEGMENTS = 16
# The order is part of the stored format.
_FIELDS = "time time_iso process pid buffer_set buffer thread code severity severity_name message"
_as_row = attrgetter(*_FIELDS.split())

Item = LogEntry | LogMark


@dataclass(frozen=True)
class Restored:
    items: list[Item]
    first: int
    """The cursor of the first item."""
    position: LogPosition | None


def encode(items: Sequence[Item], first: int) -> bytes:
    rows = [_as_row(item) if isinstance(item, LogEntry) else (item.mark, item.text) for item in items]
    batch = {"version": ARCHIVE_VERSION, "first": first, "items": rows}
    # A mark's row has exactly two members, so the id of its run stands beside the rows.
    run_ids = {at: item.run_id for at, item in enumerate(items) if isinstance(item, LogMark) and item.run_id}
    return json.dumps(batch | {"run_ids": run_ids} if run_ids else batch).encode() + b"\n"


class Archive:
    """The files that hold one target's log."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder = folder
        self._name = name
        self._position_file = folder / f"{name}.position.json"
        self._segment = 0

    def restore(self, most: int) -> Restored:
        """Returns the newest items, and drops any batch that no position accounts for, to be read again."""
        state = self._parse(self._position_file.read_bytes() if self._position_file.exists() else b"")
        segments = self._segments()
        self._segment = max([state.get("segment", 0), *segments])
        batches: list[dict[str, Any]] = []
        count = 0
        for number in reversed(segments):
            if count >= most:
                break
            data = self._path(number).read_bytes()
            accounted = data.rfind(b"\n") + 1
            if state and number >= state["segment"]:
                accounted = min(accounted, state["bytes"] if number == state["segment"] else 0)
            for line in reversed(data[:accounted].split(b"\n")):
                if count < most and (batch := self._parse(line)):
                    batches.append(batch)
                    count += len(batch["items"])
            if accounted < len(data):
                os.truncate(self._path(number), accounted)
        items = [item for batch in reversed(batches) for item in _decode_batch(batch)]
        end = batches[0]["first"] + len(batches[0]["items"]) if batches else 0
        return Restored(items, max(0, end - len(items)), state.get("position"))

    def append(self, batches: Sequence[bytes], position: LogPosition | None) -> None:
        make_private_directory(self._folder)
        path = self._path(self._segment)
        if path.exists() and path.stat().st_size >= SEGMENT_BYTES:
            self._segment += 1
            for number in self._segments()[: 1 - MAX_SEGMENTS]:
                self._path(number).unlink(missing_ok=True)
        descriptor = os.open(self._path(self._segment), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        with open(descriptor, "ab", buffering=0) as file:
            size = file.tell()
            data = b"".join(batches)
            if file.write(data) != len(data):
                file.truncate(size)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        state = {"version": ARCHIVE_VERSION, "segment": self._segment, "bytes": size + len(data)}
        write_atomically(self._position_file, json.dumps({**state, "position": position}).encode())

    def _path(self, segment: int) -> Path:
        return self._folder / f"{self._name}.{segment:06}.jsonl"

    def _segments(self) -> list[int]:
        return sorted(int(path.suffixes[0][1:]) for path in self._folder.glob(f"{self._name}.[0-9]*.jsonl"))

    def _parse(self, text: bytes) -> dict[str, Any]:
        """Returns a line's object, or an empty one for a damaged line, which costs only its own entries."""
        try:
            value = json.loads(text)
        except ValueError:
            return {}
        if not isinstance(value, dict) or "version" not in value:
            return {}
        if value["version"] != ARCHIVE_VERSION:
            message = f"The log kept for {self._name} in {self._folder} was written by a newer release."
            raise WorkbenchError("config_error", message, "Upgrade qnx-workbench, or move those files away.")
        return value


def _decode_batch(batch: dict[str, Any]) -> Iterator[Item]:
    run_ids = batch.get("run_ids", {})
    for at, row in enumerate(batch["items"]):
        is_mark = len(row) == 2
        yield (
            LogMark(mark=row[0], text=row[1], run_id=run_ids.get(str(at))) if is_mark else _decode_entry(row)
        )


def _decode_entry(row: list[Any]) -> LogEntry:
    time, time_iso, process, pid, buffer_set, buffer, thread, code, severity, severity_name, message = row
    return LogEntry(
        time=time,
        time_iso=time_iso,
        process=process,
        pid=pid,
        buffer_set=buffer_set,
        buffer=buffer,
        thread=thread,
        code=code,
        severity=severity,
        severity_name=severity_name,
        message=message,
    )
