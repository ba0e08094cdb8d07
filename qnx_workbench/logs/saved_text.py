"""A text file as somebody saved it: compressed or not, in any Unicode form, perhaps from a terminal."""

import bz2
import codecs
import contextlib
import gzip
import lzma
import os
import re
import stat
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from qnx_workbench.model.errors import WorkbenchError

MAX_FILE_BYTES = 1 << 30
MAX_UNPACKED_BYTES = 512 << 20
BLOCK_BYTES = 64 << 10

_PACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,256}(?:\x07|\x1b\\)|[()][0-~]|[=>78c])")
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
    """UTF-8 that can be read at any offset: the file itself, or else an unpacked copy with no name."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._files = contextlib.ExitStack()
        try:
            self._file = self._unpack(self._files.enter_context(path.open("rb")))
            self.size = os.fstat(self._file.fileno()).st_size
        except BaseException as error:
            self._files.close()
            if isinstance(error, (OSError, EOFError, zlib.error, lzma.LZMAError)):
                raise _unreadable(path, error) from error
            raise

    def close(self) -> None:
        self._files.close()

    def read_bytes(self, offset: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), max(0, min(size, self.size - offset)), offset)

    def read_block(self, offset: int) -> tuple[str, int]:
        """Whole lines from `offset`, without a terminal's traces, and the offset after them."""
        data = self._whole_lines(offset)
        end = offset + len(data) if data else self.size
        return _clean(data.decode(errors="replace")).removesuffix("\n"), end

    def blocks(self, most_bytes: int) -> Iterator[str]:
        offset = 0
        while offset < min(self.size, most_bytes):
            text, offset = self.read_block(offset)
            yield text

    def blocks_near(self, patterns: Sequence[re.Pattern[bytes]]) -> Iterator[tuple[int, int, str]]:
        """The start, end and text of each block in which a pattern is found, and of the two beside it."""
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

    def _unpack(self, file: IO[bytes]) -> IO[bytes]:
        status = os.fstat(file.fileno())
        if status.st_size > MAX_FILE_BYTES:
            raise too_large(self.path, f"has {status.st_size >> 20} MiB", MAX_FILE_BYTES)
        if not stat.S_ISREG(status.st_mode):
            file = self._copy(file, None)
        start = os.pread(file.fileno(), 4096, 0)
        if unpack := next((opener for magic, opener in _PACKERS.items() if start.startswith(magic)), None):
            file.seek(0)
            file = self._copy(unpack(file), None)
            start = os.pread(file.fileno(), 4096, 0)
        if encoding := _wide_encoding(start):
            file.seek(0)
            file = self._copy(file, codecs.getincrementaldecoder(encoding)("replace"))
        return file

    def _copy(self, source: IO[bytes], decoder: codecs.IncrementalDecoder | None) -> IO[bytes]:
        copy = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 - closed with the others
        while data := source.read(1 << 20):
            copy.write(decoder.decode(data).encode() if decoder else data)
            if copy.tell() > MAX_UNPACKED_BYTES:
                raise too_large(self.path, "is too long once unpacked", MAX_UNPACKED_BYTES)
        copy.flush()
        return copy


def too_large(path: Path, fact: str, limit: int) -> WorkbenchError:
    hint = "Cut out the part that matters, with grep, tail or split, and open that."
    return WorkbenchError("file_too_large", f"{path} {fact}; the limit is {limit >> 20} MiB.", hint)


def _unreadable(path: Path, error: Exception) -> WorkbenchError:
    if isinstance(error, FileNotFoundError):
        return WorkbenchError("file_not_found", f"There is no file {path}.", "Check the path.")
    if isinstance(error, OSError) and error.strerror:
        message = f"Cannot read {path}: {error.strerror}."
        return WorkbenchError("unrecognised_file", message, "Name a file that you may read.")
    message = f"{path} is compressed, but damaged or cut short: {error}."
    return WorkbenchError(
        "unrecognised_file", message, "Copy it again, or open what `zcat` can still unpack."
    )


def _wide_encoding(start: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    # With no mark, ASCII in UTF-16 has every other byte zero.
    even, odd = (start[parity::2].count(0) * 2 / max(1, len(start)) for parity in (0, 1))
    return "utf-16-le" if odd > 0.7 and even < 0.1 else "utf-16-be" if even > 0.7 and odd < 0.1 else None


def _clean(text: str) -> str:
    if "\x1b" in text:
        text = _ESCAPES.sub("", text)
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
