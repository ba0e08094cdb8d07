"""Reads the line that QNX prints when a signal ends a process.

    Process PID (NAME) terminated SIGNAL code=N fltno=N ip=HEX(PATH@SYMBOL+0xHEX) mapaddr=HEX. ref=HEX
    Process PID (NAME) terminated SIGNAL code=N by process PID value=N.

Any part after the signal may be missing. The line is often wrapped, so it is read without its blanks.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from qnx_workbench.model.crashes import CrashLine
from qnx_workbench.platforms.qnx.signals import code_name, signal_name

MAX_CHARACTERS = 4096

_NUMBERS = {signal_name(number): number for number in range(1, 33)}
_SIGNALS = "|".join(sorted([*_NUMBERS, "SIGDEADLK", "SIGIOT", "SIGIO"], key=len, reverse=True))
_START = re.compile(r"Process\s+(\d{1,10})\s+\(([^\n]{1,256}?)\)\s+(?=t)", re.A)
_LINE_BREAK = re.compile(r"\n[> \t]*")
_HEX = "(?:0x)?(?:[0-9a-f]{16}|[0-9a-f]{8}(?![0-9a-f])|[1-9a-f][0-9a-f]{0,15}|0(?![0-9a-f]))"
_REST = re.compile(
    rf"terminated(?P<signal>{_SIGNALS})(?:code=(?P<code>-?\d{{1,5}}))?"
    r"(?:byprocess(?P<sender>\d{1,10})value)?(?:fltno=\d+)?"
    rf"(?:ip=(?P<ip>{_HEX})"
    r"(?:\((?P<object>[^@()]{1,1024})(?:@(?P<symbol>[^@]*?)(?:\+(?P<offset>0x[0-9a-f]{1,16}))?)?\))?"
    rf"(?:mapaddr=(?P<mapaddr>{_HEX})\.?)?(?:ref=(?P<ref>(?:0x)?[0-9a-f]{{1,16}}))?)?",
    re.A,
)
_UNPADDED_REF = re.compile(r"ref=((?:0x)?(?:0|[1-9a-f][0-9a-f]{0,15}))\b")


def find_crash_lines(text: str) -> Iterator[CrashLine]:
    """Yields each such line in `text`, with its symbol as printed and with no summary yet."""
    for start, following in pairwise([*_START.finditer(text), None]):
        assert start
        end = min(start.end() + MAX_CHARACTERS, following.start() if following else len(text))
        rest = text[start.end() : end]
        if found := _REST.match("".join(_LINE_BREAK.sub("", rest).split())):
            signal, sender = found["signal"], found["sender"]
            code = int(found["code"]) if found["code"] else None
            yield CrashLine(
                pid=int(start[1]),
                program=start[2],
                signal_name=signal,
                fault_address=_hex(_fault_address(found, rest)),
                symbol=found["symbol"] or None,
                symbol_offset=_hex(found["offset"]),
                si_code=code,
                si_code_name=code_name(_NUMBERS.get(signal, 0), code) if code and not sender else None,
                sent_by=int(sender) if sender else None,
                instruction_address=_hex(found["ip"]),
                object=found["object"],
                file_offset=_hex(found["mapaddr"]),
            )


def _fault_address(found: re.Match[str], rest: str) -> str | None:
    """Returns the digits of `ref` unless they were cut short. A whole one is padded to the width of `ip`."""
    if not found["ref"]:
        return None
    digits, width = found["ref"].removeprefix("0x"), len(found["ip"].removeprefix("0x"))
    if width in (8, 16) and len(digits) >= width:
        return digits[:width]
    unpadded = _UNPADDED_REF.search(rest)
    is_padded = width == 16 and found["ip"].startswith("0")
    return unpadded[1] if unpadded and not is_padded else None


def _hex(digits: str | None) -> str | None:
    return hex(int(digits, 16)) if digits else None
