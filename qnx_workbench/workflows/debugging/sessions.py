"""The debugging sessions of a workbench: it starts and finds them, and does one caller's action in one."""

import asyncio
import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from qnx_workbench.host.activity import current_activity
from qnx_workbench.host.context import Host
from qnx_workbench.model.calls import Actor
from qnx_workbench.model.debugging import DebugSession, Motion, ProbeResults, Trigger
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.events import ClientsChanged, DebugChanged, Event
from qnx_workbench.model.results.debugging import DebugResult
from qnx_workbench.model.results.runs import Explanation, RunRecord
from qnx_workbench.model.state import MAX_DEBUG_SESSIONS
from qnx_workbench.workflows.debugging.answers import Seen, answer, await_run
from qnx_workbench.workflows.debugging.debuggers import Debuggers
from qnx_workbench.workflows.debugging.moves import Move
from qnx_workbench.workflows.debugging.routes import Subject
from qnx_workbench.workflows.debugging.session import Session
from qnx_workbench.workflows.debugging.stop_reading import look_at

MAX_SHOWN_HITS = 500
FIRST_STOP_WAIT_S = 20
Action = Literal["attach", "continue", "next", "step", "finish", "pause", "inspect", "detach"]
MOTIONS: dict[str, Motion] = {"continue": "continue", "next": "next", "step": "step", "finish": "finish"}


@dataclass(frozen=True, kw_only=True)
class DebugRequest:
    action: Action
    breakpoints: Sequence[Trigger] | None = None
    watch: Sequence[str] | None = None
    expressions: Sequence[str] = ()
    thread: int | None = None
    frame: int | None = None
    count: int = 1
    to: str | None = None
    wait_s: float = 0

    @property
    def only_looks(self) -> bool:
        return self.action == "inspect" and self.breakpoints is None and self.watch is None


class Sessions:
    """Keeps the open sessions, and the latest that have ended, so that a late call learns how."""

    def __init__(
        self, host: Host, debuggers: Debuggers, explain_run: Callable[[RunRecord], tuple[Explanation, str]]
    ) -> None:
        """`explain_run` gives an ended run's explanation and summary, and blocks."""
        self._host = host
        self._explain_run = explain_run
        self._debuggers = debuggers
        self._numbers = itertools.count(1)
        self._sessions: dict[Session, dict[str, Seen]] = {}

    @property
    def open(self) -> list[Session]:
        return [session for session in self._sessions if not session.view.is_over]

    def find(self, target: str, run_id: str | None, pid: int | None) -> Session | None:
        """Returns the session that is meant: an open one before one that has ended, and the latest first."""
        found = [
            session
            for session in reversed(self._sessions)
            if session.view.target == target
            and run_id in (None, session.view.run_id)
            and pid in (None, session.view.pid)
        ]
        going = [session for session in found if not session.view.is_over]
        if run_id and not pid:
            going = [
                each for each in going if each.subject.run and each.subject.run.record.pid == each.view.pid
            ] or going
        if len(going) > 1:
            pids = ", ".join(str(session.view.pid) for session in going)
            raise invalid_argument(
                "pid", "is needed, since several are being debugged", f"Give one of {pids}."
            )
        return next(iter(going or found), None)

    async def start(
        self, subject: Subject, by: Actor, triggers: Sequence[Trigger], *, holds: bool
    ) -> Session:
        """Attaches to a process. With `holds`, whoever starts the session has its controls."""
        view = self._view(
            subject.target.name, subject.name, subject.pid, subject.run.id if subject.run else None
        )
        view = replace(view, is_attached=not subject.is_launched)
        session = Session(self._debuggers, subject, view, self._host.publish)
        session.holder = by if holds else None
        await session.begin(by, triggers)
        self._sessions[session] = {}
        for old in [each for each in self._sessions if each.view.is_over][:-MAX_DEBUG_SESSIONS]:
            del self._sessions[old]
        return session

    def notice(self, event: Event) -> None:
        """Frees the controls that a person had whose screen has gone."""
        if isinstance(event, ClientsChanged):
            present = {actor.id for actor in event.clients}
            for session in self.open:
                if session.holder and session.holder.id not in present:
                    # Not at once, since other listeners have yet to hear this event.
                    asyncio.get_running_loop().call_soon(session.set_holder, None)

    def show_probes(self, record: RunRecord, results: ProbeResults) -> None:
        """Puts a run's table on the screens."""
        view = self._view(record.target, record.program, record.pid or 0, record.run_id)
        shown = replace(results, hits=results.hits[:MAX_SHOWN_HITS])
        view = replace(
            view, state="exited", summary=" ".join(results.notes), probes=shown, call_id=record.call_id
        )
        self._host.publish(DebugChanged(view))

    async def act(self, session: Session, request: DebugRequest, by: Actor) -> DebugResult:
        """Does an action, and waits for the stop that it leads to."""
        try:
            await self._begin_action(session, request, by)
            if request.action == "inspect":
                is_free = by.role == "person"
                await session.wait_until(
                    lambda: session.view.state != "running" and (is_free or not session.holder),
                    request.wait_s,
                )
            else:
                await session.wait_until(lambda: session.view.state != "running", request.wait_s)
            return await self._answer(session, request, by)
        except asyncio.CancelledError:
            # Nobody would know that it stands at a breakpoint, and it was not started for the debugger.
            if session.view.is_attached and not session.holder and not request.only_looks:
                await session.release("cancelled")
            raise

    async def first_stop(self, session: Session, by: Actor) -> DebugResult:
        """Waits for a launched program's first stop. A screen is told of that anyway, and need not wait."""
        await session.wait_until(lambda: session.view.state != "running" or session.holder, FIRST_STOP_WAIT_S)
        return await self._answer(session, DebugRequest(action="inspect"), by)

    async def _begin_action(self, session: Session, request: DebugRequest, by: Actor) -> None:
        if session.view.is_over:
            return
        if session.holder and by.role != "person" and not request.only_looks:
            result = await self._answer(session, DebugRequest(action="inspect"), by)
            message = "The person has the controls, so nothing was done."
            raise WorkbenchError(
                "target_busy", message, result.next_step or "", partial=replace(result, next_step=None)
            )
        if request.action == "detach":
            await session.release("detached", by)
            return
        async with session.turn():
            if request.breakpoints is not None:
                await session.set_breakpoints(request.breakpoints, by)
            if request.watch is not None:
                await session.set_watches(request.watch, by)
            if request.action == "pause":
                await session.pause(by)
            elif motion := MOTIONS.get(request.action):
                move = Move(
                    motion=motion,
                    count=request.count,
                    thread=request.thread,
                    frame=request.frame,
                    to=request.to,
                )
                await session.move(move, by)

    async def _answer(self, session: Session, request: DebugRequest, by: Actor) -> DebugResult:
        stop = values = None
        async with session.turn():
            if session.view.state == "stopped" and (stop := session.view.stop):
                if request.action not in MOTIONS:
                    stop = await look_at(session.attachment, stop, request.thread, request.frame)
                values = await session.values(request.expressions, stop) if request.expressions else None
        run = await await_run(session)
        seen = self._sessions.get(session, {}).setdefault(by.id, Seen())
        result = await answer(session, by, seen, stop, values)
        if request.expressions and result.state != "stopped":
            result = replace(
                result, summary=f"{result.summary} The expressions were not read: it is not stopped."
            )
        notes = [point.note for point in session.view.breakpoints if point.note and not point.hits]
        is_surprise = session.ended_because in ("debugger_lost", "time_limit", "own_gdb", "exec")
        notes += [session.view.summary] if is_surprise else []
        return await asyncio.to_thread(self._with_ending, result, run.record, notes) if run else result

    def _with_ending(self, result: DebugResult, record: RunRecord, notes: Sequence[str]) -> DebugResult:
        """Adds how the run ended, which says more than the debugger can. This blocks."""
        explanation, summary = self._explain_run(record)
        caught = explanation.caught_signal
        return replace(
            result,
            summary=" ".join([summary, *notes]),
            state="exited",
            outcome=record.outcome,
            exit_code=record.result.exit_code if record.result else None,
            crash=explanation.crash or (caught.crash if caught else None),
            diagnosis=explanation.diagnosis,
        )

    def _view(self, target: str, program: str, pid: int, run_id: str | None) -> DebugSession:
        activity = current_activity.get()
        return DebugSession(
            id=f"d-{next(self._numbers)}",
            at=time.time(),
            target=target,
            program=program,
            pid=pid,
            run_id=run_id,
            state="running",
            summary=f"Attaching to {program}.",
            call_id=activity.call_id if activity else None,
        )
