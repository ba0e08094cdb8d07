"""Finds the binaries that a finished build has left older than their sources, so that none is run as new."""

import asyncio
import contextlib
from collections.abc import Collection, Iterable
from pathlib import Path

from qnx_workbench.builds.job import Job
from qnx_workbench.builds.outputs.edits import Edits
from qnx_workbench.builds.project.inputs import is_library
from qnx_workbench.elf.binaries import describe_binary, describe_dynamic
from qnx_workbench.host.dates import true_date
from qnx_workbench.model.builds import Outdated
from qnx_workbench.model.errors import WorkbenchError

Stamp = tuple[int, int]

_IS_NEWER = '[ "$1" -nt "$2" ] && echo yes'


def stamps_of(paths: Iterable[Path]) -> dict[Path, Stamp]:
    """The true date and the size of each file that exists, by its real path. It blocks."""
    stamps = {}
    for path in paths:
        with contextlib.suppress(OSError):
            status = path.stat()
            stamps[path.resolve()] = (true_date(status), status.st_size)
    return stamps


def library_name(library: Path | str) -> str:
    return Path(library).name.partition(".so")[0]


async def find_outdated(
    job: Job,
    edits: Edits,
    binaries: Collection[Path],
    written: Collection[Path],
    parts: Collection[Path] = (),
) -> list[Outdated]:
    """Paths are real. `written` are new from this build. `parts` are objects and archives that it links."""

    def too_old(paths: Iterable[Path]) -> dict[Path, tuple[Path, Path]]:
        found = {path: edits.newer_source(path) for path in paths if path not in written}
        return {path: cause for path, cause in found.items() if cause}

    suitable = await asyncio.to_thread(lambda: [path for path in binaries if _suits(job, path)])
    old = await asyncio.to_thread(too_old, suitable)
    if job.site.target_name:
        old = {path: cause for path, cause in old.items() if await _is_older_there(job, path, cause[1])}
    old_parts = await asyncio.to_thread(too_old, parts)
    users = await asyncio.to_thread(_users, edits, suitable, old, old_parts)
    return [*(Outdated(path=str(path), source=str(edited)) for path, (_, edited) in old.items()), *users]


def _users(
    edits: Edits,
    binaries: list[Path],
    old: dict[Path, tuple[Path, Path]],
    old_parts: dict[Path, tuple[Path, Path]],
) -> list[Outdated]:
    """The binaries that are new themselves, but hold or load something that is not."""
    fresh = [path for path in binaries if path not in old]
    fresh_libraries = {library_name(path) for path in fresh if is_library(path)}
    libraries = {library_name(path): path for path in old if is_library(path)}
    users = []
    for binary in fresh if libraries or old_parts else ():
        needed = set(map(library_name, describe_dynamic(binary).needed)) - fresh_libraries
        sources = edits.sources_of(binary) if old_parts else ()
        used = [libraries[name] for name in sorted(needed & libraries.keys())]
        used += [part for part, (source, _) in old_parts.items() if source in sources]
        for part in used[:1]:
            users.append(
                Outdated(path=str(binary), source=str((old | old_parts)[part][1]), through=str(part))
            )
    return users


def _suits(job: Job, binary: Path) -> bool:
    with contextlib.suppress(WorkbenchError):
        describe_dynamic(binary)
        return describe_binary(binary).suits(job.site.toolchain.os, job.site.toolchain.arch)
    return False


async def _is_older_there(job: Job, binary: Path, source: Path) -> bool:
    """The host's copy keeps its date when the target makes the same bytes again."""
    return await job.ask("sh", "-c", _IS_NEWER, "sh", job.site.path(source), job.site.path(binary)) == "yes"
