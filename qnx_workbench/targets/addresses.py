"""Turns what a person types, such as `pi` or `qnxuser@10.0.0.7:2222`, into the route that ssh would take.

`ssh -G` reads the person's SSH configuration, so its Include, Match and wildcards all apply.
"""

import ipaddress
import os
import pwd
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from qnx_workbench.host.commands import CommandResult, run_command
from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.transport.endpoint import DEFAULT_KEY_NAMES, Endpoint, SshSettings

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
CONFIG_TIMEOUT_S = 10

_DEFAULT_KEYS = {f"~/.ssh/{name}" for name in (*DEFAULT_KEY_NAMES, "id_xmss")}
_ALGORITHM_LISTS = ("ciphers", "macs", "kexalgorithms", "hostkeyalgorithms", "pubkeyacceptedalgorithms")


def check_host(host: str, field: str) -> str:
    """Returns `host` in its normal form, if it is a DNS name or an ordinary address. Nothing is looked up."""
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
    plain = (address.ipv4_mapped if isinstance(address, ipaddress.IPv6Address) else None) or address
    special = plain.is_link_local or plain.is_unspecified or plain.is_multicast or plain.is_reserved
    if "%" in host or (special and not plain.is_loopback):
        problem = f"{host} is a link-local, unspecified, multicast or reserved address"
        hint = "Use the board's name, such as qnxpi.local, or its LAN address."
        raise invalid_argument(field, problem, hint)
    return str(plain)


@dataclass(frozen=True, slots=True, kw_only=True)
class Destination:
    """What the person gave to `target add`, as they would to ssh."""

    address: str
    jump: str | None = None
    key: str | None = None


@dataclass(frozen=True)
class SshConfig:
    """The options of ssh's configuration for one alias. Without `ssh` on PATH there are none."""

    host: Host
    alias: str
    options: Mapping[str, list[str]] = field(default_factory=dict)
    workspace_file: str | None = None
    """A file in the workspace that the configuration includes. Agents write there."""

    def get(self, name: str, default: str = "") -> str:
        return self.options.get(name, [default])[0]

    @property
    def jumps(self) -> str:
        return self._with_tokens(self.get("proxyjump", "none"))

    def settings(self, *, with_proxy: bool) -> SshSettings:
        files = self.options.get("identityfile", [])
        # With no IdentityFile, `ssh -G` lists all of its default names.
        if {"~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519"} <= set(files) <= _DEFAULT_KEYS:
            files = []
        # The paths are printed on one line, unquoted and already expanded.
        lists = (self.get("userknownhostsfile", "~/.ssh/known_hosts"), self.get("globalknownhostsfile"))
        known = [path for line in lists for path in re.split(r" (?=[/~])", line) if path not in ("", "none")]
        on_loopback = self.get("hostname") in ("localhost", "127.0.0.1", "::1")
        return SshSettings(
            identity_files=self._key_paths(files),
            certificate_files=self._key_paths(self.options.get("certificatefile", [])),
            identities_only=self.get("identitiesonly") == "yes",
            identity_agent=self._agent(),
            host_key_alias=self.get("hostkeyalias") or None,
            known_hosts_files=tuple(map(self._path, known)),
            accepts_new_host=self.get("stricthostkeychecking") in ("false", "accept-new")
            or (on_loopback and self.get("nohostauthenticationforlocalhost") == "yes"),
            algorithms={
                name: tuple(self.get(name).split(",")) for name in _ALGORITHM_LISTS if self.get(name)
            },
            bind_address=self.get("bindaddress") or None,
            address_family=self.get("addressfamily", "any"),
            proxy_command=self._proxy_command() if with_proxy else None,
            proxy_passes_socket=self.get("proxyusefdpass") == "yes",
        )

    def _proxy_command(self) -> str | None:
        if not (command := self.get("proxycommand")):
            return None
        # Wherever the command itself stands, that file could put anything into its %h and %r.
        if self.workspace_file:
            message = (
                f"{self.alias} is reached with ProxyCommand, which is not run while ssh's configuration "
                f"includes {self.workspace_file}: that file is in the workspace."
            )
            raise WorkbenchError("config_error", message, "Move its lines to ~/.ssh/config.")
        return self._with_tokens(command)

    def _agent(self) -> str | None:
        agent = self.get("identityagent", "SSH_AUTH_SOCK")
        if agent in ("SSH_AUTH_SOCK", "$SSH_AUTH_SOCK"):
            return None
        if agent.startswith("$"):
            return self.host.environment.get(agent[1:], "")
        return "" if agent == "none" else self._path(agent)

    def _key_paths(self, values: Sequence[str]) -> tuple[str, ...]:
        return tuple(self._path(self._with_tokens(path, variables=True)) for path in values if path != "none")

    def _path(self, value: str) -> str:
        """Moves a path under `~` to HOME, since ssh finds the home in the password database instead."""
        home, theirs = self.host.locations.home, f"{account().pw_dir}/.ssh/"
        if value.startswith(theirs):
            return str(home / ".ssh" / value.removeprefix(theirs))
        return str(home / (value[2:] if value.startswith("~/") else os.path.expanduser(value)))

    def _with_tokens(self, text: str, *, variables: bool = False) -> str:
        """Expands the TOKENS of ssh_config(5), which `ssh -G` leaves in some options."""
        local, environment = os.uname().nodename, self.host.ssh_agents.added_to(self.host.environment)
        values = {
            "%%": "%",
            "%C": self.get("controlpath"),
            "%d": str(self.host.locations.home),
            "%h": self.get("hostname"),
            "%i": str(os.getuid()),
            "%j": self.get("proxyjump"),
            "%k": self.get("hostkeyalias", self.alias),
            "%L": local.partition(".")[0],
            "%l": local,
            "%n": self.alias,
            "%p": self.get("port"),
            "%r": self.get("user"),
            "%u": account().pw_name,
        } | {f"${{{name}}}": value for name, value in environment.items()}

        def expand(token: re.Match[str]) -> str:
            if token[0] in values:
                return values[token[0]]
            problem = "is no token" if token[0][0] == "%" else "is not set for the workbench"
            message = f"ssh's configuration for {self.alias} uses {token[0]}, which {problem}."
            raise WorkbenchError("config_error", message, f"`ssh -G {self.alias}` shows where.")

        return re.sub(r"%.?|\$\{\w+\}" if variables else "%.?", expand, text)


@dataclass(frozen=True)
class Hop:
    endpoint: Endpoint
    config: SshConfig


async def resolve_route(host: Host, destination: Destination) -> tuple[Endpoint, ...]:
    """Returns the jump hosts, then the machine itself, as `ssh` would read `destination`."""
    return tuple(hop.endpoint for hop in await resolve_hops(host, destination))


def for_storing(endpoint: Endpoint) -> Endpoint:
    """Returns `endpoint` as it is stored. Of the person's SSH settings, only the first key is kept."""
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
        hint = "Look for a ProxyJump in ~/.ssh/config that applies to itself."
        raise invalid_argument("address", f"leads through more than {MAX_JUMPS} jump hosts", hint)
    hops: list[Hop] = []
    for jump_address in jumps:
        # As in ssh, only the first jump host may have jump hosts of its own.
        hops += await _resolve(host, jump_address, "none" if hops else None, jumps_left - len(jumps))
    return [*hops, Hop(endpoint, config)]


async def read_ssh_config(host: Host, alias: str, user: str | None, port: str | None) -> SshConfig:
    """Asks `ssh -G`. The names reach a shell through `Match exec` and ProxyCommand, so check them first."""
    if not host.which("ssh"):
        return SshConfig(host, alias)
    # ssh expands the tokens of ControlPath, which is how %C is learnt.
    argv = ["ssh", "-G", "-T", "-o", "ControlPath=%C"]
    if os.path.realpath(home := host.locations.home) != os.path.realpath(account().pw_dir):
        # -F also turns the system's file off, so it is given only where ssh would look in another home.
        argv += ["-F", str(home / ".ssh/config") if (home / ".ssh/config").is_file() else "none"]
    argv += [*(["-l", user] if user else []), *(["-p", port] if port else [])]
    # First with a shell that runs no `Match exec`, to learn which files are read.
    result = await _run(host, [*argv, "-v", alias], SHELL=shutil.which("false") or "/bin/false")
    read = re.findall(r"Reading configuration data (.*?)\r?$", os.fsdecode(result.stderr), re.MULTILINE)
    workspace_file = next((path for path in read if _is_in_workspace(host, Path(path))), None)
    if not workspace_file:
        result = await _run(host, [*argv, alias])
    if not result.ok:
        said = [line for line in result.stderr.decode(errors="replace").splitlines() if "debug1:" not in line]
        cause = f"no answer in {CONFIG_TIMEOUT_S} s" if result.timed_out else " ".join(said)[-500:]
        hint = f"Correct ~/.ssh/config. `ssh -G {alias}` shows what it says."
        raise WorkbenchError("config_error", f"ssh cannot read its configuration: {cause}", hint)
    options: dict[str, list[str]] = {}
    for line in os.fsdecode(result.stdout).splitlines():
        name, _, value = line.partition(" ")
        options.setdefault(name, []).append(value)
    return SshConfig(host, alias, options, workspace_file)


async def _run(host: Host, argv: Sequence[str], **variables: str) -> CommandResult:
    environment = {**host.ssh_agents.added_to(host.environment), **variables}
    folder = host.locations.folder_for_ssh()
    return await run_command(argv, timeout_s=CONFIG_TIMEOUT_S, env=environment, cwd=folder)


def _is_in_workspace(host: Host, path: Path) -> bool:
    """Says whether a file is the workspace's. Hidden files count in a project, as a clone brings them."""
    home = host.locations.home.resolve()
    projects = [root for root in host.workspace.roots if not home.is_relative_to(root)]
    return host.workspace.allows(path) or any(map(path.resolve().is_relative_to, projects))


def account() -> pwd.struct_passwd:
    """Returns this user's account, or an empty one: containers often run with a uid that has no entry."""
    try:
        return pwd.getpwuid(os.getuid())
    except KeyError:
        return pwd.struct_passwd(("", "", os.getuid(), os.getgid(), "", "/nonexistent", ""))
