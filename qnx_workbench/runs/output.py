"""A run's exact output on the host: the start and the end of each stream.

The start is the file NAME in the run's folder. A stream that was cut also has NAME.tail: the line
"tail VERSION OFFSET", and then the stream's bytes from that offset on.
"""

import codecs
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.host.files import write_atomically
from qnx_workbench.model.runs import OutputChunk, OutputName, gap_mark

MAX_IN_MEMORY_BYTES = 4096 * 1024
MAX_TAIL_BYTES = 256 * 1024
END_BYTES = 64 * 1024
TAIL_VERSION = 1
_TAIL_HEADER = re.compile(rb"tail %d (\d+)\n" % TAIL_VERSION)
_REST_OF_A_CHARACTER = re.compile(rb"[\x80-\xbf]{0,3}")


@dataclass(frozen=True, slots=True)
class Piece:
    """Bytes of a stream, with their place in it."""

    offset: int = 0
    data: bytes = b""

    @property
    def end(self) -> int:
        return self.offset + len(self.data)

    def since(self, offset: int) -> "Piece":
        return Piece(offset, self.data[offset - self.offset :]) if offset > self.offset else self

    def from_a_character(self) -> "Piece":
        """Drops the leading bytes of a character that began before a cut."""
        rest = _REST_OF_A_CHARACTER.match(self.data)
        return self.since(self.offset + rest.end()) if rest and self.offset else self


class OutputCopy:
    """Stores one stream as it arrives. Its start and end stay in memory, so a full disk costs no result."""

    def __init__(self, folder: Path, name: OutputName) -> None:
        self._path = folder / name
        self._name = name
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._tail = bytearray()
        self._stored = 0
        self._stored_tail_end = 0
        self.head = bytearray()
        self.head_size = 0
        """How long the start is, of which `head` may be only a part."""
        self.size = 0
        """How much the program is known to have written."""

    @property
    def tail(self) -> Piece:
        return Piece(self.size - len(self._tail), bytes(self._tail))

    @property
    def end_text(self) -> str:
        return self.tail.since(self.size - END_BYTES).from_a_character().data.decode(errors="replace")

    @property
    def outline(self) -> str:
        """Returns the start and the end of the stream, with the gap marked."""
        return join_pieces([Piece(0, bytes(self.head[:END_BYTES])), self.tail.since(self.size - END_BYTES)])

    @property
    def is_stored(self) -> bool:
        return self._stored >= self.head_size and self.size in (self.head_size, self._stored_tail_end)

    def add_to_start(self, piece: Piece) -> list[OutputChunk]:
        """Adds a piece, and returns what is new for a screen. After a restart the same pieces come again."""
        self.head += piece.data[: MAX_IN_MEMORY_BYTES - len(self.head)]
        self.head_size = piece.end
        self.store(piece)
        return self._advance(piece, None)

    def add_to_end(self, piece: Piece) -> list[OutputChunk]:
        chunks = []
        if self.size == self.head_size:
            # An earlier workbench may have been sent a part of the end, which does not come again.
            earlier = _read_tail(self._path)
            chunks += self._advance(earlier, earlier.end)
        chunks += self._advance(piece, piece.end)
        self.store_tail()
        return chunks

    def store(self, piece: Piece) -> bool:
        """Writes a piece of the start, if all before it is written. Returns False if the disk refuses."""
        if not piece.offset <= self._stored < piece.end:
            return True
        try:
            with open(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.seek(piece.offset)
                file.write(piece.data)
        except OSError:
            return False
        self._stored = piece.end
        return True

    def store_tail(self) -> bool:
        if self.size in (self.head_size, self._stored_tail_end):
            return True
        tail = self.tail
        header = b"tail %d %d\n" % (TAIL_VERSION, tail.offset)
        try:
            write_atomically(self._path.with_suffix(".tail"), header + tail.data)
        except OSError:
            return False
        self._stored_tail_end = tail.end
        return True

    def start_and_end(self, start_bytes: int, end_bytes: int) -> tuple[str, str | None]:
        """Returns the stream as two texts that do not overlap. The second is None if the first is all."""
        start = bytes(self.head[:start_bytes])
        if len(start) == self.size:
            return start.decode(errors="replace"), None
        start = _whole_characters(start)
        end = self.tail.since(max(len(start), self.size - end_bytes)).from_a_character()
        return start.decode(errors="replace"), end.data.decode(errors="replace")

    def has_text_after(self, offset: int) -> bool:
        """Returns whether a whole character has arrived after `offset`."""
        return self.size - len(self._decoder.getstate()[0]) > offset

    def may_hold(self, text: bytes) -> bool:
        """Returns whether the stored output may have `text` in it, or a part of it at a cut."""
        return text in self.head or self.size > len(self.head)

    def _advance(self, piece: Piece, end: int | None) -> list[OutputChunk]:
        known_from = self.size - len(self._tail)
        if piece.end <= self.size:
            # The last frame may reach further back than what a listener was shown.
            if piece.offset < known_from <= piece.end:
                self._tail[:0] = piece.data[: known_from - piece.offset]
                self._stored_tail_end = 0
            return []
        chunks = []
        if piece.offset > self.size:
            mark = gap_mark(piece.offset - self.size)
            chunks.append(OutputChunk(stream=self._name, text=mark, skipped=piece.offset - self.size))
            self._decoder.reset()
            self._tail = bytearray(piece.data)
            fresh = piece.from_a_character().data
        else:
            fresh = piece.since(self.size).data
            self._tail[max(0, piece.offset - known_from) :] = piece.data
        del self._tail[:-MAX_TAIL_BYTES]
        self.size = piece.end
        text = self._decoder.decode(fresh)
        return [*chunks, OutputChunk(stream=self._name, text=text, end=end)] if text else chunks


def join_pieces(pieces: Iterable[Piece]) -> str:
    """Joins the pieces into one text, with each gap marked."""
    parts, end = [], 0
    for piece in sorted(pieces, key=lambda piece: piece.offset):
        if piece.offset > end:
            parts.append(gap_mark(piece.offset - end).encode())
        parts.append(piece.since(end).data)
        end = max(end, piece.end)
    return b"".join(parts).decode(errors="replace")


@dataclass(frozen=True, slots=True)
class OutputPage:
    data: bytes
    offset: int
    size: int
    has_more: bool

    @property
    def next(self) -> int:
        return self.offset + len(self.data)


def read_page(path: Path, offset: int, limit: int, *, growing: bool, with_tail: bool = True) -> OutputPage:
    """Reads the stored bytes from `offset`, or from the end of the gap that it lies in. This blocks.

    A page never spans a gap, and ends before a character whose other bytes are still to come.
    """
    start_size = _size_of(path)
    tail = _read_tail(path) if with_tail else Piece()
    size = max(start_size, tail.end)
    if offset >= size:
        return OutputPage(b"", offset, size, False)
    if offset < start_size and not (tail.data and offset >= tail.offset):
        with path.open("rb") as file:
            file.seek(offset)
            data = file.read(min(limit, start_size - offset))
        reaches = offset + len(data)
        if tail.offset <= reaches:
            data += tail.since(reaches).data[: limit - len(data)]
        elif reaches == start_size:
            # The rest of a character at this cut will never come.
            return OutputPage(data, offset, size, True)
    else:
        piece = tail.since(offset) if offset >= tail.offset else tail.from_a_character()
        offset, data = piece.offset, piece.data[:limit]
    has_more = offset + len(data) < size
    return OutputPage(_whole_characters(data) if growing or has_more else data, offset, size, has_more)


def read_outline(path: Path) -> str:
    """Reads the start and the end of a stored stream, with the gap marked. This blocks."""
    start = read_page(path, 0, END_BYTES, growing=False)
    end = read_page(path, max(start.size - END_BYTES, _read_tail(path).offset), END_BYTES, growing=False)
    return join_pieces(Piece(page.offset, page.data) for page in (start, end))


def _whole_characters(data: bytes) -> bytes:
    return data[: codecs.utf_8_decode(data, "replace", False)[1]]


def _read_tail(path: Path) -> Piece:
    try:
        stored = path.with_suffix(".tail").read_bytes()
    except FileNotFoundError:
        return Piece()
    header = _TAIL_HEADER.match(stored)
    return Piece(int(header[1]), stored[header.end() :]) if header else Piece()


def _size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
