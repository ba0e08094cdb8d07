"""The dialog that shows a diff, over the whole screen."""

from collections.abc import Awaitable, Iterable, Sequence
from functools import lru_cache, partial
from typing import ClassVar

from textual.binding import Binding
from textual.widget import Widget

from qnx_workbench.tui.dialogs.dialog import Dialog
from qnx_workbench.tui.text.content import styled
from qnx_workbench.tui.text.diffs import CodeLine, laid_out
from qnx_workbench.tui.widgets.page import Page


class DiffDialog(Dialog[bool]):
    """It takes keys at once, and its page follows. Only `y` agrees, and only once the page is there."""

    BINDINGS: ClassVar = [
        Binding("q,n,D", "leave", show=False),
        Binding("y", "agree", show=False),
        Binding("space", "focused.page_down", show=False),
    ]

    def __init__(self, title: str, *, yes: str = "") -> None:
        super().__init__(title)
        self.hints = (("escape", "Close"),)
        self._yes = yes
        self.takes_agreement = False
        self._page = Page(lambda width: [styled("Comparing…", "$muted")])

    def body(self) -> Iterable[Widget]:
        return [self._page]

    async def fill(self, lines: Awaitable[Sequence[CodeLine]]) -> None:
        try:
            self._page.make = lru_cache(maxsize=2)(partial(laid_out, await lines))
        except BaseException:
            self.finish(None)
            raise
        if self._page.is_mounted:
            self._page.redraw()

    def offer_agreement(self) -> None:
        self.hints = (("y", self._yes), ("n", "No"))
        self.show_hints()
        self.call_after_refresh(setattr, self, "takes_agreement", True)

    def action_agree(self) -> None:
        if self.takes_agreement:
            self.finish(True)
