"""Textual's footer, with only the keys that this screen can use and that fit whole."""

from typing import Any

from textual.app import ComposeResult
from textual.screen import Screen
from textual.widgets import Footer, Static
from textual.widgets._footer import FooterKey

from qnx_workbench.tui.screen_state import ScreenState

_FIRST = ("review", "step_back", "step_on", "stop", "run", "read_summary")
_ALWAYS = ("palette", "help", "quit")
_WIDTH_FOR_ALL_OF_THOSE = 100


class KeyFooter(Footer):
    def __init__(self, ui: ScreenState) -> None:
        super().__init__(show_command_palette=False, compact=True)
        self._ui = ui
        self._chosen: list[tuple[str, str]] = []

    def _choose(self) -> list[tuple[str, str]]:
        """Returns the actions to show, each with its key."""
        ui, width = self._ui, self.app.size.width
        usable: dict[str, str] = {}
        for key, (_, binding, _, _) in self.screen.active_bindings.items():
            action = ui.keymap.actions.get(binding.id or "")
            if action and action.show and ui.key(action.name) and not ui.why_not(action.needs):
                usable.setdefault(action.name, key)
        always = [name for name in _ALWAYS[width < _WIDTH_FOR_ALL_OF_THOSE :] if name in usable]
        others = sorted((name for name in usable if name not in _ALWAYS), key=lambda name: name not in _FIRST)
        chosen = []
        for name in (*always, *others):
            if (width := width - len(f"{ui.key(name)} {ui.keymap.actions[name].description}  ")) < 2:
                break
            chosen.append((name, usable[name]))
        return chosen

    def bindings_changed(self, screen: Screen[Any]) -> None:
        # Making the keys' widgets is slow, and the bindings are often the same.
        if self.is_attached and self._ui.bar is None and (chosen := self._choose()) != self._chosen:
            self._chosen = chosen
            self.call_after_refresh(self.recompose)

    def compose(self) -> ComposeResult:
        keys = {
            name: FooterKey(key, self._ui.key(name), self._ui.keymap.actions[name].description, name)
            for name, key in self._chosen
        }
        always = [keys.pop(name) for name in _ALWAYS if name in keys]
        return [*keys.values(), Static(classes="gap"), *always]
