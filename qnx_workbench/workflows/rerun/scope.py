"""The files whose saving should run a program again. It blocks."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from qnx_workbench.builds.project.files import CODE_SUFFIXES
from qnx_workbench.builds.project.tree import walk_files
from qnx_workbench.builds.systems.table import find_inputs, is_build_file, make_recipe, named_outputs
from qnx_workbench.host.digests import Stamp, stamp_at
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.builds import BuildRequest
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.workflows.runs.launches import LAUNCH_FILE


@dataclass(frozen=True)
class Scope:
    stamps: Mapping[Path, Stamp]
    folders: frozenset[Path]
    """Where to listen."""
    output_names: frozenset[str] = frozenset()
    """Of files that a build rule says it writes."""
    builds_a_project: bool = False

    def changes_since(self, earlier: "Scope") -> set[Path]:
        paths = {*self.stamps, *earlier.stamps}
        return {path for path in paths if self.stamps.get(path) != earlier.stamps.get(path)}


def find_scope(workspace: Workspace, arguments: Mapping[str, Any]) -> Scope:
    """For deploy_and_run's `arguments`. What cannot be built just now is still watched by its name."""
    try:
        return _scope_of(workspace, arguments)
    except (TypeError, AttributeError):
        # A launch with a value of the wrong type. The run reports it, and saving the file may mend it.
        return _scope_of(workspace, {})


def _scope_of(workspace: Workspace, arguments: Mapping[str, Any]) -> Scope:
    programs = [arguments, *(arguments.get("services") or ())]
    sources = {program["source"] for program in programs if program.get("source")}
    files = [workspace.root / LAUNCH_FILE, *(workspace.root / source for source in sources)]
    folders: list[Path] = []
    for source in sources:
        with contextlib.suppress(WorkbenchError):
            inputs = find_inputs(workspace, make_recipe(workspace, _request(source, arguments)))
            folders += inputs.folders
            # A project's other files are left out, since its programs may write their results among them.
            files += [
                path
                for path in inputs.files
                if not inputs.folders or is_build_file(path) or path.suffix in CODE_SUFFIXES
            ]
    outputs = named_outputs(files)
    # Beside a project, a named binary is most likely what that project links.
    files += _named_files(workspace, arguments, [] if folders else programs)
    stamps = {path: stamp for path in files if (stamp := stamp_at(path))}
    listened = (*folders, *files, *(path.parent for path in files))
    return Scope(stamps, frozenset(filter(os.path.isdir, listened)), outputs, bool(folders))


def _request(source: str, arguments: Mapping[str, Any]) -> BuildRequest:
    known = {field.name for field in fields(BuildRequest)} - {"path"}
    if arguments.get("source") not in (None, source):
        known -= {"sources", "output", "build_dir"}
    options = {k: v for k, v in (arguments.get("build") or {}).items() if k in known and v is not None}
    return BuildRequest(path=source, **options)


def _named_files(
    workspace: Workspace, arguments: Mapping[str, Any], programs: list[Mapping[str, Any]]
) -> Iterator[Path]:
    uploads = arguments.get("files") or ()
    names = [
        *(uploads.values() if isinstance(uploads, dict) else uploads),
        *(p.get("binary") for p in programs),
    ]
    for name in filter(None, (*names, (arguments.get("faults") or {}).get("scenario"))):
        with contextlib.suppress(WorkbenchError):
            path = workspace.resolve(name, "files")
            yield from walk_files(workspace, path) if os.path.isdir(path) else [path]
