"""Notes what a build saw of its sources, so that a crash shows the lines that were compiled. It blocks."""

import contextlib
import itertools
import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from qnx_workbench.builds.project.files import OBJECT_SUFFIXES
from qnx_workbench.builds.project.inputs import Inputs
from qnx_workbench.host.stored import StoredFormat
from qnx_workbench.model.builds import Compilation

KEPT_EDITS = 1000
MAX_SEARCHED_FOLDERS = 20_000
_EDITS = StoredFormat(1, lambda fields: dict(fields["until"]))
_CODE_INITIALS = tuple("chitCHIT")  # They cover .cpp, .hxx, .inl, .tcc and the rest.


def begin_compilation(inputs: Inputs) -> Compilation:
    stamps = inputs.real_stamps.items()
    times = {path: stamp[3] for path, stamp in stamps if path.rpartition(".")[2].startswith(_CODE_INITIALS)}
    return Compilation(started_ns=time.time_ns(), changed_at=times)


def note_edits(compilation: Compilation, cache: Path) -> Compilation:
    """Adds the files that were saved during this build or an earlier one.

    An object made meanwhile may hold the old text, yet be newer than the file and outlast many builds.
    """
    path = cache / "edited-during-builds.json"
    edits = _EDITS.load(path) or {}
    if edited := [name for name, before in compilation.changed_at.items() if _change_time(name) != before]:
        edits |= dict.fromkeys(edited, time.time_ns())
        latest = dict(sorted(edits.items(), key=lambda edit: edit[1])[-KEPT_EDITS:])
        with contextlib.suppress(OSError):
            _EDITS.save(path, {"until": latest})
    return replace(compilation, unsettled_until=edits)


def find_objects(folders: Iterable[Path]) -> Iterator[Path]:
    """The object files and archives below `folders`."""
    walks = itertools.chain.from_iterable(map(os.walk, folders))
    for folder, below, files in itertools.islice(walks, MAX_SEARCHED_FOLDERS):
        below[:] = [name for name in below if name != ".git"]
        paths = (Path(folder, name) for name in files if name.endswith((*OBJECT_SUFFIXES, ".a")))
        yield from filter(os.path.isfile, paths)


def _change_time(path: str) -> int | None:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return None
