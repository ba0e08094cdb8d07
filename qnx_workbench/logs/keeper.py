"""Keeps one target's log on the host: each entry once, with our own marks among them."""

import asyncio
import logging
import time
from collections.abc import Sequence
from itertools import chain

from qnx_workbench.host.context import Host
from qnx_workbench.host.streams import Stream
from qnx_workbench.logs.archive import Archive, Item, encode
from qnx_workbench.model.logs import LogEntry, LogMark
from qnx_workbench.model.streams import LOG
from qnx_workbench.platforms.protocol import LogPosition, LogReading, Platform

MAX_PENDING_MARKS = 1000
_SLICE_ITEMS = 1000

log = logging.getLogger(__name__)


class LogKeeper:
    """Reads a target's new log entries into the `log` stream, and saves them to its archive."""

    def __init__(self, host: Host, name: str) -> None:
        self._host = host
        self._name = name
        self._archive = Archive(host.locations.session / "logs", name)
        self._reading = asyncio.Lock()
        self._restored = False
        self._position: LogPosition | None = None
        self._marks: list[tuple[float, LogMark]] = []
        self._unsaved: list[bytes] = []
        self._saving: asyncio.Task[None] | None = None
        self._changed = False
        self._clock_offset = 0.0
        self.restored_end = 0
        """The cursor after what earlier workbenches kept."""
        self.truncated = False

    @property
    def stream(self) -> Stream[Item]:
        return self._host.streams.get(LOG, self._name)

    @property
    def target_time(self) -> float:
        return time.time() + self._clock_offset

    @property
    def has_marks(self) -> bool:
        return bool(self._marks)

    def mark(self, mark: LogMark) -> None:
        """Queues a mark, which the next reading puts in its place among the entries."""
        self._marks.append((time.time(), mark))
        del self._marks[:-MAX_PENDING_MARKS]

    async def restore(self) -> None:
        """Loads what earlier workbenches kept, the first time that it is called."""
        async with self._reading:
            if self._restored:
                return
            try:
                restored = await asyncio.to_thread(self._archive.restore, LOG.capacity)
            except OSError as error:
                log.warning("Cannot read the kept log of %s: %s", self._name, error)
            else:
                self._position = restored.position
                # Cursors that agents hold stay good across a restart.
                self.stream.end = max(self.stream.end, restored.first)
                self.stream.append(restored.items)
            self._restored, self.restored_end = True, self.stream.end

    async def read(self, platform: Platform) -> int:
        """Reads what the target has that is new, and says how many entries that was."""
        await self.restore()
        async with self._reading:
            marks = list(self._marks)
            reading = await platform.read_log(self._position)
            self._clock_offset, self.truncated = reading.target_time - time.time(), reading.truncated
            # A run that began meanwhile may have entries in this reading; one that ended may have more.
            for pending in self._marks[len(marks) :]:
                if pending[1].mark == "run_ended":
                    break
                marks.append(pending)
            del self._marks[: len(marks)]
            items = self._interleave(reading, marks)
            if items or reading.position != self._position:
                await self._keep_whole(items, reading.position)
            return len(reading.entries)

    async def flush_marks(self) -> None:
        """Keeps the queued marks without a reading, when the target cannot be read or will not be again."""
        async with self._reading:
            marks, self._marks = self._marks, []
            if marks and self._restored:
                await self._keep_whole([mark for _, mark in marks], self._position)

    async def aclose(self) -> None:
        await self.flush_marks()
        if self._saving:
            await self._saving

    def _interleave(self, reading: LogReading, marks: list[tuple[float, LogMark]]) -> list[Item]:
        entries = reading.entries
        places = []
        for at, mark in marks:
            # QNX tells its time in whole seconds, so a beginning may come a second early, but never late.
            since = at + self._clock_offset - 0.001
            places.append(len(entries) if mark.mark == "run_ended" else _first_since(entries, since))
        # An end comes before the next beginning.
        for index in reversed(range(len(places) - 1)):
            places[index] = min(places[index], places[index + 1])
        pieces: list[Sequence[Item]] = [reading.marks]
        for start, place, (_, mark) in zip([0, *places], places, marks, strict=False):
            pieces += [entries[start:place], [mark]]
        return list(chain(*pieces, entries[places[-1] if places else 0 :]))

    async def _keep_whole(self, items: list[Item], position: LogPosition | None) -> None:
        """Finishes even when cancelled, since a position must never get ahead of the entries kept."""
        task = self._host.tasks.start(self._keep(items, position))
        try:
            await asyncio.shield(task)
        except asyncio.CancelledError:
            await asyncio.wait([task])
            raise

    async def _keep(self, items: list[Item], position: LogPosition | None) -> None:
        batches = []
        for start in range(0, len(items), _SLICE_ITEMS):
            if start:
                await asyncio.sleep(0.001)
            piece = items[start : start + _SLICE_ITEMS]
            batches.append(encode(piece, self.stream.end))
            self.stream.append(piece)
        self._unsaved += batches
        self._position, self._changed = position, True
        if self._saving is None or self._saving.done():
            self._saving = asyncio.create_task(self._save())

    async def _save(self) -> None:
        while self._changed:
            batches, self._unsaved, self._changed = self._unsaved, [], False
            try:
                await asyncio.to_thread(self._archive.append, batches, self._position)
            except OSError as error:
                # The stream in memory goes on, and the file will say what it lacks.
                log.warning("Cannot keep the log of %s on disk: %s", self._name, error)
                gap = LogMark(mark="gap", text=f"Entries could not be saved on the host: {error.strerror}.")
                self._unsaved.insert(0, encode([gap], self.stream.end - 1))


def _first_since(entries: Sequence[LogEntry], since: float) -> int:
    """Returns where the entries since `since` begin. It looks from the end, as clocks can step back."""
    index = len(entries)
    while index and entries[index - 1].time >= since:
        index -= 1
    return index
