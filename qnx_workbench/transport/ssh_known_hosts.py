"""What the person's known_hosts files say of a server."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from qnx_workbench.transport.endpoint import Endpoint
from qnx_workbench.transport.ssh_keys import public_line
from qnx_workbench.transport.ssh_library import asyncssh


@dataclass(frozen=True)
class KnownHost:
    """The public key lines that known_hosts has for one server."""

    keys: tuple[str, ...] = ()
    authorities: tuple[str, ...] = ()
    revoked: tuple[str, ...] = ()
    keys_of_any_port: tuple[str, ...] = ()
    """ssh accepts a key that is listed without the port, but takes no other key there as a change."""

    @property
    def trusted_keys(self) -> tuple[str, ...]:
        return tuple(key for key in self.keys or self.keys_of_any_port if key not in self.revoked)

    def judge(self, key: str, authority: str | None) -> Literal["matches", "differs", "absent"]:
        """Compares `key` with what is known. An `authority` has signed a valid certificate for it."""
        if key in self.revoked or authority in self.revoked:
            return "differs"
        if key in self.trusted_keys or authority in self.authorities:
            return "matches"
        return "differs" if any(known.split()[0] == key.split()[0] for known in self.keys) else "absent"


def read_known_host(server: Endpoint) -> KnownHost:
    """Reads the known_hosts files, which blocks. A server outside the person's configuration has none."""
    if not (settings := server.settings):
        return KnownHost()
    lines: list[str] = []
    for path in settings.known_hosts_files:
        with contextlib.suppress(OSError):
            lines += Path(path).read_text(encoding="utf-8-sig", errors="replace").splitlines()
    name = settings.host_key_alias or server.host
    keys, authorities, revoked = _look_up(lines, name)
    if settings.host_key_alias or server.port == 22:
        return KnownHost(keys, authorities, revoked)
    at_port = _look_up(lines, f"[{name}]:{server.port}")
    return KnownHost(at_port[0], at_port[1] or authorities, at_port[2] + revoked, keys)


def _look_up(lines: list[str], name: str) -> list[tuple[str, ...]]:
    found: list[tuple[str, ...]] = [(), (), ()]
    # Line by line, since asyncssh refuses a whole file for one line that ssh would skip.
    for line in lines:
        with contextlib.suppress(ValueError):
            matched = asyncssh.import_known_hosts(line).match(name, "", None)
            for kind, keys in enumerate(matched[:3]):
                found[kind] += tuple(public_line(key.public_data) for key in keys)
    return found
