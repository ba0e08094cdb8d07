"""Chooses and copies what one `exec` needs on the target. This blocks."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from qnx_workbench.elf.binaries import describe_binary, is_loadable
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.runs.kept_binaries import KeptBinaries, check_readable
from qnx_workbench.runs.libraries import LibrarySearch
from qnx_workbench.runs.packages import ProgramFiles
from qnx_workbench.runs.trees.data import Command, choose_data
from qnx_workbench.runs.trees.sending import TreeFile
from qnx_workbench.runs.trees.tree import TreeContents
from qnx_workbench.targets.target import Target
from qnx_workbench.workflows.exec.paths import HostPaths
from qnx_workbench.workflows.exec.request import ExecRequest

MAX_OTHER_PROGRAMS = 16


@dataclass(frozen=True)
class ContentsChooser:
    request: ExecRequest
    paths: HostPaths
    target: Target
    binaries: KeptBinaries
    around: LibrarySearch

    def choose(self, project: Path, copies: Path) -> TreeContents:
        request, named = self.request, self.paths.named
        check_readable(request.program)
        command = Command(request.cwd, [str(request.program), *request.args, *map(str, named)])
        whole = [folder for folder in (request.build, *named) if folder and folder != project]
        data = choose_data(self.paths.workspace, project, [command], whole)
        others = [path for path in data.programs if path != request.program and self._can_run(path)]
        first = [] if _is_script(request.program) else [request.program]
        programs = {
            path: self._take(path, copies / str(number))
            for number, path in enumerate((*first, *others[:MAX_OTHER_PROGRAMS]))
        }
        plain = (request.program, *filter(os.path.isfile, named), *data.files, *self._plugins(programs))
        # A program may take for granted that the folder of its output is there.
        above = (next(filter(os.path.isdir, (path, *path.parents))) for path in named)
        return TreeContents(
            programs=programs,
            files={path: file for path in plain if path not in programs and (file := _read(path))},
            folders={request.cwd, *data.folders, *above},
            copies=copies,
            link=project if data.compiled_in else None,
        )

    def as_now(self, contents: TreeContents) -> TreeContents:
        """Reads the named files again, and drops any other that has changed, as a running build's do."""
        now = ((path, _read(path)) for path in contents.files)
        kept = {
            path: file
            for path, file in now
            if file and (file == contents.files[path] or path in self.paths.named)
        }
        return replace(contents, files=kept)

    def _can_run(self, program: Path) -> bool:
        """Returns False for one of the host's own tools, which a cross build may hold too."""
        try:
            built = describe_binary(program)
        except WorkbenchError:  # It is being linked.
            return False
        return built.arch == self.target.arch and built.qnx in (None, self.target.os == "qnx")

    def _take(self, program: Path, into: Path) -> ProgramFiles:
        request = self.request
        around = replace(
            self.around,
            workspace=self.paths.for_libraries,
            library_path=":".join(map(str, request.library_folders)),
        )
        return ProgramFiles(self.binaries, around, program, [*request.args, *request.env.values()], into)

    def _plugins(self, programs: dict[Path, ProgramFiles]) -> list[Path]:
        """Lists the libraries that the program names without linking them, where it may look for them."""
        files = programs.get(self.request.program)
        if not (files and files.program.can_load):
            return []
        own = filter(self.paths.workspace.allows, [self.request.cwd])
        said = b"\0".join([files.program.copy.read_bytes(), *map(os.fsencode, self.request.args), b""])
        found = (path for folder in (*self.paths.library_folders, *own) for path in folder.glob("*.so*"))
        linked = files.program.dynamic.needed
        return [
            path
            for path in found
            if path.name not in linked and os.fsencode(f"{path.name}\0") in said and is_loadable(path)
        ]


def _is_script(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"#!"


def _read(path: Path) -> TreeFile | None:
    """Returns None for a file that has gone since it was chosen, as those of a running build do."""
    try:
        return TreeFile.of(path)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise WorkbenchError(
            "file_not_found", f"Cannot read {path}: {error.strerror}.", "Check it."
        ) from error
