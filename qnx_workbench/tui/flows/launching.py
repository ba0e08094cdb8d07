"""Building, running and stopping a program from the keyboard."""

import asyncio
import shlex
from collections.abc import Mapping
from functools import partial
from pathlib import PurePath
from typing import Any

from qnx_workbench.model.builds import LastRun, LaunchSaved, Program, Programs
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.wire import Json, without
from qnx_workbench.tui.dialogs.picker import Option, Picker
from qnx_workbench.tui.dialogs.simple import Prompt
from qnx_workbench.tui.flows.debugging import start_debugging
from qnx_workbench.tui.flows.operations import FormText, fill_and_call, show_outcome
from qnx_workbench.tui.flows.restarting import NAMING, end_last_run, is_same_program, last_call_of, program_of
from qnx_workbench.tui.screen_state import ScreenState

_LONGEST_S = 3600
# A person can stop a run, so it gets the longest deadline, and they read it and type at it as in a terminal.
_FOR_A_PERSON = {"timeout_s": _LONGEST_S, "tty": True, "interactive": True}
_UNFOLDED = ("args", "env", "files", "timeout_s", "build.variant")

RUN_HELP = {
    "target": "Where it runs.",
    "launch": "A launch in qnx-workbench.toml, whose settings the other fields override.",
    "source": "A C or C++ file, or a project's folder, to build first.",
    "program": "Which of a project's executables.",
    "binary": "An executable on this host, in place of source.",
    "remote_binary": "An executable that is on the target already.",
    "args": "Its arguments.",
    "env": "Its environment.",
    "timeout_s": "The deadline, in seconds. When it passes, you get every stack.",
    "stdin": "Text for it to read, in place of what you type.",
    "cwd": "Its working folder on the target.",
    "max_output_kb": "How much of the start of each stream to keep. Its end is kept too.",
    "core_wait_s": "How many seconds to wait for a core after a crash.",
    "files": "Files or folders to upload beside it, or NAME=path words to rename them.",
    "fetch": "Files that it writes, to bring back.",
    "stop_on_deadlock": "End it as soon as it is deadlocked, or all its threads are blocked.",
    "tty": "Its stdout is a terminal, and not a pipe.",
    "interactive": "You can type at it.",
    "wait_for_children": "Follow a daemon or other children to their end.",
    "ready.path": "The service is ready once this path exists on the target.",
    "ready.name": "The service is ready once it has attached this name with name_attach.",
    "ready.output": "The service is ready once it has printed this.",
    "ready.timeout_s": "How many seconds the service may take to get ready.",
    "build.system": "The build system, if not the one that the project's files name.",
    "build.variant": "With no optimiser or with one, with a sanitizer, or counting the lines that run.",
    "build.sources": "The source files, for a build with no project.",
    "build.cflags": "The compiler's flags, in place of -g -O0 -Wall. Keep -g, for source lines.",
    "build.ldflags": "The linker's flags.",
    "build.make_args": "Targets and variables for make.",
    "build.preset": "A CMake preset.",
    "build.cache": "The options of CMake, Meson or configure.",
    "probes.at": "FILE:LINE or a function, at each hit of which the expressions are read.",
    "probes.when": "Only while this holds, as in i > 5.",
    "probes.watch": "A variable. Each change of it, from `at` on, is a hit.",
    "probes.expressions": "What to read, such as i or job->name. Nothing is called or changed.",
    "probes.max_hits": "After so many, the probe is taken out.",
    "probes.service": "The service that it is for, if the program has the same place.",
    "faults.path": "A device to make fail, such as /dev/ser1.",
    "faults.scenario": "Rules, such as `on read nth=3 do errno EIO`, or a file of rules.",
    "faults.replay": "A recorded trace, to replay in place of the driver.",
    "faults.then_driver": "The real driver takes over where the program leaves the replayed trace.",
}


def _describe(arguments: Mapping[str, Any]) -> str:
    return shlex.join([*program_of(arguments).values(), *(arguments.get("args") or ())])


class Launcher:
    """Builds and runs. The workbench remembers the last run, so every screen, and tomorrow's, has it."""

    def __init__(self, ui: ScreenState) -> None:
        self._ui = ui
        self._restarting = asyncio.Lock()

    async def _last(self) -> LastRun:
        return await self._ui.client.call_for(LastRun, "last_run", {})

    def _as_before(self, last: LastRun) -> Json:
        if last.withheld:
            hint = f"Secrets are not stored. {self._ui.key('deploy')} lets you give it again."
            self._ui.say(f"The last run is without its {', '.join(last.withheld)}.", "warning", hint)
        return dict(last.arguments or {})

    async def _options(self, keeps_options: bool) -> list[Option[Program | LastRun]]:
        """Returns the programs, the last one first. With `keeps_options`, that one is as it last ran."""
        found, last = await asyncio.gather(self._ui.client.call_for(Programs, "programs", {}), self._last())
        if found.warning:
            self._ui.say(found.warning, "warning")
        before = program_of(last.arguments or {})
        options: list[Option[Program | LastRun]] = []
        for program in sorted(found.programs, key=lambda program: program_of(program.arguments) != before):
            if not (keeps_options and program_of(program.arguments) == before):
                options.append(Option(program, program.label, program.kind))
        is_listed = any(program_of(program.arguments) == before for program in found.programs)
        if last.arguments and (keeps_options or not is_listed):
            options.insert(0, Option(last, _describe(last.arguments), "as it last ran"))
        if not options:
            hint = "Add a .c or .cpp file with main(), or a project of make, CMake, Meson or autotools."
            raise WorkbenchError("file_not_found", "This workspace has no program to build.", hint)
        return options

    async def pick(self, title: str, *, keeps_options: bool = False, builds: bool = True) -> Json | None:
        """Asks for a program, and returns its arguments.

        With `builds`, a project whose programs are not known yet is built first.
        """
        picker: Picker[Program | LastRun] = Picker(f"{title} {self._ui.target}", None)
        self._ui.start(picker.fill(self._options(keeps_options)))
        if not (chosen := await self._ui.ask(picker)):
            return None
        if isinstance(chosen, Program):
            usual = {"interactive": True} if chosen.kind == "launch" else _FOR_A_PERSON
            program = await self._pick_once_built(title, chosen) if builds and chosen.needs_build else chosen
            return {**usual, **program.arguments, "target": self._ui.target} if program else None
        arguments = self._as_before(chosen)
        if chosen.background:
            arguments.pop("breakpoints", None)
            # It now runs in the foreground, where the usual deadline is 30 s and the longest an hour.
            arguments["timeout_s"] = min(arguments.get("timeout_s", _LONGEST_S), _LONGEST_S)
        return {**arguments, "target": self._ui.target}

    async def _pick_once_built(self, title: str, project: Program) -> Program | None:
        """Builds a project, and asks which program is meant if it made several."""
        ui, source = self._ui, project.arguments["source"]
        if not await self._build({"path": source, "target": ui.target}):
            return None
        found = (await ui.client.call_for(Programs, "programs", {})).programs
        own = [one for one in found if one.arguments.get("source") == source and "program" in one.arguments]
        options = [Option(program, program.arguments["program"]) for program in own]
        about = f"{project.label} has {len(own)} programs."
        picker = Picker(f"{title} {ui.target}", options, about=about)
        return await ui.ask(picker) if own else project

    async def _build(self, asked: Json) -> bool:
        """Builds in view of the person, and returns whether it went well."""
        self._ui.show("output", "build")
        building = asyncio.ensure_future(self._ui.call("build", asked))
        await show_outcome(self._ui, "The build", "build", building)
        return building.exception() is None

    async def _send(self, tool: str, arguments: Json) -> Json:
        if "stdin" in arguments:
            arguments = without(arguments, "interactive")
        return await self._ui.call(tool, arguments)

    async def _launch(self, tool: str, arguments: Json) -> None:
        await show_outcome(self._ui, "The run", "deploy_and_run", self._send(tool, arguments))

    async def run(self) -> None:
        if arguments := await self.pick("Build and run on"):
            await self._launch("deploy_and_run", arguments)

    async def debug(self) -> None:
        if arguments := await self.pick("Debug on", keeps_options=True):
            await start_debugging(self._ui, arguments, "main")

    async def restart(self) -> None:
        """Stops the last program if it still runs, then builds and runs it again with the same options."""
        ui = self._ui
        if self._restarting.locked():
            return
        # With no last run this opens the picker, for which the keys that follow are meant.
        ui.pending.append(looked_up := asyncio.get_running_loop().create_future())
        async with self._restarting:
            try:
                last = await self._last()
            finally:
                looked_up.set_result(None)
            if arguments := self._as_before(last):
                await self._start_again(arguments, "run_start" if last.background else "deploy_and_run")
                return
        await self.run()

    async def _start_again(self, arguments: Json, tool: str) -> None:
        """Returns once the new call is in the timeline, where the next restart finds it."""
        ui = self._ui
        is_watched = ui.watching is not None and is_same_program(ui.watched, arguments)
        if is_watched and (watching := ui.watching):
            watching.cancel()
            await asyncio.wait([watching])
        await end_last_run(ui, arguments)
        before = last_call_of(ui, arguments)
        running = ui.start(self._watch(arguments) if is_watched else self._launch(tool, arguments))
        running.add_done_callback(lambda _: ui.changed(None))
        await ui.until(
            lambda: (
                running.done()
                or bool((call := last_call_of(ui, arguments)) and (not before or call.id > before.id))
            )
        )

    async def deploy(self) -> None:
        if values := await self.pick("Deploy with options to", keeps_options=True, builds=False):
            naming = [name for name in NAMING if name in values or (name == "program" and "source" in values)]
            text = FormText(f"Run on {self._ui.target}", RUN_HELP, "args", unfolded=(*naming, *_UNFOLDED))
            send = partial(self._send, "deploy_and_run")
            work = fill_and_call(self._ui, "deploy_and_run", values, text, send=send, save_launch=self._save)
            await show_outcome(self._ui, "The run", "deploy_and_run", work)

    async def _save(self, arguments: Json) -> None:
        ui = self._ui
        suggested = arguments.get("launch") or PurePath([*program_of(arguments).values(), ""][-2:][0]).stem
        prompt = Prompt("Save as a launch", "Its name in qnx-workbench.toml.", suggested, selected=True)
        if not (name := await ui.ask(prompt)):
            return
        saving = {"name": name.strip(), "arguments": arguments}
        if not (saved := await ui.call_asking_to_replace(LaunchSaved, "launch_save", saving)):
            return
        without = (
            f"It is without {', '.join(saved.withheld)}, since secrets are not saved."
            if saved.withheld
            else None
        )
        ui.say(f"Saved the launch {saved.name}.", "warning" if without else "information", without)

    async def build(self) -> None:
        if not (arguments := await self.pick("Build for", builds=False)):
            return
        if "source" not in arguments:
            raise WorkbenchError("unsupported", "That is built when it runs.", "Run it, or pick its source.")
        asked = {**(arguments.get("build") or {}), "path": arguments["source"], "target": arguments["target"]}
        await self._build(asked)

    async def toggle_watch(self) -> None:
        if self._ui.watching:
            self._ui.watching.cancel()
        elif arguments := await self.pick("Rerun on every save, on", keeps_options=True):
            await end_last_run(self._ui, arguments)
            await self._watch(arguments)

    async def _watch(self, arguments: Json) -> None:
        ui = self._ui
        ui.watched = arguments
        ui.watching = watching = ui.start(self._launch("watch", arguments))
        await asyncio.wait([watching])
        ui.watching = None if ui.watching is watching else ui.watching
        ui.changed(None)
