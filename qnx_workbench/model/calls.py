"""Calls: who makes them, what they would do, and how they stand."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from qnx_workbench.model.changes import Changes
from qnx_workbench.model.errors import Problem
from qnx_workbench.model.targets import Level
from qnx_workbench.model.wire import internal

Role = Literal["person", "agent", "watcher"]
Risk = Literal["read", "change", "destroy"]
"""A `change` can be granted for the session; a `destroy` is asked about every time."""
CallState = Literal[
    "waiting", "running", "cancelling", "ok", "failed", "denied", "expired", "cancelled", "interrupted"
]
OPEN_STATES: frozenset[CallState] = frozenset({"waiting", "running", "cancelling"})

YOU = "you"
"""The name of the person in control."""
THE_PERSON = "the person"
"""What everybody else calls them."""

BUILDS = "(builds)"
"""Builds have a level like a target's, under this name, which no target can take."""


@dataclass(frozen=True, slots=True)
class Actor:
    """One connection. `id` is ours; `name` is what the client calls itself."""

    id: str
    name: str
    role: Role
    shared: bool | None = None
    """True when it may stand for several clients that cannot be told apart. It then gets no grant."""

    @property
    def public_name(self) -> str:
        return THE_PERSON if self.role == "person" else self.name


@dataclass(frozen=True, slots=True)
class Visit:
    """An agent's or a watcher's stay, for the timeline."""

    actor: Actor
    joined_at: float
    left_at: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    """What a call would do, worked out with no effects. The request card shows it.

    An approval holds only while planning again gives an equal plan.
    """

    summary: str
    risk: Risk
    targets: tuple[str, ...] = ()
    builds: bool = False
    adds_target: bool = False
    facts: tuple[tuple[str, str], ...] = ()
    """Rows of the card, as label and text."""
    inputs: Mapping[str, str] = field(default_factory=dict)
    """A digest for each file or tree that the call depends on, if the person was asked."""

    @property
    def subjects(self) -> tuple[str, ...]:
        return (*self.targets, BUILDS) if self.builds else self.targets


@dataclass(frozen=True, slots=True, kw_only=True)
class CallRecord:
    """A call in the timeline, with secrets redacted."""

    id: int
    actor: Actor
    tool: str
    arguments: Mapping[str, Any]
    state: CallState
    started_at: float
    purpose: str | None = None
    """Why the caller says that it makes the call. Nothing checks this."""
    plan: Plan | None = None
    retry_of: int | None = None
    """The earlier call whose request this one carries on, since the person was still reading it."""
    revision: int = 0
    """Rises when the call asks again because its plan changed. An answer names the one it saw."""
    expires_at: float | None = None
    decision: str | None = None
    progress: str | None = None
    commands: tuple[str, ...] = ()
    ended_at: float | None = None
    error: Problem | None = None
    result: Mapping[str, Any] | None = None

    @property
    def request_id(self) -> int:
        """The number of its request, which stays the same from a call to its retries."""
        return self.retry_of or self.id


@dataclass(frozen=True, slots=True)
class Progress:
    """What a call is doing now. `run_id` is there when it starts its program."""

    text: str
    run_id: str | None = None


@dataclass(frozen=True, slots=True)
class Grant:
    """One tool on the same subjects, for one agent, until the workbench ends."""

    agent: Actor
    tool: str
    subjects: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    """What agents may do now. `levels` has every target, and `BUILDS`."""

    levels: Mapping[str, Level] = field(default_factory=dict)
    paused: bool = False
    grants: tuple[Grant, ...] = ()
    taken: tuple[str, ...] = ()
    paused_agents: tuple[str, ...] = ()
    """The names of the agents that are paused by themselves."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Attention:
    """Which requests and questions the person is reading, and which they missed."""

    reading: tuple[int, ...] = ()
    """The numbers of the requests and questions that do not expire just now."""
    kept: tuple[int, ...] = ()
    """The calls that ended while the person read them. A decision applies to the identical retry."""
    missed: tuple[int, ...] = ()
    """The calls that expired unseen, until the person looks at them."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Note:
    """From the person to the agents. `target` is where the attachment came from."""

    id: int
    at: float
    text: str
    attachment: str | None = None
    target: str | None = None
    to: tuple[str, ...] = ()
    """The names of the agents that it is for. With none, it is for the first that calls."""
    delivered_to: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Question:
    """From an agent to the person. `id` is that of the call that waits for the answer."""

    id: int
    actor: Actor
    question: str
    choices: tuple[str, ...]
    expires_at: float
    open: bool = True
    answer: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class CallProgress:
    """How a background call stands. `result` is what it would have returned."""

    id: int
    tool: str
    state: CallState
    progress: str | None = None
    result: Mapping[str, Any] | None = None
    next_step: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class PersonAct:
    """Something that the person did, as agents hear of it."""

    at: float
    kind: Literal["call", "decision", "policy", "note", "answer", "selection", "edit"]
    text: str
    targets: tuple[str, ...] = ()
    run_id: str | None = None
    outcome: str | None = None
    summary: str | None = None
    changes: Changes | None = None
    only_for: str | None = internal(None)
    """The name of the one agent that may hear of it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    """A way in which the person stepped in, for the timeline: a pause, a take-over or a level."""

    id: int
    at: float
    word: str
    text: str
    """What they did, with no subject, as in "paused all agents"."""


def why_no_grant(agent: Actor, plan: Plan | None) -> str | None:
    """Returns why a call cannot be allowed for the session, if it cannot."""
    if plan is None or plan.risk == "destroy":
        return "A call that destroys data is never allowed for the session."
    if agent.shared:
        return "This client has no session to allow it for: others can call under its name."
    return None
