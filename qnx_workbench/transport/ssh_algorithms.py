"""The algorithms to offer a server: those that the person's configuration enables, then asyncssh's own."""

from collections.abc import Sequence
from typing import Any

from qnx_workbench.transport.endpoint import Endpoint
from qnx_workbench.transport.ssh_library import (
    get_certificate_algs,
    get_encryption_algs,
    get_kex_algs,
    get_mac_algs,
    get_public_key_algs,
)

# One family for each key that a server may have, in the order in which OpenSSH's client prefers them.
_KEY_FAMILIES = (
    ("ssh-ed25519",),
    ("ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521"),
    ("rsa-sha2-512", "rsa-sha2-256", "ssh-rsa"),
)
_FASTEST_CIPHER = "aes128-gcm@openssh.com"

Family = tuple[str, ...]


def key_families(server: Endpoint) -> list[Family]:
    """Those of which a key is pinned come first."""
    families: list[Family] = list(_KEY_FAMILIES)
    if "ssh-dss" in _enabled(server, "hostkeyalgorithms", get_public_key_algs()):
        families.append(("ssh-dss",))
    return sorted(families, key={pin.split()[0] for pin in server.host_keys}.isdisjoint)


def host_key_algorithms(families: Sequence[Family], *, certificates_first: bool) -> list[str]:
    plain = [algorithm for family in families for algorithm in family]
    certified = [f"{algorithm}-cert-v01@openssh.com" for algorithm in plain]
    certified = [name for name in certified if name.encode() in get_certificate_algs()]
    return certified + plain if certificates_first else plain + certified


def algorithm_options(server: Endpoint) -> dict[str, Any]:
    """Arguments for `asyncssh.connect`, where `^` puts names before its defaults."""
    ciphers = [_FASTEST_CIPHER, *_enabled(server, "ciphers", get_encryption_algs())]
    options: dict[str, Any] = {
        "encryption_algs": f"^{','.join(ciphers)}",
        "compression_algs": ["none"],
    }
    for argument, option, supported in (
        ("kex_algs", "kexalgorithms", get_kex_algs()),
        ("mac_algs", "macs", get_mac_algs()),
        ("signature_algs", "pubkeyacceptedalgorithms", get_public_key_algs()),
    ):
        if enabled := _enabled(server, option, supported):
            options[argument] = f"^{','.join(enabled)}"
    return options


def _enabled(server: Endpoint, option: str, supported: Sequence[bytes]) -> list[str]:
    named = server.settings.algorithms.get(option, ()) if server.settings else ()
    return [name for name in named if name.encode() in supported]
