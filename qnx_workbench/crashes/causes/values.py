"""What a word that was used as a pointer looks like instead."""

import re
import struct
from collections.abc import Callable

from qnx_workbench.crashes.causes.evidence import Evidence
from qnx_workbench.crashes.instructions import signed
from qnx_workbench.elf.core_memory import PAGE, WRITABLE

_MARKERS = (0xDEADBEEF, 0xBAADF00D, 0xDEADC0DE, 0xFEEEFEEE)
# In more memory than this, some address would share its low half with any number.
_MAX_BYTES_TO_MATCH_HALVES = 64 * 1024 * 1024


def is_no_address(value: int) -> bool:
    """Neither x86_64 nor aarch64 gives a program addresses of over 48 bits."""
    return value >= 2**48


def likeness(evidence: Evidence, value: int) -> str | None:
    """Returns the words that follow "looks like", or None if the value looks like nothing."""
    return next(filter(None, (test(evidence, value) for test in _LIKENESSES)), None)


def describe(evidence: Evidence, value: int) -> str:
    like = likeness(evidence, value)
    return f"{value:#x}, which looks like {like}" if like else f"{value:#x}"


def _freed_link(evidence: Evidence, value: int) -> str | None:
    """Recognises the end of glibc's free list: a block that starts with the number of its own page."""
    page = evidence.read(value * PAGE, PAGE) if evidence.facts.os == "linux" and value > 2**20 else b""
    starts = (page[at : at + 8] for at in range(0, len(page), 16))
    is_there = value.to_bytes(8, "little") in starts
    return "the link that free() leaves in a freed block, a sign of a use after free" if is_there else None


def _negative(evidence: Evidence, value: int) -> str | None:
    number = signed(value)
    return f"the number {number}, or NULL less an offset" if -(2**16) < number < 0 else None


def _text(evidence: Evidence, value: int) -> str | None:
    """Recognises text, but not of six bytes, since a real address has that many and may be printable."""
    text = value.to_bytes(8, "little").rstrip(b"\0").decode("latin-1")
    return f'the text "{text}"' if re.fullmatch(r"[ -~]{7,8}|[A-Za-z]{3,5}", text) else None


def _fill(evidence: Evidence, value: int) -> str | None:
    is_repeated = value and len(set(value.to_bytes(8, "little"))) == 1
    is_marked = value >> 32 in _MARKERS or value in _MARKERS
    return "a pattern that marks freed or unset memory" if is_repeated or is_marked else None


def _floating_point(evidence: Evidence, value: int) -> str | None:
    [number] = struct.unpack("<d", value.to_bytes(8, "little"))
    return f"the number {number:g}" if 1e-6 <= abs(number) <= 1e12 else None


def _low_half(evidence: Evidence, value: int) -> str | None:
    used = [area for area in evidence.facts.mappings if area.flags & WRITABLE and area.address >= 2**32]
    is_half = value < 2**32 or signed(value) == signed(value, 32)
    if not is_half or value < 2**20 or sum(area.stored for area in used) > _MAX_BYTES_TO_MATCH_HALVES:
        return None
    is_inside = any((value - area.address) % 2**32 < area.stored for area in used)
    return "a pointer cut to 32 bits" if is_inside else None


_LIKENESSES: tuple[Callable[[Evidence, int], str | None], ...] = (
    _freed_link,
    _negative,
    _text,
    _fill,
    _floating_point,
    _low_half,
)
