"""The base of panels: a border around one view, with the views that were entered from it on top."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal

from textual import events
from textual.content import Content
from textual.widget import Widget

from qnx_workbench.tui import outside
from qnx_workbench.tui.keys import LISTS, MOVING
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import BLANK, joined, styled
from qnx_workbench.tui.views.sampling import Sampling
from qnx_workbench.tui.views.view import View
from qnx_workbench.tui.widgets.framed import Framed


class Panel(Framed, can_focus=True):
    """A subclass names itself, makes its views, and is listed in `registry.py`."""

    NAME: ClassVar[str]
    PLACE: ClassVar[Literal["top", "main", "side"]] = "main"
    """Its part of the grid: the first row, a row of its own under that, or the column on the right."""
    HELP: ClassVar[str]
    VIEWS: ClassVar[tuple[type[View], ...]]
    """The classes of what it can show, whose keys go into the help and the reference."""
    BINDINGS: ClassVar = [
        MOVING.key("back", "escape", "Back", "Come out, or clear the filter", fixed=True),
        LISTS.key("filter", "/", "Filter", "Filter as you type: text or a regular expression; ! inverts"),
        LISTS.key("copy", "c", "Copy", "Copy the selected text or row, or a crash as Markdown"),
        LISTS.key("save", "ctrl+s", "", "Save what the panel shows to a file", "host"),
    ]

    def __init__(self, ui: ScreenState, sampling: Sampling, number: int) -> None:
        super().__init__(id=self.NAME)
        self.ui = ui
        self.label = f"{number} {self.NAME.title()}"
        self.roots = self.make_views(sampling)
        self._pages: list[View] = []
        for view in self.roots:
            view.panel = self.NAME

    def make_views(self, sampling: Sampling) -> Sequence[View]:
        raise NotImplementedError

    def why_empty(self) -> str | None:
        """Returns a few words if it has nothing to show, and so can collapse to its title."""
        return None

    @property
    def root(self) -> View:
        return self.roots[0]

    @property
    def view(self) -> View:
        return self._pages[-1] if self._pages else self.root

    @property
    def is_empty(self) -> bool:
        return not self._pages and not self.failure and self.why_empty() is not None

    @property
    def failure(self) -> str | None:
        return self.view.failure

    @property
    def focus_target(self) -> Widget:
        return self if self.failure else self.view.focus_target

    def parts(self) -> Sequence[Widget]:
        return self.roots

    def fill(self) -> None:
        """Mounts its widgets if it has not yet. The first paint does not wait for them, as they are empty."""
        if not self.children:
            self.ui.pending.append(self.mount_all(self.parts()))

    def _views(self) -> Iterator[View]:
        yield from (*self.roots, *self._pages)

    def catch_up(self) -> None:
        """Mounts the views that were entered, removes those that were left, and lets each catch up."""
        wanted = [page for page in self.ui.opened.get(self.NAME, ()) if isinstance(page, View)]
        if wanted != self._pages:
            self.fill()
            self.remove_children([page for page in self._pages if page not in wanted])
            for page in wanted:
                if page not in self._pages:
                    page.panel = self.NAME
                    self.ui.pending.append(self.mount(page))
            self._pages = wanted
        for view in self._views():
            # Its keys must mean the rows that are shown, and those stand still under a selection.
            if not view.is_selected_in:
                view.attempt(view.catch_up)
            view.display = view is self.view and not view.failure
        self.set_class(bool(self._pages), "-entered")

    def redraw(self, *, collapsed: bool) -> None:
        view = self.view
        title = joined([styled(self.label, "bold"), *(styled(page.title) for page in self._pages)], " ▸ ")
        status, note = styled(self.why_empty() or "", "$muted"), BLANK
        if not collapsed:
            view.attempt(view.redraw)
            status, note = view.attempt(lambda: (view.status(), view.note())) or (BLANK, BLANK)
            status = styled("HELD while text is selected", "$warning bold") if view.is_selected_in else status
        self.label_border(joined([title, status]).pad_left(collapsed).pad_right(collapsed), note)

    def render(self) -> Content:
        """Returns what shows in place of a view that is not there yet, or has failed."""
        if not self.failure:
            return BLANK if self.children else styled("Starting…", "$muted")
        advice = "The workbench goes on, and Esc tries again. Please report this, with its log."
        return joined(
            [styled(f"This panel failed: {self.failure}", "$error"), styled(advice, "$muted")], "\n"
        )

    def on_mouse_down(self, event: events.MouseDown) -> None:
        # A click gives a panel the keys but not the room, or rows would move away under the mouse.
        self.ui.in_use = self.NAME if self.has_class("-collapsed") else self.ui.in_use
        if self.ui.bar is None:
            self.ui.focus, self.ui.reviewing = self.NAME, False
        self.ui.changed(None)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        view = self.view
        if action == "back":
            return bool(self.failure or self._pages or self.ui.zoomed or view.attempt(view.can_undo))
        if action == "filter":
            return view.can_filter and not self.failure
        return action not in ("copy", "save") or bool(
            self.screen.selections or view.attempt(view.has_contents)
        )

    def action_back(self) -> None:
        if self.view.attempt(self.view.can_undo):
            self.view.undo()
        elif self._pages:
            self.ui.opened[self.NAME].pop()
        elif self.failure:
            self.view.failure = None
        else:
            self.ui.zoomed = False

    def action_filter(self) -> None:
        self.ui.start(self.view.ask_filter())

    def action_copy(self) -> None:
        outside.copy(self.ui, self.screen.get_selected_text() or self.view.selection())

    def action_save(self) -> None:
        self.ui.start(outside.save(self.ui, self.view.saved_as or f"{self.NAME}.txt", self.view.contents()))
