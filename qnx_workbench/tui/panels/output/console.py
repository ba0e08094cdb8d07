"""The Output panel's Console tab: a virtual target's serial line."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from textual.content import Content

from qnx_workbench.model.streams import CONSOLE
from qnx_workbench.tui.panels.output.keyboard import TYPE, Keyboard
from qnx_workbench.tui.panels.output.text_tail import TextTail
from qnx_workbench.tui.text.content import Lines, styled
from qnx_workbench.tui.text.program_output import TextLine
from qnx_workbench.tui.views.rows import empty_state


class ConsoleView(TextTail[str]):
    BINDINGS: ClassVar = [TYPE]
    title = "Console"
    kind = CONSOLE

    def stream_key(self) -> str | None:
        target = self.ui.target_info
        wanted = self.ui.output_tab == "console" or self.feed.key == self.ui.target
        return target.name if target and target.kind == "qemu" and wanted else None

    def keep(self, items: Sequence[str]) -> None:
        if items:
            self.keep_text("".join(items), "console")

    def is_edited(self, item: TextLine) -> bool:
        return True

    def conditions(self) -> Mapping[str, object]:
        return {**super().conditions(), "type": self.feed.key is not None}

    def action_type(self) -> None:
        if name := self.feed.key:
            self.ui.start(self.type_with(Keyboard(self.ui, name, "console_type", {"name": name})))

    def note(self) -> Content:
        return super().note() or styled(f"serial line of {self.feed.key}" if self.feed.key else "", "$muted")

    def before_any_line(self, width: int) -> Lines:
        if name := self.feed.key:
            return empty_state(width, f"{name} has printed nothing yet.", "Its boot appears here.")
        step = f"Select one in Targets, or create one there with {self.ui.key('new_machine')}."
        return empty_state(width, "Only a virtual target has a console.", step)
