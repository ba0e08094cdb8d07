"""Text for people to read. `sanitise` is the one sanitiser for text from targets, files and agents."""

import re

MAX_LINE_CHARACTERS = 1000

# C0, DEL, C1, the bidi controls, line separators, zero-width and tag characters, lone surrogates.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff"
    "\U000e0000-\U000e007f]"
)
_CONTROL_PICTURES = 0x2400
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")


def sanitise(text: str, *, limit: int | None = MAX_LINE_CHARACTERS, multiline: bool = False) -> str:
    """`text` with every control character made visible. The result is still not markup."""
    if limit is not None and len(text) > limit:
        text = text[: limit - 1] + "…"
    if text.isprintable():
        return text
    lines = text.split("\n") if multiline else [text]
    return "\n".join(_UNSAFE.sub(_picture, line.expandtabs(4)) for line in lines)


def without_colours(text: str) -> str:
    """`text` without the escapes with which compilers, sanitizers and test runners colour it."""
    return _COLOUR.sub("", text)


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def _picture(match: re.Match[str]) -> str:
    code = ord(match.group())
    return chr(_CONTROL_PICTURES + code) if code < 0x20 else f"<U+{code:04X}>"
