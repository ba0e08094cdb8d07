"""What only the person's screen does with the debugger: look around, take the controls, open a real gdb."""

import asyncio
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from qnx_workbench.crashes.kept_cores import KeptCores
from qnx_workbench.debugger.expressions import evaluate
from qnx_workbench.model.arguments import Arguments
from qnx_workbench.model.calls import Plan
from qnx_workbench.model.crashes import Evaluation
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.debugging import DebugReading, OwnGdb
from qnx_workbench.session.calls.operation import Call, Planned, operation
from qnx_workbench.session.policy.conversation import Conversation
from qnx_workbench.workflows.debugging.own_gdb import OwnGdbs
from qnx_workbench.workflows.debugging.session import Session
from qnx_workbench.workflows.debugging.sessions import Sessions

MAX_LISTED_LINES = 10_000
"""On each side of the current line."""


class InSession(Arguments):
    session: str


class ReadArguments(InSession):
    thread: int
    frame: Annotated[int, Field(ge=0)] | None = None
    expression: str | None = None


class ControlsArguments(InSession):
    take: bool


class OwnGdbArguments(Arguments):
    session: str | None = None
    core_path: str | None = Field(None, description="On the host")
    close: str | None = Field(None, description="The id of one that has ended")


@dataclass(frozen=True)
class DebugScreenTools:
    sessions: Sessions
    own: OwnGdbs
    cores: KeptCores
    conversation: Conversation

    def _session(self, name: str | None) -> Session:
        if session := next((each for each in self.sessions.open if each.view.id == name), None):
            return session
        raise WorkbenchError("process_not_found", "That debugging session has ended.", "Start another.")

    async def plan_read(self, call: Call, given: ReadArguments) -> Planned[ReadArguments]:
        return Plan(summary="Read a stopped process", risk="read"), given

    @operation("debug_read", "Read a stop", "read_only", plan=plan_read, for_agents=False, in_timeline=False)
    async def read(self, call: Call, given: ReadArguments) -> DebugReading:
        """A stopped thread's frames; with frame, its locals and file; with expression, a value's parts."""
        session = self._session(given.session)
        process, stops = session.attachment.process, session.attachment.stops
        async with session.turn():
            if session.view.state != "stopped":
                return DebugReading()
            frames = await stops.frames(given.thread)
            if given.frame is None:
                return DebugReading(frames=tuple((await stops.in_detail(given.thread, frames))[0]))
            if given.expression is None:
                frames, _ = await stops.in_detail(given.thread, frames, given.frame)
                frame = next(frame for frame in frames if frame.level == given.frame)
                return DebugReading(frame=await stops.with_source(frame, MAX_LISTED_LINES))
            if reason := process.refusal(given.expression):
                return DebugReading(value=Evaluation(expression=given.expression, error=reason))
            options = (await stops.reader()).frame_options(given.thread, given.frame)
            return DebugReading(value=await evaluate(process.gdb, options, given.expression, members=True))
        return DebugReading()

    async def plan_controls(self, call: Call, given: ControlsArguments) -> Planned[ControlsArguments]:
        view = self._session(given.session).view
        summary = (
            f"Take the debugger of {view.program}"
            if given.take
            else f"Hand back the debugger of {view.program}"
        )
        return Plan(summary=summary, risk="change", targets=(view.target,)), given

    @operation(
        "debug_controls", "Take or hand back the debugger", "additive", plan=plan_controls, for_agents=False
    )
    async def controls(self, call: Call, given: ControlsArguments) -> DebugReading:
        """Take a session's controls, so that agents can only look, or hand them back."""
        session = self._session(given.session)
        if session.holder and not given.take and session.is_open_to_agents:
            where = f'debug(target="{session.view.target}", pid={session.view.pid})'
            self.conversation.tell(
                f"I have handed the debugger to you. {where} says where it is, and what I did."
            )
        session.set_holder(call.actor if given.take else None)
        return DebugReading()

    async def plan_gdb(self, call: Call, given: OwnGdbArguments) -> Planned[OwnGdbArguments]:
        view = self._session(given.session).view if given.session else None
        summary = f"Open gdb on {view.program if view else 'a core'}" if not given.close else "Close gdb"
        return Plan(
            summary=summary, risk="change" if view else "read", targets=(view.target,) if view else ()
        ), given

    @operation("debug_gdb", "Prepare a real gdb", "destructive", plan=plan_gdb, for_agents=False)
    async def gdb(self, call: Call, given: OwnGdbArguments) -> OwnGdb:
        """The command for a real gdb on a session's process, or on a kept core. Close it afterwards."""
        if given.close:
            await self.own.close(given.close)
            return OwnGdb(id=given.close)
        if given.core_path is None:
            return await self.own.on_process(self._session(given.session), call.actor)
        if kept := await asyncio.to_thread(self.cores.of_core, given.core_path):
            return await self.own.on_core(kept, call.actor)
        raise WorkbenchError("core_not_found", "That core is no longer kept.", "Run the program again.")
