"""Builds for a target, or for a platform when no target is named."""

import asyncio
import contextlib
from dataclasses import dataclass, replace

from qnx_workbench.builds.builder import Builder, PlannedBuild, WhileLocked
from qnx_workbench.builds.sites.choose import host_can_build
from qnx_workbench.host.context import Host
from qnx_workbench.model.builds import BuildRequest, BuildResult
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import Arch, Os
from qnx_workbench.model.text import counted
from qnx_workbench.platforms.qnx.sdp import find_sdp
from qnx_workbench.platforms.systems import SYSTEMS
from qnx_workbench.targets.registry import Registry

_BUILT_FOR_LINUX = "No QNX SDP was found, so this was built for Linux."


async def find_release(host: Host, targets: Registry, name: str) -> str | None:
    """Returns the QNX release that a target last had. It is asked if that is unknown or no SDP fits."""
    record = targets.record(name)
    if SYSTEMS[record.os].has_sdp and not (record.release and await find_sdp(host, record.release)):
        with contextlib.suppress(WorkbenchError):
            return (await targets.connect(name)).release
    return record.release


@dataclass(frozen=True)
class BuildWorkflow:
    """Decides what a build is for, and whether the host or the target compiles it."""

    host: Host
    targets: Registry
    builder: Builder

    async def plan(
        self, request: BuildRequest, target: str | None, *, for_card: bool
    ) -> tuple[PlannedBuild, list[tuple[str, str]]]:
        """Checks a request, and returns it with the rows of its card. It needs no connection."""
        planned = await asyncio.to_thread(self.builder.plan, request, for_card=for_card)
        rows, approved = planned.recipe.system.describe(planned.recipe, self.host.workspace), planned.approved
        rows["Variant"] = request.variant or ""
        info = self.targets.info(target) if target else None
        arch = info.arch if info and info.kind != "local" else None
        if info and arch and not await host_can_build(self.host, info.os, arch):
            sent = f", which is sent {counted(planned.sent_files, 'file')}" if approved else ""
            rows["Built on"] = f"{target}{sent}"
        if approved and approved.covered.elsewhere is not None:
            rows["May read"] = "any code in the workspace, so a change to that asks again"
        if approved:
            rows["Rewrites"] = ", ".join(map(self.host.workspace.shorten, sorted(approved.rewritten)))
        return planned, [(label, text) for label, text in rows.items() if text]

    async def for_target(
        self,
        planned: PlannedBuild,
        name: str,
        *,
        os: Os | None = None,
        arch: Arch | None = None,
        while_locked: WhileLocked | None = None,
    ) -> BuildResult:
        """Builds for a target, which need be up only to compile. `os` and `arch` are what is expected."""
        info = self.targets.info(name)
        if info.arch and (info.kind == "local" or await host_can_build(self.host, info.os, info.arch)):
            target, actual = None, (info.os, info.arch)
        else:
            target = await self.targets.connect(name)
            actual = (target.os, target.arch)
        if (os or actual[0], arch or actual[1]) != actual:
            message = f"{name} is {' '.join(actual)}, not {' '.join(filter(None, (os, arch)))}."
            hint = "Leave out `arch` and `os`, or leave out `target`."
            raise WorkbenchError("arch_mismatch", message, hint)
        release = None if target else await find_release(self.host, self.targets, name)
        result = await self.builder.build(
            planned, os=actual[0], arch=actual[1], target=target, release=release, while_locked=while_locked
        )
        if SYSTEMS[actual[0]].has_sdp and not (target or release) and (sdp := await find_sdp(self.host)):
            guess = f"{name} has not told its release, so this was built with the SDP in {sdp.root}."
            return replace(result, warning=f"{guess} {result.warning or ''}".strip())
        return result

    async def for_platform(self, planned: PlannedBuild, os: Os | None, arch: Arch | None) -> BuildResult:
        """Builds for `os`. Without one, that is QNX if there is an SDP or the call speaks of one."""
        expects_qnx = planned.request.system == "qcc" or self.host.configuration.sdp_env
        falls_back = os is None and not expects_qnx and await find_sdp(self.host) is None
        os = "linux" if falls_back else os or "qnx"
        result = await self.builder.build(planned, os=os, arch=arch or "x86_64")
        if falls_back:
            return replace(result, warning=f"{_BUILT_FOR_LINUX} {result.warning or ''}".strip())
        return result
