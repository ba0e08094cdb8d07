"""All that the workbench does with SSH logins. This loads asyncssh, so only `Registry.dialer` imports it."""

import asyncio
import contextlib
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import Arch, HostKey, HostKeyPolicy, HostKeys
from qnx_workbench.targets.addresses import Destination, resolve_hops
from qnx_workbench.targets.records import TargetRecord
from qnx_workbench.targets.target import identify
from qnx_workbench.transport.copying import shell
from qnx_workbench.transport.endpoint import Endpoint, Route, fingerprint_of
from qnx_workbench.transport.penalties import Penalties
from qnx_workbench.transport.ssh_client_config import TrustedHop, write_ssh_config
from qnx_workbench.transport.ssh_keys import Keyring
from qnx_workbench.transport.ssh_known_hosts import KnownHost, read_known_host
from qnx_workbench.transport.ssh_login import Dialer, read_known_jump, refuse_unpinned

_INSTALL_KEY = """
umask 077
cd && mkdir -p .ssh || exit 1
grep -F -e "$1" .ssh/authorized_keys >/dev/null 2>&1 && exit 0
[ -s .ssh/authorized_keys ] && echo >> .ssh/authorized_keys
echo "$1 qnx-workbench" >> .ssh/authorized_keys
"""


class TargetDialer(Dialer):
    """A dialer that also adds boards, and keeps them in step with the person's SSH configuration."""

    async def read_host_keys(self, hops: Route) -> HostKeys:
        """Returns what each machine on the way presents, for the person to confirm."""
        route: list[Endpoint] = []
        keys = []
        for hop in hops:
            known = await asyncio.to_thread(read_known_host, hop)
            key, authority = await self.read_known_key([*route, hop], known)
            route.append(replace(hop, host_keys=(key,)))
            verdict = known.judge(key, authority)
            keys.append(
                HostKey(
                    address=hop.address,
                    algorithm=key.split()[0],
                    fingerprint=fingerprint_of(key),
                    known_hosts=verdict,
                    trusted_by_ssh=verdict == "matches" or _accepts_any_key(hop, known),
                )
            )
        *jumps, own = keys
        return HostKeys(
            address=own.address,
            algorithm=own.algorithm,
            fingerprint=own.fingerprint,
            known_hosts=own.known_hosts,
            trusted_by_ssh=own.trusted_by_ssh,
            jumps=tuple(jumps),
        )

    async def pin_route(
        self, hops: Route, confirmed_jumps: Sequence[str], fingerprint: str | None
    ) -> list[Endpoint]:
        """Pins the fingerprints that the person confirmed. A jump host with none gets what ssh trusts."""
        route: list[Endpoint] = []
        for index, hop in enumerate(hops[:-1]):
            known = await asyncio.to_thread(read_known_host, hop)
            pins = tuple(confirmed_jumps[index : index + 1]) or known.trusted_keys
            if not pins and _accepts_any_key(hop, known):
                pins = (await self.read_host_key([*route, hop]),)
            route.append(replace(hop, host_keys=pins))
        server = hops[-1]
        if not fingerprint and not _accepts_any_key(server, await asyncio.to_thread(read_known_host, server)):
            hint = "Give its fingerprint. `qnx-workbench target add` shows it, for you to confirm."
            message = f"Nothing proves which machine {server.address} is."
            raise WorkbenchError("host_key_missing", message, hint)
        return [*route, replace(server, host_keys=(fingerprint,) if fingerprint else ())]

    async def first_login(
        self, name: str, route: Route, arch: Arch | None, password: str | None, added_as: Destination | None
    ) -> TargetRecord:
        """Returns the record of a new board, once its host key has matched and a login with a key has worked.

        The last of `route` holds the fingerprint to insist on; with none, the first key seen is pinned.
        """
        *jumps, server = route
        policy: HostKeyPolicy = "fingerprint" if server.host_keys else "first_use"
        if password is None and not server.settings:
            await self.keyring.public_key(server.key)  # With no key there is no point in dialling.
        report_progress(f"Checking the host key of {server.address}")
        server = replace(server, host_keys=(await self.read_host_key(route, server.host_keys),))
        if password is not None:
            server = await self.install_key(jumps, server, name, password)
        report_progress(f"Logging in to {server.address}")
        # A machine has several host keys. With all of them pinned, it cannot pass for a new one by
        # being added under another, and so shed the level that the person gave it.
        others: list[str] = []
        link = await replace(self, on_host_keys=others.extend).connect([*jumps, server], name)
        async with contextlib.aclosing(link):
            identity = await identify(link)
        if arch not in (None, identity.arch):
            message = f"{server.address} is {identity.arch}, not {arch}."
            raise WorkbenchError("arch_mismatch", message, f'Register it with arch="{identity.arch}".')
        return TargetRecord(
            name=name,
            kind="ssh",
            os=identity.os,
            arch=identity.arch,
            host_keys=tuple(dict.fromkeys([*server.host_keys, *others])),
            host_key_policy=policy,
            added_as=added_as and replace(added_as, key=server.key),
            workspace=str(self.host.workspace.root),
        ).with_route([*jumps, server])

    async def install_key(self, jumps: Route, server: Endpoint, name: str, password: str) -> Endpoint:
        """Installs a key with the password, and returns `server` with that key."""
        try:
            public_key = await self.keyring.public_key(server.key, server.settings)
        except WorkbenchError as error:
            if error.problem.needs != "password":
                raise
            # The person has no key at all, and the workbench never writes to ~/.ssh.
            if not os.path.exists(own_key := self.host.locations.config / "id_ed25519"):
                await asyncio.to_thread(self.keyring.create_key, own_key)
            server = replace(server, key=str(own_key))
            public_key = await self.keyring.public_key(server.key)
        report_progress(f"Installing a key on {server.address}")
        link = await self.connect([*jumps, server], name, password=password)
        async with contextlib.aclosing(link):
            result = await link.run(shell(_INSTALL_KEY, public_key))
        if not result.ok:
            message = f"Cannot add the key to ~/.ssh/authorized_keys on {server.address}: {result.complaint}"
            hint = "If its home is read-only, put the public key in the image."
            raise WorkbenchError("remote_failed", message, hint)
        return server

    async def current_route(self, record: TargetRecord) -> Route:
        """Returns the route as ssh would take it now, to the host key that `record` pins.

        The stored route stands if the alias is no longer defined, or a workspace file may have changed it.
        """
        if not record.added_as:
            return record.route
        hops = await resolve_hops(self.host, record.added_as)
        *jumps, server = route = [hop.endpoint for hop in hops]
        proxied = server.settings and server.settings.proxy_command
        undefined = server.host == hops[-1].config.alias.lower() != record.host and not proxied
        moved = [hop.address for hop in route] != [hop.address for hop in record.route]
        if undefined or (moved and any(hop.config.workspace_file for hop in hops)):
            return record.route
        stored = {(jump.host, jump.port): jump.host_keys for jump in record.jumps}
        for index, jump in enumerate(jumps):
            pins = stored.get((jump.host, jump.port))
            pins = pins or (await asyncio.to_thread(read_known_host, jump)).trusted_keys
            jumps[index] = replace(jump, host_keys=pins)
        return (*jumps, replace(server, host_keys=record.host_keys))

    async def ssh_command(self, route: Route, ssh: str, folder: Path) -> tuple[str, ...]:
        """Returns the command with which the system's `ssh` opens a shell at the end of `route`."""
        refuse_unpinned(route[-1])
        hops = []
        for count, hop in enumerate(route, 1):
            known = await read_known_jump(hop) if count < len(route) else KnownHost()
            keys = tuple(pin for pin in hop.host_keys if pin != fingerprint_of(pin))
            at_hand = set(map(fingerprint_of, (*keys, *known.trusted_keys)))
            if not at_hand.issuperset(map(fingerprint_of, hop.host_keys)):
                # Only the server can give the key for a fingerprint.
                try:
                    keys += (await self.read_host_key(route[:count], hop.host_keys),)
                except WorkbenchError as error:
                    if error.code != "host_key_mismatch" or not (known.trusted_keys or known.authorities):
                        raise
            hops.append(TrustedHop(replace(hop, host_keys=keys), known))
        return await asyncio.to_thread(write_ssh_config, folder, ssh, hops, self.keyring.usual_files())


def create_dialer(host: Host) -> TargetDialer:
    return TargetDialer(host, Keyring(host), Penalties(host.locations.state / "ssh-debts"))


def _accepts_any_key(server: Endpoint, known: KnownHost) -> bool:
    """Says whether the person has told ssh to trust hosts that it does not know yet, and this is one."""
    return bool(server.settings and server.settings.accepts_new_host and not known.keys and not known.revoked)
