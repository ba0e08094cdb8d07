"""The person's SSH configuration, as `ssh -G` reads it, with its Include, Match and wildcards."""

import os
import pwd
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from qnx_workbench.host.commands import CommandResult, run_command
from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.transport.endpoint import DEFAULT_KEY_NAMES, SshSettings

CONFIG_TIMEOUT_S = 10

_DEFAULT_KEYS = {f"~/.ssh/{name}" for name in (*DEFAULT_KEY_NAMES, "id_xmss")}
_ALGORITHM_LISTS = ("ciphers", "macs", "kexalgorithms", "hostkeyalgorithms", "pubkeyacceptedalgorithms")


@dataclass(frozen=True)
class SshConfig:
    """What applies to one alias. Without `ssh` on PATH, nothing does."""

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
        """ssh finds `~` in the password database, and the workbench in HOME."""
        home, theirs = self.host.locations.home, f"{_account().pw_dir}/.ssh/"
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
            "%u": _account().pw_name,
        } | {f"${{{name}}}": value for name, value in environment.items()}

        def expand(token: re.Match[str]) -> str:
            if token[0] in values:
                return values[token[0]]
            problem = "is no token" if token[0][0] == "%" else "is not set for the workbench"
            message = f"ssh's configuration for {self.alias} uses {token[0]}, which {problem}."
            raise WorkbenchError("config_error", message, f"`ssh -G {self.alias}` shows where.")

        return re.sub(r"%.?|\$\{\w+\}" if variables else "%.?", expand, text)


async def read_ssh_config(host: Host, alias: str, user: str | None, port: str | None) -> SshConfig:
    """The three names reach a shell through `Match exec` and ProxyCommand, so the caller has checked them."""
    if not host.which("ssh"):
        return SshConfig(host, alias)
    # ssh expands the tokens of ControlPath, which is how %C is learnt.
    argv = ["ssh", "-G", "-T", "-o", "ControlPath=%C"]
    if os.path.realpath(home := host.locations.home) != os.path.realpath(_account().pw_dir):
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
    """A project's hidden files count too, since they come with a clone. Those of a home do not."""
    home = host.locations.home.resolve()
    projects = [root for root in host.workspace.roots if not home.is_relative_to(root)]
    return host.workspace.allows(path) or any(map(path.resolve().is_relative_to, projects))


def _account() -> pwd.struct_passwd:
    """Containers often run with a uid that has no entry."""
    try:
        return pwd.getpwuid(os.getuid())
    except KeyError:
        return pwd.struct_passwd(("", "", os.getuid(), os.getgid(), "", "/nonexistent", ""))
