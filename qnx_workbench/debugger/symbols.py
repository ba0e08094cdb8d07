"""ELF files on the host, and finding them by build ID. Everything here blocks."""

import itertools
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from qnx_workbench.elf.core_memory import ElfHeaders
from qnx_workbench.elf.parsing import DamagedElf, ParsedElf, catching_damage
from qnx_workbench.host.digests import Stamp, once_per_version, stamp_at
from qnx_workbench.host.workspace import Workspace

MAX_SEARCHED_FILES = 200_000
_NEVER_A_BINARY = re.compile(r"\.(c|cc|cpp|h|hpp|o|d|a|py|txt|md|json|cmake)\Z")


@dataclass(frozen=True, slots=True, kw_only=True)
class ElfFile:
    path: Path
    headers: ElfHeaders
    build_id: str | None
    has_debug_info: bool
    has_code: bool
    """False for a split debug file."""


def identify(path: Path) -> ElfFile | None:
    """Describes a 64-bit program, library or debug file. It returns None for any other file."""
    return (stamp := stamp_at(path)) and _identify(path, stamp)


def find_by_build_id(
    build_ids: Collection[str], workspace: Workspace, folders: Sequence[Path]
) -> dict[str, list[ElfFile]]:
    """Finds files by build ID in `folders` and in the part of the workspace that tools may read."""
    found: dict[str, list[ElfFile]] = {}
    for root in (*workspace.roots, *folders):
        is_configured = root in folders
        for path in itertools.islice(_walk(root, hidden_too=is_configured), MAX_SEARCHED_FILES):
            stamp = None if _NEVER_A_BINARY.search(path) else stamp_at(path)
            build_id = stamp and _build_id(path, stamp)
            if not build_id or build_id not in build_ids:
                continue
            if (is_configured or workspace.allows(Path(path))) and (file := identify(Path(path))):
                found.setdefault(build_id, []).append(file)
    return found


def _walk(root: Path, *, hidden_too: bool) -> Iterator[str]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(name for name in subfolders if hidden_too or not name.startswith("."))
        yield from (os.path.join(folder, name) for name in sorted(names))


@once_per_version
def _build_id(path: str) -> str | None:
    with suppress(DamagedElf), catching_damage(), open(path, "rb") as file:
        return ParsedElf(file).build_id()
    return None


@lru_cache(maxsize=256)
def _identify(path: Path, stamp: Stamp) -> ElfFile | None:
    with suppress(DamagedElf), catching_damage(), path.open("rb") as file:
        elf = ParsedElf(file)
        if elf.is_64_bit_little_endian and elf.headers.kind in ("ET_EXEC", "ET_DYN"):
            return ElfFile(
                path=path,
                headers=elf.headers,
                build_id=elf.build_id(),
                has_debug_info=elf.has_debug_info(),
                has_code=elf.section_types.get(".text") != "SHT_NOBITS",
            )
    return None
