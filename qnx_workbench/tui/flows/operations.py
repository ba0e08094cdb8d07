"""Calling any operation of the table, through a form made from its input schema, and showing its result."""

import json
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import NamedTuple

from textual.widget import Widget

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.wire import Json
from qnx_workbench.session.clients.client import OperationInfo
from qnx_workbench.tui.dialogs.simple import Confirmation
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.words import explained
from qnx_workbench.tui.views.results import result_view
from qnx_workbench.tui.views.view import Document

# These are about what was typed, so the form comes back with it.
_CORRECTABLE = ("invalid_argument", "invalid_scenario", "path_not_allowed", "file_not_found", "target_exists")
_NAMES_A_NEW_TARGET = ("target_create", "target_register", "target_add", "target_adopt")
_SHOWN_IN = {
    **dict.fromkeys(("build", "deploy_and_run", "run_start", "fault_sweep", "rerun_trial"), "output"),
    "run_tests": "tests",
}
"""The tools whose viewer is a panel, which comes forward by itself."""


class FormText(NamedTuple):
    """How a form that has a key of its own reads, in place of the operation's words for agents."""

    title: str
    explanations: Mapping[str, str]
    first_field: str = ""
    hidden: tuple[str, ...] = ()
    """The arguments that are sent as given, and not shown."""
    unfolded: tuple[str, ...] = ()


async def fill_and_call(
    ui: ScreenState,
    tool: str,
    values: Json,
    text: FormText | None,
    *,
    send: Callable[[Json], Awaitable[Json]] | None = None,
    save_launch: Callable[[Json], Awaitable[None]] | None = None,
) -> Json | None:
    """Asks for a call's arguments and makes it, or has `send` do so. None means that they left."""
    from qnx_workbench.tui.dialogs.form import Form  # The first paint does without its widgets.

    offered = ui.welcome.operations if ui.welcome else ()
    if not (operation := next((found for found in offered if found.name == tool), None)):
        raise WorkbenchError("unsupported", f"This session does not offer {tool}.", "Use a live workbench.")
    schema, about = operation.input_schema, "" if text else operation.description
    title, explanations, field, hidden, unfolded = text or FormText(f"{operation.title} ({tool})", {})
    fixed, problem = {name: values[name] for name in hidden if name in values}, ""
    while True:
        form = Form(
            title,
            schema,
            values,
            about=about,
            problem=problem,
            hidden=(*hidden, "background"),
            first=unfolded,
            explanations=explanations,
            start_at=field,
            saves_as="a launch" if save_launch else "",
        )
        if (typed := await (ui.ask_when_free if problem else ui.ask)(form)) is None:
            return None
        values, problem = typed | fixed, ""
        try:
            if save_launch and form.is_saving:
                await save_launch(values)
            elif tool != "process_stop" or await _confirmed(ui, operation, values):
                return await (send(values) if send else ui.call(tool, values))
        except WorkbenchError as error:
            if (field := error.problem.needs) in schema.get("properties", {}):
                problem = f"{error.message} Type the {field}."
            elif error.code in _CORRECTABLE or form.is_saving:
                problem = f"{error.message.rstrip('.')}. {error.hint}"
                scenarios = (one.name for one in form.fields if one.path[-1] == "scenario")
                field = error.problem.field or form.left_at
                field = next(scenarios, field) if error.code == "invalid_scenario" else field
            else:
                raise


async def _confirmed(ui: ScreenState, operation: OperationInfo, values: Mapping[str, object]) -> bool:
    facts = [(name, json.dumps(value, ensure_ascii=False)) for name, value in values.items()]
    return bool(await ui.ask(Confirmation(operation.title, "This cannot be undone.", facts, yes="Go ahead")))


async def call_from_palette(ui: ScreenState, operation: OperationInfo) -> None:
    field = None if operation.name in _NAMES_A_NEW_TARGET else operation.target_field
    work = fill_and_call(ui, operation.name, {field: ui.target} if field else {}, None)
    await show_outcome(ui, operation.title, operation.name, work)


async def call_and_show(ui: ScreenState, title: str, tool: str, arguments: Json) -> None:
    await show_outcome(ui, title, tool, ui.call(tool, arguments))


async def show_outcome(ui: ScreenState, title: str, tool: str, work: Awaitable[Json | None]) -> None:
    """Awaits a call, and opens its result or its error in the panel that the person asked from."""
    asked_in = _SHOWN_IN.get(tool, ui.focus)
    try:
        if (result := await work) is not None and tool not in _SHOWN_IN:
            _open(ui, asked_in, title, await result_view(ui, title, tool, result))
    except WorkbenchError as error:
        # The Build tab shows the one, and the person did the other.
        is_shown = error.code in ("build_failed", "cancelled")
        in_view = ui.sweep if tool == "fault_sweep" else ui.suite if asked_in == "tests" else None
        if not (is_shown or (in_view and in_view.problem == error.problem)):
            ui.run_pages.append(page := Document(ui, f"{title} failed", partial(explained, error.problem)))
            _open(ui, asked_in, page.title, page)


def _open(ui: ScreenState, asked_in: str, title: str, view: Widget) -> None:
    # Targets is too narrow to read in, and Threads stands beside it.
    panel = "threads" if asked_in == "targets" else asked_in
    if (ui.focus == asked_in or panel in _SHOWN_IN.values()) and not (ui.is_asking or ui.reviewing):
        ui.enter(panel, view)
    else:
        ui.opened.setdefault(panel, []).append(view)
        ui.changed(None)
        ui.say(f"{title} is open in {panel.title()}.")
