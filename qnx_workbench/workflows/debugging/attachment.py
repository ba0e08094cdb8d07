"""A gdb's hold on one process, from attaching until the process is free again, however that comes about."""

import asyncio
import contextlib
import logging
import os
import re
import signal
from collections.abc import Callable, Sequence

from qnx_workbench.debugger.expressions import parse_integer
from qnx_workbench.debugger.gdb import Gdb
from qnx_workbench.debugger.live.breakpoints import Breakpoints, Point
from qnx_workbench.debugger.live.places import read_place
from qnx_workbench.debugger.live.process import Halt, Process, settings_for
from qnx_workbench.debugger.live.stops import StopReader
from qnx_workbench.debugger.live.symbols import NO_LINES, LiveSymbols, TargetFiles
from qnx_workbench.debugger.mi import Mi, console
from qnx_workbench.debugger.pool import GdbPool
from qnx_workbench.debugger.sources import Sources
from qnx_workbench.debugger.staging import link
from qnx_workbench.host.context import Host
from qnx_workbench.model.debugging import Trigger, error_in
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.targets.debug_relay import Relay
from qnx_workbench.targets.runner.frames import FrameField
from qnx_workbench.workflows.debugging.deadlines import DeadlineHold
from qnx_workbench.workflows.debugging.routes import Route, Subject, open_server

STOP_TIMEOUT_S = 4
"""A run's deadline leaves only a few seconds for this and its stacks. After it, the relay lets go."""
DETACH_TIMEOUT_S = 15
RUNNER_TIMEOUT_S = 10
SERIAL_LINE = "link"
# Fewer and larger reads of a stack, each of which is a round trip.
_SETTINGS = ("-gdb-set dcache line-size 512", "-fix-multi-location-breakpoint-output")
_LOOP = re.compile(r"\s*(for|while)\s*\(")
_MAY_NOT_ATTACH = (
    "Detach any other debugger from it. The login must own the process, and on Linux "
    "kernel.yama.ptrace_scope must allow it. Otherwise log in as root, or enable sudo on the target."
)

log = logging.getLogger(__name__)


class Attachment:
    """The parts that debug one process. `open` makes them, and `close` always frees the process."""

    process: Process
    breakpoints: Breakpoints
    symbols: LiveSymbols
    stops: StopReader

    def __init__(self, subject: Subject, route: Route, hold: DeadlineHold) -> None:
        self.subject = subject
        self.route = route
        self.hold = hold
        self.relay: Relay | None = None
        self.forks = 0
        self._resources = contextlib.AsyncExitStack()
        self._is_attached = False
        self._has_resumed = self._awaits_libraries = self._passes_sigstop = False

    async def open(self, host: Host, pool: GdbPool, sources: Sources) -> None:
        """Connects and attaches, in the order in which QNX's gdb needs it. The process is then stopped."""
        subject, target = self.subject, self.subject.target
        gdb = await self._start_gdb(pool)
        folder = gdb.folder if isinstance(gdb, Gdb) else None
        writes = not (self.route.server and self.route.server.kind == "gdbserver")
        process = self.process = Process(
            gdb, subject.pid, lambda: self._interrupt(gdb), gdb_writes=writes, may_repeat=not self.relay
        )
        self.breakpoints = Breakpoints(process)
        self.symbols = LiveSymbols(host, sources, process, folder, await self._files(host))
        self.stops = StopReader(process, self.symbols, sources, target.os, target.arch)
        debugging = target.system.debugging
        settings = settings_for(
            pauses_with=debugging.pause_signal,
            stops_on_sigpipe=bool(subject.run and debugging.traces_with_runner),
        )
        await process.ask(
            *_SETTINGS, *map(console, settings), *(f"-gdb-set {each}" for each in debugging.settings)
        )
        commands = await self.symbols.prepare()
        if folder and self.relay:
            link(folder / SERIAL_LINE, self._resources.enter_context(self.relay.as_serial_line()))
            commands.append(f"-target-select {debugging.protocol} {SERIAL_LINE}")
        if error := next((reply.error for reply in await process.ask(*commands) if reply.error), None):
            raise WorkbenchError("gdb_failed", error, "")
        # A launched program's files are known to be ours. Any other's are first held to its memory.
        await process.ask(f"-gdb-set trust-readonly-sections {'on' if subject.is_launched else 'off'}")
        self._is_attached = True
        if problem := await process.attach():
            self._is_attached = False
            message = f"Cannot attach to {subject.name} (pid {subject.pid}): {problem} {self._server_said}"
            raise WorkbenchError("process_not_allowed", message.strip(), _MAY_NOT_ATTACH)
        if subject.run:
            await subject.run.loans.ask("proceed", subject.pid)
        await process.ask(*map(console, debugging.after_attaching))
        if not subject.is_launched:
            await self.symbols.complete(verifies=True)
            await process.ask("-gdb-set trust-readonly-sections on")
        elif not writes:
            # A breakpoint that stays in is a danger only to a process that must outlive gdbserver.
            await process.ask("-gdb-set breakpoint always-inserted on")

    async def place(self, triggers: Sequence[Trigger]) -> list[Point]:
        """Places breakpoints. A pending one may be in a system library, so those are looked for at `main`."""
        points = [await self.breakpoints.place(trigger) for trigger in triggers]
        for point in points:
            await self._explain(point)
        is_at_start = self.relay and self.subject.is_launched and not self._has_resumed
        if is_at_start and any(point.is_pending for point in points):
            self._awaits_libraries = True
            await self.process.ask("-break-insert -t --function main")
        return points

    async def advance(self, command: str, wants_pause: Callable[[], bool] = bool) -> tuple[Halt, list[Point]]:
        """Resumes the process until something happens that a user cares about, and says which points hit."""
        self._has_resumed = True
        while True:
            await self.hold.set(False)
            # An interrupt does nothing between two resumes, so it is asked for here.
            was_paused = Halt(kind="paused", fields={"thread-id": self.process.halt.thread})
            halt = was_paused if wants_pause() else await self.process.resume(command)
            await self.hold.set(True)
            if self._passes_sigstop:
                await self._pass_sigstop(False)
            if halt.kind == "failed" and await self.breakpoints.drop_refused_watch(halt.problem or ""):
                continue
            if self._awaits_libraries and halt.kind not in ("exited", "exec"):
                self._awaits_libraries = False
                await self.symbols.complete()
            hit = await self.breakpoints.take_hits(halt)
            if halt.kind == "forked":
                self.forks += halt.fields["reason"] == "fork"
                await self._hand_over_child(int(halt.fields["newpid"]))
            elif not await self._is_harmless(halt):
                return halt, hit
            command = "-exec-continue"

    async def values(self, expressions: Sequence[str], number: int, level: int) -> dict[str, str]:
        """Reads values. One that fails may need a system library, as errno does, so those are then found."""
        values = await self.process.values(expressions, number, level)
        if any(map(error_in, values.values())) and not self.symbols.is_current:
            await self.symbols.complete()
            values = await self.process.values(expressions, number, level)
        return values

    async def end_unprotected_run(self) -> str | None:
        """Ends the run after the loss of a gdb that had no relay to take its breakpoints out, and says so."""
        if self.relay or not self.subject.run or self.subject.run.ended:
            return None
        await self.subject.run.order_stop("request")
        return "The program was ended, since gdb's breakpoints were still in it."

    async def close(self, *, passes_on: bool = False) -> None:
        """Frees the process. With `passes_on`, a run's stays where it is, for another debugger."""
        run, pid = self.subject.run, self.subject.pid
        is_orderly = False
        try:
            if self._is_attached:
                await self._detach(passes_on)
                is_orderly = True
        except (WorkbenchError, TimeoutError) as error:
            log.info("pid %s was not detached from in order: %r", pid, error)
        finally:
            await self._resources.aclose()
        if run and self._is_attached and not self.process.has_exited:
            if not is_orderly:
                await run.loans.ask("recall", pid)
            await run.loans.answer(pid, ("returned", "lent"), RUNNER_TIMEOUT_S if run.pipe else 0)

    @property
    def _server_said(self) -> str:
        return self.relay.said if self.relay else ""

    async def _explain(self, point: Point) -> None:
        """Adds what gdb does not say of a breakpoint."""
        path, line = point.location.get("fullname"), read_place(point.trigger.at or "").line
        if point.is_pending and self.symbols.lacks_lines:
            point.problem = NO_LINES
        elif path and line and _LOOP.match(await asyncio.to_thread(self.symbols.text_of, path, line)):
            point.caveat = (
                f"{point.trigger.at} begins a loop, so it may be hit only as the loop is entered. "
                "For each pass, name a line of the loop's body."
            )

    async def _start_gdb(self, pool: GdbPool) -> Mi:
        route, resources = self.route, self._resources
        if route.server:
            self.relay = await resources.enter_async_context(open_server(self.subject, route.server))
        relay = self.relay

        async def last_words() -> str:
            return self._server_said

        if route.debugger:
            gdb: Mi = await resources.enter_async_context(
                contextlib.aclosing(await pool.take(route.debugger))
            )
        else:
            assert relay
            gdb = await resources.enter_async_context(
                contextlib.aclosing(Mi(relay.send, relay.output, last_words))
            )
            await gdb.set_up()
        if relay:
            # A terminal does not tell gdb that the link behind it has gone.
            relay.on_end = lambda: gdb.fail(self._link_lost())
            if relay.is_over:
                raise self._link_lost()
        return gdb

    def _link_lost(self) -> WorkbenchError:
        message = f"The link to {self.route.title} on {self.subject.target.name} ended. {self._server_said}"
        return WorkbenchError("gdb_failed", message.strip(), "Check the link with target_status.")

    def _interrupt(self, gdb: Mi) -> None:
        if not self.relay:
            # gdb would pass SIGINT on, and a program that waits for that signal would quit.
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.subject.pid, signal.SIGSTOP)
        elif isinstance(gdb, Gdb):
            gdb.interrupt()
        else:
            self.relay.interrupt()

    async def _files(self, host: Host) -> TargetFiles:
        subject, target = self.subject, self.subject.target
        record = subject.run.record if subject.run else None
        toolbox = await target.system.tools.find_toolbox(host, target.arch, target.release)
        is_ours = subject.is_launched or (
            record and not self.route.debugger and record.remote_path == subject.path
        )
        return TargetFiles(
            program=(not subject.is_launched and target.system.debugging.executable_of(subject.pid))
            or subject.path,
            deployed=record.binary if record and is_ours else None,
            known=[file for file in (record.binary, *record.libraries) if file] if record else (),
            library_folders=toolbox.library_folders,
            transport=subject.transport,
            read_start=self.relay.read_start if self.relay and self.route.debugger else None,
        )

    async def _hand_over_child(self, child: int) -> None:
        """gdb lets the child of a fork go as it resumes the parent, and the runner must be ready for it."""
        if run := self.subject.run:
            await run.loans.ask("recall", child)
            await run.loans.answer(child, ("recalled", "returned"), RUNNER_TIMEOUT_S)
            if not self.relay:
                # gdb steps the child once before it lets go, and would drop the runner's SIGSTOP there.
                await self._pass_sigstop(True)

    async def _pass_sigstop(self, passes: bool) -> None:
        self._passes_sigstop = passes
        await self.process.ask(console(f"handle SIGSTOP {'pass' if passes else 'nopass'}"))

    async def _is_harmless(self, halt: Halt) -> bool:
        """Returns whether it stopped for a SIGPIPE that it ignores or handles, as most servers do."""
        run, pid = self.subject.run, self.subject.pid
        if not (run and halt.kind == "signal" and halt.signal == "SIGPIPE"):
            return False
        await run.loans.ask("handles", pid, [("signal", halt.signal)])
        return await run.loans.answer(pid, ("handled", "fatal"), RUNNER_TIMEOUT_S) == "handled"

    async def _detach(self, passes_on: bool) -> None:
        process, run, pid = self.process, self.subject.run, self.subject.pid
        process.is_leaving = True
        async with asyncio.timeout(STOP_TIMEOUT_S):
            await process.stop()
        if process.gdb.failure:
            raise process.gdb.failure
        async with asyncio.timeout(DETACH_TIMEOUT_S):
            if not process.has_exited:
                if run:
                    await run.loans.ask("recall", pid, [("again", passes_on), *await self._fatal_signal()])
                    await run.loans.answer(pid, ("recalled", "returned"), RUNNER_TIMEOUT_S)
                await process.detach(drops_signals=run is not None)
        if self.relay:
            self.relay.note_detached()

    async def _fatal_signal(self) -> list[FrameField]:
        """Describes the signal that it is about to get. The runner delivers that, and so sees the crash."""
        halt = self.process.halt
        if halt.kind != "signal":
            return []
        names = {"code": "$_siginfo.si_code", "sender": "$_siginfo._sifields._kill.si_pid"}
        values = await self.process.values(list(names.values()), halt.thread)
        numbers = ((field, parse_integer(values[name])) for field, name in names.items())
        return [("signal", halt.signal), ("tid", await self.process.tid(halt.thread)), *numbers]
