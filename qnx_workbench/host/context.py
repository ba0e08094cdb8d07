"""What every part of one workbench shares."""

import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from qnx_workbench.host.configuration import Configuration, load_configuration
from qnx_workbench.host.locations import Locations
from qnx_workbench.host.streams import Streams
from qnx_workbench.host.tasks import BackgroundTasks
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.model.events import Event

MAX_LENT = 4


class LentAgents:
    """The ssh-agents that people lend by joining, since the workbench's own may be unset or have ended."""

    def __init__(self) -> None:
        self._sockets: list[str] = []

    def lend(self, socket: str) -> None:
        self._sockets = list(dict.fromkeys([socket, *self._sockets]))[:MAX_LENT]

    def sockets(self, environment: Mapping[str, str]) -> list[str]:
        """Returns the latest lender's socket first, and the workbench's own last."""
        return list(dict.fromkeys(filter(None, [*self._sockets, environment.get("SSH_AUTH_SOCK")])))

    def added_to(self, environment: Mapping[str, str]) -> Mapping[str, str]:
        """Returns `environment`, with SSH_AUTH_SOCK naming the first socket that still exists."""
        found = next(filter(os.path.exists, self.sockets(environment)), None)
        return {**environment, "SSH_AUTH_SOCK": found} if found else environment


@dataclass
class Host:
    """One workbench's settings, folders, events, streams and background tasks."""

    workspace: Workspace
    locations: Locations
    configuration: Configuration
    environment: Mapping[str, str]
    """What child programs inherit. Read this, never os.environ; settings are in `configuration`."""
    ssh_agents: LentAgents = field(default_factory=LentAgents)
    streams: Streams = field(default_factory=Streams)
    tasks: BackgroundTasks = field(default_factory=BackgroundTasks)
    listeners: list[Callable[[Event], None]] = field(default_factory=list)

    @classmethod
    def load(cls, root: Path, environment: Mapping[str, str] | None = None) -> "Host":
        environment = dict(os.environ if environment is None else environment)
        if not root.is_dir():
            raise invalid_argument("workspace", f"{root} is not a directory", "Name the project's folder.")
        places = Locations.find(root.resolve(), environment)
        configuration = load_configuration(places.config / "config.toml").with_variables(environment)
        roots = tuple(dict.fromkeys((root.resolve(), *configuration.workspace_roots)))
        own = (places.config, places.state, places.targets, places.cache, places.runtime)
        workspace = Workspace(roots, tuple(folder.resolve() for folder in (*own, places.home / ".ssh")))
        return cls(workspace, places, configuration, environment)

    def publish(self, event: Event) -> None:
        """Tells every listener of `event`. Call it on the event loop."""
        for listener in self.listeners:
            listener(event)

    def which(self, program: str) -> str | None:
        return shutil.which(program, path=self.environment.get("PATH", os.defpath))
