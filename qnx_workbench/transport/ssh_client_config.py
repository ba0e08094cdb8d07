"""Describes a route to the system's `ssh`, so that it logs in as the workbench does and trusts no more.

The route goes into a configuration file of its own. The person's is not read again, since it could weaken
the check of host keys. Arguments would not do: they are journaled, and a ProxyCommand may hold a password.
"""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from qnx_workbench.host.files import write_atomically
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.transport.endpoint import Endpoint, SshSettings
from qnx_workbench.transport.ssh_handshake import host_key_algorithms, key_families
from qnx_workbench.transport.ssh_known_hosts import KnownHost
from qnx_workbench.transport.ssh_login import CONNECT_TIMEOUT_S, KEEPALIVE_S, KEEPALIVES_MISSED

_FOR_EVERY_HOST = f"""\
Host *
StrictHostKeyChecking yes
GlobalKnownHostsFile /dev/null
CheckHostIP no
UpdateHostKeys no
ConnectTimeout {CONNECT_TIMEOUT_S:.0f}
ServerAliveInterval {KEEPALIVE_S:.0f}
ServerAliveCountMax {KEEPALIVES_MISSED}
"""


@dataclass(frozen=True)
class TrustedHop:
    """A machine on the route, with all that may vouch for it."""

    server: Endpoint
    """Its `host_keys` are whole public keys, since ssh cannot check a fingerprint."""
    known: KnownHost


def write_ssh_config(
    folder: Path, ssh: str, hops: Sequence[TrustedHop], usual_keys: Sequence[Path]
) -> tuple[str, ...]:
    """Writes the files into `folder`, and returns the command for a shell on the last hop. This blocks."""
    command = (ssh, "-F", str(folder / "config"))
    lines = ["# Written by qnx-workbench for each shell, version 1."]
    for index, hop in enumerate(hops):
        known_hosts = folder / f"known_hosts.{index}"
        write_atomically(known_hosts, "".join(_known_hosts_lines(hop)).encode())
        settings = hop.server.settings or SshSettings()
        lines += [f"Host hop{index}", f"UserKnownHostsFile {_path(str(known_hosts))}"]
        lines += [*_address_lines(hop, settings), *_key_lines(hop.server, settings, usual_keys)]
        if index:
            lines.append(f"ProxyCommand {_literal(shlex.join(command))} -W '[%h]:%p' hop{index - 1}")
        elif settings.proxy_command:
            lines.append(f"ProxyCommand {_literal(settings.proxy_command)}")
            lines.append(f"ProxyUseFdpass {'yes' if settings.proxy_passes_socket else 'no'}")
    for line in lines:
        if any(character in line for character in "\n\r\0"):
            raise _unwritable(line.partition(" ")[0], "a line break")
    write_atomically(folder / "config", os.fsencode("\n".join([*lines, _FOR_EVERY_HOST])))
    return (*command, "-t", f"hop{len(hops) - 1}")


def _known_hosts_lines(hop: TrustedHop) -> Iterator[str]:
    keys = (*hop.server.host_keys, *hop.known.trusted_keys)
    for marker, listed in (
        ("", keys),
        ("@cert-authority ", hop.known.authorities),
        ("@revoked ", hop.known.revoked),
    ):
        yield from (f"{marker}* {' '.join(key.split()[:2])}\n" for key in listed)


def _address_lines(hop: TrustedHop, settings: SshSettings) -> Iterator[str]:
    server = hop.server
    # ssh puts the name into a jump host's command, which a shell reads.
    if not re.fullmatch(r"[\w:][\w.:+@/=,-]*", server.host):
        raise _unwritable(f"The host name {server.host[:80]!r}", "a special character")
    yield f"HostName {server.host}"
    yield f"Port {server.port}"
    yield f"User {_quoted(server.user)}"
    yield f"AddressFamily {_quoted(settings.address_family)}"
    if settings.bind_address:
        yield f"BindAddress {_quoted(settings.bind_address)}"
    if settings.host_key_alias:
        yield f"HostKeyAlias {_quoted(settings.host_key_alias)}"
    families = key_families(replace(server, host_keys=(*server.host_keys, *hop.known.trusted_keys)))
    host_keys = host_key_algorithms(families, certificates_first=bool(hop.known.authorities))
    for option, names in {**settings.algorithms, "hostkeyalgorithms": host_keys}.items():
        yield f"{option} {_quoted(','.join(names))}"


def _key_lines(server: Endpoint, settings: SshSettings, usual_keys: Sequence[Path]) -> Iterator[str]:
    keys = [server.key] if server.key else settings.identity_files or [str(path) for path in usual_keys]
    yield from (f"IdentityFile {_path(path)}" for path in keys or ["none"])
    yield from (f"CertificateFile {_path(path)}" for path in settings.certificate_files)
    if server.key or settings.identities_only:
        yield "IdentitiesOnly yes"
    if settings.identity_agent is not None:
        yield f"IdentityAgent {_path(settings.identity_agent or 'none')}"


def _path(path: str) -> str:
    if "${" in path:  # ssh would put a variable there, and has no way to escape that.
        raise _unwritable(f"The path {path}", "${")
    return _quoted(_literal(path))


def _literal(text: str) -> str:
    """Returns `text` for an option in which ssh expands tokens such as %h."""
    return text.replace("%", "%%")


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _unwritable(what: str, part: str) -> WorkbenchError:
    message = f"{what} holds {part}, so it cannot be given to ssh."
    return WorkbenchError("config_error", message, "Rename it, or add the target again with plain names.")
