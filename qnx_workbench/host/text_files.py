"""Opens a file as a user saved it: compressed or not and, if it is text, in any Unicode form."""

import codecs
import contextlib
import io
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, TextIO

from charset_normalizer.utils import identify_sig_or_bom
from xopen import xopen

from qnx_workbench.model.errors import WorkbenchError

MAX_UNPACKED_BYTES = 512 << 20


def open_text(path: Path, *, only_start: bool = False) -> TextIO:
    """Opens `path` as a regular UTF-8 file, which can be read at any offset. Raises OSError as `open` does.

    That is the file itself or, for one that is compressed, piped or in another encoding, a temporary copy.
    With `only_start`, a copy ends after the first MiB. Only a byte-order mark chooses another encoding,
    since a guess can turn UTF-8 with one stray byte into nonsense.
    """
    with open_unpacked(path) as (unpacked, is_packed):
        start = unpacked.read(4)
        encoding, _ = identify_sig_or_bom(start)
        chunks: Iterator[bytes] = chain([start], iter(partial(unpacked.read, 1 << 20), b""))
        if encoding not in (None, "utf_8"):
            chunks = map(str.encode, codecs.iterdecode(chunks, encoding, "replace"))
        elif not is_packed and path.is_file():
            return path.open(encoding="utf-8-sig", errors="replace")
        return _copy(path, islice(chunks, 2 if only_start else None))


@contextlib.contextmanager
def open_unpacked(path: Path) -> Iterator[tuple[BinaryIO, bool]]:
    """Gives the bytes of `path`, unpacked, and whether it is compressed. Damage is an `unrecognised_file`."""
    # xopen would trust a file's name over its content, so it gets a stream with no name.
    with path.open("rb") as named, open(named.fileno(), "rb", closefd=False) as file:
        try:
            with xopen(file, "rb", threads=0) as unpacked:
                yield unpacked, unpacked is not file
        except Exception as error:
            # Each of the libraries that xopen may choose has its own exception for damaged data.
            if isinstance(error, WorkbenchError) or (isinstance(error, OSError) and error.strerror):
                raise
            message = f"{path} is compressed, but damaged or cut short: {error}."
            hint = "Copy it again, or open what `zcat` can still unpack."
            raise WorkbenchError("unrecognised_file", message, hint) from error


def too_large(path: Path, fact: str, limit: int) -> WorkbenchError:
    hint = "Cut out the part that matters, with grep, tail or split, and open that."
    return WorkbenchError("file_too_large", f"{path} {fact}; the limit is {limit >> 20} MiB.", hint)


def _copy(path: Path, chunks: Iterator[bytes]) -> TextIO:
    with contextlib.ExitStack() as on_failure:
        copy = on_failure.enter_context(tempfile.TemporaryFile())
        for chunk in chunks:
            copy.write(chunk)
            if copy.tell() > MAX_UNPACKED_BYTES:
                raise too_large(path, "is too long once unpacked", MAX_UNPACKED_BYTES)
        copy.seek(0)
        on_failure.pop_all()
    return io.TextIOWrapper(copy, "utf-8-sig", "replace")
