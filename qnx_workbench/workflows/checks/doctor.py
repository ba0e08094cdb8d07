"""Checks the host, and names each missing thing with its fix. It changes nothing."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from qnx_workbench.host.commands import run_command
from qnx_workbench.host.configuration import ACCELERATOR_VARIABLE
from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.checks import Check, EnvironmentReport
from qnx_workbench.model.targets import Arch, Os
from qnx_workbench.platforms.linux import namespaces, toolchain
from qnx_workbench.platforms.linux.guest import packages as guest_packages
from qnx_workbench.platforms.qnx import toolchain as qnx_toolchain
from qnx_workbench.platforms.qnx.sdp import Sdp, find_sdp, require_sdp
from qnx_workbench.platforms.toolchain import cpu_name
from qnx_workbench.targets.machines import qemu
from qnx_workbench.targets.privileges import describe_privileges, run_as
from qnx_workbench.targets.registry import Registry

QEMU = "qemu targets"
QNX = "qnx builds"
LINUX = "linux targets"
MIN_FREE_BYTES = 256 * 1024 * 1024
FUSE_DEVICE = Path("/dev/fuse")
_FOR_AUTOTOOLS = "An autotools project may need it, if it comes without its configure script."


async def check_environment(
    host: Host, targets: Registry, allowlist: Sequence[str], *, os: Os = "qnx"
) -> EnvironmentReport:
    """Checks the host. What `os` needs is required, and the rest is optional."""
    records = []
    for name in targets.names():
        with contextlib.suppress(WorkbenchError):
            records.append(targets.record(name))
    releases = sorted({record.release for record in records if record.release})
    checks = [
        *await _check_sdp(host),
        *[await _check_release(host, release) for release in releases if await find_sdp(host)],
        *await _check_linux_tools(host),
        *_check_qemu(host),
        *await _check_ssh(host, targets),
        *_check_settings(host, allowlist),
    ]
    # As in qnx-mcp, a host that is set up for boards alone needs no QEMU.
    needed = {"qnx": {None, QNX}, "linux": {None, LINUX}}[os]
    if os == "qnx" and (not host.configuration.ssh_hosts or any(record.kind == "qemu" for record in records)):
        needed.add(QEMU)
    checks = [check if check.applies_to in needed else replace(check, optional=True) for check in checks]
    failed = [check.check for check in checks if not check.ok and not check.optional]
    summary = f"Missing: {', '.join(failed)}." if failed else "Everything that is required is here."
    if "qnx_sdp" in failed:
        summary += " Inspecting a QNX board needs no SDP, and nor do Linux targets."
    return EnvironmentReport(
        ok=not failed,
        summary=summary,
        checks=tuple(checks),
        privileges=describe_privileges(host.configuration, "root"),
    )


def _check(
    name: str, found: object, lack: str, fix: str, applies_to: str | None = None, *, optional: bool = False
) -> Check:
    """Returns a check that passes with `found` as its detail, or else fails with `lack` and `fix`."""
    return Check(
        check=name,
        ok=bool(found),
        detail=str(found or lack),
        fix=None if found else fix,
        optional=optional or None,
        applies_to=applies_to,
    )


def _refused(
    name: str, error: WorkbenchError, applies_to: str | None = None, *, optional: bool = False
) -> Check:
    return _check(name, None, error.message, error.hint, applies_to, optional=optional)


def _tool(
    host: Host, name: str, package: str, use: str, applies_to: str | None = None, *, optional: bool = True
) -> Check:
    found = host.which(name)
    fix = f"Install it: `sudo apt install {package}` on Debian and Ubuntu."
    return _check(f"tool:{name}", found, f"Not on PATH. {use}", fix, applies_to, optional=optional)


async def _check_sdp(host: Host) -> list[Check]:
    sdp: Sdp | None = None
    try:
        sdp = await require_sdp(host)
        found = _check("qnx_sdp", f"QNX_HOST={sdp.host_dir} QNX_TARGET={sdp.target_dir}", "", "", QNX)
    except WorkbenchError as error:
        found = _refused("qnx_sdp", error, QNX)
    lack, fix = "The SDP has none.", "Install it with the QNX Software Center."
    if sdp is None:
        lack, fix = "It comes with the SDP.", "See qnx_sdp."

    def tool(name: str, applies_to: str, *, optional: bool = False) -> Check:
        return _check(f"tool:{name}", sdp and sdp.tool(name), lack, fix, applies_to, optional=optional)

    # Stock gdb reads a QNX core once the workbench has translated it.
    has_stock_gdb = bool((await toolchain.find_toolbox(host, "x86_64")).debuggers)
    return [
        found,
        tool("qcc", QNX),
        tool("mkqnximage", QEMU),
        tool("ntox86_64-gdb", QNX, optional=has_stock_gdb),
        tool("ntoaarch64-gdb", QNX, optional=True),
        _tool(host, "make", "make", "Projects with a Makefile need it."),
        _tool(host, "cmake", "cmake", "CMake projects need it."),
        _tool(host, "meson", "meson", "Meson projects need it."),
        _tool(host, "ninja", "ninja-build", "Meson projects need it."),
        _tool(host, "autoreconf", "autoconf", _FOR_AUTOTOOLS),
        _tool(host, "automake", "automake", _FOR_AUTOTOOLS),
        _tool(host, "libtoolize", "libtool", _FOR_AUTOTOOLS),
        _tool(host, "pkg-config", "pkgconf", "Many Meson and autotools projects find libraries with it."),
    ]


async def _check_release(host: Host, release: str) -> Check:
    """Checks for an SDP for a target's release. No target is named, since some are hidden from agents."""
    name = f"qnx_sdp:{release}"
    try:
        compiler = (await qnx_toolchain.find_toolchain(host, "x86_64", release)).cc[0]
    except WorkbenchError as error:
        return _refused(name, error, QNX)
    return _check(name, f"Targets with QNX {release} are built by {compiler}", "", "", QNX)


async def _check_linux_tools(host: Host) -> list[Check]:
    checks = []
    for arch in get_args(Arch):
        foreign = cpu_name(arch) != os.uname().machine
        compiler = f"tool:{cpu_name(arch)}-linux-gnu-gcc" if foreign else "tool:gcc"
        try:
            found = (await toolchain.find_toolchain(host, arch)).cc[0]
            checks.append(_check(compiler, found, "", "", LINUX, optional=foreign))
        except WorkbenchError as error:
            checks.append(_refused(compiler, error, LINUX, optional=foreign))
        gdb = "gdb-multiarch" if foreign else "gdb"
        programs = [found.program for found in (await toolchain.find_toolbox(host, arch)).debuggers]
        lack = f"Not on PATH. Crash reports for {arch} need it, unless the SDP has a gdb."
        fix = f"Install it: `sudo apt install {gdb}` on Debian and Ubuntu."
        checks.append(_check(f"tool:{gdb}", " ".join(programs), lack, fix, LINUX, optional=foreign))
    lack = "Not on PATH. Attaching to a process on `local` needs it, as does a Linux target that has none."
    fix = "Install it: `sudo apt install gdbserver` on Debian and Ubuntu."
    checks.append(_check("tool:gdbserver", host.which("gdbserver") or "", lack, fix, LINUX, optional=True))
    return [*checks, await _check_faults()]


async def _check_faults() -> Check:
    guest = "Inject faults in a Linux guest instead: `qnx-workbench target create try --os linux`."
    tried = await run_command([sys.executable, "-I", "-S", namespaces.__file__], timeout_s=10)
    if not tried.ok:
        lack = tried.complaint
        fix = f"{guest} Or run as root; a container also needs --cap-add SYS_ADMIN."
    elif not os.access(FUSE_DEVICE, os.R_OK | os.W_OK):
        lack = f"{FUSE_DEVICE} cannot be opened"
        fix = f"{guest} Or run `sudo modprobe fuse`, or give the container that device."
    else:
        found = f"{FUSE_DEVICE} can be opened, and a private mount namespace can be made"
        return _check("fuse", found, "", "", LINUX, optional=True)
    lack += ", so faults cannot be injected on `local`."
    return _check("fuse", None, lack, fix, LINUX, optional=True)


def _check_qemu(host: Host) -> Iterator[Check]:
    try:
        usable = "kvm" in qemu.accelerators(host, "x86_64") + qemu.accelerators(host, "aarch64le")
        found = usable and os.access(qemu.KVM_DEVICE, os.R_OK | os.W_OK) and "/dev/kvm is tried first"
        lack = "KVM is off or cannot be opened, so guests are emulated, which is slower."
        fix = f"Join the kvm group (`sudo usermod -aG kvm $USER`), and unset {ACCELERATOR_VARIABLE}."
        yield _check("kvm", found, lack, fix, QEMU, optional=True)
    except WorkbenchError as error:
        yield _refused("kvm", error, QEMU)
    for name, package in qemu.PACKAGES.items():
        yield _tool(host, name, package, "Virtual targets need it.", QEMU, optional="aarch64" in name)
    try:
        guest_packages.require_apt(host)
        yield _check("linux_guest", "apt is here to fetch its packages", "", "", QEMU, optional=True)
    except WorkbenchError as error:
        yield _refused("linux_guest", error, QEMU, optional=True)
    leases = host.configuration.dhcp_leases
    lack = f"{leases} cannot be read. Only a guest that `mkqnximage --run` started has a lease."
    fix = "Nothing, unless you adopt such a guest: then name libvirt's file in QNX_MCP_DHCP_LEASES."
    yield _check("dhcp_leases", os.access(leases, os.R_OK) and leases, lack, fix, QEMU, optional=True)


async def _check_ssh(host: Host, targets: Registry) -> list[Check]:
    keyring = (await targets.dialer()).keyring
    # A new virtual target gets a key of its own, unless the user has named one.
    optional = not host.configuration.ssh_key
    try:
        await keyring.public_key(None)
        found = ", ".join(map(str, keyring.usual_files())) or "ssh-agent has one"
        key = _check("ssh_key", found, "", "", optional=optional)
    except WorkbenchError as error:
        key = _refused("ssh_key", error, optional=optional)
    own = "The workbench has its own SSH client; this is for you."
    no_hosts = "QNX_MCP_SSH_HOSTS is not set, so only you can add boards"
    for_images = "mkqnximage makes host keys with it."
    return [
        _tool(host, "ssh", "openssh-client", own),
        _tool(host, "scp", "openssh-client", own),
        _tool(host, "ssh-keygen", "openssh-client", for_images, QEMU, optional=False),
        key,
        _check("ssh_hosts", ", ".join(host.configuration.ssh_hosts) or no_hosts, "", ""),
    ]


def _check_settings(host: Host, allowlist: Sequence[str]) -> Iterator[Check]:
    lack = "None is set, so agents can act only while a person has the screen open to approve."
    fix = "Open `qnx-workbench`, or allow targets with --allow GLOB or QNX_MCP_ALLOW_TARGETS."
    yield _check("allowlist", ", ".join(allowlist), lack, fix, optional=True)
    yield _check_folder("targets_dir", host.locations.targets, "QNX_MCP_TARGETS_DIR")
    yield _check_folder("state_dir", host.locations.state, "QNX_MCP_STATE_DIR")
    roots = host.configuration.remote_binary_roots
    relative = [root for root in roots if not root.startswith("/")]
    found = not relative and (":".join(roots) or "empty, so every remote_binary is refused")
    fix = "Write QNX_MCP_REMOTE_BINARY_ROOTS as absolute paths with colons between them."
    yield _check("remote_binary_roots", found, f"{', '.join(relative)} is not absolute.", fix)
    absent = ", ".join(str(root) for root in host.workspace.roots if not root.is_dir())
    found = not absent and ":".join(map(str, host.workspace.roots))
    yield _check("workspace", found, f"{absent} is not a directory.", "Correct QNX_MCP_WORKSPACE.")
    try:
        identity = run_as(host.configuration)
        who = "programs run as {}:{}".format(*identity) if identity else "programs run as the login user"
        yield _check("program_identity", who, "", "")
    except WorkbenchError as error:
        yield _refused("program_identity", error)


def _check_folder(name: str, folder: Path, variable: str) -> Check:
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    fix = f"Correct that, or name another directory in {variable}."
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        return _check(name, None, f"{existing} is not a directory that you can write to.", fix)
    free = shutil.disk_usage(existing).free
    return _check(name, free >= MIN_FREE_BYTES and folder, f"{folder} has only {free >> 20} MiB free.", fix)
