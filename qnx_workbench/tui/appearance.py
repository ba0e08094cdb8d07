"""The theme in force: chosen by the person, and read again whenever its file is saved."""

import asyncio
from pathlib import Path

from textual.app import App

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.tui.dialogs.picker import Option, Picker
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.themes import DEFAULT_THEME, default_theme, load_theme, theme_files

_CHECK_S = 1


class Appearance:
    def __init__(self, ui: ScreenState, folder: Path, name: str | None) -> None:
        """Sets the first theme before the stylesheet is read, since a change of theme reads it again."""
        self._ui = ui
        self._folder = folder
        self._name = name or DEFAULT_THEME
        self._saved = self._stamp()
        try:
            theme = load_theme(self._name, folder).for_textual()
        except WorkbenchError:
            # It is read again, and explained, once there is a screen.
            theme, self._saved = default_theme().for_textual(), (-1, -1)
        ui.app.register_theme(theme)
        ui.app.set_reactive(App.theme, theme.name)
        ui.app.stylesheet.set_variables(ui.app.get_css_variables())

    def use(self, name: str) -> None:
        """Switches to a theme. A bad file is explained, and the colours stay as they are."""
        self._name = name
        self._saved = self._stamp()
        try:
            self._ui.app.register_theme(load_theme(name, self._folder).for_textual())
        except WorkbenchError as error:
            self._ui.complain(error)
        else:
            # Setting a theme that is in force would not load its new colours.
            self._ui.app.set_reactive(App.theme, name)
            self._ui.app.mutate_reactive(App.theme)

    async def choose(self) -> None:
        names = list(theme_files(self._folder))
        start = names.index(self._name) if self._name in names else 0
        about = 'To keep one, write theme = "NAME" in config.toml.'
        options = [Option(name, name) for name in names]
        if name := await self._ui.ask(Picker("Theme", options, about=about, start=start)):
            self.use(name)

    async def reload_on_save(self) -> None:
        # One stat a second costs less than a watcher's thread, and sees a folder that is made later.
        while True:
            if self._stamp() != self._saved:
                self.use(self._name)
            await asyncio.sleep(_CHECK_S)

    def _stamp(self) -> tuple[int, int] | None:
        try:
            found = (self._folder / f"{self._name}.toml").stat()
        except (OSError, ValueError):
            return None
        return found.st_mtime_ns, found.st_size
