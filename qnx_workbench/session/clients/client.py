"""How a screen reaches a session: in this process, over the socket, or from a journal."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from qnx_workbench.model.controls import Control
from qnx_workbench.model.events import Update
from qnx_workbench.model.streams import Batch, StreamKind
from qnx_workbench.model.wire import Json, checked, from_wire

T = TypeVar("T")


@dataclass(frozen=True, slots=True, kw_only=True)
class OperationInfo:
    name: str
    title: str
    description: str
    read_only: bool
    input_schema: Mapping[str, Any]
    target_field: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Welcome:
    workspace: str
    mode: Literal["own", "joined", "watching", "replay"]
    """Quitting ends the workbench only when it is the screen's `own`."""
    actor_id: str | None = None
    operations: tuple[OperationInfo, ...] = ()
    notices: tuple[str, ...] = ()
    """Messages to show once, such as flags that differ from the running workbench's."""


class Client(ABC):
    """A screen's or a command's link to a session. Its methods raise WorkbenchError once that has gone."""

    may_start_workbench = False
    """If so, the screen paints before it connects, since that is slow."""

    async def reach(self) -> "Client":
        """Returns the client to go on with, which is another if this started the workbench."""
        return self

    @abstractmethod
    async def connect(self) -> Welcome: ...

    @abstractmethod
    def updates(self) -> AsyncIterator[Update]:
        """Yields a snapshot, then what follows. A screen that falls far behind gets another snapshot."""

    @abstractmethod
    async def call(self, tool: str, arguments: Mapping[str, Any]) -> Json:
        """Returns an operation's result, failed or not. Cancelling this cancels the call."""

    async def call_for(self, kind: type[T], tool: str, arguments: Mapping[str, Any]) -> T:
        """Returns an operation's result as a `kind`, or raises its error."""
        # In a thread, since the first use of a type is slow, and so is a long result.
        return await asyncio.to_thread(from_wire, kind, checked(await self.call(tool, arguments)))

    @abstractmethod
    async def control(self, control: Control) -> None:
        """Steers the session. Raises WorkbenchError when that is refused."""

    @abstractmethod
    async def read(
        self, kind: StreamKind[T], key: str, cursor: int, *, wait_s: float = 10, limit: int = 5000
    ) -> Batch[T]:
        """Waits for items after `cursor`. Reading a target's streams is what keeps it polled quickly."""

    def first_screen_painted(self) -> None:  # noqa: B027 - most clients put nothing off
        """Starts the work that was put off so as not to delay the first screen."""

    async def aclose(self) -> None:  # noqa: B027 - not every client holds something
        """Leaves the session."""


class SteppingClient(Client):
    """A client that replays a session, one call at a time."""

    position: tuple[int, int]
    """The stop that is shown, from 1, and how many there are."""

    @abstractmethod
    async def step(self, calls: int) -> None: ...
