"""The application: it wires the parts together, and owns the terminal."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rich.console import RenderableType
from textual import events
from textual.app import App, ComposeResult
from textual.driver import Driver
from textual.screen import Screen

from qnx_workbench.host.configuration import Configuration, load_configuration
from qnx_workbench.host.locations import Locations
from qnx_workbench.host.tasks import within
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.session.clients.client import Client
from qnx_workbench.tui.appearance import Appearance
from qnx_workbench.tui.card import RequestCard
from qnx_workbench.tui.commands import Commands
from qnx_workbench.tui.following import take_update
from qnx_workbench.tui.keys import Keymap
from qnx_workbench.tui.kit.canvas import Canvas
from qnx_workbench.tui.kit.driver import TerminalDriver
from qnx_workbench.tui.kit.layout import AREAS
from qnx_workbench.tui.kit.themes import Styles, default_theme
from qnx_workbench.tui.painter import Painter
from qnx_workbench.tui.panels.frames import Panels
from qnx_workbench.tui.screen_state import ScreenState

_EDITOR_GRACE_S = 2


class WorkbenchApp(App[None], inherit_bindings=False):
    """Gives the terminal's keys to `Commands`, and its canvases to `Painter`."""

    TITLE = "qnx-workbench"
    CSS = "Screen { overflow: hidden; }"
    # Textual's own palette offers screenshots, which write files, and parses its entries as markup.
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False

    def __init__(
        self, client: Client, configuration: Configuration, themes: Path, banner: str | None = None
    ) -> None:
        super().__init__(ansi_color=True)
        self.ui = ui = ScreenState(client, Keymap(configuration.keys), self)
        colours = Styles(default_theme(), colour=not os.environ.get("NO_COLOR"))
        self.panels, card = Panels(ui), RequestCard(ui)
        self._theme_name = configuration.theme
        self._appearance = Appearance(ui, colours, themes, self._repaint)
        self.commands = commands = Commands(ui, self.panels, card, self._appearance)
        clicked, wheeled = partial(self._handle, commands.click), partial(self._handle, commands.wheel)
        self.canvases = {area: Canvas(area, colours, clicked, wheeled) for area in AREAS}
        self.painter = Painter(ui, self.panels, card, self.canvases, commands.available, banner)
        ui.on_changed = self.painter.changed
        self._card = card
        self._missed_a_frame = False
        self.failure: WorkbenchError | None = None

    def get_driver_class(self) -> type[Driver]:
        usual = super().get_driver_class()
        return TerminalDriver if issubclass(TerminalDriver, usual) else usual

    def compose(self) -> ComposeResult:
        yield from self.canvases.values()

    def on_mount(self) -> None:
        if self._theme_name:
            self._appearance.use(self._theme_name)
        if isinstance(driver := self._driver, TerminalDriver):
            self.painter.must_wait = lambda: driver.is_behind
            driver.on_caught_up = self._catch_up
        self.announce(0, ring=False)
        self.painter.resize(*self.size)
        if self.ui.client.may_start_workbench:
            self.call_after_refresh(self._begin)
        else:
            self._begin()

    def _begin(self) -> None:
        self.ui.start(self._attend())

    def on_resize(self, event: events.Resize) -> None:
        self.painter.resize(*event.size)

    async def on_unmount(self) -> None:
        self.painter.stopped = True
        await self.ui.tasks.aclose()

    async def on_event(self, event: events.Event) -> None:
        # Keys are taken here, before any queue, so that each meets the screen that the one before left.
        if isinstance(event, events.Key):
            printable = event.is_printable and event.key != "space"
            self._handle(self.commands.press, event.character if printable else event.key)
            await self._let_flows_start()
        elif isinstance(event, events.Paste):
            self._handle(self.commands.paste, event.text)
        else:
            await super().on_event(event)

    async def _let_flows_start(self) -> None:
        await asyncio.sleep(0)
        if self.ui.dialogs and self.ui.dialogs[-1].answer.done():
            await asyncio.sleep(0)
        self.painter.paint()

    def _handle(self, command: Callable[..., None], *arguments: object) -> None:
        try:
            command(*arguments)
        except Exception as error:
            self.ui.complain(error)

    async def _attend(self) -> None:
        ui = self.ui
        ui.start(self._appearance.reload_on_save())
        try:
            ui.client = await ui.client.reach()
            ui.welcome = await ui.client.connect()
        except WorkbenchError as error:
            # The command line reports it, once the terminal is its own again.
            self.failure = error
            self.exit()
            return
        for notice in (*ui.welcome.notices, *ui.keymap.problems):
            ui.say(notice, "warning")
        try:
            async for update in ui.client.updates():
                take_update(ui, update)
        except WorkbenchError as error:
            ui.lost = error.problem
            raise

    def _repaint(self) -> None:
        for canvas in self.canvases.values():
            canvas.refresh()

    def _display(self, screen: Screen[object], renderable: RenderableType | None) -> None:
        # Textual also paints of its own accord, as after a resize, and has no public way to hold that back.
        if renderable is not None and self.painter.must_wait():
            self._missed_a_frame, renderable = True, None
        super()._display(screen, renderable)

    def _catch_up(self) -> None:
        if self._missed_a_frame and not self.painter.stopped:
            self._missed_a_frame = False
            self.refresh()
        self.painter.paint()

    def _write(self, sequence: str) -> None:
        # Textual has no public way to set the window's title.
        if self._driver and not self.painter.stopped:
            self._driver.write(sequence)

    def announce(self, waiting: int, *, ring: bool) -> None:
        count = f"({waiting}) " if waiting else ""
        self._write(f"\x1b]2;{count}{self.TITLE}\x1b\\" + ("\a" if ring else ""))

    async def lend_to(self, argv: list[str]) -> None:
        if isinstance(self._driver, TerminalDriver) and not await self._driver.is_reading():
            raise WorkbenchError("timeout", "The terminal is behind with its output.", "Try again.")
        failure: OSError | None = None
        loop = asyncio.get_running_loop()
        # Ctrl+C is for the program that has the terminal.
        loop.add_signal_handler(signal.SIGINT, lambda: None)
        self.painter.stopped = True
        # The loop runs on meanwhile, for the agents, so nothing may be painted.
        with self.batch_update(), self.suspend():
            try:
                await _run_on_terminal(argv)
            except OSError as error:
                # Textual takes the terminal back only if this block ends without one.
                failure = error
        loop.add_signal_handler(signal.SIGINT, self.exit)
        self.painter.stopped = False
        self.announce(self._card.count, ring=False)
        self.ui.changed(None)
        if failure:
            raise failure


async def _run_on_terminal(argv: list[str]) -> None:
    process = await asyncio.create_subprocess_exec(*argv)
    try:
        await process.wait()
    except asyncio.CancelledError:
        # Left behind, it would fight the shell for the terminal.
        with contextlib.suppress(ProcessLookupError, TimeoutError):
            process.terminate()
            await within(process.wait(), _EDITOR_GRACE_S)
        raise


async def run_screen(client: Client, *, mouse: bool = True, banner: str | None = None) -> None:
    """Paints, connects the client, and returns when the person quits. The client stays open."""
    folder = Locations.find(Path.cwd(), os.environ).config
    configuration = load_configuration(folder / "config.toml")
    app = WorkbenchApp(client, configuration, folder / "themes", banner)
    loop = asyncio.get_running_loop()
    endings = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
    for ending in endings:
        loop.add_signal_handler(ending, app.exit)
    try:
        await app.run_async(mouse=mouse and configuration.mouse)
    finally:
        for ending in endings:
            loop.remove_signal_handler(ending)
    if app.failure:
        raise app.failure
