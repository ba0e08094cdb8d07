"""A run's side of being debugged: lending its processes, and holding its deadline while they are stopped."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable

from qnx_workbench.targets.runner.frames import FrameField, RunnerFrame

MAX_ANSWERED = 256
HOLD_LEASE_S = 30
"""The runner holds a deadline for this long unless it is told again, so a lost host holds nothing."""

Order = Callable[[RunnerFrame], Awaitable[None]]
WaitUntil = Callable[[Callable[[], object], float], Awaitable[bool]]


class Loans:
    """Gives the orders of native/runner/debugging/loans.h, and keeps the runner's answers."""

    def __init__(self, order: Order, wait_until: WaitUntil, has_ended: Callable[[], bool]) -> None:
        self.borrowers: dict[int, Callable[[str], Awaitable[None]]] = {}
        """For each process that a debugger has, a way to make it let go, which takes the reason."""
        self.on_death: Callable[[int], object] = lambda pid: None
        self.holds = 0
        """How often it has been held. Samples from before and after a hold do not compare."""
        self._order = order
        self._wait_until = wait_until
        self._has_ended = has_ended
        self._answers: dict[int, list[str]] = {}
        self._holders: set[object] = set()
        self._held_s = self._held_since = 0.0

    @property
    def is_held(self) -> bool:
        return bool(self._holders)

    @property
    def held_s(self) -> float:
        return self._held_s + (time.monotonic() - self._held_since if self._holders else 0)

    def take(self, frame: RunnerFrame) -> None:
        self._answers[frame.number] = [*self._answers.pop(frame.number, ())[-3:], frame.text]
        if len(self._answers) > MAX_ANSWERED:
            del self._answers[next(iter(self._answers))]
        if frame.text == "died":
            self.on_death(frame.number)

    async def ask(self, name: str, pid: int, fields: Iterable[FrameField] = ()) -> None:
        self._answers.pop(pid, None)
        await self._order(RunnerFrame.of(name, [("pid", pid), *fields]))

    async def answer(self, pid: int, words: tuple[str, ...], timeout_s: float) -> str | None:
        """Returns the first of `words` that the runner has said of `pid` since the last order, or None."""

        def said() -> str | None:
            return next((word for word in self._answers.get(pid, ()) if word in words), None)

        await self._wait_until(lambda: said() or self._has_ended(), timeout_s)
        return said()

    async def hold(self, holder: object, is_holding: bool) -> None:
        """Begins, renews or ends one holder's hold on the deadline."""
        was_held, self._held_s = self.is_held, self.held_s
        self._held_since = time.monotonic()
        (self._holders.add if is_holding else self._holders.discard)(holder)
        self.holds += self.is_held and not was_held
        await self._order(RunnerFrame("hold", round(HOLD_LEASE_S * 1000) if self._holders else 0))

    async def recall_all(self, reason: str) -> None:
        """Makes every debugger let go. A process that one holds takes no signal, and cannot end."""
        await asyncio.gather(*(release(reason) for release in list(self.borrowers.values())))


async def recall_debuggers(loans: Iterable[Loans], reason: str) -> None:
    """Makes the debuggers of several runs let go at once."""
    await asyncio.gather(*(each.recall_all(reason) for each in loans))
