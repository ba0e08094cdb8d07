"""Finds the binaries that a finished build has left older than their sources, so that none is run as new."""

import asyncio
import contextlib
from collections.abc import Collection, Iterable
from pathlib import Path

from qnx_workbench.builds.job import Job
from qnx_workbench.builds.outputs.artifacts import suitable_binary
from qnx_workbench.builds.outputs.edits import Edit, Edits, ProductStamp, product_stamp
from qnx_workbench.builds.project.files import is_library, library_name
from qnx_workbench.elf.binaries import describe_dynamic
from qnx_workbench.model.builds import Outdated

_IS_NEWER = '[ "$1" -nt "$2" ] && echo yes'


def product_stamps(paths: Iterable[Path]) -> dict[Path, ProductStamp]:
    """The stamp of each product that exists, by its real path. It blocks."""
    stamps = {}
    for path in paths:
        with contextlib.suppress(OSError):
            stamps[path.resolve()] = product_stamp(path)
    return stamps


async def find_outdated(
    job: Job, edits: Edits, binaries: Iterable[Path], written: Collection[Path], parts: Iterable[Path] = ()
) -> list[Outdated]:
    """The `binaries` that are too old, or that use a library or one of the `parts` that is.

    `parts` are objects and archives that the build links, and `written` is what it wrote. Paths are real.
    """

    def too_old(paths: Iterable[Path]) -> dict[Path, Edit]:
        return {path: edit for path in paths if path not in written and (edit := edits.newer_source(path))}

    site = job.site
    suitable = await asyncio.to_thread(
        list, (new for new in binaries if suitable_binary(new, site.toolchain))
    )
    old = await asyncio.to_thread(too_old, suitable)
    # A target's own dates count, as the host's copy keeps its date if the bytes are the same.
    for path, edit in list(old.items()) if site.target_name else ():
        if await job.ask("sh", "-c", _IS_NEWER, "sh", site.path(Path(edit.file)), site.path(path)) != "yes":
            del old[path]
    old_parts = await asyncio.to_thread(too_old, parts)
    users = await asyncio.to_thread(_users, edits, suitable, old, old_parts)
    return [*(Outdated(path=str(path), source=edit.file) for path, edit in old.items()), *users]


def _users(
    edits: Edits, binaries: list[Path], old: dict[Path, Edit], parts: dict[Path, Edit]
) -> list[Outdated]:
    """The binaries that are new themselves, but load an `old` library or hold one of the old `parts`."""
    fresh = [path for path in binaries if path not in old]
    fresh_libraries = {library_name(path) for path in fresh if is_library(path)}
    libraries = {library_name(path): path for path in old if is_library(path)}
    users = []
    for binary in fresh if libraries or parts else ():
        needed = set(map(library_name, describe_dynamic(binary).needed)) - fresh_libraries
        sources = edits.sources_of(binary) if parts else ()
        used = [libraries[name] for name in sorted(needed & libraries.keys())]
        used += [part for part, edit in parts.items() if edit.source in sources]
        if used:
            edited = (old | parts)[used[0]].file
            users.append(Outdated(path=str(binary), source=edited, through=str(used[0])))
    return users
