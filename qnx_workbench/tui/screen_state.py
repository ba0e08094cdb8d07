"""What every view and flow shares: the session's state, what is selected, and the way to act."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from qnx_workbench.host.tasks import BackgroundTasks
from qnx_workbench.model.calls import OPEN_STATES
from qnx_workbench.model.controls import Control, Select
from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.runs import RunSummary
from qnx_workbench.model.state import SessionState
from qnx_workbench.model.targets import TargetInfo
from qnx_workbench.model.wire import Json, checked
from qnx_workbench.session.clients.client import Client, SteppingClient, Welcome
from qnx_workbench.tui.dialogs.dialog import Dialog
from qnx_workbench.tui.keys import Keymap, Need
from qnx_workbench.tui.kit.layout import Area, Panel, Tab
from qnx_workbench.tui.kit.view import View

T = TypeVar("T")
log = logging.getLogger(__name__)
_TOAST_SECONDS = {"info": 4, "ok": 4, "warning": 8, "error": 15}
_MOST_TOASTS = 3
_LAUNCHING_TOOLS = ("build", "deploy_and_run", "watch")


class Terminal(Protocol):
    def copy_to_clipboard(self, text: str) -> None: ...

    def announce(self, waiting: int, *, ring: bool) -> None:
        """Puts the count of requests in the window's title."""

    async def lend_to(self, argv: list[str]) -> None:
        """Runs a program, such as an editor, on this terminal."""

    def exit(self) -> None: ...


@dataclass(frozen=True)
class Toast:
    text: str
    style: str
    hint: str | None
    until: float


class ScreenState:
    """One screen's copy of the session, with its focus, selections, dialogs and toasts."""

    def __init__(self, client: Client, keymap: Keymap, terminal: Terminal) -> None:
        self.client = client
        self.keymap = keymap
        self.terminal = terminal
        self.state = SessionState()
        self.welcome: Welcome | None = None
        self.lost: Problem | None = None
        self.tasks = BackgroundTasks()
        self.revision = 0
        """Rises whenever `state` changes."""
        self.epoch = 0
        """Rises when a replay goes back, so that streams are read afresh."""

        self.focus: Panel = "threads"
        self.zoomed = False
        self.reviewing = False
        """Whether the request card has the keys."""
        self.in_grid = True
        self.follows_agent = True
        self.touched_at = float("-inf")
        """When the person last worked in a panel."""
        self.watching: asyncio.Task[None] | None = None
        """The call that reruns a program on every save."""
        self.output_tab: Tab = "run"
        self.target: str | None = None
        self.wanted_target: str | None = None
        self.run_id: str | None = None
        self.crash_id: str | None = None
        self.shim_id: str | None = None
        self.opened: dict[Panel, list[View]] = {}
        """For each panel, the views that were entered from it."""
        self.dialogs: list[Dialog[Any]] = []
        self.toasts: list[Toast] = []
        self.on_changed: Callable[[Area | None], None] = lambda area: None
        self._changed = asyncio.Event()

    def changed(self, area: Area | None) -> None:
        """Asks for an area to be painted soon; None stands for all of them."""
        self._changed.set()
        self.on_changed(area)

    @property
    def replay(self) -> SteppingClient | None:
        return self.client if self.welcome and isinstance(self.client, SteppingClient) else None

    @property
    def launching(self) -> int:
        """How many builds and runs that began on this screen are open, by the events so far."""
        me = self.welcome.actor_id if self.welcome else None
        mine = (call for call in self.state.calls.values() if call.actor.id == me)
        return sum(call.tool in _LAUNCHING_TOOLS and call.state in OPEN_STATES for call in mine)

    @property
    def run(self) -> RunSummary | None:
        return self.state.runs.get(self.run_id or "")

    @property
    def live(self) -> bool:
        return self.welcome is not None and self.welcome.mode != "replay"

    @property
    def target_info(self) -> TargetInfo | None:
        return self.state.targets.get(self.target or "")

    def why_not(self, need: Need) -> str | None:
        """Returns the reason why this screen lacks `need`, if it does."""
        if need == "nothing":
            return None
        if self.welcome is None:
            return "The workbench is not connected yet."
        if self.welcome.mode == "watching":
            return "This screen only watches. Run qnx-workbench in the workspace for control."
        if need == "control" and self.welcome.mode == "replay":
            return "This is a recording, so nothing can be changed."
        return None

    def key(self, action: str) -> str:
        return self.keymap.first(action)

    def show(self, panel: Panel, tab: Tab | None = None) -> None:
        self.focus, self.reviewing = panel, False
        if tab:
            self.turn_output(tab)
        self.changed(None)

    def select_target(self, name: str | None) -> None:
        if name != self.target:
            self.target = name
            self.opened.pop("threads", None)
            self.changed(None)

    def want_target(self, name: str) -> None:
        """Selects a target that is being added, as soon as it is there."""
        self.wanted_target = None if name in self.state.targets else name
        self.select_target(self.target if self.wanted_target else name)

    def turn_output(self, tab: Tab) -> None:
        self.output_tab = tab
        self.opened.pop("output", None)

    def enter(self, panel: Panel, view: View) -> None:
        self.opened.setdefault(panel, []).append(view)
        self.show(panel)

    def say(self, text: str, style: str = "info", hint: str | None = None) -> None:
        toast = Toast(text, style, hint, time.monotonic() + _TOAST_SECONDS[style])
        self.toasts = [*(old for old in self.toasts if old.text != text), toast][-_MOST_TOASTS:]
        self.changed(None)

    def complain(self, error: Exception) -> None:
        if isinstance(error, WorkbenchError):
            self.say(error.message, "error", error.hint)
        else:
            log.error("The screen failed", exc_info=error)
            hint = "The workbench goes on. Please report this, with its log."
            self.say(f"The screen failed: {error!r}", "error", hint)

    def start(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[None]:
        """Runs `work` beside the screen. Its failure is shown, and ends nothing else."""

        async def guarded() -> None:
            try:
                await work
            except Exception as error:
                self.complain(error)

        task = self.tasks.start(guarded())
        # A task that is cancelled before it starts never awaits `work`.
        task.add_done_callback(lambda _: work.close())
        return task

    async def ask(self, dialog: Dialog[T]) -> T | None:
        """Shows a dialog and returns its answer, or None when the person leaves it."""
        self.dialogs.append(dialog)
        self.changed(None)
        try:
            return await dialog.answer
        finally:
            self.dialogs.remove(dialog)
            self.changed(None)

    async def ask_when_free(self, dialog: Dialog[T]) -> T | None:
        """Asks once no dialog or card has the keys, which a question after a slow call must not take."""
        while self.dialogs or self.reviewing:
            self._changed.clear()
            await self._changed.wait()
        return await self.ask(dialog)

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> Json:
        """Makes a call, and raises its error if it fails. `client.call_for` gives a typed result."""
        return checked(await self.client.call(tool, arguments))

    def control(self, control: Control) -> None:
        self.start(self.client.control(control))

    def tell_selection(self, description: str, target: str | None) -> None:
        """Lets agents that read `session_events` see what the person looks at."""
        if self.live and self.why_not("control") is None:
            self.control(Select(description, target))
