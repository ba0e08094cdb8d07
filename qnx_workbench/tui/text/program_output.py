"""A program's output, as lines. Colour passes through an allow-list; no other escape does."""

import re
from dataclasses import dataclass

from textual.content import Content

from qnx_workbench.model.text import ESCAPE, MAX_LINE_CHARACTERS
from qnx_workbench.tui.text.content import concat, styled

_COLOUR = re.compile(r"\x1b\[([0-9;]{0,40})m(?:\x1b\[K)?")
_CONSOLE_ESCAPE = re.compile(f"{ESCAPE.pattern}|[\x00\x07\x0e\x0f]")
_ERASE_REST = re.compile(r"\x1b\[0?[KJ]")
_ROLES = ("$muted", "$error", "$success", "$warning", "$accent", "$special", "$info", "$foreground")


@dataclass(frozen=True, slots=True)
class TextLine:
    text: str
    source: str
    """The stream, or "gap" for a line of our own."""
    style: str = ""
    """The colour that was in force where it began."""
    program: str | None = None
    """Which program printed it, where several are read together."""


def _after(style: str, parameters: str) -> str:
    names = style.split()
    colour, bold = next((name for name in names if name != "bold"), ""), "bold" in names
    codes = iter(int(code or 0) for code in parameters.split(";"))
    for code in codes:
        if code in (38, 48):
            # Colours by number could hide text against the theme, so they are skipped.
            for _ in range(1 if next(codes, 0) == 5 else 3):
                next(codes, 0)
        elif 30 <= code <= 37 or 90 <= code <= 97:
            colour = _ROLES[code % 10]
        else:
            colour = "" if code in (0, 39) else colour
            bold = code == 1 or (bold and code not in (0, 22))
    return f"{colour} {'bold' if bold else ''}".strip()


def coloured(line: TextLine, default: str = "") -> Content:
    style, spans = line.style, []
    for index, part in enumerate(_COLOUR.split(line.text)):
        if index % 2:
            style = _after(style, part)
        elif part:
            spans.append(styled(part, style or default))
    return concat(*spans)


def uncoloured(line: TextLine) -> str:
    return _COLOUR.sub("", line.text)


def as_typed(text: str) -> str:
    """Returns what a terminal would leave of one console line, after its returns, backspaces and erasures."""
    cells: list[str] = []
    at = 0
    for character in _CONSOLE_ESCAPE.sub("", _ERASE_REST.sub("\v", text)):
        if character in "\r\b":
            at = 0 if character == "\r" else max(0, at - 1)
        elif character == "\v":
            del cells[at:]
        else:
            cells[at : at + 1] = [character]
            at += 1
    return "".join(cells)


class LineSplitter:
    """Cuts chunks into lines. The unfinished last line is given too, and given again when it grows."""

    def __init__(self) -> None:
        self.unfinished: TextLine | None = None
        self._style = ""

    def continues(self, source: str, program: str | None = None) -> bool:
        """Whether the next chunk of `source` replaces the last line that was given."""
        return (last := self.unfinished) is not None and (last.source, last.program) == (source, program)

    def split(self, text: str, source: str, program: str | None = None) -> list[TextLine]:
        if self.unfinished and self.continues(source, program):
            text, self._style = self.unfinished.text + text, self.unfinished.style
        *whole, rest = text.split("\n")
        lines = [line for part in whole for line in self._lines(part.rstrip("\r"), source, program)]
        tail = self._lines(rest, source, program) if rest else []
        self.unfinished = tail[-1] if tail else None
        return lines + tail

    def _lines(self, text: str, source: str, program: str | None) -> list[TextLine]:
        if len(text) > MAX_LINE_CHARACTERS and "\r" in text:
            # A progress line, which is written over again and again, stays one line.
            before, _, last = text.rpartition("\r")
            text = f"{as_typed(before)}\r{last}"
        lines = []
        for start in range(0, len(text) or 1, MAX_LINE_CHARACTERS):
            piece = text[start : start + MAX_LINE_CHARACTERS]
            lines.append(TextLine(piece, source, self._style, program))
            if "\x1b" in piece:
                for parameters in _COLOUR.findall(piece):
                    self._style = _after(self._style, parameters)
        return lines
