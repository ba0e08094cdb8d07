"""The build tool, and the build options that the run tools share."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BeforeValidator, Field, WithJsonSchema

from qnx_workbench.builds.builder import PlannedBuild
from qnx_workbench.model.arguments import Arguments
from qnx_workbench.model.builds import DEFAULT_TIMEOUT_S, BuildRequest, BuildResult, System, Variant
from qnx_workbench.model.calls import Plan
from qnx_workbench.model.targets import Arch, Os
from qnx_workbench.model.wire import from_wire
from qnx_workbench.session.calls.operation import Call, Planned, TargetName, operation
from qnx_workbench.session.changes.attempts import Subject
from qnx_workbench.session.changes.building import BuildRecorder
from qnx_workbench.workflows.building import BuildWorkflow


class BuildOptions(Arguments):
    system: System = "auto"
    variant: Variant | None = None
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


def _without_nulls(given: object) -> object:
    """Some clients send null for an option that they leave out."""
    return (
        {key: value for key, value in given.items() if value is not None}
        if isinstance(given, dict)
        else given
    )


BareBuildOptions = Annotated[
    BuildOptions,
    BeforeValidator(_without_nulls),
    WithJsonSchema({"type": "object", "description": "As build"}),
]
"""Every agent pays for the schemas in every turn, so here the options are not spelt out again."""


class BuildArguments(BuildOptions):
    path: str
    target: TargetName | None = None
    arch: Arch | None = None
    os: Os | None = None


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
        """Build a C/C++ file, or a CMake, make, Meson, autotools or source folder, for `target` (default: QNX
        given an SDP, else Linux). Gives diagnostics with hints, and artifacts. cflags replaces -g -O0 -Wall.
        cache holds the options of CMake, Meson or configure. deploy_and_run(source=) builds too.
        """
        given, build = resolved[0], self.recorder.recording(call, resolved[1])
        self.recorder.attempts.begin(call, Subject(kind="build", program=self.recorder.name_of(build)))
        if given.target:
            return await self.builds.for_target(build, given.target, os=given.os, arch=given.arch)
        return await self.builds.for_platform(build, given.os, given.arch)
