"""What an executable or a shared library says about itself. Everything here blocks."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from qnx_workbench.elf.lookalikes import BUILD_IT, START_BYTES, recognise
from qnx_workbench.elf.parsing import DamagedElf, ParsedElf, catching_damage
from qnx_workbench.model.builds import Artifact
from qnx_workbench.model.errors import WorkbenchError

ELF_MAGIC = b"\x7fELF"
_LOADABLE_TYPES = (b"\2\0", b"\3\0")  # ET_EXEC and ET_DYN, little-endian


@dataclass(frozen=True, slots=True, kw_only=True)
class Dynamic:
    """What a binary tells the loader."""

    needed: tuple[str, ...] = ()
    soname: str | None = None
    rpath: tuple[str, ...] = ()
    """Searched before LD_LIBRARY_PATH, for its libraries' needs too. Loaders ignore it beside a RUNPATH."""
    runpath: tuple[str, ...] = ()
    """Searched after LD_LIBRARY_PATH, for its own needs only."""


def is_loadable(path: Path) -> bool:
    """Whether `path` begins like an executable or a shared library. Objects and cores do not."""
    header = b""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                header = file.read(18)
    return header.startswith(ELF_MAGIC) and header[16:] in _LOADABLE_TYPES


def describe_binary(path: Path) -> Artifact:
    """Describes an executable or shared library. Raises `file_not_found` or `not_a_qnx_binary`."""
    with _opened(path) as file:
        elf = ParsedElf(file)
        if elf.headers.kind not in ("ET_EXEC", "ET_DYN"):
            raise ValueError(f"its type is {elf.headers.kind}")
        interpreter = elf.interpreter()
        return Artifact(
            path=str(path),
            arch=elf.headers.arch,
            type="executable" if elf.headers.kind == "ET_EXEC" else "shared-object-or-pie",
            interpreter=interpreter,
            qnx=None if interpreter is None else "ldqnx" in interpreter.rpartition("/")[2],
            debug_info=elf.has_debug_info(),
            build_id=elf.build_id(),
            size=os.fstat(file.fileno()).st_size,
        )


def describe_dynamic(path: Path) -> Dynamic:
    """Returns what the file tells the loader, or nothing unless it is 64-bit little-endian ELF."""
    with _opened(path) as file:
        try:
            with catching_damage():
                elf = ParsedElf(file)
        except DamagedElf:
            return Dynamic()
        if not elf.is_64_bit_little_endian:
            return Dynamic()
        needed, sonames = elf.dynamic_names("DT_NEEDED"), elf.dynamic_names("DT_SONAME")
        if not (needed or sonames):
            return Dynamic()
        runpath, rpath = (
            tuple(folder for folders in elf.dynamic_names(tag) for folder in folders.split(":") if folder)
            for tag in ("DT_RUNPATH", "DT_RPATH")
        )
        soname = sonames[0] if sonames else None
        return Dynamic(needed=tuple(needed), soname=soname, rpath=() if runpath else rpath, runpath=runpath)


def read_symbols(path: Path) -> tuple[set[str], set[str]]:
    """Returns the names that the file exports, and those that it cannot run without."""
    exported, required = set(), set()
    with _opened(path) as file:
        for symbol in ParsedElf(file).symbols("SHT_DYNSYM"):
            if symbol["st_shndx"] != "SHN_UNDEF":
                exported.add(symbol.name)
            elif symbol["st_info"]["bind"] == "STB_GLOBAL":
                required.add(symbol.name)
    return exported, required


def find_symbols(path: Path, names: Collection[str]) -> dict[str, set[int]]:
    """Returns the addresses at which the file defines each of `names`; none if it cannot be read."""
    with suppress(WorkbenchError), _opened(path) as file:
        return ParsedElf(file).addresses_of(names)
    return {}


def read_constants(path: Path) -> bytes:
    """Returns the file's read-only data, which has its string literals; nothing if it cannot be read."""
    with suppress(WorkbenchError), _opened(path) as file:
        return ParsedElf(file).constants()
    return b""


def read_source_paths(path: Path) -> set[Path]:
    """Returns the real path of each source that the debug information says was compiled into the file."""
    with _opened(path) as file:
        units = ParsedElf(file).compilation_units()
        # pyelftools reads every name as Latin-1.
        names = (os.fsdecode(unit.get_top_DIE().get_full_path().encode("latin-1")) for unit in units)
        return {Path(os.path.realpath(name)) for name in names}


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    """Opens a binary, and turns any failure to read it into an error that says what the file is instead."""
    if not path.is_file():
        raise WorkbenchError("file_not_found", f"There is no file {path}.", BUILD_IT)
    start = None
    try:
        with catching_damage(), path.open("rb") as file:
            start = file.read(START_BYTES)
            file.seek(0)
            yield file
    except DamagedElf as error:
        if isinstance(error.__cause__, PermissionError):
            raise WorkbenchError("file_not_found", f"Cannot read {path}.", "Make it readable.") from error
        raise _no_binary(path, start, error) from error


def _no_binary(path: Path, start: bytes | None, error: Exception) -> WorkbenchError:
    if start is not None and (known := recognise(start)):
        kind, hint = known
        return WorkbenchError("not_a_qnx_binary", f"{path} is {kind}.", hint)
    if start is None or start.startswith(ELF_MAGIC):
        hint = "Build or copy it again: it may have been cut short, or copied as text."
        return WorkbenchError("not_a_qnx_binary", f"{path} cannot be read as ELF: {error}.", hint)
    return WorkbenchError("not_a_qnx_binary", f"{path} is not an ELF executable or shared library.", BUILD_IT)
