"""The base of dialogs: a framed modal screen with one answer."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widget import Widget

from qnx_workbench.tui.keys import spell
from qnx_workbench.tui.text.content import joined, on_click, styled

T = TypeVar("T")


class Dialog(ModalScreen[T | None]):
    """`answer` gets what the person chose, or None when they leave."""

    AUTO_FOCUS = ""
    BINDINGS: ClassVar = [
        Binding("escape,ctrl+q", "leave", show=False),
        Binding("ctrl+c", "copy_or_leave", show=False),
    ]
    hints: Sequence[tuple[str, str]] = ()
    """Its keys and what they do, for the lower border."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self.answer: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()
        self.frame = Vertical(classes="frame")
        self.frame.auto_links = False
        self.frame.border_title = styled(title)

    def body(self) -> Iterable[Widget]:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with self.frame:
            yield from self.body()

    async def on_mount(self) -> None:
        self.show_hints()
        await self.begin()

    async def begin(self) -> None:
        """Gets it ready for the first key, once its widgets are there."""
        self.set_focus(self.focused or next(iter(self.focus_chain), None))

    def show_hints(self) -> None:
        self.frame.border_subtitle = joined(
            on_click(
                styled(spell(key), "$accent bold") + styled(f" {label}", "$muted"),
                f"app.simulate_key({key!r})",
            )
            for key, label in self.hints
        )

    def finish(self, answer: T | None) -> None:
        if not self.answer.done():
            self.answer.set_result(answer)
        # Under another dialog, it closes once that has gone.
        if self.is_active:
            self.dismiss(answer)

    def on_screen_resume(self) -> None:
        if self.answer.done():
            self.finish(None)

    def action_leave(self) -> None:
        self.finish(None)

    def action_copy_or_leave(self) -> None:
        if self.get_selected_text():
            self.action_copy_text()
            self.clear_selection()
        else:
            self.finish(None)
