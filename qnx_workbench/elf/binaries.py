"""What an executable or a shared library says about itself. Everything here blocks."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from elftools.elf.elffile import ELFFile

from qnx_workbench.elf.core_memory import Bytes, read_build_id, read_headers
from qnx_workbench.elf.lookalikes import BUILD_IT, START_BYTES, recognise
from qnx_workbench.elf.tables import (
    Dynamic,
    has_debug_info,
    read_dynamic,
    read_interpreter,
    section_types,
)
from qnx_workbench.model.builds import Artifact
from qnx_workbench.model.errors import WorkbenchError

ELF_MAGIC = b"\x7fELF"
_LOADABLE_TYPES = (b"\2\0", b"\3\0")  # ET_EXEC and ET_DYN, little-endian


def is_loadable(path: Path) -> bool:
    """Whether `path` begins like an executable or a shared library. Objects and cores do not."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            header = file.read(18)
    except OSError:
        return False
    return header.startswith(ELF_MAGIC) and header[16:] in _LOADABLE_TYPES


def describe_binary(path: Path) -> Artifact:
    """Raises `file_not_found`, or `not_a_qnx_binary` for what is no executable or shared library."""
    with _opened(path) as file:
        source = Bytes(file)
        if headers := read_headers(source):
            kind, interpreter = _loadable(headers.kind), read_interpreter(source, headers)
            debug_info, build_id = has_debug_info(section_types(source)), read_build_id(source, headers)
        else:
            kind, interpreter, debug_info, build_id = _describe_foreign(file)
        return Artifact(
            path=str(path),
            arch=headers.arch if headers else None,
            type="executable" if kind == "ET_EXEC" else "shared-object-or-pie",
            interpreter=interpreter,
            qnx=None if interpreter is None else "ldqnx" in interpreter.rpartition("/")[2],
            debug_info=debug_info,
            build_id=build_id,
            size=source.size,
        )


def describe_dynamic(path: Path) -> Dynamic:
    """What the file tells the loader. A 32-bit or big-endian file gives nothing."""
    with _opened(path) as file:
        headers = read_headers(source := Bytes(file))
        return read_dynamic(source, headers) if headers else Dynamic()


def read_symbols(path: Path) -> tuple[set[str], set[str]]:
    """The names that the file exports, and those that it cannot run without."""
    exported, required = set(), set()
    with _opened(path) as file:
        elf: Any = ELFFile(file)
        for table in elf.iter_sections("SHT_DYNSYM"):
            for symbol in table.iter_symbols():
                if symbol["st_shndx"] != "SHN_UNDEF":
                    exported.add(symbol.name)
                elif symbol["st_info"]["bind"] == "STB_GLOBAL":
                    required.add(symbol.name)
    return exported, required


def read_source_paths(path: Path) -> set[Path]:
    """The real path of each source that the debug information says was compiled into the file."""
    with _opened(path) as file:
        dwarf: Any = ELFFile(file).get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
        units = [unit.get_top_DIE() for unit in dwarf.iter_CUs()] if dwarf.has_debug_info else []
        return {Path(os.path.realpath(unit.get_full_path())) for unit in units}


def _describe_foreign(file: BinaryIO) -> tuple[str, str | None, bool, str | None]:
    """The kind, loader, debug information and build ID of a 32-bit or big-endian file."""
    elf: Any = ELFFile(file)
    kind = _loadable(elf["e_type"])
    interpreter = next((each.get_interp_name() for each in elf.iter_segments("PT_INTERP")), None)
    notes = (note for segment in elf.iter_segments("PT_NOTE") for note in segment.iter_notes())
    ids = (n["n_desc"] for n in notes if n["n_name"] == "GNU" and n["n_type"] == "NT_GNU_BUILD_ID")
    return kind, interpreter, elf.has_section(".debug_info"), next(ids, None)


def _loadable(kind: str) -> str:
    if kind not in ("ET_EXEC", "ET_DYN"):
        raise ValueError(f"its type is {kind}")
    return kind


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    if not path.is_file():
        raise WorkbenchError("file_not_found", f"There is no file {path}.", BUILD_IT)
    start = None
    try:
        with path.open("rb") as file:
            start = file.read(START_BYTES)
            file.seek(0)
            yield file
    except PermissionError as error:
        raise WorkbenchError("file_not_found", f"Cannot read {path}.", "Make it readable.") from error
    except Exception as error:  # On damaged input pyelftools raises nearly every kind.
        raise _no_binary(path, start, error) from error


def _no_binary(path: Path, start: bytes | None, error: Exception) -> WorkbenchError:
    if start is not None and (known := recognise(start)):
        kind, hint = known
        return WorkbenchError("not_a_qnx_binary", f"{path} is {kind}.", hint)
    if start is None or start.startswith(ELF_MAGIC):
        hint = "Build or copy it again: it may have been cut short, or copied as text."
        return WorkbenchError("not_a_qnx_binary", f"{path} cannot be read as ELF: {error}.", hint)
    return WorkbenchError("not_a_qnx_binary", f"{path} is not an ELF executable or shared library.", BUILD_IT)
