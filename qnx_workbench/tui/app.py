"""The application: it wires the parts together, and owns the terminal."""

import asyncio
import contextlib
import contextvars
import os
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from rich.console import RenderableType
from textual import events
from textual.actions import ActionParseResult
from textual.app import App
from textual.dom import DOMNode
from textual.driver import Driver
from textual.filter import LineFilter
from textual.screen import Screen

from qnx_workbench.host.configuration import Configuration, load_configuration
from qnx_workbench.host.garbage import collect_in_short_pauses
from qnx_workbench.host.locations import Locations
from qnx_workbench.host.tasks import within
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.session.clients.client import Client
from qnx_workbench.tui.appearance import Appearance
from qnx_workbench.tui.driver import TerminalDriver
from qnx_workbench.tui.following import take_update
from qnx_workbench.tui.keys import MOVING, Keymap, actions_of
from qnx_workbench.tui.sanitising import Sanitising
from qnx_workbench.tui.screen.key_order import KeyOrder, Typed
from qnx_workbench.tui.screen.main_screen import MainScreen, every_action
from qnx_workbench.tui.screen.palette import Palette
from qnx_workbench.tui.screen_state import ScreenState

_EDITOR_GRACE_S = 2
_WAIT_FOR_ENTER = ["sh", "-c", "printf 'Press Enter to go back. '; read -r line"]


class WorkbenchApp(App[None], inherit_bindings=False):
    """Shows a client's session on the main screen, and keeps a failure of the screen from ending it."""

    TITLE = "qnx-workbench"
    CSS_PATH: ClassVar = ["workbench.tcss", "dialogs/dialogs.tcss"]
    # The main screen opens the palette, with the workbench's commands in place of Textual's.
    ENABLE_COMMAND_PALETTE = False

    def __init__(
        self, client: Client, configuration: Configuration, themes: Path, banner: str | None = None
    ) -> None:
        # With its ANSI colours, Textual obeys NO_COLOR by using the terminal's own, and not greys.
        super().__init__(ansi_color="NO_COLOR" in os.environ)
        self.animation_level = "none"
        self.ui = ui = ScreenState(self, self, client, Keymap(every_action(), configuration.keys))
        self.appearance = Appearance(ui, themes, configuration.theme)
        self.key_order = KeyOrder(ui, self._deliver, lambda: self.main.frames.draw_if_due())
        self.failure: WorkbenchError | None = None
        self.after_first_paint: Callable[[], None] = lambda: None
        self._banner = banner
        self._sanitising = Sanitising()
        self._clicked_at = 0.0
        self._is_lent = False
        self._missed_a_frame = False

    def get_driver_class(self) -> type[Driver]:
        usual = super().get_driver_class()
        return TerminalDriver if issubclass(TerminalDriver, usual) else usual

    def get_default_screen(self) -> MainScreen:
        self.ui.context = contextvars.copy_context()
        self.main = MainScreen(self.ui, self.appearance, self._banner)
        return self.main

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [self._sanitising, *super().get_line_filters()]

    def on_mount(self) -> None:
        self.set_keymap(self.ui.keymap.moved)
        if isinstance(self._driver, TerminalDriver):
            self._driver.on_caught_up = self._catch_up
        self.announce(0, ring=False)
        if not self.ui.client.may_start_workbench:
            self.ui.start(self._attend())
        self.call_after_refresh(self._begin)

    def _begin(self) -> None:
        if not self.main.is_attached:  # The application is already closing.
            return
        self.after_first_paint()
        if self.ui.client.may_start_workbench:
            self.ui.start(self._attend())
        self.main.fill()
        self.ui.start(self.key_order.run())
        self.ui.changed(None)

    async def on_unmount(self) -> None:
        await self.ui.tasks.aclose()

    async def _attend(self) -> None:
        ui = self.ui
        ui.start(self.appearance.reload_on_save())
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
            ui.changed(None)
            raise

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            # A message does not bubble past its sender, which for a click on a hint is in the key's way.
            self.key_order.add(event.set_sender(self))
        elif not self._is_second_click(event):
            await super().on_event(event)

    def _is_second_click(self, event: events.Event) -> bool:
        """Whether it ends a double click, on which Textual's palette fails, having emptied its list."""
        if not (isinstance(event, events.MouseUp) and isinstance(self.screen, Palette)):
            return False
        before, self._clicked_at = self._clicked_at, event.time
        return event.time - before < self.CLICK_CHAIN_TIME_THRESHOLD

    async def _deliver(self, event: Typed) -> None:
        if self.screen is self.main and self.focused is not self.main.focus_target:
            self.main.frames.draw_now()
        await super().on_event(event)

    async def run_action(
        self,
        action: "str | ActionParseResult",
        default_namespace: DOMNode | None = None,
        namespaces: Mapping[str, DOMNode] | None = None,
    ) -> bool:
        """Refuses what this screen may not do, and draws what an action changed. Its failure ends nothing."""
        ui, node = self.ui, default_namespace or self
        declared = next((one for one in actions_of(type(node)).values() if one.action == action), None)
        try:
            if declared and (reason := ui.why_not(declared.needs)) and node.check_action(declared.name, ()):
                ui.say(reason, "warning")
            elif not await super().run_action(action, default_namespace, namespaces):
                return False
        except Exception as error:
            ui.complain(error)
        if self.main in node.ancestors_with_self and ui.bar is None:
            if self.main.panels[ui.focus] in node.ancestors_with_self:
                ui.touched_at, ui.in_use = time.monotonic(), ui.focus
            self.main.clear_selection()
            ui.changed(ui.focus if declared and declared.section == MOVING and not declared.fixed else None)
        return True

    async def action_perform(self, name: str) -> None:
        await self.main.perform(name)

    def _handle_exception(self, error: Exception) -> None:
        # Textual would end the application, and the agents' server with it. It has no public way to go on.
        if self.ui.welcome is None:
            super()._handle_exception(error)
        else:
            self.ui.complain(error)

    @property
    def _is_behind(self) -> bool:
        return isinstance(self._driver, TerminalDriver) and self._driver.is_behind

    @property
    def is_showing(self) -> bool:
        return not (self._is_lent or self._is_behind)

    def _display(self, screen: Screen[object], renderable: RenderableType | None) -> None:
        # Textual has no public way to hold back its frames while the terminal is not reading.
        if renderable is not None and not self.is_showing:
            self._missed_a_frame, renderable = True, None
        super()._display(screen, renderable)

    def _catch_up(self) -> None:
        if self._missed_a_frame and self.is_running:
            self._missed_a_frame = False
            self.refresh()
        self.ui.changed(None)

    def announce(self, waiting: int, *, ring: bool) -> None:
        # Textual has no public way to set the window's title.
        if self._driver and not self._is_lent:
            count = f"({waiting}) " if waiting else ""
            self._driver.write(f"\x1b]2;{count}{self.TITLE}\x1b\\" + ("\a" if ring else ""))

    async def lend_to(
        self, argv: list[str], cwd: str | None = None, *, wait_after: int | None = None
    ) -> None:
        if isinstance(self._driver, TerminalDriver) and not await self._driver.is_reading():
            raise WorkbenchError("timeout", "The terminal is behind with its output.", "Try again.")
        if not (self._driver and self._driver.can_suspend):
            raise WorkbenchError("unsupported", "This screen has no terminal to lend.", "Run it in one.")
        if self._is_lent:
            return
        failure: OSError | None = None
        loop = asyncio.get_running_loop()
        # Ctrl+C is for the program that has the terminal.
        loop.add_signal_handler(signal.SIGINT, lambda: None)
        # The loop runs on meanwhile, for the agents, so nothing may be painted.
        self._is_lent = True
        self.main.card.note_whether_seen(False)
        with self.suspend():
            try:
                if await _run_on_terminal(argv, cwd) == wait_after:
                    await _run_on_terminal(_WAIT_FOR_ENTER, None)
            except OSError as error:
                # Textual takes the terminal back only if this block ends without one.
                failure = error
            if self.return_code is not None:
                # It is ending, and would hang if Textual began to read the terminal again.
                raise asyncio.CancelledError
        loop.add_signal_handler(signal.SIGINT, self.exit)
        self._is_lent = False
        self.announce(self.main.card.count, ring=False)
        self._catch_up()
        if failure:
            raise failure


async def _run_on_terminal(argv: list[str], cwd: str | None) -> int:
    process = await asyncio.create_subprocess_exec(*argv, cwd=cwd)
    try:
        return await process.wait()
    except asyncio.CancelledError:
        # Left behind, it would fight the shell for the terminal. A shell ignores SIGTERM, but not SIGHUP.
        with contextlib.suppress(ProcessLookupError, TimeoutError):
            process.send_signal(signal.SIGHUP)
            await within(process.wait(), _EDITOR_GRACE_S)
        raise


async def run_screen(client: Client, *, mouse: bool = True, banner: str | None = None) -> None:
    """Paints, connects the client, and returns when the person quits. The client stays open."""
    folder = Locations.find(Path.cwd(), os.environ).config
    configuration = load_configuration(folder / "config.toml")
    if os.environ.get("NO_COLOR") == "":
        # By its convention an empty one does not count, but Textual counts it.
        del os.environ["NO_COLOR"]
    app = WorkbenchApp(client, configuration, folder / "themes", banner)
    app.after_first_paint = collect_in_short_pauses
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
