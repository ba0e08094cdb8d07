"""How an operation is declared. MCP tools, the palette, `call` and the reference all come from this."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar, get_type_hints

from pydantic import AfterValidator, Field

from qnx_workbench.model.arguments import Arguments
from qnx_workbench.model.calls import Actor, Plan
from qnx_workbench.model.targets import NAME_PATTERN

Annotation = Literal["read_only", "additive", "destructive"]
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
    started_at: float = 0
    purpose: str | None = None
    is_patient: bool = False
    """Whether its client can be kept waiting while the person reads."""
    shows_card: bool = False
    """True when the person will be asked about this plan. Only then is it worth hashing the call's files."""

    @property
    def by_agent(self) -> bool:
        return self.actor.role == "agent"


class OnTarget(Arguments):
    target: TargetName


class NamedTarget(Arguments):
    name: TargetName


@dataclass(frozen=True, kw_only=True)
class Operation:
    """One thing that the workbench can do, as `@operation` declares it."""

    name: str
    title: str
    description: str
    arguments: type[Arguments]
    result: Any
    plan: Callable[[Any, Call, Any], Awaitable[Planned[object]]]
    execute: Callable[[Any, Call, Any], Awaitable[object]]
    preview: Callable[[Any, Call, Any], Awaitable[None]] | None
    """Gets the resolved request before its card is shown, to publish what the card shows besides the plan."""
    annotation: Annotation
    """A hint for MCP clients, as `idempotent` is. The gate goes by the plan's risk."""
    idempotent: bool
    slow: bool
    """Takes `background: true`, to be followed with the `operation` tool."""
    for_agents: bool
    """False for what only a person does: it is no MCP tool, and agents are refused."""
    for_watchers: bool
    """A watcher may have no account here, so even a read that takes a path must stay closed to it."""
    in_timeline: bool
    """False for a screen's own reads, and for keys typed at a console, which may be a password."""
    while_paused: bool
    """True for what only talks to the person or follows the caller's own calls. It touches no target."""
    listed: bool
    """False for what only the QNX Host MCP adapter offers."""

    @cached_property
    def target_field(self) -> str | None:
        """The argument of type TargetName. It sets the plan's `targets`, and is refused first if hidden."""
        hints = get_type_hints(self.arguments, include_extras=True)
        return next((name for name, hint in hints.items() if hint in (TargetName, TargetName | None)), None)


DECLARED: dict[str, Operation] = {}
"""The operations of every module that has been imported, by name."""


def operation(
    name: str,
    title: str,
    annotation: Annotation,
    *,
    plan: Callable[[T, Call, A], Awaitable[Planned[R]]],
    preview: Callable[[T, Call, R], Awaitable[None]] | None = None,
    idempotent: bool = False,
    slow: bool = False,
    for_agents: bool = True,
    for_watchers: bool = False,
    in_timeline: bool = True,
    while_paused: bool = False,
    listed: bool = True,
) -> Callable[[Callable[[T, Call, R], Awaitable[object]]], Operation]:
    """Declares a method of a class of tools as an operation's `execute`. Agents read its docstring.

    `plan` is another method. It reads the arguments, whose class its last parameter gives, and has no
    effects. `execute` gets only what `plan` resolved, so what the person approved is what happens. It returns
    the dataclass that its return type gives, which is sent beside `ok: true` (an `ok` field of its own wins).
    Both raise WorkbenchError. `execute` may raise InputsChanged while it has done no more than build. A
    cancelled `execute` sees one CancelledError, and may then await its clean-up.
    """

    def declare(execute: Callable[[T, Call, R], Awaitable[object]]) -> Operation:
        if name in DECLARED:
            raise ValueError(f"The operation {name} is declared twice.")
        *_, arguments, _planned = get_type_hints(plan).values()
        DECLARED[name] = Operation(
            name=name,
            title=title,
            description=" ".join((execute.__doc__ or "").split()),
            arguments=arguments,
            result=get_type_hints(execute)["return"],
            plan=plan,
            execute=execute,
            preview=preview,
            annotation=annotation,
            idempotent=idempotent,
            slow=slow,
            for_agents=for_agents,
            for_watchers=for_watchers,
            in_timeline=in_timeline,
            while_paused=while_paused,
            listed=listed,
        )
        return DECLARED[name]

    return declare
