"""Unpacks a core, and reads what it says by itself. Everything here blocks."""

import struct
from pathlib import Path

from qnx_workbench.elf.core_facts import CoreFacts
from qnx_workbench.elf.core_memory import CoreMemory, damaged
from qnx_workbench.host.files import replacing, write_sparsely
from qnx_workbench.host.text_files import open_unpacked
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.platforms.systems import system_of_core

DEFAULT_MAX_CORE_MB = 512
MAX_CORE_MB = 4096

_CHUNK = 65536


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


def decompress(source: Path, destination: Path, max_bytes: int) -> bool:
    """Unpacks a compressed core, with holes for zeros, or returns False. `destination` may be `source`."""
    with open_unpacked(source) as (reading, is_packed):
        if is_packed:
            with replacing(destination) as writing:
                while chunk := reading.read(_CHUNK):
                    if writing.tell() + len(chunk) > max_bytes:
                        raise too_large("unpacked", max_bytes)
                    write_sparsely(writing, chunk)
        return is_packed
