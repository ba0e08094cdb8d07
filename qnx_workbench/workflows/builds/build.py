"""Builds for a target, or for a platform when no target is named."""

import contextlib
from dataclasses import replace
from pathlib import Path

from qnx_workbench.builds.sites.choose import host_can_build
from qnx_workbench.debugger.sources import Sources
from qnx_workbench.debugger.symbols import identify
from qnx_workbench.model.builds import BuildRequest, BuildResult, Compilation
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import Arch, Os
from qnx_workbench.platforms.qnx.sdp import find_sdp, is_sdp_named
from qnx_workbench.targets.target import Target
from qnx_workbench.workflows.capabilities import Capabilities

_BUILT_FOR_LINUX = "No QNX SDP was found, so this was built for Linux."


async def build_for_target(
    bench: Capabilities, request: BuildRequest, name: str, *, os: Os | None = None, arch: Arch | None = None
) -> BuildResult:
    """The target need not be up, unless it must compile. `os` and `arch` are what the caller expects."""
    info = bench.targets.info(name)
    if info.arch and (info.kind == "local" or await host_can_build(bench.host, info.os, info.arch)):
        target, actual = None, (info.os, info.arch)
    else:
        target = await bench.targets.connect(name)
        actual = (target.os, target.arch)
    if (os or actual[0], arch or actual[1]) != actual:
        message = f"{name} is {' '.join(actual)}, not {' '.join(filter(None, (os, arch)))}."
        raise WorkbenchError("arch_mismatch", message, "Leave out `arch` and `os`, or leave out `target`.")
    release = None if target else await find_release(bench, name)
    result = await _build(bench, request, *actual, target, release)
    if actual[0] == "qnx" and not (target or release) and (sdp := await find_sdp(bench.host)):
        guess = f"{name} has not told its release, so this was built with the SDP in {sdp.root}."
        return replace(result, warning=f"{guess} {result.warning or ''}".strip())
    return result


async def find_release(bench: Capabilities, name: str) -> str | None:
    """The QNX release that a target last had. It is asked if that is unknown, or if no SDP fits it."""
    record = bench.targets.record(name)
    if record.os == "qnx" and not (record.release and await find_sdp(bench.host, record.release)):
        with contextlib.suppress(WorkbenchError):
            return (await bench.targets.connect(name)).release
    return record.release


async def build_for_platform(
    bench: Capabilities, request: BuildRequest, os: Os | None, arch: Arch | None
) -> BuildResult:
    """With no `os`: for QNX if there is an SDP or the call speaks of one, else for Linux."""
    expects_qnx = request.system == "qcc" or is_sdp_named(bench.host)
    falls_back = os is None and not expects_qnx and await find_sdp(bench.host) is None
    result = await _build(bench, request, "linux" if falls_back else os or "qnx", arch or "x86_64", None)
    if falls_back:
        return replace(result, warning=f"{_BUILT_FOR_LINUX} {result.warning or ''}".strip())
    return result


async def _build(
    bench: Capabilities,
    request: BuildRequest,
    os: Os,
    arch: Arch,
    target: Target | None,
    release: str | None = None,
) -> BuildResult:
    sources = Sources(bench.host.workspace, bench.host.locations.session)

    def keep_sources(result: BuildResult, compilation: Compilation) -> None:
        """So that a crash shows the lines that were built, whatever is edited before the run."""
        for artifact in result.artifacts:
            with contextlib.suppress(OSError):
                if binary := identify(Path(artifact.path)):
                    sources.keep(binary, compilation)

    return await bench.builds.build(
        request, os=os, arch=arch, target=target, release=release, on_built=keep_sources
    )
