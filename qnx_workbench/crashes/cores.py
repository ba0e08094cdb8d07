"""Recognises a core and reads what it says by itself. Everything here blocks."""

import gzip
import os
import struct
import tempfile
import zlib
from pathlib import Path

from qnx_workbench.elf.core_facts import CoreFacts
from qnx_workbench.elf.core_memory import CoreMemory, damaged
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.platforms.systems import system_of_core

DEFAULT_MAX_CORE_MB = 512
MAX_CORE_MB = 4096

_GZIP_MAGIC = b"\x1f\x8b"
_ET_CORE = (b"\x04\x00", b"\x00\x04")
_CHUNK = 65536


def is_core(path: Path) -> bool:
    """Whether the file begins like a core. A gzipped or damaged one counts, and gets a core's errors."""
    try:
        with gzip.open(path) if is_gzipped(path) else path.open("rb") as file:
            head = file.read(18)
    except (OSError, EOFError, zlib.error):
        return False
    return head.startswith(b"\x7fELF") and head[16:] in _ET_CORE


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == _GZIP_MAGIC


def read_core(path: Path) -> CoreFacts:
    with path.open("rb") as file:
        memory = CoreMemory(file)
        try:
            return system_of_core(memory).read_core(memory)
        except struct.error as error:
            raise damaged("one of its notes is too short") from error


def too_large(name: object, max_bytes: int) -> WorkbenchError:
    hint = f"Call get_crash with a larger max_core_mb, up to {MAX_CORE_MB}."
    return WorkbenchError("core_too_large", f"The core {name} is over {max_bytes >> 20} MiB.", hint)


def decompress(source: Path, destination: Path, max_bytes: int) -> None:
    """Unpacks a gzipped core, with holes for zeros. `destination` is replaced whole, and may be `source`."""
    descriptor, temporary = tempfile.mkstemp(dir=destination.parent, prefix=".new-")
    try:
        size = 0
        with gzip.open(source) as reading:
            while chunk := reading.read(_CHUNK):
                if size + len(chunk) > max_bytes:
                    raise too_large("unpacked", max_bytes)
                if chunk != bytes(len(chunk)):
                    os.pwrite(descriptor, chunk, size)
                size += len(chunk)
        os.ftruncate(descriptor, size)
        os.replace(temporary, destination)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise damaged(f"its gzip stream is truncated or corrupt ({error})") from error
    finally:
        os.close(descriptor)
        Path(temporary).unlink(missing_ok=True)
