"""Finds the QNX Software Development Platforms on the host, and the one for a target's release."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from qnx_workbench.host.commands import run_command
from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import Arch
from qnx_workbench.platforms.qnx.releases import family_of, release_by_libc, releases_differ

SCRIPT_NAME = "qnxsdp-env.sh"
SCRIPT_TIMEOUT_S = 20
MAX_REMEMBERED = 16
SYSTEM_FOLDERS = (Path("/opt"), Path("/opt/qnx"))
_HINT = (
    f"Install the QNX SDP in ~/qnx800, or name its {SCRIPT_NAME} in QNX_MCP_SDP_ENV or as sdp_env in "
    "config.toml. Linux targets, such as `local`, need no SDP."
)
# The script greets on stdout, and must not see its own path as an argument.
_PRINT_ENVIRONMENT = 'script=$1; shift; . "$script" >&2; exec /usr/bin/env -0'
# As in x86_64-pc-nto-qnx8.0.0-ld.
_RELEASE_IN_TOOL = re.compile(r"-nto-qnx(\d+\.\d+\.\d+)-")
_RELEASE_IN_FOLDER = re.compile(r"qnx(\d)(\d)(\d)")


class WrongRelease(WorkbenchError):
    """The host has an SDP, but none for the release that is needed."""


@dataclass(frozen=True)
class Sdp:
    environment: Mapping[str, str]
    """The whole environment for the SDP's programs."""
    script: Path | None
    """None when the workbench was started with the SDP already in its environment."""

    @property
    def host_dir(self) -> Path:
        return Path(self.environment["QNX_HOST"])

    @property
    def target_dir(self) -> Path:
        return Path(self.environment["QNX_TARGET"])

    @property
    def root(self) -> Path:
        return self.target_dir.parent.parent

    @cached_property
    def release(self) -> str | None:
        """Reads the release from the names of its tools, else from its C library, else from its folder."""
        for tool in self.host_dir.glob("usr/bin/*-nto-qnx*"):
            if found := _RELEASE_IN_TOOL.search(tool.name):
                return found[1]
        libraries = sorted((path.name for path in self.target_dir.glob("*/lib/libc.so.*")), reverse=True)
        named = _RELEASE_IN_FOLDER.fullmatch(self.root.name)
        return release_by_libc(libraries) or (".".join(named.groups()) if named else None)

    def library_folders(self, arch: Arch) -> tuple[Path, ...]:
        """Returns where it keeps the target's shared libraries."""
        base = self.target_dir / arch
        return base / "lib", base / "usr/lib", base / "lib/dll", *sorted(base.glob("lib/gcc/*"))

    def tool(self, name: str) -> Path | None:
        found = shutil.which(name, path=self.environment["PATH"])
        return Path(found) if found else None


_sourced: dict[object, Sdp] = {}


async def find_sdp(host: Host, release: str | None = None) -> Sdp | None:
    """Returns the SDP, if there is one that works. `require_sdp` says why not."""
    try:
        return await require_sdp(host, release)
    except WorkbenchError:
        return None


async def require_sdp(host: Host, release: str | None = None) -> Sdp:
    """Returns the SDP for a target's `release`, trying the usual one first, or raises `sdk_missing`."""
    usual = await _usual_sdp(host)
    if not releases_differ(usual.release, release):
        return usual
    seen, problems = {usual.root: usual}, []
    for script in _installed_scripts(host, usual.root.parent):
        try:
            sdp = await _source(script, host.environment)
        except WorkbenchError as error:
            problems.append(error.message)
            continue
        if family_of(sdp.release) == family_of(release):
            return sdp
        seen[sdp.root] = sdp
    present = ", ".join(f"{sdp.release or 'an unknown release'} in {root}" for root, sdp in seen.items())
    message = f"QNX {release} needs an SDP of that release, and this host has only {present}."
    major, minor, *_ = f"{release}.0".split(".")
    hint = (
        f"Install SDP {major}.{minor} in ~/qnx{major}{minor}0 with the QNX Software Center, "
        "or make that a link to where it is. Inspecting a target needs no SDP."
    )
    raise WrongRelease("sdk_missing", " ".join([message, *problems]), hint)


async def _usual_sdp(host: Host) -> Sdp:
    environment = host.environment
    if named := host.configuration.sdp_env:
        script = host.locations.home / named.removeprefix("~/")
        return await _source(script / SCRIPT_NAME if script.is_dir() else script, environment)
    if environment.get("QNX_HOST") and environment.get("QNX_TARGET"):
        return _checked(environment, None)
    if scripts := _installed_scripts(host):
        return await _source(scripts[0], environment)
    raise WorkbenchError("sdk_missing", "No QNX SDP was found on this host.", _HINT)


def _installed_scripts(host: Host, *more_folders: Path) -> list[Path]:
    # By name, so that qnx800 comes before qnx710.
    return [
        script
        for folder in dict.fromkeys((host.locations.home, *SYSTEM_FOLDERS, *more_folders))
        for script in sorted(folder.glob(f"qnx*/{SCRIPT_NAME}"), key=_release_order, reverse=True)
    ]


def _release_order(script: Path) -> tuple[bool, str]:
    name = script.parent.name
    return name.removeprefix("qnx").isdigit(), name


async def _source(script: Path, environment: Mapping[str, str]) -> Sdp:
    if not os.path.isfile(script):
        raise WorkbenchError("sdk_missing", f"The SDP's script {script} does not exist.", _HINT)
    key = (script, script.stat().st_mtime_ns, frozenset(environment.items()))
    if sdp := _sourced.get(key):
        return sdp
    inherited = _without_sdp(environment)
    argv = [shutil.which("bash") or "/bin/bash", "-c", _PRINT_ENVIRONMENT, "bash", str(script)]
    result = await run_command(argv, timeout_s=SCRIPT_TIMEOUT_S, env=inherited, cwd=script.parent)
    if not result.ok:
        cause = f"it took over {SCRIPT_TIMEOUT_S} s" if result.timed_out else result.complaint
        raise WorkbenchError("sdk_missing", f"Sourcing {script} failed: {cause}", _HINT)
    pairs = (os.fsdecode(entry).partition("=") for entry in result.stdout.split(b"\0") if entry)
    sdp = _checked({name: value for name, _, value in pairs if name not in ("PWD", "OLDPWD")}, script)
    if len(_sourced) >= MAX_REMEMBERED:
        _sourced.clear()
    _sourced[key] = sdp
    return sdp


def _without_sdp(environment: Mapping[str, str]) -> dict[str, str]:
    """Removes the SDP that a shell has sourced, since its parts must not pass for another's."""
    rest = dict(environment)
    host_dir, target_dir = rest.pop("QNX_HOST", None), rest.pop("QNX_TARGET", None)
    if host_dir and "PATH" in rest:
        tools = _tool_folders(Path(host_dir))
        rest["PATH"] = os.pathsep.join(part for part in rest["PATH"].split(os.pathsep) if part not in tools)
    if target_dir and "MAKEFLAGS" in rest:
        rest["MAKEFLAGS"] = rest["MAKEFLAGS"].replace(f"-I{target_dir}/usr/include", "")
    return rest


def _tool_folders(host_dir: Path) -> tuple[str, str]:
    """Returns the compilers' folder, and mkqnximage's, which is not under QNX_HOST."""
    return str(host_dir / "usr/bin"), str(host_dir.parent.parent / "common/bin")


def _checked(environment: Mapping[str, str], script: Path | None) -> Sdp:
    for name in ("QNX_HOST", "QNX_TARGET"):
        value = environment.get(name)
        if not value or not os.path.isdir(value):
            problem = f"sets {name} to {value}, which is no folder" if value else f"does not set {name}"
            raise WorkbenchError("sdk_missing", f"{script or 'The environment'} {problem}.", _HINT)
    path = environment.get("PATH", os.defpath).split(os.pathsep)
    # An editor may pass on the two variables without the PATH.
    tools = _tool_folders(Path(environment["QNX_HOST"]))
    missing = [folder for folder in tools if folder not in path]
    return Sdp({**environment, "PATH": os.pathsep.join([*missing, *path])}, script)
