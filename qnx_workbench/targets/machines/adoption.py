"""Images that the workbench did not build, and guests that it did not start."""

import re
import time
from dataclasses import replace
from pathlib import Path

from qnx_workbench.host.context import Host
from qnx_workbench.host.files import write_atomically
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import LOCAL, NAME_PATTERN
from qnx_workbench.platforms.qnx.images import directory as layout
from qnx_workbench.platforms.qnx.images.image import ask_for_address
from qnx_workbench.targets.machines.folder import MachineFolder
from qnx_workbench.targets.machines.identity import find_qemu
from qnx_workbench.targets.records import TargetRecord

QNX_MCP_TARGETS = ".qnx-mcp/targets"
SSH_PORT = 22
PINS_FIRST_KEY = "pins_first_key"


def describe_image(host: Host, name: str, directory: Path, *, bridged_port: int = SSH_PORT) -> TargetRecord:
    """A record for a mkqnximage directory, which is only read."""
    settings = layout.read_settings(directory)
    host_keys = layout.read_host_keys(directory)
    folder = MachineFolder.named(host.locations.targets, name)
    return TargetRecord(
        name=name,
        kind="qemu",
        os="qnx",
        arch=settings.arch,
        host_keys=host_keys,
        host_key_policy="image" if host_keys else "unverifiable",
        directory=str(directory),
        ram=settings.ram,
        cpus=settings.cpus,
        mac=settings.mac,
        machine={"folder": str(folder.path), "bridged_port": bridged_port},
    )


def discovered_names(host: Host) -> list[str]:
    """The mkqnximage directories in the targets directory, or in qnx-mcp's. They need no adopting."""
    found = (path for folder in _image_folders(host) for path in folder.glob(f"*/{layout.OPTIONS_FILE}"))
    names = {path.parent.parent.name for path in found} - {LOCAL}
    return sorted(name for name in names if re.fullmatch(NAME_PATTERN, name) and _find_image(host, name))


def discover(host: Host, name: str) -> TargetRecord | None:
    directory = _find_image(host, name)
    return describe_image(host, name, directory) if directory else None


def stop_discovering(host: Host, name: str) -> None:
    """For one of qnx-mcp's images, which is never deleted from here and would otherwise come back."""
    if _find_image(host, name):
        write_atomically(_forgotten_mark(host, name), b"")


def _image_folders(host: Host) -> list[Path]:
    own = host.locations.targets.resolve()
    return [own] if host.configuration.targets_dir else [own, host.locations.home / QNX_MCP_TARGETS]


def _find_image(host: Host, name: str) -> Path | None:
    folders = _image_folders(host)
    for folder in folders[:1] if _forgotten_mark(host, name).exists() else folders:
        if not (folder / name).is_symlink() and (folder / name / layout.OPTIONS_FILE).is_file():
            return (folder / name).resolve()
    return None


def _forgotten_mark(host: Host, name: str) -> Path:
    return MachineFolder.named(host.locations.targets, name).path.with_suffix(".forgotten")


async def locate(host: Host, record: TargetRecord) -> TargetRecord:
    """`record` with the address at which its guest is now."""
    qemu = find_qemu(record)
    if qemu is None:
        raise stopped(record.name)
    if qemu.ours:
        return record
    directory = Path(record.directory or "")
    leases = host.configuration.dhcp_leases
    leased = layout.read_leases(leases, record.mac, time.time()) if record.mac else []
    hint = "Wait for it to boot, or stop it and use target_start, which needs no bridge."
    try:
        address = leased[0] if leased else await ask_for_address(host, directory, record.release)
    except WorkbenchError as error:
        message = f"{record.name} has no lease in {leases}. {error.message}"
        raise WorkbenchError("target_down", message, hint) from error
    if address is None:
        raise WorkbenchError("target_down", f"{record.name} is on a bridge, and has no address yet.", hint)
    return with_image_keys(replace(record, host=address, port=record.machine.get("bridged_port", SSH_PORT)))


def with_image_keys(record: TargetRecord) -> TargetRecord:
    """The key files in the image's directory are the truth: its owner may have rebuilt it."""
    host_keys = layout.read_host_keys(Path(record.directory or ""))
    return replace(record, host_keys=host_keys, host_key_policy="image") if host_keys else record


def may_pin_first_key(record: TargetRecord) -> bool:
    """Whether the person asked for a login, and only the guest can answer: our own QEMU holds its port."""
    qemu = find_qemu(record) if record.machine.get(PINS_FIRST_KEY) else None
    return bool(qemu and qemu.ours)


def stopped(name: str) -> WorkbenchError:
    hint = f"Start it with target_start, or `qnx-workbench target start {name}`."
    return WorkbenchError("target_down", f"{name} is stopped.", hint)
