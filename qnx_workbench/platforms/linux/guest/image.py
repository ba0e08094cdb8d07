"""A small Linux guest: a kernel, BusyBox and Dropbear, all in memory."""

import asyncio
import shutil
from pathlib import Path

from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.model.targets import Arch
from qnx_workbench.platforms import images
from qnx_workbench.platforms.images import BuildLog, BuiltImage, Hardware, ImageRequest, OneProgram, Symptom
from qnx_workbench.platforms.linux.guest.archive import Initramfs
from qnx_workbench.platforms.linux.guest.base import ARCHIVE, KERNEL, ensure_base

INITRAMFS = "initramfs.cpio"
ORDINARY_USER = "user"
ORDINARY_UID = 1000

_INIT = """\
#!/bin/busybox sh
/bin/busybox --install -s /usr/bin
export PATH=/usr/bin HOME=/root TERM=dumb
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
ln -s /proc/self/fd /dev/fd
for module in /usr/lib/modules/*.ko; do insmod "$module"; done
chmod 666 /dev/fuse
ifconfig lo 127.0.0.1
. /etc/start
"""
# QEMU's user network gives every guest these addresses.
_SERVE = """\
hostname -F /etc/hostname
ifconfig eth0 10.0.2.15 netmask 255.255.255.0 && route add default gw 10.0.2.2
dropbear -s -r /etc/dropbear/host_key -p 22 -W 1048576 || echo "dropbear did not start"
echo "Startup complete"
exec init
"""
# With `max`, an aarch64 guest spends most of its boot emulating pointer authentication.
_MACHINES = {"x86_64": ("q35", "max", "ttyS0"), "aarch64le": ("virt", "cortex-a72", "ttyAMA0")}
_SYMPTOMS = (
    Symptom(
        r"Out of memory|deadlocked on memory|Initramfs unpacking failed|initrd is too large",
        "The guest ran out of memory",
        "Create it with more `ram`: 256M is enough.",
    ),
    Symptom(
        r"Kernel panic",
        "The kernel stopped",
        "Give it at least 256M of `ram`, or try software emulation with QNX_WORKBENCH_ACCEL=tcg.",
        blames_cpu=True,
    ),
    Symptom(
        r"SIOC\w+: No such device|dropbear did not start",
        "The guest's network or its SSH server did not start",
        "Delete linux-guest in the workbench's cache folder, and create the target again.",
    ),
)


class LinuxGuests:
    symptoms: tuple[Symptom, ...] = _SYMPTOMS
    booted_pattern = "^Startup complete"
    booting_pattern: str | None = None

    async def check(self, host: Host, request: ImageRequest) -> None:
        images.check_options(request.options, {"--hostname": images.HOSTNAME_PATTERN})

    async def build(
        self, host: Host, directory: Path, request: ImageRequest, public_key: Path, log: BuildLog
    ) -> BuiltImage:
        base = await ensure_base(host, request.arch, log)
        own = start_archive(_SERVE)
        own.add_file("etc/hostname", [request.name, *request.options][-1].removeprefix("--hostname=") + "\n")
        own.add_file("etc/resolv.conf", "nameserver 10.0.2.3\n")
        own.add_file("etc/inittab", "::respawn:-/bin/cttyhack /bin/sh -l\n")
        host_key = await asyncio.to_thread(add_logins, own, public_key.read_text())
        await asyncio.to_thread(assemble, base, own, directory)
        return BuiltImage(host_keys=(host_key,))

    async def prepare_once(self, host: Host, directory: Path, program: OneProgram) -> None:
        if program.template:
            raise invalid_argument("template", "is for QNX images only", "Leave it out for a Linux program.")

    async def build_once(self, host: Host, directory: Path, program: OneProgram, log: BuildLog) -> None:
        base = await ensure_base(host, program.arch, log)
        own = start_archive(f"cd /tmp\n{program.script('/program')}exec sleep 86400\n")
        own.add_file("program", await asyncio.to_thread(program.path.read_bytes), 0o755)
        await asyncio.to_thread(assemble, base, own, directory)

    def hardware(self, directory: Path, arch: Arch, release: str | None = None) -> Hardware:
        board, cpu, console = _MACHINES[arch]
        return Hardware(
            boards=(board,),
            emulated_cpu=cpu,
            kvm_cpus=("host",),
            bus="pci",
            kernel=directory / KERNEL,
            initrd=directory / INITRAMFS,
            # On a busy host the kernel's check of the timer can fail for want of time alone.
            arguments=("-nodefaults", "-append", f"console={console} quiet no_timer_check"),
        )

    def clock_commands(self, now: float) -> tuple[tuple[str, ...], ...]:
        return (("date", "-u", "-s", f"@{round(now)}"),)


def start_archive(script: str) -> Initramfs:
    """Returns what a guest adds to the base. `script` runs as process 1 once the devices are there."""
    archive = Initramfs()
    archive.add_file("init", _INIT, 0o755)
    archive.add_file("etc/start", script)
    archive.add_file("etc/hosts", "127.0.0.1 localhost\n")
    for folder in ("proc", "sys", "var/run"):
        archive.add_directory(folder)
    for folder in ("tmp", "data", "var/tmp"):
        archive.add_directory(folder, 0o1777)
    return archive


def add_logins(archive: Initramfs, public_key: str) -> str:
    """Lets `public_key` in as root and as ORDINARY_USER. Returns the new host key's public line."""
    from qnx_workbench.transport.ssh_library import asyncssh  # Slow to import, and this runs off the loop.

    accounts = {"root": (0, "root"), ORDINARY_USER: (ORDINARY_UID, f"home/{ORDINARY_USER}")}
    passwd = group = ""
    for name, (uid, home) in accounts.items():
        passwd += f"{name}:*:{uid}:{uid}::/{home}:/bin/sh\n"
        group += f"{name}:*:{uid}:\n"
        archive.add_directory(home, 0o700, owner=uid)
        archive.add_directory(f"{home}/.ssh", 0o700, owner=uid)
        archive.add_file(f"{home}/.ssh/authorized_keys", public_key, 0o600, owner=uid)
    archive.add_file("etc/passwd", passwd)
    archive.add_file("etc/group", group)
    key = asyncssh.generate_private_key("ssh-ed25519")
    # Dropbear's format is two SSH strings: the algorithm, then the seed followed by the public half.
    secret = key.pyca_key.private_bytes_raw() + key.public_data[-32:]  # type: ignore[union-attr]
    strings = (len(part).to_bytes(4) + part for part in (b"ssh-ed25519", secret))
    archive.add_file("etc/dropbear/host_key", b"".join(strings), 0o600)
    return key.export_public_key().decode().strip()


def assemble(base: Path, own: Initramfs, directory: Path) -> None:
    """Writes a guest's kernel and initramfs. They are copies, so that the guest outlives the cache."""
    shutil.copyfile(base / KERNEL, directory / KERNEL)
    (directory / INITRAMFS).write_bytes((base / ARCHIVE).read_bytes() + own.finish())
