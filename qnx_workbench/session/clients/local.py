"""A screen in the workbench's own process."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

from qnx_workbench.model.calls import YOU, Actor
from qnx_workbench.model.controls import Control
from qnx_workbench.model.events import Update
from qnx_workbench.model.streams import Batch, StreamKind
from qnx_workbench.model.wire import Json
from qnx_workbench.session.calls.schemas import input_schema
from qnx_workbench.session.clients.client import Client, OperationInfo, Welcome
from qnx_workbench.session.workbench import Workbench

T = TypeVar("T")


@dataclass
class LocalClient(Client):
    workbench: Workbench
    mode: Literal["own", "watching"] = "own"
    notices: tuple[str, ...] = ()
    _actor: Actor | None = None

    @property
    def actor(self) -> Actor:
        assert self._actor, "connect() comes first"
        return self._actor

    async def connect(self) -> Welcome:
        is_watching, join = self.mode == "watching", self.workbench.presence.join
        if self._actor is None:
            self._actor = join("watcher", "watcher") if is_watching else join(YOU, "person", screen=True)
        return replace(welcome(self.workbench, self._actor, self.mode), notices=self.notices)

    def updates(self) -> AsyncIterator[Update]:
        return self.workbench.updates(self.actor)

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> Json:
        return await self.workbench.call(self.actor, tool, arguments)

    async def control(self, control: Control) -> None:
        self.workbench.control(self.actor, control)

    async def read(
        self, kind: StreamKind[T], key: str, cursor: int, *, wait_s: float = 10, limit: int = 5000
    ) -> Batch[T]:
        return await self.workbench.read(kind, key, cursor, wait_s, limit, self._actor)

    async def aclose(self) -> None:
        if self._actor:
            self.workbench.leave(self._actor)
            self._actor = None


def welcome(workbench: Workbench, actor: Actor, mode: Literal["own", "joined", "watching"]) -> Welcome:
    operations = tuple(
        OperationInfo(
            name=tool.name,
            title=tool.title,
            description=tool.description,
            read_only=tool.annotation == "read_only",
            input_schema=input_schema(tool, for_person=True),
            target_field=tool.target_field,
        )
        for tool in workbench.dispatcher.operations_for(actor.role).values()
        if tool.in_timeline and not tool.while_paused
    )
    root = str(workbench.host.workspace.root)
    return Welcome(workspace=root, mode=mode, actor_id=actor.id, operations=operations)
