"""The base of what a panel shows."""

import logging
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import TypeVar

from textual.app import ComposeResult
from textual.content import Content
from textual.widget import Widget

from qnx_workbench.model.attempts import Attempt
from qnx_workbench.model.changes import Save
from qnx_workbench.model.text import sanitise
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import BLANK, PageLines
from qnx_workbench.tui.text.query import Query, parse_query
from qnx_workbench.tui.widgets.bars import PromptBar
from qnx_workbench.tui.widgets.page import Page

T = TypeVar("T")
TEXT_WIDTH = 160
"""The width at which a view is copied or saved."""
log = logging.getLogger(__name__)


def neighbour(ring: Sequence[T], current: object, by: int) -> T:
    """Returns what is `by` places from `current`, or from the start if that is not there, going round."""
    return ring[((ring.index(current) if current in ring else 0) + by) % len(ring)]


class View(Widget):
    """A widget that is drawn from the screen's state, and tells its panel what to put on the border."""

    title = ""
    saved_as = ""
    """The name that Ctrl+S suggests, if not its panel's."""
    can_filter = False

    def __init__(self, ui: ScreenState) -> None:
        super().__init__()
        self.ui = ui
        self.panel: str | None = None
        self.focus_target: Widget = self
        self.filter: Query | None = None
        self.failure: str | None = None

    def catch_up(self) -> None:
        """Catches up with the session before every frame, visible or not, so it must be cheap."""

    def redraw(self) -> None:
        """Brings what it shows up to date. It is called only while it is on the screen."""

    def conditions(self) -> Mapping[str, object]:
        """Says, for each action that applies only at times, whether it does now."""
        return {}

    def status(self) -> Content:
        """Returns what follows the panel's title."""
        return BLANK

    def note(self) -> Content:
        """Returns what stands in the lower border."""
        return BLANK

    def badge(self) -> Content:
        """Returns a mark for its tab, while another panel has the screen."""
        return BLANK

    def ticks(self) -> bool:
        """Whether it shows a time that runs."""
        return False

    def selection(self) -> str | None:
        """Returns what is selected, as plain text, to copy."""
        return None

    def attachment(self) -> str | None:
        """Returns what a note to the agent carries."""
        return self.selection()

    def origin(self) -> str | None:
        """Returns a line that tells the agent where the attachment is from, if that is not plain."""
        return None

    @property
    def is_selection_chosen(self) -> bool:
        """Whether the person put the cursor where it is. If not, a note carries it only on request."""
        return True

    def change(self) -> Attempt | Save | None:
        """Returns the attempt or the save that it shows, or has under its cursor."""
        return None

    def selection_target(self) -> str | None:
        """Returns the target that the selection came from."""
        return self.ui.target

    async def contents(self) -> AsyncIterator[str]:
        """Yields all that it holds, as plain text, to save."""
        yield sanitise(self.selection() or "", limit=None, multiline=True) + "\n"

    def has_contents(self) -> bool:
        return True

    def can_undo(self) -> bool:
        """Whether Esc has something to take back here, before it leaves the view."""
        return self.filter is not None

    def undo(self) -> None:
        self.filter_by("")

    def filter_by(self, text: str) -> None:
        self.filter = parse_query(text)
        self.changed()

    async def ask_filter(self) -> None:
        text = self.filter.text if self.filter else ""
        if await self.ui.ask_in_footer(PromptBar("Filter", text, self.filter_by)) is None:
            self.filter_by("")

    def if_in_control(self, hint: str) -> str:
        return "" if self.ui.why_not("control") else hint

    @property
    def is_active(self) -> bool:
        """Whether its panel has the keys."""
        return self.ui.focus == self.panel and not self.ui.reviewing

    @property
    def is_selected_in(self) -> bool:
        """Whether the person has selected some of its text with the mouse."""
        return self.is_mounted and self.focus_target in self.screen.selections

    def changed(self) -> None:
        self.ui.changed(self.panel)

    def attempt(self, work: Callable[[], T]) -> T | None:
        """Does `work`, and keeps its failure for the panel to show. Agents share this loop."""
        try:
            return None if self.failure else work()
        except Exception as error:
            log.exception("The view %s failed", type(self).__name__)
            self.failure = repr(error)
            self.changed()
            return None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return bool(self.attempt(lambda: self.conditions().get(action, True)))

    def on_mount(self) -> None:
        self.changed()

    def on_show(self) -> None:
        # It had no size to draw at until now, and Textual reports none if that is the same as before.
        self.draw_at_new_size()

    def draw_at_new_size(self) -> None:
        """Draws what it can at once, and asks for a frame for the rest."""
        self.attempt(self.redraw)
        self.changed()


class Document(View):
    """Lines to read and scroll, made afresh whenever its panel is drawn."""

    def __init__(self, ui: ScreenState, title: str, make: PageLines) -> None:
        super().__init__(ui)
        self.title = title
        self.make = make
        self.focus_target = self.page = Page(lambda width: self.attempt(lambda: self.make(width)) or [])

    def compose(self) -> ComposeResult:
        yield self.page

    def redraw(self) -> None:
        self.page.redraw()

    def selection(self) -> str:
        return "\n".join(line.plain.rstrip() for line in self.make(TEXT_WIDTH))
