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
from qnx_workbench.model.targets import FINGERPRINT_PATTERN, USER_PATTERN
from qnx_workbench.model.wire import from_wire
from qnx_workbench.platforms.qnx.images import directory as layout
from qnx_workbench.targets.addresses import check_host
from qnx_workbench.targets.guests import SSH_PORT, MachineFolder
from qnx_workbench.targets.records import TargetRecord, refuse_link
from qnx_workbench.transport.endpoint import fingerprint_of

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
    """Returns a record for a mkqnximage directory, which is only read."""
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


class DiscoveredTargets:
    """qnx-mcp's boards, and the mkqnximage directories in the targets directory or in qnx-mcp's."""

    def __init__(self, host: Host) -> None:
        theirs, named = host.locations.home / ".qnx-mcp", host.configuration
        self._host = host
        self._targets = named.targets_dir or theirs / "targets"
        self._state = named.state_dir or theirs / "state"

    def names(self) -> list[str]:
        options = (path for root in self._image_roots() for path in root.glob(f"*/{layout.OPTIONS_FILE}"))
        images = filter(self._find_image, {path.parent.parent.name for path in options})
        return [*images, *(path.parent.name for path in self._targets.glob(f"*/{REGISTRATION}"))]

    def load(self, name: str) -> TargetRecord | None:
        path = self._targets / name / REGISTRATION
        if not path.is_file():
            directory = self._find_image(name)
            return describe_image(self._host, name, directory) if directory else None
        refuse_link(path.parent)
        refuse_link(path)
        try:
            with path.open("rb") as file:
                return self._convert(name, json.loads(file.read(MAX_FILE_BYTES)))
        except (OSError, ValueError, AttributeError, WorkbenchError) as error:
            message = f"{path} is not a qnx-mcp registration: {' '.join(str(error).split())[:200]}."
            raise WorkbenchError("config_error", message, "Delete it, and add the target again.") from error

    def delete_board(self, name: str) -> None:
        if not (self._targets / name).is_symlink():
            with contextlib.suppress(OSError):
                (self._targets / name / REGISTRATION).unlink()
                (self._targets / name).rmdir()

    def hide_image(self, name: str) -> None:
        """Stops finding one of qnx-mcp's images, which is never deleted from here and would come back."""
        if self._find_image(name):
            write_atomically(self._forgotten_mark(name), b"")

    def _image_roots(self) -> list[Path]:
        own = self._host.locations.targets.resolve()
        return [own] if self._host.configuration.targets_dir else [own, self._targets]

    def _find_image(self, name: str) -> Path | None:
        roots = self._image_roots()
        for root in roots[:1] if self._forgotten_mark(name).exists() else roots:
            if not (root / name).is_symlink() and (root / name / layout.OPTIONS_FILE).is_file():
                return (root / name).resolve()
        return None

    def _forgotten_mark(self, name: str) -> Path:
        return MachineFolder.named(self._host.locations.targets, name).path.with_suffix(".forgotten")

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
