"""What every part of one workbench shares."""

import os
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
    """An editor may start the workbench without SSH_AUTH_SOCK, and a login's agent ends with the login."""

    def __init__(self) -> None:
        self._sockets: list[str] = []

    def lend(self, socket: str) -> None:
        self._sockets = list(dict.fromkeys([socket, *self._sockets]))[:MAX_LENT]

    def sockets(self, environment: Mapping[str, str]) -> list[str]:
        """The latest lender's first, and the workbench's own last."""
        return list(dict.fromkeys(filter(None, [*self._sockets, environment.get("SSH_AUTH_SOCK")])))

    def added_to(self, environment: Mapping[str, str]) -> Mapping[str, str]:
        """`environment`, with SSH_AUTH_SOCK naming the first socket that still exists."""
        found = next(filter(os.path.exists, self.sockets(environment)), None)
        return {**environment, "SSH_AUTH_SOCK": found} if found else environment


@dataclass
class Host:
    workspace: Workspace
    locations: Locations
    configuration: Configuration
    environment: Mapping[str, str]
    """Read this, never os.environ, for QNX_MCP_* and for what child programs inherit."""
    ssh_agents: LentAgents = field(default_factory=LentAgents)
    streams: Streams = field(default_factory=Streams)
    tasks: BackgroundTasks = field(default_factory=BackgroundTasks)
    listeners: list[Callable[[Event], None]] = field(default_factory=list)

    @classmethod
    def load(cls, root: Path, environment: Mapping[str, str] | None = None) -> "Host":
        environment = dict(os.environ if environment is None else environment)
        if not root.is_dir():
            raise invalid_argument("workspace", f"{root} is not a directory", "Name the project's folder.")
        others = [Path(each) for each in environment.get("QNX_MCP_WORKSPACE", "").split(":") if each]
        roots = tuple(dict.fromkeys(each.resolve() for each in (root, *others)))
        places = Locations.find(roots[0], environment)
        own = (
            places.config,
            places.state,
            places.targets,
            places.cache,
            places.runtime,
            places.home / ".ssh",
        )
        workspace = Workspace(roots, tuple(each.resolve() for each in own))
        return cls(workspace, places, load_configuration(places.config / "config.toml"), environment)

    def publish(self, event: Event) -> None:
        """Call this on the event loop."""
        for listener in self.listeners:
            listener(event)

    def globs(self, variable: str) -> tuple[str, ...]:
        """A comma-separated environment variable."""
        return tuple(filter(None, (each.strip() for each in self.environment.get(variable, "").split(","))))
