"""Lets code at any depth tell the call that it serves what it is doing."""

import shlex
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

from qnx_workbench.model.calls import Progress


@dataclass(frozen=True)
class Activity:
    call_id: int
    actor_name: str
    on_command: Callable[[str], None]
    on_progress: Callable[[Progress], None]


current_activity: ContextVar[Activity | None] = ContextVar("current_activity", default=None)


def note_command(where: str, argv: Sequence[str]) -> None:
    """Adds to the exact commands that the Agent panel shows behind a call."""
    if activity := current_activity.get():
        activity.on_command(f"{where}$ {shlex.join(argv)}")


def report_progress(text: str, run_id: str | None = None) -> None:
    if activity := current_activity.get():
        activity.on_progress(Progress(text, run_id))
