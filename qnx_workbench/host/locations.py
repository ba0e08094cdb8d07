"""The workbench's own folders. Naming one does not create it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.host.configuration import Configuration
from qnx_workbench.host.sockets import runtime_directory, workspace_key

_PACKAGE = Path(__file__).resolve().parent.parent


def shipped(folder: str) -> Path:
    """Returns the folder `native` or `themes`: inside the package in a wheel, beside it in a checkout."""
    installed = _PACKAGE / "_shipped" / folder
    return installed if installed.is_dir() else _PACKAGE.parent / folder


@dataclass(frozen=True)
class Locations:
    """Where one workbench keeps its settings, state, targets, cache and socket."""

    home: Path
    config: Path
    state: Path
    targets: Path
    cache: Path
    runtime: Path
    session: Path
    """The part of `state` that belongs to this workspace."""

    def folder_for_ssh(self) -> Path:
        """Returns where ssh runs. In the workspace, a relative path could find an agent's file."""
        return self.home if self.home.is_dir() else Path("/")

    @classmethod
    def find(cls, workspace: Path, environment: Mapping[str, str]) -> "Locations":
        home = Path(environment.get("HOME") or Path.home()).absolute()

        def xdg(variable: str, default: str) -> Path:
            value = environment.get(variable, "")
            return (Path(value) if os.path.isabs(value) else home / default) / "qnx-workbench"

        named = Configuration().with_variables(environment)
        state = named.state_dir or xdg("XDG_STATE_HOME", ".local/state")
        return cls(
            home=home,
            config=xdg("XDG_CONFIG_HOME", ".config"),
            state=state,
            targets=named.targets_dir or xdg("XDG_DATA_HOME", ".local/share") / "targets",
            cache=xdg("XDG_CACHE_HOME", ".cache"),
            runtime=Path(runtime_directory()),
            session=state / "workspaces" / workspace_key(str(workspace)),
        )
