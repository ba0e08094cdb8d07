"""Finds the targets that other tools have set up, so that nobody need add them again.

These are mkqnximage's directories and qnx-mcp's boards. qnx-mcp keeps TARGETS/NAME/ssh-target.json, and the
pinned key in STATE/targets/NAME/known_hosts.
"""

import contextlib
import json
import re
from pathlib import Path
from typing import Any

from qnx_workbench.host.context import Host
from qnx_workbench.host.files import write_atomically
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import FINGERPRINT_PATTERN, LOCAL, NAME_PATTERN, USER_PATTERN
from qnx_workbench.model.wire import from_wire
from qnx_workbench.platforms.qnx.images import directory as layout
from qnx_workbench.targets.addresses import check_host
from qnx_workbench.targets.guests import SSH_PORT, MachineFolder
from qnx_workbench.targets.records import TargetRecord, refuse_link
from qnx_workbench.transport.endpoint import fingerprint_of

QNX_MCP_TARGETS = ".qnx-mcp/targets"
REGISTRATION = "ssh-target.json"
MAX_FILE_BYTES = 65536

_FIELDS = {
    "kind": "ssh",
    "arch": "x86_64|aarch64le",
    "port": "[1-9][0-9]{0,4}",
    "user": USER_PATTERN,
    "fingerprint": f"None|{FINGERPRINT_PATTERN}",
}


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


class QnxMcpBoards:
    def __init__(self, host: Host) -> None:
        theirs, named = host.locations.home / ".qnx-mcp", host.configuration
        self._targets = named.targets_dir or theirs / "targets"
        self._state = named.state_dir or theirs / "state"

    def names(self) -> list[str]:
        return [path.parent.name for path in self._targets.glob(f"*/{REGISTRATION}")]

    def load(self, name: str) -> TargetRecord | None:
        path = self._targets / name / REGISTRATION
        if not path.is_file():
            return None
        refuse_link(path.parent)
        refuse_link(path)
        try:
            with path.open("rb") as file:
                return self._convert(name, json.loads(file.read(MAX_FILE_BYTES)))
        except (OSError, ValueError, AttributeError, WorkbenchError) as error:
            message = f"{path} is not a qnx-mcp registration: {' '.join(str(error).split())[:200]}."
            raise WorkbenchError("config_error", message, "Delete it, and add the target again.") from error

    def delete(self, name: str) -> None:
        if not (self._targets / name).is_symlink():
            with contextlib.suppress(OSError):
                (self._targets / name / REGISTRATION).unlink()
                (self._targets / name).rmdir()

    def _convert(self, name: str, fields: dict[str, Any]) -> TargetRecord:
        fingerprint = fields.get("fingerprint")
        for field, pattern in _FIELDS.items():
            if not re.fullmatch(pattern, str(fields.get(field))):
                raise ValueError(f"its {field} cannot be {fields.get(field)!r}")
        if int(fields["port"]) > 65535:
            raise ValueError("its port is above 65535")
        pins = [pin for pin in self._pins(name) if fingerprint in (None, fingerprint_of(pin))]
        converted = {
            **{field: fields.get(field) for field in ("kind", "arch", "port", "user", "key")},
            "name": name,
            "os": "qnx",
            "host": check_host(str(fields.get("host", "")), "host"),
            "host_keys": pins or list(filter(None, [fingerprint])),
            "host_key_policy": "fingerprint" if fingerprint else "first_use" if pins else "unverifiable",
        }
        return from_wire(TargetRecord, converted)

    def _pins(self, name: str) -> list[str]:
        path = Path(self._state, "targets", name, "known_hosts")
        if not path.is_file():
            return []
        with path.open(errors="replace") as file:
            rows = [line.split() for line in file.read(MAX_FILE_BYTES).splitlines()]
        return [" ".join(row[1:3]) for row in rows if len(row) >= 3 and not row[0].startswith(("#", "@"))]
