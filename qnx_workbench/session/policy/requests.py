"""The requests and questions that wait for the person. None expires while they read it.

A client that can be kept waiting is kept waiting. Any other gets its answer in time, which says that the
person is still reading. The request is then *kept*, and the decision applies to the identical retry.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from qnx_workbench.host.tasks import within
from qnx_workbench.model.calls import Actor, Attention
from qnx_workbench.model.events import AttentionChanged, Event

MAX_HELD_S = 600.0
"""How long past its time a client is kept waiting for a person who is still reading."""
KEPT_S = 600.0
"""How long a kept request waits for a decision, and a decision for the retry."""
AFTER_READING_S = 15.0
"""How long an overdue request still waits once the person has put it aside."""
MAX_MISSED = 50


@dataclass(eq=False)
class Request:
    """One request or question, from its first call to its last retry."""

    id: int
    actor: Actor
    subject: object
    """Equal for a call and its identical retry."""
    call_id: int
    """The latest call that asked it."""
    on_gone: Callable[[], None] = lambda: None
    is_decided: bool = False
    is_awaited: bool = True
    was_read: bool = False
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    lapse: asyncio.TimerHandle | None = None


class Requests:
    """Times the open requests, and knows which the person reads and which they missed."""

    def __init__(self, publish: Callable[[Event], None]) -> None:
        self._publish = publish
        self._open: dict[int, Request] = {}
        self._readers: dict[str, int] = {}
        self._missed: dict[int, tuple[str, object]] = {}
        self._told = Attention()

    def open(self, call_id: int, actor: Actor, subject: object) -> Request:
        """Returns the kept request of which this call is the identical retry, or else a new one."""
        kept = (one for one in self._open.values() if not one.is_awaited and one.actor.id == actor.id)
        request = next(
            (one for one in kept if one.subject == subject), Request(call_id, actor, subject, call_id)
        )
        request.call_id, request.is_awaited = call_id, True
        if request.lapse:
            request.lapse.cancel()
        self._open[request.id] = request
        return request

    async def wait(
        self,
        request: Request,
        timeout_s: float,
        *,
        is_patient: bool,
        is_settled: Callable[[], bool],
        on_more_time: Callable[[float], None],
    ) -> bool:
        """Returns True once it `is_settled`, which may also raise, and False if its time ran out."""
        deadline, was_held = time.monotonic() + timeout_s, False
        last_moment = deadline + MAX_HELD_S
        self._tell()
        try:
            while not is_settled():
                now = time.monotonic()
                is_held = is_patient and self._is_read(request)
                if was_held and not is_held and deadline < now + (more_s := min(AFTER_READING_S, timeout_s)):
                    deadline = min(now + more_s, last_moment)
                    on_more_time(deadline - now)
                was_held, left_s = is_held, (last_moment if is_held else deadline) - now
                if left_s <= 0:
                    self._keep_or_close(request, has_expired=True)
                    return False
                request.wake.clear()
                with contextlib.suppress(TimeoutError):
                    await within(request.wake.wait(), left_s)
        except asyncio.CancelledError:
            # Many clients cancel a call after 60 s, whatever progress they hear of.
            self._keep_or_close(request, has_expired=False)
            raise
        except BaseException:
            self.close(request)
            raise
        self.close(request)
        return True

    def is_kept(self, request: Request) -> bool:
        return self._open.get(request.id) is request and not request.is_awaited

    def decide(self, request: Request) -> None:
        request.is_decided = True
        request.wake.set()
        if self.is_kept(request):
            self._lapse_later(request)
            self._tell()

    def close(self, request: Request) -> None:
        if self._open.pop(request.id, None):
            if request.lapse:
                request.lapse.cancel()
            request.on_gone()
            self._tell()

    def withdraw(self, which: Callable[[Request], bool]) -> None:
        """Closes requests whose calls are being ended for good, so that none is kept for a retry."""
        for request in list(filter(which, self._open.values())):
            self.close(request)

    def reconsider(self) -> None:
        """Has every waiting call check its request again, after a change of policy or of screens."""
        for request in self._open.values():
            request.wake.set()

    def set_reading(self, screen: Actor, request_id: int | None) -> None:
        self._readers.pop(screen.id, None)
        if request := self._open.get(request_id or 0):
            self._readers[screen.id], request.was_read = request.id, True
            self._forget_missed(request)
        self.reconsider()
        self._tell()

    def acknowledge(self, call_ids: Iterable[int]) -> None:
        for call_id in call_ids:
            self._missed.pop(call_id, None)
        self._tell()

    def _is_read(self, request: Request) -> bool:
        return request.id in self._readers.values()

    def _keep_or_close(self, request: Request, *, has_expired: bool) -> None:
        if request.id in self._open and self._is_read(request):
            request.is_awaited = False
            self._lapse_later(request)
            self._tell()
            return
        if has_expired and not request.was_read:
            self._forget_missed(request)
            self._missed[request.call_id] = request.actor.id, request.subject
            self._missed = dict(list(self._missed.items())[-MAX_MISSED:])
        self.close(request)

    def _forget_missed(self, request: Request) -> None:
        """Forgets the earlier copies of a request, which an agent that retries leaves behind."""
        same = (request.actor.id, request.subject)
        self._missed = {call_id: missed for call_id, missed in self._missed.items() if missed != same}

    def _lapse_later(self, request: Request) -> None:
        def lapse() -> None:
            if self._is_read(request) and not request.is_decided:
                self._lapse_later(request)
            else:
                self.close(request)

        if request.lapse:
            request.lapse.cancel()
        request.lapse = asyncio.get_running_loop().call_later(KEPT_S, lapse)

    def _tell(self) -> None:
        undecided = [request for request in self._open.values() if not request.is_decided]
        attention = Attention(
            reading=tuple(request.id for request in undecided if self._is_read(request)),
            kept=tuple(request.call_id for request in undecided if not request.is_awaited),
            missed=tuple(self._missed),
        )
        if attention != self._told:
            self._told = attention
            self._publish(AttentionChanged(attention))
