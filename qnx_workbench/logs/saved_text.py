"""Reads a saved text in blocks, without what a terminal, a pager or a chat left in it."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from qnx_workbench.host.text_files import open_text, too_large
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.text import ESCAPE

MAX_FILE_BYTES = 1 << 30
BLOCK_BYTES = 64 << 10

_PAGER = re.compile(r"(?:--More--(?: ?\(\d+%[^)\n]{0,40}\))?|(?<=\n)\(END\))[\r \x08]*")
# Chats and trackers let a fence touch the text.
_FENCES = ("```", "{code", "{noformat}")
_FENCE = re.compile(
    r"^(?:```|\{code(?::[^}\n]*)?\}|\{noformat\})|(?:```|\{code\}|\{noformat\})(?=\r*$)", re.M
)
_RUBBED_OUT = re.compile(r"[^\n\x08]\x08")
_LINE_END = re.compile(r"\r*\n\r?|\r")
_ODD_CHARACTERS = {"\ufeff": "", "\0": "", "\x07": "", "\x0c": "", "\x1a": "", "\u200b": "", "\xa0": " "}


class SavedText:
    """An open text file that is read a block at a time, so that a long one is never held in memory."""

    def __init__(self, path: Path) -> None:
        try:
            if (size := path.stat().st_size) > MAX_FILE_BYTES:
                raise too_large(path, f"has {size >> 20} MiB", MAX_FILE_BYTES)
            self._file = open_text(path)
        except FileNotFoundError as error:
            raise WorkbenchError("file_not_found", f"There is no file {path}.", "Check the path.") from error
        except OSError as error:
            message = f"Cannot read {path}: {error.strerror}."
            raise WorkbenchError("unrecognised_file", message, "Name a file that you may read.") from error
        self.size = os.fstat(self._file.fileno()).st_size

    def close(self) -> None:
        self._file.close()

    def read_bytes(self, offset: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), max(0, min(size, self.size - offset)), offset)

    def read_block(self, offset: int) -> tuple[str, int]:
        """Returns whole lines from `offset`, without a terminal's traces, and the offset after them."""
        data = self._whole_lines(offset)
        end = offset + len(data) if data else self.size
        return _clean(data.decode(errors="replace")).removesuffix("\n"), end

    def blocks(self, most_bytes: int) -> Iterator[str]:
        offset = 0
        while offset < min(self.size, most_bytes):
            text, offset = self.read_block(offset)
            yield text

    def blocks_near(self, patterns: Sequence[re.Pattern[bytes]]) -> Iterator[tuple[int, int, str]]:
        """Yields the start, end and text of each block that has a pattern, and of the two beside it."""
        offset = before = given_to = 0
        while data := self._whole_lines(offset):
            end = offset + len(data)
            if any(pattern.search(data) for pattern in patterns):
                for start in (before, offset, end):
                    if given_to <= start < self.size:
                        text, given_to = self.read_block(start)
                        yield start, given_to, text
            before, offset = offset, end

    def _whole_lines(self, offset: int) -> bytes:
        data = self.read_bytes(offset, BLOCK_BYTES)
        is_last = offset + len(data) >= self.size
        return data if is_last else data[: data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1 or None]


def _clean(text: str) -> str:
    text = ESCAPE.sub("", text)
    # The patterns below are slow, so each runs only on a block that may need it.
    if any(fence in text for fence in _FENCES):
        text = _FENCE.sub("", text)
    if "--More--" in text or "\n(END)" in text:
        text = _PAGER.sub("", text)
    if "\x08" in text:
        text = _RUBBED_OUT.sub("", text).replace("\x08", "")
    for odd, plain in _ODD_CHARACTERS.items():
        text = text.replace(odd, plain)
    return _LINE_END.sub("\n", text.replace("\r\n", "\n")) if "\r" in text else text


Unwrap = Callable[[str], str]


def _without(prefix: str) -> Unwrap:
    pattern = re.compile(f"^{prefix}", re.M)
    return lambda text: pattern.sub("", text)


UNWRAPPERS: tuple[Unwrap, ...] = (
    str,
    _without(r"(?:[ \t]*>)+ ?"),  # A quoted mail.
    _without(r"\[[\w :.,/+-]{4,40}\] ?"),  # A serial terminal's clock.
    _without(r"(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[.,\d]*Z?(?: ->|:)? "),  # A CI log's.
    _without(r"(?:[^\s:]{1,200}:)?\d{1,9}[:-]"),  # grep -n.
    _without(r"[^\s:]{1,200}:"),  # grep over several files.
    _without(r" *\d{1,9}\t"),  # cat -n.
)
"""Ways to undo what was put around each line. The first that lets the most lines be read is right."""
