"""Who is connected."""

import itertools
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from qnx_workbench.model.calls import THE_PERSON, YOU, Actor, Role, Visit
from qnx_workbench.model.errors import WorkbenchError

MAX_CLIENTS = 256
MAX_NAME_CHARACTERS = 40


class Presence:
    """Knows the connected people, agents and watchers, and gives each an id and a name."""

    def __init__(self, on_change: Callable[[], None], on_visit: Callable[[Visit], None]) -> None:
        self._on_change = on_change
        self._on_visit = on_visit
        self._joined_at: dict[str, float] = {}
        self._actors: dict[str, Actor] = {}
        self._connections: Counter[str] = Counter()
        self._screens: set[str] = set()
        self._numbers = itertools.count(1)

    @property
    def actors(self) -> tuple[Actor, ...]:
        return tuple(self._actors.values())

    @property
    def has_screen(self) -> bool:
        """Whether a screen with control is attached, so that somebody can answer."""
        return bool(self._screens)

    def is_screen(self, actor: Actor) -> bool:
        """Returns whether the actor is a screen with control."""
        return actor.id in self._screens

    def join(
        self,
        name: str,
        role: Role,
        *,
        screen: bool = False,
        identity: str | None = None,
        shared: bool = False,
    ) -> Actor:
        """Adds a client. Connections with the same `identity` are one actor, which is therefore `shared`."""
        if self._connections.total() >= MAX_CLIENTS:
            message = f"The workbench already has {MAX_CLIENTS} clients."
            raise WorkbenchError("target_busy", message, "Close one, then connect again.")
        # A shared identity is that of one-shot commands, whose comings and goings say nothing.
        is_visit = role != "person" and identity is None
        shared = shared or identity is not None
        identity = identity or f"{role}-{next(self._numbers)}"
        if is_visit:
            self._joined_at[identity] = time.time()
        self._connections[identity] += 1
        if screen and role == "person":
            self._screens.add(identity)
        return self.rename(Actor(identity, "", role, shared or None), name)

    def rename(self, actor: Actor, name: str) -> Actor:
        """Names an actor, as MCP clients do after connecting. An agent never gets a name that is in use."""
        name = name[:MAX_NAME_CHARACTERS]
        taken = {other.name for other in self._actors.values() if other.id != actor.id} | {YOU, THE_PERSON}
        if actor.role == "agent":
            names = itertools.chain([name], (f"{name} ({number})" for number in itertools.count(2)))
            name = next(option for option in names if option not in taken)
        actor = replace(actor, name=name)
        if self._actors.get(actor.id) != actor:
            self._actors[actor.id] = actor
            if joined_at := self._joined_at.get(actor.id):
                self._on_visit(Visit(actor, joined_at))
            self._on_change()
        return actor

    def leave(self, actor: Actor) -> None:
        self._connections[actor.id] -= 1
        if self._connections[actor.id] <= 0:
            del self._connections[actor.id]
            actor = self._actors.pop(actor.id, actor)
            if joined_at := self._joined_at.pop(actor.id, None):
                self._on_visit(Visit(actor, joined_at, time.time()))
            self._screens.discard(actor.id)
            self._on_change()
