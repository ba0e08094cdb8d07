"""Finds out whether a device's data carries a checksum. Without one, no program can notice a flipped bit."""

import binascii
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import accumulate, pairwise, product
from operator import xor

from qnx_workbench.faults.sweeps.recordings import Recording, true_answer

MAX_FRAMES = 16
MAX_FRAME_BYTES = 1024
Framing = str | int
"""How the data falls into frames: `lines`, `replies` to writes, `reads`, `pairs` of reads, or a length."""
_FRAMINGS: tuple[Framing, ...] = ("lines", "replies", "reads", "pairs", *range(3, 65))


def _crc8(polynomial: int, value: int, data: bytes) -> int:
    for byte in data:
        value ^= byte
        for _ in range(8):
            value = (value << 1 ^ (polynomial if value & 0x80 else 0)) & 0xFF
    return value


def _reflected_crc(polynomial: int, value: int, data: bytes) -> int:
    for byte in data:
        value ^= byte
        for _ in range(8):
            value = value >> 1 ^ (polynomial if value & 1 else 0)
    return value


_CHECKS: dict[int, tuple[Callable[[bytes], int], ...]] = {
    1: (
        lambda data: reduce(xor, data, 0),
        lambda data: sum(data) & 0xFF,
        lambda data: -sum(data) & 0xFF,
        lambda data: ~sum(data) & 0xFF,
        partial(_crc8, 0x07, 0),
        partial(_crc8, 0x31, 0xFF),
        partial(_reflected_crc, 0x8C, 0),
    ),
    2: (
        lambda data: sum(data) & 0xFFFF,
        lambda data: binascii.crc_hqx(data, 0),
        lambda data: binascii.crc_hqx(data, 0xFFFF),
        partial(_reflected_crc, 0xA001, 0xFFFF),
        partial(_reflected_crc, 0xA001, 0),
    ),
    4: (zlib.crc32,),
}


def frame_ends(recording: Recording, framing: Framing) -> list[int]:
    """Returns where each whole frame of the recording's input ends."""
    if isinstance(framing, int):
        return list(range(framing, len(recording.input) + 1, framing))
    if framing == "lines":
        return [found.end() for found in re.finditer(rb"\n", recording.input)]
    ends = list(accumulate(len(true_answer(record)) for record in recording.data_reads))
    if framing != "replies":
        return ends if framing == "reads" else ends[1::2]
    writes = accumulate(record["op"] == "write" for record in recording.requests)
    is_data = (record["op"] == "read" and "out" in record for record in recording.requests)
    exchanges = [count for count, is_one in zip(writes, is_data, strict=True) if is_one]
    return list(dict(zip(exchanges, ends, strict=True)).values())


def find_checked_frames(recordings: Sequence[Recording]) -> Framing | None:
    """Returns the framing in which every frame ends with a checksum of a common kind, if there is one."""
    for framing in _FRAMINGS:
        frames = [
            recording.input[start:end]
            for recording in recordings
            for start, end in pairwise([0, *frame_ends(recording, framing)[:MAX_FRAMES]])
        ]
        if not frames or max(map(len, frames)) > MAX_FRAME_BYTES:
            continue
        # Many lengths are tried, so one of them needs more evidence.
        needed_bytes = 3 if isinstance(framing, int) else 2
        for width, split in _layouts(is_text=framing == "lines"):
            parts = list(map(split, frames))
            is_marked = framing == "lines" and all(b"*" in frame[-8:] for frame in frames)
            evidence = width * len({stated for _, stated in parts} - {0}) + is_marked
            if evidence >= needed_bytes and any(
                all(data and check(data) == stated for data, stated in parts) for check in _CHECKS[width]
            ):
                return framing
    return None


def _layouts(*, is_text: bool) -> Iterator[tuple[int, Callable[[bytes], tuple[bytes, int]]]]:
    """Yields each width of a checksum, with a way to split a frame into what is checked and that number."""
    if is_text:
        for width, start, gap in product((1, 2), range(2), range(2)):
            yield width, partial(_split_text, 2 * width, start, gap)
        return
    for width, start, trailer in product(_CHECKS, range(4), range(2)):
        for is_big in (True, False)[: min(width, 2)]:
            yield width, partial(_split_binary, width, start, trailer, is_big)


def _split_text(digits: int, start: int, gap: int, line: bytes) -> tuple[bytes, int]:
    text = line.rstrip()
    if not re.fullmatch(rb"[0-9A-Fa-f]+", text[-digits:]):
        return b"", 0
    return text[start : -digits - gap], int(text[-digits:], 16)


def _split_binary(width: int, start: int, trailer: int, is_big: bool, frame: bytes) -> tuple[bytes, int]:
    end = max(len(frame) - trailer - width, 0)
    return frame[start:end], int.from_bytes(frame[end : end + width], "big" if is_big else "little")
