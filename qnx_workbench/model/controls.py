"""What only a person in control can do. These are not operations, so no tool reaches them."""

from dataclasses import dataclass

from qnx_workbench.model.calls import Grant
from qnx_workbench.model.targets import Level


@dataclass(frozen=True, slots=True)
class Approve:
    call_id: int
    revision: int
    for_session: bool = False


@dataclass(frozen=True, slots=True)
class Deny:
    call_id: int
    message: str = ""


@dataclass(frozen=True, slots=True)
class Cancel:
    call_id: int


@dataclass(frozen=True, slots=True)
class SetPaused:
    """Pauses or resumes the agent of that name, or all. Resuming all ends the pauses of single ones too."""

    paused: bool
    agent: str | None = None


@dataclass(frozen=True, slots=True)
class StopAll:
    """Pause, deny what waits, and cancel what runs."""


@dataclass(frozen=True, slots=True)
class SetLevel:
    """Sets the level of a target or of `BUILDS`. None goes back to the default."""

    subject: str
    level: Level | None


@dataclass(frozen=True, slots=True)
class TakeTarget:
    """Takes a target, so that agents may only read it, or gives it back."""

    name: str
    taken: bool


@dataclass(frozen=True, slots=True)
class Revoke:
    grant: Grant


@dataclass(frozen=True, slots=True)
class LeaveNote:
    text: str
    attachment: str | None = None
    target: str | None = None
    agent: str | None = None
    """The name of the one agent that it is for."""


@dataclass(frozen=True, slots=True)
class Answer:
    """Answers an agent's question, or with None declines to."""

    question_id: int
    answer: str | None


@dataclass(frozen=True, slots=True)
class Select:
    """What the person opened, in words, for `session_events`."""

    description: str
    target: str | None = None


@dataclass(frozen=True, slots=True)
class SetReading:
    """Says which request or question this screen's person reads, if any, so that it does not expire."""

    request_id: int | None


@dataclass(frozen=True, slots=True)
class Acknowledge:
    """Says that the person has looked at these calls, which had expired unseen."""

    call_ids: tuple[int, ...]


Control = (
    Approve
    | Deny
    | Cancel
    | SetPaused
    | StopAll
    | SetLevel
    | TakeTarget
    | Revoke
    | LeaveNote
    | Answer
    | Select
    | SetReading
    | Acknowledge
)
