"""Textual's inputs, as the dialogs and the filter use them."""

from typing import ClassVar

from textual import events
from textual.binding import Binding
from textual.widgets import Input, TextArea

from qnx_workbench.model.text import sanitise

MAX_CHARACTERS = 4000
MAX_EDITED_CHARACTERS = 64 * 1024


class Entry(Input):
    """One line of text. Its cursor does not blink, so that an idle screen paints nothing."""

    def __init__(self, text: str = "", *, placeholder: str = "", secret: bool = False) -> None:
        most = max(MAX_CHARACTERS, len(text))
        super().__init__(
            text, sanitise(placeholder), password=secret, max_length=most, select_on_focus=False, compact=True
        )
        self.cursor_blink = False

    def on_paste(self, event: events.Paste) -> None:
        # Input would keep only the first line.
        event.text = " ".join(event.text.splitlines())

    def restricted(self) -> None:
        self.notify(
            f"That was not taken: at most {self.max_length:,} characters fit here.", severity="warning"
        )


class Editor(TextArea):
    """Several lines of text. Its dialog takes Enter, so other keys break a line."""

    NEW_LINE = "ctrl+j"
    BINDINGS: ClassVar = [Binding(f"{NEW_LINE},shift+enter,alt+enter", "new_line", show=False)]

    def __init__(self, text: str = "", *, numbered: bool = False) -> None:
        super().__init__(text, compact=True, show_line_numbers=numbered, highlight_cursor_line=False)
        self.cursor_blink = False

    def on_mount(self) -> None:
        self.move_cursor(self.document.end)

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        if len(self.text) + len(event.text) > MAX_EDITED_CHARACTERS:
            event.prevent_default()
            self.notify(
                f"That was not taken: at most {MAX_EDITED_CHARACTERS:,} characters fit here.",
                severity="warning",
            )

    def action_new_line(self) -> None:
        self.replace("\n", *self.selection, maintain_selection_offset=False)
