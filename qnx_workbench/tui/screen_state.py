"""What every view and flow shares: the session's state, what is selected, and the way to act."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from qnx_workbench.host.tasks import BackgroundTasks
from qnx_workbench.model.controls import Control, Select
from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.state import SessionState
from qnx_workbench.model.targets import TargetInfo
from qnx_workbench.model.wire import Json
from qnx_workbench.session.clients.client import Client, Welcome
from qnx_workbench.tui.keys import Keymap, Need

if TYPE_CHECKING:
    from qnx_workbench.tui.dialogs.dialog import Dialog
    from qnx_workbench.tui.views.view import View

T = TypeVar("T")
log = logging.getLogger(__name__)
_TOAST_SECONDS = {"info": 4, "ok": 4, "warning": 8, "error": 15}
_MOST_TOASTS = 3


class Terminal(Protocol):
    def copy_to_clipboard(self, text: str) -> None: ...

    def announce(self, waiting: int, *, ring: bool) -> None:
        """Puts the count of requests in the window's title."""

    async def lend_to(self, argv: list[str]) -> None:
        """Runs a program, such as an editor, on this terminal."""

    def leave(self) -> None: ...


class Steppable(Protocol):
    """A client that replays a session."""

    @property
    def position(self) -> tuple[int, int]: ...

    async def step(self, calls: int) -> None: ...


@dataclass(frozen=True)
class Toast:
    text: str
    style: str
    hint: str | None
    until: float


class ScreenState:
    def __init__(self, client: Client, keymap: Keymap, terminal: Terminal) -> None:
        self.client = client
        self._replay = cast(Steppable, client) if hasattr(client, "step") else None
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

        self.focus = "threads"
        self.zoomed = False
        self.reviewing = False
        """The request card has the keys."""
        self.in_grid = True
        self.follows_agent = True
        self.touched_at = float("-inf")
        """When the person last worked in a panel."""
        self.launching = 0
        """How many builds and runs that began on this screen are in flight."""
        self.watching: asyncio.Task[None] | None = None
        """The call that reruns a program on every save."""
        self.output_tab = "run"
        self.target: str | None = None
        self.wanted_target: str | None = None
        self.run_id: str | None = None
        self.crash_id: str | None = None
        self.shim_id: str | None = None
        self.opened: dict[str, list[View]] = {}
        """For each panel, the views that were entered from it."""
        self.dialogs: list[Dialog[Any]] = []
        self.toasts: list[Toast] = []
        self.changed: Callable[[str | None], None] = lambda area: None
        """Asks for an area to be painted soon; None stands for all of them."""

    @property
    def live(self) -> bool:
        return self.welcome is not None and self.welcome.mode != "replay"

    @property
    def target_info(self) -> TargetInfo | None:
        return self.state.targets.get(self.target or "")

    @property
    def replay_position(self) -> tuple[int, int] | None:
        return self._replay.position if self._replay and self.welcome else None

    async def step_replay(self, calls: int) -> None:
        if self._replay:
            await self._replay.step(calls)

    def why_not(self, need: Need) -> str | None:
        """The reason why this screen cannot do what needs `need`."""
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

    def show(self, panel: str, tab: str | None = None) -> None:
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

    def turn_output(self, tab: str) -> None:
        self.output_tab = tab
        self.opened.pop("output", None)

    def enter(self, panel: str, view: "View") -> None:
        self.opened.setdefault(panel, []).append(view)
        self.show(panel)

    def say(self, text: str, style: str = "info", hint: str | None = None) -> None:
        toast = Toast(text, style, hint, time.monotonic() + _TOAST_SECONDS[style])
        self.toasts = [*(each for each in self.toasts if each.text != text), toast][-_MOST_TOASTS:]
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

    async def ask(self, dialog: "Dialog[T]") -> T | None:
        """The dialog's answer, or None when the person leaves it."""
        self.dialogs.append(dialog)
        self.changed(None)
        try:
            return await dialog.answer
        finally:
            self.dialogs.remove(dialog)
            self.changed(None)

    async def ask_when_free(self, dialog: "Dialog[T]") -> T | None:
        """For a question that follows a slow call: it must not take keys that are meant for another."""
        while self.dialogs or self.reviewing:
            await asyncio.sleep(0.2)
        return await self.ask(dialog)

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> Json:
        """The result of a call that went well. A failed one raises its error."""
        result = await self.client.call(tool, arguments)
        if error := result.get("error"):
            hint, details = error.get("hint") or "", error.get("details")
            raise WorkbenchError(error["code"], error["message"], hint, details=details)
        return result

    def control(self, control: Control) -> None:
        self.start(self.client.control(control))

    def tell_selection(self, description: str, target: str | None) -> None:
        """Lets agents that read `session_events` see what the person looks at."""
        if self.live and self.why_not("control") is None:
            self.control(Select(description, target))
