"""From a key or a click to what it does."""

import time
from collections.abc import Coroutine
from functools import partial

from qnx_workbench.tui.appearance import Appearance
from qnx_workbench.tui.card import RequestCard
from qnx_workbench.tui.flows import host, steering
from qnx_workbench.tui.flows.discovery import open_help, open_palette
from qnx_workbench.tui.flows.launching import Launcher
from qnx_workbench.tui.keys import ACTIONS, MOVING
from qnx_workbench.tui.kit.layout import PANELS, TABS, Area, Panel, Tab
from qnx_workbench.tui.kit.view import Handler, neighbour
from qnx_workbench.tui.panels.frames import Panels
from qnx_workbench.tui.screen_state import ScreenState

_SAVED_AS = {"crashes": "crash.md", "agent": "calls.jsonl"}
_REPLAY_STEPS = {"step_back": -1, "step_on": 1, "step_first": -(10**9), "step_last": 10**9}


class Commands:
    """Gathers the actions that apply now, and performs the one that a key or a click names."""

    def __init__(self, ui: ScreenState, panels: Panels, card: RequestCard, appearance: Appearance) -> None:
        self._ui = ui
        self._panels = panels
        self._card = card
        self._appearance = appearance
        self._launcher = Launcher(ui)

    def available(self) -> dict[str, Handler]:
        """Returns what can be done now. Of two actions on one key, the earlier wins."""
        ui = self._ui
        if ui.reviewing:
            return self._card.actions() | self._navigation() | self._halting()
        first: dict[str, Handler] = {"review": self._review} if self._card.request else {}
        own, launching = self._of_panel(ui.focus), self._launcher.actions()
        if "cancel" in own:
            # In the Agent panel, that key is for the selected call.
            launching.pop("stop", None)
        if ui.replay:
            first |= {name: partial(ui.replay.step, calls) for name, calls in _REPLAY_STEPS.items()}
        first |= {name: launching[name] for name in ("stop", "run") if name in launching}
        return first | own | launching | self._steering() | self._navigation()

    def _halting(self) -> dict[str, Handler]:
        ui = self._ui
        return {"pause": partial(steering.toggle_pause, ui), "stop_all": partial(steering.stop_all, ui)}

    def _of_panel(self, panel: Panel) -> dict[str, Handler]:
        ui, view = self._ui, self._panels.view(panel)
        try:
            actions = view.actions()
        except Exception as error:
            # The keys that lead out of a broken panel must go on working.
            if not ui.toasts:
                ui.complain(error)
            return {"back": self._back}
        if ui.opened.get(panel) or ui.zoomed:
            actions.setdefault("back", self._back)
        if view.bounds():
            name = _SAVED_AS.get(panel) if view is self._panels.root(panel) else None
            actions["copy"] = lambda: host.copy(ui, view.selection())
            actions["save"] = lambda: host.save(ui, name or f"{panel}.txt", view.contents())
        return actions

    def _steering(self) -> dict[str, Handler]:
        ui, view = self._ui, self._panels.view(self._ui.focus)
        if not ui.live:
            return {}
        target = view.selection_target() if ui.focus == "targets" else ui.target
        return self._halting() | {
            "note": lambda: steering.leave_note(ui, view.attachment(), view.selection_target()),
            "level": partial(steering.set_level, ui, target),
            "take": partial(steering.toggle_taken, ui, target),
            "grants": partial(steering.review_grants, ui),
            "follow_agent": partial(steering.toggle_following, ui),
            "clients": partial(steering.show_clients, ui),
        }

    def _navigation(self) -> dict[str, Handler]:
        ui = self._ui
        actions: dict[str, Handler] = {f"show_{panel}": partial(self._go, panel) for panel in PANELS}
        actions |= {f"show_{tab}": partial(self._go, "output", tab) for tab in TABS}
        return actions | {
            "next_panel": partial(self._go, neighbour(PANELS, ui.focus, 1)),
            "previous_panel": partial(self._go, neighbour(PANELS, ui.focus, -1)),
            "zoom": self._zoom,
            "theme": self._appearance.choose,
            "palette": lambda: open_palette(ui, self._everything(), self._perform_anywhere),
            "help": lambda: open_help(ui, list(self.available())),
            "quit": partial(steering.quit_screen, ui),
        }

    def _everything(self) -> list[str]:
        """Returns what the palette offers: the actions of this panel, then those of the others."""
        others = (name for panel in PANELS for name in self._of_panel(panel))
        return list(dict.fromkeys([*self.available(), *others]))

    def _perform_anywhere(self, name: str) -> None:
        if name not in self.available():
            self._ui.show(next((panel for panel in PANELS if name in self._of_panel(panel)), self._ui.focus))
        self.perform(name)

    def _go(self, panel: Panel, tab: Tab | None = None) -> None:
        self._ui.touched_at = time.monotonic()
        self._ui.show(panel, tab)

    def _zoom(self) -> None:
        self._ui.zoomed = not self._ui.zoomed

    def _back(self) -> None:
        if opened := self._ui.opened.get(self._ui.focus):
            opened.pop()
        else:
            self._ui.zoomed = False

    def _review(self) -> None:
        self._ui.reviewing = True

    def perform(self, name: str) -> None:
        ui = self._ui
        if (handler := self.available().get(name)) is None:
            return
        if name in ACTIONS and (reason := ui.why_not(ACTIONS[name].needs)):
            ui.say(reason, "warning")
            return
        if not ui.reviewing and name in self._of_panel(ui.focus):
            ui.touched_at = time.monotonic()
        moving = name in ACTIONS and ACTIONS[name].group == MOVING and name != "back"
        ui.changed(ui.focus if moving else None)
        if isinstance(work := handler(), Coroutine):
            ui.start(work)

    def press(self, key: str) -> None:
        ui = self._ui
        if ui.dialogs:
            dialog = ui.dialogs[-1]
            if key in ("escape", "ctrl+c", "ctrl+q") and not dialog.takes_every_key:
                dialog.finish(None)
            else:
                dialog.press(key)
            ui.changed(ui.focus if dialog.inline else "dialog")
        elif key == "escape" and ui.toasts and not ui.reviewing and "back" not in self.available():
            ui.toasts = []
        elif name := ui.keymap.find(key, self.available()):
            self.perform(name)
        elif key == "a" and not ui.reviewing:
            ui.say("No request is waiting.")

    def paste(self, text: str) -> None:
        """Gives pasted text to the open dialog. It is never taken for keys."""
        if self._ui.dialogs:
            self._ui.dialogs[-1].paste(text)
            self._ui.changed(None)

    def click(self, area: Area, y: int, action: str | None, double: bool) -> None:
        ui = self._ui
        ui.changed(None)
        if action and action.startswith("key:"):
            self.press(action.removeprefix("key:"))
        elif area == "toast":
            ui.toasts = []
        elif ui.dialogs:
            if area == "dialog":
                ui.dialogs[-1].click(y - 1)
        elif area == "card" and not ui.reviewing:
            self.perform("review")
        elif area in PANELS:
            self._go(area)
            self._panels.view(area).click(y - 1)
            if action or double:
                self.perform(action or ui.keymap.find("enter", self._of_panel(area)) or "")
        # The second half of a double click would land on a button that the first has just put there.
        elif action and not double:
            self.perform(action)

    def wheel(self, area: Area, rows: int) -> None:
        if area == "dialog" and self._ui.dialogs:
            self._ui.dialogs[-1].press("down" if rows > 0 else "up")
        elif area == "card":
            self._card.scroll(rows)
        elif area in PANELS:
            self._panels.view(area).move(rows)
        self._ui.changed(area)
