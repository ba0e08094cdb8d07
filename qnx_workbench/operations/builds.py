"""The build tool, and the build options that the run tools share."""

from typing import Annotated, Any

from pydantic import Field

from qnx_workbench.model.builds import DEFAULT_TIMEOUT_S, BuildRequest, BuildResult, System
from qnx_workbench.model.calls import Plan
from qnx_workbench.model.targets import Arch, Os
from qnx_workbench.session.calls.operation import Arguments, Call, Operation, TargetName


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
        given = {name: getattr(self, name) for name in BuildOptions.model_fields}
        frozen: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in given.items()
        }
        return BuildRequest(path=path, **{name: value for name, value in frozen.items() if value is not None})


class BuildArguments(BuildOptions):
    path: str
    target: TargetName | None = None
    arch: Arch | None = None
    os: Os | None = None


def to_build_request(path: str, options: BuildOptions | None) -> BuildRequest:
    return options.to_request(path) if options else BuildRequest(path=path)


async def plan_build(
    call: Call, path: str, options: BuildOptions | None, target: str | None
) -> tuple[tuple[tuple[str, str], ...], dict[str, str]]:
    """A Plan's `facts` and `inputs`. Raises for a path or a flag that is not allowed."""
    from qnx_workbench.workflows.builds.plan import describe_build

    return await describe_build(call.bench, to_build_request(path, options), target)


async def build_for(call: Call, path: str, options: BuildOptions | None, target_name: str) -> BuildResult:
    from qnx_workbench.workflows.builds.build import build_for_target

    return await build_for_target(call.bench, to_build_request(path, options), target_name)


async def _plan(call: Call, arguments: BuildArguments) -> Plan:
    facts, inputs = await plan_build(call, arguments.path, arguments, arguments.target)
    platform = " ".join(filter(None, (arguments.target, arguments.os, arguments.arch)))
    return Plan(
        summary=f"Build {next(iter(inputs))}{f' for {platform}' if platform else ''}",
        risk="change",
        targets=(arguments.target,) if arguments.target else (),
        builds=True,
        facts=facts,
        inputs=inputs,
    )


async def _build(call: Call, arguments: BuildArguments) -> BuildResult:
    from qnx_workbench.workflows.builds.build import build_for_platform, build_for_target

    request, os, arch = arguments.to_request(arguments.path), arguments.os, arguments.arch
    if arguments.target:
        return await build_for_target(call.bench, request, arguments.target, os=os, arch=arch)
    return await build_for_platform(call.bench, request, os, arch)


OPERATIONS = (
    Operation(
        name="build",
        title="Build",
        description=(
            "Build a C/C++ file, or a CMake, make or source folder, for `target` (default: QNX given an "
            "SDP, else Linux). Gives diagnostics with hints, and artifacts. cflags replaces -g -O0 -Wall. "
            "preset, toolchain_file, cache and build_dir are CMake's. deploy_and_run(source=) builds too."
        ),
        arguments=BuildArguments,
        result=BuildResult,
        plan=_plan,
        execute=_build,
        annotation="destructive",
        slow=True,
    ),
)
