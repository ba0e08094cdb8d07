"""From what a person types, such as `pi` or `qnxuser@10.0.0.7:2222`, to a route."""

import ipaddress
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.targets.ssh_config import SshConfig, read_ssh_config
from qnx_workbench.transport.endpoint import Endpoint

MAX_JUMPS = 4

_LABEL = r"[a-z0-9]([a-z0-9_-]{0,61}[a-z0-9])?"
_NUMBER = r"[0-9]+|0x[0-9a-f]*"
_USER = r"[A-Za-z0-9_][A-Za-z0-9._@-]{0,63}"
# The user and the name reach a shell, as %r and %n, so neither may hold a character that it acts on.
_ADDRESS = re.compile(
    rf"(ssh://)?((?P<user>{_USER})@)?"
    r"((\[(?P<bracketed>[0-9a-fA-F:.]+)\]|(?P<name>\w[\w.+-]*))(:(?P<port>[0-9]{1,5}))?|(?P<bare>[0-9a-fA-F:.]+))",
    re.ASCII,
)


def check_host(host: str, field: str) -> str:
    """`host` in its normal form, if it is a DNS name or an ordinary address. Nothing is looked up."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        name = host.lower()
        well_formed = len(name) <= 253 and re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", name, re.ASCII)
        # The resolver reads 2852039166, 0xa9fea9fe and 1.2.3 as addresses.
        if not well_formed or re.fullmatch(_NUMBER, name.rpartition(".")[2]):
            hint = "Give a DNS name or an IP address, with no user, port or scheme."
            raise invalid_argument(field, f"{host[:80]!r} is not a host name", hint) from None
        return name
    plain = getattr(address, "ipv4_mapped", None) or address
    special = plain.is_link_local or plain.is_unspecified or plain.is_multicast or plain.is_reserved
    if "%" in host or (special and not plain.is_loopback):
        problem = f"{host} is a link-local, unspecified, multicast or reserved address"
        raise invalid_argument(
            field, problem, "Use the board's name, such as qnxpi.local, or its LAN address."
        )
    return str(plain)


@dataclass(frozen=True, slots=True, kw_only=True)
class Destination:
    """What the person gave to `target add`, as they would to ssh."""

    address: str
    jump: str | None = None
    key: str | None = None


@dataclass(frozen=True)
class Hop:
    endpoint: Endpoint
    config: SshConfig


async def resolve_route(host: Host, destination: Destination) -> tuple[Endpoint, ...]:
    """The jump hosts, then the machine itself, as `ssh` would read `destination`."""
    return tuple(hop.endpoint for hop in await resolve_hops(host, destination))


def for_storing(endpoint: Endpoint) -> Endpoint:
    """`endpoint` without the person's configuration, but for its first key."""
    files = endpoint.settings.identity_files if endpoint.settings else ()
    return replace(endpoint, key=endpoint.key or next(filter(os.path.isfile, files), None), settings=None)


async def resolve_hops(host: Host, destination: Destination) -> list[Hop]:
    *jumps, last = await _resolve(host, destination.address, destination.jump, MAX_JUMPS)
    if key := destination.key:
        path = host.locations.home / key[2:] if key.startswith("~/") else host.workspace.root / Path(key)
        last = replace(last, endpoint=replace(last.endpoint, key=str(path)))
    return [*jumps, last]


async def _resolve(host: Host, address: str, jump: str | None, jumps_left: int) -> list[Hop]:
    if not (parts := _ADDRESS.fullmatch(address.strip())):
        hint = "Write USER@HOST, USER@HOST:PORT, or an alias from ~/.ssh/config."
        raise invalid_argument("address", f"{address[:80]!r} is not an SSH address", hint)
    if parts["port"] and not 0 < int(parts["port"]) < 65536:
        raise invalid_argument("address", f"{parts['port']} is not a port", "Use 1 to 65535.")
    alias = parts["bracketed"] or parts["name"] or parts["bare"]
    config = await read_ssh_config(host, alias, parts["user"], parts["port"])
    settings, name = config.settings(with_proxy=not jump), config.get("hostname", alias)
    if not settings.proxy_command:  # Only the command knows what the name means.
        name = check_host(name.removesuffix("."), "address") + "." * name.endswith(".")
    endpoint = Endpoint(
        host=name,
        port=int(config.get("port") or parts["port"] or 22),
        user=config.get("user") or parts["user"] or host.environment.get("USER", "qnxuser"),
        settings=settings,
    )
    through = jump or config.jumps
    jumps = [] if through == "none" else through.split(",")
    if len(jumps) > jumps_left:
        problem = f"leads through more than {MAX_JUMPS} jump hosts"
        raise invalid_argument(
            "address", problem, "Look for a ProxyJump in ~/.ssh/config that applies to itself."
        )
    hops: list[Hop] = []
    for jump_address in jumps:
        # As in ssh, only the first jump host may have jump hosts of its own.
        hops += await _resolve(host, jump_address, "none" if hops else None, jumps_left - len(jumps))
    return [*hops, Hop(endpoint, config)]
