"""Reads which files a binary was compiled from, and where in them it has code. Everything here blocks."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from qnx_workbench.elf.parsing import DamagedElf, ParsedElf, catching_damage, line_table_of

# Some of a compiler's places are those of code that it made up.
MAX_SHARE_OF_MISFITS = 0.1

Position = tuple[int, int]
"""A line and a column, both from 1. Column 0 is unknown."""


@dataclass(frozen=True)
class Unit:
    """One run of the compiler."""

    name: bytes
    """The source, as the compiler was given it."""
    folder: bytes
    files: tuple[tuple[str, str | None], ...]
    """The real path of each file that it read, with its MD5 if the compiler recorded one."""
    table: Any

    @property
    def source(self) -> str:
        return os.path.realpath(os.fsdecode(os.path.join(self.folder, self.name)))

    @property
    def table_bytes(self) -> int:
        return int(self.table["unit_length"])

    def places(self) -> dict[str, set[Position]]:
        """Returns the positions at which each file has code."""
        found = defaultdict(set)
        first_number = 0 if self.table["version"] >= 5 else 1
        with contextlib.suppress(DamagedElf), catching_damage():
            for row in (entry.state for entry in self.table.get_entries()):
                if row and row.line and not row.end_sequence:
                    found[self.files[row.file - first_number][0]].add((row.line, row.column))
        return found


def read_units(binary: BinaryIO) -> Iterator[Unit]:
    """Yields the units that have a line table, up to the first that cannot be read."""
    real_paths: dict[bytes, str] = {}
    with contextlib.suppress(DamagedElf), catching_damage():
        for unit in ParsedElf(binary).compilation_units():
            table = line_table_of(unit)
            if table is None:
                continue
            attributes = unit.get_top_DIE().attributes
            name, built_in = (
                attributes[attribute].value if attribute in attributes else b""
                for attribute in ("DW_AT_name", "DW_AT_comp_dir")
            )
            # Before DWARF 5, directory 0 is not listed, and stands for the compiler's own.
            folders = [*([] if table["version"] >= 5 else [b""]), *table["include_directory"]]
            files = []
            for number, entry in enumerate(table["file_entry"]):
                path = os.path.join(built_in, folders[entry.dir_index], entry.name)
                if path not in real_paths:
                    real_paths[path] = os.path.realpath(os.fsdecode(path))
                md5 = table["file_names"][number].get("DW_LNCT_MD5", ()) if table["version"] >= 5 else ()
                files.append((real_paths[path], bytes(md5).hex() if any(md5) else None))
            yield Unit(name, built_in, tuple(files), table)


def split_lines(text: bytes) -> list[bytes]:
    """Splits a source into lines as a compiler does, for which a form feed or U+2028 ends none."""
    return text.removeprefix(b"\xef\xbb\xbf").splitlines()


def fits(places: set[Position], text: bytes) -> bool:
    """Whether `text` has something written at the places. After an edit that moves lines, it seldom does."""
    lines = split_lines(text)

    def is_written(line: int, column: int) -> bool:
        if line > len(lines):
            return False
        return bool((lines[line - 1][column - 1 : column] if column else lines[line - 1]).strip())

    return sum(not is_written(*place) for place in places) <= len(places) * MAX_SHARE_OF_MISFITS
