"""Why a system, or a program, does not get on."""

from dataclasses import dataclass
from typing import Literal

from qnx_workbench.model.crashes import ThreadStack

FindingKind = Literal[
    "deadlock", "all_blocked", "priority_inversion", "unanswered_request", "busy_loop", "descriptor_leak",
    "memory_leak",
]  # fmt: skip
LEAKS = ("descriptor_leak", "memory_leak")
NOT_CONFIRMED = "What follows is not confirmed. "


@dataclass(frozen=True, slots=True, order=True)
class ThreadId:
    pid: int
    tid: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """One problem in a system. `threads` are its cause, and `waiting` are held up behind them."""

    kind: FindingKind
    certainty: Literal["confirmed", "probable", "possible"]
    """`probable` is a deadlock that lacks only the owners of its mutexes, which QNX hides."""
    summary: str
    threads: tuple[ThreadId, ...]
    waiting: tuple[ThreadId, ...] = ()

    @property
    def is_stuck_for_good(self) -> bool:
        """Whether its threads are known never to go on."""
        return self.kind in ("deadlock", "all_blocked") and self.certainty == "confirmed"


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    summary: str
    findings: tuple[Finding, ...]
    unseen: tuple[str, ...]
    next_step: str | None = None
    """What the evidence suggests. It advises more time only for a program that is getting on."""
    stacks: tuple[ThreadStack, ...] | None = None
