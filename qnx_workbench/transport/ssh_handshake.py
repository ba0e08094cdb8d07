"""One attempt to log in to a server: what it offers, how far it got, and in plain words why it failed."""

import asyncio
import contextlib
import os
import re
import socket
from collections.abc import Sequence
from typing import Any

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.transport.endpoint import Endpoint, fingerprint_of
from qnx_workbench.transport.ssh_keys import PassphraseNeeded, locked_key, public_line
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
_ALGORITHM_OPTIONS = {
    "key exchange": "KexAlgorithms",
    "encryption": "Ciphers",
    "MAC": "MACs",
    "host key": "HostKeyAlgorithms",
}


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


def mismatch(server: Endpoint, pins: Sequence[str], presented: str) -> WorkbenchError:
    expected, found = list(map(fingerprint_of, pins)), fingerprint_of(presented)
    return WorkbenchError(
        "host_key_mismatch",
        f"{server.address} presents the host key {found}, not {' or '.join(expected) or 'a certified one'}.",
        "Another machine may have this address. If the board was reflashed, check its new fingerprint on "
        "its console, then remove the target and add it again.",
        details={"expected": expected, "presented": found},
    )


def refused(server: Endpoint, offered: str, agent_note: str = "") -> WorkbenchError:
    hint = (
        "Check the user: stock QNX boards refuse root and take qnxuser. "
        "`qnx-workbench target add` can install a key with the password."
    )
    message = f"{server.address} refused {offered}. {agent_note}".rstrip()
    return WorkbenchError("ssh_failed", message, hint, details={"needs": "password"})


def is_refusal(error: BaseException) -> bool:
    too_many = isinstance(error, asyncssh.Error) and "too many authentication" in error.reason.lower()
    return too_many or isinstance(error, asyncssh.PermissionDenied)


def proxy_failed(server: Endpoint, error: Exception, complaint: str) -> WorkbenchError:
    cause = complaint or ("no answer in time" if isinstance(error, TimeoutError) else "it ended in silence")
    hint = "It runs in your home, with no terminal and the workbench's environment. Try it with `ssh -v`."
    return WorkbenchError("target_down", f"ProxyCommand did not reach {server.address}: {cause}", hint)


def explain(error: Exception, server: Endpoint, attempt: Handshake, timeout_s: float) -> WorkbenchError:
    if attempt.host_key and not attempt.trusted:
        return mismatch(server, server.host_keys, attempt.host_key)
    if isinstance(error, PassphraseNeeded):
        return locked_key(error.path, error.agent_note)
    if is_refusal(error):
        return refused(server, "the password")
    if isinstance(error, asyncssh.HostKeyNotVerifiable):
        message = f"{server.address} presents a host certificate that cannot be used: {error}."
        return WorkbenchError("ssh_failed", message, "Renew it, or let its sshd offer the plain key too.")
    if unshared := re.match(r"No matching (.+) algorithm found, sent .* received (.*)", str(error)):
        theirs = [name for name in unshared[2].split(",") if not name.startswith(("ext-info", "kex-strict"))]
        message = (
            f"No {unshared[1]} algorithm is shared with {server.address}, which has {', '.join(theirs)}."
        )
        hint = (
            f"Enable one for this host with `{_ALGORITHM_OPTIONS.get(unshared[1], 'Ciphers')} +NAME` in "
            "~/.ssh/config, and use `qnx-workbench target add`. If ssh already logs in, the workbench lacks "
            "that algorithm: enable another in the board's sshd_config."
        )
        return WorkbenchError("ssh_failed", message[:1000], hint)
    if isinstance(error, (asyncssh.KeyExchangeFailed, asyncssh.ProtocolError, ValueError)):
        message = f"SSH with {server.address} failed: {error}."
        return WorkbenchError("ssh_failed", message, "Check that this is an SSH port, with `ssh -v`.")
    if attempt.reached:
        what = "did not finish the login in time" if isinstance(error, TimeoutError) else "hung up"
        hint = (
            "It may be booting, or starved by a busy thread of high priority, or sshd may be penalising "
            "this address for failed logins. Try again in 15 s."
        )
        return WorkbenchError("target_down", f"{server.address} accepted the connection but {what}.", hint)
    hint = "Check its power, its network and its address, and that sshd is running."
    return WorkbenchError("target_down", f"Cannot reach {server.address}: {_reason(error, timeout_s)}.", hint)


def _reason(error: Exception, timeout_s: float) -> str:
    if isinstance(error, socket.gaierror):
        return "the name does not resolve"
    if isinstance(error, TimeoutError):
        return f"no answer in {timeout_s:g} s"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return str(error)
