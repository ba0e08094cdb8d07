"""Checks, under a build's lock, that what it reads is what the person approved. It blocks.

The file system does not say who wrote a file. So a change counts as a build's own only if it fell within that
build, and the file is one that builds make. Any other change asks again.
"""

import contextlib
import math
import os
import re
import time
from collections import Counter, deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from qnx_workbench.builds.covered import Covered, is_code
from qnx_workbench.builds.job import Job
from qnx_workbench.builds.project.files import digest_together, fingerprint, is_library, library_name
from qnx_workbench.builds.systems.protocol import Recipe
from qnx_workbench.builds.systems.table import named_outputs, shell_outputs
from qnx_workbench.elf.binaries import is_loadable
from qnx_workbench.host.digests import CLOCK_TICK_NS, InputsChanged, is_settled

KEPT_BUILDS = 200
KEPT_CARDS = 8
_OF_A_GENERATOR = re.compile(r"(lex\.yy|.+\.(tab|pb|pb-c))\.\w+")


@dataclass(frozen=True)
class ApprovedBuild:
    """What a build could read when its card was made."""

    covered: Covered
    fingerprints: dict[str, str]
    unsettled: set[str]
    """The files that had only just been written, so that their stamps might hide another change."""
    digest: str
    rewritten: frozenset[str]
    """The files that changed during each of its last two builds. The card says that they may again."""

    def has_original_of(self, path: str) -> bool:
        """Returns whether another approved file has the same name and content, as after `make install`."""
        content = fingerprint(path)
        return self._copies[os.path.basename(path), content] > (self.fingerprints.get(path) == content)

    @cached_property
    def _copies(self) -> Counter[tuple[str, str]]:
        return Counter((os.path.basename(path), content) for path, content in self.fingerprints.items())


@dataclass
class BuildSpan:
    """When and where one build wrote, and the names that its rules and commands give their outputs."""

    folders: tuple[str, ...]
    outputs: set[str]
    started_ns: int = field(default_factory=lambda: time.time_ns() - CLOCK_TICK_NS)
    ended_ns: float = math.inf

    def end(self, job: Job) -> None:
        self.outputs.update(*(shell_outputs(command.output) for command in job.commands))
        self.ended_ns = time.time_ns()

    def has_made(self, checked: Collection[str], path: Path) -> bool:
        """Returns whether a file is this build's work or a `checked` library, and so needs no approval."""
        if is_library(path) and os.path.realpath(path) in map(os.path.realpath, checked):
            return True
        with contextlib.suppress(OSError):
            if str(path).startswith(self.folders) and path.stat().st_ctime_ns >= self.started_ns:
                return path.name in self.outputs or is_library(path) or not is_loadable(path)
        return False


class ApprovalChecks:
    """Compares builds with their approvals. It knows the recent builds, to excuse their writes."""

    def __init__(self) -> None:
        self._spans: deque[BuildSpan] = deque(maxlen=KEPT_BUILDS)
        self._cards: dict[Path, ApprovedBuild] = {}
        self._unexplained: dict[Path, tuple[frozenset[str], frozenset[str]]] = {}
        """For each project, what changed without a known cause during its last two approved builds."""

    def approve(self, recipe: Recipe, covered: Covered) -> ApprovedBuild:
        """Returns what a card vouches for. It keeps the last card's digest if only builds have written."""
        last, read = self._cards.get(recipe.directory), covered.read
        changed = last.unsettled | last.covered.differences(covered) if last else set(read)
        unsettled = {path for path in changed if path in read and not is_settled(read[path])}
        marks = last.fingerprints if last and not changed else {p: fingerprint(p, read[p]) for p in read}
        if last and not any(self._edits(last, covered, changed)):
            digest = last.digest
        else:
            digest = digest_together({**(covered.elsewhere or {}), **marks})
        earlier, latest = self._unexplained.get(recipe.directory, (frozenset(), frozenset()))
        approved = ApprovedBuild(covered, marks, unsettled, digest, earlier & latest)
        others = [card for card in self._cards.items() if card[0] != recipe.directory]
        self._cards = dict([*others, (recipe.directory, approved)][-KEPT_CARDS:])
        return approved

    def begin(self, job: Job) -> BuildSpan:
        job.outputs.update(named_outputs(job.inputs.stamps))
        folders = tuple(f"{path}/" for path in (*job.inputs.folders, job.folder) if path)
        self._spans.append(span := BuildSpan(folders, job.outputs))
        return span

    def check_before(self, approved: ApprovedBuild, now: Covered) -> None:
        """Raises InputsChanged for what has changed since the card was made."""
        for path in self._edits(approved, now, approved.unsettled | approved.covered.differences(now)):
            raise InputsChanged(f"{os.path.basename(path)} changed after your approval")

    def check_after(self, recipe: Recipe, approved: ApprovedBuild, before: Covered, now: Covered) -> None:
        """Raises InputsChanged for what changed during the build. Changing it back does not help."""
        relevant = (path for path in before.differences(now) if path in now.stamps or is_code(path))
        changed = frozenset(path for path in relevant if not self._is_a_builds(path, approved, before, now))
        _, latest = self._unexplained.get(recipe.directory, (frozenset(), frozenset()))
        self._unexplained[recipe.directory] = (latest, changed)
        for path in sorted(changed - approved.rewritten):
            raise InputsChanged(f"{os.path.basename(path)} changed during the build")

    def _edits(self, approved: ApprovedBuild, now: Covered, changed: set[str]) -> Iterator[str]:
        """Yields those of the `changed` files that have new content, and not from a build."""
        for path in sorted(changed):
            if path in now.read and approved.fingerprints.get(path) == fingerprint(path, now.read[path]):
                continue
            is_rewritten = path in approved.rewritten and path in now.stamps and self._writers(path, now)
            if not (is_rewritten or self._is_a_builds(path, approved, approved.covered, now)):
                yield path

    def _writers(self, path: str, now: Covered) -> list[BuildSpan]:
        """Returns the builds that were running when the file last changed."""
        return [span for span in list(self._spans) if span.started_ns <= now.stamps[path][3] <= span.ended_ns]

    def _is_a_builds(self, path: str, approved: ApprovedBuild, before: Covered, now: Covered) -> bool:
        if path not in now.stamps:
            return path in before.inputs.products or is_library(path) or _is_output(path, before.outputs)
        folders, spans = tuple(f"{folder}/" for folder in now.inputs.folders), self._writers(path, now)
        # These built this project, or one that holds the file. Another's rules count only outside this one.
        near = [span for span in spans if any(name.startswith(span.folders) for name in (path, *folders[:1]))]
        if any(_is_output(path, span.outputs) for span in (near if path.startswith(folders) else spans)):
            return True
        is_by_product = path in now.inputs.products or not (path in before.stamps or is_code(path))
        return bool(near) and (is_by_product or approved.has_original_of(path))


def _is_output(path: str, outputs: Collection[str]) -> bool:
    """Returns whether the file is among `outputs`, by its name or, for data, by a pattern such as %.bin."""
    name = os.path.basename(path)
    if is_library(name):
        # A shared library's links, such as libz.so.1, change with it.
        return library_name(name) in map(library_name, filter(is_library, list(outputs)))
    is_of_a_pattern = "." in name and f"%{Path(name).suffix}" in outputs and not is_code(path)
    return name in outputs or is_of_a_pattern or bool(_OF_A_GENERATOR.fullmatch(name))
