"""Prepares a real gdb for the person, on a core or on a live process, with its symbols and paths set up."""

import asyncio
import contextlib
import itertools
import shutil
from collections.abc import Sequence
from pathlib import Path

from qnx_workbench.crashes.analyser import CrashAnalyser
from qnx_workbench.crashes.kept_cores import KeptCore
from qnx_workbench.debugger.gdb import FOLDER_SETTINGS, Gdb, make_gdb_folder
from qnx_workbench.debugger.mi import as_console
from qnx_workbench.debugger.printers.loading import SCRIPTS
from qnx_workbench.debugger.staging import link
from qnx_workbench.host.files import discard_tree
from qnx_workbench.model.calls import Actor
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.events import ClientsChanged, Event
from qnx_workbench.model.results.debugging import OwnGdb
from qnx_workbench.platforms.toolchain import Debugger
from qnx_workbench.workflows.debugging.attachment import SERIAL_LINE
from qnx_workbench.workflows.debugging.debuggers import Debuggers
from qnx_workbench.workflows.debugging.routes import open_server
from qnx_workbench.workflows.debugging.session import MAX_IDLE_FOR_A_PERSON_S, Session

MAX_OPEN_S = 8 * 3600
_SDP_VARIABLES = ("QNX_HOST", "QNX_TARGET")
# The runner holds and frees a process with these. Read from a file, `handle` prints no table.
_SIGNALS = "handle SIGSTOP nostop noprint nopass\nhandle SIGCONT nostop noprint\n"


class OwnGdbs:
    """Keeps what each such gdb needs until the person's screen says that it has ended."""

    def __init__(self, debuggers: Debuggers, analyser: CrashAnalyser) -> None:
        self._debuggers = debuggers
        self._analyser = analyser
        self._numbers = itertools.count(1)
        self._open: dict[str, tuple[Actor, contextlib.AsyncExitStack]] = {}

    async def on_core(self, kept: KeptCore, person: Actor) -> OwnGdb:
        async with contextlib.AsyncExitStack() as resources:
            debugger, commands = await self._analyser.lay_out(kept, folder := self._folder(resources))
            return self._keep(person, resources, debugger, folder, commands, f"g-{next(self._numbers)}")

    async def on_process(self, session: Session, person: Actor) -> OwnGdb:
        """Ends the session, and hands its process over. A run's stays where it stands, on Linux."""
        attachment, subject = session.attachment, session.subject
        route, gdb = attachment.route, attachment.process.gdb
        if not (route.debugger and isinstance(gdb, Gdb)):
            hint = f"Detach, open a shell on the target, and run: gdb -p {subject.pid}"
            raise WorkbenchError("unsupported", "This host has no gdb for that target.", hint)
        name = f"g-{next(self._numbers)}"
        async with contextlib.AsyncExitStack() as resources:
            folder = self._folder(resources)
            async with session.turn():
                await session.pause(person)
                await attachment.symbols.complete()
                await asyncio.to_thread(
                    shutil.copytree, gdb.folder, folder, symlinks=True, dirs_exist_ok=True
                )
            await session.release("own_gdb")
            if session.ended_because != "own_gdb":
                raise WorkbenchError("process_not_found", session.view.summary, "Start it again.")
            self._debuggers.hand_over(subject, lambda reason: self.close(name))
            resources.push_async_callback(self._debuggers.disclaim, subject, session.hold)
            if subject.run:
                resources.push_async_callback(subject.run.loans.ask, "recall", subject.pid)
            debugging = subject.target.system.debugging
            (folder / "signals.gdb").write_text(_SIGNALS)
            commands = [
                "source signals.gdb",
                *(f"set {each}" for each in debugging.settings),
                "set sysroot /" * (not route.server),
            ]
            commands.append("file program")
            if route.server:
                relay = await resources.enter_async_context(open_server(subject, route.server))
                (folder / SERIAL_LINE).unlink()
                line = relay.as_serial_line(renames_pauses=debugging.pause_signal == "SIGSTOP")
                link(folder / SERIAL_LINE, resources.enter_context(line))
                commands.append(f"target {debugging.protocol} {SERIAL_LINE}")
            commands += [f"attach {subject.pid}", "backtrace 8"]
            self._debuggers.tasks.start(self._end_hold_in_time(session, name))
            return self._keep(person, resources, route.debugger, folder, commands, name)

    async def close(self, name: str) -> None:
        if opened := self._open.pop(name, None):
            await opened[1].aclose()

    def notice(self, event: Event) -> None:
        """Closes those of a person whose screen has gone."""
        if isinstance(event, ClientsChanged):
            present = {actor.id for actor in event.clients}
            for name in [name for name, (person, _) in self._open.items() if person.id not in present]:
                self._debuggers.tasks.start(self.close(name))

    async def aclose(self) -> None:
        for name in list(self._open):
            await self.close(name)

    def _folder(self, resources: contextlib.AsyncExitStack) -> Path:
        folder = make_gdb_folder(self._debuggers.pool.folder)
        resources.push_async_callback(asyncio.to_thread, discard_tree, folder)
        return folder

    def _keep(
        self,
        person: Actor,
        resources: contextlib.AsyncExitStack,
        debugger: Debugger,
        folder: Path,
        commands: Sequence[str],
        name: str,
    ) -> OwnGdb:
        self._open[name] = person, resources.pop_all()
        self._debuggers.tasks.start(self._close_in_time(name))
        variables = [
            f"{key}={debugger.environment[key]}" for key in _SDP_VARIABLES if key in debugger.environment
        ]
        lines = [
            *(f"set {setting}" for setting in ("auto-load python-scripts off", *FOLDER_SETTINGS)),
            *(f"source {script}" for script in SCRIPTS),
            "python MAX_ELEMENTS = 10**9",
            *map(as_console, filter(None, commands)),
        ]
        argv = ["env", *variables, *debugger.launcher, debugger.program, "-q"]
        return OwnGdb(
            id=name, argv=(*argv, *(word for line in lines for word in ("-ex", line))), cwd=str(folder)
        )

    async def _close_in_time(self, name: str) -> None:
        await asyncio.sleep(MAX_OPEN_S)
        await self.close(name)

    async def _end_hold_in_time(self, session: Session, name: str) -> None:
        await asyncio.sleep(MAX_IDLE_FOR_A_PERSON_S)
        if name in self._open:
            await session.hold.set(False)
