"""Building, running and stopping a program from the keyboard."""

import asyncio
from collections.abc import Awaitable
from functools import partial

from qnx_workbench.model.builds import Program, Programs
from qnx_workbench.model.calls import OPEN_STATES
from qnx_workbench.model.controls import Cancel
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.wire import Json
from qnx_workbench.tui.dialogs.picker import Option, Picker
from qnx_workbench.tui.flows.operations import FormText, fill_and_call
from qnx_workbench.tui.kit.view import Handler
from qnx_workbench.tui.screen_state import ScreenState

# A person can stop a run, so it gets the longest deadline, and sees its output as in a terminal.
_FOR_A_PERSON = {"timeout_s": 3600, "tty": True}

_RUN_HELP = {
    "source": "A C or C++ file, or a project's folder, to build first.",
    "program": "Which of a project's executables.",
    "binary": "An executable on this host, in place of source.",
    "remote_binary": "An executable that is on the target already.",
    "args": "Its arguments.",
    "env": "Its environment.",
    "timeout_s": "The deadline, in seconds. When it passes, you get every stack.",
    "max_output_kb": "How much of the start of each stream to keep. Its end is kept too.",
    "core_wait_s": "How many seconds to wait for a core after a crash.",
    "services": "Programs to start first and stop afterwards.",
    "files": "Files or folders to upload beside it.",
    "fetch": "Files that it writes, to bring back.",
    "faults": "A device to make fail.",
    "stop_on_deadlock": "End it as soon as it is deadlocked, or all its threads are blocked.",
    "tty": "Its stdout is a terminal, and not a pipe.",
    "wait_for_children": "Follow a daemon or other children to their end.",
}


async def _quietly(call: Awaitable[object]) -> None:
    """Awaits a call, and keeps quiet about the endings that the panels show anyway."""
    try:
        await call
    except WorkbenchError as error:
        if error.code not in ("build_failed", "cancelled"):
            raise


class Launcher:
    """Offers the keys that build and run, and remembers the last program."""

    def __init__(self, ui: ScreenState) -> None:
        self._ui = ui
        self._last: Json = {}
        self._last_label: str | None = None

    def actions(self) -> dict[str, Handler]:
        if self._ui.welcome and not self._ui.live:
            return {}
        return self._stopping() | {
            "run": self._run,
            "run_again": self._run_again,
            "deploy": self._deploy,
            "build": self._build,
            "watch": self._watch,
        }

    def _stopping(self) -> dict[str, Handler]:
        """Returns the action that stops the run, or else the person's latest call, if there is either."""
        ui = self._ui
        if (run := ui.run) and run.state == "running":
            return {"stop": partial(ui.call, "run_stop", {"target": run.target, "run_id": run.run_id})}
        for call in reversed(ui.state.calls.values()):
            if call.state in OPEN_STATES and call.actor.role == "person":
                return {"stop": partial(ui.control, Cancel(call.id))}
        return {}

    async def _programs(self) -> list[Option[Program]]:
        found = await self._ui.client.call_for(Programs, "programs", {})
        if found.warning:
            self._ui.say(found.warning, "warning")
        if not found.programs:
            hint = "Add a .c or .cpp file with main(), a Makefile or a CMakeLists.txt."
            raise WorkbenchError("file_not_found", "This workspace has no program to build.", hint)
        programs = sorted(found.programs, key=lambda program: program.label != self._last_label)
        return [Option(program, program.label, program.kind) for program in programs]

    async def _pick(self, title: str) -> Json | None:
        picker: Picker[Program] = Picker(f"{title} {self._ui.target}", None)
        self._ui.start(picker.fill(self._programs(), self._ui.changed))
        if not (chosen := await self._ui.ask(picker)):
            return None
        self._last_label = chosen.label
        defaults = {} if chosen.kind == "launch" else _FOR_A_PERSON
        return {**defaults, **chosen.arguments, "target": self._ui.target}

    def _remember(self, arguments: Json) -> None:
        self._last = arguments

    async def _launch(self, tool: str, arguments: Json) -> None:
        self._remember(arguments)
        await _quietly(self._ui.call(tool, arguments))

    async def _run(self) -> None:
        if arguments := await self._pick("Build and run on"):
            await self._launch("deploy_and_run", arguments)

    async def _run_again(self) -> None:
        await (self._launch("deploy_and_run", self._last) if self._last else self._run())

    async def _deploy(self) -> None:
        if arguments := await self._pick("Deploy with options to"):
            chosen = arguments.keys() - _FOR_A_PERSON.keys()
            is_same = all(self._last.get(name) == arguments[name] for name in chosen)
            values = self._last if is_same else arguments
            text = FormText("Deploy and run", _RUN_HELP, "args")
            await _quietly(fill_and_call(self._ui, "deploy_and_run", values, text, self._remember))

    async def _build(self) -> None:
        if not (arguments := await self._pick("Build for")):
            return
        if "source" not in arguments:
            hint = "Run it, or pick its source."
            raise WorkbenchError("unsupported", "A launch is built when it runs.", hint)
        self._ui.show("output", "build")
        await _quietly(self._ui.call("build", {"path": arguments["source"], "target": arguments["target"]}))

    async def _watch(self) -> None:
        ui = self._ui
        if ui.watching:
            ui.watching.cancel()
        elif arguments := await self._pick("Rerun on every save, on"):
            ui.watching = ui.start(self._launch("watch", arguments))
            await asyncio.wait([ui.watching])
            ui.watching = None
            ui.changed(None)
