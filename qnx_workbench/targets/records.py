"""What is stored about each target. Every workbench of a user shares these files."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from qnx_workbench.host.stored import StoredFormat, UnreadableFile
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.targets import NAME_PATTERN, Arch, HostKeyPolicy, Os, TargetKind
from qnx_workbench.model.wire import Json, from_wire, to_wire
from qnx_workbench.targets.addresses import Destination, for_storing
from qnx_workbench.transport.endpoint import Endpoint, fingerprint_of

MAX_RECORD_BYTES = 1024 * 1024
# mkqnximage refuses a directory that holds other files, so records stay beside the images, not in them.
OWN_FOLDER = ".workbench"


@dataclass(frozen=True, kw_only=True)
class TargetRecord:
    """How to reach a target, and for a virtual one how to run it."""

    name: str
    kind: TargetKind
    os: Os
    arch: Arch | None = None
    release: str | None = None
    """Of QNX, as last seen, so that a build can choose its SDP while the target is down."""
    host: str | None = None
    port: int = 22
    user: str = "root"
    key: str | None = None
    host_keys: tuple[str, ...] = ()
    """Public key lines or fingerprints, as in `Endpoint`."""
    host_key_policy: HostKeyPolicy | None = None
    jumps: tuple[Endpoint, ...] = ()
    added_as: Destination | None = None
    """Set by `target add` alone: the person's SSH configuration then applies, and is read at each login."""
    sudo: bool = False
    workspace: str | None = None
    """Where the target was added."""
    directory: str | None = None
    """A virtual target's image."""
    ram: str | None = None
    cpus: int | None = None
    mac: str | None = None
    machine: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else a virtual target needs to remember, as JSON values."""

    @property
    def route(self) -> tuple[Endpoint, ...]:
        """The jump hosts, then the target itself. Empty while it has no address."""
        if self.host is None:
            return ()
        own = Endpoint(host=self.host, port=self.port, user=self.user, key=self.key, host_keys=self.host_keys)
        # Settings can hold a command, so they come from ssh alone, whatever the file says.
        return (*(replace(jump, settings=None) for jump in self.jumps), own)

    def with_route(self, route: Sequence[Endpoint]) -> "TargetRecord":
        *jumps, own = map(for_storing, route)
        return replace(self, host=own.host, port=own.port, user=own.user, key=own.key, jumps=tuple(jumps))

    def is_same_login(self, other: "TargetRecord") -> bool:
        """Says whether one link serves both records. It outlasts changes to the SSH configuration."""
        if self.added_as:
            return (self.added_as, self.host_keys) == (other.added_as, other.host_keys)
        return self.route == other.route


def check_name(name: str, field_name: str = "name") -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        hint = "Start with a lowercase letter; then use up to 31 lowercase letters, digits, - and _."
        raise invalid_argument(field_name, f"{name!r} is not a target name", hint)


def name_taken(name: str) -> WorkbenchError:
    hint = "Choose another name, or remove that target first."
    return WorkbenchError("target_exists", f"There already is a target named {name}.", hint)


def refuse_link(path: Path) -> None:
    """Refuses a symbolic link, which could lead to somebody else's target."""
    if os.path.islink(path):
        hint = "Remove the link. `qnx-workbench target adopt` takes an image that lives elsewhere."
        raise WorkbenchError("target_not_allowed", f"{path} is a symbolic link.", hint)


def _parse(fields: Json) -> TargetRecord:
    record = from_wire(TargetRecord, fields | {"name": ""})
    for pin in (*record.host_keys, *(pin for jump in record.jumps for pin in jump.host_keys)):
        fingerprint_of(pin)
    return record


_FORMAT = StoredFormat(1, _parse, strict=True, max_bytes=MAX_RECORD_BYTES)


class RecordStore:
    def __init__(self, targets_directory: Path) -> None:
        self._targets = targets_directory
        self.folder = targets_directory / OWN_FOLDER

    def names(self) -> list[str]:
        return [path.stem for path in self.folder.glob("*.json")]

    def load(self, name: str) -> TargetRecord | None:
        """Returns the record, which takes its name from its file, so that a copied file is a new target."""
        path = self._path(name)
        try:
            record = _FORMAT.load(path)
        except UnreadableFile as error:
            message = f"{path} is not a readable target record: {error.strerror}."
            hint = "Correct the file, or delete it and add the target again."
            if error.newer_version:
                message = f"{path} was written by a newer qnx-workbench (format {error.newer_version})."
                hint = "Upgrade qnx-workbench. The file is untouched."
            raise WorkbenchError("config_error", message, hint) from error
        return record and replace(record, name=name)

    def save(self, record: TargetRecord) -> None:
        path = self._path(record.name)
        try:
            _FORMAT.save(path, to_wire(record), indent=2)
        except OSError as error:
            hint = "Free some space, or point QNX_MCP_TARGETS_DIR at a writable directory."
            raise WorkbenchError("config_error", f"Cannot write {path}: {error.strerror}.", hint) from error

    def delete(self, name: str) -> None:
        self._path(name).unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        check_name(name)
        refuse_link(self._targets / name)
        refuse_link(path := self.folder / f"{name}.json")
        return path
