"""What a word that was used as a pointer looks like instead."""

import re
import struct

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
    data = value.to_bytes(8, "little")
    if _is_freed_link(evidence, value):
        return "the link that free() leaves in a freed block, a sign of a use after free"
    if -(2**16) < signed(value) < 0:
        return f"the number {signed(value)}, or NULL less an offset"
    # Not text of six bytes, since a real address has that many and may be printable.
    if re.fullmatch(r"[ -~]{7,8}|[A-Za-z]{3,5}", text := data.rstrip(b"\0").decode("latin-1")):
        return f'the text "{text}"'
    if (value and len(set(data)) == 1) or value >> 32 in _MARKERS or value in _MARKERS:
        return "a pattern that marks freed or unset memory"
    if 1e-6 <= abs(number := struct.unpack("<d", data)[0]) <= 1e12:
        return f"the number {number:g}"
    return "a pointer cut to 32 bits" if _is_low_half(evidence, value) else None


def describe(evidence: Evidence, value: int) -> str:
    like = likeness(evidence, value)
    return f"{value:#x}, which looks like {like}" if like else f"{value:#x}"


def _is_freed_link(evidence: Evidence, value: int) -> bool:
    """Recognises the end of glibc's free list: a block that starts with the number of its own page."""
    page = evidence.read(value * PAGE, PAGE) if evidence.facts.os == "linux" and value > 2**20 else b""
    return value.to_bytes(8, "little") in (page[at : at + 8] for at in range(0, len(page), 16))


def _is_low_half(evidence: Evidence, value: int) -> bool:
    used = [area for area in evidence.facts.mappings if area.flags & WRITABLE and area.address >= 2**32]
    is_half = value < 2**32 or signed(value) == signed(value, 32)
    if not is_half or value < 2**20 or sum(area.stored for area in used) > _MAX_BYTES_TO_MATCH_HALVES:
        return False
    return any((value - area.address) % 2**32 < area.stored for area in used)
