"""The dialog for a note to the agents."""

from collections.abc import Iterable
from typing import ClassVar

from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import Static

from qnx_workbench.tui.dialogs.simple import LinesPrompt, as_remark
from qnx_workbench.tui.widgets.entries import Editor

_PREVIEW_LINES = 4


class NotePrompt(LinesPrompt):
    """Asks for the note, and shows what goes with it. `attaches` is whether that still does."""

    BINDINGS: ClassVar = [Binding("tab", "attach", show=False, priority=True)]

    def __init__(self, whom: str, attachment: str | None, *, attaches: bool) -> None:
        super().__init__(f"Note for {whom}")
        self.attaches = attaches and bool(attachment)
        self._lines = (attachment or "").splitlines()
        self._preview = Static(classes="attachment")

    def body(self) -> Iterable[Widget]:
        self._describe()
        return [*super().body(), self._preview]

    def _describe(self) -> None:
        more = [f"and {len(self._lines) - _PREVIEW_LINES} more lines"] if self._lines[_PREVIEW_LINES:] else []
        attached = "Attached: " + "\n".join([*self._lines[:_PREVIEW_LINES], *more])
        self._preview.update(as_remark(attached if self.attaches else "Nothing is attached."))
        toggle = [("tab", "Detach" if self.attaches else "Attach")] if self._lines else []
        self.hints = [("enter", "Send"), (Editor.NEW_LINE, "New line"), *toggle, ("escape", "Cancel")]
        self.show_hints()

    def action_attach(self) -> None:
        self.attaches = bool(self._lines) and not self.attaches
        self._describe()
