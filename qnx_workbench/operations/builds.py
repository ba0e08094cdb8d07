"""The build tool, and the build options that the run tools share."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from qnx_workbench.builds.builder import PlannedBuild
from qnx_workbench.builds.project.inputs import Inputs
from qnx_workbench.host.digests import Stamp
from qnx_workbench.model.arguments import Arguments
from qnx_workbench.model.builds import DEFAULT_TIMEOUT_S, BuildRequest, BuildResult, System
from qnx_workbench.model.calls import Plan
from qnx_workbench.model.targets import Arch, Os
from qnx_workbench.model.wire import from_wire
from qnx_workbench.session.calls.operation import Call, Planned, TargetName, operation
from qnx_workbench.session.changes.attempts import Attempts, Subject
from qnx_workbench.session.changes.store import Listing
from qnx_workbench.workflows.building import BuildWorkflow


class BuildOptions(Arguments):
    system: System = "auto"
    sources: list[str] | None = None
    output: str | None = None
    cflags: list[str] | None = None
    ldflags: list[str] | None = None
    make_args: list[str] | None = None
    preset: str | None = None
    toolchain_file: str | None = None
    cache: dict[str, str] | None = None
    build_dir: str | None = None
    timeout_s: Annotated[float, Field(gt=0, le=3600)] = DEFAULT_TIMEOUT_S

    def to_request(self, path: str) -> BuildRequest:
        return from_wire(BuildRequest, self.model_dump(exclude_none=True) | {"path": path})


class BuildArguments(BuildOptions):
    path: str
    target: TargetName | None = None
    arch: Arch | None = None
    os: Os | None = None


@dataclass(frozen=True)
class BuildRecorder:
    """Hands the files that builds read to their calls' attempts."""

    attempts: Attempts
    is_generated: Callable[[str, Stamp], bool]

    def name_of(self, build: PlannedBuild) -> str:
        return self.attempts.store.workspace.root.name if build.name == "." else build.name

    def approved(self, builds: Iterable[PlannedBuild]) -> Iterator[Listing]:
        """Yields the files behind a card."""
        return (self._listing(build, build.approved.covered.inputs) for build in builds if build.approved)

    def recording(self, call: Call, build: PlannedBuild) -> PlannedBuild:
        """Returns the same build, which keeps its sources once it has its lock."""
        return replace(
            build, on_inputs=lambda inputs: self.attempts.add_sources(call, [self._listing(build, inputs)])
        )

    def _listing(self, build: PlannedBuild, inputs: Inputs) -> Listing:
        folders = list(map(str, inputs.folders))
        return Listing(build.name, inputs.stamps, folders=folders, is_generated=self.is_generated)


@dataclass(frozen=True)
class BuildTools:
    """Builds a project without running it."""

    builds: BuildWorkflow
    recorder: BuildRecorder

    async def plan(self, call: Call, given: BuildArguments) -> Planned[tuple[BuildArguments, PlannedBuild]]:
        request = given.to_request(given.path)
        build, rows = await self.builds.plan(request, given.target, for_card=call.shows_card)
        platform = " ".join(filter(None, (given.target, given.os, given.arch)))
        return Plan(
            summary=f"Build {build.name}{f' for {platform}' if platform else ''}",
            risk="change",
            builds=True,
            facts=tuple(rows),
            inputs=build.inputs,
        ), (given, build)

    async def preview(self, call: Call, resolved: tuple[BuildArguments, PlannedBuild]) -> None:
        subject = Subject(kind="build", program=self.recorder.name_of(build := resolved[1]))
        await self.recorder.attempts.propose(call, subject, self.recorder.approved([build]))

    @operation("build", "Build", "destructive", plan=plan, preview=preview, slow=True)
    async def build(self, call: Call, resolved: tuple[BuildArguments, PlannedBuild]) -> BuildResult:
        """Build a C/C++ file, or a CMake, make or source folder, for `target` (default: QNX given an SDP,
        else Linux). Gives diagnostics with hints, and artifacts. cflags replaces -g -O0 -Wall. preset,
        toolchain_file, cache and build_dir are CMake's. deploy_and_run(source=) builds too.
        """
        given, build = resolved[0], self.recorder.recording(call, resolved[1])
        self.recorder.attempts.begin(call, Subject(kind="build", program=self.recorder.name_of(build)))
        if given.target:
            return await self.builds.for_target(build, given.target, os=given.os, arch=given.arch)
        return await self.builds.for_platform(build, given.os, given.arch)
