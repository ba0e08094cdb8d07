"""The theme in force: chosen by the person, and read again whenever its file is saved."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.tui.dialogs.picker import Option, Picker
from qnx_workbench.tui.kit.themes import Styles, load_theme, theme_files
from qnx_workbench.tui.screen_state import ScreenState

_CHECK_S = 1


class Appearance:
    def __init__(self, ui: ScreenState, styles: Styles, folder: Path, repaint: Callable[[], None]) -> None:
        self._ui = ui
        self._styles = styles
        self._folder = folder
        self._repaint = repaint
        self._name = styles.theme.name
        self._saved = self._stamp()

    def use(self, name: str) -> None:
        """Switches to a theme. A bad file is explained, and the colours stay as they are."""
        self._name = name
        self._saved = self._stamp()
        try:
            self._styles.use(load_theme(name, self._folder))
        except WorkbenchError as error:
            self._ui.complain(error)
        self._repaint()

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
            await asyncio.sleep(_CHECK_S)
            if self._stamp() != self._saved:
                self.use(self._name)

    def _stamp(self) -> tuple[int, int] | None:
        try:
            found = (self._folder / f"{self._name}.toml").stat()
        except (OSError, ValueError):
            return None
        return found.st_mtime_ns, found.st_size
