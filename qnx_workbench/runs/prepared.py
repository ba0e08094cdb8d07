"""Takes copies of all that a call will deploy, and checks each against what the person approved."""

import contextlib
import os
import posixpath
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from qnx_workbench.host.digests import ApprovedFiles, copy_approved
from qnx_workbench.model.builds import BuildResult
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.faults import FaultRequest
from qnx_workbench.runs.input_files import list_input_files
from qnx_workbench.runs.kept_binaries import KeptBinaries, KeptBinary
from qnx_workbench.runs.libraries import LibrarySearch
from qnx_workbench.runs.options import RunOptions
from qnx_workbench.runs.packages import ProgramFiles
from qnx_workbench.runs.request import ProgramRequest, RunRequest
from qnx_workbench.runs.worlds import NeutrinoUse, read_neutrino_use


@dataclass(frozen=True)
class InputFile:
    copy: Path
    sha256: str
    neutrino: NeutrinoUse
    """Of a program among the files, which another may start."""


@dataclass(kw_only=True)
class PreparedRun:
    """A request with its own copies of every file, so that nothing in the workspace can change its runs.

    Its methods block. `approved` is None when nobody was asked, and any bytes may then run.
    """

    request: RunRequest
    around: LibrarySearch
    binaries: KeptBinaries
    folder: Path
    approved: ApprovedFiles | None
    programs: dict[ProgramRequest, ProgramFiles] = field(default_factory=dict)
    files: dict[str, InputFile] = field(default_factory=dict)
    build: BuildResult | None = None
    """The main program's build, whose warnings go into the result."""
    counted_builds: list[BuildResult] = field(default_factory=list)
    """Its builds of the variant `coverage`."""

    @property
    def notes(self) -> Path:
        """The folder with copies of the compiler's notes, which exists only for a run that is counted."""
        return self.folder / "notes"

    def for_trial(self, faults: Iterable[FaultRequest], options: RunOptions) -> "PreparedRun":
        """Returns the same files, for one of a sweep's runs."""
        request = replace(self.request, faults=tuple(faults), options=options, in_sweep=True)
        return replace(self, request=request)

    def name_of(self, program: ProgramRequest) -> str:
        """Returns the name of a program's file."""
        files = self.programs.get(program)
        return files.program.original.name if files else posixpath.basename(program.remote_binary or "")

    def keep_built(self, binaries: Mapping[ProgramRequest, Path], made: Callable[[Path], bool]) -> None:
        """Copies the programs and files that a build has `made`. Call this under that build's lock."""
        present = ((name, path) for name, path in self.request.files if path.exists())
        files = list_input_files(self.around.workspace, present)
        named = {
            asked: asked.binary for asked in self.request.programs if asked.binary and made(asked.binary)
        }
        sources = {program.source for program in binaries}
        # A program keeps the libraries of its own build, when another build of its source replaces them.
        for kept in (kept for program, kept in self.programs.items() if program.source not in sources):
            with as_deploy_failure(self.folder):
                kept.retake(made)
            self._check(kept.libraries, made)
        for program, binary in {**binaries, **named}.items():
            self._keep_program(program, binary, files, made)
        for name, path in files.items():
            if made(path):
                self._keep_file(name, path, None)

    def keep_binaries(self, files: Mapping[str, Path]) -> None:
        """Copies the programs that no build of this call has made."""
        workspace = self.around.workspace
        for program in self.request.programs:
            if program.binary and program not in self.programs:
                self._keep_program(program, workspace.resolve(str(program.binary), "binary"), files)

    def keep_inputs(self, files: Mapping[str, Path]) -> None:
        """Copies the fault traces, and the files that no build of this call has made."""
        for name, path in files.items():
            if name not in self.files:
                self._keep_file(name, path, self.approved)
        self.request = replace(self.request, faults=tuple(map(self._keep_trace, self.request.faults)))

    def _keep_trace(self, faults: FaultRequest) -> FaultRequest:
        if not faults.replay:
            return faults
        copy = self.folder / "replay" / secrets.token_hex(4) / faults.replay.name
        copy_approved(faults.replay, copy, self.approved)
        return replace(faults, replay=copy)

    def _keep_program(
        self,
        program: ProgramRequest,
        binary: Path,
        files: Mapping[str, Path],
        made: Callable[[Path], bool] = lambda _: False,
    ) -> None:
        around = replace(self.around, library_path=program.env.get("LD_LIBRARY_PATH", ""), files=files)
        arguments, into = [*program.args, *program.env.values()], self.folder / secrets.token_hex(4)
        with as_deploy_failure(self.folder):
            kept = self.programs[program] = ProgramFiles(self.binaries, around, binary, arguments, into)
        self._check([kept.program], lambda path: program.source is not None or made(path))
        self._check(kept.libraries, made)

    def _check(self, files: Iterable[KeptBinary], made: Callable[[Path], bool]) -> None:
        if not self.approved:
            return
        for file in files:
            if made(file.original):
                # The approval of its sources covers it, also for the call's other programs.
                digests = {**self.approved.digests, file.original: file.sha256}
                self.approved = replace(self.approved, digests=digests)
            self.approved.check(file.original, file.sha256)

    def _keep_file(self, name: str, path: Path, approved: ApprovedFiles | None) -> None:
        copy = self.folder / "files" / secrets.token_hex(4)
        with as_deploy_failure(self.folder):
            sha256 = copy_approved(path, copy, approved)
            use = read_neutrino_use(copy.read_bytes()) if os.access(copy, os.X_OK) else NeutrinoUse.NONE
            self.files[name] = InputFile(copy, sha256, use)


@contextlib.contextmanager
def as_deploy_failure(folder: Path) -> Iterator[None]:
    """Turns a failure to write a run's `folder` into `deploy_failed`."""
    try:
        yield
    except OSError as error:
        message = f"Cannot keep the run in {folder.parent}: {error.strerror}."
        raise WorkbenchError("deploy_failed", message, "Free some space there.") from error
