"""Says what to run, with every argument read and every path checked."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.debugging import Probe, Trigger
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.model.faults import FaultRequest
from qnx_workbench.runs.kept_binaries import check_readable
from qnx_workbench.runs.options import RunOptions

DEFAULT_READY_TIMEOUT_S = 10.0
MAX_FILES = 500


@dataclass(frozen=True, kw_only=True, eq=False)
class ProgramRequest:
    """A program or a service: a `source` to build, a `binary` on the host, or one on the target."""

    source: str | None = None
    program: str | None = None
    """Which of the executables that `source` builds."""
    binary: Path | None = None
    remote_binary: str | None = None
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    ready_path: str | None = None
    ready_name: str | None = None
    ready_output: str | None = None
    ready_timeout_s: float = DEFAULT_READY_TIMEOUT_S


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    target: str
    main: ProgramRequest
    options: RunOptions
    services: tuple[ProgramRequest, ...] = ()
    files: tuple[tuple[str, Path], ...] = ()
    """Each path in the working directory, with the host's file or folder that goes there."""
    faults: FaultRequest | None = None
    probes: tuple[Probe, ...] = ()
    breakpoints: tuple[Trigger, ...] = ()
    """With any, the program starts under the debugger."""
    confined: bool = False
    """For an agent on `local`: paths on the target must lie in the workspace or the scratch directory."""

    @property
    def programs(self) -> tuple[ProgramRequest, ...]:
        return self.main, *self.services


def list_input_files(workspace: Workspace, named: Iterable[tuple[str, Path]]) -> dict[str, Path]:
    """Returns the host's file for each path in the working directory, with folders expanded. This blocks."""
    found = list(itertools.islice(_walk(workspace, named), MAX_FILES + 1))
    if len(found) > MAX_FILES:
        raise invalid_argument("files", f"names over {MAX_FILES} files", "Upload one archive with file_put.")
    for name, path in found:
        check_relative_path(name, "files")
        check_readable(path)
    return dict(found)


def check_relative_path(path: str, field: str) -> None:
    if len(encoded(path, field)) > 255 or "\0" in path or {"", ".", ".."} & set(path.split("/")):
        hint = "Name a file below the run's working directory, such as out/result.csv."
        raise invalid_argument(field, f"{path!r} is not a relative path", hint)


def encoded(text: str, field: str) -> bytes:
    try:
        return text.encode()
    except UnicodeError as error:
        raise invalid_argument(field, "is not valid Unicode", "Pass binary data with `files`.") from error


def _walk(workspace: Workspace, named: Iterable[tuple[str, Path]]) -> Iterator[tuple[str, Path]]:
    for name, path in named:
        if path.is_file():
            yield name, workspace.resolve(str(path), "files")
        elif not path.is_dir():
            problem = f"there is no file {workspace.shorten(path)}."
            raise invalid_argument("files", problem, "Check the path.", "file_not_found")
        for folder, folders, names in os.walk(path):
            folders[:] = sorted(inner for inner in folders if not inner.startswith("."))
            for file in (Path(folder, file_name) for file_name in sorted(names)):
                if workspace.allows(file) and file.is_file():
                    yield os.path.normpath(f"{name}/{file.relative_to(path)}"), file.resolve()
