"""The help, and the list of what toasts have said."""

from collections.abc import Sequence

from qnx_workbench.tui.dialogs.simple import TextDialog
from qnx_workbench.tui.keys import Action
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import Lines, cell, heading, paragraph, styled, wrap
from qnx_workbench.tui.text.words import clock

_KEYS_WIDTH = 16


def help_dialog(ui: ScreenState, place: str, about: str, here: Sequence[Action]) -> TextDialog:
    """Returns every key, after those of the `place` that has the focus."""
    sections: dict[str, list[Action]] = {}
    for action in ui.keymap.actions.values():
        sections.setdefault(action.section.title, []).append(action)

    def entries(actions: Sequence[Action], width: int) -> Lines:
        lines = []
        for action in actions:
            disabled = ui.why_not(action.needs) is not None
            keys = cell(
                " ".join(ui.keymap.all(action.name)), _KEYS_WIDTH, "$muted" if disabled else "$warning bold"
            )
            text = styled(
                action.tooltip + (" (not on this screen)" if disabled else ""), "$muted" if disabled else ""
            )
            lines += wrap(keys + text, width, _KEYS_WIDTH + 1)
        return lines

    def page(width: int) -> Lines:
        lines = paragraph(reason, width, "$warning") if (reason := ui.why_not("control")) else []
        lines += [
            styled(f"Here: {place}", "$accent bold"),
            *paragraph(about, width, "$muted"),
            *entries(here, width),
        ]
        return lines + [
            line
            for title, actions in sections.items()
            for line in (*heading(title), *entries(actions, width))
        ]

    return TextDialog("Help: keys", page)


def messages_dialog(ui: ScreenState) -> TextDialog:
    messages = list(reversed(ui.messages))

    def page(width: int) -> Lines:
        lines: Lines = []
        for message in messages:
            style = "" if message.severity == "information" else f"${message.severity}"
            said = [
                *paragraph(message.text, width - 9, style),
                *(paragraph(message.hint, width - 9, "$muted") if message.hint else []),
            ]
            lines += [
                cell("" if at else clock(message.at), 8, "$muted") + line for at, line in enumerate(said)
            ]
        return lines or [styled("There have been none.", "$muted")]

    return TextDialog("Messages, the latest first", page)
