"""The screen under the dialogs: it draws its parts from the state, and gives one of them the keys."""

from collections.abc import Iterator

from textual.app import ComposeResult
from textual.screen import Screen
from textual.widget import Widget

from qnx_workbench.tui.panels.registry import PANELS
from qnx_workbench.tui.screen.body import Body
from qnx_workbench.tui.screen.card import RequestCard
from qnx_workbench.tui.screen.footer import KeyFooter
from qnx_workbench.tui.screen.frames import Changed, Frames
from qnx_workbench.tui.screen.header import header_line
from qnx_workbench.tui.screen.sizes import announce_sizes
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import BLANK, joined, paragraph, styled
from qnx_workbench.tui.views.sampling import Sampling
from qnx_workbench.tui.widgets.bars import Bar
from qnx_workbench.tui.widgets.caption import Caption
from qnx_workbench.tui.widgets.tab_row import TabRow

LEAST_SIZE = (60, 16)


class PanelScreen(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = ""

    def __init__(self, ui: ScreenState, banner: str | None) -> None:
        super().__init__()
        self.ui = ui
        self.sampling = Sampling(ui)
        self.panels = {panel.NAME: panel(ui, self.sampling, number) for number, panel in enumerate(PANELS, 1)}
        self.card = RequestCard(ui)
        self.frames = Frames(self._draw)
        self._banner = banner
        self._header = Caption("header")
        self._tabs = TabRow({name: panel.label for name, panel in self.panels.items()}, ui.show)
        self._body = Body(ui, list(self.panels.values()), self.card)
        self._footer = KeyFooter(ui)
        self._bar: Bar | None = None
        self._keys_shown_for: object = None
        self._were_collapsed: dict[str, object] = {}
        ui.on_changed = self.frames.changed

    def compose(self) -> ComposeResult:
        self._body.rearrange()
        return [self._header, *([] if self.ui.in_grid else [self._tabs]), self._body, self._footer]

    def on_mount(self) -> None:
        announce_sizes(self)
        self.frames.start()

    def fill(self) -> None:
        """Mounts what the first paint did not need."""
        for panel in self.panels.values():
            panel.fill()
        if not self._tabs.is_attached:
            self.ui.pending.append(self.mount(self._tabs, after=self._header))

    def on_unmount(self) -> None:
        self.frames.stop()

    def on_resize(self) -> None:
        self.ui.changed(None)
        self.frames.draw_now()

    def on_screen_suspend(self) -> None:
        self.card.note_whether_seen(False)

    def on_text_selected(self) -> None:
        self.ui.changed(None)

    def on_screen_resume(self) -> None:
        self.ui.changed(None)

    def on_descendant_blur(self) -> None:
        # Textual moves the focus by itself, as on a click or when a widget is hidden.
        self.ui.changed("focus")

    def conditions(self) -> dict[str, object]:
        """Says, for each of its own actions that applies only at times, whether it does now."""
        return {}

    def _draw(self, changed: Changed) -> Iterator[str]:
        """Draws what changed, and yields the parts that show a clock."""
        ui = self.ui
        if not ui.app.is_running:
            return
        try:
            # The card stays as it was while nothing is painted, so that no key answers an unseen one.
            if ui.terminal.is_showing:
                self.card.catch_up()
            for panel in self.panels.values():
                panel.catch_up()
            self._body.rearrange()
            for name, panel in self.panels.items():
                if panel.display and ui.welcome:
                    # A saved file is there before the first paint, and need not wait for the hidden panels.
                    panel.fill()
                look = panel.has_class("-collapsed"), panel.display
                if panel.display and (changed & {None, name} or look != self._were_collapsed.get(name)):
                    panel.redraw(collapsed=look[0])
                self._were_collapsed[name] = look
            self._draw_bars()
            self.card.note_whether_seen(self._body.display and self.is_active and ui.terminal.is_showing)
            self._give_keys()
        except Exception as error:
            ui.complain(error)
        yield from (
            name
            for name, panel in self.panels.items()
            if panel.display and panel.view.attempt(panel.view.ticks)
        )
        yield from ["card"] if self.card.request else []

    def _draw_bars(self) -> None:
        ui, (width, height) = self.ui, self.app.size
        is_too_small = width < LEAST_SIZE[0] or height < LEAST_SIZE[1]
        self._body.display = not is_too_small
        self._tabs.display = not is_too_small and not ui.in_grid
        self._footer.display = not is_too_small and ui.bar is None
        if is_too_small:
            need = "qnx-workbench needs at least {}x{}.".format(*LEAST_SIZE)
            self._header.show(paragraph(f"The terminal is {width}x{height}. {need}", width - 2))
        else:
            self._header.show([header_line(ui, self.sampling, self.card.count, self._banner, width - 2)])
        if self._tabs.display:
            self._draw_tabs(width)
        if ui.bar is not self._bar:
            if self._bar:
                self._bar.remove()
            if ui.bar:
                ui.pending.append(self.mount(ui.bar))
            self._bar = ui.bar

    def _draw_tabs(self, width: int) -> None:
        """Shows every panel's tab. Where they would not fit, they stand closer, and then lose letters."""
        focus = self.ui.focus
        badges = {name: panel.root.attempt(panel.root.badge) or BLANK for name, panel in self.panels.items()}
        for letters in (None, len("1 Tar"), len("1")):
            labels = {
                name: joined([styled(panel.label[:letters]), badges[name]], " ")
                for name, panel in self.panels.items()
            } | {focus: styled(self.panels[focus].label)}
            if (needed := sum(label.cell_length + 1 for label in labels.values())) <= width:
                break
        self._tabs.set_class(needed + len(labels) > width, "-close")
        self._tabs.present(focus, labels)

    @property
    def focus_target(self) -> Widget:
        if bar := self.ui.bar:
            return bar.focus_target
        return self.card.page if self.ui.reviewing else self.panels[self.ui.focus].focus_target

    def _give_keys(self) -> None:
        ui, panel, target = self.ui, self.panels[self.ui.focus], self.focus_target
        if target.is_mounted:
            self.set_focus(target, scroll_visible=False)
        own = [panel.check_action(name, ()) for name in ("back", "copy")]
        conditions = (panel.view.attempt(panel.view.conditions) or {}, self.conditions())
        shown_for = (
            self.focused,
            own,
            [[bool(met) for met in some.values()] for some in conditions],
            ui.welcome,
            self.app.size,
            self.card.request and self.card.request.id,
            self.card.count,
        )
        if shown_for != self._keys_shown_for:
            self._keys_shown_for = shown_for
            self.refresh_bindings()
