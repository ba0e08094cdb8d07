"""Calling any operation of the table, through a form made from its input schema."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.wire import Json
from qnx_workbench.session.clients.client import OperationInfo
from qnx_workbench.tui.dialogs.form import Form
from qnx_workbench.tui.dialogs.simple import Confirmation, PageLines, TextDialog
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.views.values import outline

# These are about what was typed, so the form comes back with it.
_CORRECTABLE = ("invalid_argument", "invalid_scenario", "path_not_allowed", "file_not_found", "target_exists")
_NAMES_A_NEW_TARGET = ("target_create", "target_register", "target_add", "target_adopt")


class FormText(NamedTuple):
    """How a form that has a key of its own reads, in place of the operation's words for agents."""

    title: str
    explanations: Mapping[str, str]
    first_field: str = ""
    hidden: tuple[str, ...] = ()
    """The arguments that are sent as given, and not shown."""


async def fill_and_call(
    ui: ScreenState,
    tool: str,
    values: Json,
    text: FormText | None,
    sending: Callable[[Json], None] | None = None,
) -> Json | None:
    """Asks for a call's arguments and makes it. Returns its result, or None if the person leaves the form."""
    offered = ui.welcome.operations if ui.welcome else ()
    if not (operation := next((found for found in offered if found.name == tool), None)):
        raise WorkbenchError("unsupported", f"This session does not offer {tool}.", "Use a live workbench.")
    schema, about = operation.input_schema, "" if text else operation.description
    title, explanations, field, hidden = text or FormText(f"{operation.title} ({tool})", {})
    fixed, problem = {name: values[name] for name in hidden}, ""
    while True:
        form = Form(title, schema, values, about=about, problem=problem, hidden=(*hidden, "background"))
        form.explain(explanations)
        form.go_to(field)
        if (typed := await (ui.ask_when_free if problem else ui.ask)(form)) is None:
            return None
        values = typed | fixed
        if tool == "process_stop" and not await _confirmed(ui, operation, values):
            continue
        if sending:
            sending(values)
        try:
            return await ui.call(tool, values)
        except WorkbenchError as error:
            if (field := error.problem.needs) in schema.get("properties", {}):
                problem = f"{error.message} Type the {field}."
            elif error.code in _CORRECTABLE:
                problem, field = f"{error.message.rstrip('.')}. {error.hint}", error.problem.field
            else:
                raise


async def _confirmed(ui: ScreenState, operation: OperationInfo, values: Mapping[str, object]) -> bool:
    facts = [(name, json.dumps(value, ensure_ascii=False)) for name, value in values.items()]
    return bool(await ui.ask(Confirmation(operation.title, "This cannot be undone.", facts, yes="Go ahead")))


async def call_from_palette(ui: ScreenState, operation: OperationInfo) -> None:
    field = None if operation.name in _NAMES_A_NEW_TARGET else operation.target_field
    if result := await fill_and_call(ui, operation.name, {field: ui.target} if field else {}, None):
        shown = {name: value for name, value in result.items() if name != "ok"}
        page = partial(outline, shown) if operation.read_only else None
        await show_result(ui, operation.title, page, went_well=result["ok"])


async def show_result(ui: ScreenState, title: str, page: PageLines | None, *, went_well: bool = True) -> None:
    """Shows a call's page, or only a toast if it has none or the person is busy with something else."""
    if page and not (ui.dialogs or ui.reviewing):
        await ui.ask(TextDialog(title, page))
    else:
        done, style = ("done", "ok") if went_well else ("it did not go well", "warning")
        ui.say(f"{title}: {done}.", style, "The Agent panel has the result.")
