"""Finds QEMU on the host, and makes the command line that starts a guest."""

import os
import socket
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.host.commands import run_command
from qnx_workbench.host.configuration import BadSetting
from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import Arch
from qnx_workbench.platforms.images import Hardware
from qnx_workbench.platforms.systems import SYSTEMS
from qnx_workbench.targets.guests import MONITOR_SOCKET, SERIAL_SOCKET, MachineFolder
from qnx_workbench.targets.records import TargetRecord

LOOPBACK = "127.0.0.1"
QEMU_TIMEOUT_S = 60
KVM_DEVICE = Path("/dev/kvm")
EMULATORS: dict[Arch, str] = {"x86_64": "qemu-system-x86_64", "aarch64le": "qemu-system-aarch64"}
PACKAGES = {
    "qemu-system-x86_64": "qemu-system-x86",
    "qemu-system-aarch64": "qemu-system-arm",
    "qemu-img": "qemu-utils",
}


@dataclass(frozen=True, slots=True)
class Processor:
    """How a guest is run. A snapshot loads only on the one that it was saved on."""

    board: str
    accelerator: str
    cpu: str


def hardware_of(record: TargetRecord) -> Hardware:
    assert record.directory and record.arch
    return SYSTEMS[record.os].images.hardware(Path(record.directory), record.arch, record.release)


def find_tool(host: Host, name: str) -> str:
    if path := host.which(name):
        return path
    hint = f"Install it: `sudo apt install {PACKAGES[name]}` on Debian and Ubuntu."
    raise WorkbenchError("tool_missing", f"{name} is not on PATH.", hint)


def accelerators(host: Host, arch: Arch) -> tuple[str, ...]:
    """Returns the accelerators that are worth trying, the fastest first."""
    chosen = host.configuration.accelerator
    if isinstance(chosen, BadSetting):
        raise chosen.error()
    if chosen != "auto":
        return (chosen,)
    native = arch.startswith(os.uname().machine) and os.access(KVM_DEVICE, os.R_OK | os.W_OK)
    return ("kvm", "tcg") if native else ("tcg",)


async def choose_processors(host: Host, arch: Arch, hardware: Hardware) -> list[Processor]:
    """Returns the ways to run the guest, in the order to try them."""
    board = hardware.boards[0]
    if len(hardware.boards) > 1:
        argv = [find_tool(host, EMULATORS[arch]), "-machine", "help"]
        known = (await run_command(argv, timeout_s=QEMU_TIMEOUT_S, env=host.environment)).text.split()
        board = next((name for name in hardware.boards if name in known), hardware.boards[-1])
    cpus = {"kvm": hardware.kvm_cpus, "tcg": (hardware.emulated_cpu,)}
    return [Processor(board, accel, cpu) for accel in accelerators(host, arch) for cpu in cpus[accel]]


def choose_port(preferred: int | None) -> int:
    """Returns a free port on loopback: the one that the target had, where possible."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, preferred or 0))
        except OSError:
            probe.bind((LOOPBACK, 0))
        port: int = probe.getsockname()[1]
        return port


def machine_arguments(
    hardware: Hardware,
    processor: Processor,
    *,
    ram: str,
    cpus: int,
    ssh_port: int | None,
    mac: str | None = None,
    overlay: Path | None = None,
) -> list[str]:
    """Describes the guest's hardware. With no `ssh_port` it has no network. An `overlay` takes its writes."""
    arguments = [
        "-machine", processor.board, "-accel", processor.accelerator, "-cpu", processor.cpu,
        "-smp", str(cpus), "-m", ram, "-display", "none", "-monitor", "none",
        "-kernel", str(hardware.kernel),
        *(["-initrd", str(hardware.initrd)] if hardware.initrd else []),
        *hardware.arguments,
    ]  # fmt: skip
    # Memory-mapped devices take their addresses in order, and QNX expects disk, network, entropy.
    mapped = hardware.bus == "device"
    if hardware.disk:
        file = f"{_escape(overlay)},format=qcow2" if overlay else f"{_escape(hardware.disk)},format=raw"
        arguments += ["-drive", f"file={file},if={'none' if mapped else 'ide'},id=drv0"]
        arguments += ["-device", "virtio-blk-device,drive=drv0"] if mapped else []
    elif overlay:
        arguments += ["-drive", f"file={_escape(overlay)},format=qcow2,if=none,id=snapshots"]
    card = "virtio-net-device" if mapped else f"{hardware.network_card},romfile="
    if ssh_port:
        arguments += ["-netdev", f"user,id=net0,hostfwd=tcp:{LOOPBACK}:{ssh_port}-:22"]
        arguments += ["-device", f"{card},netdev=net0" + (f",mac={mac}" if mac else "")]
    else:
        arguments += ["-nic", "none", *(["-device", card] if mapped else [])]
    entropy = "rng-random,filename=/dev/urandom,id=rng0"
    return [*arguments, "-object", entropy, "-device", f"virtio-rng-{hardware.bus},rng=rng0"]


def daemon_arguments(folder: MachineFolder) -> list[str]:
    """Makes a QEMU outlive the workbench. Start it in `folder`, as its sockets' paths must be short."""
    serial = f"socket,id=serial,path={SERIAL_SOCKET},server=on,wait=off"
    return [
        "-chardev", f"{serial},logfile={_escape(folder.console_log)},logappend=on",
        "-serial", "chardev:serial",
        "-qmp", f"unix:{MONITOR_SOCKET},server=on,wait=off",
        "-D", folder.qemu_log.name,
        "-pidfile", str(folder.pid_file),
        "-daemonize",
    ]  # fmt: skip


def _escape(path: Path) -> str:
    return str(path).replace(",", ",,")
