"""Finding out what can be done: the help and the palette."""

from collections.abc import Callable, Sequence

from qnx_workbench.session.clients.client import OperationInfo
from qnx_workbench.tui.dialogs.picker import Option, Picker
from qnx_workbench.tui.dialogs.simple import TextDialog
from qnx_workbench.tui.flows.operations import call_from_palette
from qnx_workbench.tui.keys import ACTIONS, AGENTS, EVERYWHERE, MOVING, Action
from qnx_workbench.tui.kit.lines import Line, Span, cell, heading, paragraph, wrap
from qnx_workbench.tui.screen_state import ScreenState

_GENERAL = (EVERYWHERE, AGENTS, MOVING)


async def open_help(ui: ScreenState, available: Sequence[str]) -> None:
    here = [ACTIONS[name] for name in available if name in ACTIONS and ACTIONS[name].group not in _GENERAL]
    sections = {f"Here: {'the request' if ui.reviewing else ui.focus.title()}": here}
    for action in ACTIONS.values():
        sections.setdefault(action.group, []).append(action)

    def entry(action: Action, width: int) -> list[Line]:
        disabled = ui.why_not(action.needs) is not None
        keys = cell(" ".join(ui.keymap.all(action.id)), 16, "muted" if disabled else "warning bold")
        text = action.description + (" (not on this screen)" if disabled else "")
        return wrap([keys, Span(text, "muted" if disabled else "")], width, 17)

    def page(width: int) -> list[Line]:
        lines: list[Line] = []
        for title, actions in sections.items():
            if actions:
                lines += [*heading(title), *(line for action in actions for line in entry(action, width))]
        reason = ui.why_not("control")
        return [*paragraph(reason, width, "warning"), *lines] if reason else lines[1:]

    await ui.ask(TextDialog("Help: keys", page))


async def open_palette(ui: ScreenState, names: Sequence[str], perform: Callable[[str], None]) -> None:
    options: list[Option[str | OperationInfo]] = []
    for action in (ACTIONS[name] for name in names if name in ACTIONS):
        if action.group != MOVING and action.id != "palette":
            disabled = ui.why_not(action.needs) is not None
            label = ("" if action.group in _GENERAL else f"{action.group}: ") + action.description
            options.append(Option(action.id, label, key=ui.key(action.id), disabled=disabled))
    if ui.welcome and not ui.why_not("control"):
        options += [Option(tool, tool.name, tool.title, "tool") for tool in ui.welcome.operations]
    chosen = await ui.ask(Picker("Commands", options))
    if isinstance(chosen, OperationInfo):
        await call_from_palette(ui, chosen)
    elif chosen:
        perform(chosen)
