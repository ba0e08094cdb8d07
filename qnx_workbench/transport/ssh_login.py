"""Logging in: through jump hosts or a ProxyCommand, to a pinned host key, with each of the user's keys."""

import asyncio
import contextlib
import hashlib
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from qnx_workbench.host.context import Host
from qnx_workbench.host.files import write_atomically
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.transport import ssh_handshake
from qnx_workbench.transport.endpoint import Endpoint, Route, SshSettings, fingerprint_of
from qnx_workbench.transport.penalties import FAILED_LOGIN_S, NO_LOGIN_S, Penalties
from qnx_workbench.transport.ssh import SshTransport
from qnx_workbench.transport.ssh_handshake import Handshake, host_key_algorithms, key_families
from qnx_workbench.transport.ssh_keys import Keyring, Offer, public_line
from qnx_workbench.transport.ssh_known_hosts import KnownHost, read_known_host
from qnx_workbench.transport.ssh_library import asyncssh
from qnx_workbench.transport.ssh_pool import ChannelPool, SshClient
from qnx_workbench.transport.ssh_proxy import Proxy

CONNECT_TIMEOUT_S = 10.0
LOGIN_TIMEOUT_S = 30.0
KEEPALIVE_S = 5.0
KEEPALIVES_MISSED = 3
# sshd hangs up after MaxAuthTries keys, which is 6 unless it is changed. The rest need another connection.
MAX_CONNECTIONS_FOR_KEYS = 3

_NOBODY = KnownHost()
_ADDRESS_FAMILIES = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}


@dataclass(frozen=True)
class Dialer:
    """Logs in to SSH servers, and reads their host keys."""

    host: Host
    keyring: Keyring
    penalties: Penalties
    on_host_keys: Callable[[list[str]], None] | None = None
    """Gets the other host keys that a server proves it has, once we have logged in to it."""

    async def connect(self, route: Route, name: str, password: str | None = None) -> SshTransport:
        first = await self._dial(route, password)
        return SshTransport(ChannelPool(first, lambda: self._dial(route), name), name)

    async def _dial(self, route: Route, password: str | None = None) -> SshClient:
        """Logs in to the last of `route` through the others. Closing it closes them too."""
        server = route[-1]
        refuse_unpinned(server)
        if password is None:
            return await self._log_in(route, _NOBODY)
        attempt = Handshake(server.host_keys, _NOBODY, (), LOGIN_TIMEOUT_S)
        algorithms = host_key_algorithms(key_families(server), certificates_first=False)
        return await self._attempt(route, attempt, algorithms, password)

    async def read_host_key(self, route: Route, wanted: Sequence[str] = ()) -> str:
        """Returns the key that the last of `route` presents, without logging in.

        A server has one key of each family, so this looks among them for one of the `wanted` pins.
        """
        fingerprints = set(map(fingerprint_of, wanted))
        families = key_families(route[-1])
        seen: list[str] = []
        while families:
            try:
                key, _ = await self._look(route, host_key_algorithms(families, certificates_first=False))
            except WorkbenchError:
                if not seen:
                    raise
                break
            if not wanted or fingerprint_of(key) in fingerprints:
                return key
            seen.append(key)
            families = families[
                1 + next(index for index, names in enumerate(families) if key.split()[0] in names) :
            ]
        raise ssh_handshake.mismatch(route[-1], wanted, seen[0])

    async def read_known_key(self, route: Route, known: KnownHost) -> tuple[str, str | None]:
        """Returns a host key and its signer, asking for the kind that `known` could vouch for."""
        families = key_families(replace(route[-1], host_keys=known.trusted_keys))
        if known.authorities:
            try:
                seen = await self._look(route, host_key_algorithms(families, certificates_first=True))
                if not known.trusted_keys or known.judge(*seen) == "matches":
                    return seen
            except WorkbenchError as error:
                # As ssh does, try the plain key after a certificate that is not valid.
                if not isinstance(error.__cause__, asyncssh.HostKeyNotVerifiable):
                    raise
        return await self._look(route, host_key_algorithms(families, certificates_first=False))

    async def _look(self, route: Route, algorithms: list[str]) -> tuple[str, str | None]:
        """Returns the server's host key and the authority that has certified it, without logging in."""
        attempt = Handshake((), _NOBODY, (), LOGIN_TIMEOUT_S)
        try:
            (await self._attempt(route, attempt, algorithms)).abort()
        except WorkbenchError:
            if attempt.host_key is None:
                raise
        assert attempt.host_key
        return attempt.host_key, attempt.authority

    async def _log_in(self, route: Route, known: KnownHost) -> SshClient:
        server = route[-1]
        families = key_families(replace(server, host_keys=(*server.host_keys, *known.trusted_keys)))
        certificates_first = bool(known.authorities)
        async with self.keyring.offer(server.key, server.settings) as offer:
            # ssh would try without a key, and some boards let that in.
            if not offer.usable and not server.settings:
                raise offer.lack
            keys, connections = self._last_accepted_first(server, offer), 0
            while True:
                attempt = Handshake(server.host_keys, known, keys, LOGIN_TIMEOUT_S)
                algorithms = host_key_algorithms(families, certificates_first=certificates_first)
                try:
                    connection = await self._attempt(route, attempt, algorithms)
                except WorkbenchError as error:
                    cause = error.__cause__
                    if certificates_first and attempt.authority and not attempt.trusted:
                        certificates_first = False
                        continue
                    keys, connections = keys[attempt.offered :], connections + 1
                    # Dropbear gives no reason when it has had enough keys.
                    cut_short = isinstance(cause, (asyncssh.ProtocolError, asyncssh.ConnectionLost))
                    if attempt.offered and keys and cut_short and connections < MAX_CONNECTIONS_FOR_KEYS:
                        continue
                    if attempt.trusted and cause and ssh_handshake.is_refusal(cause):
                        offered = f"the key {server.key}" if server.key else "every key"
                        refusal = ssh_handshake.refused(server, offered, offer.agent_note)
                        raise (refusal if offer.usable else offer.lack) from cause
                    raise
                if connections and attempt.offered:
                    with contextlib.suppress(OSError):
                        write_atomically(self._accepted_path(server), keys[attempt.offered - 1].public_data)
                return connection

    def _last_accepted_first(self, server: Endpoint, offer: Offer) -> list[asyncssh.SSHKeyPair]:
        """Orders the keys so that one that lies beyond MaxAuthTries costs a failed login only once."""
        accepted = b""
        with contextlib.suppress(OSError):
            accepted = self._accepted_path(server).read_bytes()
        return sorted(offer.keys, key=lambda key: key.public_data != accepted)

    def _accepted_path(self, server: Endpoint) -> Path:
        name = hashlib.sha256(server.address.encode(errors="replace")).hexdigest()[:16]
        return self.host.locations.cache / "accepted-keys" / name

    async def _dial_jumps(self, jumps: Route) -> SshClient:
        """Logs in to the last jump host, which is trusted by its pins and wherever ssh would trust it."""
        address, known = jumps[-1].address, await read_known_jump(jumps[-1])
        try:
            return await replace(self, on_host_keys=None)._log_in(jumps, known)
        except WorkbenchError as error:
            if error.problem.needs != "password":
                raise
            # A password would go to the board, so nobody must be asked for one.
            message = f"Cannot log in to the jump host {address}: {error.message}"
            hint = "A jump host needs a key: give it to ssh-add, or name it as IdentityFile in ~/.ssh/config."
            raise WorkbenchError(error.code, message, hint) from error

    async def _attempt(
        self, route: Route, attempt: Handshake, algorithms: list[str], password: str | None = None
    ) -> SshClient:
        *jumps, server = route
        options: dict[str, Any] = {"password": password, "server_host_key_algs": algorithms}
        if tell := self.on_host_keys:
            options["server_host_keys_handler"] = lambda added, *_: tell(
                [public_line(key.public_data) for key in added]
            )
        way: SshClient | Proxy | None = None
        if jumps:
            way = await self._dial_jumps(jumps)
        elif server.settings and server.settings.proxy_command:
            way = await Proxy.start(self.host, server.settings.proxy_command)
        with contextlib.ExitStack() as unless_connected:
            if way:
                unless_connected.callback(way.abort)
            await self.penalties.reserve(server)
            try:
                connection = await _connect(server, attempt, way, options)
            except BaseException as error:
                cost_s = FAILED_LOGIN_S if attempt.trusted else NO_LOGIN_S if attempt.reached else 0
                self.penalties.settle(server, cost_s)
                lost = isinstance(error, (OSError, asyncssh.ConnectionLost))
                if isinstance(way, Proxy) and isinstance(error, Exception) and lost and not attempt.host_key:
                    raise ssh_handshake.proxy_failed(server, error, await way.complaint()) from error
                if isinstance(error, (OSError, ValueError, asyncssh.Error)):
                    raise ssh_handshake.explain(error, server, attempt, CONNECT_TIMEOUT_S) from error
                raise
            self.penalties.settle(server, 0)
            unless_connected.pop_all()
        if way:
            connection.set_tunnel(way)
            if connection.is_closed():
                way.abort()
        return connection


def refuse_unpinned(server: Endpoint) -> None:
    if not server.host_keys:
        hint = "Add the target again, or set QNX_MCP_TRUST_FIRST_USE=1 to pin the first key seen."
        raise WorkbenchError("host_key_missing", f"No host key is pinned for {server.address}.", hint)


async def read_known_jump(jump: Endpoint) -> KnownHost:
    """Returns what known_hosts says of a jump host, and refuses one that nothing vouches for."""
    known = await asyncio.to_thread(read_known_host, jump)
    if not (jump.host_keys or known.trusted_keys or known.authorities):
        message = f"The jump host {jump.address} is not in ~/.ssh/known_hosts."
        hint = "Log in to it once with ssh, or use `qnx-workbench target add`, which asks about each key."
        raise WorkbenchError("host_key_missing", message, hint)
    return known


async def _connect(
    server: Endpoint, attempt: Handshake, way: SshClient | Proxy | None, options: dict[str, Any]
) -> SshClient:
    settings = server.settings or SshSettings()
    attempt.deadline = asyncio.timeout(CONNECT_TIMEOUT_S)
    async with attempt.deadline:
        if isinstance(way, Proxy) and settings.proxy_passes_socket:
            await way.take_passed_socket()
        connection = await asyncssh.connect(
            server.host,
            server.port,
            tunnel=None if isinstance(way, Proxy) else way,
            sock=way.socket if isinstance(way, Proxy) else None,
            family=_ADDRESS_FAMILIES.get(settings.address_family, socket.AF_UNSPEC),
            local_addr=(settings.bind_address, 0) if settings.bind_address else (),
            username=server.user,
            host_key_alias=settings.host_key_alias,
            client_factory=lambda: attempt,
            # ssh has read the configuration, and `attempt` judges the host key and offers the user's keys.
            config=None,
            known_hosts=([], [], []),
            x509_trusted_certs=None,
            client_keys=None,
            agent_path=None,
            gss_host=None,
            utf8_decode_errors="replace",
            keepalive_interval=KEEPALIVE_S,
            keepalive_count_max=KEEPALIVES_MISSED,
            **ssh_handshake.algorithm_options(server),
            **options,
        )
    if not attempt.trusted:
        # Only a server that skips the start of the login gets this far unjudged.
        connection.abort()
        raise asyncssh.ProtocolError("The server skipped a step of the login")
    return connection
