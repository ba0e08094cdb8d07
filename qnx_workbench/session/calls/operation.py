"""How an operation is declared. MCP tools, the palette, `call` and the reference all come from this."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import AfterValidator, Field

from qnx_workbench.model.arguments import Arguments
from qnx_workbench.model.calls import Actor, Plan
from qnx_workbench.model.targets import NAME_PATTERN

TargetName = Annotated[str, Field(pattern=NAME_PATTERN)]

LONGEST_WAIT_S = 50
"""Many clients give up after 60 s, and a call has more to do than to wait."""
WaitSeconds = Annotated[
    float, Field(ge=0, le=60), AfterValidator(lambda seconds: min(seconds, LONGEST_WAIT_S))
]

T = TypeVar("T")
A = TypeVar("A", bound=Arguments)
R = TypeVar("R")

Planned = tuple[Plan, R]
"""What the gate and the card get, and the resolved request that `execute` gets."""


@dataclass(frozen=True)
class Call:
    """What an operation knows about the call that it serves."""

    id: int
    actor: Actor
    shows_card: bool = False
    """True when the person will be asked about this plan. Only then is it worth hashing the call's files."""

    @property
    def by_agent(self) -> bool:
        return self.actor.role == "agent"


@dataclass(frozen=True, kw_only=True)
class Operation(Generic[T, A, R]):
    """One thing that the workbench can do. `plan` and `execute` are methods of a class of tools, `T`.

    `plan` reads the arguments and has no effects. `execute` gets only what `plan` resolved, so what the
    person approved is what happens. It returns a `result` dataclass, which `to_wire` sends beside `ok: true`
    (an `ok` field of its own wins). Both raise WorkbenchError. Before it has changed a target, `execute` may
    raise InputsChanged. A cancelled `execute` sees one CancelledError, and may then await its clean-up.
    """

    name: str
    title: str
    description: str
    arguments: type[A]
    result: Any
    plan: Callable[[T, Call, A], Awaitable[Planned[R]]]
    execute: Callable[[T, Call, R], Awaitable[object]]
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


AnyOperation = Operation[Any, Any, Any]
