"""Checks, under a build's lock, that what it reads is what the person approved. It blocks.

The file system does not say who wrote a file. So a change counts as a build's own only if it fell within that
build, and the file is one that builds make. Any other change asks again.
"""

import contextlib
import math
import os
import re
import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from qnx_workbench.builds.covered import Covered, is_code
from qnx_workbench.builds.project.files import digest_together, fingerprint, is_library
from qnx_workbench.builds.project.inputs import Inputs
from qnx_workbench.builds.systems.protocol import FILE_NAME, Recipe
from qnx_workbench.builds.systems.table import named_outputs
from qnx_workbench.elf.binaries import is_loadable
from qnx_workbench.host.digests import CLOCK_TICK_NS, InputsChanged

KEPT_BUILDS = 200
_WRITTEN_BY_COMMAND = re.compile(rf"(?:\s-o ?|ar -?[a-zA-Z]+ ){FILE_NAME}")


@dataclass(frozen=True)
class ApprovedBuild:
    """What a build could read when its card was made."""

    covered: Covered
    fingerprints: dict[str, str]
    rewritten: frozenset[str]
    """The files that changed during each of its last two builds. The card says that they may again."""

    @property
    def digest(self) -> str:
        """One digest for the plan. It leaves what builds write to the check under the lock."""
        marks: dict[str, object] = {**(self.covered.elsewhere or {}), **self.fingerprints}
        outputs, rewritten = self.covered.outputs, self.rewritten
        return digest_together(
            {
                path: mark
                for path, mark in marks.items()
                if not (path.rpartition("/")[2] in outputs or path in rewritten or is_library(path))
            }
        )


@dataclass
class BuildSpan:
    """When and where one build wrote, and the names that its rules and commands give their outputs."""

    folders: tuple[str, ...]
    outputs: set[str]
    started_ns: int = field(default_factory=lambda: time.time_ns() - CLOCK_TICK_NS)
    ended_ns: float = math.inf

    def end(self, transcripts: Iterable[str]) -> None:
        names = (name for text in transcripts for name in _WRITTEN_BY_COMMAND.findall(text))
        self.outputs.update(map(os.path.basename, names))
        self.ended_ns = time.time_ns()

    def has_made(self, artifacts: Collection[Path], path: Path) -> bool:
        """Returns whether a file is this build's work, and so needs no approval of its own."""
        if path in artifacts and is_library(path):
            return True
        with contextlib.suppress(OSError):
            if str(path).startswith(self.folders) and path.stat().st_ctime_ns >= self.started_ns:
                return path.name in self.outputs or is_library(path) or not is_loadable(path)
        return False


class ApprovalChecks:
    """Compares builds with their approvals. It knows the recent builds, to excuse their writes."""

    def __init__(self) -> None:
        self._spans: deque[BuildSpan] = deque(maxlen=KEPT_BUILDS)
        self._unexplained: dict[Path, tuple[frozenset[str], frozenset[str]]] = {}
        """For each project, what changed without a known cause during its last two approved builds."""

    def approve(self, recipe: Recipe, covered: Covered) -> ApprovedBuild:
        earlier, last = self._unexplained.get(recipe.directory, (frozenset(), frozenset()))
        return ApprovedBuild(
            covered, {path: fingerprint(path, stamp) for path, stamp in covered.read.items()}, earlier & last
        )

    def begin(self, inputs: Inputs, folder: Path | None) -> BuildSpan:
        folders = tuple(f"{path}/" for path in (*inputs.folders, folder) if path)
        self._spans.append(span := BuildSpan(folders, set(named_outputs(inputs.stamps))))
        return span

    def check_before(self, approved: ApprovedBuild, now: Covered) -> None:
        """Raises InputsChanged for what has changed since the card was made."""
        for path in self._changed_by_hand(approved.covered, now):
            # A file that was saved unchanged has a new stamp and its old content.
            is_the_same = path in now.read and approved.fingerprints.get(path) == fingerprint(
                path, now.read[path]
            )
            if not (is_the_same or path in approved.rewritten):
                raise InputsChanged(f"{os.path.basename(path)} changed after your approval")

    def check_after(self, recipe: Recipe, approved: ApprovedBuild, before: Covered, now: Covered) -> None:
        """Raises InputsChanged for what changed during the build. Changing it back does not help."""
        changed = frozenset(
            path for path in self._changed_by_hand(before, now) if path in now.stamps or is_code(path)
        )
        self._unexplained[recipe.directory] = (
            self._unexplained.get(recipe.directory, (changed, frozenset()))[1],
            changed,
        )
        for path in sorted(changed - approved.rewritten):
            raise InputsChanged(f"{os.path.basename(path)} changed during the build")

    def _changed_by_hand(self, before: Covered, now: Covered) -> Iterator[str]:
        for path in sorted({path for path, _ in before.stamps.items() ^ now.stamps.items()}):
            name = os.path.basename(path)
            if path not in now.stamps:
                is_own = path in before.products or is_library(path) or name in before.outputs
            else:
                is_by_product = path in now.products or not (path in before.stamps or is_code(path))
                is_own = any(
                    name in span.outputs or (is_by_product and path.startswith(span.folders))
                    for span in list(self._spans)
                    if span.started_ns <= now.stamps[path][3] <= span.ended_ns
                )
            if not is_own:
                yield path
