"""Finds the notes that the compiler wrote for each object, and pairs them with counts.

A note (.gcno) says which lines each counter stands for. A file of counts (.gcda) means nothing without it.
The plain functions here block.
"""

import asyncio
import contextlib
import mmap
import os
import re
import secrets
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from qnx_workbench.model.builds import BuildResult
from qnx_workbench.targets.runner.channel import RunnerChannel
from qnx_workbench.targets.target import SCRATCH_PREFIX
from qnx_workbench.workflows.coverage.counts import COUNTS_SUFFIX, fetch_files

NOTES_SUFFIX = ".gcno"
_LONGEST_PATH = 4096
_OBJECT_SUFFIXES = (".o", ".obj")
_MIRROR = re.compile(rf".*?/{SCRATCH_PREFIX}\d+/build-[0-9a-f]+(?=/)")
"""What stands before a host's path, on a target that compiles."""

Notes = Mapping[Path, Path]
"""For each note's file, which may be a copy, the path at which the compiler wrote it."""


def notes_named_by(binaries: Iterable[Path]) -> set[Path]:
    """Returns the notes of the objects in some binaries, each of which holds the path of its counts."""
    notes, ending = set(), f"{COUNTS_SUFFIX}\0".encode()
    for binary in binaries:
        with (
            contextlib.suppress(OSError, ValueError),
            binary.open("rb") as raw,
            mmap.mmap(raw.fileno(), 0, prot=mmap.PROT_READ) as data,
        ):
            end = 0
            while (end := data.find(ending, end + 1)) > 0:
                text = data[max(0, end - _LONGEST_PATH) : end].rpartition(b"\0")[2]
                if path := text.partition(b"/")[2]:
                    notes.add(Path(os.path.realpath(f"/{os.fsdecode(path)}{NOTES_SUFFIX}")))
    return notes


def find_notes(build: BuildResult) -> set[Path]:
    """Returns the notes of a build, with those of objects that no binary links.

    A note without its object is left from a cleaned build, or from a test of the compiler.
    """
    if build.built_on:
        return set()
    notes = notes_named_by(Path(artifact.path) for artifact in build.artifacts)
    for folder, folders, names in os.walk(build.build_dir) if build.build_dir else ():
        folders[:] = [name for name in folders if not name.startswith(".")]
        for note in (Path(folder, name).resolve() for name in names if name.endswith(NOTES_SUFFIX)):
            if any(note.with_suffix(suffix).exists() for suffix in _OBJECT_SUFFIXES):
                notes.add(note)
    return set(filter(Path.is_file, notes))


async def fetch_notes(channel: RunnerChannel, build: BuildResult, into: Path) -> None:
    """Adds the notes of a build that the target compiled to a folder, as `copy_notes` does."""
    named = await asyncio.to_thread(notes_named_by, [Path(artifact.path) for artifact in build.artifacts])
    mirror = next(filter(None, (_MIRROR.match(str(note)) for note in named)), None)
    if mirror and build.build_dir:
        folder = mirror[0] + build.build_dir
        await fetch_files(channel, folder, NOTES_SUFFIX, into / secrets.token_hex(4) / folder.lstrip("/"))


def as_on_host(path: Path) -> Path:
    """Returns the host's path for one that a target's compiler has recorded."""
    return Path(_MIRROR.sub("", str(path), count=1))


def copy_notes(notes: Iterable[Path], into: Path) -> None:
    """Adds the notes that exist to a folder, with their paths and dates. A later build replaces them."""
    own = into / secrets.token_hex(4)
    for note in filter(Path.is_file, notes):
        copy = own / note.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(note, copy)


def copy_other_notes(binaries: Iterable[Path], into: Path) -> None:
    """Adds the notes that the binaries name, unless the folder has them already."""
    copy_notes(notes_named_by(binaries) - set(list_copies(into).values()), into)


def list_copies(folder: Path) -> Notes:
    """Returns the notes that `copy_notes` has put in `folder`."""
    return {copy: Path("/", *copy.relative_to(folder).parts[1:]) for copy in folder.rglob(f"*{NOTES_SUFFIX}")}


def pair_counts(notes: Notes, folders: Iterable[Path]) -> Iterator[tuple[Path | None, Path]]:
    """Yields each file of counts with its note, or with None if that is not known.

    The two share a name and the stamp of one compilation. Their folders differ where a link led to one.
    """
    known = defaultdict[tuple[str, bytes], list[Path]](list)
    for note in notes:
        known[note.stem, read_header(note)[8:]].append(note)
    for counts in (path for folder in folders for path in folder.rglob(f"*{COUNTS_SUFFIX}")):
        candidates = known[counts.stem, read_header(counts)[8:]]
        yield max(candidates, key=partial(_shared_folders, counts), default=None), counts


def read_header(path: Path) -> bytes:
    """Returns the magic word, the compiler's version and the stamp, of four bytes each."""
    with path.open("rb") as file:
        return file.read(12)


def _shared_folders(one: Path, other: Path) -> int:
    pairs = zip(reversed(one.parent.parts), reversed(other.parent.parts), strict=False)
    return sum(first == second for first, second in pairs)
