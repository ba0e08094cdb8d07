"""Building, running and stopping a program from the keyboard."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from qnx_workbench.model.calls import OPEN_STATES
from qnx_workbench.model.controls import Cancel
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.wire import Json
from qnx_workbench.tui.dialogs.picker import Option, Picker
from qnx_workbench.tui.flows.operations import fill_and_call
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.views.view import Handler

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


class Launcher:
    def __init__(self, ui: ScreenState) -> None:
        self._ui = ui
        self._last: Json | None = None
        self._last_label: str | None = None

    def actions(self) -> dict[str, Handler]:
        if self._ui.welcome and not self._ui.live:
            return {}
        actions: dict[str, Handler] = {"stop": self._stop} if self._can_stop() else {}
        return actions | {
            "run": self._run,
            "run_again": self._run_again,
            "deploy": self._deploy,
            "build": self._build,
            "watch": self._watch,
        }

    async def _pick(self, title: str) -> Json | None:
        async def options() -> list[Option[Json]]:
            found = await self._ui.call("programs", {})
            if warning := found.get("warning"):
                self._ui.say(warning, "warning")
            programs = found["programs"]
            if not programs:
                hint = "Add a .c or .cpp file with main(), a Makefile or a CMakeLists.txt."
                raise WorkbenchError("file_not_found", "This workspace has no program to build.", hint)
            programs.sort(key=lambda each: each["label"] != self._last_label)
            return [Option(each, each["label"], each["kind"]) for each in programs]

        picker: Picker[Json] = Picker(f"{title} {self._ui.target}", None)
        self._ui.start(picker.fill(options(), self._ui.changed))
        if not (chosen := await self._ui.ask(picker)):
            return None
        self._last_label = chosen["label"]
        defaults = {} if "launch" in chosen["arguments"] else _FOR_A_PERSON
        return {**defaults, **chosen["arguments"], "target": self._ui.target}

    @contextmanager
    def _launching(self) -> Iterator[None]:
        """Keeps quiet about endings that the panels show anyway."""
        self._ui.launching += 1
        try:
            yield
        except WorkbenchError as error:
            if error.code not in ("build_failed", "cancelled"):
                raise
        finally:
            # The call's last events reach the screen a moment after its result.
            asyncio.get_running_loop().call_later(0.2, self._landed)

    def _landed(self) -> None:
        self._ui.launching -= 1

    async def _launch(self, tool: str, arguments: Json) -> None:
        self._last = arguments
        with self._launching():
            await self._ui.call(tool, arguments)

    async def _run(self) -> None:
        if arguments := await self._pick("Build and run on"):
            await self._launch("deploy_and_run", arguments)

    async def _run_again(self) -> None:
        await (self._launch("deploy_and_run", self._last) if self._last else self._run())

    async def _deploy(self) -> None:
        def remember(arguments: Json) -> None:
            self._last = arguments

        if arguments := await self._pick("Deploy with options to"):
            same = self._last and all(
                self._last.get(name) == arguments[name] for name in arguments.keys() - _FOR_A_PERSON.keys()
            )
            values = self._last if same and self._last else arguments
            with self._launching():
                await fill_and_call(
                    self._ui,
                    "deploy_and_run",
                    values,
                    title="Deploy and run",
                    sending=remember,
                    explanations=_RUN_HELP,
                    first_field="args",
                )

    async def _build(self) -> None:
        if not (arguments := await self._pick("Build for")):
            return
        if "source" not in arguments:
            raise WorkbenchError(
                "unsupported", "A launch is built when it runs.", "Run it, or pick its source."
            )
        self._ui.show("output", "build")
        with self._launching():
            await self._ui.call("build", {"path": arguments["source"], "target": arguments["target"]})

    async def _watch(self) -> None:
        ui = self._ui
        if ui.watching:
            ui.watching.cancel()
        elif arguments := await self._pick("Rerun on every save, on"):
            ui.watching = ui.start(self._launch("watch", arguments))
            ui.watching.add_done_callback(self._watch_ended)

    def _watch_ended(self, _: object) -> None:
        self._ui.watching = None
        self._ui.changed(None)

    def _own_call(self) -> int | None:
        calls = reversed(self._ui.state.calls.values())
        return next((c.id for c in calls if c.state in OPEN_STATES and c.actor.role == "person"), None)

    def _can_stop(self) -> bool:
        run = self._ui.state.runs.get(self._ui.run_id or "")
        return (run is not None and run.state == "running") or self._own_call() is not None

    async def _stop(self) -> None:
        run = self._ui.state.runs.get(self._ui.run_id or "")
        if run and run.state == "running":
            await self._ui.call("run_stop", {"target": run.target, "run_id": run.run_id})
        elif (call_id := self._own_call()) is not None:
            await self._ui.client.control(Cancel(call_id))
