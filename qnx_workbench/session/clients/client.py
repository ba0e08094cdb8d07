"""How a screen reaches a session: in this process, over the socket, or from a journal."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

from qnx_workbench.model.controls import Control
from qnx_workbench.model.events import Update
from qnx_workbench.model.streams import Batch, StreamKind
from qnx_workbench.model.wire import Json

T = TypeVar("T")


@dataclass(frozen=True, slots=True, kw_only=True)
class OperationInfo:
    name: str
    title: str
    description: str
    read_only: bool
    input_schema: Mapping[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class Welcome:
    workspace: str
    mode: Literal["own", "joined", "watching", "replay"]
    """Quitting ends the workbench only when it is the screen's `own`."""
    operations: tuple[OperationInfo, ...] = ()
    notices: tuple[str, ...] = ()
    """To show once, such as flags that differ from the running workbench's."""


class Client(Protocol):
    """Every method raises WorkbenchError once the workbench has gone."""

    async def connect(self) -> Welcome:
        """Call this first. It may start the workbench, so paint before it."""

    def updates(self) -> AsyncIterator[Update]:
        """A snapshot, then what follows. A screen that falls far behind gets another snapshot."""

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> Json:
        """The operation's result, failed or not. Cancelling this cancels the call."""

    async def control(self, control: Control) -> None:
        """Raises WorkbenchError when refused."""

    async def read(
        self, kind: StreamKind[T], key: str, cursor: int, *, wait_s: float = 10, limit: int = 5000
    ) -> Batch[T]:
        """Waits for items after `cursor`. Reading a target's streams is what keeps it polled quickly."""

    async def aclose(self) -> None: ...
