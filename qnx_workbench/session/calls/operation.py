"""How an operation is declared. MCP tools, the palette, `call` and the reference all come from this."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from qnx_workbench.host.context import Host
from qnx_workbench.model.calls import Actor, Plan
from qnx_workbench.model.targets import NAME_PATTERN
from qnx_workbench.workflows.capabilities import Capabilities

if TYPE_CHECKING:
    from qnx_workbench.session.workbench import Workbench

TargetName = Annotated[str, Field(pattern=NAME_PATTERN)]

LONGEST_WAIT_S = 50
"""Many clients give up after 60 s, and a call has more to do than to wait."""
WaitSeconds = Annotated[
    float, Field(ge=0, le=60), AfterValidator(lambda seconds: min(seconds, LONGEST_WAIT_S))
]


class Arguments(BaseModel):
    """Validated as JSON, strictly: a misspelt or mistyped argument is refused by name."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)


A = TypeVar("A", bound=Arguments)


@dataclass(frozen=True)
class Call:
    """What an operation knows about the call that it serves."""

    id: int
    actor: Actor
    session: "Workbench"

    @property
    def bench(self) -> Capabilities:
        return self.session.bench

    @property
    def host(self) -> Host:
        return self.session.bench.host

    @property
    def by_agent(self) -> bool:
        return self.actor.role == "agent"

    def may_see(self, target: str) -> bool:
        """False for a target that is hidden from the caller, and so belongs in no result."""
        return not self.by_agent or self.session.gate.level(target) != "none"


@dataclass(frozen=True, kw_only=True)
class Operation(Generic[A]):
    """One thing that the workbench can do.

    `plan` has no effects. `execute` returns a `result` dataclass, which `to_wire` sends beside `ok: true`
    (an `ok` field of its own wins). Both raise WorkbenchError. A cancelled `execute` sees one
    CancelledError, and may then await its clean-up.
    """

    name: str
    title: str
    description: str
    arguments: type[A]
    result: Any
    plan: Callable[[Call, A], Awaitable[Plan]]
    execute: Callable[[Call, A], Awaitable[object]]
    annotation: Literal["read_only", "additive", "destructive"]
    """For MCP clients. The gate goes by the plan's risk."""
    idempotent: bool = False
    slow: bool = False
    """Takes `background: true`, to be followed with the `operation` tool."""
    for_agents: bool = True
    """False for what only a person does: it is no MCP tool, and agents are refused."""
    target_field: str | None = "target"
    """The argument that names the target. A hidden target is refused before `plan` runs."""
    in_timeline: bool = True
    """False for a screen's own reads, and for keys typed at a console, which may be a password."""
    while_paused: bool = False
    """True for what only talks to the person or follows the caller's own calls. It touches no target."""
    listed: bool = True
    """False for what only the QNX Host MCP adapter offers."""
