"""Fetches the Linux guest's packages with the host's apt: its sources, proxy and keys, in a private state."""

import re
from collections.abc import Sequence
from pathlib import Path

from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.commands import CommandResult, run_command
from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import Arch
from qnx_workbench.platforms.images import BuildLog

APT_TIMEOUT_S = 600
TOOLS = ("apt-get", "apt-cache", "dpkg-deb")
DEBIAN_ARCHITECTURES: dict[Arch, str] = {"x86_64": "amd64", "aarch64le": "arm64"}
USERLAND = (
    "busybox-static",
    "dropbear-bin",
    "openssh-sftp-server",
    "gdbserver",
    "libc6",
    "libstdc++6",
    "libatomic1",
)
# Debian's small kernel for virtual machines, then Ubuntu's.
KERNELS = ("linux-image-cloud-{arch}", "linux-image-virtual")
# Libraries and the parts of the kernel. Other dependencies serve an installed system, which this is not.
_WANTED = re.compile(r"lib|zlib|linux-(image|binary|modules)-(?!extra)")


def require_apt(host: Host) -> None:
    for tool in TOOLS:
        if not host.which(tool):
            message = f"The Linux guest is made from Debian or Ubuntu packages, and this host has no {tool}."
            hint = "Use a Debian or Ubuntu host. Elsewhere, try `local` or a Linux machine over SSH."
            raise WorkbenchError("tool_missing", message, hint)


async def fetch_packages(host: Host, arch: Arch, work: Path, log: BuildLog) -> Path:
    """Unpacks the packages into one tree under `work`, and returns it."""
    apt = _Apt(host, DEBIAN_ARCHITECTURES[arch], work, log)
    report_progress(f"Reading the package lists for {apt.arch}")
    # One unreachable source among several does no harm: what counts is whether the packages are known.
    update = await apt.run("apt-get", "update")
    kernels = await apt.dependencies([name.format(arch=apt.arch) for name in KERNELS])
    packages = await apt.closure([*list(kernels)[:1], *USERLAND])
    if missing := [*([] if kernels else ["a kernel"]), *(name for name in USERLAND if name not in packages)]:
        lack = f"This host's apt sources do not offer {', '.join(missing)} for {apt.arch}."
        hint = (
            "Check that `apt-get update` works. Ubuntu needs the universe component, "
            "and for another architecture a source that serves it."
        )
        raise WorkbenchError("tool_missing", f"{lack} {update.complaint}".strip(), hint)
    report_progress(f"Downloading {len(packages)} packages for the Linux guest, once")
    await apt.require("apt-get", "download", *packages)
    report_progress("Unpacking them")
    for package in sorted(work.glob("*.deb")):
        await apt.require("dpkg-deb", "--extract", str(package), str(work / "tree"))
    return work / "tree"


class _Apt:
    def __init__(self, host: Host, arch: str, work: Path, log: BuildLog) -> None:
        self.arch = arch
        self._environment = {**host.environment, "LC_ALL": "C"}
        self._work = work
        self._log = log
        for folder in ("state/lists/partial", "cache/archives/partial"):
            (work / folder).mkdir(parents=True)
        (work / "status").touch()
        # The hooks would tell the host's own services that its package lists had changed.
        hooks = (f"Update::{hook}" for hook in ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success"))
        (work / "apt.conf").write_text("".join(f"#clear APT::{key};\n" for key in ("Architectures", *hooks)))
        settings = {
            "Dir::State": work / "state",
            "Dir::State::Lists": work / "state/lists",
            "Dir::State::status": work / "status",
            "Dir::Cache": work / "cache",
            "Dir::Cache::pkgcache": "pkgcache.bin",
            "APT::Architecture": arch,
            "APT::Architectures::": arch,
            "Acquire::Languages": "none",
            "Acquire::Retries": 2,
        }
        overrides = (f"-o={key}={value}" for key, value in settings.items())
        self._options = ["-q", f"-c={work}/apt.conf", *overrides]

    async def run(self, tool: str, *arguments: str) -> CommandResult:
        argv = [tool, *(self._options if tool.startswith("apt") else ()), *arguments]
        result = await run_command(argv, timeout_s=APT_TIMEOUT_S, cwd=self._work, env=self._environment)
        self._log.steps.append(([tool, *arguments], result))
        if result.timed_out:
            message = f"`{tool} {arguments[0]}` did not finish in {APT_TIMEOUT_S} s."
            raise WorkbenchError("timeout", message, "Check the network, and apt's proxy settings.")
        return result

    async def require(self, tool: str, *arguments: str) -> None:
        if not (result := await self.run(tool, *arguments)).ok:
            hint = "Check the network and the free disk space, and try again."
            raise WorkbenchError("build_failed", f"`{tool} {arguments[0]}` failed: {result.complaint}", hint)

    async def dependencies(self, names: Sequence[str]) -> dict[str, list[str]]:
        """Returns, for each of `names` that exists, the first choice in each of its dependencies."""
        shown = await self.run("apt-cache", "show", "--no-all-versions", *names)
        found = {}
        for stanza in shown.text.split("\n\n"):
            if name := re.search(r"^Package: (\S+)", stanza, re.M):
                lists = ",".join(re.findall(r"^(?:Pre-)?Depends: (.*)", stanza, re.M))
                found[name[1]] = re.findall(r"(?:^|,)\s*([a-z0-9][a-z0-9+.-]+)", lists)
        return found

    async def closure(self, names: Sequence[str]) -> list[str]:
        packages: list[str] = []
        asked: set[str] = set()
        while names:
            asked.update(names)
            found = await self.dependencies(names)
            packages += found
            needed = {name for wanted in found.values() for name in wanted if _WANTED.match(name)}
            names = sorted(needed - asked)
        return packages
