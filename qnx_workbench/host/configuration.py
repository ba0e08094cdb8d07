"""The user's settings, from config.toml and from variables. Nothing in a workspace can change them."""

import difflib
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from qnx_workbench.host.toml_files import line_of, name_odd_character, read_toml
from qnx_workbench.model.errors import WorkbenchError

CONFIGURATION_VERSION = 1
ACCELERATOR_VARIABLE = "QNX_WORKBENCH_ACCEL"


@dataclass(frozen=True)
class BadSetting:
    """A variable's value that cannot be used. It fails the calls that need it, and not the start."""

    variable: str
    text: str
    hint: str

    def error(self) -> WorkbenchError:
        return WorkbenchError("config_error", f"{self.variable} cannot be {self.text!r}.", self.hint)


class RunAs(NamedTuple):
    uid: int
    gid: int
    text: str


@dataclass(frozen=True, kw_only=True)
class Configuration:
    """Every setting, parsed once. docs/configuration.md says what each means."""

    allow: tuple[str, ...] = ()
    ssh_hosts: tuple[str, ...] = ()
    sdp_env: str | None = None
    symbol_dirs: tuple[str, ...] = ()
    approval_timeout_s: float = 45
    quota_mb: int = 2048
    theme: str | None = None
    mouse: bool = True
    keys: Mapping[str, str] = field(default_factory=dict)
    """Binding id to keys."""
    actions: Mapping[str, Mapping[str, list[str]]] = field(default_factory=dict)
    """Target name to action name to argv."""
    # The rest come from variables alone.
    workspace_roots: tuple[Path, ...] = ()
    state_dir: Path | None = None
    targets_dir: Path | None = None
    ssh_key: Path | None = None
    trust_first_use: bool = False
    dhcp_leases: Path = Path("/var/lib/libvirt/dnsmasq/virbr0.status")
    remote_binary_roots: tuple[str, ...] = ("/tmp", "/data")
    run_as: RunAs | BadSetting | None = None
    accelerator: str | BadSetting = "auto"

    def with_variables(self, environment: Mapping[str, str]) -> "Configuration":
        """Returns these settings with those of the variables added, or put in their place."""

        def text(name: str) -> str:
            return environment.get(f"QNX_MCP_{name}", "")

        def path(name: str) -> Path | None:
            return Path(os.path.expanduser(text(name))).absolute() if text(name) else None

        def globs(name: str) -> Iterator[str]:
            return filter(None, map(str.strip, text(name).split(",")))

        roots = environment.get("QNX_MCP_REMOTE_BINARY_ROOTS", ":".join(self.remote_binary_roots))
        accelerator = environment.get(ACCELERATOR_VARIABLE) or "auto"
        unknown = BadSetting(ACCELERATOR_VARIABLE, accelerator, "Write auto, kvm or tcg.")
        return replace(
            self,
            allow=(*globs("ALLOW_TARGETS"), *self.allow),
            ssh_hosts=(*globs("SSH_HOSTS"), *self.ssh_hosts),
            sdp_env=text("SDP_ENV") or self.sdp_env,
            workspace_roots=tuple(Path(root).resolve() for root in text("WORKSPACE").split(":") if root),
            state_dir=path("STATE_DIR"),
            targets_dir=path("TARGETS_DIR"),
            ssh_key=path("SSH_KEY"),
            trust_first_use=text("TRUST_FIRST_USE") == "1",
            dhcp_leases=Path(text("DHCP_LEASES") or self.dhcp_leases),
            remote_binary_roots=tuple(filter(None, roots.split(":"))),
            run_as=_read_run_as(text("RUN_AS").strip()),
            accelerator=accelerator if accelerator in ("auto", "kvm", "tcg") else unknown,
        )


def _read_run_as(text: str) -> RunAs | BadSetting | None:
    found = re.fullmatch(r"([0-9]{1,10}):([0-9]{1,10})", text)
    if found and all(0 < int(number) < 2**31 for number in found.groups()):
        return RunAs(int(found[1]), int(found[2]), text)
    hint = "Write two numbers other than 0, as in QNX_MCP_RUN_AS=1000:1000, or unset it."
    return BadSetting("QNX_MCP_RUN_AS", text, hint) if text else None


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_texts(value: object) -> bool:
    return isinstance(value, list) and all(map(_is_text, value))


def _is_table_of(check: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, dict) and all(map(check, value.values()))


def _is_between(low: float, high: float) -> Callable[[Any], bool]:
    return lambda value: type(value) in (int, float) and low <= value <= high


# For each key: its check, and how to write it.
_KEYS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "version": (lambda value: value == CONFIGURATION_VERSION, "version = 1, or upgrade qnx-workbench"),
    "allow": (_is_texts, 'allow = ["local", "vm-*"]'),
    "ssh_hosts": (_is_texts, 'ssh_hosts = ["*.lab.example"]'),
    "sdp_env": (_is_text, 'sdp_env = "~/qnx800/qnxsdp-env.sh"'),
    "symbol_dirs": (_is_texts, 'symbol_dirs = ["~/symbols"]'),
    "approval_timeout_s": (_is_between(0.1, 3600), "approval_timeout_s = 45, at most 3600"),
    "quota_mb": (_is_between(1, 10**7), "quota_mb = 2048"),
    "theme": (_is_text, 'theme = "dark"'),
    "mouse": (lambda value: isinstance(value, bool), "mouse = false"),
    "keys": (_is_table_of(_is_text), 'a [keys] table with lines such as run = "f5"'),
    "actions": (
        _is_table_of(_is_table_of(lambda argv: _is_texts(argv) and bool(argv))),
        'an [actions.TARGET] table with lines such as restart = ["slay", "-f", "sensord"]',
    ),
}


def load_configuration(path: Path) -> Configuration:
    """Returns the settings of config.toml alone, or raises a `config_error` that names the line."""
    data, text = read_toml(path) if path.exists() else ({}, "")
    for key, value in data.items():
        where = f"{path}, line {line_of(key, text)}"
        if key not in _KEYS:
            close = difflib.get_close_matches(key, _KEYS, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"The keys are {', '.join(_KEYS)}."
            message = f"{where}: unknown key {key}.{name_odd_character(key)}"
            raise WorkbenchError("config_error", message, hint)
        check, example = _KEYS[key]
        if not check(value):
            raise WorkbenchError("config_error", f"{where}: {key} cannot be {value!r}.", f"Write {example}.")
    return Configuration(
        allow=tuple(data.get("allow", ())),
        ssh_hosts=tuple(data.get("ssh_hosts", ())),
        sdp_env=data.get("sdp_env"),
        symbol_dirs=tuple(data.get("symbol_dirs", ())),
        approval_timeout_s=data.get("approval_timeout_s", Configuration.approval_timeout_s),
        quota_mb=data.get("quota_mb", Configuration.quota_mb),
        theme=data.get("theme"),
        mouse=data.get("mouse", Configuration.mouse),
        keys=data.get("keys", {}),
        actions=data.get("actions", {}),
    )
