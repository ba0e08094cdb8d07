"""The kernel and the initramfs that every Linux guest of one architecture shares, made once and cached."""

import asyncio
import contextlib
import fcntl
import platform
import re
import shutil
from pathlib import Path

from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import discard_tree, make_private_directory
from qnx_workbench.host.text_files import open_unpacked
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import Arch
from qnx_workbench.platforms.images import BuildLog
from qnx_workbench.platforms.linux.guest.archive import Initramfs
from qnx_workbench.platforms.linux.guest.packages import APT_TIMEOUT_S, fetch_packages, require_apt

# Raise this when the base's contents change, so that cached ones are made again.
BASE_VERSION = 2
MAX_MODULE_BYTES = 64 << 20
KERNEL = "vmlinuz"
ARCHIVE = "base.cpio"
# Those that the kernel has built in are simply not found.
MODULES = ("virtio_pci", "virtio_mmio", "virtio_net", "virtio_rng", "virtio_blk", "fuse", "cuse")
_PROGRAMS = ("busybox", "dropbear", "sftp-server", "gdbserver")
_PROGRAM_FOLDERS = ("usr/bin", "bin", "usr/sbin", "usr/lib/openssh")


def base_folder(host: Host, arch: Arch) -> Path:
    """Returns the base's folder, named for the host's release: its programs need a C library as new."""
    release: dict[str, str] = {}
    with contextlib.suppress(OSError):
        release = platform.freedesktop_os_release()
    name = f"{release.get('ID', 'linux')}-{release.get('VERSION_ID', 'rolling')}-{arch}-v{BASE_VERSION}"
    return host.locations.cache / "linux-guest" / name


async def ensure_base(host: Host, arch: Arch, log: BuildLog) -> Path:
    """Returns the folder that holds KERNEL and ARCHIVE, and makes them first if need be."""
    folder = base_folder(host, arch)
    if _is_whole(folder):
        return folder
    require_apt(host)
    with (make_private_directory(folder.parent) / f"{folder.name}.lock").open("ab") as lock:
        await _wait_for(lock.fileno())
        if not _is_whole(folder):
            work = folder.with_name(f"{folder.name}.partial")
            try:
                for stale in (work, folder):
                    await asyncio.to_thread(discard_tree, stale)
                tree = await fetch_packages(host, arch, make_private_directory(work), log)
                await asyncio.to_thread(_pack, tree, make_private_directory(work / "base"))
                (work / "base").rename(folder)
            finally:
                await asyncio.to_thread(discard_tree, work)
    return folder


def _is_whole(folder: Path) -> bool:
    return (folder / KERNEL).is_file() and (folder / ARCHIVE).is_file()


async def _wait_for(lock: int) -> None:
    for attempt in range(APT_TIMEOUT_S * 5):
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if attempt == 0:
            report_progress("Waiting for another download of the Linux guest")
        await asyncio.sleep(0.2)
    message = f"Another download of the Linux guest has not ended in {APT_TIMEOUT_S} s."
    raise WorkbenchError("timeout", message, "Check the network, and try again.")


def _read_modules(tree: Path) -> dict[str, bytes]:
    """Returns MODULES and what they depend on, unpacked, in an order in which they can be loaded."""
    available = {path.name.partition(".")[0].replace("-", "_"): path for path in tree.rglob("*.ko*")}
    ordered: dict[str, bytes] = {}

    def visit(name: str) -> None:
        if path := available.pop(name.replace("-", "_"), None):
            with open_unpacked(path) as (file, _):
                content = file.read(MAX_MODULE_BYTES)
                if file.read(1):
                    raise _incomplete(f"a readable {path.name}")
            if depends := re.search(rb"\0depends=([\w,-]+)\0", content):
                for other in depends[1].decode().split(","):
                    visit(other)
            ordered[name] = content

    for name in MODULES:
        visit(name)
    return ordered


def _pack(tree: Path, into: Path) -> None:
    kernels = [*tree.glob("boot/vmlinuz-*"), *tree.glob("usr/lib/modules/*/vmlinuz")]
    if not kernels:
        raise _incomplete("a kernel")
    shutil.copyfile(kernels[0], into / KERNEL)
    archive = Initramfs()
    archive.add_character_device("dev/console", 5, 1)
    for name in _PROGRAMS:
        places = (tree / folder / name for folder in _PROGRAM_FOLDERS)
        if not (program := next((place for place in places if place.is_file()), None)):
            raise _incomplete(name)
        archive.add_file(f"usr/bin/{name}", program.read_bytes(), 0o755)
    # Releases differ in which side of the /usr merge a file is on. Here every side is the same place.
    for link in ("bin", "sbin", "usr/sbin"):
        archive.add_link(link, "/usr/bin")
    for link in ("lib", "lib64"):
        archive.add_link(link, "/usr/lib")
    archive.add_link("usr/lib/sftp-server", "/usr/bin/sftp-server")
    for library in (*tree.glob("lib/*-linux-gnu/*.so*"), *tree.glob("usr/lib/*-linux-gnu/*.so*")):
        path = f"usr/lib/{library.parent.name}/{library.name}"
        if library.is_symlink():
            archive.add_link(path, library.readlink().name)
        else:
            archive.add_file(path, library.read_bytes(), 0o755)
        if library.name.startswith("ld-linux"):
            archive.add_link(f"usr/lib/{library.name}", f"/{path}")
    for position, (name, content) in enumerate(_read_modules(tree).items()):
        archive.add_file(f"usr/lib/modules/{position:02}-{name}.ko", content)
    (into / ARCHIVE).write_bytes(archive.finish())


def _incomplete(what: str) -> WorkbenchError:
    hint = "This release lays its packages out in a way that the workbench does not know. Please report it."
    return WorkbenchError("build_failed", f"The Linux guest's packages do not hold {what}.", hint)
