"""One attempt to log in to a server: the algorithms and keys that it offers, and how far it got."""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import Any

from qnx_workbench.transport.endpoint import Endpoint, fingerprint_of
from qnx_workbench.transport.ssh_keys import public_line
from qnx_workbench.transport.ssh_known_hosts import KnownHost
from qnx_workbench.transport.ssh_library import asyncssh

# One family for each key that a server may have, in the order in which OpenSSH's client prefers them.
_KEY_FAMILIES = (
    ("ssh-ed25519",),
    ("ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521"),
    ("rsa-sha2-512", "rsa-sha2-256", "ssh-rsa"),
)
_FASTEST_CIPHER = "aes128-gcm@openssh.com"

Family = tuple[str, ...]


class Handshake(asyncssh.SSHClient):
    """Offers `keys` to a server whose key is among `pins`, or that `known` vouches for, and to no other."""

    def __init__(
        self, pins: Sequence[str], known: KnownHost, keys: Sequence[asyncssh.SSHKeyPair], timeout_s: float
    ) -> None:
        self._fingerprints = set(map(fingerprint_of, pins))
        self._known = known
        self._keys = keys
        self._timeout_s = timeout_s
        self.deadline: asyncio.Timeout
        self.reached = False
        self.trusted = False
        self.host_key: str | None = None
        self.authority: str | None = None
        """The signer of the host's certificate. That certificate was valid if `host_key` is set."""
        self.offered = 0

    def connection_made(self, conn: asyncssh.SSHClientConnection) -> None:
        self._connection = conn
        self.reached = True
        with contextlib.suppress(RuntimeError):  # The deadline has just passed.
            self.deadline.reschedule(asyncio.get_running_loop().time() + self._timeout_s)

    def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        self.authority = None
        return self._judge(key)

    def validate_host_ca_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        """Notes the signer. asyncssh shows the certified key only later, so `begin_auth` judges it."""
        self.authority = public_line(key.public_data)
        return True

    def begin_auth(self, username: str) -> None:
        key = self._connection.get_server_host_key()
        if not (key and self._judge(key)):
            raise asyncssh.HostKeyNotVerifiable("Host key is not trusted")

    def public_key_auth_requested(self) -> asyncssh.SSHKeyPair | None:
        if not self.trusted or self.offered == len(self._keys):
            return None
        self.offered += 1
        return self._keys[self.offered - 1]

    def _judge(self, key: asyncssh.SSHKey) -> bool:
        self.host_key = line = public_line(key.public_data)
        pinned = fingerprint_of(line) in self._fingerprints and line not in self._known.revoked
        self.trusted = pinned or self._known.judge(line, self.authority) == "matches"
        return self.trusted


def key_families(server: Endpoint) -> list[Family]:
    """Returns the families of host key to ask for, those of a pinned key first."""
    families: list[Family] = list(_KEY_FAMILIES)
    if "ssh-dss" in _enabled(server, "hostkeyalgorithms", asyncssh.public_key.get_public_key_algs()):
        families.append(("ssh-dss",))
    return sorted(families, key={pin.split()[0] for pin in server.host_keys}.isdisjoint)


def host_key_algorithms(families: Sequence[Family], *, certificates_first: bool) -> list[str]:
    plain = [algorithm for family in families for algorithm in family]
    certified = [f"{algorithm}-cert-v01@openssh.com" for algorithm in plain]
    certified = [name for name in certified if name.encode() in asyncssh.public_key.get_certificate_algs()]
    return certified + plain if certificates_first else plain + certified


def algorithm_options(server: Endpoint) -> dict[str, Any]:
    """Returns options that offer the person's configured algorithms before (`^`) asyncssh's defaults."""
    ciphers = [_FASTEST_CIPHER, *_enabled(server, "ciphers", asyncssh.encryption.get_encryption_algs())]
    options: dict[str, Any] = {"encryption_algs": f"^{','.join(ciphers)}", "compression_algs": ["none"]}
    for argument, option, supported in (
        ("kex_algs", "kexalgorithms", asyncssh.kex.get_kex_algs()),
        ("mac_algs", "macs", asyncssh.mac.get_mac_algs()),
        ("signature_algs", "pubkeyacceptedalgorithms", asyncssh.public_key.get_public_key_algs()),
    ):
        if enabled := _enabled(server, option, supported):
            options[argument] = f"^{','.join(enabled)}"
    return options


def _enabled(server: Endpoint, option: str, supported: Sequence[bytes]) -> list[str]:
    named = server.settings.algorithms.get(option, ()) if server.settings else ()
    return [name for name in named if name.encode() in supported]
