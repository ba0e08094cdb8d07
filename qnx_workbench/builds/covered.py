"""Lists the files that the approval of a build covers. It blocks.

They are the build's inputs, and the hidden files and scripts that those name. If the project's text does not
show all that it reads, they are also the code of the whole workspace.
"""

import contextlib
import itertools
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from qnx_workbench.builds.project.files import BY_MACRO, CODE_SUFFIXES, is_library, read_start
from qnx_workbench.builds.project.inputs import FOLDER_ABOVE, MAX_FOLDERS, PATH_UPWARDS, Inputs
from qnx_workbench.builds.project.tree import scan_files
from qnx_workbench.builds.systems.protocol import Recipe
from qnx_workbench.builds.systems.table import find_inputs, is_build_file, named_outputs
from qnx_workbench.host.digests import Stamp, stamp_of
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.errors import WorkbenchError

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


def is_code(path: str) -> bool:
    return path.endswith(CODE_SUFFIXES) or is_build_file(path)


def find_covered(workspace: Workspace, recipe: Recipe) -> Covered:
    inputs = find_inputs(workspace, recipe)
    rules = {str(path): read_start(path) for path in inputs.build_files}
    read = inputs.stamps | inputs.libraries | _follow_rules(workspace, recipe, inputs, rules)
    rules[str(recipe.directory / _THE_CALL)] = " ".join(recipe.system.describe(recipe, workspace).values())
    is_open = any(_leads_elsewhere(workspace, inputs, Path(path), text) for path, text in rules.items())
    elsewhere = _code_under(workspace, workspace.roots) if is_open or _has_unknown_include(inputs) else None
    return Covered(read, elsewhere, inputs, named_outputs(inputs.stamps))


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
