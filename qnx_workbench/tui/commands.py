"""From a key or a click to what it does."""

import time
from collections.abc import Coroutine
from functools import partial

from qnx_workbench.tui.appearance import Appearance
from qnx_workbench.tui.card import RequestCard
from qnx_workbench.tui.flows import host, steering
from qnx_workbench.tui.flows.discovery import open_help, open_palette
from qnx_workbench.tui.flows.launching import Launcher
from qnx_workbench.tui.keys import ACTIONS
from qnx_workbench.tui.kit.layout import PANELS
from qnx_workbench.tui.panels.frames import Panels
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.views.view import Handler

_SAVED_AS = {"crashes": "crash.md", "agent": "calls.jsonl"}
_FAR = 10**9


class Commands:
    def __init__(self, desk: ScreenState, panels: Panels, card: RequestCard, appearance: Appearance) -> None:
        self._desk = desk
        self._panels = panels
        self._card = card
        self._appearance = appearance
        self._launcher = Launcher(desk)

    def available(self) -> dict[str, Handler]:
        """What can be done now. Of two actions on one key, the earlier wins."""
        desk = self._desk
        if desk.reviewing:
            return (
                self._card.actions()
                | self._navigation()
                | {
                    "pause": partial(steering.toggle_pause, desk),
                    "stop_all": partial(steering.stop_all, desk),
                }
            )
        first: dict[str, Handler] = {"review": self._review} if self._card.request else {}
        own, launching = self._of_panel(desk.focus), self._launcher.actions()
        if "cancel" in own:
            # In the Agent panel, that key is for the selected call.
            launching.pop("stop", None)
        first |= self._replay() | {name: launching[name] for name in ("stop", "run") if name in launching}
        return first | own | launching | self._steering() | self._navigation()

    def _of_panel(self, panel: str) -> dict[str, Handler]:
        desk, view = self._desk, self._panels.view(panel)
        try:
            actions = view.actions()
        except Exception as error:
            # The keys that lead out of a broken panel must go on working.
            if not desk.toasts:
                desk.complain(error)
            return {"back": self._back}
        if desk.opened.get(panel) or desk.zoomed:
            actions.setdefault("back", self._back)
        if view.bounds():
            name = _SAVED_AS.get(panel) if view is self._panels.root(panel) else None
            actions["copy"] = lambda: host.copy(desk, view.selection())
            actions["save"] = lambda: host.save(desk, name or f"{panel}.txt", view.contents())
        return actions

    def _steering(self) -> dict[str, Handler]:
        desk, view = self._desk, self._panels.view(self._desk.focus)
        if not desk.live:
            return {}
        target = view.selection_target() if desk.focus == "targets" else desk.target
        return {
            "pause": partial(steering.toggle_pause, desk),
            "stop_all": partial(steering.stop_all, desk),
            "note": lambda: steering.leave_note(desk, view.attachment(), view.selection_target()),
            "level": partial(steering.set_level, desk, target),
            "take": partial(steering.toggle_taken, desk, target),
            "grants": partial(steering.review_grants, desk),
            "follow_agent": partial(steering.toggle_following, desk),
            "clients": partial(steering.show_clients, desk),
        }

    def _replay(self) -> dict[str, Handler]:
        if self._desk.replay_position is None:
            return {}
        steps = {"step_back": -1, "step_on": 1, "step_first": -_FAR, "step_last": _FAR}
        return {name: partial(self._desk.step_replay, calls) for name, calls in steps.items()}

    def _navigation(self) -> dict[str, Handler]:
        desk = self._desk
        actions: dict[str, Handler] = {f"show_{panel}": partial(self._go, panel) for panel in PANELS}
        actions |= {
            f"show_{tab}": partial(self._go, "output", tab) for tab in ("run", "build", "faults", "console")
        }
        return actions | {
            "next_panel": partial(self._cycle, 1),
            "previous_panel": partial(self._cycle, -1),
            "zoom": self._zoom,
            "theme": self._appearance.choose,
            "palette": lambda: open_palette(desk, self._everything(), self._perform_anywhere),
            "help": lambda: open_help(desk, list(self.available())),
            "quit": partial(steering.quit_screen, desk),
        }

    def _everything(self) -> list[str]:
        """What the palette offers: the actions of this panel, then those of the others."""
        return list(
            dict.fromkeys([*self.available(), *(name for each in PANELS for name in self._of_panel(each))])
        )

    def _perform_anywhere(self, name: str) -> None:
        if name not in self.available():
            self._desk.show(next((each for each in PANELS if name in self._of_panel(each)), self._desk.focus))
        self.perform(name)

    def _go(self, panel: str, tab: str | None = None) -> None:
        self._desk.touched_at = time.monotonic()
        self._desk.show(panel, tab)

    def _cycle(self, by: int) -> None:
        self._go(PANELS[(PANELS.index(self._desk.focus) + by) % len(PANELS)])

    def _zoom(self) -> None:
        self._desk.zoomed = not self._desk.zoomed

    def _back(self) -> None:
        if opened := self._desk.opened.get(self._desk.focus):
            opened.pop()
        else:
            self._desk.zoomed = False

    def _review(self) -> None:
        self._desk.reviewing = True

    def perform(self, name: str) -> None:
        desk = self._desk
        if (handler := self.available().get(name)) is None:
            return
        if name in ACTIONS and (reason := desk.why_not(ACTIONS[name].needs)):
            desk.say(reason, "warning")
            return
        if not desk.reviewing and name in self._of_panel(desk.focus):
            desk.touched_at = time.monotonic()
        moving = name in ACTIONS and ACTIONS[name].group == "Moving" and name != "back"
        desk.changed(desk.focus if moving else None)
        if isinstance(work := handler(), Coroutine):
            desk.start(work)

    def press(self, key: str) -> None:
        desk = self._desk
        if desk.dialogs:
            dialog = desk.dialogs[-1]
            if key in ("escape", "ctrl+c", "ctrl+q") and not dialog.takes_every_key:
                dialog.finish(None)
            else:
                dialog.press(key)
            desk.changed(desk.focus if dialog.inline else "dialog")
        elif key == "escape" and desk.toasts and not desk.reviewing and "back" not in self.available():
            desk.toasts = []
        elif name := desk.keymap.find(key, self.available()):
            self.perform(name)
        elif key == "a" and not desk.reviewing:
            desk.say("No request is waiting.")

    def paste(self, text: str) -> None:
        """Pasted text is never taken for keys."""
        if self._desk.dialogs:
            self._desk.dialogs[-1].paste(text)
            self._desk.changed(None)

    def click(self, area: str, y: int, action: str | None, double: bool) -> None:
        desk = self._desk
        desk.changed(None)
        if action and action.startswith("key:"):
            self.press(action.removeprefix("key:"))
        elif area == "toast":
            desk.toasts = []
        elif desk.dialogs:
            if area == "dialog":
                desk.dialogs[-1].click(y - 1)
        elif area == "card" and not desk.reviewing:
            self.perform("review")
        elif area in PANELS:
            self._go(area)
            self._panels.view(area).click(y - 1)
            if action or double:
                self.perform(action or desk.keymap.find("enter", self._of_panel(area)) or "")
        # The second half of a double click would land on a button that the first has just put there.
        elif action and not double:
            self.perform(action)

    def wheel(self, area: str, rows: int) -> None:
        if area == "dialog" and self._desk.dialogs:
            self._desk.dialogs[-1].press("down" if rows > 0 else "up")
        elif area == "card":
            self._card.scroll(rows)
        elif area in PANELS:
            self._panels.view(area).move(rows)
        self._desk.changed(area)
