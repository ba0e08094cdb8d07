"""The user's private keys: files, ssh-agent, and keys that a passphrase has unlocked in memory."""

import asyncio
import base64
import contextlib
import copy
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.host.context import Host
from qnx_workbench.host.files import write_atomically
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.transport.endpoint import DEFAULT_KEY_NAMES, Endpoint, SshSettings
from qnx_workbench.transport.ssh_library import asyncssh

MAX_KEY_BYTES = 65536
AGENT_TIMEOUT_S = 5

KeyPair = asyncssh.SSHKeyPair


class PassphraseNeeded(asyncssh.DisconnectError):
    def __init__(self, path: Path, agent_note: str) -> None:
        super().__init__(asyncssh.DISC_AUTH_CANCELLED_BY_USER, "The key is locked")
        self.path = path
        self.agent_note = agent_note


class _LockedKey(KeyPair):
    """A locked key's public half. A server says if it would take it, so no passphrase is asked in vain."""

    def __init__(self, public: asyncssh.SSHKey, path: Path, agent_note: str) -> None:
        algorithms = public.sig_algorithms
        super().__init__(public.algorithm, public.algorithm, algorithms, algorithms, public.public_data, None)
        self._needed = (path, agent_note)

    def sign(self, data: bytes) -> bytes:
        raise PassphraseNeeded(*self._needed)


@dataclass(frozen=True)
class _KeyFile:
    path: Path
    public: asyncssh.SSHKey | None
    pair: KeyPair | None
    """None for a key that only a passphrase, or an agent, can give."""


@dataclass(frozen=True)
class Offer:
    """The keys for one login."""

    keys: list[KeyPair]
    """In the order to try them."""
    usable: list[KeyPair]
    """The plain keys that can sign now, those of files first."""
    lack: WorkbenchError
    """Why none is usable, if none is."""
    agent_note: str
    """A sentence on why no ssh-agent was heard, or nothing."""


class Keyring:
    """Finds the keys to log in with, and keeps those that a passphrase has opened."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._unlocked: dict[Path, asyncssh.SSHKey] = {}

    def usual_files(self) -> list[Path]:
        """Returns the keys that exist among QNX_MCP_SSH_KEY and OpenSSH's default names."""
        named, folder = self._host.configuration.ssh_key, self._host.locations.home / ".ssh"
        paths = [named] if named else [folder / name for name in DEFAULT_KEY_NAMES]
        return [path for path in paths if path.is_file()]

    async def unlock(self, route: Sequence[Endpoint], passphrase: str) -> None:
        """Keeps each key of `route` that the passphrase opens until the workbench ends."""
        files = [file for hop in route for file in await self._read_files(hop.key, hop.settings, {})]
        locked = sorted({file.path for file in files if not file.pair and file.path.is_file()})
        opened = {
            path: k for path in locked if (k := await asyncio.to_thread(_read_private, path, passphrase))
        }
        if locked and not opened:
            message = f"That passphrase does not open {', '.join(map(str, locked))}."
            hint = "Type it again."
            raise WorkbenchError("ssh_key_missing", message, hint, details={"needs": "passphrase"})
        self._unlocked |= opened

    @contextlib.asynccontextmanager
    async def offer(self, key: str | None, settings: SshSettings | None = None) -> AsyncIterator[Offer]:
        """Gives `key` alone or, for None, the configured or usual keys and those of the ssh-agents."""
        files = await self._read_files(key, settings, self._unlocked)
        certificates = await asyncio.to_thread(_read_certificates, files, settings)
        named = {public.public_data for public in (*certificates, *(file.public for file in files)) if public}
        only_named = bool(key or (settings and settings.identities_only))
        async with contextlib.AsyncExitStack() as stack:
            held: list[KeyPair] = []
            note = ""
            if not (only_named and files and all(file.pair for file in files)):
                held, note = await self._agent_keys(stack, settings)
            local = [file.pair for file in files if file.pair]
            locked = [
                _LockedKey(file.public, file.path, note) for file in files if file.public and not file.pair
            ]
            # Where several can sign for one key, a file is best and a locked file is worst.
            signers = {pair.public_data: pair for pair in (*locked, *held, *local)}
            certified = [pair for cert in certificates if (pair := _certify(cert, signers))]
            held = sorted(held, key=lambda pair: pair.public_data not in named)
            held = [pair for pair in held if pair.public_data in named or not only_named]
            # ssh's order where its configuration applies, so that we stay within MaxAuthTries if it does.
            plain = [*held, *local, *locked] if settings else [*local, *held, *locked]
            keys = [
                *certified,
                *(signers[data] for data in dict.fromkeys(path.public_data for path in plain)),
            ]
            usable = sorted([*local, *held], key=lambda pair: pair.has_cert)
            shut = next((file.path for file in files if not file.pair), None)
            yield Offer(
                keys=sorted(keys, key=lambda pair: isinstance(pair, _LockedKey)),
                usable=usable,
                lack=locked_key(shut, note) if shut else self._no_key(settings, note),
                agent_note=note,
            )

    async def public_key(self, key: str | None, settings: SshSettings | None = None) -> str:
        """Returns the line for authorized_keys of the first usable key."""
        async with self.offer(key, settings) as offer:
            if not offer.usable:
                raise offer.lack
            return public_line(offer.usable[0].key_public_data)

    def key_for_image(self) -> Path | None:
        """Returns QNX_MCP_SSH_KEY, else ~/.ssh/id_ed25519 if it needs no passphrase. Each needs its .pub."""
        if key := self._host.configuration.ssh_key:
            for path in (key, Path(f"{key}.pub")):
                if not path.is_file():
                    hint = f"Make the pair with `ssh-keygen -t ed25519 -f {key}`, or unset QNX_MCP_SSH_KEY."
                    raise WorkbenchError("ssh_key_missing", f"{path} does not exist.", hint)
            return key
        usual = self._host.locations.home / ".ssh/id_ed25519"
        with contextlib.suppress(OSError, ValueError):
            private, public = asyncssh.read_private_key(usual), asyncssh.read_public_key(f"{usual}.pub")
            if private.public_data == public.public_data:
                return usual
        return None

    def create_key(self, path: Path) -> Path:
        key = asyncssh.generate_private_key("ssh-ed25519", comment="qnx-workbench")
        write_atomically(Path(f"{path}.pub"), key.export_public_key())
        write_atomically(path, key.export_private_key())
        return path

    async def _read_files(
        self, key: str | None, settings: SshSettings | None, unlocked: dict[Path, asyncssh.SSHKey]
    ) -> list[_KeyFile]:
        configured = map(Path, settings.identity_files if settings else ())
        files = []
        for path in [Path(key)] if key else list(configured) or self.usual_files():
            try:
                files.append(await asyncio.to_thread(_read_file, path, unlocked.get(path), not key))
            except WorkbenchError:
                # ssh passes over a file that is missing or is no key.
                if key or (not settings and self._host.configuration.ssh_key):
                    raise
        return files

    async def _agent_keys(
        self, stack: contextlib.AsyncExitStack, settings: SshSettings | None
    ) -> tuple[list[KeyPair], str]:
        if settings and settings.identity_agent is not None:
            sockets = list(filter(None, [settings.identity_agent]))
            note = "IdentityAgent names no ssh-agent, or a variable that is not set for the workbench."
        else:
            sockets = self._host.ssh_agents.sockets(self._host.environment)
            note = "SSH_AUTH_SOCK is not set for the workbench, so no ssh-agent was asked."
        keys: list[KeyPair] = []
        note = f"No ssh-agent answers at {sockets[0]}." if sockets else note
        for socket in sockets:
            # A stale socket is common, and key files may still do.
            with contextlib.suppress(OSError, ValueError, asyncssh.Error):
                async with asyncio.timeout(AGENT_TIMEOUT_S):
                    agent = await stack.enter_async_context(asyncssh.SSHAgentClient(socket))
                    keys += await agent.get_keys()
                    note = ""
        return keys, note

    def _no_key(self, settings: SshSettings | None, agent_note: str) -> WorkbenchError:
        named = self._host.configuration.ssh_key
        where = f"QNX_MCP_SSH_KEY names {named}, which is no file" if named else "~/.ssh has no usual key"
        if settings and settings.identity_files:
            where = f"No key can be read from {', '.join(settings.identity_files)}"
        hint = (
            "Name a private key, or let `qnx-workbench target add` make one and install it with the password."
        )
        message = f"{where}. {agent_note}" if agent_note else f"{where}, and ssh-agent offers none."
        return WorkbenchError("ssh_key_missing", message, hint, details={"needs": "password"})


def public_line(public_data: bytes) -> str:
    algorithm = public_data[4 : 4 + int.from_bytes(public_data[:4])].decode()
    return f"{algorithm} {base64.b64encode(public_data).decode()}"


def _read_private(path: Path, passphrase: str | None) -> asyncssh.SSHKey | None:
    """Reads a private key. Returns None for one that only a passphrase, or the agent, can give."""
    if not path.is_file():
        hint = "Make it with `ssh-keygen -t ed25519`, or name another private key."
        raise WorkbenchError("ssh_key_missing", f"The key {path} does not exist.", hint)
    try:
        with path.open("rb") as file:
            return asyncssh.import_private_key(file.read(MAX_KEY_BYTES), passphrase)
    except asyncssh.KeyEncryptionError:
        return None
    except (OSError, ValueError) as error:
        if "passphrase" in str(error).lower() or passphrase is not None or _read_public(path):
            return None
        message = f"{path} is not a private key that can be read: {error}."
        raise WorkbenchError("ssh_key_missing", message, "Name an OpenSSH or PEM private key.") from error


def _read_file(path: Path, unlocked: asyncssh.SSHKey | None, public_will_do: bool) -> _KeyFile:
    if public_will_do and not path.is_file() and (public := _read_public(path)):
        return _KeyFile(Path(f"{path}.pub"), public, None)
    private = unlocked or _read_private(path, None)
    # A security key's file holds only a handle, and ssh-agent is what talks to the device.
    if private is None or private.algorithm.startswith(b"sk-"):
        return _KeyFile(path, _read_public(path), None)
    return _KeyFile(path, private, asyncssh.load_keypairs([private])[0])


def _read_public(path: Path) -> asyncssh.SSHKey | None:
    for candidate in (path, Path(f"{path}.pub")):
        with contextlib.suppress(OSError, ValueError):
            if candidate.is_file() and candidate.stat().st_size <= MAX_KEY_BYTES:
                return asyncssh.read_public_key(candidate)
    return None


def _read_certificates(
    files: Sequence[_KeyFile], settings: SshSettings | None
) -> list[asyncssh.SSHCertificate]:
    beside = [f"{str(file.path).removesuffix('.pub')}-cert.pub" for file in files]
    certificates = []
    for path in (settings and settings.certificate_files) or beside:
        with contextlib.suppress(OSError, ValueError):
            certificates.append(asyncssh.read_certificate(path))
    return certificates


def _certify(certificate: asyncssh.SSHCertificate, signers: dict[bytes, KeyPair]) -> KeyPair | None:
    """Pairs a certificate with its key. Returns None if nothing can sign for it, or an agent offers it."""
    if certificate.public_data in signers or certificate.key.public_data not in signers:
        return None
    pair = copy.copy(signers[certificate.key.public_data])
    pair.set_certificate(certificate)
    return pair


def locked_key(path: Path, agent_note: str) -> WorkbenchError:
    public = _read_public(path)
    if path.suffix == ".pub" or (public and public.algorithm.startswith(b"sk-")):
        kind = "a public key" if path.suffix == ".pub" else "a security key's handle"
        message = f"{path} is {kind}, and ssh-agent does not hold its private half. {agent_note}".rstrip()
        return WorkbenchError("ssh_key_missing", message, "Name the private key, or add it with ssh-add.")
    hint = f"Run `ssh-add {path}`, or `qnx-workbench target unlock NAME` while the workbench is running."
    message = f"The key {path} needs its passphrase. {agent_note}".rstrip()
    return WorkbenchError("ssh_key_missing", message, hint, details={"needs": "passphrase"})
