"""Checks, under a build's lock, that what it reads is what the person approved. It blocks.

An approval covers the build's inputs, and the hidden files and scripts that those name. If the project's text
does not show all that it reads, it also covers the code of the whole workspace.

The file system does not say who wrote a file. So a change counts as a build's own only if it fell within that
build, and the file is one that builds make. Any other change asks again.
"""

import contextlib
import itertools
import math
import os
import re
import time
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from qnx_workbench.builds.clangd.database import DATABASE
from qnx_workbench.builds.job import Job
from qnx_workbench.builds.project.files import (
    BY_MACRO,
    digest_together,
    fingerprint,
    is_library,
    library_name,
    read_start,
)
from qnx_workbench.builds.project.inputs import FOLDER_ABOVE, MAX_FOLDERS, PATH_UPWARDS, Inputs
from qnx_workbench.builds.project.tree import scan_files
from qnx_workbench.builds.systems.protocol import Recipe
from qnx_workbench.builds.systems.table import (
    find_inputs,
    is_build_file,
    is_code,
    named_outputs,
    shell_outputs,
)
from qnx_workbench.elf.binaries import is_loadable
from qnx_workbench.host.digests import CLOCK_TICK_NS, InputsChanged, Stamp, is_settled, stamp_of
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.errors import WorkbenchError

KEPT_BUILDS = 200
KEPT_CARDS = 8
_THE_CALL = "the call"
_HIDDEN_NAME = re.compile(r"(?<![\w.)}%*])\.(?!git\b)\w[\w./+-]*")
# A script, or a makefile under another name. A variable before it stands for some folder.
_SCRIPT = re.compile(r"[\w.][\w./+-]{0,200}(?:\.(?:sh|py|pl|mak)|akefile[._-]\w+)\b|\./[\w/+-]+(?![\w./+-])")
_INCLUDED_RULES = re.compile(r"^[ \t]*[-s]?include[ \t(]+([\w./+ -]+)", re.MULTILINE)
# The ways in which rules reach a folder without spelling out its path from their own.
_LEADS_ELSEWHERE = re.compile(
    rf"{FOLDER_ABOVE.pattern}|\$\(dir |\bdirname\b|show-toplevel|[({{]HOME[)}}]|~/"
    r"|get_filename_component|PARENT_PATH|PRODUCT_ROOT|sourceParentDir"
)
_OF_A_GENERATOR = re.compile(r"(lex\.yy|.+\.(tab|pb|pb-c))\.\w+")


@dataclass(frozen=True)
class Covered:
    """The state of all that one build may read, at one moment."""

    read: dict[str, Stamp]
    """The files that it is known to read, libraries included."""
    elsewhere: dict[str, Stamp] | None
    """All the workspace's code, if it may read that."""
    inputs: Inputs = field(compare=False)
    outputs: frozenset[str]
    """The names of the files that its rules say they write."""

    @cached_property
    def stamps(self) -> dict[str, Stamp]:
        return (self.elsewhere or {}) | self.inputs.products | self.read

    def differences(self, later: "Covered") -> set[str]:
        if self == later and self.inputs.products == later.inputs.products:
            return set()
        paths = {path for path, _ in self.stamps.items() ^ later.stamps.items()}
        # Once a build has made a folder that its rules name, they show all that they read.
        dropped = (self.elsewhere or {}).keys() - later.stamps.keys() if later.elsewhere is None else set()
        return paths - dropped


def find_covered(workspace: Workspace, recipe: Recipe) -> Covered:
    inputs = find_inputs(workspace, recipe)
    rules = {str(path): read_start(path) for path in inputs.build_files}
    read = inputs.stamps | inputs.libraries | _follow_rules(workspace, recipe, inputs, rules)
    rules[str(recipe.directory / _THE_CALL)] = " ".join(recipe.system.describe(recipe, workspace).values())
    is_open = any(_leads_elsewhere(workspace, inputs, Path(path), text) for path, text in rules.items())
    elsewhere = _code_under(workspace, workspace.roots) if is_open or _has_unknown_include(inputs) else None
    return Covered(read, elsewhere, inputs, named_outputs(inputs.stamps))


def named_by_rules(workspace: Workspace, recipe: Recipe, inputs: Inputs) -> dict[str, Stamp]:
    """Returns the hidden files, makefiles and scripts that a build reads besides its `inputs`."""
    rules = {str(path): read_start(path) for path in inputs.build_files}
    found = _follow_rules(workspace, recipe, inputs, rules)
    return {path: stamp for path, stamp in found.items() if path not in inputs.stamps}


def _leads_elsewhere(workspace: Workspace, inputs: Inputs, path: Path, text: str) -> bool:
    """Returns whether the rules in `path` may read files that `inputs` lacks."""
    is_outside = bool(inputs.folders) and not any(map(path.is_relative_to, inputs.folders))
    is_followed = path in inputs.build_files or path.name == _THE_CALL
    return (
        is_outside
        or len(inputs.folders) >= MAX_FOLDERS
        or bool(_LEADS_ELSEWHERE.search(text))
        or any(str(root) in text for root in workspace.roots)
        or not all(is_followed and os.path.exists(path.parent / name) for name in PATH_UPWARDS.findall(text))
    )


def _has_unknown_include(inputs: Inputs) -> bool:
    """Returns whether a macro names an included file, or a ../ path leads to one that was not found."""
    upwards = {os.path.basename(name) for name in inputs.included_names if ".." in name}
    is_lost = bool(upwards and upwards.difference(map(os.path.basename, inputs.stamps)))
    return is_lost or BY_MACRO in inputs.included_names


def _code_under(workspace: Workspace, folders: Iterable[Path]) -> dict[str, Stamp]:
    """Returns the code and the libraries in each folder, among as many files as a project may have."""
    found = {}
    for folder in folders:
        with contextlib.suppress(WorkbenchError):
            for path, status, _ in scan_files(workspace, folder):
                if is_code(path) or is_library(path):
                    found[path] = stamp_of(status)
    return found


def _follow_rules(
    workspace: Workspace, recipe: Recipe, inputs: Inputs, rules: dict[str, str]
) -> dict[str, Stamp]:
    """Returns the hidden files, makefiles and scripts that `rules` name, and adds their text to `rules`."""
    found: dict[str, Stamp] = {}

    def look_for(names: Iterable[str], folders: Iterable[Path]) -> list[str]:
        paths = {Path(os.path.normpath(folder / name)) for folder, name in itertools.product(folders, names)}
        files = []
        for path in filter(os.path.exists, sorted(paths)):
            is_inside = any(map(path.is_relative_to, workspace.roots))
            if not is_inside or any(map(path.is_relative_to, workspace.protected)):
                continue
            if not path.is_file():
                found.update(_code_under(workspace, [path] if path.name.startswith(".") else []))
            elif str(path) not in inputs.products:
                found[str(path)] = stamp_of(path.stat())
                files.append(str(path))
        return files

    waiting, bases = list(rules), {recipe.directory, *recipe.directory.parents, *inputs.search}
    while waiting:
        path = waiting.pop()
        names = {*_HIDDEN_NAME.findall(rules[path]), *" ".join(_INCLUDED_RULES.findall(rules[path])).split()}
        if not is_build_file(path):
            look_for(PATH_UPWARDS.findall(rules[path]), {Path(path).parent, recipe.directory})
        for file in look_for({*names, *_SCRIPT.findall(rules[path])}, {Path(path).parent, *bases}):
            if file not in rules:
                rules[file] = read_start(Path(file))
                waiting.append(file)
    if hidden := {name for name in inputs.included_names if _HIDDEN_NAME.search(name)}:
        look_for(hidden, bases.union(map(Path, set(map(os.path.dirname, inputs.stamps)))))
    return found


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
        marks = (
            last.fingerprints
            if last and not changed
            else {path: fingerprint(path, read[path]) for path in read}
        )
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

    def is_generated(self, path: str, stamp: Stamp) -> bool:
        """Returns whether a file last changed during a build whose rules name it as an output."""
        spans = (span for span in list(self._spans) if span.started_ns <= stamp[3] <= span.ended_ns)
        return any(path.startswith(span.folders) and _is_output(path, span.outputs) for span in spans)

    def check_before(self, approved: ApprovedBuild, now: Covered) -> None:
        """Raises InputsChanged for what has changed since the card was made."""
        for path in self._edits(approved, now, approved.unsettled | approved.covered.differences(now)):
            raise InputsChanged(f"{os.path.basename(path)} changed after your approval")

    def check_after(self, recipe: Recipe, approved: ApprovedBuild, before: Covered, now: Covered) -> None:
        """Raises InputsChanged for what changed during the build. Changing it back does not help."""
        relevant = (path for path in before.differences(now) if path in now.stamps or is_code(path))
        changed = frozenset(
            path for path in relevant if not self._was_written_by_a_build(path, approved, before, now)
        )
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
            if not (is_rewritten or self._was_written_by_a_build(path, approved, approved.covered, now)):
                yield path

    def _writers(self, path: str, now: Covered) -> list[BuildSpan]:
        """Returns the builds that were running when the file last changed."""
        return [span for span in list(self._spans) if span.started_ns <= now.stamps[path][3] <= span.ended_ns]

    def _was_written_by_a_build(
        self, path: str, approved: ApprovedBuild, before: Covered, now: Covered
    ) -> bool:
        if os.path.basename(path) == DATABASE:  # Any build in the workspace adds to it.
            return True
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
