"""Attaches debuggers, by the first route that works, and lets go of every process when the workbench ends."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from qnx_workbench.debugger.pool import GdbPool
from qnx_workbench.debugger.sources import Sources
from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.host.tasks import BackgroundTasks
from qnx_workbench.model.errors import ErrorCode, WorkbenchError
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.targets.target import Target
from qnx_workbench.workflows.debugging.attachment import Attachment
from qnx_workbench.workflows.debugging.deadlines import DeadlineHold
from qnx_workbench.workflows.debugging.routes import Subject, list_routes

MAX_DEBUGGED = 8
ATTACH_TIMEOUT_S = 120
LEND_TIMEOUT_S = 30
_ROUTE_FAILURES = ("tool_missing", "remote_failed", "gdb_failed")

Release = Callable[[str], Awaitable[None]]
"""Makes a debugger let go. It takes the reason, which is one of `ProbesEnded`."""


class Debuggers:
    """Knows which processes are being debugged, since a process takes only one debugger."""

    def __init__(self, host: Host, runs: Supervisor, sources: Sources) -> None:
        self.pool = GdbPool(host)
        # Not the host's tasks: those are cancelled, and these must first free their processes.
        self.tasks = BackgroundTasks()
        self._host = host
        self._runs = runs
        self._sources = sources
        self._claims: dict[tuple[str, int], Release] = {}

    def pids_on(self, target: str) -> set[int]:
        return {pid for name, pid in self._claims if name == target}

    async def warm_up(self, target: Target) -> None:
        """Starts a gdb for a program that is about to be launched, while that is uploaded."""
        await target.native("relay")
        async for route in list_routes(self._host, target, is_launched=True):
            if route.debugger:
                self.pool.prepare(route.debugger)
            return

    def claim(self, subject: Subject, release: Release) -> DeadlineHold:
        """Reserves a process. Follow with `attach`, and in the end with `disclaim`."""
        key = subject.target.name, subject.pid
        if key in self._claims:
            message = f"{subject.name} (pid {subject.pid}) is being debugged or probed already."
            raise WorkbenchError("target_busy", message, 'Use that session: debug(action="inspect").')
        if len(self._claims) >= MAX_DEBUGGED:
            raise WorkbenchError(
                "target_busy", f"{MAX_DEBUGGED} processes are being debugged.", "Detach from one."
            )
        self.hand_over(subject, release)
        return DeadlineHold(self._runs, subject.run, self.tasks)

    def hand_over(self, subject: Subject, release: Release) -> None:
        self._claims[subject.target.name, subject.pid] = release
        if run := subject.run:
            run.loans.borrowers[subject.pid] = release
            run.loans.on_death = lambda pid: self.tasks.start(
                self.release(subject.target.name, pid, "exited")
            )

    async def disclaim(self, subject: Subject, hold: DeadlineHold) -> None:
        self._claims.pop((subject.target.name, subject.pid), None)
        if subject.run:
            subject.run.loans.borrowers.pop(subject.pid, None)
        await hold.aclose()

    async def release(self, target: str, pid: int, reason: str) -> None:
        if release := self._claims.get((target, pid)):
            await release(reason)

    async def attach(self, subject: Subject, hold: DeadlineHold) -> Attachment:
        """Returns with the process stopped. If it fails or is cancelled, the process is as it was."""
        report_progress(f"Attaching the debugger to {subject.name}")
        await hold.set(True)
        try:
            async with asyncio.timeout(ATTACH_TIMEOUT_S):
                await self._borrow(subject)
                return await self._by_any_route(subject, hold)
        except BaseException as error:
            # A launched program must not run undebugged: its caller ends it.
            if subject.run and not subject.is_launched:
                await subject.run.loans.ask("recall", subject.pid)
            if isinstance(error, TimeoutError):
                message = f"Attaching to {subject.name} took over {ATTACH_TIMEOUT_S} s."
                hint = "A thread that waits for a driver may be unable to stop. Try diagnose."
                raise WorkbenchError("timeout", message, hint) from None
            raise

    async def aclose(self) -> None:
        await asyncio.gather(*(release("stopped") for release in list(self._claims.values())))
        await self.tasks.aclose()
        await self.pool.aclose()

    async def _borrow(self, subject: Subject) -> None:
        if not (run := subject.run):
            return
        async with run.dumping:
            if not subject.is_launched:
                await run.loans.ask("lend", subject.pid)
            said = await run.loans.answer(subject.pid, ("lent", "refused"), LEND_TIMEOUT_S)
        if said == "lent":
            return
        if subject.is_launched:
            message = f"{subject.name} did not wait for the debugger. {run.output['stderr'].end_text[-200:]}"
            hint = "On QNX it must be linked dynamically, and on Linux ptrace must be allowed."
            raise WorkbenchError("deploy_failed", message.strip(), hint)
        message = (
            f"{subject.name} (pid {subject.pid}) has ended, or has another debugger, or an older runner."
        )
        raise WorkbenchError("process_not_allowed", message, "Start it again, with breakpoints if you like.")

    async def _by_any_route(self, subject: Subject, hold: DeadlineHold) -> Attachment:
        problems: list[str] = []
        code: ErrorCode = "tool_missing"
        async for route in list_routes(self._host, subject.target, is_launched=subject.is_launched):
            attachment = Attachment(subject, route, hold)
            try:
                await attachment.open(self._host, self.pool, self._sources)
            except BaseException as error:
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.shield(self.tasks.start(attachment.close()))
                if not isinstance(error, WorkbenchError) or error.code not in _ROUTE_FAILURES:
                    raise
                code = code if error.code == "tool_missing" else "gdb_failed"
                problems.append(f"With {route.title}: {error.message.rstrip('.')}.")
            else:
                if route.debugger:
                    self.tasks.start(self._replace_spare(attachment))
                return attachment
        why = " ".join(problems) or "The host has no gdb for it."
        message = f"No debugger can reach {subject.target.name}. {why}"
        raise WorkbenchError(code, message, subject.target.system.debugging.advice)

    async def _replace_spare(self, attachment: Attachment) -> None:
        """Starts the next gdb once this one has ended, so that the two do not compete for the processor."""
        await attachment.process.gdb.until_ended()
        if debugger := attachment.route.debugger:
            self.pool.prepare(debugger)
