"""One call, from its arrival to its result."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from qnx_workbench.host.activity import Activity
from qnx_workbench.model.calls import CallRecord, CallState, Plan, Progress
from qnx_workbench.model.errors import ErrorCode, Problem, WorkbenchError
from qnx_workbench.model.wire import Json, without

MAX_COMMANDS = 100
MAX_COMMAND_CHARACTERS = 4000
MAX_KEPT_TEXT = 2000
MAX_KEPT_ITEMS = 20
MAX_KEPT_DEPTH = 7
"""Deep enough for the source lines of a diagnosis's stacks."""
PROGRESS_PERIOD_S = 0.1

_OUTPUT_FIELDS = ("stdout", "stderr", "stdout_tail", "stderr_tail")
_STATE_OF_ERROR: dict[ErrorCode, CallState] = {
    "denied": "denied",
    "paused": "denied",
    "approval_expired": "expired",
    "cancelled": "cancelled",
}


class ActiveCall:
    """A call that has not ended yet: its record, its task and its future result."""

    def __init__(self, record: CallRecord, publish: Callable[[CallRecord], None]) -> None:
        self.record = record
        self.on_progress: Callable[[Progress], None] | None = None
        self.is_patient = False
        """Whether its client can be kept waiting: it hears of progress, or polls for the result."""
        self.admitted = asyncio.Event()
        """Set once the call waits for the person, runs, or has ended."""
        self.result: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self.stop_reason: WorkbenchError | None = None
        self.work: asyncio.Task[Json] | None = None
        self._publish = publish
        self._timer: asyncio.TimerHandle | None = None

    @property
    def id(self) -> int:
        return self.record.id

    @property
    def activity(self) -> Activity:
        return Activity(self.id, self.record.actor.name, self._add_command, self._report)

    def decide(self, decision: str) -> None:
        """Notes why the call may or may not run. The next update publishes it."""
        self.record = replace(self.record, decision=decision)

    def update(self, record: CallRecord) -> None:
        """Publishes a new state of the call at once."""
        self.record = record
        if self._timer:
            self._timer.cancel()
            self._timer = None
        self._publish(record)
        self.admitted.set()

    def wait_for_person(self, plan: Plan, timeout_s: float) -> None:
        expires_at = time.time() + timeout_s
        self.update(replace(self.record, state="waiting", plan=plan, expires_at=expires_at, progress=None))
        if self.on_progress:
            self.on_progress(Progress("waiting for the person's approval"))

    def cancel(self, reason: str, code: ErrorCode = "cancelled") -> None:
        """Cancels the call, at most once, so that the operation's clean-up is not itself interrupted."""
        if self.stop_reason is None and self.record.ended_at is None:
            hint = "Check with the person before calling again."
            self.stop_reason = WorkbenchError(code, reason, hint)
            self.update(replace(self.record, state="cancelling"))
            if self.work:
                self.work.cancel()

    def end(self, result: Json, problem: Problem | None) -> None:
        state = _STATE_OF_ERROR.get(problem.code, "failed") if problem else "ok" if result["ok"] else "failed"
        kept = abridge(without(result, "error"))
        if not self.record.plan:
            # Even an agent that may do nothing can send these, so they must cost little to keep.
            self.record = replace(self.record, arguments=abridge(self.record.arguments))
        ended = replace(self.record, state=state, ended_at=time.time(), expires_at=None, progress=None)
        self.update(replace(ended, error=problem, result=kept))

    def _add_command(self, command: str) -> None:
        commands = self.record.commands
        if len(commands) <= MAX_COMMANDS:
            text = _clip(command, MAX_COMMAND_CHARACTERS) if len(commands) < MAX_COMMANDS else "… and more"
            self._update_soon(replace(self.record, commands=(*commands, text)))

    def _report(self, progress: Progress) -> None:
        self._update_soon(replace(self.record, progress=_clip(progress.text, MAX_KEPT_TEXT)))
        if self.on_progress and self.record.ended_at is None:
            self.on_progress(progress)

    def _update_soon(self, record: CallRecord) -> None:
        """Publishes a new state at a bounded rate, since a build may report thousands of lines."""
        if self.record.ended_at is None:
            self.record = record
            if not self._timer and self.admitted.is_set():
                loop = self.result.get_loop()
                self._timer = loop.call_later(PROGRESS_PERIOD_S, lambda: self.update(self.record))


def abridge(value: Any, depth: int = 0, text: int = MAX_KEPT_TEXT, items: int = MAX_KEPT_ITEMS) -> Any:
    """Returns a JSON value cut to a size that the timeline can keep. Every cut is marked."""
    if isinstance(value, str):
        return _clip(value, text)
    if not isinstance(value, (dict, list)):
        return value
    if depth >= MAX_KEPT_DEPTH:
        return "…"
    if isinstance(value, dict):
        return {
            key: _clip_middle(item, text)
            if key in _OUTPUT_FIELDS and isinstance(item, str)
            else abridge(item, depth + 1, text, items)
            for key, item in value.items()
        }
    kept = [abridge(item, depth + 1, text, items) for item in value[:items]]
    return [*kept, f"… {len(value) - items} more"] if len(value) > items else kept


def _clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… {len(text) - limit} more characters"


def _clip_middle(text: str, limit: int) -> str:
    """Cuts out the middle of a text, since the end of a program's output matters as much as its start."""
    half, excess = limit // 2, len(text) - limit
    return text if excess <= 0 else f"{text[:half]}… {excess} more characters …{text[-half:]}"
