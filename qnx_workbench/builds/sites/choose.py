"""Chooses where to build: on the host if it has the compiler, or else on the target if that has one."""

from dataclasses import replace
from weakref import WeakKeyDictionary

from qnx_workbench.builds.sites.site import Site
from qnx_workbench.builds.sites.target_site import Compilers, TargetSite, probe_compilers
from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import Arch, Os
from qnx_workbench.platforms.qnx.sdp import WrongRelease
from qnx_workbench.platforms.systems import SYSTEMS
from qnx_workbench.platforms.toolchain import Toolchain
from qnx_workbench.targets.target import Target

_probed: WeakKeyDictionary[Target, Compilers] = WeakKeyDictionary()


async def host_can_build(host: Host, os: Os, arch: Arch) -> bool:
    try:
        await SYSTEMS[os].tools.find_toolchain(host, arch)
    except WorkbenchError:
        return False
    return True


async def choose_site(
    host: Host, os: Os, arch: Arch, target: Target | None, release: str | None = None
) -> Site:
    """Returns the site for `target`'s release, or for `release` if there is no target.

    Raises `sdk_missing` or `tool_missing` when neither the host nor the target can build.
    """
    release = target.release if target else release
    try:
        return Site(await SYSTEMS[os].tools.find_toolchain(host, arch, release))
    except WrongRelease:
        raise
    except WorkbenchError as lack:
        if target is None or target.kind == "local":
            raise
        compilers = _probed.get(target) or await probe_compilers(host, target)
        if compilers is None:
            message = f"{lack.message} {target.name} has no compiler either."
            raise WorkbenchError(lack.code, message, lack.hint) from lack
    _probed[target] = compilers
    # Crash reports need a build ID. The SDP's qcc adds one unasked, but a board's own compiler may not.
    conventions = replace(SYSTEMS[os].tools.CONVENTIONS, link_flags=("-Wl,--build-id",))
    toolchain = Toolchain(
        conventions=conventions,
        arch=arch,
        cc=compilers.cc,
        cxx=compilers.cxx,
        ar="ar",
        environment={},
        release=release,
    )
    return TargetSite(host, target, toolchain, compilers.mirror)
