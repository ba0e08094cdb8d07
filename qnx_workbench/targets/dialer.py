"""Adding a board. Nothing is stored until its host key has matched and a login with a key has worked."""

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
from qnx_workbench.targets.probe import identify
from qnx_workbench.targets.records import TargetRecord
from qnx_workbench.targets.registry import Registry
from qnx_workbench.transport.copying import shell
from qnx_workbench.transport.endpoint import Endpoint, fingerprint_of
from qnx_workbench.transport.ssh import SshTransport
from qnx_workbench.transport.ssh_keys import create_key
from qnx_workbench.transport.ssh_known_hosts import KnownHost, read_known_host
from qnx_workbench.transport.ssh_login import Dialer

_INSTALL_KEY = """
umask 077
cd && mkdir -p .ssh || exit 1
grep -F -e "$1" .ssh/authorized_keys >/dev/null 2>&1 && exit 0
[ -s .ssh/authorized_keys ] && echo >> .ssh/authorized_keys
echo "$1 qnx-workbench" >> .ssh/authorized_keys
"""


async def read_host_keys(dialer: Dialer, hops: Sequence[Endpoint]) -> HostKeys:
    """What each machine on the way presents, for the person to confirm."""
    route: list[Endpoint] = []
    keys = []
    for hop in hops:
        known = await asyncio.to_thread(read_known_host, hop)
        presented = await dialer.read_known_key([*route, hop], known)
        route.append(replace(hop, host_keys=(presented.key,)))
        verdict = known.judge(presented.key, presented.authority)
        keys.append(
            HostKey(
                address=hop.address,
                algorithm=presented.key.split()[0],
                fingerprint=fingerprint_of(presented.key),
                known_hosts=verdict,
                trusted_by_ssh=verdict == "matches" or _accepts_any_key(hop, known),
            )
        )
    *jumps, own = keys
    return HostKeys(**vars(own), jumps=tuple(jumps))


async def pin_route(
    dialer: Dialer, hops: Sequence[Endpoint], confirmed_jumps: Sequence[str], fingerprint: str | None
) -> list[Endpoint]:
    """`hops` with the fingerprints that the person confirmed. A jump host with none gets what ssh trusts."""
    route: list[Endpoint] = []
    for index, hop in enumerate(hops[:-1]):
        known = await asyncio.to_thread(read_known_host, hop)
        pins = tuple(confirmed_jumps[index : index + 1]) or known.trusted_keys
        if not pins and _accepts_any_key(hop, known):
            pins = (await dialer.read_host_key([*route, hop]),)
        route.append(replace(hop, host_keys=pins))
    server = hops[-1]
    if not fingerprint and not _accepts_any_key(server, await asyncio.to_thread(read_known_host, server)):
        hint = "Give its fingerprint. `qnx-workbench target add` shows it, for you to confirm."
        raise WorkbenchError("host_key_missing", f"Nothing proves which machine {server.address} is.", hint)
    return [*route, replace(server, host_keys=(fingerprint,) if fingerprint else ())]


def _accepts_any_key(server: Endpoint, known: KnownHost) -> bool:
    """Whether the person has told ssh to trust a host that it does not know yet, and this is one."""
    return bool(server.settings and server.settings.accepts_new_host and not known.keys and not known.revoked)


async def register(
    host: Host,
    registry: Registry,
    name: str,
    route: Sequence[Endpoint],
    *,
    arch: Arch | None = None,
    password: str | None = None,
    added_as: Destination | None = None,
) -> None:
    """The last of `route` holds the fingerprint to insist on; with none, the first key seen is pinned."""
    *jumps, server = route
    policy: HostKeyPolicy = "fingerprint" if server.host_keys else "first_use"
    dialer = await registry.dialer()
    registry.refuse_taken(name)
    async with registry.lock(name, exclusive=True, holder="adding it"):
        registry.refuse_taken(name)
        if password is None and not server.settings:
            await dialer.keyring.public_key(server.key)  # With no key there is no point in dialling.
        report_progress(f"Checking the host key of {server.address}")
        server = replace(server, host_keys=(await dialer.read_host_key(route, server.host_keys),))
        if password is not None:
            server = await install_key(host, dialer, jumps, server, name, password)
        report_progress(f"Logging in to {server.address}")
        # A machine has several host keys. With all of them pinned, it cannot pass for a new one by
        # being added under another, and so shed the level that the person gave it.
        others: list[str] = []
        link = await SshTransport.connect(replace(dialer, on_host_keys=others.extend), [*jumps, server], name)
        async with contextlib.aclosing(link):
            identity = await identify(link)
        if arch not in (None, identity.arch):
            message = f"{server.address} is {identity.arch}, not {arch}."
            raise WorkbenchError("arch_mismatch", message, f'Register it with arch="{identity.arch}".')
        record = TargetRecord(
            name=name,
            kind="ssh",
            os=identity.os,
            arch=identity.arch,
            host_keys=tuple(dict.fromkeys([*server.host_keys, *others])),
            host_key_policy=policy,
            added_as=added_as and replace(added_as, key=server.key),
            workspace=str(host.workspace.root),
        )
        await registry.disconnect(name)
        registry.save(record.with_route([*jumps, server]))


async def install_key(
    host: Host, dialer: Dialer, jumps: Sequence[Endpoint], server: Endpoint, name: str, password: str
) -> Endpoint:
    """Gives `server` with the key that it now accepts."""
    try:
        public_key = await dialer.keyring.public_key(server.key, server.settings)
    except WorkbenchError as error:
        if error.details != {"needs": "password"}:
            raise
        server = replace(server, key=str(await asyncio.to_thread(_own_key, host)))
        public_key = await dialer.keyring.public_key(server.key)
    report_progress(f"Installing a key on {server.address}")
    link = await SshTransport.connect(dialer, [*jumps, server], name, password=password)
    async with contextlib.aclosing(link):
        result = await link.run(shell(_INSTALL_KEY, public_key))
    if not result.ok:
        message = f"Cannot add the key to ~/.ssh/authorized_keys on {server.address}: {result.complaint}"
        hint = "If its home is read-only, put the public key in the image."
        raise WorkbenchError("remote_failed", message, hint)
    return server


def _own_key(host: Host) -> Path:
    """For a person who has no key at all. The workbench never writes to ~/.ssh."""
    path = host.locations.config / "id_ed25519"
    if not os.path.exists(path):
        create_key(path)
    return path


async def current_route(host: Host, record: TargetRecord) -> Sequence[Endpoint]:
    """The route as ssh would take it now, to the host key that `record` pins.

    The stored route stands if the alias is no longer defined, or a workspace file may have changed it.
    """
    if not record.added_as:
        return record.route
    hops = await resolve_hops(host, record.added_as)
    *jumps, server = route = [hop.endpoint for hop in hops]
    proxied = server.settings and server.settings.proxy_command
    undefined = server.host == hops[-1].config.alias.lower() != record.host and not proxied
    moved = [hop.address for hop in route] != [hop.address for hop in record.route]
    if undefined or (moved and any(hop.config.workspace_file for hop in hops)):
        return record.route
    stored = {(jump.host, jump.port): jump.host_keys for jump in record.jumps}
    for index, jump in enumerate(jumps):
        pins = (
            stored.get((jump.host, jump.port))
            or (await asyncio.to_thread(read_known_host, jump)).trusted_keys
        )
        jumps[index] = replace(jump, host_keys=pins)
    return (*jumps, replace(server, host_keys=record.host_keys))
