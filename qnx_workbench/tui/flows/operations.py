"""Calling any operation of the table, through a form made from its input schema."""

import json
from collections.abc import Callable, Collection, Mapping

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


def operation_named(ui: ScreenState, tool: str) -> OperationInfo:
    for operation in ui.welcome.operations if ui.welcome else ():
        if operation.name == tool:
            return operation
    raise WorkbenchError("unsupported", f"This session does not offer {tool}.", "Use a live workbench.")


async def fill_and_call(
    ui: ScreenState,
    tool: str,
    values: Mapping[str, object],
    *,
    title: str | None = None,
    hidden: Collection[str] = (),
    confirm: bool = False,
    sending: Callable[[Json], None] | None = None,
    explanations: Mapping[str, str] | None = None,
    first_field: str = "",
) -> Json | None:
    """The result, or None when the person leaves the form. `hidden` values are sent as they are."""
    operation = operation_named(ui, tool)
    fixed = {name: values[name] for name in hidden if name in values}
    problem, field = "", first_field
    while True:
        form = Form(
            title or f"{operation.title} ({tool})",
            operation.input_schema,
            values,
            about="" if title else operation.description,
            problem=problem,
            hidden=(*hidden, "background"),
        )
        form.explain(explanations or {})
        form.go_to(field)
        if (typed := await (ui.ask_when_free if problem else ui.ask)(form)) is None:
            return None
        values = typed | fixed
        if confirm and not await _confirmed(ui, operation, values):
            continue
        if sending:
            sending(dict(values))
        try:
            return await ui.call(tool, values)
        except WorkbenchError as error:
            needed = (error.details or {}).get("needs", "")
            is_asked_for = needed in operation.input_schema.get("properties", {})
            if error.code not in _CORRECTABLE and not is_asked_for:
                raise
            problem, field = f"{error.message.rstrip('.')}. {error.hint}", error.message.partition(":")[0]
            if is_asked_for:
                problem, field = f"{error.message} Type the {needed}.", needed


async def _confirmed(ui: ScreenState, operation: OperationInfo, values: Mapping[str, object]) -> bool:
    facts = [(name, json.dumps(value, ensure_ascii=False)) for name, value in values.items()]
    return bool(await ui.ask(Confirmation(operation.title, "This cannot be undone.", facts, yes="Go ahead")))


async def call_from_palette(ui: ScreenState, operation: OperationInfo) -> None:
    fields = operation.input_schema.get("properties", {})
    values: dict[str, object] = {"target": ui.target} if "target" in fields else {}
    if operation.name.startswith(("target_", "console_")) and operation.name not in _NAMES_A_NEW_TARGET:
        values["name"] = ui.target
    result = await fill_and_call(ui, operation.name, values, confirm=operation.name == "process_stop")
    if result is not None:
        await show_result(ui, operation.title, result, quiet=not operation.read_only)


async def show_result(
    ui: ScreenState, title: str, result: Json, *, quiet: bool = False, page: PageLines | None = None
) -> None:
    if quiet or ui.dialogs or ui.reviewing:
        done = "done" if result.get("ok", True) else "it did not go well"
        ui.say(
            f"{title}: {done}.",
            "ok" if result.get("ok", True) else "warning",
            "The Agent panel has the result.",
        )
    else:
        shown = {name: value for name, value in result.items() if name != "ok"}
        await ui.ask(TextDialog(title, page or (lambda width: outline(shown, width))))
