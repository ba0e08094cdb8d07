"""Text for people to read. `sanitise` is the one sanitiser for text from targets, files and agents."""

import re
from collections.abc import Sequence

MAX_LINE_CHARACTERS = 1000
ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,256}(?:\x07|\x1b\\)|[()][0-~]|[=>78c])")
"""A terminal's escape sequence: a colour, a move, a title, a link, a character set or a mode."""

# C0, DEL, C1, the bidi controls, line separators, zero-width and tag characters, lone surrogates.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff"
    "\U000e0000-\U000e007f]"
)
_CONTROL_PICTURES = 0x2400


def sanitise(text: str, *, limit: int | None = MAX_LINE_CHARACTERS, multiline: bool = False) -> str:
    """Returns `text` with every control character made visible. The result is still not markup."""
    if limit is not None and len(text) > limit:
        text = text[: limit - 1] + "…"
    if text.isprintable():
        return text
    lines = text.split("\n") if multiline else [text]
    return "\n".join(_UNSAFE.sub(_picture, line.expandtabs(4)) for line in lines)


def without_colours(text: str) -> str:
    """Removes the escapes with which compilers, sanitizers and test runners colour `text`."""
    return ESCAPE.sub(lambda found: "" if found[0][-1] in "mK" else found[0], text)


def counted(number: int, noun: str, plural: str | None = None, *, grouped: bool = True) -> str:
    """Returns "1 thread" or "2,000 threads". The comma is left out unless `grouped`."""
    return f"{number:{',' if grouped else ''}} {noun if number == 1 else plural or noun + 's'}"


def list_some(names: Sequence[str], most: int) -> str:
    """Lists the first `most` names and counts the rest, as in "a, b, and 3 more"."""
    return ", ".join(names[:most]) + (f", and {len(names) - most} more" if len(names) > most else "")


def code_span(text: str) -> str:
    """Returns one line of text as code in Markdown, so that none of it becomes markup."""
    line = sanitise(text, limit=None) or " "
    space = " " if "`" in line else ""
    return f"{_fence(line, 1)}{space}{line}{space}{_fence(line, 1)}"


def code_block(text: str, language: str = "") -> str:
    """Returns text as a block of code in Markdown."""
    fence = _fence(text, 3)
    return f"{fence}{language}\n{sanitise(text, limit=None, multiline=True)}\n{fence}"


def _fence(text: str, shortest: int) -> str:
    """Returns more backticks than `text` has in a row."""
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _picture(match: re.Match[str]) -> str:
    code = ord(match.group())
    return chr(_CONTROL_PICTURES + code) if code < 0x20 else f"<U+{code:04X}>"


def size_of(count: int) -> str:
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >= 1 << power:
            return f"{count / (1 << power):.1f} {unit}"
    return f"{count} B"
