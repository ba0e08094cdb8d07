"""Builds what a planned run needs, copies every file for it, and checks the copies against the approval."""

import contextlib
import secrets
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from qnx_workbench.builds.builder import PlannedBuild
from qnx_workbench.builds.outputs.artifacts import pick_program
from qnx_workbench.crashes.analyser import CrashAnalyser
from qnx_workbench.debugger.sources import Sources
from qnx_workbench.host.context import Host
from qnx_workbench.host.digests import ApprovedFiles
from qnx_workbench.host.files import discard_tree
from qnx_workbench.host.link_records import LinkRecords
from qnx_workbench.host.tasks import in_thread_to_the_end
from qnx_workbench.model.builds import BuildResult
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.platforms.systems import SYSTEMS
from qnx_workbench.runs.input_files import list_input_files
from qnx_workbench.runs.kept_binaries import KeptBinaries
from qnx_workbench.runs.libraries import LibrarySearch
from qnx_workbench.runs.prepared import PreparedRun, as_deploy_failure
from qnx_workbench.runs.request import RunRequest
from qnx_workbench.targets.registry import Registry
from qnx_workbench.workflows.building import BuildWorkflow, find_release
from qnx_workbench.workflows.coverage.of_runs import keep_notes_of_build, keep_other_notes

FOLDER = "preparing"


@dataclass(frozen=True)
class PlannedRun:
    """What the plan of a run resolved. `builds` are by `build_key`, in the order in which they are built."""

    request: RunRequest
    builds: Mapping[str, PlannedBuild] = field(default_factory=dict)
    approved: ApprovedFiles | None = None
    """Its binaries, libraries, files and fault trace, if the person was asked."""


@dataclass(frozen=True)
class RunPreparer:
    """Makes sure that the bytes that run are those that were approved, and that this call built."""

    host: Host
    targets: Registry
    builds: BuildWorkflow
    analyser: CrashAnalyser
    sources: Sources
    _binaries: KeptBinaries = field(default_factory=KeptBinaries)

    @contextlib.asynccontextmanager
    async def prepare(self, planned: PlannedRun) -> AsyncIterator[PreparedRun]:
        """Builds and copies all that the run needs. Raises InputsChanged for what was not approved."""
        request = planned.request
        release = await find_release(self.host, self.targets, request.target)
        async with self._without_copies(request, planned.approved, release) as prepared:
            for key, build in planned.builds.items():
                await self._build(prepared, key, build)
            await in_thread_to_the_end(lambda: self._keep_unbuilt(prepared))
            record = self.targets.record(request.target)
            self.analyser.warm_up(record.os, record.arch or "x86_64", release)
            yield prepared

    async def find_libraries(self, request: RunRequest, files: Mapping[str, Path]) -> list[Path]:
        """Returns the workspace's libraries that would go with the request's binaries, for its card."""
        async with self._without_copies(
            request, None, self.targets.record(request.target).release
        ) as prepared:
            # A binary that cannot be run is reported by the call, after any build that may mend it.
            with contextlib.suppress(WorkbenchError):
                await in_thread_to_the_end(lambda: prepared.keep_binaries(files))
            return [library.original for kept in prepared.programs.values() for library in kept.libraries]

    async def library_search(
        self, target: str, release: str | None, *, has_own_directory: bool = False
    ) -> LibrarySearch:
        """Returns where the libraries of a program for `target` are looked for."""
        record = self.targets.record(target)
        tools = SYSTEMS[record.os].tools
        return LibrarySearch(
            workspace=self.host.workspace,
            records=LinkRecords(self.host.locations.cache),
            conventions=tools.CONVENTIONS,
            system_folders=await tools.find_library_folders(self.host, record.arch or "x86_64", release),
            has_own_directory=has_own_directory,
        )

    def remove_leftovers(self) -> None:
        """Removes the copies of calls whose workbench was killed. This blocks."""
        discard_tree(self.host.locations.session / FOLDER)

    async def _build(self, prepared: PreparedRun, key: str, build: PlannedBuild) -> None:
        request = prepared.request

        def keep(result: BuildResult, made: Callable[[Path], bool]) -> None:
            programs = (program for program in request.programs if program.build_key == key)
            prepared.keep_built(
                {program: Path(pick_program(result, program.program).path) for program in programs}, made
            )
            with as_deploy_failure(prepared.folder):
                keep_notes_of_build(prepared, result)

        result = await self.builds.for_target(build, request.target, while_locked=keep)
        if key == request.main.build_key:
            prepared.build = result

    def _keep_unbuilt(self, prepared: PreparedRun) -> None:
        files = list_input_files(self.host.workspace, prepared.request.files)
        prepared.keep_binaries(files)
        prepared.keep_inputs(files)
        for kept in prepared.programs.values():
            for binary in kept.binaries:
                self.sources.keep(binary.original)
        with as_deploy_failure(prepared.folder):
            keep_other_notes(prepared)

    @contextlib.asynccontextmanager
    async def _without_copies(
        self, request: RunRequest, approved: ApprovedFiles | None, release: str | None
    ) -> AsyncIterator[PreparedRun]:
        """Gives a PreparedRun with no copies yet, and removes its folder afterwards."""
        folder = self.host.locations.session / FOLDER / secrets.token_hex(6)
        is_own = request.options.cwd is None
        around = await self.library_search(request.target, release, has_own_directory=is_own)
        try:
            yield PreparedRun(
                request=request, around=around, binaries=self._binaries, folder=folder, approved=approved
            )
        finally:
            discard_tree(folder)
