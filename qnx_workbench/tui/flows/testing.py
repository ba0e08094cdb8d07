"""Running a project's tests from the keyboard: all of them, some again, or one under the debugger."""

from collections.abc import Sequence
from pathlib import PurePath

from qnx_workbench.model.builds import Programs
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.suites import CaseResult, SuiteState
from qnx_workbench.model.text import counted
from qnx_workbench.model.wire import Json, to_wire, without
from qnx_workbench.tui.dialogs.picker import Option, Picker
from qnx_workbench.tui.dialogs.simple import Prompt
from qnx_workbench.tui.flows.debugging import place_at, start_debugging
from qnx_workbench.tui.flows.operations import FormText, fill_and_call, show_outcome
from qnx_workbench.tui.screen_state import ScreenState

_TOOL = "run_tests"
_USUAL_REPEATS = 20
_NARROWING = ("filter", "failed_only", "repeat")
_HELP = {
    "target": "Where they run.",
    "source": "A project's folder, or one C or C++ file, to build first.",
    "program": "Only the built programs with this name, or that match this glob.",
    "binary": "A test program on this host, or a glob, in place of source.",
    "args": "More arguments for each test program.",
    "env": "More variables for each test program.",
    "filter": "Only the cases with one of these names, parts of a name, labels or globs.",
    "failed_only": "Only the cases that failed the last time.",
    "files": "Files, folders and globs that the tests read.",
    "timeout_s": "The deadline of one case, in seconds.",
    "junit": "A file to write a JUnit report to.",
    "also_on": "More targets, which share the work.",
    "repeat": "How often to run each case, to find those that are flaky.",
    "jobs": "How many tests run at once on each target.",
    "isolate": "Each case runs in a process of its own.",
}


def _arguments_of(ui: ScreenState, suite: SuiteState) -> Json:
    if not (call := ui.state.calls.get(suite.id)):
        message = f"The timeline no longer has call #{suite.id}, so its options are not known."
        raise WorkbenchError("unsupported", message, f"{ui.key('test')} runs the project's tests.")
    return without(dict(call.arguments), "background")


def is_narrowed(ui: ScreenState, suite: SuiteState) -> bool:
    """Whether the suite may have only some of a program's cases."""
    call = ui.state.calls.get(suite.id)
    return call is None or any(map(call.arguments.get, ("filter", "failed_only")))


async def _run(ui: ScreenState, arguments: Json) -> None:
    await show_outcome(ui, "The tests", _TOOL, ui.call(_TOOL, arguments))


async def _choices(ui: ScreenState) -> list[Option[Json]]:
    """Returns the projects, or else the sources. What the person tested last leads, with its options."""
    programs = (await ui.client.call_for(Programs, "programs", {})).programs
    projects = [program for program in programs if program.kind == "project"]
    # A project's own build folders are listed as projects too.
    folders = {PurePath(program.arguments["source"]) for program in projects}
    projects = [each for each in projects if folders.isdisjoint(PurePath(each.arguments["source"]).parents)]
    found = projects or [program for program in programs if program.kind == "source"]
    options = {
        (source := program.arguments["source"]): Option[Json]({"source": source}, source, program.kind)
        for program in sorted(found, key=lambda program: "test" not in program.arguments["source"].lower())
    }
    calls = (ui.state.calls.get(number) for number in reversed(ui.state.suites))
    if last := next((call for call in calls if call and call.actor.role == "person"), None):
        name = last.arguments.get("binary") or last.arguments.get("source") or "."
        name = "." if name == ui.workspace else name.removeprefix(f"{ui.workspace}/")
        options.pop(name, None)
        kept = without(dict(last.arguments), *_NARROWING, "also_on", "background")
        options = {name: Option(kept, name, "with its last options"), **options}
    if not options:
        hint = "Add a project with tests, or a .c or .cpp file with main()."
        raise WorkbenchError("no_tests", "This workspace has nothing to test.", hint)
    return list(options.values())


async def run_project(ui: ScreenState) -> None:
    """Runs all tests on the selected target. It asks which only if the workspace has several projects."""
    with ui.keys_held():
        options = await _choices(ui)
    chosen = await ui.ask(Picker[Json](f"Test on {ui.target}", options)) if options[1:] else options[0].value
    if chosen:
        ui.show("tests")
        await _run(ui, {**chosen, "target": ui.target})


async def run_with_options(ui: ScreenState, suite: SuiteState | None) -> None:
    values = _arguments_of(ui, suite) if suite else {"target": ui.target, "source": "."}
    text = FormText("Run tests", _HELP, "filter", unfolded=("source", "filter", "repeat", "also_on"))
    await show_outcome(ui, "The tests", _TOOL, fill_and_call(ui, _TOOL, values, text))


async def run_all(ui: ScreenState, suite: SuiteState) -> None:
    await _run(ui, without(_arguments_of(ui, suite), *_NARROWING))


async def run_cases(ui: ScreenState, suite: SuiteState, names: Sequence[str], **more: object) -> None:
    # A report on a few cases must not take the place of the whole suite's.
    arguments = without(_arguments_of(ui, suite), *_NARROWING, "junit")
    await _run(ui, {**arguments, "filter": list(names), **more})


async def run_failures(ui: ScreenState, suite: SuiteState) -> None:
    await run_cases(ui, suite, [case.full_name for case in suite.cases if case.is_bad])


async def repeat_cases(ui: ScreenState, suite: SuiteState, names: Sequence[str]) -> None:
    title = f"Repeat {counted(len(names), 'case') if names[1:] else names[0]}"
    typed: str | None = str(_USUAL_REPEATS)
    about, problem = "How many times? The first failure keeps its evidence.", ""
    while typed := await ui.ask(Prompt(title, about, typed or "", problem=problem, selected=True)):
        if typed.strip().isdecimal() and int(typed) > 0:
            await run_cases(ui, suite, names, repeat=int(typed))
            return
        problem = "Type a whole number, such as 20."


async def debug_case(ui: ScreenState, suite: SuiteState, case: CaseResult) -> None:
    """Runs a case alone, and stops it at the line of its failure."""
    place = place_at(ui, case.file, case.line) if case.file and case.line else "main"
    await start_debugging(ui, {**to_wire(case.command), "target": case.target or suite.targets[0]}, place)
