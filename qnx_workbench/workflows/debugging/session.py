"""One debugging session, which the person and agents act on alike, and which every screen is told of."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from typing import Any

from qnx_workbench.debugger.live.breakpoints import Point
from qnx_workbench.debugger.live.process import ANSWER_TIMEOUT_S, Halt
from qnx_workbench.debugger.mi import GdbEvent
from qnx_workbench.debugger.phases import innermost_own
from qnx_workbench.model.calls import Actor
from qnx_workbench.model.debugging import DebugSession, Stop, StopReason, Trigger
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.events import DebugChanged, Event
from qnx_workbench.workflows.debugging import wording
from qnx_workbench.workflows.debugging.attachment import Attachment
from qnx_workbench.workflows.debugging.debuggers import Debuggers
from qnx_workbench.workflows.debugging.moves import Move, first_command
from qnx_workbench.workflows.debugging.routes import Subject
from qnx_workbench.workflows.debugging.stop_reading import read_stop

MAX_IDLE_S = 15 * 60
"""How long a program stays stopped with nobody acting. Then the debugger lets go."""
MAX_IDLE_FOR_A_PERSON_S = 60 * 60
MAX_DEEDS = 50
PAUSE_TIMEOUT_S = 20
LISTING_LINES = 30


class Session:
    """Takes one action at a time. A move returns at once, and a task of the session's awaits its stop."""

    attachment: Attachment

    def __init__(
        self, debuggers: Debuggers, subject: Subject, view: DebugSession, publish: Callable[[Event], None]
    ) -> None:
        self.subject = subject
        self.view = view
        self.holder: Actor | None = None
        """The person who has taken the controls."""
        self.deeds: deque[tuple[int, str, str]] = deque(maxlen=MAX_DEEDS)
        """What was done, each with a rising number and the id of who did it."""
        self.is_open_to_agents = subject.is_launched
        """Whether an agent could have attached to this process itself."""
        self.ended_because: str | None = None
        self._debuggers = debuggers
        self._publish = publish
        self._points: dict[Trigger, tuple[Point, Actor]] = {}
        self._watches: dict[str, bool] = {}
        """Each expression, with whether it is the person's."""
        self._edits: deque[tuple[Sequence[Trigger], Actor]] = deque()
        self._pauser: Actor | None = None
        self._turn = asyncio.Lock()
        self._changed = asyncio.Event()
        self._touched_at = time.monotonic()
        self._is_attached = False
        self._closing: asyncio.Task[None] | None = None
        self.hold = debuggers.claim(subject, self.release)

    async def begin(self, by: Actor, triggers: Sequence[Trigger]) -> None:
        """Attaches. A launched program then goes on to its first breakpoint, and any other stays."""
        try:
            async with self._turn:
                self.attachment = await self._debuggers.attach(self.subject, self.hold)
                self._is_attached = True
                if self._closing:
                    await self.attachment.close()
                    raise WorkbenchError(
                        "cancelled", "It was let go while the debugger attached.", "Try again."
                    )
                self.attachment.process.listeners.append(self._on_gdb_event)
                self._edits.append((triggers, by))
                async with self._bounded():
                    await self._apply_edits()
                    if not self.subject.is_launched:
                        await self._show_stop(self.attachment.process.halt, "attached", by)
        except BaseException:
            await self.release("cancelled")
            raise
        self._debuggers.tasks.start(self._let_go_when_idle())
        if self.subject.is_launched:
            self._start(Move(motion="continue"), by)

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Gives the session to one action. The process cannot be resumed by another meanwhile."""
        async with self._turn, self._bounded():
            self._touched_at = time.monotonic()
            try:
                yield
            except WorkbenchError:
                if not self._closing:
                    raise

    async def set_breakpoints(self, triggers: Sequence[Trigger], by: Actor) -> None:
        """Replaces them; an agent's list leaves the person's alone. A running process stops unseen for it."""
        self._edits.append((triggers, by))
        if self.view.state == "running":
            self.attachment.process.interrupt()
            await self._await_or_raise(lambda: not self._edits)
        elif self.view.state == "stopped":
            await self._apply_edits()
            self._update()
        self._note(by, wording.of_breakpoints(triggers))

    async def set_watches(self, expressions: Sequence[str], by: Actor) -> None:
        """Replaces them; an agent's list leaves the person's alone."""
        is_person, before = by.role == "person", self._watches
        self._watches = {text: True for text, is_theirs in before.items() if is_theirs and not is_person}
        self._watches |= {text: before.get(text, is_person) for text in expressions}
        self._note(by, wording.of_watches(expressions))
        stop = self.view.stop if self.view.state == "stopped" else None
        self._update(
            values=await self.values([*self._watches], stop) if stop else dict.fromkeys(self._watches, "")
        )

    async def values(self, expressions: Sequence[str], stop: Stop) -> dict[str, str]:
        number = self.attachment.process.numbers.get(stop.thread, 1)
        return await self.attachment.values(expressions, number, stop.frame.level if stop.frame else 0)

    async def move(self, move: Move, by: Actor) -> None:
        if self.view.state == "running" and (move.motion != "continue" or move.to):
            message = f"{self.subject.name} is running, so it cannot take a step."
            raise WorkbenchError("target_busy", message, "Pause it, or wait for a stop with continue.")
        if self.view.state != "stopped":
            return
        if move.thread is not None:
            await self.attachment.stops.frames(move.thread, 1)
        goal = await self.attachment.breakpoints.place(Trigger(at=move.to)) if move.to else None
        if goal and (goal.is_pending or not goal.number):
            await self.attachment.breakpoints.remove(goal)
            hint = "Give a line that has code. For one in a library that is not yet loaded, set a breakpoint."
            raise invalid_argument("to", (goal.problem or "").rstrip("."), hint)
        self._start(move, by, goal)

    async def pause(self, by: Actor) -> None:
        if self.view.state == "running":
            self._pauser = by
            self.attachment.process.interrupt()
            await self._await_or_raise(lambda: self.view.state != "running")

    def set_holder(self, person: Actor | None) -> None:
        if actor := (person or self.holder) if person != self.holder else None:
            self.holder = person
            self._note(actor, "took the controls" if person else "handed the controls back")
            self._update()

    async def release(self, reason: str, by: Actor | None = None) -> None:
        """Lets the process go. Every way in which a session ends comes through here."""
        if not self._closing:
            self.ended_because = reason
            self._closing = self._debuggers.tasks.start(self._close(reason, by))
        await asyncio.shield(self._closing)

    async def wait_until(self, condition: Callable[[], object], timeout_s: float) -> bool:
        """Waits until something is true of the session, or the session is over."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not (condition() or self.view.is_over):
                    await self._changed.wait()
        return bool(condition() or self.view.is_over)

    @contextlib.asynccontextmanager
    async def _bounded(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(ANSWER_TIMEOUT_S):
                yield
        except TimeoutError:
            message = f"gdb did not answer in {ANSWER_TIMEOUT_S} s."
            raise WorkbenchError("timeout", message, "Ask for less, or detach.") from None

    async def _await_or_raise(self, condition: Callable[[], object]) -> None:
        if not await self.wait_until(condition, PAUSE_TIMEOUT_S):
            message = f"{self.subject.name} did not stop in {PAUSE_TIMEOUT_S} s."
            raise WorkbenchError("timeout", message, "A driver may hold one of its threads. Try diagnose.")

    def _start(self, move: Move, by: Actor, goal: Point | None = None) -> None:
        self._update(state="running", by=by.public_name, summary=f"{self.subject.name} is running.")
        self._debuggers.tasks.start(self._drive(move, by, goal))

    async def _drive(self, move: Move, by: Actor, goal: Point | None) -> None:
        attachment = self.attachment
        try:
            if self.subject.run and attachment.process.halt.kind == "signal":
                self._note(by, f"let it take its {attachment.process.halt.signal}")
                return await self.release("signal")
            halt, points = await self._perform(move, goal)
            if halt.kind == "exited":
                self._note(by, f"{wording.of_move(move.motion, move.count)} to its end")
                return await self.release("exited")
            if halt.kind == "exec":
                return await self.release("exec")
            async with self._bounded():
                await attachment.breakpoints.remove(*filter(None, [goal]))
                await self._apply_edits()
                reason = wording.reason_of(halt, [point.trigger for point in points if point is not goal])
                pauser, self._pauser = self._pauser, None
                await self._show_stop(
                    halt, reason, pauser if pauser and reason == "paused" else by, points, move
                )
        except WorkbenchError as error:
            await self._lose(error.message)
        except Exception:
            await self._lose("The workbench failed. Please report this, with its log.")
            raise

    async def _perform(self, move: Move, goal: Point | None) -> tuple[Halt, list[Point]]:
        """Makes the move `count` times. Anything else that stops the process ends it early."""
        left, attachment = move.count, self.attachment
        command, is_step = first_command(move, self.view, attachment.process.numbers)
        while True:
            await self._apply_edits()
            halt, points = await attachment.advance(
                command, wants_pause=lambda: bool(self._pauser or self._edits)
            )
            if move.motion == "continue":
                is_ours = halt.kind == "hit" or (halt.kind == "paused" and not self._pauser)
                left -= bool(points)
                if not is_ours or not left or goal in points or halt.problem or (points and self._pauser):
                    return halt, points
            else:
                left -= 1
                if halt.kind not in ("step", "finished") or not left or self._pauser:
                    return halt, points
                command = command if is_step else f"-exec-{move.motion} --thread {halt.thread}"

    async def _apply_edits(self) -> None:
        attachment = self.attachment
        while self._edits:
            triggers, by = self._edits[0]
            for trigger, (point, owner) in list(self._points.items()):
                may_go = by.role == "person" or owner.role != "person"
                if (trigger not in triggers and may_go) or (trigger in triggers and not point.number):
                    await attachment.breakpoints.remove(self._points.pop(trigger)[0])
            new = [trigger for trigger in dict.fromkeys(triggers) if trigger not in self._points]
            places = [trigger for trigger in new if not trigger.watch]
            for point in await attachment.place(places):
                self._points[point.trigger] = point, by
            for trigger in (trigger for trigger in new if trigger.watch):
                halt = attachment.process.halt
                own = innermost_own(await attachment.stops.frames(await attachment.process.tid(halt.thread)))
                point = await attachment.breakpoints.watch(trigger, halt.thread, own.level if own else 0)
                self._points[trigger] = point, by
            self._edits.popleft()
            if self.view.state == "running" and self.view.stop:
                self._update()
            self._notify()

    async def _show_stop(
        self,
        halt: Halt,
        reason: StopReason,
        by: Actor,
        points: Sequence[Point] = (),
        move: Move | None = None,
    ) -> None:
        stops = self.attachment.stops
        stop = await read_stop(self.attachment, halt, reason, points)
        threads = await stops.threads(with_frames=reason in ("attached", "paused"), but=stop.thread)
        values = await self.values([*self._watches], stop) if self._watches else None
        listing = (await stops.with_source(stop.frame, LISTING_LINES)).source if stop.frame else None
        if self._closing:
            return
        self._touched_at = time.monotonic()
        self._note(by, wording.of_stop(stop, (move.motion, move.count) if move else None))
        self._update(
            state="stopped",
            summary=wording.summarise_stop(self.subject.name, stop, len(threads)),
            by=by.public_name,
            stops=self.view.stops + 1,
            stop=stop,
            listing=listing or (),
            threads=threads,
            values=values,
        )

    async def _lose(self, why: str) -> None:
        if not self._closing:
            self.view = replace(self.view, summary=why)
            relay = self.attachment.relay
            await self.release("exited" if relay and relay.has_seen_death else "debugger_lost")

    async def _close(self, reason: str, by: Actor | None) -> None:
        ending = None
        try:
            if self._is_attached:
                await self.attachment.close(passes_on=reason == "own_gdb")
        finally:
            if reason != "own_gdb":
                await self._debuggers.disclaim(self.subject, self.hold)
        if not self._is_attached:
            self.view = replace(self.view, state="detached")
            self._notify()
            return
        if reason == "debugger_lost":
            ending = await self.attachment.end_unprotected_run()
        if by:
            self._note(by, "detached")
        halt = self.attachment.process.halt
        has_ended = halt.kind == "exited" or reason == "exited" or bool(ending)
        said = wording.summarise_end(self.subject.name, reason, halt, self.view.summary, ending)
        self.holder = None
        self._update(state="exited" if has_ended else "detached", summary=said)

    async def _let_go_when_idle(self) -> None:
        while not self._closing:
            limit_s = MAX_IDLE_FOR_A_PERSON_S if self.holder else MAX_IDLE_S
            left_s = self._touched_at + limit_s - time.monotonic()
            if left_s <= 0 and self.view.state == "stopped":
                await self.release("time_limit")
            await self.wait_until(lambda: False, min(max(left_s, 1), MAX_IDLE_S / 15))

    def _on_gdb_event(self, event: GdbEvent) -> None:
        if event.name == "ended" and not self._closing:
            self._debuggers.tasks.start(self._lose(event.fields["msg"]))

    def _note(self, by: Actor, text: str) -> None:
        number = self.deeds[-1][0] + 1 if self.deeds else 1
        self.deeds.append((number, by.id, f"{by.public_name} {text}"))

    def _update(self, **changes: Any) -> None:
        points = (
            replace(point.describe(), by=by.public_name, is_the_persons=by.role == "person" or None)
            for point, by in self._points.values()
        )
        self.view = replace(
            self.view, breakpoints=tuple(points), is_held_by_person=bool(self.holder), **changes
        )
        self._publish(DebugChanged(self.view))
        self._notify()

    def _notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
