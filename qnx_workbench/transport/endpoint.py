"""Where an SSH server is, who logs in to it, and which host keys prove that it is the right one."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

DEFAULT_KEY_NAMES = ("id_ed25519", "id_ecdsa", "id_rsa", "id_ed25519_sk", "id_ecdsa_sk", "id_dsa")


@dataclass(frozen=True, slots=True, kw_only=True)
class SshSettings:
    """What the person's SSH configuration says about reaching a server. It is never stored."""

    identity_files: tuple[str, ...] = ()
    """Empty means the usual files."""
    certificate_files: tuple[str, ...] = ()
    identities_only: bool = False
    identity_agent: str | None = None
    """A socket's path. None means SSH_AUTH_SOCK, and empty means no agent."""
    host_key_alias: str | None = None
    known_hosts_files: tuple[str, ...] = ()
    accepts_new_host: bool = False
    algorithms: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By the option's name, in lower case."""
    bind_address: str | None = None
    address_family: str = "any"
    proxy_command: str | None = None
    proxy_passes_socket: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Endpoint:
    host: str
    port: int = 22
    user: str
    key: str | None = None
    """The private key's path. None means the configured or usual files, and ssh-agent's keys."""
    host_keys: tuple[str, ...] = ()
    """Pins: each is a public key line (`ssh-ed25519 AAAA...`) or a fingerprint (`SHA256:...`)."""
    settings: SshSettings | None = None
    """None where the person's configuration does not apply, as for a board that an agent registered."""

    @property
    def address(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.user}@{host}:{self.port}"


Route = Sequence[Endpoint]
"""The jump hosts, then the server itself."""


def fingerprint_of(pin: str) -> str:
    """Returns what `ssh-keygen -l` prints for a pin. Raises ValueError for text that is no pin."""
    if pin.startswith("SHA256:"):
        return pin
    _algorithm, blob, *_comment = pin.split()
    digest = hashlib.sha256(base64.b64decode(blob, validate=True)).digest()
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")
